//! Only Linux tells an ordinary program which files are opened.

use std::collections::BTreeSet;
use std::path::Path;

use base::RelPath;

pub enum Opened {}

impl Opened {
    pub fn watch<'a>(_tree: &Path, _files: impl IntoIterator<Item = &'a RelPath>) -> Option<Self> {
        None
    }

    pub fn finish(self) -> BTreeSet<RelPath> {
        match self {}
    }
}
