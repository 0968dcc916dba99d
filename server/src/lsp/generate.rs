//! Keeps the clients' protocol types, settings and list of providers the same as the server's.

use std::fmt::Write;

use engine::config::{PRESETS, Settings};
use engine::editor_models::{ChatReply, EditorModel};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::extensions::*;

const NOTE: &str = "Made from the server's source by `UPDATE_DOCS=1 cargo test clients`. Do not edit it.";

/// Settings of the extension itself, which stand in its manifest beside the server's.
const CLIENT_SETTINGS: [&str; 2] = ["testmend.server.", "testmend.view."];

#[derive(Clone, Copy, PartialEq)]
enum Client {
    TypeScript,
    Lua,
}

/// By name. What a client sends may leave fields out, and what the server sends never does.
fn definitions() -> Map<String, Value> {
    let mut sent = SchemaSettings::default().for_serialize().into_generator();
    sent.subschema_for::<(Preview, Checking, Status, TraceText, Permission, ListedTest, Diff, Model, ChooseModel, Chat)>();
    let mut received = SchemaSettings::default().into_generator();
    received.subschema_for::<(Argument, Observed, EditorModel, ChatReply, ChatId)>();
    sent.take_definitions(true).into_iter().chain(received.take_definitions(true)).collect()
}

impl Client {
    fn type_of(self, schema: &Value) -> String {
        let named =
            |prefix: &str, name: &str| if self == Self::Lua { format!("{prefix}.{name}") } else { name.to_owned() };
        let any_of = |each: &mut dyn Iterator<Item = String>| each.collect::<Vec<_>>().join(" | ");
        let variants = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
        if let Some(name) = schema["lsp"].as_str() {
            named("lsp", name)
        } else if let Some(path) = schema["$ref"].as_str() {
            named("testmend.lsp", path.trim_start_matches("#/$defs/"))
        } else if let Some(variants) = variants {
            any_of(&mut variants.iter().map(|variant| self.type_of(variant)))
        } else if let Some(values) = schema["enum"].as_array() {
            any_of(&mut values.iter().map(Value::to_string))
        } else if let Some(value) = schema.get("const") {
            value.to_string()
        } else if let Some(kinds) = schema["type"].as_array() {
            any_of(&mut kinds.iter().map(|kind| self.type_of(&json!({"type": kind}))))
        } else {
            match (schema["type"].as_str().unwrap(), self) {
                ("array", _) => format!("{}[]", self.type_of(&schema["items"])),
                ("object", _) => format!(
                    "{{ {} }}",
                    self.fields(schema).map(|(name, it)| format!("{name}: {it}")).collect::<Vec<_>>().join(", ")
                ),
                ("integer", Self::TypeScript) => "number".to_owned(),
                ("null", Self::Lua) => "nil".to_owned(),
                (plain, _) => plain.to_owned(),
            }
        }
    }

    fn fields(self, schema: &Value) -> impl Iterator<Item = (String, String)> {
        schema["properties"].as_object().into_iter().flatten().map(move |(name, field)| {
            let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            (format!("{name}{}", if is_required { "" } else { "?" }), self.type_of(field))
        })
    }
}

fn typescript() -> String {
    let mut text =
        format!("// {NOTE}\n\nimport type {{ LSPObject, Range, TextEdit }} from \"vscode-languageclient/node\";\n");
    for (name, schema) in definitions() {
        let fields: String =
            Client::TypeScript.fields(&schema).map(|(name, it)| format!("  {name}: {it};\n")).collect();
        _ = match fields.is_empty() {
            true => writeln!(text, "\nexport type {name} = {};", Client::TypeScript.type_of(&schema)),
            false => writeln!(text, "\nexport interface {name} {{\n{fields}}}"),
        };
    }
    _ = writeln!(text, "\nexport const UNDO_LABEL = {};", json!(UNDO_LABEL));
    text += "\nexport const PROVIDERS: { name: string; title: string; keyVariables: string[] }[] = [\n";
    for (name, preset) in &PRESETS.providers {
        _ = writeln!(
            text,
            "  {{ name: {}, title: {}, keyVariables: {} }},",
            json!(name),
            json!(preset.title),
            json!(preset.key_envs)
        );
    }
    text + "];\n"
}

fn lua() -> String {
    let mut text = format!("-- {NOTE}\n");
    for (name, schema) in definitions() {
        let fields: String = Client::Lua.fields(&schema).map(|(name, it)| format!("---@field {name} {it}\n")).collect();
        _ = match fields.is_empty() {
            true => writeln!(text, "\n---@alias testmend.lsp.{name} {}", Client::Lua.type_of(&schema)),
            false => write!(text, "\n---@class testmend.lsp.{name}\n{fields}"),
        };
    }
    let commands: String = COMMANDS.iter().map(|command| format!("    \"{command}\",\n")).collect();
    text + &format!("\nreturn {{\n  undo_label = \"{UNDO_LABEL}\",\n  commands = {{\n{commands}  }},\n}}\n")
}

/// No repository may set one of these, so their scope is the machine.
fn with_settings(manifest: &str) -> String {
    let mut manifest: Value = serde_json::from_str(manifest).unwrap();
    let listed = manifest["contributes"]["configuration"]["properties"].as_object_mut().unwrap();
    listed.retain(|key, _| CLIENT_SETTINGS.iter().any(|start| key.starts_with(start)));
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let schema = generator.into_root_schema_for::<Settings>().to_value();
    for (key, mut setting) in schema["properties"].as_object().unwrap().clone() {
        let fields = setting.as_object_mut().unwrap();
        let meaning = fields.shift_remove("description").unwrap().as_str().unwrap().replace('\n', " ");
        let picker = if key == "model" { " [Choose one](command:testmend.chooseModel)." } else { "" };
        fields.shift_remove("format");
        fields.extend([
            ("markdownDescription".to_owned(), json!(meaning + picker)),
            ("scope".to_owned(), json!("machine")),
        ]);
        listed.insert(format!("testmend.{key}"), setting);
    }
    format!("{manifest:#}\n")
}

#[test]
fn the_clients_are_up_to_date() {
    let path = |file: &str| format!("{}/../editors/{file}", env!("CARGO_MANIFEST_DIR"));
    let read = |file: &str| std::fs::read_to_string(path(file)).unwrap_or_default().replace("\r\n", "\n");
    let manifest = "vscode/package.json";
    let wanted = [
        ("vscode/src/generated.ts", typescript()),
        ("nvim/lua/testmend/generated.lua", lua()),
        (manifest, with_settings(&read(manifest))),
    ];
    for (file, text) in wanted {
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path(file), &text).unwrap();
        }
        assert!(read(file) == text, "editors/{file} is out of date; run: UPDATE_DOCS=1 cargo test clients");
    }
}
