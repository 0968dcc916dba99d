//! Keeps the tables of `docs/settings.md` the same as the doc comments and defaults of [`Settings`].

use std::fmt::Write;

use serde_json::Value;

use super::PROJECT_KEYS;
use super::schema::SCHEMA;
use super::settings::Settings;

const START: &str = "<!-- The rest of this page is made from server/crates/base/src/config. -->\n";

fn table(heading: &str, schema: &Value, defaults: &Value, page: &mut String) {
    let keys = || schema["properties"].as_object().into_iter().flatten();
    _ = write!(page, "\n## {heading}\n\n| Key | Default | Meaning |\n|---|---|---|\n");
    for (key, entry) in keys() {
        let default = match &defaults[key] {
            Value::Null | Value::Object(_) => String::new(),
            value => format!("`{}`", value.to_string().trim_end_matches(".0")),
        };
        let project = if PROJECT_KEYS.contains(&key.as_str()) { " †" } else { "" };
        let meaning = entry["description"].as_str().unwrap_or_else(|| panic!("`{key}` has no doc comment"));
        _ = writeln!(page, "| `{key}`{project} | {default} | {} |", meaning.replace('\n', " "));
    }
    let path = heading.strip_prefix("`[").and_then(|path| path.strip_suffix("]`"));
    for (key, entry) in keys() {
        let name = path.map_or_else(|| key.clone(), |path| format!("{path}.{key}"));
        if entry["properties"].is_object() {
            table(&format!("`[{name}]`"), entry, &defaults[key], page);
        } else if entry["additionalProperties"]["properties"].is_object() {
            table(&format!("`[{name}.NAME]`"), &entry["additionalProperties"], &Value::Null, page);
        }
    }
}

#[test]
fn the_settings_page_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/settings.md");
    let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let mut wanted = format!("{}{START}", page.split_once(START).unwrap().0);
    table("Keys", &SCHEMA, &serde_json::to_value(Settings::default()).unwrap(), &mut wanted);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, wanted).unwrap();
    }
    assert!(page == wanted, "docs/settings.md is out of date; run: UPDATE_DOCS=1 cargo test settings_page");
}
