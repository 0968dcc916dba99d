//! Sends the spans of a run to an OpenTelemetry collector, when the standard `OTEL_*` variables name one.
//!
//! Spans carry names, times and token counts: never a prompt, an argument or a result.

mod wire;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base::display::one_line;
use jiff::Timestamp;
use models::client_builder;
use serde_json::Value;

use self::wire::{Field, Message};
use super::spans::{Kind, Span};

const INTERNAL_SPAN: u8 = 1;
const CLIENT_SPAN: u8 = 3;
const ERROR_STATUS: u8 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Protobuf,
    Json,
    Grpc,
}

pub struct Exporter {
    url: reqwest::Url,
    protocol: Protocol,
    timeout: Duration,
}

impl Exporter {
    /// `None` unless the user asked for traces.
    pub fn from_environment() -> Result<Option<Self>> {
        let chosen = variable("OTEL_TRACES_EXPORTER").map(|names| names.split(',').any(|name| name.trim() == "otlp"));
        let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        if disabled || !chosen.unwrap_or(option("ENDPOINT").is_some()) {
            return Ok(None);
        }
        let (protocol, port, path) = match option("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => (Protocol::Protobuf, 4318, "v1/traces"),
            Some("http/json") => (Protocol::Json, 4318, "v1/traces"),
            Some("grpc") => (Protocol::Grpc, 4317, "opentelemetry.proto.collector.trace.v1.TraceService/Export"),
            Some(other) => {
                bail!("OTEL_EXPORTER_OTLP_PROTOCOL is `{other}`; set it to http/protobuf, http/json or grpc")
            }
        };
        let whole = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").filter(|_| protocol != Protocol::Grpc);
        let url = whole.unwrap_or_else(|| {
            let base = option("ENDPOINT").unwrap_or(format!("http://localhost:{port}"));
            format!("{}/{path}", base.trim_end_matches('/'))
        });
        let url = reqwest::Url::parse(&url).ok().filter(|url| url.scheme().starts_with("http"));
        let url = url.context("OTEL_EXPORTER_OTLP_ENDPOINT is not a URL; start it with http:// or https://")?;
        let timeout = Duration::from_millis(option("TIMEOUT").and_then(|ms| ms.parse().ok()).unwrap_or(10_000));
        Ok(Some(Self { url, protocol, timeout }))
    }

    pub async fn export(&self, started: Timestamp, spans: &[Span], patience: Duration) -> Result<()> {
        let message = request(started, spans);
        let mut client = client_builder(&self.url).timeout(self.timeout.min(patience));
        let (kind, body) = match self.protocol {
            Protocol::Protobuf => ("application/x-protobuf", message.protobuf()),
            Protocol::Json => ("application/json", message.json().to_string().into_bytes()),
            Protocol::Grpc => {
                client = client.http2_prior_knowledge();
                let (uncompressed, body) = ([0], message.protobuf());
                ("application/grpc", [&uncompressed[..], &(body.len() as u32).to_be_bytes(), &body].concat())
            }
        };
        let mut post = client.build()?.post(self.url.clone()).header("content-type", kind).header("te", "trailers");
        for (name, value) in pairs(option("HEADERS")) {
            post = post.header(name, value);
        }
        let advice = || format!("check the collector at {}", self.url.origin().ascii_serialization());
        let response = post.body(body).send().await.map_err(reqwest::Error::without_url).with_context(advice)?;
        ensure!(response.status().is_success(), "{}: it answered {}", advice(), response.status());
        let refusal = response.headers().get("grpc-status").filter(|status| *status != "0");
        ensure!(refusal.is_none(), "{}: it answered with gRPC status {:?}", advice(), refusal.iter().next());
        Ok(())
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// An option for traces wins over the one for all signals.
fn option(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Reads `key=value,key=value`, with percent escapes.
fn pairs(list: Option<String>) -> Vec<(String, String)> {
    let query = list.unwrap_or_default().replace('+', "%2B").replace('&', "%26").replace('#', "%23").replace(',', "&");
    let Ok(url) = reqwest::Url::parse(&format!("pairs:?{query}")) else { return Vec::new() };
    url.query_pairs().map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned())).collect()
}

/// The trace and the span that `TRACEPARENT` names, so that a run appears inside the CI job that started it.
fn inherited() -> Option<(u128, u64)> {
    let parent = variable("TRACEPARENT")?;
    let [_, trace, span, ..] = parent.split('-').collect::<Vec<_>>()[..] else { return None };
    Some((u128::from_str_radix(trace, 16).ok()?, u64::from_str_radix(span, 16).ok()?)).filter(|ids| ids.0 != 0)
}

fn request(started: Timestamp, spans: &[Span]) -> Message {
    let (trace, outer) = inherited().map_or((fastrand::u128(1..), None), |(trace, span)| (trace, Some(span)));
    let ids: Vec<u64> = spans.iter().map(|_| fastrand::u64(1..)).collect();
    let time = |offset: Duration| Field::Nanoseconds(started.as_nanosecond() as u64 + offset.as_nanos() as u64);
    let id = |id: u64| Field::Id(id.to_be_bytes().into());
    let encode = |(span, own): (&Span, &u64)| {
        let kind = if span.kind == Kind::Model { CLIENT_SPAN } else { INTERNAL_SPAN };
        let mut fields = vec![
            (1, "traceId", Field::Id(trace.to_be_bytes().into())),
            (2, "spanId", id(*own)),
            (5, "name", Field::Text(span.exported_name())),
            (6, "kind", Field::Choice(kind)),
            (7, "startTimeUnixNano", time(span.start)),
            (8, "endTimeUnixNano", time(span.end)),
            (9, "attributes", attributes(span.attributes.iter().map(|(key, value)| (*key, value.clone())))),
        ];
        fields.extend(span.parent.map(|parent| ids[parent]).or(outer).map(|parent| (4, "parentSpanId", id(parent))));
        if span.failed {
            fields.push((15, "status", Field::One(Message(vec![(3, "code", Field::Choice(ERROR_STATUS))]))));
        }
        Message(fields)
    };
    let scope = Message(vec![
        (1, "name", Field::Text("testmend".into())),
        (2, "version", Field::Text(env!("CARGO_PKG_VERSION").into())),
    ]);
    let spans = Field::Many(spans.iter().zip(&ids).map(encode).collect());
    let scoped = Message(vec![(1, "scope", Field::One(scope)), (2, "spans", spans)]);
    let whole = Message(vec![(1, "resource", Field::One(resource())), (2, "scopeSpans", Field::Many(vec![scoped]))]);
    Message(vec![(1, "resourceSpans", Field::Many(vec![whole]))])
}

fn resource() -> Message {
    let ours = [("service.name", "testmend"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let mut all = std::collections::BTreeMap::from(ours.map(|(key, value)| (key.to_owned(), value.to_owned())));
    all.extend(pairs(variable("OTEL_RESOURCE_ATTRIBUTES")));
    all.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));
    Message(vec![(1, "attributes", attributes(all.iter().map(|(key, value)| (key.as_str(), value.as_str().into()))))])
}

fn attributes<'a>(all: impl Iterator<Item = (&'a str, Value)>) -> Field {
    let pair = |(key, value): (&str, Value)| {
        Message(vec![(1, "key", Field::Text(key.to_owned())), (2, "value", Field::One(any_value(&value)))])
    };
    Field::Many(all.filter(|(_, value)| !value.is_null()).map(pair).collect())
}

fn any_value(value: &Value) -> Message {
    Message(vec![match value {
        Value::Number(number) => match number.as_i64() {
            Some(whole) => (3, "intValue", Field::Integer(whole)),
            None => (4, "doubleValue", Field::Real(number.as_f64().unwrap_or_default())),
        },
        Value::Array(items) => {
            let values = Field::Many(items.iter().map(any_value).collect());
            (5, "arrayValue", Field::One(Message(vec![(1, "values", values)])))
        }
        Value::String(text) => (1, "stringValue", Field::Text(one_line(text, 500))),
        other => (1, "stringValue", Field::Text(other.to_string())),
    }])
}
