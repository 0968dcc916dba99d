//! How Windows spells paths. This works on text, so that any system can test it.

use regex::regex;

/// The usual spelling: with an upper-case drive, and without the `\\?\` that many programs refuse.
/// Rust puts that back wherever a long path needs it.
pub fn usual(path: &str) -> String {
    let path = path.replace('/', r"\");
    if let Some(share) = path.strip_prefix(r"\\?\UNC\") {
        return format!(r"\\{share}");
    }
    let drive = regex!(r"^(?:\\\\[?.]\\)?([A-Za-z]:)");
    drive.replace(&path, |found: &regex::Captures<'_>| found[1].to_uppercase()).into_owned()
}

/// Whether a file can have this name. Windows takes others for a stream, a device, or another spelling of a name.
pub fn is_name(name: &str) -> bool {
    let device = regex!(r"(?i)^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9])$");
    !name.contains(|it: char| it.is_ascii_control() || r#"<>:"|?*"#.contains(it))
        && !name.ends_with(['.', ' '])
        && !device.is_match(name)
}

/// An absolute path as a relative one, in which the drive or the server is a folder.
pub fn without_drive(path: &str) -> String {
    let path = usual(path);
    let parts =
        path.split('\\').map(|part| part.replace([':', '?'], "")).filter(|part| !part.trim_matches('.').is_empty());
    parts.collect::<Vec<_>>().join(r"\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_spelling() {
        for path in [r"C:\a b\c", r"c:/a b/c", r"\\?\C:\a b\c", r"\\.\c:\a b\c"] {
            assert_eq!(usual(path), r"C:\a b\c");
        }
        assert_eq!(usual(r"\\?\UNC\server\share\a"), r"\\server\share\a");
    }

    #[test]
    fn no_name_stands_for_another_file_or_a_device() {
        assert!(["a.py", ".env", "console", "nul.py", "é é"].into_iter().all(is_name));
        assert!(!["a.py.", "a.py ", "a.py::$DATA", "C:", "NUL", "com1", "a*", "a\n"].into_iter().any(is_name));
    }

    #[test]
    fn a_path_without_its_drive_stays_inside_the_folder_that_it_is_joined_to() {
        let paths = [r"C:\Users\a", r"\\?\d:\a", r"\\server\share\a", r"\\?\Volume{1}\a", r"C:\"];
        assert_eq!(paths.map(without_drive), [r"C\Users\a", r"D\a", r"server\share\a", r"Volume{1}\a", "C"]);
    }
}
