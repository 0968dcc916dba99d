//! Checks one layer of settings against the JSON schema of [`Settings`], so that no list of keys is kept by hand.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::settings::Settings;
use crate::display::{nearest, one_line};

pub(super) static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    generator.into_root_schema_for::<Settings>().to_value()
});

pub(super) fn keys() -> impl Iterator<Item = &'static str> {
    keys_of(&SCHEMA)
}

fn keys_of(schema: &Value) -> impl Iterator<Item = &str> {
    schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().map(String::as_str))
}

/// The known keys of `values`, each with a value of its proper type.
pub(super) fn check(
    values: Map<String, Value>,
    origin: &str,
    warnings: &mut Vec<String>,
) -> Result<Map<String, Value>> {
    let values = Check { origin, warnings }.table(values, &SCHEMA, "")?;
    for (key, value) in &values {
        if let Err(error) = serde_json::from_value::<Settings>(json!({ key: value })) {
            bail!("`{key}` in {origin} is not valid: {}", one_line(&error.to_string(), 400));
        }
    }
    Ok(values)
}

struct Check<'a> {
    origin: &'a str,
    warnings: &'a mut Vec<String>,
}

impl Check<'_> {
    fn table(&mut self, values: Map<String, Value>, schema: &Value, prefix: &str) -> Result<Map<String, Value>> {
        let mut checked = Map::new();
        for (key, value) in values {
            let name = one_line(&format!("{prefix}{key}"), 100);
            let open = schema.get("additionalProperties").filter(|entry| **entry != false);
            match schema["properties"].get(&key).or(open) {
                None => self.warn_unknown(&name, &key, schema),
                Some(entry) if is_unset(&value, entry) => {}
                Some(entry) => _ = checked.insert(key, self.value(value, entry, &name)?),
            }
        }
        Ok(checked)
    }

    fn value(&mut self, value: Value, schema: &Value, name: &str) -> Result<Value> {
        let value = convert(value, schema);
        if let Some(expected) = unmet(&value, schema) {
            bail!("`{name}` in {} is {}; set it to {expected}", self.origin, one_line(&value.to_string(), 80));
        }
        match value {
            Value::Object(table) if takes(schema, "object") => {
                Ok(self.table(table, schema, &format!("{name}."))?.into())
            }
            value => Ok(value),
        }
    }

    fn warn_unknown(&mut self, name: &str, key: &str, schema: &Value) {
        let advice = match nearest(&key.to_lowercase(), keys_of(schema)) {
            _ if keys().any(|known| known == key) => "move it above the first [table] heading".to_owned(),
            Some(meant) => format!("did you mean `{meant}`?"),
            None if key == "testmend" || key == "tool" => "write the keys with no heading above them".to_owned(),
            None => format!("the keys are {}", keys_of(schema).collect::<Vec<_>>().join(", ")),
        };
        self.warnings.push(format!("`{name}` in {} is not a setting and is ignored; {advice}", self.origin));
    }
}

fn takes(schema: &Value, kind: &str) -> bool {
    schema["type"] == kind || schema["type"].as_array().is_some_and(|kinds| kinds.iter().any(|each| each == kind))
}

/// Editors send `null` or `""` for a setting left alone, and Lua cannot tell an empty list from an empty table.
fn is_unset(value: &Value, schema: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(list) => list.is_empty() && takes(schema, "object"),
        Value::Object(table) => table.is_empty(),
        _ => false,
    }
}

/// Variables are always text, and some editors have only one type of number.
fn convert(value: Value, schema: &Value) -> Value {
    let value = match value {
        Value::String(text) if takes(schema, "boolean") => match text.trim().to_lowercase().as_str() {
            "true" | "1" | "yes" | "on" => true.into(),
            "false" | "0" | "no" | "off" => false.into(),
            _ => text.into(),
        },
        Value::String(text) if takes(schema, "array") => match literal(&text) {
            Some(list @ Value::Array(_)) => list,
            // The field's own reader splits these.
            _ if takes(schema, "string") => text.into(),
            _ => json!([text]),
        },
        Value::String(text) if ["integer", "number", "object"].iter().any(|kind| takes(schema, kind)) => {
            literal(&text).unwrap_or(text.into())
        }
        value => value,
    };
    match value.as_f64() {
        Some(number) if value.is_f64() && takes(schema, "integer") && number.fract() == 0.0 => (number as i64).into(),
        _ => value,
    }
}

fn literal(text: &str) -> Option<Value> {
    let from_toml = || toml::from_str::<Map<String, Value>>(&format!("value = {text}")).ok()?.remove("value");
    serde_json::from_str(text).ok().or_else(from_toml)
}

/// What the schema asks for, in words, if `value` is not that. Rules and other parsed text are left to serde.
fn unmet(value: &Value, schema: &Value) -> Option<String> {
    let whole = takes(schema, "integer");
    if whole || takes(schema, "number") {
        let least = schema["minimum"].as_f64().unwrap_or(0.0);
        let fits = value.as_f64().is_some_and(|number| number >= least) && !(whole && value.is_f64());
        return (!fits).then(|| format!("a {}number, {least} or more", if whole { "whole " } else { "" }));
    }
    let kinds = [
        ("boolean", value.is_boolean(), "true or false"),
        ("array", value.as_array().is_some_and(|list| list.iter().all(Value::is_string)), "a list of quoted strings"),
        ("string", value.is_string(), "a quoted string"),
        ("object", value.is_object(), "a table of keys"),
    ];
    let taken: Vec<_> = kinds.into_iter().filter(|(kind, ..)| takes(schema, kind)).collect();
    let (.., expected) = taken.first()?;
    (!taken.iter().any(|(_, fits, _)| *fits)).then(|| (*expected).to_owned())
}
