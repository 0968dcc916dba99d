//! The messages that testmend adds to the protocol. `docs/lsp.md` describes each field, and the
//! clients' types are made from these.

use engine::editor_models::{ChatReply, ChatRequest, EditorModel};
use engine::permission::Kind;
use engine::{NextStep, Offer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tower_lsp::lsp_types::notification::Notification;
use tower_lsp::lsp_types::request::Request;
use tower_lsp::lsp_types::{Range, TextEdit, Url};

/// The fixes of one run that wait for the user. The fields before `fixes` are of all of them together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub run: String,
    pub summary: String,
    pub proof: String,
    pub warnings: Vec<String>,
    pub tests: Vec<String>,
    pub files: Vec<PreviewFile>,
    pub fixes: Vec<PreviewFix>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreviewFix {
    /// From 1. It stays the same while others of the run are accepted or discarded.
    pub number: usize,
    /// How many fixes the run has made.
    pub total: usize,
    /// Its tests, as a title names them.
    pub name: String,
    pub cause: String,
    pub proof: String,
    pub warnings: Vec<String>,
    pub files: Vec<PreviewFile>,
    /// Where its first test starts now.
    pub test: Option<TestPlace>,
    /// Another fix for the same tests waits behind it.
    pub has_other: bool,
    /// It has been accepted, and is being proved for the project as it is now.
    pub is_accepted: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestPlace {
    #[schemars(with = "String")]
    pub uri: Url,
    pub line: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PreviewFile {
    #[schemars(with = "String")]
    pub uri: Url,
    pub version: Option<i32>,
    pub kind: ChangeKind,
    #[schemars(with = "Vec<String>", extend("lsp" = "TextEdit[]"))]
    pub edits: Vec<TextEdit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Checking {
    pub run: String,
    pub files: Vec<PreviewFile>,
}

impl Notification for Checking {
    type Params = Self;
    const METHOD: &str = "testmend/checking";
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub run: String,
    pub command: Purpose,
    pub title: String,
    #[schemars(with = "Option<String>")]
    pub uri: Option<Url>,
    pub test: Option<String>,
    pub line: Option<u32>,
    pub turn: u32,
    pub message: String,
    pub ending: Option<String>,
    pub results: Vec<TestResult>,
    pub reason: Option<Reason>,
}

/// What to tell the user of a run that has ended.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reason {
    /// One sentence, with no advice in it.
    pub text: String,
    /// All that is known, which may be the same.
    pub detail: String,
    pub next: Vec<NextStep>,
}

/// What a run is for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Fix,
    Run,
    UpdateTest,
    Verify,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    pub id: String,
    #[schemars(with = "String")]
    pub uri: Url,
    pub line: Option<u32>,
    pub status: Standing,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TraceText {
    pub run: String,
    pub text: String,
}

impl Notification for TraceText {
    type Params = Self;
    const METHOD: &str = "testmend/trace";
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Permission {
    pub run: String,
    pub kind: Kind,
    pub subject: String,
    pub rules: Vec<String>,
    pub question: String,
}

impl Request for Permission {
    type Params = Self;
    type Result = Option<String>;
    const METHOD: &str = "testmend/permission";
}

/// The search has no fix, and these models are at hand.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChooseModel {
    pub run: String,
    pub why: String,
    pub offers: Vec<Offer>,
}

impl Request for ChooseModel {
    type Params = Self;
    type Result = Option<String>;
    const METHOD: &str = "testmend/chooseModel";
}

#[derive(Serialize, Deserialize)]
pub struct ListModels {}

impl Request for ListModels {
    type Params = Self;
    type Result = Vec<EditorModel>;
    const METHOD: &str = "testmend/editorModels";
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Chat {
    pub id: u64,
    pub request: ChatRequest,
}

impl Request for Chat {
    type Params = Self;
    type Result = ChatReply;
    const METHOD: &str = "testmend/chat";
}

/// Names a chat, to cancel it or to say that its reply is coming.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChatId {
    pub id: u64,
}

pub enum CancelChat {}

impl Notification for CancelChat {
    type Params = ChatId;
    const METHOD: &str = "testmend/cancelChat";
}

#[derive(Serialize, JsonSchema)]
pub struct ListedTest {
    pub id: String,
    pub name: String,
    #[schemars(with = "String", extend("lsp" = "Range"))]
    pub range: Range,
    pub status: Standing,
    pub message: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Diff {
    pub run: String,
    pub diff: String,
    pub files: Vec<DiffFile>,
}

#[derive(Serialize, JsonSchema)]
pub struct DiffFile {
    #[schemars(with = "String")]
    pub uri: Url,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What the user's own test run showed.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Observed {
    /// The folder in which `output` was printed.
    #[schemars(with = "Option<String>")]
    pub folder: Option<Url>,
    pub output: String,
    /// From a test explorer, which knows its tests by their place.
    pub results: Vec<ObservedResult>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ObservedResult {
    #[schemars(with = "String")]
    pub uri: Url,
    pub line: u32,
    pub status: Standing,
    #[serde(default)]
    pub message: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub name: String,
    pub reads_hints: bool,
}

/// What a command takes. Each reads only some of the fields.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Argument {
    #[schemars(with = "Option<String>")]
    pub uri: Option<Url>,
    pub test: Option<String>,
    pub line: Option<u32>,
    /// The target is the tests that uncommitted changes have broken, in the suite that tests `uri`.
    pub changed: bool,
    pub hint: Option<String>,
    pub run: Option<String>,
    /// Numbers of the run's fixes. None means all that are shown.
    pub fixes: Vec<usize>,
    /// Permission rules for this one run.
    pub allow: Vec<String>,
    /// The revision that changes are verified against, by default `HEAD`.
    pub base: Option<String>,
}

pub const FIX: &str = "testmend.fix";

pub const RUN: &str = "testmend.run";

pub const UPDATE_TEST: &str = "testmend.updateTest";

pub const APPLY: &str = "testmend.apply";

pub const CANCEL: &str = "testmend.cancel";

pub const DISCARD: &str = "testmend.discard";

pub const RETRY: &str = "testmend.retry";

pub const SHOW_RUN: &str = "testmend.showRun";

pub const SWITCH: &str = "testmend.switch";

pub const UNDO: &str = "testmend.undo";

pub const VERIFY: &str = "testmend.verify";

pub const COMMANDS: [&str; 11] = [FIX, RUN, UPDATE_TEST, VERIFY, CANCEL, APPLY, DISCARD, RETRY, SWITCH, UNDO, SHOW_RUN];

pub const UPDATE_TITLE: &str = "Update test to match the code";

/// The label of the edit that takes a fix out again, by which a client can tell it from a fix.
pub const UNDO_LABEL: &str = "Undo fix";
