//! `testmend doctor`: tries what a run would need, and gives each problem with its remedy. One problem does not hide
//! the next, and no test is run.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use engine::config::{self, Agent, Dirs, Loaded, Overrides, Settings};
use engine::display::{count, list, number, one_line};
use engine::trace::Tone;
use engine::{
    Job, LocalServer, Program, RelPath, System, Task, describe_runners, first_step, follow_links, local_servers,
    open_model, sandbox_available,
};
use serde_json::Value;

use super::output::tinted;

const TRIAL: &str = "This is a check of the connection, not a task. Call `read` with the path `.` now.";

/// Settings that can hold a secret, in a command or in a URL.
const UNSHOWN: [&str; 4] = ["agents", "api_key_command", "hooks", "providers"];

/// Exit status 1 if anything would stop a run.
pub async fn run(root: &Path, folder: &Path, overrides: &Overrides) -> Result<ExitCode> {
    let problems = &mut 0;
    let config = check_settings(problems, root, overrides);
    let dirs = config.as_ref().map_or_else(Dirs::locate, |config| Ok(config.dirs.clone()))?;
    let settings = config.as_ref().map(|config| config.settings.clone()).unwrap_or_default();

    heading("Tests");
    let usable = Loaded { settings: settings.clone(), dirs, ..Loaded::default() };
    if let Err(error) = check_runners(problems, root, folder, usable).await {
        report_problem(problems, &error);
    }
    check_sandbox(&settings);
    // Settings that could not be read may have moved these, so the defaults are not tried in their place.
    if config.is_some() {
        heading("Local model servers");
        local_servers(&settings.models).await.iter().for_each(show_server);
        heading("Model");
        if let Err(error) = check_model(&settings).await {
            report_problem(problems, &error);
        }
    }

    heading(&match *problems {
        0 => "No problems found.".to_owned(),
        problems => format!("{} found.", count(problems, "problem")),
    });
    Ok(ExitCode::from(u8::from(*problems > 0)))
}

fn report_problem(problems: &mut usize, error: &anyhow::Error) {
    *problems += 1;
    line(Tone::Bad, &format!("{error:#}"));
}

fn check_settings(problems: &mut usize, root: &Path, overrides: &Overrides) -> Option<Loaded> {
    heading("Settings");
    let config = config::load(root, overrides).inspect_err(|error| report_problem(problems, error)).ok()?;
    let absent = if config.dirs.config_file.exists() { "" } else { " (not there yet)" };
    line(Tone::Good, &format!("your settings: {}{absent}", config.dirs.config_file.display()));
    let values = serde_json::to_value(&config.settings).unwrap_or_default();
    for (key, origin) in &config.origins {
        let value = match &values[key] {
            Value::Object(table) if UNSHOWN.contains(&key.as_str()) => {
                format!(" ({})", list(table.iter().filter(|(_, entry)| !entry.is_null()).map(|(name, _)| name), 12))
            }
            _ if UNSHOWN.contains(&key.as_str()) => String::new(),
            value => format!(" = {}", one_line(&value.to_string(), 200)),
        };
        line(Tone::Good, &format!("{key}{value}, from {origin}"));
    }
    if config.is_model_remembered {
        let file = config::chosen::file(&config.dirs);
        line(
            Tone::Good,
            &format!("model = \"{}\", as you chose; it is kept in {}", config.settings.model, file.display()),
        );
    }
    config.warnings.iter().for_each(|warning| line(Tone::Warning, warning));
    Some(config)
}

async fn check_runners(problems: &mut usize, root: &Path, folder: &Path, config: Loaded) -> Result<()> {
    // People try `doctor` wherever they stand, and the next step would copy the whole folder.
    ensure!(
        root.parent().is_some() && std::env::home_dir().is_none_or(|home| follow_links(&home) != root),
        "{} is not a project; run `testmend doctor` in one to check its test runner",
        root.display()
    );
    line(Tone::Good, &format!("project: {}", root.display()));
    let folder = RelPath::of(root, follow_links(folder)).unwrap_or_default();
    let task = Task { job: Job { root: root.to_owned(), folder, ..Job::default() }, config, ..Task::default() };
    for described in describe_runners(&task).await? {
        described.map_or_else(|error| report_problem(problems, &error), |text| line(Tone::Good, &text));
    }
    Ok(())
}

fn check_sandbox(settings: &Settings) {
    heading("Sandbox");
    let exposed = "so tests and commands can write wherever you can";
    match (settings.sandbox, sandbox_available()) {
        (true, true) => {
            line(Tone::Good, "tests and commands can write only to the shadow, temporary folders and caches")
        }
        (false, true) => line(Tone::Warning, &format!("switched off, {exposed}; remove `sandbox = false` to use it")),
        (_, false) => {
            let remedy = match System::OWN {
                System::Linux => "use Linux 5.19 or later with Landlock, or run testmend in a container",
                System::MacOs => "run testmend outside any other sandbox, or in a container",
                System::Windows => "for one, run testmend in WSL 2 or in a container",
            };
            line(Tone::Warning, &format!("none here, {exposed}; {remedy}"));
        }
    }
}

fn show_server(LocalServer { provider, address, models }: &LocalServer) {
    match models.as_deref() {
        None => line(Tone::Faint, &format!("no {provider} at {address}")),
        Some([]) => line(Tone::Warning, &format!("{provider} at {address} has no model; fetch or load one")),
        Some(models) => {
            let names = list(models.iter().map(|id| format!("{provider}/{id}")), 8);
            line(Tone::Good, &format!("{provider} at {address} serves {names}"));
        }
    }
}

async fn check_model(settings: &Settings) -> Result<()> {
    let name = settings.model.trim();
    if settings.is_builtin() {
        line(Tone::Good, "builtin searches for small edits and sends nothing anywhere; set `model` for more");
        return Ok(());
    }
    if let Some(agent) = Agent::chosen(settings) {
        let program = Program::find(agent?)?;
        program.try_out(settings).await?;
        line(Tone::Good, &format!("{name} is {}, and it opens a session", program.path.display()));
        return Ok(());
    }
    let mut settings = settings.clone();
    settings.models.max_retries = settings.models.max_retries.min(1);
    let model = open_model(&settings, &Job::default()).await?;
    if let Some(route) = model.route() {
        line(Tone::Good, &route);
    }

    let started = Instant::now();
    let reply = first_step(&*model, TRIAL.to_owned(), &|notice| line(Tone::Warning, &notice)).await?;
    let tokens = number(reply.usage.input_tokens.saturating_add(reply.usage.output_tokens));
    let cost = reply.cost.map_or("price unknown".to_owned(), |dollars| format!("${dollars:.4}"));
    line(Tone::Good, &format!("{name} answered in {:.1} s ({tokens} tokens, {cost})", started.elapsed().as_secs_f64()));
    if reply.calls.is_empty() {
        line(Tone::Warning, "it was asked to call a tool and did not; try `tool_calls = \"json\"` or another model");
    }
    match model.window().await {
        Some(window) => line(Tone::Good, &format!("context window: {} tokens", number(window))),
        None => line(Tone::Warning, "its context window is unknown; if that is small, set `context_window`"),
    }
    Ok(())
}

fn heading(text: &str) {
    _ = writeln!(std::io::stdout(), "{}", console::style(text).bold());
}

fn line(tone: Tone, text: &str) {
    let label = match tone {
        Tone::Good => "ok",
        Tone::Warning => "warning",
        Tone::Bad => "problem",
        _ => "-",
    };
    _ = writeln!(
        std::io::stdout(),
        "  {} {}",
        tinted(console::Style::new(), tone).apply_to(format!("{label:8}")),
        one_line(text, 2000)
    );
}
