//! Where a provider is, and which key goes there. A key is only ever sent to its own provider's address.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base::config::{ModelSettings, OutputCap, PRESETS, Preset, Probe, ProviderSettings, Wire};
use base::display::{list, nearest, one_line};
use regex::regex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url};
use system::Command;

use crate::http::client;

/// Long enough for the user to unlock a password manager.
const KEY_COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Endpoint {
    pub provider: String,
    pub preset: Preset,
    pub own: ProviderSettings,
    pub base: Url,
    pub client: Client,
    /// The setting or variable that moves `base`.
    pub base_origin: String,
    pub wire: Wire,
    pub key: Option<Key>,
    /// The user's own headers, which win over ours.
    given_headers: HeaderMap,
}

pub struct Key {
    pub value: String,
    /// The variable or setting that it came from.
    pub origin: String,
}

impl Endpoint {
    /// Finds the address. The key is left for `fetch_key`, which may run a command.
    pub fn locate(provider: &str, settings: &ModelSettings) -> Result<Self> {
        let own = settings.providers.get(provider).cloned().unwrap_or_default();
        let mut preset = match (PRESETS.providers.get(provider), &own.like) {
            (Some(preset), _) => preset.clone(),
            // Another host never inherits a preset's address or key.
            (None, Some(like)) => {
                let preset = PRESETS.providers.get(like).with_context(|| {
                    format!("`like` of the provider `{provider}` must be one of {}", list(PRESETS.providers.keys(), 20))
                })?;
                Preset { base_url: None, base_url_env: None, key_envs: Vec::new(), headers_env: None, ..preset.clone() }
            }
            (None, None) if settings.providers.contains_key(provider) => Preset::default(),
            (None, None) => return Err(unknown_provider(provider, settings)),
        };
        if let Some(name) = &own.api_key_env {
            preset.key_envs = vec![name.clone()];
        }

        let setting = format!("`base_url` under [providers.{provider}]");
        let from_variable = preset.base_url_env.clone().and_then(|name| Some((variable(&name)?, name)));
        let from_variable = from_variable.filter(|_| own.base_url.is_none());
        let (address, base_origin) = match (from_variable.clone(), own.base_url.as_ref().or(preset.base_url.as_ref())) {
            (Some((host, name)), _) if preset.probe == Some(Probe::Ollama) => (ollama_url(&host), name),
            (Some(found), _) => found,
            (None, Some(address)) => (address.clone(), setting),
            (None, None) => bail!("the provider `{provider}` has no address; set {setting}"),
        };
        let mut base = Url::parse(address.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .with_context(|| format!("{base_origin} is not a URL; write it in full, as in http://127.0.0.1:8080/v1"))?;

        // OPENAI_BASE_URL mostly points at an imitation, which has only Chat Completions and may want no key.
        if from_variable.is_some() && preset.wire == Some(Wire::Responses) && !is_vendors_own(&base, &preset) {
            preset.wire = Some(Wire::Chat);
            preset.base_url = None;
        }
        let wire = settings.wire.or(own.wire).or(preset.wire).unwrap_or(Wire::Chat);
        base.set_path(&base_path(base.path(), wire, &preset));
        let (provider, client) = (provider.to_owned(), client(&base)?);
        let given_headers = given_headers(&provider, &preset, &own)?;
        Ok(Self { provider, preset, own, base, client, base_origin, wire, key: None, given_headers })
    }

    pub async fn fetch_key(&mut self, settings: &ModelSettings) -> Result<()> {
        let names = &self.preset.key_envs;
        // A local server gets a key only if one was set for it by name.
        let shared_command = settings.api_key_command.as_ref().filter(|_| self.preset.start.is_none());
        let key = match (
            names.iter().find_map(|name| Some(Key { value: variable(name)?, origin: name.clone() })),
            self.own.api_key_command.as_ref().or(shared_command),
        ) {
            (Some(key), _) => key,
            (None, Some(command)) => Key { value: run(command).await?, origin: "`api_key_command`".to_owned() },
            (None, None) if names.is_empty() || !self.keys().is_empty() => return Ok(()),
            (None, None) if self.preset.base_url.is_none() && self.own.api_key_env.is_none() => return Ok(()),
            (None, None) => bail!("there is no API key for {}; {}", self.provider, self.how_to_give_key()),
        };
        ensure!(
            key.value.bytes().all(|byte| byte.is_ascii_graphic()),
            "the API key from {} holds a space or another character that no key has; give the key alone",
            key.origin
        );
        self.key = Some(key);
        Ok(())
    }

    pub fn how_to_give_key(&self) -> String {
        match self.preset.key_envs.first() {
            Some(name) => format!("set {name}, or `api_key_command` in your config.toml"),
            None => format!("set `api_key_env` or `api_key_command` under [providers.{}]", self.provider),
        }
    }

    /// The API key, and what the user's headers hold of that kind.
    pub fn keys(&self) -> Vec<&str> {
        let is_secret = |name: &HeaderName| regex!("auth|key|token|secret|cookie|password").is_match(name.as_str());
        let values = self.given_headers.iter().filter(|(name, _)| is_secret(name));
        // A scheme such as `Bearer` may stand before it.
        let given = values.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        self.key.iter().map(|key| key.value.as_str()).chain(given).collect()
    }

    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if self.wire == Wire::Messages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = &self.key {
            let (name, value) = if self.wire == Wire::Messages && !key.origin.ends_with("_AUTH_TOKEN") {
                (HeaderName::from_static("x-api-key"), key.value.clone())
            } else {
                (AUTHORIZATION, format!("Bearer {}", key.value))
            };
            headers.extend(HeaderValue::from_str(&value).map(|value| (name, value)));
        }
        headers.extend(self.given_headers.clone());
        headers.values_mut().for_each(|value| value.set_sensitive(true));
        headers
    }

    pub fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url
    }

    /// A server's own API lies beside its `/v1`.
    pub fn native_url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/').trim_end_matches("/v1")));
        url
    }

    /// The address without a password or a query, which may hold a key.
    pub fn address(&self) -> String {
        format!("{}{}", self.base.origin().ascii_serialization(), self.base.path().trim_end_matches('/'))
    }

    pub fn output_cap(&self) -> OutputCap {
        self.own.output_cap.or(self.preset.output_cap).unwrap_or(OutputCap::MaxTokens)
    }
}

/// The addresses of Azure that name a deployment have only Chat Completions.
fn is_vendors_own(base: &Url, preset: &Preset) -> bool {
    let host = format!(".{}", base.host_str().unwrap_or_default());
    preset.domains.iter().any(|domain| host.ends_with(&format!(".{domain}"))) && !base.path().contains("/deployments/")
}

/// An error never quotes a value, which may be a key.
fn given_headers(provider: &str, preset: &Preset, own: &ProviderSettings) -> Result<HeaderMap> {
    let read = |(name, value): (&str, &str)| {
        Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::from_str(value.trim()).ok()?))
    };
    let mut headers = HeaderMap::new();
    if let Some((origin, text)) = preset.headers_env.as_ref().and_then(|name| Some((name, variable(name)?))) {
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let (name, value) = (line.split_once(':').and_then(read))
                .with_context(|| format!("line {number} of {origin} is no header; write it as `Name: value`"))?;
            headers.insert(name, value);
        }
    }
    for (name, value) in &own.headers {
        let (name, value) = read((name, value)).with_context(|| {
            format!(
                "the header `{}` under [providers.{provider}] cannot be sent; write one line, as in `headers = {{ \
                 x-team = \"depot\" }}`",
                one_line(name.split(':').next().unwrap_or_default(), 60)
            )
        })?;
        headers.insert(name, value);
    }
    Ok(headers)
}

pub fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

/// People paste the whole request URL, or give `/v1` to the one format whose paths include it.
fn base_path(path: &str, wire: Wire, preset: &Preset) -> String {
    let path = path.trim_end_matches('/');
    let path =
        ["/chat/completions", "/responses", "/messages"].iter().find_map(|end| path.strip_suffix(end)).unwrap_or(path);
    match wire {
        Wire::Messages => path.trim_end_matches("/v1").to_owned(),
        _ if path.is_empty() && preset.start.is_some() => "/v1".to_owned(),
        _ => path.to_owned(),
    }
}

/// OLLAMA_HOST is also where the server listens, so it may lack a scheme, a host or a port.
fn ollama_url(host: &str) -> String {
    let host = match host.strip_prefix(':') {
        Some(port) => format!("127.0.0.1:{port}"),
        None => host.replacen("0.0.0.0:", "127.0.0.1:", 1),
    };
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.trim_end_matches('/').parse::<u16>().is_ok());
    match host.as_str() {
        _ if host.contains("://") => host,
        _ if has_port => format!("http://{host}"),
        "0.0.0.0" => "http://127.0.0.1:11434".to_owned(),
        _ => format!("http://{host}:11434"),
    }
}

fn unknown_provider(provider: &str, settings: &ModelSettings) -> anyhow::Error {
    let known = || {
        PRESETS
            .providers
            .keys()
            .chain(settings.providers.keys())
            .map(String::as_str)
            .chain(["agent", "editor", "replay"])
    };
    let shown = one_line(provider, 60);
    match nearest(&provider.to_lowercase(), known()) {
        Some(meant) => anyhow!("there is no provider `{shown}`; did you mean `{meant}`?"),
        None => anyhow!(
            "there is no provider `{shown}`; choose one of {}, or set `base_url` under [providers.{shown}] in your \
             config.toml",
            list(known(), 30)
        ),
    }
}

/// What the command printed is never shown, as any of it may be secret.
async fn run(command: &str) -> Result<String> {
    let finished = Command::shell(command).timeout(KEY_COMMAND_TIMEOUT).run().await?;
    ensure!(finished.success(), "`api_key_command` failed ({}); run it in a terminal to see why", finished.exit);
    // Password managers print notes below the secret.
    let key = finished.stdout.lines().map(str::trim).find(|line| !line.is_empty());
    Ok(key.context("`api_key_command` printed nothing; make it print the key")?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollama_host_is_read_as_ollama_reads_it() {
        for (host, url) in [
            ("0.0.0.0", "http://127.0.0.1:11434"),
            ("0.0.0.0:9", "http://127.0.0.1:9"),
            (":9", "http://127.0.0.1:9"),
            ("box", "http://box:11434"),
            ("[::1]", "http://[::1]:11434"),
            ("https://box", "https://box"),
        ] {
            assert_eq!(ollama_url(host), url);
        }
    }

    #[test]
    fn only_the_hosts_of_openai_and_azure_are_taken_to_speak_responses() {
        for (url, is_own) in [
            ("https://eu.api.openai.com/v1", true),
            ("https://shop.openai.azure.com/openai/v1", true),
            ("https://shop.openai.azure.com/openai/deployments/coder?api-version=1", false),
            ("https://notopenai.com/v1", false),
            ("https://api.openai.com.example/v1", false),
        ] {
            assert_eq!(is_vendors_own(&url.parse().unwrap(), &PRESETS.providers["openai"]), is_own, "{url}");
        }
    }

    #[test]
    fn presets_have_their_vendors_addresses() {
        let settings = ModelSettings::default();
        for (provider, url) in [
            ("meta", "https://api.meta.ai/v1/responses"),
            ("openrouter", "https://openrouter.ai/api/v1/chat/completions"),
            ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
            ("llamacpp", "http://127.0.0.1:8080/v1/chat/completions"),
            ("lmstudio", "http://127.0.0.1:1234/v1/chat/completions"),
            ("vllm", "http://localhost:8000/v1/chat/completions"),
        ] {
            let endpoint = Endpoint::locate(provider, &settings).unwrap();
            assert_eq!(endpoint.url(crate::wire::format(endpoint.wire).1).as_str(), url);
        }
    }
}
