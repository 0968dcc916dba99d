//! The providers that would work with no set-up. Finding them sends nothing beyond this machine.

use base::Offer;
use base::config::{ModelSettings, PRESETS};
use futures_util::future::join_all;

use crate::endpoint::{Endpoint, variable};
use crate::http::is_loopback;

const MOST_MODELS_OF_A_SERVER: usize = 5;

/// Those whose key is set, and then the models of the servers that run here.
pub async fn provider_offers(settings: &ModelSettings) -> Vec<Offer> {
    let endpoints = PRESETS.providers.keys().filter_map(|provider| Endpoint::locate(provider, settings).ok());
    let (local, hosted): (Vec<_>, Vec<_>) = endpoints.partition(|endpoint| endpoint.preset.start.is_some());
    let served = join_all(local.iter().filter(|endpoint| is_loopback(&endpoint.base)).map(served_by)).await;
    hosted.iter().filter_map(with_its_key).chain(served.concat()).collect()
}

fn with_its_key(endpoint @ Endpoint { provider, preset, own, .. }: &Endpoint) -> Option<Offer> {
    let set = preset.key_envs.iter().find(|name| variable(name).is_some()).map(String::as_str);
    let key = set.or(own.api_key_command.as_ref().map(|_| "api_key_command"))?;
    let destination =
        format!("Sends code to {}, with the key from {key}.", endpoint.base.authority().rsplit('@').next()?);
    Some(Offer { model: format!("{provider}/{}", preset.first_model.as_ref()?), destination })
}

async fn served_by(endpoint: &Endpoint) -> Vec<Offer> {
    let (ids, title) = (endpoint.model_ids().await.unwrap_or_default(), &endpoint.preset.title);
    let offer = |id: String| {
        // Ollama lists the models that it only relays among its own.
        let destination = match id.ends_with("cloud") {
            true => format!("Sends code through {title} to its hosted service."),
            false => format!("Sends code to your {title} server on this machine."),
        };
        Offer { model: format!("{}/{id}", endpoint.provider), destination }
    };
    ids.into_iter().filter(|id| !id.contains("embed")).take(MOST_MODELS_OF_A_SERVER).map(offer).collect()
}
