//! Maps URIs to resolved paths and back. One file has many URIs (`[id]` or `%5Bid%5D`, through a link or not), and a
//! client may know it only by its own, so state is keyed by path and URIs are built from ones that the client sent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use engine::{System, follow_links};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use tower_lsp::lsp_types::Url;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The path of a `file:` URI with links resolved, as far as it exists.
pub fn to_path(uri: &Url) -> Option<PathBuf> {
    decode(uri, System::OWN).map(|path| follow_links(Path::new(&path)))
}

/// The path as a system spells it. `Url::to_file_path` knows only the system that it was built for.
fn decode(uri: &Url, system: System) -> Option<String> {
    let path = percent_decode_str(uri.path()).decode_utf8().ok().filter(|_| uri.scheme() == "file")?;
    if system != System::Windows {
        return uri.host().is_none().then(|| path.into_owned());
    }
    let path = match (uri.host_str(), path.as_bytes()) {
        (Some(server), [b'/', _, ..]) => format!("//{server}{path}"),
        // Without its slash, a drive would stand for the current folder on it.
        (None, [b'/', drive, b':'] | [b'/', drive, b':', b'/', ..]) if drive.is_ascii_alphabetic() => {
            format!("{}:/{}", char::from(drive.to_ascii_uppercase()), path.get(4..).unwrap_or_default())
        }
        _ => return None,
    };
    Some(path.replace('/', r"\"))
}

/// The path of a URI and then that of each folder above it, each with its spelling.
pub fn with_folders(uri: &Url) -> Vec<(PathBuf, Url)> {
    let above = |uri: &Url| {
        let mut folder = uri.clone();
        folder.path_segments_mut().ok()?.pop_if_empty().pop();
        Some(folder).filter(|folder| folder != uri)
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
        let (drive, root) = if System::OWN == System::Windows { ("/c%3A", "C:/") } else { ("", "/") };
        let mut spellings = Spellings::default();
        let known = with_folders(&Url::parse(&format!("file://{drive}/no-such/[id]%c3%a9/tests/a.py")).unwrap());
        spellings.learn(&known);
        assert_eq!(known[0].0, Path::new(root).join("no-such/[id]é/tests/a.py"));
        assert_eq!((known.len(), &*known[4].0), (5, Path::new(root)));
        let spelled = spellings.spell(&Path::new(root).join("no-such/[id]é/src/50% #1.py")).unwrap();
        assert_eq!(spelled.as_str(), format!("file://{drive}/no-such/[id]%c3%a9/src/50%25%20%231.py"));
    }

    #[test]
    fn each_system_reads_the_uris_of_its_editors() {
        let cases = [
            ("file:///c%3A/a%20b/%C3%A9.py", Some(r"C:\a b\é.py"), Some("/c:/a b/é.py")),
            ("file:///C:/a.py", Some(r"C:\a.py"), Some("/C:/a.py")),
            ("file:///d%3a", Some(r"D:\"), Some("/d:")),
            ("file://server/share/a.py", Some(r"\\server\share\a.py"), None),
            ("file://server/", None, None),
            ("file://localhost/home/a.py", None, Some("/home/a.py")),
            ("file:///c%3Aa.py", None, Some("/c:a.py")),
            ("git:/C:/a.py", None, None),
        ];
        for (uri, on_windows, elsewhere) in cases {
            let read = [System::Windows, System::Linux, System::MacOs].map(|it| decode(&uri.parse().unwrap(), it));
            assert_eq!(read.each_ref().map(Option::as_deref), [on_windows, elsewhere, elsewhere], "{uri}");
        }
    }
}
