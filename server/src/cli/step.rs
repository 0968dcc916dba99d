//! `testmend step`: one model step with the loop's own prompt and tools. No tool runs.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use engine::config::Loaded;
use engine::display::one_line;
use engine::one_step;
use serde_json::json;

use super::output::print_error;

const DEFAULT_TEXT: &str = "A test fails. Start by looking at the project's files.";

pub async fn run(config: &Loaded, text: Option<String>, record: Option<&Path>) -> Result<ExitCode> {
    let notice = |notice: String| print_error(&format!("! {}\n", one_line(&notice, 600)));
    let reply = one_step(&config.settings, text.unwrap_or_else(|| DEFAULT_TEXT.to_owned()), record, &notice).await?;
    let names: Vec<_> = reply.calls.iter().map(|call| &call.name).collect();
    writeln!(std::io::stdout(), "{}", json!({"stopReason": reply.stop.as_ref(), "toolNames": names}))?;
    Ok(ExitCode::SUCCESS)
}
