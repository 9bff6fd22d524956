//! Finds a model when none is configured.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::keys::variable;
use super::presets::PRESETS;
use super::provider::{Provider, ollama_host, usual_key_variable};
use crate::config::{Settings, Wire};
use crate::http;
use crate::log::LogError;

const TIMEOUT: Duration = Duration::from_millis(1500);

pub const HOW_TO_GET_ONE: &str = "\
no model found. Do one of these:
  - Set a provider's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY.
  - Start Ollama (`ollama pull qwen3-coder:30b`), llama.cpp or LM Studio on its usual port.
  - Set `model` and `base_url` in ~/.config/bufmate/config.toml.";

/// The error when no model is configured and none can be found.
#[derive(Debug)]
pub struct NoModel;

impl std::fmt::Display for NoModel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(HOW_TO_GET_ONE)
    }
}

impl std::error::Error for NoModel {}

/// Picks a model. Returns its id, and its address if it is local.
pub async fn find(settings: &Settings) -> Result<(String, Option<String>)> {
    let with_key = |prefers_local: bool| {
        let mut presets = PRESETS.iter().filter(|preset| preset.prefers_local == prefers_local);
        presets.find_map(|preset| {
            usual_key_variable(settings, preset)?;
            Some(format!("{}/{}", preset.names[0], preset.models.first()?))
        })
    };
    if let Some(id) = with_key(false) {
        return Ok((id, None));
    }
    if let Some((id, address)) = local_models(settings).await.into_iter().next() {
        return Ok((id, Some(address)));
    }
    for table in &settings.providers {
        let mut names = table.value.models.clone();
        if names.is_empty() && table.value.base_url.is_some() {
            names = models_of(&Provider::new(settings, &table.name, false)?).await;
        }
        if let Some(name) = names.first() {
            return Ok((format!("{}/{name}", table.name), None));
        }
    }
    // If an address or key is set without a provider, do not guess a vendor, which it was not meant
    // for.
    let is_meant_for_another = settings.base_url.is_some()
        || settings.api_key_command.is_some()
        || variable("BUFMATE_API_KEY").is_some();
    Ok((with_key(true).filter(|_| !is_meant_for_another).ok_or(NoModel)?, None))
}

/// The id and address of every model that a local server offers.
pub(super) async fn local_models(settings: &Settings) -> Vec<(String, String)> {
    let addresses: Vec<String> = match &settings.base_url {
        Some(url) if settings.model.is_none() => vec![url.clone()],
        _ => ollama_host().into_iter().chain(settings.discovery.iter().cloned()).collect(),
    };
    let mut found = futures::future::join_all(addresses.iter().map(|address| models_at(address)))
        .await
        .concat();
    // A provider that has an address of its own must not send its key or headers to another.
    let placed = settings.providers.iter().filter(|table| table.value.base_url.is_some());
    let prefixes: Vec<String> =
        placed.map(|table| format!("{}/", table.name.to_lowercase())).collect();
    found.retain(|(id, _)| !prefixes.iter().any(|prefix| id.starts_with(prefix)));
    found
}

async fn models_at(address: &str) -> Vec<(String, String)> {
    let root = address.trim_end_matches("/v1");
    let Some(client) = http::client_for(root).build().or_log("cannot set up HTTPS") else {
        return Vec::new();
    };
    let named = |models: &Value, field: &str, provider: &str, url: &str| {
        names_in(models, field).map(|name| (format!("{provider}/{name}"), url.to_owned())).collect()
    };
    let (tags, models) = tokio::join!(
        ask(client.get(format!("{root}/api/tags"))),
        ask(client.get(format!("{root}/v1/models")))
    );
    // llama.cpp imitates Ollama's list, with empty digests.
    if tags["models"][0]["name"].is_string() && tags["models"][0]["digest"] != "" {
        named(&tags["models"], "name", "ollama", root)
    } else {
        named(&models["data"], "id", "compatible", &format!("{root}/v1"))
    }
}

#[derive(Default)]
pub struct OllamaFacts {
    pub trained_context: Option<u64>,
    pub thinks: Option<bool>,
}

pub async fn ask_ollama(client: &reqwest::Client, provider: &Provider, name: &str) -> OllamaFacts {
    let request = provider
        .authorized(client.post(provider.url("api/show")), key_of(provider).await.as_deref());
    let shown = ask(request.json(&json!({"model": name}))).await;
    let mut facts = shown["model_info"].as_object().into_iter().flatten();
    let context = facts.find(|(key, _)| key.ends_with(".context_length"));
    OllamaFacts {
        trained_context: context.and_then(|(_, tokens)| tokens.as_u64()),
        thinks: shown["capabilities"].as_array().map(|all| all.contains(&"thinking".into())),
    }
}

/// Asks a provider that the user has defined for the names of its models.
pub async fn models_of(provider: &Provider) -> Vec<String> {
    let Some(client) = http::client_for(provider.base_url()).build().or_log("cannot set up HTTPS")
    else {
        return Vec::new();
    };
    let (path, list, field) = match provider.wire {
        Wire::Ollama => ("api/tags", "models", "name"),
        _ => ("models", "data", "id"),
    };
    let key = key_of(provider).await;
    let answer = ask(provider.authorized(client.get(provider.url(path)), key.as_deref())).await;
    names_in(&answer[list], field).map(str::to_owned).collect()
}

async fn key_of(provider: &Provider) -> Option<String> {
    provider.key.as_ref()?.key().await.ok()
}

fn names_in<'a>(models: &'a Value, field: &'a str) -> impl Iterator<Item = &'a str> {
    let names =
        models.as_array().into_iter().flatten().filter_map(move |model| model[field].as_str());
    names.filter(|name| !name.contains("embed"))
}

/// Sends a request and returns its JSON, or `Null` if it fails or times out.
async fn ask(request: reqwest::RequestBuilder) -> Value {
    let answer = async {
        let response = request.timeout(TIMEOUT).send().await?;
        anyhow::Ok(serde_json::from_slice(&http::body(response, 4 << 20).await?.0)?)
    };
    answer.await.unwrap_or_else(|error| {
        // Most of the default addresses have no server, so log this only at debug level.
        tracing::debug!("a model server gave no answer: {error:#}");
        Value::Null
    })
}

/// Asks a provider for its list of models, which proves its address and its key and costs nothing.
pub async fn reach(provider: &Provider, time_limit: Duration) -> Result<()> {
    let key = match &provider.key {
        Some(source) => Some(source.key().await?),
        None => None,
    };
    let path = if provider.wire == Wire::Ollama { "api/tags" } else { "models" };
    let request = http::client_for(provider.base_url()).build()?.get(provider.url(path));
    let status =
        provider.authorized(request, key.as_deref()).timeout(time_limit).send().await?.status();
    // Some gateways have no such list.
    anyhow::ensure!(
        status.is_success() || matches!(status.as_u16(), 404 | 405),
        "it answers {status}"
    );
    Ok(())
}
