//! Reads a settings file in the forms that editors save it: with a BOM, as UTF-16, with any line ends.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use crate::text::decode;

const SIZE_LIMIT: u64 = 1 << 20;

/// The file's keys; none if there is no such file.
pub(super) fn read(path: &Path) -> Result<Map<String, Value>> {
    let values = match std::fs::metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Map::new()),
        Ok(found) if !found.is_file() => Err(anyhow!("it is not a regular file; remove or replace it")),
        Ok(found) if found.len() > SIZE_LIMIT => Err(anyhow!("it is larger than 1 MiB, the limit for settings")),
        _ => std::fs::read(path).map_err(Into::into).and_then(|bytes| parse(&bytes)),
    };
    values.with_context(|| format!("cannot read the settings in {}", path.display()))
}

pub(super) fn parse(bytes: &[u8]) -> Result<Map<String, Value>> {
    let text = decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let values: Map<String, Value> = toml::from_str(&text).map_err(|error| syntax_error(&text, &error))?;

    // TOML has no null, so this is how `nan` and `inf` arrive.
    if let Some((key, _)) = values.iter().find(|(_, value)| value.is_null()) {
        bail!("`{key}` is not a finite number; set it to a large one, or remove it");
    }
    // A legacy encoding does no harm in a comment. In a value, which letter was meant would be a guess.
    if let Some((key, _)) = values.iter().find(|(_, value)| value.to_string().contains('\u{fffd}')) {
        bail!("the value of `{key}` is not valid UTF-8; save the file as UTF-8");
    }
    Ok(values)
}

/// Names the line without quoting it, since it may hold a key.
fn syntax_error(text: &str, error: &toml::de::Error) -> anyhow::Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let index = before.matches('\n').count();
    let line = text.lines().nth(index).unwrap_or_default();
    let advice = if line.contains(['“', '”', '‘', '’']) {
        "use straight quotes"
    } else if line.contains('\u{a0}') {
        "replace its no-break spaces with plain ones"
    } else if line.contains('\\') {
        "put a value with backslashes in single quotes"
    } else {
        "write it as TOML, for example `model = \"builtin\"`"
    };
    anyhow!("line {}: {}; {advice}", index + 1, error.message().trim())
}
