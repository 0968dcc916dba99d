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

/// The path of a URI and then that of each folder above it, each with its spelling.
pub fn with_folders(uri: &Url) -> Vec<(PathBuf, Url)> {
    let above = |uri: &Url| {
        let mut folder = Some(uri.clone()).filter(|uri| uri.path() != "/")?;
        folder.path_segments_mut().ok()?.pop_if_empty().pop();
        Some(folder)
    };
    std::iter::successors(Some(uri.clone()), above).map_while(|uri| Some((to_path(&uri)?, uri))).collect()
}

/// How the client spells the files and folders that it has named, and those above them.
#[derive(Clone, Default)]
pub struct Spellings(HashMap<PathBuf, Url>);

impl Spellings {
    /// Takes what `with_folders` gives.
    pub fn learn(&mut self, spelled: &[(PathBuf, Url)]) {
        self.0.extend(spelled.first().cloned());
        for (folder, uri) in spelled.iter().skip(1) {
            self.0.entry(folder.clone()).or_insert_with(|| uri.clone());
        }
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
        let known = with_folders(&Url::parse("file:///no-such/[id]%c3%a9/tests/a.py").unwrap());
        spellings.learn(&known);
        assert_eq!(known[0].0, Path::new("/no-such/[id]é/tests/a.py"));
        let spelled = spellings.spell(Path::new("/no-such/[id]é/src/50% #1.py")).unwrap();
        assert_eq!(spelled.as_str(), "file:///no-such/[id]%c3%a9/src/50%25%20%231.py");
    }

    #[test]
    fn other_schemes_have_no_path() {
        assert_eq!(to_path(&Url::parse("git:/tmp/a.py").unwrap()), None);
    }
}
