//! The conversation with the model, and the step that extends it.
//!
//! What has been sent is never changed: prompt caches and signed reasoning both depend on that. When the conversation
//! no longer fits, a fresh one starts from a summary. The summary is made without the model, so it costs nothing and
//! cannot fail.

use std::fmt::Write;

use base::Goal;
use base::display::{clip, number, one_line};
use models::{Message, Model, ModelError, Notice, Reply, Request, Stop, ToolSpec, reply_share};

use crate::prompt;
use crate::tools::Toolbox;

/// Low for source code, so that estimates err towards a request that fits.
const BYTES_PER_TOKEN: usize = 3;

/// No tokenizer does better than this, so a lower count from a server is not believed.
const MOST_BYTES_PER_TOKEN: usize = 6;

/// The first message of a large window. More evidence would cost tokens and dilute the cause.
const LARGEST_OPENING: usize = 48_000;

/// With fewer bytes than this for the conversation, a model could not be shown a failure and its code.
const LEAST_SPACE: usize = 1_500;

const FRESH_STARTS_PER_STEP: usize = 3;

/// The bytes that the first message may take, so that several turns fit after it.
pub async fn opening_budget(model: &dyn Model, system: &str, tools: &[ToolSpec]) -> usize {
    let window = model.window().await;
    let space = space(window, model.overhead(system, tools));
    (space / 5 * 3).clamp(LEAST_SPACE / 2, LARGEST_OPENING)
}

/// One step outside a run, with the prompt and the tools that a run would have.
pub async fn first_step(model: &dyn Model, text: String, notice: &Notice<'_>) -> Result<Reply, ModelError> {
    Transcript::new(prompt::system(Goal::FixCode).to_owned(), Toolbox::new(true).specs(), text)
        .step(model, "", notice)
        .await
}

/// The bytes that a window leaves for messages.
fn space(window: Option<u64>, overhead: usize) -> usize {
    window.map_or(usize::MAX, |window| bytes(window - reply_share(window)).saturating_sub(overhead))
}

fn bytes(tokens: u64) -> usize {
    usize::try_from(tokens).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN)
}

pub struct Transcript {
    system: String,
    tools: Vec<ToolSpec>,
    opening: String,
    messages: Vec<Message>,
    /// One line for each thought and call of the conversations before this one.
    earlier: Vec<String>,
    /// The most bytes of messages to send, once a server has refused more.
    ceiling: usize,
}

impl Transcript {
    /// `opening` is the first user message: the task and its evidence.
    pub fn new(system: String, tools: Vec<ToolSpec>, opening: String) -> Self {
        let messages = vec![Message::User(opening.clone())];
        Self { system, tools, opening, messages, earlier: Vec::new(), ceiling: usize::MAX }
    }

    /// Answers the last reply: `Results` with one result for each of its calls, or `User` if it made none.
    pub fn push(&mut self, message: Message) {
        self.messages.push(message);
    }

    /// Asks the model, appends its whole reply, and only then returns it. `recap` is what a fresh conversation must
    /// know besides the task and the calls so far: the notes and the current diff.
    pub async fn step(&mut self, model: &dyn Model, recap: &str, notice: &Notice<'_>) -> Result<Reply, ModelError> {
        let mut fresh_starts = 0;
        let mut must_restart = self.last_reply().is_some_and(|(_, reply)| reply.stop == Stop::WindowFull);
        loop {
            let window = model.window().await;
            let overhead = model.overhead(&self.system, &self.tools);
            let space = space(window, overhead).min(self.ceiling);
            if space < LEAST_SPACE {
                return Err(too_small(model, window));
            }
            self.clip_unsent(space / 3);
            if must_restart || self.fill(overhead) > space {
                if self.last_reply().is_some() {
                    notice("Starting a fresh transcript from a summary".to_owned());
                }
                self.restart(recap, space);
            }

            let request = Request { system: &self.system, tools: &self.tools, messages: &self.messages };
            match model.reply(&request, notice).await {
                Ok(reply) => {
                    match reply.stop {
                        Stop::Refusal => notice("The model refused to answer".to_owned()),
                        Stop::MaxTokens => {
                            notice("The reply was cut off; `max_output_tokens` sets the limit".to_owned())
                        }
                        _ => {}
                    }
                    self.messages.push(Message::Assistant(reply.clone()));
                    return Ok(reply);
                }
                Err(error) if fresh_starts == FRESH_STARTS_PER_STEP => return Err(error),
                Err(ModelError::Overflow { message, window }) => {
                    let sent: usize = self.messages.iter().map(size).sum();
                    if sent <= LEAST_SPACE {
                        return Err(ModelError::Overflow { message, window });
                    }
                    let named = self::space(window, overhead);
                    self.ceiling = if named < sent { named } else { (sent / 4 * 3).max(LEAST_SPACE) };
                }
                Err(ModelError::StaleReasoning(_)) if self.last_reply().is_some() => {}
                Err(error) => return Err(error),
            }
            fresh_starts += 1;
            must_restart = true;
        }
    }

    fn last_reply(&self) -> Option<(usize, &Reply)> {
        self.messages.iter().enumerate().rev().find_map(|(index, message)| match message {
            Message::Assistant(reply) => Some((index, reply)),
            _ => None,
        })
    }

    /// How much of the space is taken, going by the server's own count for as much as it has counted.
    fn fill(&self, overhead: usize) -> usize {
        let all: usize = self.messages.iter().map(size).sum();
        let Some((index, reply)) = self.last_reply() else { return all };
        let since: usize = self.messages[index + 1..].iter().map(size).sum();
        let counted = bytes(reply.usage.input_tokens.saturating_add(reply.usage.output_tokens));
        if counted < (overhead + all - since) * BYTES_PER_TOKEN / MOST_BYTES_PER_TOKEN {
            return all;
        }
        counted.saturating_sub(overhead).saturating_add(since)
    }

    /// Keeps one turn's results from crowding out the task. Short results leave their share to the long ones.
    fn clip_unsent(&mut self, mut budget: usize) {
        let Some((index, _)) = self.last_reply() else { return };
        let mut texts: Vec<&mut String> = Vec::new();
        for message in &mut self.messages[index + 1..] {
            match message {
                Message::User(text) => texts.push(text),
                Message::Results(results) => texts.extend(results.iter_mut().map(|result| &mut result.content)),
                Message::Assistant(_) => {}
            }
        }
        texts.sort_by_key(|text| text.len());
        for (left, text) in (1..=texts.len()).rev().zip(texts) {
            *text = clip(text, budget / left).into_owned();
            budget = budget.saturating_sub(text.len());
        }
    }

    fn restart(&mut self, recap: &str, space: usize) {
        let latest = self.last_reply().map(|(index, _)| self.messages[index + 1..].iter().map(text_of).collect());
        let latest: String = latest.unwrap_or_default();
        self.earlier.extend(digest(&self.messages));

        // A fifth stays free for the turns to come.
        let budget = space.min(4 * LARGEST_OPENING) / 5 * 4;
        let mut summary = String::new();
        if !self.earlier.is_empty() {
            let steps = self.earlier.join("\n");
            _ = write!(summary, "\n\n# What you have done since\n{}", clip(&steps, budget / 8));
            if !recap.trim().is_empty() {
                _ = write!(summary, "\n\n# Where things stand\n{}", clip(recap, budget / 6));
            }
            if !latest.is_empty() {
                _ = write!(summary, "\n\n# The result of your last turn\n{}", clip(&latest, budget / 5));
            }
        }
        let opening = clip(&self.opening, budget.saturating_sub(summary.len()));
        self.messages = vec![Message::User(format!("{opening}{summary}"))];
    }
}

fn too_small(model: &dyn Model, window: Option<u64>) -> ModelError {
    let size = window.map(|window| format!(" of {} tokens", number(window))).unwrap_or_default();
    ModelError::Failed(format!("the model's context window{size} is too small for the task; {}", model.how_to_widen()))
}

fn size(message: &Message) -> usize {
    const WRAPPING: usize = 40;
    match message {
        Message::User(text) => text.len() + WRAPPING,
        Message::Results(results) => results.iter().map(|result| result.content.len() + WRAPPING).sum(),
        Message::Assistant(reply) => {
            let arguments = reply.calls.iter().flat_map(|call| &call.arguments);
            reply.thought.len() + WRAPPING + arguments.map(|each| each.to_string().len() + WRAPPING).sum::<usize>()
        }
    }
}

fn text_of(message: &Message) -> String {
    match message {
        Message::User(text) => format!("{text}\n"),
        Message::Results(results) => results.iter().map(|result| format!("{}\n", result.content)).collect(),
        Message::Assistant(reply) => format!("{}\n", reply.thought),
    }
}

fn digest(messages: &[Message]) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        let Message::Assistant(reply) = message else { continue };
        if !reply.thought.is_empty() {
            lines.push(format!("- You thought: {}", one_line(&reply.thought, 240)));
        }
        let results = match messages.get(index + 1) {
            Some(Message::Results(results)) => results.as_slice(),
            _ => &[],
        };
        for call in &reply.calls {
            let arguments = call.arguments.as_ref().map(ToString::to_string).unwrap_or_default();
            let result = results.iter().find(|result| result.id == call.id).map_or("", |result| &result.content);
            lines.push(format!("- {} {} gave: {}", call.name, one_line(&arguments, 240), one_line(result, 160)));
        }
    }
    lines
}
