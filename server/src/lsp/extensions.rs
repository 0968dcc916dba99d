//! The messages that testmend adds to the protocol. `docs/lsp.md` describes each field.

use serde::{Deserialize, Serialize};
use tower_lsp::lsp_types::notification::Notification;
use tower_lsp::lsp_types::request::Request;
use tower_lsp::lsp_types::{Range, TextEdit, Url};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    pub run: String,
    pub summary: String,
    pub proof: String,
    pub warnings: Vec<String>,
    pub tests: Vec<String>,
    pub files: Vec<PreviewFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PreviewFile {
    pub uri: Url,
    pub version: Option<i32>,
    pub kind: ChangeKind,
    pub edits: Vec<TextEdit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Change,
    Create,
    Delete,
}

impl Notification for Preview {
    type Params = Self;
    const METHOD: &str = "testmend/preview";
}

/// A patch whose proof is still running.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checking {
    pub run: String,
    pub files: Vec<PreviewFile>,
}

impl Notification for Checking {
    type Params = Self;
    const METHOD: &str = "testmend/checking";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub run: String,
    pub command: Purpose,
    pub title: String,
    pub uri: Option<Url>,
    pub test: Option<String>,
    pub line: Option<u32>,
    pub turn: u32,
    pub message: String,
    pub ending: Option<String>,
    pub results: Vec<TestResult>,
}

/// What a run is for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Fix,
    Run,
    UpdateTest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub id: String,
    pub uri: Url,
    pub line: Option<u32>,
    pub status: Standing,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Passed,
    Failed,
    Skipped,
    Unknown,
}

impl Notification for Status {
    type Params = Self;
    const METHOD: &str = "testmend/status";
}

#[derive(Serialize, Deserialize)]
pub struct TraceText {
    pub run: String,
    pub text: String,
}

impl Notification for TraceText {
    type Params = Self;
    const METHOD: &str = "testmend/trace";
}

#[derive(Serialize, Deserialize)]
pub struct Permission {
    pub run: String,
    pub kind: String,
    pub subject: String,
    pub rules: Vec<String>,
    pub question: String,
}

impl Request for Permission {
    type Params = Self;
    type Result = Option<String>;
    const METHOD: &str = "testmend/permission";
}

#[derive(Serialize)]
pub struct ListedTest {
    pub id: String,
    pub name: String,
    pub range: Range,
    pub status: Standing,
    pub message: String,
}

#[derive(Serialize)]
pub struct Diff {
    pub run: String,
    pub diff: String,
    pub files: Vec<DiffFile>,
}

#[derive(Serialize)]
pub struct DiffFile {
    pub uri: Url,
    pub before: Option<String>,
    pub after: Option<String>,
}

pub const FIX: &str = "testmend.fix";

pub const RUN: &str = "testmend.run";

pub const UPDATE_TEST: &str = "testmend.updateTest";

pub const APPLY: &str = "testmend.apply";

pub const CANCEL: &str = "testmend.cancel";

pub const DISCARD: &str = "testmend.discard";

pub const RETRY: &str = "testmend.retry";

pub const SHOW_RUN: &str = "testmend.showRun";

pub const COMMANDS: [&str; 8] = [FIX, RUN, UPDATE_TEST, CANCEL, APPLY, DISCARD, RETRY, SHOW_RUN];

pub const UPDATE_TITLE: &str = "Update test to match the code";
