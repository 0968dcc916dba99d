//! The client of a test process that has collected its tests once, and forks for each trial.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout};

use crate::process::Child;
use crate::runner::{TestId, Warm};

#[derive(Serialize)]
pub struct Order {
    pub swaps: Vec<Swap>,
    /// Each test's index, and whether its failure ends the trial.
    pub tests: Vec<(usize, bool)>,
    /// Processor time.
    pub seconds: f64,
    pub watch: Vec<Watched>,
    pub probe: bool,
}

#[derive(Serialize)]
pub struct Swap {
    pub path: PathBuf,
    pub before: String,
    pub after: String,
}

#[derive(Serialize)]
pub struct Watched {
    pub path: PathBuf,
    pub name: String,
    pub first: u32,
    pub last: u32,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Ran,
    /// It crashed, or passed a limit.
    #[default]
    Stopped,
    Invalid,
    NeedsImport,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    id: usize,
    pub end: End,
    /// For each test that ran, how it failed.
    pub results: Vec<Option<Fault>>,
    pub seconds: f64,
    pub steps: Steps,
    pub values: BTreeMap<String, u32>,
}

/// For each watched function, by its index, the lines that ran one after the other. Line 0 is outside it.
pub type Steps = BTreeSet<(usize, u32, u32)>;

#[derive(Deserialize)]
pub struct Fault {
    pub message: String,
    pub frames: Vec<(PathBuf, u32)>,
    pub names: Vec<String>,
}

pub struct Worker {
    /// The index of each collected test.
    pub tests: BTreeMap<TestId, usize>,
    orders: ChildStdin,
    answers: Lines<BufReader<ChildStdout>>,
    _alive: (Child, Warm),
}

impl Worker {
    pub async fn start(warm: Warm) -> Result<Self> {
        let mut child = warm.command.spawn()?;
        let (orders, answers) = child.stdin.take().zip(child.stdout.take()).context("the worker has no pipes")?;
        let mut answers = BufReader::new(answers).lines();
        if let Some(mut noise) = child.stderr.take() {
            tokio::spawn(async move { tokio::io::copy(&mut noise, &mut tokio::io::sink()).await });
        }
        let tests: Vec<TestId> = receive(&mut answers).await?;
        Ok(Self { tests: tests.into_iter().zip(0..).collect(), orders, answers, _alive: (child, warm) })
    }

    /// Runs `lanes` orders at a time, and returns the answers in their order.
    pub async fn run(&mut self, orders: &[Order], lanes: usize) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        for (id, order) in orders.iter().enumerate() {
            if id >= lanes {
                answers.push(receive::<Answer>(&mut self.answers).await?);
            }
            self.orders.write_all(format!("{}\n", serde_json::to_string(&(id, order))?).as_bytes()).await?;
        }
        while answers.len() < orders.len() {
            answers.push(receive(&mut self.answers).await?);
        }
        answers.sort_by_key(|answer| answer.id);
        Ok(answers)
    }
}

async fn receive<T: DeserializeOwned>(answers: &mut Lines<BufReader<ChildStdout>>) -> Result<T> {
    loop {
        // The interpreter's start-up files may have printed something first.
        let line = answers.next_line().await?.context("the worker ended")?;
        if let Ok(message) = serde_json::from_str(&line) {
            return Ok(message);
        }
    }
}
