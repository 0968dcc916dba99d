//! Lists edits with their signs, for the script that fits the weights.

use std::collections::BTreeSet;

use base::RelPath;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::candidate::File;
use crate::families::{self, Clue};
use crate::token_model::TokenModel;

#[derive(Deserialize)]
struct Sample {
    path: RelPath,
    text: String,
    lines: BTreeSet<u32>,
}

/// Takes `{path, text, lines}`, and gives `[start, end, text, signs]` for each edit of those lines.
pub fn edits_with_signs(sample: &str) -> serde_json::Result<Value> {
    let Sample { path, text, lines } = serde_json::from_str(sample)?;
    let Some(file) = File::parse(path, text) else { return Ok(json!([])) };
    let (token_model, mut edits) = (TokenModel::of([&*file.text]), families::propose(&file, &lines, &Clue::default()));
    edits.iter_mut().for_each(|edit| token_model.weigh(&file.text, edit));
    Ok(edits.iter().map(|edit| json!([edit.range.start, edit.range.end, edit.text, edit.signs])).collect())
}
