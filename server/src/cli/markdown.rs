//! A verification as Markdown. Whatever a test or a project wrote is inside code, where nothing renders or links.

use engine::display::{one_line, plain};
use engine::verification::{Finding, Ruling, Verification};

/// Of each kind. With these, the whole stays below the size of a comment on a pull request.
const MOST_LISTED: usize = 20;
const MOST_WARNINGS: usize = 10;

pub fn markdown(found: &Verification) -> String {
    let mut text = match found.verdict {
        Ruling::Verified => "## testmend: verified\n\n".to_owned(),
        Ruling::Rejected => "## testmend: rejected\n\n".to_owned(),
        Ruling::Error => return format!("## testmend: error\n\n{}", block(&found.summary)),
    };
    text += &block(found.headline());
    for alike in found.findings.chunk_by(|left, right| left.kind == right.kind) {
        text += &format!("\n### {} ({})\n\n", alike[0].kind.title(), alike.len());
        let mut lines = Vec::from_iter(alike.iter().take(MOST_LISTED).map(Finding::brief));
        lines.extend((alike.len() > MOST_LISTED).then(|| format!("and {} more", alike.len() - MOST_LISTED)));
        text += &block(&lines.join("\n"));
    }
    if !found.warnings.is_empty() {
        let lines = Vec::from_iter(found.warnings.iter().take(MOST_WARNINGS).map(|warning| one_line(warning, 600)));
        text += &format!("\n### Warnings\n\n{}", block(&lines.join("\n")));
    }
    text
}

/// Its fence is longer than any run of backticks in it.
fn block(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}\n", plain(text))
}
