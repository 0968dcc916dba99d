//! The command line. The doc comments here are what `--help` prints.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use engine::config::Overrides;
use serde_json::{Value, json};

/// Fixes failing tests in a private copy of your project, and proves each fix before it shows it.
#[derive(Parser)]
#[command(name = "testmend", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Fix failing tests: the trace goes to standard error, the verified diff to standard output
    #[command(after_help = "Exit status: 0 fixed or already passing, 1 not fixed, 2 error, 130 cancelled")]
    Fix(Fix),
    /// Judge your changes by the tests: which were fixed, broken, weakened and added since a commit
    #[command(after_help = "Exit status: 0 verified, 1 rejected, 2 error, 130 cancelled")]
    Verify(Verify),
    /// Be a coding agent's stop hook: `verify`, which sends the agent back if it broke or weakened a test
    #[command(after_help = "It reads the agent's JSON on standard input. The exit status is always 0.")]
    Hook(Against),
    /// Give a coding agent the tools run_tests, fix and verify, over the Model Context Protocol
    Mcp {
        /// The model for `fix`, as provider/model [default: builtin]
        #[arg(long)]
        model: Option<String>,
        /// Allow without asking, as in `edit_tests`; may be repeated
        #[arg(long, value_name = "RULE")]
        allow: Vec<String>,
    },
    /// Serve an editor over the Language Server Protocol, on standard input and output
    Lsp {
        /// Some clients always pass this
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// List the past runs of this project, newest first
    Runs {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a past run: each turn, the usage, the times and the diff
    Show {
        #[command(flatten)]
        which: Which,
        /// Print the result as `fix --json` did, with the spans
        #[arg(long, conflicts_with = "html")]
        json: bool,
        /// Print one self-contained web page
        #[arg(long)]
        html: bool,
    },
    /// Write the verified fixes of a past run to your files
    Apply(WhichFixes),
    /// Take the fixes of a past run out of your files again
    Undo(WhichFixes),
    /// Check the runner, the interpreter, the model and the sandbox
    Doctor {
        /// The model to check, as provider/model
        #[arg(long)]
        model: Option<String>,
    },
    /// Take one model step, and print why it stopped and which tools it called
    Step {
        /// The message for the model
        text: Option<String>,
        /// The model, as provider/model
        #[arg(long)]
        model: Option<String>,
        /// Write the model's reply to a cassette
        #[arg(long, value_name = "FILE")]
        record: Option<PathBuf>,
    },
    /// Print the path of the notes that models keep about this project, and the notes
    Notes,
    /// Print a JSON schema
    Schema { of: Schema },
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Which {
    /// A run's id, the start of it, or `last`
    pub run: String,
}

#[derive(Args)]
pub struct WhichFixes {
    #[command(flatten)]
    pub which: Which,
    /// Only these of the run's fixes, by number, as in `1,3`
    #[arg(long = "fix", value_name = "N", value_delimiter = ',')]
    pub numbers: Vec<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Schema {
    /// What `fix --json` prints
    Result,
    /// What `verify --json` prints
    Verification,
    /// config.toml and testmend.toml
    Settings,
}

#[derive(Args)]
pub struct Fix {
    /// A test id in the runner's own spelling, a file or a folder [default: every failing test]
    #[arg(value_name = "TARGET", value_hint = clap::ValueHint::AnyPath)]
    pub targets: Vec<String>,
    /// The model, as provider/model [default: builtin]
    #[arg(long)]
    model: Option<String>,
    /// Write a verified fix to your files without asking
    #[arg(long)]
    pub apply: bool,
    /// Print one JSON object in place of the diff
    #[arg(long)]
    pub json: bool,
    /// Show whole thoughts and results in the trace
    #[arg(long, short)]
    pub verbose: bool,
    /// Tell the model something that you know or want
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub hint: Option<String>,
    /// Allow without asking, as in `edit_tests` or 'bash:git log *'; may be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// The most model steps for one group of failing tests [default: 25]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_iterations: Option<String>,
    /// The most tokens for the run [default: 500000]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    token_budget: Option<String>,
    /// Write the model's replies to a cassette, which `--model replay/FILE` plays
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Go on from what a past run learned; its fix is not offered again
    #[arg(long = "continue", value_name = "RUN")]
    pub continues: Option<String>,
    /// Change the test to match the code, and leave the code alone
    #[arg(long)]
    pub update_test: bool,
}

impl Fix {
    /// Numbers stay text here, so that the settings check them and a bad one ends as any bad setting does.
    pub fn overrides(&self) -> Overrides {
        flags(json!({
            "model": self.model,
            "allow": self.allow,
            "max_iterations": self.max_iterations,
            "token_budget": self.token_budget,
        }))
    }
}

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    pub against: Against,
    /// Print one JSON object
    #[arg(long, conflicts_with = "markdown")]
    pub json: bool,
    /// Print a summary in Markdown, for a pull request
    #[arg(long)]
    pub markdown: bool,
}

#[derive(Args)]
pub struct Against {
    /// The commit to compare with; `main...` is where your branch left `main` [default: HEAD]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// `edit_tests` accepts weakened tests, and 'edit_tests:GLOB' those in some files; may be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
}

impl Against {
    pub fn overrides(&self) -> Overrides {
        flags(json!({ "allow": self.allow }))
    }
}

/// Flags as the strongest layer of settings. A null is a flag that was not given.
pub fn flags(values: Value) -> Overrides {
    Overrides { origin: "the command line".to_owned(), values: values.as_object().cloned().unwrap_or_default() }
}
