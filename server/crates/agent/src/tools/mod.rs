//! The tools that a model may call. Each is a module with a `DESCRIPTION`, its `Args`, and a `run` whose error goes
//! back to the model as the call's result.

mod bash;
mod context;
mod edit;
mod finish;
mod inspect;
mod mutate;
mod read;
mod remember;
mod search;
mod test;
mod write;

use anyhow::{Context as _, Result, anyhow};
use base::display::list;
use futures_util::future::BoxFuture;
use models::ToolSpec;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::context::{Claim, Context, Finish, Place};
pub use self::mutate::credit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    /// Such calls run side by side.
    OnlyToRead,
    ItsTurn,
    /// It starts processes in the shadow, so the baseline gives way.
    TheShadow,
}

pub struct Tool {
    pub name: &'static str,
    pub needs: Needs,
    description: &'static str,
    schema: fn() -> Value,
    pub run: for<'a> fn(&'a Context<'a>, Value) -> BoxFuture<'a, Result<String>>,
}

macro_rules! tool {
    ($module:ident, $needs:ident) => {
        Tool {
            name: stringify!($module),
            needs: Needs::$needs,
            description: $module::DESCRIPTION,
            schema: schema::<$module::Args>,
            run: |context, arguments| Box::pin(async move { $module::run(context, parse(arguments)?).await }),
        }
    };
}

static TOOLS: &[Tool] = &[
    tool!(read, OnlyToRead),
    tool!(search, OnlyToRead),
    tool!(edit, ItsTurn),
    tool!(write, ItsTurn),
    tool!(test, TheShadow),
    tool!(bash, TheShadow),
    tool!(inspect, TheShadow),
    tool!(remember, ItsTurn),
    tool!(mutate, TheShadow),
    tool!(finish, ItsTurn),
];

/// The tools that this run can serve.
pub struct Toolbox(Vec<&'static Tool>);

impl Toolbox {
    pub fn new(can_inspect: bool) -> Self {
        Self(TOOLS.iter().filter(|tool| can_inspect || tool.name != "inspect").collect())
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let spec = |tool: &&Tool| ToolSpec {
            name: tool.name.into(),
            description: tool.description.into(),
            schema: (tool.schema)(),
        };
        self.0.iter().map(spec).collect()
    }

    /// Models that were trained on other agents capitalise the names.
    pub fn find(&self, name: &str) -> Result<&'static Tool> {
        let found = self.0.iter().copied().find(|tool| tool.name.eq_ignore_ascii_case(name));
        found.with_context(|| {
            format!("there is no tool `{name}`; the tools are {}", list(self.0.iter().map(|tool| tool.name), 20))
        })
    }
}

fn parse<T: DeserializeOwned + JsonSchema>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments)
        .map_err(|error| anyhow!("invalid arguments: {error}. The schema is {}", schema::<T>()))
}

/// Only the keywords that every provider takes. It goes with each request, so every byte counts.
fn schema<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft07().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    if let Some(object) = schema.as_object_mut() {
        object.retain(|key, _| matches!(key.as_str(), "type" | "properties" | "required"));
    }
    let properties = schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|properties| properties.values_mut());
    for property in properties.filter_map(Value::as_object_mut) {
        property.retain(|key, _| matches!(key.as_str(), "type" | "description" | "enum" | "items"));
        if let Some(only) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".into(), only);
        }
    }
    schema
}
