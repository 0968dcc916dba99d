//! Answers an agent's requests for permission, by the same rules and questions as our own tools.

use anyhow::Result;
use base::permission::Request;
use serde_json::{Value, json};

use super::steps::{command_of, paths_of};
use crate::tools::{Context, Place};

pub async fn allows(context: &Context<'_>, call: &Value) -> bool {
    decide(context, call).await.is_ok()
}

/// A change inside the shadow needs no question yet: each is checked when the agent has finished.
async fn decide(context: &Context<'_>, call: &Value) -> Result<()> {
    let (kind, title) = (call["kind"].as_str().unwrap_or_default(), call["title"].as_str().unwrap_or_default());
    let in_project = |text: &str| text.replace(&*context.shadow().tree().to_string_lossy(), ".");
    match kind {
        "think" | "switch_mode" => Ok(()),
        "read" | "search" | "edit" | "delete" | "move" => {
            for path in paths_of(call).iter().map(|path| in_project(path)) {
                let place = context.locate(&path).await?;
                anyhow::ensure!(matches!(kind, "read" | "search") || matches!(place, Place::Inside(_)));
            }
            Ok(())
        }
        _ => match command_of(call).or((kind == "execute").then(|| title.to_owned())) {
            Some(command) => context.permit_command(&in_project(&command)).await,
            None => {
                let input = Some(&call["rawInput"]).filter(|it| !it.is_null()).map(Value::to_string);
                let action = context.clean(format!("{title} {}", input.unwrap_or_default()).trim());
                context.permissions.permit(&Request::action_of_agent(&action)).await
            }
        },
    }
}

/// It is never "always": the agent would store that, and testmend keeps its own rules.
pub fn answer(options: &Value, is_allowed: bool) -> Value {
    let wanted = if is_allowed { "allow_once" } else { "reject_once" };
    match options.as_array().into_iter().flatten().find(|option| option["kind"] == wanted) {
        Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}
