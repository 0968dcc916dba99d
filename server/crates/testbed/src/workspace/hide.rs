//! Takes the shadow's own path out of what tests print, in each way that programs spell it.

use std::path::{MAIN_SEPARATOR, Path};

/// A path in the copy becomes one from the project's root, and a path beside the copy the one that it stands for.
pub fn hide(text: &str, root: &Path, tree: &Path, slot: &Path) -> String {
    let tops = tree.ancestors().zip(root.ancestors()).last().map_or([tree, root], Into::into);
    let [tree, slot, copy_of_top, top] = [tree, slot, tops[0], tops[1]].map(Path::to_string_lossy);
    replace_paths(text, MAIN_SEPARATOR, [&tree, &slot, &copy_of_top, &top])
}

fn replace_paths(text: &str, separator: char, paths: [&str; 4]) -> String {
    // On Windows, Go and URLs have slashes, and a quoted string has each backslash twice.
    let spellings: &[&str] = if separator == '/' { &["/"] } else { &[r"\\", r"\", "/"] };
    spellings.iter().fold(text.to_owned(), |text, spelled| {
        let [tree, slot, copy_of_top, top] = paths.map(|it| it.trim_end_matches(separator).replace(separator, spelled));
        let text = text.replace(&format!("{tree}{spelled}"), "").replace(&tree, ".");
        text.replace(&copy_of_top, &top).replace(&slot, "<shadow>")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_the_shadow_is_left() {
        let unix = ["/s/0/tree/work/p", "/s/0", "/s/0/tree", "/"];
        let text = "/s/0/tree/work/p/a.py /s/0/tree/work/p /s/0/tree/work/q /s/0/tmp";
        assert_eq!(replace_paths(text, '/', unix), "a.py . /work/q <shadow>/tmp");
        let windows = [r"C:\s\0\tree\D\p", r"C:\s\0", r"C:\s\0\tree\D", r"D:\"];
        let text = r"C:\s\0\tree\D\p\a.py 'C:\\s\\0\\tree\\D\\p\\b.py' C:/s/0/tree/D/p/c.go C:\s\0\tree\D\q C:\s\0\tmp";
        assert_eq!(replace_paths(text, '\\', windows), r"a.py 'b.py' c.go D:\q <shadow>\tmp");
    }
}
