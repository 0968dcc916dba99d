//! Which files hold secrets, and which values they hold.

use std::path::{Path, PathBuf};

use regex::regex;

use crate::path::follow_links;

/// Below the home folder. Each is hidden from tests if it exists.
const STORES: [&str; 33] = [
    ".aws/credentials",
    ".aws/sso",
    ".aws/cli",
    ".azure",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/rclone/rclone.conf",
    ".copilot/config.json",
    ".gem/credentials",
    ".gemini/.env",
    ".gemini/oauth_creds.json",
    ".git-credentials",
    ".gnupg",
    ".kube/config",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    ".netrc",
    ".password-store",
    ".pgpass",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    "AppData/Roaming/GitHub CLI/hosts.yml",
    "AppData/Roaming/gcloud",
    "AppData/Roaming/postgresql/pgpass.conf",
    "AppData/Roaming/rclone/rclone.conf",
    "_netrc",
];
/// Tools need these for their settings too, so they are hidden only if they hold a credential.
const SETTINGS_OF_TOOLS: [&str; 8] = [
    ".aws/config",
    ".cache/huggingface/token",
    ".docker/config.json",
    ".my.cnf",
    ".npmrc",
    ".pypirc",
    ".s3cfg",
    ".yarnrc.yml",
];
/// What git ignores in one of these was installed or built.
const MADE_BY_TOOLS: [&str; 16] = [
    "node_modules",
    "site-packages",
    "vendor",
    "third_party",
    "bower_components",
    "dist",
    "build",
    "target",
    "coverage",
    "htmlcov",
    "_build",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".yarn",
    ".hypothesis",
];

/// By its name, whether or not git tracks it.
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

/// In these files only what is quoted is a value. In any other, a bare word may be one too.
pub fn is_code(path: &str) -> bool {
    const CODE: [&str; 11] = ["py", "go", "rs", "js", "jsx", "mjs", "cjs", "ts", "mts", "cts", "tsx"];
    path.rsplit_once('.').is_some_and(|(_, end)| CODE.contains(&end))
}

/// Whether a file that git ignores is the user's own settings or data, and not a library or a build.
pub fn is_local_file(path: &str, text: impl FnOnce() -> String) -> bool {
    let named_as_settings = regex!(r"(?i)settings|conf|local|secret|cred|private|env|keys?\b");
    let function_pattern = regex!(r"\b(def|class|function|func|fn) |=>");
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_made = folders.split('/').any(|folder| MADE_BY_TOOLS.contains(&folder) || folder.ends_with(".egg-info"));
    let is_generated_code = || name.contains("version") || function_pattern.is_match(&text());
    !is_made && (!is_code(path) || named_as_settings.is_match(name) || !is_generated_code())
}

/// The files and folders in which the user's tools keep their credentials.
pub fn credential_stores(home: &Path) -> Vec<PathBuf> {
    let credential = regex!(r#"(?i)(auth|token|password|secret\w*)"?\s*[=:]\s*"?[^\s"$]|^hf_"#);
    let holds_one = |file: &PathBuf| std::fs::read_to_string(file).is_ok_and(|text| credential.is_match(&text));
    let settings = SETTINGS_OF_TOOLS.iter().map(|name| home.join(name)).filter(holds_one);
    STORES
        .iter()
        .map(|name| home.join(name))
        .chain(settings)
        .filter(|path| path.exists())
        .map(|it| follow_links(&it))
        .collect()
}

/// The values in a file of settings or data. Logs and reports repeat what tests print, and so give none.
pub fn values_in(path: &str, text: &str) -> Vec<String> {
    let quoted_pattern = regex!(r#""((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'"#);
    let text = text.trim_start_matches('\u{feff}');
    let quoted = |text: &str| -> Vec<String> {
        quoted_pattern.captures_iter(text).filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str().to_owned())).collect()
    };
    let lines = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with("-----"));
    match (path.rsplit_once('.').map_or("", |(_, end)| end), serde_json::from_str::<serde_json::Value>(text)) {
        ("log" | "xml" | "html" | "md" | "rst" | "lock" | "map" | "svg" | "out" | "orig" | "snap", _) => Vec::new(),
        ("pem", _) if text.contains("-----BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY") => Vec::new(),
        (_, Ok(json)) if json.is_object() || json.is_array() => strings_in(&json),
        ("netrc", _) => {
            let words: Vec<_> = text.split_whitespace().collect();
            words.windows(2).filter(|pair| pair[0] == "password").map(|pair| pair[1].to_owned()).collect()
        }
        ("npmrc", _) => lines.filter_map(|line| line.split_once('=')).flat_map(|(_, value)| assigned(value)).collect(),
        ("pgpass", _) => lines.filter_map(|line| line.splitn(5, ':').nth(4)).map(str::to_owned).collect(),
        ("csv" | "tsv", _) => {
            let fields = lines.skip(1).flat_map(|line| line.split([',', ';', '\t']));
            fields.map(|field| field.trim_matches(['"', ' ']).to_owned()).collect()
        }
        (end, _) if end == "sql" || is_code(path) => quoted(text),
        _ => {
            let has_several = |line: &str| line.contains(['{', '[']) && line.contains(['=', ':']);
            lines
                .flat_map(|line| [on_line(line), if has_several(line) { quoted(line) } else { vec![] }])
                .flatten()
                .collect()
        }
    }
}

fn strings_in(json: &serde_json::Value) -> Vec<String> {
    match json {
        serde_json::Value::String(text) => lines_of(text),
        serde_json::Value::Array(list) => list.iter().flat_map(strings_in).collect(),
        serde_json::Value::Object(table) => table.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

fn lines_of(text: &str) -> Vec<String> {
    text.lines().filter(|line| !line.starts_with("-----")).map(str::to_owned).collect()
}

/// `NAME=value` or `name: value`, even when commented out; or a line that is all secret, as in a key file.
fn on_line(line: &str) -> Vec<String> {
    let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-.\"'".contains(c));
    let assignment = line.trim_start_matches(['#', ' ', '-']).trim_start_matches("export ").split_once(['=', ':']);
    match assignment.filter(|(name, value)| is_name(name.trim()) && !value.starts_with("//")) {
        // Base64 ends in `=`, which assigns nothing.
        Some((name, value)) if value.trim_matches(['=', '"', '\'']).is_empty() => {
            let is_encoded = name.contains(char::is_lowercase) && name.contains(char::is_uppercase);
            Vec::from_iter(is_encoded.then(|| line.trim_matches(['"', '\'']).to_owned()))
        }
        Some((name, value)) if !line.starts_with('#') || line.contains(&format!("{name}=")) => assigned(value),
        _ if line.starts_with(['#', '[', ';']) => Vec::new(),
        _ => vec![line.trim_start_matches("- ").trim_matches(['"', '\'']).to_owned()],
    }
}

fn assigned(value: &str) -> Vec<String> {
    let value = value.trim();
    let bare = match value.chars().next().filter(|first| ['"', '\'', '`'].contains(first)) {
        Some(quote) => {
            let inner = value.trim_start_matches(quote);
            let end = inner.match_indices(quote).find(|(at, _)| !inner.split_at(*at).0.ends_with('\\'));
            end.map_or(inner, |(at, _)| inner.split_at(at).0)
        }
        None => value.split(" #").next().unwrap_or(value),
    };
    let unescaped = bare.replace("\\n", "\n").replace("\\\"", "\"").replace("\\\\", "\\");
    [vec![bare.to_owned()], lines_of(&unescaped)].concat()
}
