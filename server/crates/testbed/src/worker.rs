//! The client of a test process that has collected its tests once, and forks for each trial.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use base::{Lines, TestId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use system::Child;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use crate::framework::Warm;

type Answers = tokio::io::Lines<BufReader<ChildStdout>>;

/// `trials.py` explains the jobs. Tests go by their index; `seconds` is the processor time for each of them.
#[derive(Serialize)]
#[serde(tag = "job", rename_all = "snake_case")]
pub enum Order {
    Look { test: usize, seconds: f64 },
    Screen { test: usize, candidates: Vec<Vec<Swap>>, seconds: f64, budget: f64 },
    Trace { tests: Vec<usize>, seconds: f64, budget: f64 },
    Run { swaps: Vec<Swap>, tests: Vec<(usize, bool)>, seconds: f64, watch: Vec<Watched>, probe: bool },
}

/// A function before and after, each as a module that holds nothing else.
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
    Skipped,
    /// It crashed, or passed a limit.
    #[default]
    Stopped,
    Invalid,
    NeedsImport,
    /// The run with no edit that ends a series.
    Checked,
    Watched,
}

/// One step of a job: as a rule, one run of one test.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Part {
    pub end: End,
    pub fault: Option<Fault>,
    pub seconds: f64,
    pub lines: Lines,
    pub steps: Steps,
    pub values: BTreeMap<String, u32>,
}

/// For each watched function, by its index, the lines that ran one after the other. Line 0 is outside it.
pub type Steps = BTreeSet<(usize, u32, u32)>;

#[derive(Clone, Deserialize)]
pub struct Fault {
    pub message: String,
    pub frames: Vec<(PathBuf, u32)>,
    pub names: Vec<String>,
}

#[derive(Deserialize)]
pub struct Collected {
    #[serde(flatten)]
    pub id: TestId,
    /// It is marked to be skipped, or to fail.
    pub is_marked: bool,
}

pub struct Worker {
    orders: ChildStdin,
    answers: Answers,
    _alive: (Child, Warm),
}

impl Worker {
    pub fn spawn(warm: Warm) -> Result<Self> {
        let mut child = warm.command.spawn()?;
        let (orders, answers) = child.stdin.take().zip(child.stdout.take()).context("the worker has no pipes")?;
        if let Some(mut noise) = child.stderr.take() {
            tokio::spawn(async move { tokio::io::copy(&mut noise, &mut tokio::io::sink()).await });
        }
        Ok(Self { orders, answers: BufReader::new(answers).lines(), _alive: (child, warm) })
    }

    /// Its first answer, which has to be read before any order is given.
    pub async fn collected(&mut self) -> Result<Vec<Collected>> {
        // The interpreter's start-up files may have printed something first.
        loop {
            if let Ok(tests) = receive(&mut self.answers).await? {
                return Ok(tests);
            }
        }
    }

    /// Runs `at_once` orders at a time, and returns the answers in their order.
    pub async fn run(&mut self, orders: &[Order], at_once: usize) -> Result<Vec<Vec<Part>>> {
        let mut answers: Vec<(usize, Vec<Part>)> = Vec::new();
        for (number, order) in orders.iter().enumerate() {
            if number >= at_once {
                answers.push(receive(&mut self.answers).await??);
            }
            self.orders.write_all(format!("{}\n", serde_json::to_string(&(number, order))?).as_bytes()).await?;
        }
        while answers.len() < orders.len() {
            answers.push(receive(&mut self.answers).await??);
        }
        answers.sort_by_key(|(number, _)| *number);
        Ok(answers.into_iter().map(|(_, parts)| parts).collect())
    }
}

async fn receive<T: DeserializeOwned>(answers: &mut Answers) -> Result<serde_json::Result<T>> {
    Ok(serde_json::from_str(&answers.next_line().await?.context("the worker ended")?))
}
