//! Maps URIs to resolved paths and back. One file has many URIs (`[id]` or `%5Bid%5D`, through a link or not), and a
//! client may know it only by its own, so state is keyed by path and URIs are built from ones that the client sent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use engine::follow_links;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tower_lsp::lsp_types::Url;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The path of a `file:` URI with links resolved, as far as it exists.
pub fn to_path(uri: &Url) -> Option<PathBuf> {
    uri.to_file_path().ok().filter(|_| uri.scheme() == "file").map(|path| follow_links(&path))
}

/// How the client spells the files and folders that it has named, and those above them.
#[derive(Default)]
pub struct Spellings(HashMap<PathBuf, Url>);

impl Spellings {
    /// Remembers the spelling and returns the path.
    pub fn learn(&mut self, uri: &Url) -> Option<PathBuf> {
        let path = to_path(uri)?;
        self.0.insert(path.clone(), uri.clone());
        let mut folder = uri.clone();
        while folder.path() != "/" {
            folder.path_segments_mut().ok()?.pop_if_empty().pop();
            let Some(resolved) = to_path(&folder) else { break };
            self.0.entry(resolved).or_insert_with(|| folder.clone());
        }
        Some(path)
    }

    pub fn spell(&self, path: &Path) -> Option<Url> {
        let Some((above, known)) = path.ancestors().find_map(|above| self.0.get_key_value(above)) else {
            return Url::from_file_path(path).ok();
        };
        let mut spelled = known.path().trim_end_matches('/').to_owned();
        for name in path.strip_prefix(above).ok()? {
            spelled += &format!("/{}", percent_encode(name.as_encoded_bytes(), RESERVED));
        }
        let mut uri = known.clone();
        uri.set_path(&spelled);
        Some(uri)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_file_is_spelled_like_its_neighbour() {
        let mut spellings = Spellings::default();
        let known = spellings.learn(&Url::parse("file:///no-such/[id]%c3%a9/tests/a.py").unwrap()).unwrap();
        assert_eq!(known, Path::new("/no-such/[id]é/tests/a.py"));
        let spelled = spellings.spell(Path::new("/no-such/[id]é/src/50% #1.py")).unwrap();
        assert_eq!(spelled.as_str(), "file:///no-such/[id]%c3%a9/src/50%25%20%231.py");
    }

    #[test]
    fn other_schemes_have_no_path() {
        assert_eq!(to_path(&Url::parse("git:/tmp/a.py").unwrap()), None);
    }
}
