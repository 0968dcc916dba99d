//! Knows which files hold secrets, and masks their values in any text that leaves the tools.

use std::ops::Range;
use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard};

use regex::Regex;

use crate::display::pattern;

/// Shorter values are too likely to be ordinary words.
const SHORTEST_SECRET: usize = 8;
const SHORTEST_FRAGMENT: usize = 5;
const MASK_START: &str = "[masked secret ";

/// Values that `.env` files are full of, and that source code uses too.
const ORDINARY: [&str; 8] =
    ["development", "production", "localhost", "127.0.0.1", "disabled", "postgres", "postgresql", "critical"];

/// Where a test runner, or we ourselves, leave out the middle of a long value.
static ELISION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\n?\[(…|\.\.\.)? ?([0-9,]+ bytes (cut|left out)|cut)? ?(…|\.\.\.)?\]\n?| \.\.\. |\.\.\.|…|\[[0-9]+ chars\]",
    )
});

pub fn is_secret_file(path: &str) -> bool {
    let path = path.to_lowercase().replace('\\', "/");
    let name = path.rsplit('/').next().unwrap_or_default();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    if ["example", "sample", "template", "dist", "pub"].contains(&extension) {
        return false;
    }
    let is_data = ["", "json", "yaml", "yml", "toml", "ini"].contains(&extension);
    name.starts_with(".env.")
        || ["env", "pem", "key", "p12", "pfx", "jks", "keystore", "tfvars"].contains(&extension)
        || [".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials"].contains(&name)
        || ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".secrets"].contains(&name)
        || (is_data && ["credentials", "secrets", ".secrets", "service-account", "service_account"].contains(&stem))
}

/// The secret values seen so far. Clones share them.
#[derive(Clone, Default)]
pub struct Secrets {
    /// A value's mask carries its position here, so values are only ever appended.
    values: Arc<RwLock<Vec<String>>>,
    paths: Arc<std::sync::OnceLock<String>>,
}

impl Secrets {
    /// Learns the values in a file for which [`is_secret_file`] holds.
    pub fn learn_file(&self, path: &str, text: &str) {
        let text = text.trim_start_matches('\u{feff}');
        if path.ends_with(".pem") && text.contains("-----BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY") {
            return;
        }
        if let Ok(json @ serde_json::Value::Object(_)) = serde_json::from_str(text) {
            return self.learn_json(&json);
        }
        for line in text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with("-----")) {
            if path.ends_with(".netrc") {
                line.split_whitespace()
                    .skip_while(|word| *word != "password")
                    .skip(1)
                    .for_each(|word| self.learn_value(word));
            } else if path.ends_with(".npmrc") {
                line.split_once('=').into_iter().for_each(|(_, value)| self.learn_assigned(value));
            } else {
                self.learn_line(line);
            }
        }
    }

    /// A value that is part of a path, such as a database named after the package, is no secret. Masking it would
    /// put those files out of reach.
    pub fn know_paths<'a>(&self, paths: impl Iterator<Item = &'a str>) {
        self.paths.get_or_init(|| paths.collect::<Vec<_>>().join("\0"));
    }

    pub fn learn_value(&self, value: &str) {
        let value = value.trim();
        if self.paths.get().is_some_and(|paths| paths.contains(value)) {
            return;
        }
        if let Some(password) = url_password(value) {
            self.learn_value(password);
        }
        if value.chars().count() < SHORTEST_SECRET || ORDINARY.contains(&value.to_lowercase().as_str()) {
            return;
        }
        // Tests print values as JSON and as Python literals too.
        let escaped = value.replace('\\', "\\\\").replace('\n', "\\n");
        let mut values = self.values.write().unwrap_or_else(PoisonError::into_inner);
        for form in [value.to_owned(), escaped.replace('"', "\\\""), escaped.replace('\'', "\\'"), escaped] {
            if !values.contains(&form) {
                values.push(form);
            }
        }
    }

    /// Learns the variables whose names say that they are secret, and passwords inside URLs.
    pub fn learn_environment(&self) {
        const TELLING: [&str; 8] =
            ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PGPASSWORD", "CREDENTIALS"];
        for (name, value) in std::env::vars_os() {
            let (name, value) = (name.to_string_lossy().to_uppercase(), value.to_string_lossy());
            let names_a_file = value.starts_with('/') && std::path::Path::new(&*value).exists();
            if name.split('_').any(|word| TELLING.contains(&word)) && !names_a_file && !name.starts_with("GIT_CONFIG_")
            {
                self.learn_value(&value);
            } else if let Some(password) = url_password(&value) {
                self.learn_value(password);
            }
        }
    }

    pub fn mask(&self, text: &str) -> String {
        let values = self.values();
        if values.is_empty() {
            return text.to_owned();
        }
        let elisions: Vec<Range<usize>> = ELISION.find_iter(text).map(|found| found.range()).collect();
        let mut found: Vec<(Range<usize>, String)> = Vec::new();
        for (index, value) in values.iter().enumerate() {
            found.extend(text.match_indices(value).map(|(at, _)| (at..at + value.len(), mask_of(index))));
            let fragments = elisions.iter().flat_map(|elision| fragments_around(text, elision, value));
            found.extend(fragments.map(|range| (range, format!("{MASK_START}{}, in part]", index + 1))));
        }
        found.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));

        let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
        for (range, mask) in found {
            if range.end > done {
                masked.push_str(text.get(done..range.start).unwrap_or_default());
                masked.push_str(&mask);
                done = range.end;
            }
        }
        masked + text.get(done..).unwrap_or_default()
    }

    /// Puts back the values whose masks `quoted` holds, so that text which the model quotes from a file matches that
    /// file. Any other mask stays, or a model could have a secret written out.
    pub fn unmask(&self, text: &str, quoted: &str) -> String {
        let values = self.values();
        let masks = values.iter().enumerate().map(|(index, value)| (mask_of(index), value));
        masks
            .filter(|(mask, _)| quoted.contains(mask))
            .fold(text.to_owned(), |text, (mask, value)| text.replace(&mask, value))
    }

    pub fn holds_mask(&self, text: &str) -> bool {
        text.contains(MASK_START) && !self.values().is_empty()
    }

    fn values(&self) -> RwLockReadGuard<'_, Vec<String>> {
        self.values.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn learn_json(&self, json: &serde_json::Value) {
        match json {
            serde_json::Value::String(text) => {
                text.lines().filter(|line| !line.starts_with("-----")).for_each(|line| self.learn_value(line));
            }
            serde_json::Value::Array(list) => list.iter().for_each(|entry| self.learn_json(entry)),
            serde_json::Value::Object(table) => table.values().for_each(|entry| self.learn_json(entry)),
            _ => {}
        }
    }

    /// `NAME=value` or `name: value`, even when commented out; or a line that is all secret, as in a key file.
    fn learn_line(&self, line: &str) {
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-.\"'".contains(c));
        let assignment = line.trim_start_matches(['#', ' ']).trim_start_matches("export ").split_once(['=', ':']);
        match assignment.filter(|(name, value)| is_name(name.trim()) && !value.starts_with("//")) {
            // Base64 ends in `=`, which assigns nothing.
            Some((name, value)) if value.trim_matches(['=', '"', '\'']).is_empty() => {
                if name.contains(char::is_lowercase) && name.contains(char::is_uppercase) {
                    self.learn_value(line.trim_matches(['"', '\'']));
                }
            }
            Some((name, value)) if !line.starts_with('#') || line.contains(&format!("{name}=")) => {
                self.learn_assigned(value)
            }
            _ if line.starts_with(['#', '[', ';']) => {}
            _ => self.learn_value(line.trim_start_matches("- ").trim_matches(['"', '\''])),
        }
    }

    fn learn_assigned(&self, value: &str) {
        let value = value.trim();
        let bare = match value.chars().next().filter(|first| ['"', '\'', '`'].contains(first)) {
            Some(quote) => {
                let inner = value.trim_start_matches(quote);
                let end = inner.match_indices(quote).find(|(at, _)| !inner.split_at(*at).0.ends_with('\\'));
                end.map_or(inner, |(at, _)| inner.split_at(at).0)
            }
            None => value.split(" #").next().unwrap_or(value),
        };
        self.learn_value(bare);
        if bare.contains('\\') {
            let unescaped = bare.replace("\\n", "\n").replace("\\\"", "\"").replace("\\\\", "\\");
            self.learn_json(&unescaped.into());
        }
    }
}

fn mask_of(index: usize) -> String {
    format!("{MASK_START}{}]", index + 1)
}

fn url_password(value: &str) -> Option<&str> {
    let (credentials, _host) = value.split_once("://")?.1.rsplit_once('@')?;
    Some(credentials.split_once(':')?.1)
}

/// The start of `value` just before an elision, and its end just after it.
fn fragments_around(text: &str, elision: &Range<usize>, value: &str) -> impl Iterator<Item = Range<usize>> {
    let (before, after) = (text.get(..elision.start).unwrap_or_default(), text.get(elision.end..).unwrap_or_default());
    let lengths = || (SHORTEST_FRAGMENT..value.len()).rev();
    let start = lengths().find(|&length| value.get(..length).is_some_and(|start| before.ends_with(start)));
    let end = lengths().find(|&length| value.get(value.len() - length..).is_some_and(|end| after.starts_with(end)));
    let start = start.map(|length| elision.start - length..elision.start);
    start.into_iter().chain(end.map(|length| elision.end..elision.end + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_masked_however_the_file_writes_them() {
        let files = [
            (".env", "\u{feff}export A=hunter2-hunter2 # live\r\n"),
            (".env", "A = \"hunter2-hunter2\"\n"),
            (".env", "A=hunter2-hunter2\nCA=\"-----BEGIN CERTIFICATE-----\n\""),
            (".env", "# OLD='hunter2-hunter2'"),
            (".env", "DB=postgres://app:hunter2-hunter2@db/app"),
            ("secrets.yaml", "api:\n  token: hunter2-hunter2\n"),
            ("credentials.json", r#"{"keys": [{"token": "hunter2-hunter2"}]}"#),
            (".netrc", "machine example.com login me password hunter2-hunter2"),
            (".npmrc", "//example.com/:_authToken=hunter2-hunter2"),
            ("tls.key", "-----BEGIN PRIVATE KEY-----\nhunter2-hunter2\n-----END PRIVATE KEY-----"),
        ];
        for (path, text) in files {
            let secrets = Secrets::default();
            secrets.learn_file(path, text);
            let masked = secrets.mask("got 'hunter2-hunter2' é");
            assert!(is_secret_file(path), "{path}");
            assert_eq!(masked, "got '[masked secret 1]' é", "{text}");
            assert_eq!(secrets.unmask(&masked, &masked), "got 'hunter2-hunter2' é");
        }
    }

    #[test]
    fn the_ends_of_a_shortened_value_are_masked() {
        let secrets = Secrets::default();
        secrets.learn_value("sk-live-0123456789abcdefghij");
        let masked = secrets.mask("assert 'sk-live-0123...89abcdefghij' == 'wait...'");
        assert_eq!(masked, "assert '[masked secret 1, in part]...[masked secret 1, in part]' == 'wait...'");
        for cut in [" ... ", "…", "\n[…]\n", "\n[… 9 bytes cut …]\n", "\n[... 9 bytes left out ...]\n"] {
            let masked = secrets.mask(&format!("['sk-live-0123{cut}89abcdefghij']"));
            assert!(!masked.contains("sk-live") && !masked.contains("abcdef"), "{masked}");
        }
    }

    #[test]
    fn ordinary_files_and_values_are_left_alone() {
        assert!(![".env.example", "secrets.py", "env.py", "id_rsa.pub", "keys.json"].into_iter().any(is_secret_file));
        let secrets = Secrets::default();
        secrets.learn_file(".env", "# Settings: see the handbook\nMODE=production\nPORT=8080\nEMPTY_VALUE=\n");
        let text = "production, 8080, EMPTY_VALUE=, see the handbook";
        assert_eq!(secrets.mask(text), text);
    }
}
