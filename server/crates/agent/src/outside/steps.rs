//! Tells an agent's updates as our turns. The protocol marks no step of the model, so a turn is what the agent says and
//! the calls that follow, until none of them is running.

use base::display::{clip, one_line};
use base::{Event, Usage};
use models::Call;
use serde_json::{Map, Value, json};

use crate::tools::Context;

const LONGEST_TEXT: usize = 30_000;

pub struct Steps<'a> {
    context: &'a Context<'a>,
    pub turn: u32,
    pub taken: u32,
    pub last_words: String,
    /// The turn has no call yet.
    is_thinking: bool,
    /// What has been said and reasoned since a call last began or ended.
    heard: [String; 2],
    running: Vec<Running<'a>>,
    meter: Meter,
}

/// Takes a call's result, and whether that is an error.
type EndCall<'a> = Box<dyn FnOnce(&str, bool) + Send + 'a>;

struct Running<'a> {
    /// The latest value of each field. Agents announce a call before they know its input.
    fields: Value,
    end: Option<EndCall<'a>>,
}

impl<'a> Steps<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        let (last_words, heard, running, meter) = Default::default();
        Self { context, turn: 0, taken: 0, last_words, is_thinking: false, heard, running, meter }
    }

    pub fn begin_turn(&mut self) {
        if !self.is_thinking {
            (self.turn, self.taken) = (self.context.events.begin_turn(), self.taken + 1);
            self.is_thinking = true;
        }
    }

    pub fn is_acting(&self) -> bool {
        !self.running.is_empty()
    }

    /// Returns the call that has ended with this update, if one has. Not every agent tells a call's input, so its
    /// result counts as a part of its arguments.
    pub fn update(&mut self, update: &Value) -> Option<Call> {
        let is_known = self.running.iter().any(|call| call.fields["toolCallId"] == update["toolCallId"]);
        match update["sessionUpdate"].as_str()? {
            "agent_message_chunk" => self.hear(0, &update["content"]),
            "agent_thought_chunk" => self.hear(1, &update["content"]),
            "usage_update" => self.meter.read(update),
            "tool_call" => return self.update_call(update),
            "tool_call_update" if is_known => return self.update_call(update),
            _ => {}
        }
        None
    }

    /// All that is known of a call for which the agent asks leave.
    pub fn asked_about(&mut self, call: &Value) -> Value {
        let at = self.merge(call);
        self.start_call(at);
        self.running[at].fields.clone()
    }

    /// The agent has answered the prompt.
    pub fn finish(&mut self, answer: &Value) {
        self.end_calls("(the agent gave no result)");
        self.begin_turn();
        self.meter.close(&answer["usage"]);
        self.end_thinking(answer["stopReason"].as_str().unwrap_or("end_turn"));
    }

    pub fn interrupt(&mut self) {
        self.end_calls("Error: interrupted");
    }

    fn hear(&mut self, kind: usize, content: &Value) {
        if self.heard[kind].len() < LONGEST_TEXT {
            self.heard[kind] += content["text"].as_str().unwrap_or_default();
        }
    }

    fn end_thinking(&mut self, stop: &str) {
        let [said, reasoned] = std::mem::take(&mut self.heard).map(|text| self.context.clean(text.trim()));
        if !std::mem::take(&mut self.is_thinking) {
            return;
        }
        let ((usage, cost), thought) = (self.meter.take(), if said.is_empty() { reasoned } else { said.clone() });
        if !said.is_empty() {
            self.last_words = said;
        }
        self.context.events.emit(Event::ThinkEnd { turn: self.turn, thought, stop: one_line(stop, 40), usage, cost });
    }

    fn merge(&mut self, update: &Value) -> usize {
        self.end_thinking("tool_use");
        let known = self.running.iter().position(|call| call.fields["toolCallId"] == update["toolCallId"]);
        let at = known.unwrap_or_else(|| {
            self.running.push(Running { fields: json!({}), end: None });
            self.running.len() - 1
        });
        for (key, value) in update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            self.running[at].fields[key] = value.clone();
        }
        at
    }

    fn update_call(&mut self, update: &Value) -> Option<Call> {
        let at = self.merge(update);
        let fields = &self.running[at].fields;
        let status = fields["status"].as_str();
        let has_input = command_of(fields).is_some() || (tool_of(fields) != "bash" && !paths_of(fields).is_empty());
        let (is_over, has_failed) = (matches!(status, Some("completed" | "failed")), status == Some("failed"));
        if has_input || is_over || (status == Some("in_progress") && fields["rawInput"] != json!({})) {
            self.start_call(at);
        }
        let Running { fields, end } = is_over.then(|| self.running.remove(at))?;
        let result = self.context.clean(&result_of(&fields));
        end?(&clip(&result, LONGEST_TEXT), has_failed);
        let given = [&fields["rawInput"], &fields["title"]].into_iter().find(|it| !it.is_null());
        Some(Call { id: String::new(), name: tool_of(&fields).to_owned(), arguments: Ok(json!([given, result])) })
    }

    fn start_call(&mut self, at: usize) {
        let (context, Running { fields, end }) = (self.context, &mut self.running[at]);
        end.get_or_insert_with(|| {
            let title = || fields["title"].as_str().map(str::to_owned);
            let path = || paths_of(fields).into_iter().next();
            let subject = [("command", command_of(fields)), ("path", path()), ("target", title())];
            let subject =
                subject.into_iter().find_map(|(key, text)| Some((key.to_owned(), context.clean(&text?).into())));
            let id = format!("{}.{}", self.turn, fields["toolCallId"].as_str().unwrap_or_default());
            Box::new(context.events.begin_call(self.turn, &id, tool_of(fields), Map::from_iter(subject).into()))
        });
    }

    fn end_calls(&mut self, result: &str) {
        (0..self.running.len()).for_each(|at| self.start_call(at));
        self.running.drain(..).filter_map(|call| call.end).for_each(|end| end(result, result.starts_with("Error")));
    }
}

/// The update that ends a call which the user has denied. Some agents send none.
pub fn denial_of(call: &Value) -> Value {
    let content = json!([{"content": {"text": "Error: permission denied"}}]);
    json!({"sessionUpdate": "tool_call_update", "toolCallId": call["toolCallId"], "status": "failed", "content": content})
}

/// The name of our own tool that does the same, where there is one.
fn tool_of(call: &Value) -> &str {
    match call["kind"].as_str() {
        Some("execute") => "bash",
        Some(kind @ ("read" | "edit" | "delete" | "move" | "search" | "think" | "fetch")) => kind,
        _ => "tool",
    }
}

pub fn command_of(call: &Value) -> Option<String> {
    let given = ["command", "cmd"].iter().find_map(|key| call["rawInput"].get(key))?;
    let words = given.as_array().map(|words| words.iter().filter_map(Value::as_str).collect::<Vec<_>>());
    let command = match words.as_deref() {
        Some([_shell, "-c" | "-lc", script]) => Some((*script).to_owned()),
        Some(words) => shlex::try_join(words.iter().copied()).ok(),
        None => given.as_str().map(str::to_owned),
    };
    // An editing tool may have a `command` too, such as `str_replace`.
    command.filter(|_| !matches!(tool_of(call), "read" | "edit"))
}

pub fn paths_of(call: &Value) -> Vec<String> {
    let listed = [&call["locations"], &call["content"]].into_iter().filter_map(Value::as_array).flatten();
    let given = ["path", "filePath", "file_path"].map(|key| &call["rawInput"][key]);
    listed.map(|entry| &entry["path"]).chain(given).filter_map(Value::as_str).map(str::to_owned).collect()
}

fn result_of(call: &Value) -> String {
    let (parts, raw) = (call["content"].as_array().into_iter().flatten(), &call["rawOutput"]);
    let texts: Vec<&str> = parts.filter_map(|part| part["content"]["text"].as_str()).collect();
    match (texts.is_empty(), raw.as_str().or(raw["output"].as_str())) {
        (false, _) => texts.join("\n"),
        (true, Some(text)) => text.to_owned(),
        (true, None) => call["status"].as_str().unwrap_or_default().to_owned(),
    }
}

/// What an agent tells of its use, if anything: the size of its context and its cost so far, or a sum at the end.
#[derive(Default)]
struct Meter {
    context_size: u64,
    cost: Option<f64>,
    is_closed: bool,
    untold: Usage,
    told_cost: f64,
    /// The input that has been counted since the prompt.
    counted: u64,
}

impl Meter {
    fn read(&mut self, update: &Value) {
        if let Some(size) = update["used"].as_u64().filter(|size| *size != self.context_size) {
            let cache_read_tokens = size.min(self.context_size);
            self.untold += Usage { input_tokens: size, cache_read_tokens, ..Usage::default() };
            (self.context_size, self.counted) = (size, self.counted.saturating_add(size));
        }
        let cost = update["cost"]["amount"].as_f64().filter(|_| update["cost"]["currency"] == "USD");
        self.cost = cost.or(self.cost);
    }

    fn close(&mut self, usage: &Value) {
        let [fresh, read, written, output_tokens] =
            ["inputTokens", "cachedReadTokens", "cachedWriteTokens", "outputTokens"]
                .map(|key| usage[key].as_u64().unwrap_or_default());
        let input_tokens =
            fresh.saturating_add(read).saturating_add(written).saturating_sub(std::mem::take(&mut self.counted));
        self.untold +=
            Usage { input_tokens, output_tokens, cache_read_tokens: read.min(input_tokens), ..Usage::default() };
        self.is_closed = true;
    }

    /// A cost may come only with the last turn, so only then is a missing one unknown.
    fn take(&mut self) -> (Usage, Option<f64>) {
        let total = self.cost.or((!std::mem::take(&mut self.is_closed)).then_some(0.0));
        let cost = total.map(|total| (total - std::mem::replace(&mut self.told_cost, total)).max(0.0));
        (std::mem::take(&mut self.untold), cost)
    }
}
