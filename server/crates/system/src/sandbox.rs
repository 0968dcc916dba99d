//! What this system makes of a policy.

use std::path::Path;

use base::follow_links;

use crate::os;
use crate::policy::{Layer, Sandbox};

impl Layer {
    /// None where the system cannot do it.
    pub fn new(folder: &Path, store: &Path) -> Option<Self> {
        Some(Self { folder: folder.to_owned(), store: store.to_owned() }).filter(os::can_lay)
    }
}

impl Sandbox {
    /// Whether a new file can be made in a folder, or a file be changed.
    pub fn allows(&self, path: &Path) -> bool {
        let (path, rules) = (follow_links(path), self.rules(os::DEVICES));
        let nearest = rules.iter().rfind(|(rule, _)| path.starts_with(rule));
        let holds_read_only = rules.iter().any(|(rule, is_writable)| !is_writable && rule.starts_with(&path));
        !os::sandbox_available()
            || nearest.is_some_and(|(_, is_writable)| *is_writable) && (!holds_read_only || os::can_nest_rules())
    }
}
