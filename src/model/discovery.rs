//! Finds a model when none is configured.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Model, PROVIDERS};
use crate::config::Settings;
use crate::http;
use crate::log::LogError;

const PATIENCE: Duration = Duration::from_millis(1500);

pub const HOW_TO_GET_ONE: &str = "\
no model found. Do one of these:
  - Set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY, DEEPSEEK_API_KEY or OPENROUTER_API_KEY.
  - Start Ollama (`ollama pull qwen3-coder:30b`), llama.cpp or LM Studio on its usual port.
  - Set `model` and `base_url` in ~/.config/bufmate/config.toml.";

/// None is configured, and none can be found.
#[derive(Debug)]
pub struct NoModel;

impl std::fmt::Display for NoModel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(HOW_TO_GET_ONE)
    }
}

impl std::error::Error for NoModel {}

/// A model's id, and its address if it is local.
pub async fn find(settings: &Settings) -> Result<(String, Option<String>)> {
    let hosted = PROVIDERS.iter().find_map(|provider| {
        provider.key_in_environment()?;
        Some((format!("{}/{}", provider.name, provider.default_model?), None))
    });
    if let Some(hosted) = hosted {
        return Ok(hosted);
    }
    let (id, url) = local_models(settings).await.into_iter().next().ok_or(NoModel)?;
    Ok((id, Some(url)))
}

/// The id and address of every model that a local server offers.
pub(super) async fn local_models(settings: &Settings) -> Vec<(String, String)> {
    let addresses: Vec<String> = match &settings.base_url {
        Some(url) if settings.model.is_none() => vec![url.clone()],
        _ => ollama_host().into_iter().chain(settings.discovery.iter().cloned()).collect(),
    };
    futures::future::join_all(addresses.iter().map(|address| models_at(address))).await.concat()
}

pub fn ollama_host() -> Option<String> {
    let host = std::env::var("OLLAMA_HOST")
        .ok()
        .filter(|host| !host.is_empty())?
        .replace("0.0.0.0", "127.0.0.1");
    Some(match (host.contains("://"), host.contains(':')) {
        (true, _) => host,
        (false, true) => format!("http://{host}"),
        (false, false) => format!("http://{host}:11434"),
    })
}

async fn models_at(address: &str) -> Vec<(String, String)> {
    let root = address.trim_end_matches("/v1");
    let Some(client) = http::client_for(root).build().or_log("cannot set up HTTPS") else {
        return Vec::new();
    };
    let named = |models: &Value, field: &str, provider: &str, url: &str| {
        let names =
            models.as_array().into_iter().flatten().filter_map(|model| model[field].as_str());
        names
            .filter(|name| !name.contains("embed"))
            .map(|name| (format!("{provider}/{name}"), url.to_owned()))
            .collect()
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

pub async fn trained_context(model: &Model) -> Option<u64> {
    let shown = ask(model
        .http
        .post(format!("{}/api/show", model.base_url))
        .json(&json!({"model": model.name})))
    .await;
    shown["model_info"]
        .as_object()?
        .iter()
        .find(|(key, _)| key.ends_with(".context_length"))?
        .1
        .as_u64()
}

/// `Null` for anything but JSON in time.
async fn ask(request: reqwest::RequestBuilder) -> Value {
    let answer = async {
        let response = request.timeout(PATIENCE).send().await?;
        anyhow::Ok(serde_json::from_slice(&http::body(response, 4 << 20).await?.0)?)
    };
    answer.await.unwrap_or_else(|error| {
        // Most of the usual addresses have no server, so this is no warning.
        tracing::debug!("a model server gave no answer: {error:#}");
        Value::Null
    })
}

/// The configured models, the default of each provider that has a key, and whatever runs locally.
pub async fn reachable_models(settings: &Settings) -> Vec<String> {
    let with_keys = PROVIDERS.iter().filter(|provider| provider.key_in_environment().is_some());
    let hosted = with_keys
        .filter_map(|provider| Some(format!("{}/{}", provider.name, provider.default_model?)));
    let local = local_models(settings).await.into_iter().map(|(id, _)| id);
    let configured = settings.model.iter().chain(&settings.models).cloned();
    let mut listed = std::collections::HashSet::new();
    configured.chain(hosted).chain(local).filter(|id| listed.insert(id.clone())).collect()
}
