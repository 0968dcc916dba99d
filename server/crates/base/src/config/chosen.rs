//! The model that the user chose when testmend asked. It stands in for the default, so any setting wins over it, and
//! the user's own settings file is never rewritten.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::dirs::Dirs;
use crate::data_file;
use crate::text::decode;

pub fn file(dirs: &Dirs) -> PathBuf {
    dirs.data.join("chosen-model")
}

pub fn read(dirs: &Dirs) -> Option<String> {
    Some(decode(&std::fs::read(file(dirs)).ok()?).trim().to_owned()).filter(|model| !model.is_empty())
}

pub fn remember(dirs: &Dirs, model: &str) -> Result<()> {
    data_file::replace(&file(dirs), format!("{model}\n").as_bytes()).context("the choice is not remembered")
}
