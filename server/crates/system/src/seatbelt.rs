//! Words a policy as a profile for Seatbelt, the sandbox of macOS. It is plain code, so that any system can test it.
//!
//! Of the rules that match, the last decides. Paths are parameters, so nothing in one can be read as a rule.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::policy::{Sandbox, existing};

/// Ordinary programs write to these: for discarded output, their own streams, pseudo-terminals and tracing probes.
pub const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/fd", "/dev/tty", "/dev/ptmx", "/dev/dtracehelper"];

const START: &str = r#"(version 1)
(allow default)
(deny signal)
(allow signal (target same-sandbox))
(deny file-write*)
(allow file-write* (regex #"^/dev/ttys[0-9]+$"))
"#;

/// The options of `sandbox-exec`.
pub fn options(sandbox: &Sandbox) -> Vec<OsString> {
    let (mut profile, mut options) = (START.to_owned(), Vec::new());
    let mut add = |action: &str, filter: &str, path: &Path| {
        let name = format!("PATH_{}", options.len());
        profile += &format!("({action} ({filter} (param \"{name}\")))\n");
        options.push(OsString::from_iter([format!("-D{name}=").as_ref(), path.as_os_str()]));
    };
    let rules = sandbox.rules(DEVICES);
    for (path, is_writable) in &rules {
        add(if *is_writable { "allow file-write*" } else { "deny file-write*" }, "subpath", path);
    }
    // Rules go by path, so to move a folder above would free all that it holds.
    let is_writable = |path: &&Path| rules.iter().rfind(|(rule, _)| path.starts_with(rule)).is_some_and(|it| it.1);
    let above = rules.iter().filter(|(_, is_writable)| !is_writable).flat_map(|(path, _)| path.ancestors().skip(1));
    for folder in above.filter(is_writable).collect::<BTreeSet<_>>() {
        add("deny file-write-unlink", "literal", folder);
    }
    for path in sandbox.hidden.iter().filter_map(|path| existing(path)) {
        add("deny file-read-data", "subpath", &path);
    }
    if sandbox.is_strict {
        // Another application would do as it is asked, outside the sandbox.
        profile += "(deny appleevent-send)\n(deny lsopen)\n";
    }
    if sandbox.is_offline {
        profile += "(deny network-outbound)\n";
    }
    options.extend(["-p".into(), profile.into()]);
    options
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use base::display::pattern;
    use base::follow_links;

    use super::*;

    /// Reads the options as Seatbelt does. A line of any other form fails the test.
    fn is_allowed(sandbox: &Sandbox, operation: &str, path: &Path) -> bool {
        let options: Vec<_> = options(sandbox).into_iter().map(|option| option.into_string().unwrap()).collect();
        let [parameters @ .., flag, profile] = options.as_slice() else { panic!("there is no profile") };
        assert_eq!((flag.as_str(), profile.lines().next()), ("-p", Some("(version 1)")));
        let value = |name| parameters.iter().find_map(|it| it.strip_prefix(&format!("-D{name}="))).unwrap();
        let form = pattern(
            r#"^\((allow|deny) ([a-z*-]+)(?: \((subpath|literal) \(param "(\w+)"\)\)| \((regex|target) [^()]+\))?\)$"#,
        );
        let mut is_allowed = false;
        for line in profile.lines().skip(1) {
            let rule = form.captures(line).expect(line);
            let is_about_path = match rule.get(3).or(rule.get(5)).map(|filter| filter.as_str()) {
                Some("subpath") => path.starts_with(value(rule[4].to_owned())),
                Some("literal") => path == Path::new(value(rule[4].to_owned())),
                other => other.is_none(),
            };
            if is_about_path && (&rule[2] == "default" || operation.starts_with(rule[2].trim_end_matches('*'))) {
                is_allowed = &rule[1] == "allow";
            }
        }
        is_allowed
    }

    fn folders() -> (tempfile::TempDir, impl Fn(&str) -> PathBuf) {
        let folder = tempfile::Builder::new().prefix("a) (allow default) ;").tempdir().unwrap();
        let top = follow_links(folder.path());
        let at = move |path: &str| top.join(path).components().collect::<PathBuf>();
        for path in ["tmp/work/project/shadow", "tmp/other", "home/.ssh"] {
            std::fs::create_dir_all(at(path)).unwrap();
        }
        (folder, at)
    }

    #[test]
    fn only_the_named_folders_are_writable_and_the_nearest_rule_decides() {
        let (_folder, at) = folders();
        let writable = vec![at("tmp/work/project/shadow"), at("tmp")];
        let sandbox = Sandbox { writable, read_only: vec![at("tmp/work/project")], ..Sandbox::default() };
        let files = ["home/a", "tmp/a", "tmp/work/a", "tmp/work/project/a", "tmp/work/project/shadow/a"];
        for operation in ["file-write-data", "file-write-mode", "file-write-unlink"] {
            assert_eq!(files.map(|it| is_allowed(&sandbox, operation, &at(it))), [false, true, true, false, true]);
        }
        let may_move = ["tmp/work", "tmp/other"].map(|it| is_allowed(&sandbox, "file-write-unlink", &at(it)));
        assert_eq!(may_move, [false, true]);
    }

    #[test]
    fn what_is_hidden_can_be_neither_read_nor_written() {
        let (_folder, at) = folders();
        let sandbox = Sandbox { writable: vec![at("home")], hidden: vec![at("home/.ssh")], ..Sandbox::default() };
        for operation in ["file-read-data", "file-write-data"] {
            assert_eq!(["home/.ssh/key", "home/a"].map(|it| is_allowed(&sandbox, operation, &at(it))), [false, true]);
        }
    }

    #[test]
    fn wrong_code_opens_no_connection_and_no_test_signals_other_processes() {
        let allowed =
            |sandbox| ["network-outbound", "lsopen", "signal"].map(|it| is_allowed(sandbox, it, Path::new("")));
        let (usual, strict) = (Sandbox::default(), Sandbox { is_strict: true, is_offline: true, ..Sandbox::default() });
        assert_eq!([allowed(&usual), allowed(&strict)], [[true, true, false], [false; 3]]);
    }

    #[cfg(unix)]
    #[test]
    fn a_folder_is_named_as_the_kernel_knows_it() {
        let (_folder, at) = folders();
        std::os::unix::fs::symlink(at("tmp/other"), at("link")).unwrap();
        let sandbox = Sandbox { writable: vec![at("link")], ..Sandbox::default() };
        assert!(is_allowed(&sandbox, "file-write-data", &at("tmp/other/a")));
        assert!(is_allowed(&sandbox, "file-write-data", Path::new("/dev/null")));
    }
}
