//! The models that can be reached, for `bufmate models` and `/model`.

use std::collections::HashSet;

use serde::Serialize;

use super::discovery;
use super::keys::{KeySource, variable};
use super::provider::{self, Provider};
use super::selected::ModelDescription;
use crate::config::{Settings, Wire};
use crate::http;
use crate::text::display::compact_number;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReachableModel {
    pub id: String,
    pub context_tokens: u64,
    pub compact_at: u64,
    /// Dollars for a million tokens.
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub local: bool,
}

impl ReachableModel {
    pub fn summary(&self) -> String {
        let (context, compact_at) =
            (compact_number(self.context_tokens), compact_number(self.compact_at));
        let price = match self.input_price.zip(self.output_price) {
            Some((input, output)) => format!("${input} in and ${output} out for a million tokens"),
            None if self.local => "local".to_owned(),
            None => "price unknown".to_owned(),
        };
        format!("context {context}, compacts at {compact_at}, {price}")
    }
}

/// The configured models, those of each provider that has a key, and whatever runs locally.
pub async fn reachable_models(settings: &Settings) -> Vec<ReachableModel> {
    let names = provider::names(settings);
    let providers = names.iter().filter_map(|name| Provider::new(settings, name, false).ok());
    let of_providers =
        futures::future::join_all(providers.map(|provider| offered_by(settings, provider)));
    let (of_providers, local) = tokio::join!(of_providers, discovery::local_models(settings));
    let configured =
        settings.model.iter().chain(&settings.models).cloned().chain(of_providers.concat());
    let address_of =
        |id: &String| local.iter().find(|(local, _)| local == id).map(|(_, at)| at.as_str());
    let ids: Vec<String> = configured.chain(local.iter().map(|(id, _)| id.clone())).collect();

    let mut listed = HashSet::new();
    let described =
        ids.iter().filter_map(|id| ModelDescription::new(settings, id, address_of(id), false).ok());
    let described = described.filter(|model| listed.insert(model.id.clone()));
    futures::future::join_all(described.map(describe)).await
}

async fn describe(
    ModelDescription { id, name, provider, mut size, prices }: ModelDescription,
) -> ReachableModel {
    if provider.wire == Wire::Ollama
        && provider.is_local()
        && let Ok(client) = http::client_for(provider.base_url()).build()
    {
        size = size.at_most(discovery::ask_ollama(&client, &provider, &name).await.trained_context);
    }
    ReachableModel {
        id,
        context_tokens: size.context_tokens,
        compact_at: size.compact_at,
        input_price: prices.usual.input,
        output_price: prices.usual.output,
        local: provider.is_local(),
    }
}

async fn offered_by(settings: &Settings, provider: Provider) -> Vec<String> {
    let is_own = settings.providers.iter().any(|table| table.name == provider.name);
    if matches!(&provider.key, Some(KeySource::Variable(name)) if variable(name).is_none()) {
        return Vec::new();
    }
    let names = match (&provider.own.models[..], provider.preset.models) {
        // Do not run a key command just to list models, because it may ask for a password.
        ([], []) if is_own && !matches!(provider.key, Some(KeySource::Command(_))) => {
            discovery::models_of(&provider).await
        }
        ([], usual) if provider.key.is_some() && provider.address.is_some() => {
            usual.iter().map(|name| (*name).to_owned()).collect()
        }
        (own, _) => own.to_vec(),
    };
    names.iter().map(|name| format!("{}/{name}", provider.name)).collect()
}
