//! Sorts what can go wrong with a request by what should happen next. The status alone does not tell: a 429 can mean
//! that the account is empty, and a 200 can carry an error.

use std::time::Duration;

use regex::regex;
use serde_json::Value;

use crate::model::ModelError;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: Kind,
    /// What happened, in the server's words where it gave any. It may hold the key.
    pub cause: String,
    /// How long the server asked us to wait.
    pub wait: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Likely to go away: an overloaded server, a stream that broke.
    Passing,
    /// Most limits count by the minute.
    RateLimit,
    Stalled,
    Unreachable,
    Key,
    Credit,
    NotFound,
    Overflow {
        window: Option<u64>,
    },
    StaleReasoning,
    NoToolCalling,
    NeedsResponses,
    /// The server wants the other name for the cap on a reply's length.
    WrongOutputCap,
    /// The model does not reason, and the server refuses to be asked for its reasoning.
    NoReasoning,
    /// Whatever answered does not speak this wire format.
    NotAnApi,
    /// The service will not answer this request, whatever the settings.
    Blocked,
    Rejected,
}

const EMPTY_ACCOUNT: [&str; 10] = [
    // Gemini names a wait of seconds even when the quota of the day is spent.
    "perdayper",
    "billing_error",
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "credit balance is too low",
    "api usage limits",
    "insufficient credits",
];

const OVERFLOW: [&str; 11] = [
    "exceeds token limit",
    "context_length_exceeded",
    "exceed_context_size_error",
    "request_too_large",
    "prompt is too long",
    "exceed context",
    "context length",
    "exceeds the context",
    "context window",
    "exceeds the available context",
    "exceeds the maximum number of tokens",
];

const NO_TOOL_CALLING: [&str; 5] =
    ["does not support tools", "--enable-auto-tool-choice", "--jinja", "support tool use", "tools are not supported"];

const STALE_REASONING: [&str; 5] = [
    "bound to a different conversation",
    "invalid_encrypted_content",
    "cannot be modified",
    "invalid signature",
    "invalid `signature`",
];

impl Fault {
    pub fn new(kind: Kind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), wait: None }
    }

    /// Reads an error body. There is no `status` for an error that came inside a successful response.
    pub fn reported(status: Option<u16>, body: &Value) -> Self {
        // Gemini wraps the body in an array, and a Responses stream has no envelope.
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let message = error.as_str().or(error["message"].as_str()).map_or_else(|| error.to_string(), str::to_owned);
        let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let cause = match status {
            Some(status) if message.trim().is_empty() => format!("HTTP {status}"),
            Some(status) => format!("HTTP {status}: {message}"),
            None => message,
        };
        let kind = classify(status.or(code.filter(|code| (400..600).contains(code))), error);
        Self { kind, cause, wait: named_wait(error) }
    }

    pub fn into_error(self, message: String) -> ModelError {
        match self.kind {
            Kind::Overflow { window } => ModelError::Overflow { message, window },
            Kind::StaleReasoning => ModelError::StaleReasoning(message),
            _ => ModelError::Failed(message),
        }
    }
}

fn classify(status: Option<u16>, error: &Value) -> Kind {
    let text = error.to_string().to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    match status {
        Some(402) => Kind::Credit,
        _ if says(&EMPTY_ACCOUNT) => Kind::Credit,
        Some(401 | 403) => Kind::Key,
        Some(429) => Kind::RateLimit,
        None if says(&["rate_limit", "slow_down", "resource_exhausted", "too_many_requests"]) => Kind::RateLimit,
        _ if says(&["authentication_error", "permission_error", "invalid_api_key", "api key not valid"]) => Kind::Key,
        _ if says(&STALE_REASONING) => Kind::StaleReasoning,
        _ if status == Some(413) || says(&OVERFLOW) => Kind::Overflow { window: named_window(error, &text) },
        _ if says(&NO_TOOL_CALLING) => Kind::NoToolCalling,
        _ if says(&["function tools with reasoning_effort", "only supported in v1/responses"]) => Kind::NeedsResponses,
        Some(400) if says(&["max_completion_tokens"]) && says(&["unsupported", "unrecognized"]) => Kind::WrongOutputCap,
        Some(400) if says(&["encrypted content is not supported"]) => Kind::NoReasoning,
        Some(404) => Kind::NotFound,
        Some(405) => Kind::NotAnApi,
        Some(408 | 409 | 500..) => Kind::Passing,
        None if says(&["not_found"]) => Kind::NotFound,
        _ if says(&["policy", "content_filter", "invalid_prompt"]) => Kind::Blocked,
        // Services keep adding codes for what they refuse, and hardly any for what breaks.
        None if !says(&["invalid_request_error"]) && error["code"].as_str().is_none_or(tells_of_a_breakdown) => {
            Kind::Passing
        }
        _ => Kind::Rejected,
    }
}

fn tells_of_a_breakdown(code: &str) -> bool {
    regex!(r"(?i)^$|^5\d\d$|server|internal|overload|timeout|unavailable|upstream|api_error|stream").is_match(code)
}

/// Google's `retryDelay`, or a sentence such as "Please try again in 1m2.5s".
fn named_wait(error: &Value) -> Option<Duration> {
    let text = error.to_string();
    let named = regex!(r#"(?i)(?:retryDelay\W+|(?:try again|retry) (?:in|after) )((?:[\d.]+ ?(?:ms|[hms])[a-z]* ?)+)"#);
    let parts = regex!(r"([\d.]+) ?(ms|milli|[hms])").captures_iter(named.captures(&text)?.get(1)?.as_str());
    let seconds = |part: regex::Captures| {
        let unit = match &part[2] {
            "h" => 3600.0,
            "m" => 60.0,
            "s" => 1.0,
            _ => 0.001,
        };
        Some(part[1].parse::<f64>().ok()? * unit)
    };
    Duration::try_from_secs_f64(parts.map(seconds).sum::<Option<f64>>()?).ok()
}

fn named_window(error: &Value, text: &str) -> Option<u64> {
    let limit =
        regex!(r"(?:\d(?: tokens)? > |maximum context length is |context length of only |tokens allowed \()(\d+)");
    error["n_ctx"].as_u64().or_else(|| limit.captures(text)?[1].parse().ok()).filter(|window| *window > 0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wait_is_read_from_the_body() {
        for (error, ms) in [
            (json!({"details": [{"retryDelay": "34s"}]}), Some(34_000)),
            (json!({"message": "Please try again in 1m2.5s. Visit us."}), Some(62_500)),
            (json!({"message": "Please try again in 250ms."}), Some(250)),
            (json!({"message": "Please retry after 6 seconds."}), Some(6000)),
            (json!({"message": "Try again in a while."}), None),
        ] {
            assert_eq!(Fault::reported(Some(429), &json!({"error": error})).wait, ms.map(Duration::from_millis));
        }
    }

    #[test]
    fn errors_are_sorted_by_what_helps() {
        let overflow = |window| Kind::Overflow { window };
        let cases = [
            (Some(429), json!({"type": "rate_limit_error"}), Kind::RateLimit),
            (Some(429), json!({"code": "slow_down"}), Kind::RateLimit),
            (None, json!({"code": "rate_limit_exceeded"}), Kind::RateLimit),
            (Some(429), json!({"details": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}), Kind::Credit),
            (None, json!({"code": "server_is_overloaded"}), Kind::Passing),
            (None, json!({"code": "cyber_policy"}), Kind::Blocked),
            (None, json!({"code": "a_refusal_of_next_year"}), Kind::Rejected),
            (Some(400), json!({"message": "Invalid `signature` in `thinking` block"}), Kind::StaleReasoning),
            (Some(400), json!({"message": "`thinking` blocks … cannot be modified."}), Kind::StaleReasoning),
            (Some(429), json!({"details": {"error_code": "enforced_spend_limit_reached"}}), Kind::Credit),
            (Some(429), json!({"type": "insufficient_quota", "code": null}), Kind::Credit),
            (Some(429), json!({"code": "credit_balance_exhausted"}), Kind::Credit),
            (Some(429), json!({"code": "organization_spend_limit_exceeded"}), Kind::Credit),
            (Some(429), json!({"code": "project_spend_limit_exceeded"}), Kind::Credit),
            (Some(429), json!({"code": "organization_usage_limit_exceeded"}), Kind::Credit),
            (Some(400), json!({"message": "You have reached your specified API usage limits."}), Kind::Credit),
            (Some(408), json!({}), Kind::Passing),
            (Some(409), json!({}), Kind::Passing),
            (Some(529), json!({"type": "overloaded_error"}), Kind::Passing),
            (None, json!({"type": "overloaded_error"}), Kind::Passing),
            (None, json!({"code": 502, "message": "Provider returned error"}), Kind::Passing),
            (None, json!({"code": 402}), Kind::Credit),
            (None, json!({"type": "invalid_request_error"}), Kind::Rejected),
            (Some(400), json!({"message": "prompt is too long: 210 tokens > 200 maximum"}), overflow(Some(200))),
            (
                Some(400),
                json!({"message": "input length and `max_tokens` exceed context limit: 190 + 64 > 200"}),
                overflow(Some(200)),
            ),
            (Some(400), json!({"code": "context_length_exceeded"}), overflow(None)),
            (
                Some(400),
                json!({"message": "This model's maximum context length is 8192 tokens."}),
                overflow(Some(8192)),
            ),
            (Some(413), json!("<html>"), overflow(None)),
            (Some(500), json!({"type": "exceed_context_size_error", "n_ctx": 4096}), overflow(Some(4096))),
            (None, json!({"type": "exceed_context_size_error", "n_ctx": 4096}), overflow(Some(4096))),
            (Some(400), json!("tiny does not support tools"), Kind::NoToolCalling),
        ];
        for (status, error, kind) in cases {
            assert_eq!(Fault::reported(status, &json!({"error": error})).kind, kind, "{error}");
            assert_eq!(Fault::reported(status, &json!([{"error": error}])).kind, kind, "{error}");
        }
    }
}
