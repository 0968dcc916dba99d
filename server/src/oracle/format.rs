//! Formats a patch with the project's own formatter. A file that was not clean under it is left alone, so only the
//! changed lines can move.

use std::sync::LazyLock;

use regex::Regex;

use super::{Oracle, Testbed};
use crate::display::pattern;
use crate::runner::quote;
use crate::syntax::Language;
use crate::workspace::{Patch, RelPath};

/// A formatter that is missing or fails changes nothing.
pub async fn apply(oracle: &Oracle, patch: &Patch) -> Patch {
    let (testbed, mut formatted) = (oracle.testbed(), patch.clone());
    for (path, change) in patch.since(&oracle.rules.base).iter() {
        let (Some(script), Some(content), [before, after]) = (script_for(path, testbed), &change.after, change.texts())
        else {
            continue;
        };
        let run = async |text: &str| {
            let finished = testbed.shell(&oracle.suite, patch, &script, text).await.ok()?;
            Some(finished.stdout).filter(|printed| finished.exit.success() && !printed.trim().is_empty())
        };
        let Some(tidy) = run(&after).await.filter(|tidy| *tidy != after) else { continue };
        let was_clean = change.before.is_none() || run(&before).await.as_ref() == Some(&before);
        // Output that is cut short or mixed with a message is not the file.
        let is_whole = crate::syntax::parse(path.as_str(), &tidy).is_some_and(|tree| !tree.root_node().has_error());
        if let (true, Ok(content)) = (was_clean && is_whole, content.with_text(&tidy)) {
            formatted.set(path.clone(), change.before.clone(), Some(content));
        }
    }
    formatted
}

/// Reads the text on standard input, and prints it formatted.
fn script_for(path: &RelPath, testbed: &dyn Testbed) -> Option<String> {
    static EDITION: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)^edition *= *"(\d+)""#));
    let folders: Vec<RelPath> = path.ancestors().skip(1).collect();
    let texts = |name: &str| -> Vec<String> {
        folders.iter().filter_map(|folder| testbed.read(&folder.join(name)?)?.text()).collect()
    };
    let says = |name: &str, words: &str| texts(name).iter().any(|text| text.contains(words));
    let name = quote(&format!("./{}", path.name()));
    let script = match Language::of(path.as_str())? {
        Language::Go => "gofmt".to_owned(),
        Language::Rust => {
            let edition = texts("Cargo.toml").iter().find_map(|text| Some(EDITION.captures(text)?[1].to_owned()));
            format!("rustfmt --edition {}", edition.as_deref().unwrap_or("2015"))
        }
        Language::Python if says("pyproject.toml", "[tool.black") || says(".pre-commit-config.yaml", "id: black") => {
            format!("black --quiet --stdin-filename {name} -")
        }
        Language::Python => {
            let is_used = ["pyproject.toml", ".pre-commit-config.yaml"].iter().any(|file| says(file, "ruff"))
                || ["ruff.toml", ".ruff.toml"].iter().any(|file| says(file, ""));
            is_used.then(|| format!("ruff format --no-cache --force-exclude --stdin-filename {name}"))?
        }
        _ if says("biome.json", "") || says("biome.jsonc", "") => format!("biome format --stdin-file-path={name}"),
        _ => {
            let is_settings = |file: &RelPath| {
                [".prettierrc", "prettier.config."].iter().any(|start| file.name().starts_with(start))
                    && file.parent().is_some_and(|folder| folders.contains(&folder))
            };
            let is_used = says("package.json", "\"prettier\"") || testbed.files().iter().any(is_settings);
            // It reads its ignore file where it starts.
            return is_used.then(|| format!("prettier --stdin-filepath {}", quote(&format!("./{path}"))));
        }
    };
    Some(format!("cd {} && {script}", quote(&format!("./{}", folders.first()?))))
}
