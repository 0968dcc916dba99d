//! A model behind an HTTP API: fits each request to what the server can do, and repeats it after a passing fault.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use base::Usage;
use base::config::{
    KNOWN_MODELS, ModelFacts, ModelSettings, OutputCap, PRESETS, Probe, Seconds, ToolCalls, Wire, presets,
};
use base::display::{count, list, nearest, number, one_line};
use parking_lot::Mutex;

use crate::calls::Ids;
use crate::endpoint::Endpoint;
use crate::fault::{Fault, Kind};
use crate::model::{
    LARGER_MODEL, LONGEST_REPLY, Model, ModelError, Notice, Reply, Request, Stop, ToolSpec, native_overhead,
    reply_share, without_keys,
};
use crate::probe::Found;
use crate::wire::{self, Options};
use crate::{constrained, http, text_calls};

/// Below this many tokens, evidence and results are cut noticeably.
const SMALL_WINDOW: u64 = 16_000;

/// A cap on the reply that models whose limits we do not know accept.
const CAUTIOUS_OUTPUT: u64 = 16_000;

/// A little more than the minute by which most rate limits count.
const LONGEST_WAIT: Duration = Duration::from_secs(75);

pub struct Remote {
    id: String,
    endpoint: Endpoint,
    settings: ModelSettings,
    facts: ModelFacts,
    is_known: bool,
    learnt: Mutex<Learnt>,
}

/// What the server has shown of itself so far.
#[derive(Clone, Copy, Default)]
struct Learnt {
    probed: bool,
    found: Found,
    /// The window that an overflow error named.
    limit: Option<u64>,
    output_cap: Option<OutputCap>,
    needs_responses: bool,
    lacks_reasoning: bool,
    answered: bool,
    warned: bool,
}

impl Remote {
    pub async fn open(name: &str, settings: &ModelSettings) -> Result<Self> {
        let Some((provider, id)) = name.split_once('/').filter(|(_, id)| !id.is_empty()) else {
            let known = KNOWN_MODELS.keys().find(|known| known.split_once('/').is_some_and(|(_, id)| id == name));
            let meant = known.map(String::as_str).or(nearest(name, ["builtin"]));
            bail!(
                "`{}` is not a model's name; write `builtin` or provider/model, as in `{}`",
                one_line(name, 80),
                meant.unwrap_or("anthropic/claude-sonnet-5-5")
            );
        };
        let mut endpoint = Endpoint::locate(provider, settings)?;
        endpoint.fetch_key(settings).await?;
        Ok(Self {
            id: id.to_owned(),
            endpoint,
            settings: settings.clone(),
            facts: presets::facts(name, settings),
            is_known: presets::facts(name, &ModelSettings::default()).context_window.is_some(),
            learnt: Mutex::default(),
        })
    }

    async fn probe(&self) {
        if self.is_known || self.learnt.lock().probed {
            return;
        }
        let found = match self.endpoint.preset.probe {
            Some(probe) => self.endpoint.ask(probe, &self.id).await,
            None if self.endpoint.preset.base_url.is_none() => self.endpoint.identify(&self.id).await,
            None => None,
        };
        let mut learnt = self.learnt.lock();
        learnt.probed = true;
        learnt.found = found.unwrap_or(learnt.found);
    }

    fn wire(&self) -> Wire {
        if self.learnt.lock().needs_responses { Wire::Responses } else { self.endpoint.wire }
    }

    async fn max_output_tokens(&self) -> Option<u64> {
        let share = self.window().await.map(reply_share);
        let usual = match self.facts.max_output_tokens.or(self.learnt.lock().found.max_output_tokens) {
            Some(limit) => Some(limit.min(share.unwrap_or(LONGEST_REPLY))),
            None => share.map(|share| share.min(CAUTIOUS_OUTPUT)),
        };
        self.settings.max_output_tokens.or(usual)
    }

    fn uses_json(&self) -> bool {
        match self.settings.tool_calls {
            ToolCalls::Auto => self.learnt.lock().found.lacks_tool_calling,
            chosen => chosen == ToolCalls::Json,
        }
    }

    fn stall_timeout(&self) -> Duration {
        let usual = match self.endpoint.wire {
            // A long prompt takes minutes on a CPU.
            _ if self.endpoint.preset.start.is_some() || http::is_loopback(&self.endpoint.base) => 600.0,
            // This API sends pings while the model thinks; the others are silent.
            Wire::Messages => 90.0,
            Wire::Responses | Wire::Chat => 300.0,
        };
        Seconds(self.settings.stall_timeout.filter(|seconds| *seconds > 0.0).unwrap_or(usual)).duration()
    }

    async fn attempt(&self, request: &Request<'_>) -> Result<Reply, Fault> {
        let max_output_tokens = self.max_output_tokens().await;
        let learnt = *self.learnt.lock();
        let is_local = matches!(learnt.found.server, Some(Probe::Ollama | Probe::LlamaServer | Probe::LmStudio));
        let constrained =
            (self.uses_json() && !request.tools.is_empty()).then(|| constrained::Prompt::new(request, is_local));
        let options = Options {
            model: &self.id,
            max_output_tokens,
            output_cap: (learnt.output_cap.or(self.endpoint.own.output_cap)).unwrap_or(if is_local {
                OutputCap::MaxTokens
            } else {
                self.endpoint.output_cap()
            }),
            effort: self.settings.effort.as_deref(),
            may_reason: !learnt.lacks_reasoning,
            output_schema: constrained.as_ref().map(|prompt| &prompt.schema),
            is_llama_server: learnt.found.server == Some(Probe::LlamaServer),
        };
        let (format, path) = wire::format(self.wire());
        let body = format.body(&constrained.as_ref().map_or(*request, constrained::Prompt::request), &options);
        let post = self.endpoint.client.post(self.endpoint.url(path)).headers(self.endpoint.headers()).json(&body);

        let mut ids = Ids::of(request.messages);
        let mut reply = format.read(http::exchange(post, format, self.stall_timeout()).await?, &mut ids)?;
        if reply.usage == Usage::default() {
            // Without an estimate, a server that reports no usage would escape the token budget.
            reply.usage.input_tokens = body.to_string().len() as u64 / 4;
            reply.usage.output_tokens = reply.raw.to_string().len() as u64 / 4;
        }
        reply.cost = reply.cost.or_else(|| cost(&self.facts, &reply.usage));
        if reply.calls.is_empty() && reply.stop != Stop::Refusal {
            let said = format.said(&reply.raw);
            let turn = constrained.as_ref().and_then(|_| constrained::read(&said, &mut ids));
            if let Some((thought, calls)) = turn.or_else(|| text_calls::recover(&said, request.tools, &mut ids)) {
                let thought = constrained.and_then(|_| constrained::leading_thought(&said)).unwrap_or(thought);
                reply = Reply { thought, calls, raw: Default::default(), ..reply };
            }
        }
        Ok(reply.sealed())
    }

    /// Learns from a refusal, and says whether the same conversation is now worth sending again.
    fn adapt(&self, fault: &Fault, notice: &Notice<'_>) -> bool {
        let may_switch = self.settings.tool_calls == ToolCalls::Auto && !self.uses_json();
        let mut learnt = self.learnt.lock();
        match fault.kind {
            Kind::NoToolCalling if may_switch => {
                learnt.found.lacks_tool_calling = true;
                notice(format!("Using JSON output in place of tool calls ({})", self.cause(fault)));
                true
            }
            Kind::WrongOutputCap if learnt.output_cap.is_none() => {
                learnt.output_cap = Some(match self.endpoint.output_cap() {
                    OutputCap::MaxTokens => OutputCap::MaxCompletionTokens,
                    OutputCap::MaxCompletionTokens => OutputCap::MaxTokens,
                });
                true
            }
            Kind::NeedsResponses
                if self.endpoint.wire == Wire::Chat && self.settings.wire.or(self.endpoint.own.wire).is_none() =>
            {
                !std::mem::replace(&mut learnt.needs_responses, true)
            }
            Kind::NoReasoning => !std::mem::replace(&mut learnt.lacks_reasoning, true),
            Kind::Overflow { window } => {
                learnt.limit = window.or(learnt.limit);
                false
            }
            _ => false,
        }
    }

    fn retries_for(&self, fault: &Fault) -> u32 {
        match fault.kind {
            Kind::RateLimit if fault.wait > Some(LONGEST_WAIT) => 0,
            // A server that has never answered is more likely absent than restarting.
            Kind::Unreachable if !self.learnt.lock().answered => self.settings.max_retries.min(2),
            Kind::Passing | Kind::RateLimit | Kind::Stalled | Kind::Unreachable => self.settings.max_retries,
            _ => 0,
        }
    }

    /// Servers quote a key that they refuse.
    fn cause(&self, fault: &Fault) -> String {
        let cause = without_keys(&fault.cause, &self.keys());
        one_line(&cause, 300).trim_end_matches('.').to_owned()
    }

    async fn explain(&self, fault: Fault, attempts: u32) -> ModelError {
        let Endpoint { provider, base_origin, preset, key, .. } = &self.endpoint;
        let (address, cause, tries) =
            (self.endpoint.address(), self.cause(&fault), count(attempts as usize, "attempt"));
        let id = one_line(&self.id, 100);
        let message = match (fault.kind, key) {
            (Kind::Passing | Kind::RateLimit, _) => {
                let when = fault.wait.filter(|wait| *wait > LONGEST_WAIT);
                let when = when.map_or("later".to_owned(), |wait| format!("in {} s", number(wait.as_secs())));
                format!("{provider} failed in {tries} ({cause}); try again {when}, or choose another model")
            }
            (Kind::Stalled, _) => {
                format!("{provider} stalled in {tries} ({cause}); try again later, or raise `stall_timeout`")
            }
            (Kind::Unreachable, _) if cause.contains("certificate") => {
                format!("cannot trust {address} ({cause}); {}", http::certificate_remedy(&cause))
            }
            (Kind::Unreachable, _) => {
                let first = preset.start.as_deref().unwrap_or("check the network and that the server is running");
                format!("cannot reach {provider} at {address} ({cause}); {first}, or change {base_origin}")
            }
            (Kind::Key, Some(key)) => format!(
                "{provider} refused the API key ({cause}); check that {} gives a valid key that may use `{id}`",
                key.origin
            ),
            (Kind::Key, None) => format!("{provider} wants an API key ({cause}); {}", self.endpoint.how_to_give_key()),
            (Kind::Credit, _) => format!(
                "the {provider} account is out of credit or over its limit ({cause}); add credit, raise the limit, or \
                 choose another model"
            ),
            (Kind::NotFound, _) => {
                let ids = self.endpoint.model_ids().await.unwrap_or_default();
                let advice = match nearest(&self.id, ids.iter().map(String::as_str)) {
                    _ if ids.contains(&self.id) => format!("check `wire` and {base_origin}"),
                    _ if preset.probe == Some(Probe::Ollama) => format!("fetch it with `ollama pull {id}`"),
                    Some(meant) => format!("did you mean `{provider}/{meant}`?"),
                    None if ids.is_empty() => format!("check the model's name and {base_origin}"),
                    None => format!("choose one of {}", list(&ids, 8)),
                };
                format!("{address} has no model `{id}` ({cause}); {}", one_line(&advice, 400))
            }
            (Kind::Overflow { .. }, _) => {
                format!("the request is too long for `{id}` ({cause}); {}", self.how_to_widen())
            }
            (Kind::NoToolCalling, _) => format!("`{id}` cannot call tools ({cause}); set `tool_calls = \"json\"`"),
            (Kind::NeedsResponses, _) => {
                format!("`{id}` needs the Responses API ({cause}); set `wire = \"responses\"`")
            }
            (Kind::Blocked, _) => format!("{provider} will not answer this request ({cause}); choose another model"),
            (Kind::NotAnApi, _) => {
                format!("{address} is not the API expected ({cause}); check {base_origin} and `wire`")
            }
            (Kind::Rejected | Kind::WrongOutputCap | Kind::NoReasoning | Kind::StaleReasoning, _) => {
                format!("{provider} refused the request ({cause}); check the model's settings with `testmend doctor`")
            }
        };
        fault.into_error(message)
    }
}

/// Four waits span a minute for a rate limit, and 7.5 s otherwise. Each is up to a quarter longer, so that clients do
/// not return together.
fn back_off(kind: Kind, failures: u32) -> Duration {
    let first = if kind == Kind::RateLimit { 4000 } else { 500 };
    let wait = Duration::from_millis(first << failures.saturating_sub(1).min(4));
    wait.mul_f64(1.0 + fastrand::f64() / 4.0).min(LONGEST_WAIT)
}

#[async_trait]
impl Model for Remote {
    async fn reply(&self, request: &Request<'_>, notice: &(dyn Fn(String) + Send + Sync)) -> Result<Reply, ModelError> {
        if let Some(window) = self.window().await.filter(|window| *window < SMALL_WINDOW)
            && !std::mem::replace(&mut self.learnt.lock().warned, true)
        {
            let (window, remedy) = (number(window), self.how_to_widen());
            notice(format!("The context window is {window} tokens, so requests are cut to fit. For more, {remedy}"));
        }
        let mut failures = 0;
        loop {
            let fault = match self.attempt(request).await {
                Ok(reply) => {
                    let mut learnt = self.learnt.lock();
                    // A server that was still loading its model can now tell its window.
                    learnt.probed &= learnt.answered || failures == 0 || learnt.found.window.is_some();
                    learnt.answered = true;
                    return Ok(reply);
                }
                Err(fault) if self.adapt(&fault, notice) => continue,
                Err(fault) => fault,
            };
            failures += 1;
            let retries = self.retries_for(&fault);
            if failures > retries {
                return Err(self.explain(fault, failures).await);
            }
            let wait =
                fault.wait.filter(|wait| *wait <= LONGEST_WAIT).unwrap_or_else(|| back_off(fault.kind, failures));
            let (provider, cause) = (&self.endpoint.provider, self.cause(&fault));
            notice(format!("Retrying in {:.1} s ({failures} of {retries}): {provider}: {cause}", wait.as_secs_f64()));
            tokio::time::sleep(wait).await;
        }
    }

    async fn window(&self) -> Option<u64> {
        self.probe().await;
        let learnt = *self.learnt.lock();
        let set = self.settings.context_window.or(self.facts.context_window.filter(|_| !self.is_known));
        let believed = set.or(self.endpoint.own.context_window).or(self.facts.context_window).or(learnt.found.window);
        believed.into_iter().chain(learnt.limit).min()
    }

    fn keys(&self) -> Vec<&str> {
        self.endpoint.keys()
    }

    fn route(&self) -> Option<String> {
        let key = self.endpoint.key.as_ref().map_or("no key".to_owned(), |key| format!("the key from {}", key.origin));
        Some(format!("the {:?} API at {}, with {key}", self.wire(), self.endpoint.address()))
    }

    fn how_to_widen(&self) -> &str {
        let server = self.learnt.lock().found.server.filter(|server| *server != Probe::ModelList);
        let identified = PRESETS.providers.values().find(|preset| server.is_some() && preset.probe == server);
        let remedy = identified.unwrap_or(&self.endpoint.preset).widen.as_deref();
        remedy.filter(|_| self.settings.context_window.is_none()).unwrap_or(LARGER_MODEL)
    }

    fn overhead(&self, system: &str, tools: &[ToolSpec]) -> usize {
        if self.uses_json() { constrained::system(system, tools).len() } else { native_overhead(system, tools) }
    }
}

/// The dollars that one request cost, if the prices are known.
fn cost(facts: &ModelFacts, usage: &Usage) -> Option<f64> {
    let (input, output) = (facts.input?, facts.output?);
    let fresh = usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
    let for_input = fresh as f64 * input
        + usage.cache_read_tokens as f64 * facts.cache_read.unwrap_or(input)
        + usage.cache_write_tokens as f64 * facts.cache_write.unwrap_or(input * 1.25);
    let for_output = usage.output_tokens as f64 * output;
    let dearer = facts.long_prompt.filter(|long| usage.input_tokens > long.above);
    let (input_factor, output_factor) = dearer.map_or((1.0, 1.0), |long| (long.input_factor, long.output_factor));
    Some((for_input * input_factor + for_output * output_factor) / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_retries_outlast_a_limit_by_the_minute() {
        let all = |kind| (1..=ModelSettings::default().max_retries).map(|nth| back_off(kind, nth)).sum::<Duration>();
        assert!(all(Kind::RateLimit).as_secs() >= 60 && all(Kind::Passing).as_secs() < 10);
    }
}
