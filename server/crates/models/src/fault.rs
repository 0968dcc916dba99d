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
    /// Likely to go away: a rate limit, an overloaded server, a stream that broke.
    Passing,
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
    Rejected,
}

const EMPTY_ACCOUNT: [&str; 9] = [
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

const OVERFLOW: [&str; 10] = [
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
        Self::new(classify(status.or(code.filter(|code| (400..600).contains(code))), error), cause)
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
        Some(429) => Kind::Passing,
        _ if says(&["authentication_error", "permission_error", "invalid_api_key", "api key not valid"]) => Kind::Key,
        _ if says(&["bound to a different conversation", "invalid_encrypted_content"]) => Kind::StaleReasoning,
        _ if status == Some(413) || says(&OVERFLOW) => Kind::Overflow { window: named_window(error, &text) },
        _ if says(&NO_TOOL_CALLING) => Kind::NoToolCalling,
        _ if says(&["function tools with reasoning_effort", "only supported in v1/responses"]) => Kind::NeedsResponses,
        Some(400) if says(&["max_completion_tokens"]) && says(&["unsupported", "unrecognized"]) => Kind::WrongOutputCap,
        Some(400) if says(&["encrypted content is not supported"]) => Kind::NoReasoning,
        Some(404) => Kind::NotFound,
        Some(405) => Kind::NotAnApi,
        Some(408 | 409 | 500..) => Kind::Passing,
        None if says(&["not_found"]) => Kind::NotFound,
        None if !says(&["invalid_request_error", "invalid_prompt"]) => Kind::Passing,
        _ => Kind::Rejected,
    }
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
    fn errors_are_sorted_by_what_helps() {
        let overflow = |window| Kind::Overflow { window };
        let cases = [
            (Some(429), json!({"type": "rate_limit_error"}), Kind::Passing),
            (Some(429), json!({"code": "slow_down"}), Kind::Passing),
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
