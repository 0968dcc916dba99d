//! Lets a script go on after a step that fails, and tells which one did.
//!
//! `lint && jest` stops early like any runner's `--bail`. The package manager is given a shell that knows the project's
//! scripts, and runs each step of such a chain in turn, with its status written down. On Windows,
//! `hooks/cmd_steps.cjs` does that.

use std::fmt::Write;
use std::path::Path;

use base::display::quote;
use languages::syntax;
use regex::regex;
use serde::Serialize;

use super::project::starts_a_runner;

pub const SHELL_VARIABLES: [&str; 2] = ["npm_config_script_shell", "pnpm_config_script_shell"];
/// They set the next step up, or ask whether it may run, so it never runs without them.
const CONDITIONS: [&str; 10] = ["cd", "pushd", "export", "set", "unset", ".", "source", "test", "[", "[["];

/// Which steps of a script run.
#[derive(Clone, Copy)]
pub enum Steps {
    All,
    /// For a trial. Any other step may build or prepare what the tests need.
    AllButLinters,
    Runners,
}

impl Steps {
    fn include(self, step: &str, scripts: &[(String, String)]) -> bool {
        match self {
            Self::All => true,
            Self::AllButLinters => !only_checks(step, scripts, 0),
            Self::Runners => starts_a_runner(step),
        }
    }
}

/// Whether a step only reads the code and complains. One that is not known here merely costs its time.
fn only_checks(step: &str, scripts: &[(String, String)], depth: usize) -> bool {
    let linter = regex!(
        r"^\s*(npx )?((eslint|oxlint|tslint|jshint|stylelint|prettier|biome|standard|xo|tsd|tstyche)(\s|$)|(vue-)?tsc\b.* --noEmit)"
    );
    match regex!(r"^\s*(?:npm run|(?:pnpm|yarn)(?: run)?) ([\w:.-]+)\s*$").captures(step) {
        // A script brings its `pre` and `post` scripts, and several packages may have one of that name.
        Some(called) => {
            let is_run =
                |name: &str| name.strip_suffix(&called[1]).is_some_and(|start| ["", "pre", "post"].contains(&start));
            let mut run = scripts.iter().filter(|(name, _)| is_run(name)).map(|(_, script)| split(script)).peekable();
            let all_check = |steps: Vec<&str>| steps.iter().all(|step| only_checks(step, scripts, depth + 1));
            depth < 4 && run.peek().is_some() && run.all(|steps| steps.is_some_and(all_check))
        }
        None => linter.is_match(step) && !regex!(r"[;&>]|\|\||--(fix|write)").is_match(step) && !starts_a_runner(step),
    }
}

/// The scripts of all packages, each as its steps.
#[derive(Default, Serialize)]
pub struct Plan(Vec<Script>);

#[derive(Serialize)]
struct Script {
    text: String,
    /// If not, it has logic of its own, which must be told the true status of any script that it starts.
    is_chain: bool,
    steps: Vec<Step>,
}

#[derive(Serialize)]
struct Step {
    /// Under which it is reported.
    number: usize,
    text: String,
    is_condition: bool,
    is_left_out: bool,
}

impl Plan {
    pub fn new(named: &[(String, String)], kept: Steps) -> Self {
        let mut scripts: Vec<&String> = named.iter().map(|(_, script)| script).collect();
        // The package manager appends arguments, so a script is known by its start.
        scripts.sort_by(|left, right| right.cmp(left));
        scripts.dedup();
        let mut numbers = 0..;
        let plan = |script: &String| {
            let parts = split(script);
            let step = |(text, number): (&str, usize)| {
                let is_condition = CONDITIONS.contains(&text.split_whitespace().next().unwrap_or(""));
                let is_left_out = !is_condition && !kept.include(text, named);
                Step { number, text: text.to_owned(), is_condition, is_left_out }
            };
            let is_chain = parts.is_some();
            let steps = parts.unwrap_or_else(|| vec![script]).into_iter().zip(&mut numbers).map(step).collect();
            Script { text: script.clone(), is_chain, steps }
        };
        Self(scripts.into_iter().filter(|script| !script.trim().is_empty()).map(plan).collect())
    }

    /// By their numbers.
    pub fn steps(&self) -> Vec<String> {
        self.0.iter().flat_map(|script| &script.steps).map(|step| step.text.trim().to_owned()).collect()
    }

    /// A program to take the place of `sh -c`. `shell` is the one that the user's run has.
    pub fn as_shell(&self, shell: &str, events: &Path) -> String {
        let (shell, events) = (quote(shell), quote(&events.to_string_lossy()));
        let mut program = "#!/bin/sh\ncase $2 in\n".to_owned();
        for script in &self.0 {
            let mut before =
                if script.is_chain { String::new() } else { format!("unset {}\n", SHELL_VARIABLES.join(" ")) };
            _ = writeln!(
                before,
                "_folder=$PWD; _note() {{ printf '%s %s %s\\n' \"$1\" \"$2\" \"$_folder\" >>{events}; }}"
            );
            let mut after = String::new();
            for Step { number, text, is_condition, is_left_out } in &script.steps {
                _ = write!(before, "{after}_note {number} -\n{}{text}", if *is_left_out { ": || " } else { "" });
                let stop = if *is_condition { "[ $_status = 0 ] || exit 0\n" } else { "" };
                after = format!("\n_status=$?; _note {number} $_status\n{stop}");
            }
            let [script, before, after] = [&script.text, &before, &after].map(|text| quote(text));
            _ = writeln!(
                program,
                "{script} | {script}' '*) _rest=${{2#{script}}}; exec {shell} -c {before}\"$_rest\"{after} ;;"
            );
        }
        program + &format!("esac\nexec {shell} \"$@\"\n")
    }
}

/// The steps between a script's `&&`. None if it has any other way of deciding what runs.
fn split(script: &str) -> Option<Vec<&str>> {
    let tree =
        syntax::parse_shell(script).filter(|tree| !tree.root_node().has_error() && !script.trim().contains('\n'))?;
    let (mut steps, mut start) = (Vec::new(), 0);
    for node in syntax::descendants(tree.root_node()) {
        let is_outermost = || {
            let mut outer = std::iter::successors(node.parent(), tree_sitter::Node::parent);
            outer.all(|it| ["program", "list", "pipeline", "redirected_statement"].contains(&it.kind()))
        };
        match node.kind() {
            "&&" if is_outermost() => {
                steps.push(&script[start..node.start_byte()]);
                start = node.end_byte();
            }
            "&&" | "||" | ";" | "&" | "!" => return None,
            _ => {}
        }
    }
    steps.push(&script[start..]);
    Some(steps)
}

#[cfg(test)]
mod tests {
    use system::Command;

    use super::*;

    fn scripts(named: &[(&str, &str)]) -> Vec<(String, String)> {
        named.iter().map(|(name, script)| (name.to_string(), script.to_string())).collect()
    }

    #[test]
    fn a_trial_leaves_out_only_what_cannot_prepare_anything() {
        let scripts = scripts(&[("lint", "eslint . && tsc --noEmit"), ("check", "xo"), ("precheck", "node gen.js")]);
        for step in ["eslint .", " npm run lint", "standard | snazzy"] {
            assert!(!Steps::AllButLinters.include(step, &scripts), "{step}");
        }
        for step in ["tsc", "eslint --fix .", "pnpm check", "npm run unknown", "xo; jest", "standard-version"] {
            assert!(Steps::AllButLinters.include(step, &scripts), "{step}");
        }
    }

    /// What the script prints, and the steps that fail.
    async fn run(script: &str, arguments: &str, kept: Steps) -> (String, Vec<String>) {
        let folder = tempfile::Builder::new().prefix("it's here").tempdir().unwrap();
        let events = folder.path().join("events");
        let plan = Plan::new(&scripts(&[("test", script), ("other", "echo")]), kept);
        let shell = plan.as_shell("/bin/sh", &events);
        let command = Command::new("/bin/sh").args(["-c", &shell, "shell", "-c", &format!("{script}{arguments}")]);
        let printed = command.dir(&folder).run().await.unwrap().stdout;
        let events = std::fs::read_to_string(events).unwrap();
        let words = events.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        let failed = words.filter(|words| !["-", "0"].contains(&words[1]));
        (printed, failed.map(|words| plan.steps()[words[0].parse::<usize>().unwrap()].clone()).collect())
    }

    #[tokio::test]
    #[cfg_attr(windows, ignore = "it needs sh")]
    async fn a_chain_goes_on_after_a_step_that_fails() {
        let (printed, failed) = run("echo 'a && b' && false 2>&1 && A=1 echo \"c\" | cat", " -n", Steps::All).await;
        assert_eq!((printed.as_str(), failed), ("a && b\n     1\tc\n", vec!["false 2>&1".to_owned()]));
    }

    #[tokio::test]
    #[cfg_attr(windows, ignore = "it needs sh")]
    async fn a_condition_and_other_logic_keep_their_meaning() {
        assert_eq!(run("cd nowhere && echo ran", "", Steps::All).await, (String::new(), vec!["cd nowhere".to_owned()]));
        assert_eq!(run("false && echo a || echo b", "", Steps::All).await, ("b\n".to_owned(), Vec::new()));
    }

    #[tokio::test]
    #[cfg_attr(windows, ignore = "it needs sh")]
    async fn a_probe_leaves_out_what_is_no_runner() {
        assert_eq!(run("echo reset && cd . && echo jest", "", Steps::Runners).await.0, "jest\n");
    }
}
