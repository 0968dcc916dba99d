//! One attempt at a request: sending it, and waiting for the whole response while the server shows signs of life.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::fault::{Fault, Kind};
use crate::wire::{Decoder, Format};

/// A stream spends some 300 bytes on a token, so this is several times the longest reply.
const SIZE_LIMIT: usize = 128 << 20;

/// How many stall timeouts a stream may fill with nothing but keep-alive messages.
const KEEP_ALIVE_ALLOWANCE: u32 = 10;

/// A client for one server. It follows no redirect, which would carry a key or code to a host that nobody chose.
pub fn client(url: &Url) -> Result<Client> {
    client_builder(url)
        .build()
        .context("cannot set up HTTPS; install the system's CA certificates, or set SSL_CERT_FILE")
}

/// What helps against a certificate that was refused for `cause`, in the words of rustls.
pub fn certificate_remedy(cause: &str) -> &'static str {
    match cause.to_lowercase() {
        cause if cause.contains("causedasendentity") => {
            "the server shows an authority's certificate as its own, so give it one made with basicConstraints=CA:FALSE"
        }
        cause if cause.contains("not valid for name") => "use a name that the certificate lists in subjectAltName",
        cause if cause.contains("expired") || cause.contains("not valid yet") => {
            "check this machine's clock, or renew the certificate"
        }
        // Only there is the variable read.
        cause if cause.contains("unknownissuer") && cfg!(target_os = "linux") => {
            "if a private authority signed it, set SSL_CERT_FILE to a file with that authority's certificate"
        }
        _ => "have the server's certificate made anew by an authority that this system trusts",
    }
}

pub fn client_builder(url: &Url) -> reqwest::ClientBuilder {
    // Fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative is a large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("testmend/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10));
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Reading the system's certificates takes time, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// The response as one JSON value, whether or not the server streamed it.
pub async fn exchange(request: RequestBuilder, format: &dyn Format, stall: Duration) -> Result<Value, Fault> {
    let mut response = timeout(stall, request.send()).await.map_err(|_| stalled(stall))?.map_err(broken)?;
    let status = response.status();
    if status.is_redirection() {
        return Err(Fault::new(Kind::NotAnApi, format!("HTTP {}: a redirect, which is not followed", status.as_u16())));
    }
    let content_type = header(response.headers(), CONTENT_TYPE.as_str()).unwrap_or_default();
    if status.is_success() && content_type.contains("event-stream") {
        return read_stream(&mut response, format, stall).await;
    }

    let bytes = read_all(&mut response, stall).await;
    if !status.is_success() {
        let bytes = bytes.unwrap_or_default();
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        return Err(with_advice(Fault::reported(Some(status.as_u16()), &body), response.headers()));
    }
    let bytes = bytes?;
    match bytes.trim_ascii_start() {
        [] | [b'{' | b'[', ..] => serde_json::from_slice(&bytes)
            .map_err(|error| Fault::new(Kind::Passing, format!("the response is not whole ({error})"))),
        // A proxy has relabelled the stream.
        start if start.starts_with(b"data:") || start.starts_with(b"event:") || start.starts_with(b":") => {
            let mut decoder = Decoder::new(format.joiner());
            decoder.feed(&bytes)?.map_or_else(|| decoder.end(), Ok)
        }
        _ => Err(Fault::new(Kind::NotAnApi, "the response is not JSON")),
    }
}

async fn read_stream(response: &mut Response, format: &dyn Format, stall: Duration) -> Result<Value, Fault> {
    let mut decoder = Decoder::new(format.joiner());
    let (mut size, mut last_event) = (0, Instant::now());
    while let Some(chunk) = next_chunk(response, stall, &mut size).await? {
        let events = decoder.events;
        if let Some(whole) = decoder.feed(chunk.as_ref())? {
            return Ok(whole);
        }
        if decoder.events > events {
            last_event = Instant::now();
        } else if last_event.elapsed() > stall * KEEP_ALIVE_ALLOWANCE {
            return Err(stalled(last_event.elapsed()));
        }
    }
    decoder.end()
}

pub async fn read_all(response: &mut Response, stall: Duration) -> Result<Vec<u8>, Fault> {
    let (mut bytes, mut size) = (Vec::new(), 0);
    while let Some(chunk) = next_chunk(response, stall, &mut size).await? {
        bytes.extend_from_slice(chunk.as_ref());
    }
    Ok(bytes)
}

async fn next_chunk(
    response: &mut Response,
    stall: Duration,
    size: &mut usize,
) -> Result<Option<impl AsRef<[u8]> + use<>>, Fault> {
    let chunk = timeout(stall, response.chunk()).await.map_err(|_| stalled(stall))?.map_err(broken)?;
    *size += chunk.as_ref().map_or(0, |chunk| chunk.len());
    if *size > SIZE_LIMIT {
        return Err(Fault::new(Kind::NotAnApi, "the response is larger than 128 MiB"));
    }
    Ok(chunk)
}

fn stalled(silence: Duration) -> Fault {
    Fault::new(Kind::Stalled, format!("no answer for {:.1} s", silence.as_secs_f64()))
}

fn broken(error: reqwest::Error) -> Fault {
    // The outer errors repeat the URL, which may hold a key.
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    let cause = root.map(ToString::to_string).unwrap_or_default();
    if error.is_connect() {
        Fault::new(Kind::Unreachable, cause)
    } else {
        Fault::new(Kind::Passing, format!("the connection broke: {cause}"))
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// Adds what the headers say about trying again.
fn with_advice(mut fault: Fault, headers: &HeaderMap) -> Fault {
    fault.kind = match (header(headers, "x-should-retry"), fault.kind) {
        (Some("true"), Kind::Rejected | Kind::NotFound) => Kind::Passing,
        (Some("false"), Kind::Passing | Kind::RateLimit) => Kind::Rejected,
        (_, kind) => kind,
    };
    let number = |name| header(headers, name)?.parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(header(headers, "retry-after")?).ok()?;
        Some(date.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    let seconds = number("retry-after-ms").map(|ms| ms / 1000.0).or(number("retry-after")).or_else(until_date);
    fault.wait = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or(fault.wait);
    fault
}
