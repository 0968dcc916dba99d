//! Points the imports of Python and JavaScript to where the user has moved a file or a definition.

use std::ops::Range;

use base::RelPath;
use languages::Language;
use languages::shapes::{call, is_string};
use languages::syntax::{children, descendants, text};
use tree_sitter::Node;

use crate::candidate::File;
use crate::edit::indentation;

pub struct Move {
    pub from: RelPath,
    pub to: RelPath,
    /// The one definition that has moved, or None for the whole file.
    pub name: Option<String>,
}

impl Move {
    /// The bytes of `file` to replace, each with its new text.
    pub fn edits_in(&self, file: &File) -> Vec<(Range<usize>, String)> {
        let mut edits = Vec::new();
        for (statement, module) in
            descendants(file.tree.root_node()).filter_map(|node| Some((node, module_of(node, file)?)))
        {
            let Some(new) = self.respelled(text(module, &file.text), file) else { continue };
            let imported = |name: &str| {
                let is_item = |it: &Node<'_>| {
                    it.kind() == "import_specifier"
                        || (it.parent() == Some(statement) && it.start_byte() > module.start_byte() && it.is_named())
                };
                let items: Vec<_> = descendants(statement).filter(is_item).collect();
                Some((items.iter().position(|it| text(*it, &file.text).split(' ').next() == Some(name))?, items))
            };
            match self.name.as_deref().map(imported) {
                Some(None) => {}
                Some(Some((at, items))) if items.len() > 1 => {
                    let (item, indent) = (text(items[at], &file.text), indentation(&file.text, statement.start_byte()));
                    let gone = match at {
                        0 => items[0].start_byte()..items[1].start_byte(),
                        _ => items[at - 1].end_byte()..items[at].end_byte(),
                    };
                    let line = match file.language {
                        Language::Python => format!("from {new} import {item}"),
                        _ => format!(
                            "import {{ {item} }} from {new}{}",
                            &file.text[module.end_byte()..statement.end_byte()]
                        ),
                    };
                    let end = if file.text.contains("\r\n") { "\r\n" } else { "\n" };
                    edits.extend([
                        (gone, String::new()),
                        (statement.end_byte()..statement.end_byte(), format!("{end}{indent}{line}")),
                    ]);
                }
                _ => edits.push((module.byte_range(), new)),
            }
        }
        edits
    }

    /// The new place, spelled as `module` spells the old one. None if that is another module.
    fn respelled(&self, module: &str, file: &File) -> Option<String> {
        let (folder, [from, to]) = (file.path.parent()?, [&self.from, &self.to].map(without_extension));
        let path_to = || {
            let shared = folder.ancestors().find(|outer| self.to.is_within(outer))?;
            let rest = to.strip_prefix(shared.as_str().trim_matches('.')).unwrap_or(to).trim_start_matches('/');
            Some((folder.ancestors().take_while(|outer| *outer != shared).count(), rest))
        };
        if file.language != Language::Python {
            let (quote, path) = (module.get(..1)?, module.get(1..module.len() - 1).filter(|it| it.starts_with('.'))?);
            let named = folder.join(path).filter(|named| without_extension(named) == from)?;
            let (up, rest) = path_to()?;
            let start = if up == 0 { "./".to_owned() } else { "../".repeat(up) };
            return Some(format!("{quote}{start}{rest}{}{quote}", &named.as_str()[from.len()..]));
        }
        let path = module.trim_start_matches('.').replace('.', "/");
        match module.len() - path.len() {
            0 => {
                let root = from.strip_suffix(&path).filter(|root| root.is_empty() || root.ends_with('/'))?;
                Some(to.strip_prefix(root)?.replace('/', "."))
            }
            dots => {
                folder.ancestors().nth(dots - 1)?.join(&path).filter(|named| named.as_str() == from)?;
                path_to().map(|(up, rest)| format!("{}{}", ".".repeat(up + 1), rest.replace('/', ".")))
            }
        }
    }
}

/// Where an import, or a `require`, names its module.
fn module_of<'a>(node: Node<'a>, file: &File) -> Option<Node<'a>> {
    let required = || {
        let (_, arguments) = call(node).filter(|(callee, _)| text(*callee, &file.text) == "require")?;
        children(arguments).first().copied().filter(|it| is_string(*it))
    };
    node.child_by_field_name("module_name").or_else(|| node.child_by_field_name("source")).or_else(required)
}

fn without_extension(path: &RelPath) -> &str {
    let (whole, name) = (path.as_str(), path.name());
    name.rfind('.').map_or(whole, |at| &whole[..whole.len() - name.len() + at])
}
