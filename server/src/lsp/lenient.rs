//! Takes out of a message what our protocol library cannot read, where testmend can do without it.
//!
//! Clients follow later versions of the protocol, or stretch it, and pass on what other servers have sent them.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serde_path_to_error::Segment;
use tower_lsp::lsp_types::*;

/// A message with more faults than this is refused as it is.
const MOST_REMOVALS: usize = 100;

pub fn mend(method: &str, params: &mut Value) {
    let Some(fields) = params.as_object_mut() else { return };
    // Nothing is taken out of a change to a document, as the text would then differ from the editor's.
    match method {
        "initialize" => {
            fields.entry("capabilities").or_insert(json!({}));
            keep_readable::<InitializeParams>(params);
        }
        "textDocument/codeAction" => {
            let context = fields.remove("context").unwrap_or_default();
            let shown = context["diagnostics"].as_array().into_iter().flatten();
            let ours: Vec<&Value> = shown.filter(|diagnostic| diagnostic["source"] == "testmend").collect();
            params["context"] =
                json!({"diagnostics": ours, "only": context["only"], "triggerKind": context["triggerKind"]});
            keep_readable::<CodeActionParams>(params);
        }
        "textDocument/didOpen" => {
            if let Some(document) = fields.get_mut("textDocument").and_then(Value::as_object_mut) {
                document.insert("languageId".to_owned(), "".into());
            }
        }
        "textDocument/codeLens" => keep_readable::<CodeLensParams>(params),
        "workspace/executeCommand" => keep_readable::<ExecuteCommandParams>(params),
        "workspace/didChangeWorkspaceFolders" => keep_readable::<DidChangeWorkspaceFoldersParams>(params),
        _ => {}
    }
}

/// A field that the whole cannot do without is not taken out, so that the refusal names it.
fn keep_readable<T: DeserializeOwned>(params: &mut Value) {
    let mut kept = params.clone();
    for _ in 0..MOST_REMOVALS {
        let Err(error) = serde_path_to_error::deserialize::<_, T>(&kept) else { return *params = kept };
        // The path is lost inside a flattened part, and those hold only the tokens of the request's own progress.
        let path: Vec<&Segment> = error.path().iter().collect();
        let removed = remove(&mut kept, &path).or_else(|| {
            let fields = kept.as_object_mut()?;
            fields.remove("workDoneToken").or(fields.remove("partialResultToken"))
        });
        if removed.is_none() {
            return;
        }
    }
}

fn remove(value: &mut Value, path: &[&Segment]) -> Option<Value> {
    let (first, rest) = path.split_first()?;
    match (first, value) {
        (Segment::Map { key }, Value::Object(fields)) => {
            remove(fields.get_mut(key)?, rest).or_else(|| fields.remove(key))
        }
        (Segment::Seq { index }, Value::Array(items)) => {
            remove(items.get_mut(*index)?, rest).or_else(|| Some(items.remove(*index)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_can_be_read_stays() {
        let mut params = json!({
            "trace": "compact", "processId": "7", "workDoneToken": [], "clientInfo": {"version": 3},
            "workspaceFolders": [{"uri": "not a uri", "name": "a"}, {"uri": "file:///b", "name": "b"}],
            "capabilities": {"workspace": {"applyEdit": true, "workspaceEdit": {"resourceOperations": ["copy", "create"]}}},
        });
        mend("initialize", &mut params);
        let read: InitializeParams = serde_json::from_value(params).unwrap();
        assert_eq!(read.workspace_folders.unwrap()[0].name, "b");
        let edit = read.capabilities.workspace.unwrap().workspace_edit.unwrap();
        assert_eq!(edit.resource_operations, Some(vec![ResourceOperationKind::Create]));
    }

    #[test]
    fn a_field_that_is_needed_is_left_for_the_refusal() {
        let mut params = json!({"command": 7});
        mend("workspace/executeCommand", &mut params);
        assert_eq!(params, json!({"command": 7}));
    }
}
