//! The one stream through which a run reports. Progress, the trace, history, hooks and spans all read it.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::IntoStaticStr;

use crate::permission::{Answer, Request};
use crate::report::{Report, Usage};
use crate::test_id::TestId;
use crate::test_report::Failure;

/// Turns count from 1 through the whole run. A cancelled run goes straight to `AgentEnd`, leaving starts unmatched.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    AgentStart {
        model: String,
        targets: Vec<String>,
        hint: Option<String>,
        goal: Goal,
    },
    PhaseStart {
        name: Phase,
    },
    PhaseEnd {
        name: Phase,
    },
    /// How the targets did on the user's own code.
    Tested {
        failed: Vec<(TestId, Failure)>,
        passed: Vec<TestId>,
    },
    ThinkStart {
        turn: u32,
    },
    ThinkEnd {
        turn: u32,
        thought: String,
        stop: String,
        usage: Usage,
        cost: Option<f64>,
    },
    ToolStart {
        turn: u32,
        id: String,
        tool: String,
        arguments: Value,
    },
    ToolEnd {
        turn: u32,
        id: String,
        tool: String,
        arguments: Value,
        result: String,
        is_error: bool,
        ms: u64,
    },
    OracleStart {
        turn: u32,
    },
    /// `summary` is one line, such as "2 target tests pass"; `detail` is what the model is told.
    OracleEnd {
        turn: u32,
        fixed: bool,
        summary: String,
        detail: String,
    },
    /// What a slow step is doing. The next one replaces it.
    Progress {
        text: String,
    },
    /// Something that the user should know, such as a retry or a missing sandbox.
    Notice {
        text: String,
    },
    /// The whole line that tells of a permission which nobody could be asked for.
    AutoRejected {
        text: String,
    },
    AgentEnd {
        report: Report,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Snapshot,
    Reproduce,
    Evidence,
}

impl Phase {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn activity(self) -> &'static str {
        match self {
            Self::Snapshot => "Copying the project",
            Self::Reproduce => "Running the tests",
            Self::Evidence => "Looking for the cause",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    #[default]
    FixCode,
    /// The source is locked, and the tests may change if they keep their assertions.
    UpdateTest,
}

#[async_trait]
pub trait Frontend: Send + Sync {
    /// Must not block. Secrets are already masked.
    fn event(&self, event: &Event);

    /// The future is dropped if the run is cancelled.
    async fn permit(&self, request: &Request) -> Answer;
}
