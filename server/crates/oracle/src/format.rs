//! Formats a patch with the project's own formatter. A file that was not clean under it is left alone, so only the
//! changed lines can move.

use base::{Patch, RelPath};
use languages::{Language, Surroundings, syntax};
use testbed::Testbed;

use crate::oracle::Oracle;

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
        let is_whole = syntax::parse(path.as_str(), &tidy).is_some_and(|tree| !tree.root_node().has_error());
        if let (true, Ok(content)) = (was_clean && is_whole, content.with_text(&tidy)) {
            formatted.set(path.clone(), change.before.clone(), Some(content));
        }
    }
    formatted
}

/// Reads the text on standard input, and prints it formatted.
fn script_for(path: &RelPath, testbed: &dyn Testbed) -> Option<String> {
    let read = |file: &RelPath| testbed.read(file)?.text();
    (Language::of(path.as_str())?.formatter)(&Surroundings { file: path, files: testbed.files(), read: &read })
}
