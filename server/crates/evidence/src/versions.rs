//! The dependencies whose versions a change to a manifest or a lock file has moved.

use regex::regex;

use crate::changes::Change;

/// How far above a line that says only `version` the package's name may stand.
const NAME_DISTANCE: usize = 3;

/// Each as `name old → new`.
pub(super) fn moved(change: &Change) -> Vec<String> {
    let [before, after] = [&change.before, &change.after].map(|text| versions(text));
    let newer = |old: &(&str, &str)| {
        let new = after.iter().find(|new| new.0 == old.0 && !before.contains(new))?;
        Some(format!("{} {} → {}", old.0, old.1, new.1))
    };
    let mut found: Vec<String> = before.iter().filter(|old| !after.contains(old)).filter_map(newer).collect();
    found.dedup();
    found
}

/// Names with their versions. All the usual formats put the two on one line, or the name just above.
fn versions(text: &str) -> Vec<(&str, &str)> {
    let versioned =
        regex!(r#"^[\s"'-]*(@?[\w./-]+?)["'\s]*(?:\[.*\])?[\s"':=<>~^@]+(?:\{ *version = ")?v?(\d+(?:\.[\w+-]+)+)"#);
    let named = regex!(r#"^name = "(.+)"|^\s*"?(?:.*node_modules/)?(@?[\w./-]+)(?:@.*)?"?:(?: \{)?$"#);
    let lines: Vec<&str> = text.lines().map(|line| line.strip_prefix("require ").unwrap_or(line)).collect();
    let name_above = |at: usize| {
        let found = lines[..at].iter().rev().take(NAME_DISTANCE).find_map(|line| named.captures(line))?;
        Some(found.get(1).or(found.get(2))?.as_str())
    };
    let read = |at: usize| {
        let (_, [name, version]) = versioned.captures(lines[at])?.extract();
        Some((if name == "version" { name_above(at)? } else { name }, version))
    };
    (0..lines.len()).filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use base::RelPath;

    use super::*;

    #[test]
    fn a_version_is_read_with_its_name_in_each_format() {
        for (text, name) in [
            ("attrs==1.0\nrich[all]>=VERSION\n", "rich"),
            ("dependencies = [\n  \"rich>=VERSION\",\n]\n", "rich"),
            ("[[package]]\nname = \"serde\"\nversion = \"VERSION\"\n", "serde"),
            ("serde = { version = \"VERSION\", features = [] }\n", "serde"),
            ("  \"@a/b\": \"^VERSION\",\n", "@a/b"),
            ("  \"node_modules/@a/b\": {\n    \"version\": \"VERSION\",\n", "@a/b"),
            ("left-pad@^1:\n  version \"VERSION\"\n", "left-pad"),
            ("require example.com/a/v2 vVERSION\n", "example.com/a/v2"),
        ] {
            let [before, after] = ["1.2.0", "2.0.1"].map(|version| text.replace("VERSION", version));
            let change = Change { file: RelPath::default(), before, after };
            assert_eq!(moved(&change), [format!("{name} 1.2.0 → 2.0.1")], "{text}");
        }
    }
}
