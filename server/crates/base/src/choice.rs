//! The question that follows when the search has no fix and the user has never chosen a model.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A model that would work with no set-up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    /// As the `model` setting spells it.
    pub model: String,
    /// Where the code would go, as a sentence.
    pub destination: String,
}

#[async_trait]
pub trait Chooser: Send + Sync {
    /// The name of any model, or none for not now. `why` is a sentence on what the search came to.
    async fn choose(&self, why: &str, offers: &[Offer]) -> Option<String>;
}
