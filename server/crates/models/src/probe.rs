//! Asks a server what it really runs. A local server's window is often far below its model's, and Ollama drops what
//! does not fit without a word. A question that gets no answer is no fault: the request itself will tell.

use std::time::Duration;

use base::config::{ModelSettings, PRESETS, Probe};
use futures_util::future::join_all;
use reqwest::{RequestBuilder, Url};
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::http;

const PATIENCE: Duration = Duration::from_secs(10);
const LOADING_PATIENCE: Duration = Duration::from_secs(300);

/// What Ollama and LM Studio give a model unless told otherwise.
const DEFAULT_LOCAL_WINDOW: u64 = 4096;

#[derive(Clone, Copy, Debug, Default)]
pub struct Found {
    pub server: Option<Probe>,
    pub window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub lacks_tool_calling: bool,
}

impl Endpoint {
    pub async fn ask(&self, probe: Probe, model: &str) -> Option<Found> {
        let mut max_output_tokens = None;
        let (window, lacks_tool_calling) = match probe {
            Probe::Anthropic => {
                let facts = self.get(self.url(&format!("/v1/models/{model}"))).await?;
                max_output_tokens = facts["max_tokens"].as_u64();
                (facts["max_input_tokens"].as_u64(), false)
            }
            Probe::Ollama => return self.ollama(model).await,
            Probe::LlamaServer => {
                let mut url = self.native_url("/props");
                let mut props = self.get(url.clone()).await?;
                if props["role"] == "router" || props["default_generation_settings"]["n_ctx"] == 0 {
                    // A router has no window of its own. Asking for a model's loads that model.
                    url.query_pairs_mut().append_pair("model", model);
                    props = self.send(self.client.get(url), LOADING_PATIENCE).await?;
                }
                let window = props["default_generation_settings"]["n_ctx"].as_u64()?;
                (Some(window), props["chat_template_caps"]["supports_tools"] == false)
            }
            Probe::LmStudio => {
                let models = self.get(self.native_url("/api/v0/models")).await?;
                let entry = entry(&models["data"], |entry| entry["id"] == model)?;
                let unloaded = (entry["state"] == "not-loaded").then_some(DEFAULT_LOCAL_WINDOW);
                (Some(entry["loaded_context_length"].as_u64().or(unloaded)?), false)
            }
            Probe::ModelList => {
                let models = self.get(self.url("/models")).await?;
                let entry = entry(&models["data"], |entry| entry["id"] == model)?;
                let limits = [&entry["top_provider"]["max_completion_tokens"], &entry["max_output_tokens"]];
                max_output_tokens = limits.into_iter().find_map(Value::as_u64);
                (entry["max_model_len"].as_u64().or(entry["context_length"].as_u64()), false)
            }
        };
        let [window, max_output_tokens] = [window, max_output_tokens].map(|size| size.filter(|size| *size > 0));
        Some(Found { server: Some(probe), window, max_output_tokens, lacks_tool_calling })
    }

    /// For an address that the user gave without saying which server runs there.
    pub async fn identify(&self, model: &str) -> Option<Found> {
        let probes = [Probe::Ollama, Probe::LlamaServer, Probe::LmStudio, Probe::ModelList];
        join_all(probes.map(|probe| self.ask(probe, model))).await.into_iter().flatten().next()
    }

    async fn ollama(&self, model: &str) -> Option<Found> {
        let tagged = format!("{model}:latest");
        let is_ours = |entry: &Value| ["name", "model"].iter().any(|key| entry[key] == model || entry[key] == tagged);
        let running = || async {
            let running = self.get(self.native_url("/api/ps")).await?;
            running["models"].is_array().then(|| entry(&running["models"], is_ours).cloned())
        };
        let post = |path| self.client.post(self.native_url(path)).json(&json!({"model": model}));

        let mut loaded = running().await?;
        if loaded.is_none() {
            // Only a loaded model has a window, and a request with no prompt loads it.
            self.send(post("/api/generate"), LOADING_PATIENCE).await;
            loaded = running().await.flatten();
        }
        let window = loaded.and_then(|entry| entry["context_length"].as_u64()).filter(|window| *window > 0);
        let shown = self.send(post("/api/show"), PATIENCE).await.unwrap_or_default();
        Some(Found {
            server: Some(Probe::Ollama),
            // A model that Ollama only relays is never loaded, and keeps its full window.
            window: window.or((!model.ends_with("cloud")).then_some(DEFAULT_LOCAL_WINDOW)),
            max_output_tokens: None,
            lacks_tool_calling: shown["capabilities"].as_array().is_some_and(|all| !all.contains(&"tools".into())),
        })
    }

    pub async fn model_ids(&self) -> Option<Vec<String>> {
        let models = self.get(self.native_url("/v1/models")).await?;
        // Ollama with no models gives null.
        let entries = models.get("data")?.as_array().into_iter().flatten();
        Some(entries.filter_map(|entry| entry["id"].as_str().map(str::to_owned)).collect())
    }

    async fn get(&self, url: Url) -> Option<Value> {
        self.send(self.client.get(url), PATIENCE).await
    }

    async fn send(&self, request: RequestBuilder, patience: Duration) -> Option<Value> {
        let response = request.headers(self.headers()).timeout(patience).send().await.ok()?;
        let bytes = http::read_all(&mut response.error_for_status().ok()?, patience).await.ok()?;
        serde_json::from_slice(&bytes).ok()
    }
}

fn entry(list: &Value, wanted: impl Fn(&Value) -> bool) -> Option<&Value> {
    list.as_array()?.iter().find(|entry| wanted(entry))
}

pub struct LocalServer {
    pub provider: String,
    pub address: String,
    /// `None` if no model server answers there.
    pub models: Option<Vec<String>>,
}

/// Looks for each server that users run themselves, at its usual address or where the settings moved it.
pub async fn local_servers(settings: &ModelSettings) -> Vec<LocalServer> {
    let local = PRESETS.providers.iter().filter(|(_, preset)| preset.start.is_some());
    let endpoints = local.filter_map(|(provider, _)| Endpoint::locate(provider, settings).ok());
    join_all(endpoints.map(|endpoint| async move {
        LocalServer { address: endpoint.address(), models: endpoint.model_ids().await, provider: endpoint.provider }
    }))
    .await
}
