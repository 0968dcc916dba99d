//! The languages that we parse.

use std::sync::LazyLock;

use tree_sitter::{Node, Parser, Tree};

use crate::description::Description;
use crate::kind::{Kind, SHARED_NAMES};
use crate::{go, javascript, python, rust};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Python,
    Go,
    Rust,
    JavaScript,
    TypeScript,
    Tsx,
}

/// In the order of the enum.
static LANGUAGES: &[(Language, Description)] = &[
    (Language::Python, python::PYTHON),
    (Language::Go, go::GO),
    (Language::Rust, rust::RUST),
    (Language::JavaScript, javascript::JAVASCRIPT),
    (Language::TypeScript, javascript::TYPESCRIPT),
    (Language::Tsx, javascript::TSX),
];

impl Language {
    pub fn all() -> impl Iterator<Item = Self> {
        LANGUAGES.iter().map(|(language, _)| *language)
    }

    pub fn of(path: &str) -> Option<Self> {
        let (_, extension) = path.rsplit_once('.')?;
        Self::all().find(|language| language.extensions.contains(&extension))
    }

    pub fn parser(self) -> Option<Parser> {
        let mut parser = Parser::new();
        parser.set_language(&(self.grammar)()).ok()?;
        Some(parser)
    }

    pub fn parse(self, source: &str) -> Option<Tree> {
        self.parser()?.parse(source, None)
    }
}

impl std::ops::Deref for Language {
    type Target = Description;

    fn deref(&self) -> &Description {
        &LANGUAGES[*self as usize].1
    }
}

/// Whether tools fill a folder of this name as they run.
pub fn is_cache_folder(name: &str) -> bool {
    Language::all().any(|language| language.cache_folders.contains(&name))
}

/// Whether a node is of this kind, as the language of its tree has it.
pub fn is<'a>(node: impl std::borrow::Borrow<Node<'a>>, kind: Kind) -> bool {
    /// For each grammar, and each of its nodes by id, one bit for each kind.
    static KINDS: LazyLock<Vec<(tree_sitter::Language, Vec<u64>)>> = LazyLock::new(|| {
        let table = |language: Language| {
            let (grammar, mut bits) = ((language.grammar)(), Vec::new());
            let rows = SHARED_NAMES.iter().chain(language.kinds);
            for (kind, name) in rows.flat_map(|(kind, names)| names.split_whitespace().map(move |name| (kind, name))) {
                // Id 0 is for a name that the grammar lacks.
                let id = usize::from(grammar.id_for_node_kind(name, true));
                bits.resize(bits.len().max(id + 1), 0);
                bits[id] |= u64::from(id > 0) << *kind as u64;
            }
            (grammar, bits)
        };
        Language::all().map(table).collect()
    });
    let node = node.borrow();
    let (grammar, id) = (node.language(), usize::from(node.kind_id()));
    let bits = KINDS.iter().find(|(known, _)| *known == *grammar).and_then(|(_, bits)| bits.get(id));
    bits.is_some_and(|bits| bits & 1 << kind as u64 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_language_is_in_its_place_and_names_only_nodes_that_a_grammar_has() {
        for (place, language) in Language::all().enumerate() {
            assert_eq!(language as usize, place);
            let is_known = |name| Language::all().any(|it| (it.grammar)().id_for_node_kind(name, true) > 0);
            for name in language.kinds.iter().chain(SHARED_NAMES).flat_map(|(_, names)| names.split_whitespace()) {
                assert!(is_known(name), "{language:?}: {name}");
            }
        }
    }
}
