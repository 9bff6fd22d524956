//! Turns `PROVIDER/NAME` and the settings into a model that can be called.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::discovery;
use super::wire::Format;
use crate::config::{Price, Settings, dirs, secrets};
use crate::host::Usage;
use crate::os::Launch;
use crate::{http, text};

pub struct Provider {
    pub name: &'static str,
    pub format: Format,
    base_url: Option<&'static str>,
    pub key_variables: &'static [&'static str],
    /// Used when only a key is found.
    pub default_model: Option<&'static str>,
    context_tokens: u64,
}

pub const PROVIDERS: &[Provider] = &[
    Provider {
        name: "anthropic",
        format: Format::Messages,
        base_url: Some("https://api.anthropic.com/v1"),
        key_variables: &["ANTHROPIC_API_KEY"],
        default_model: Some("claude-sonnet-5-5"),
        context_tokens: 200_000,
    },
    Provider {
        name: "openai",
        format: Format::Responses,
        base_url: Some("https://api.openai.com/v1"),
        key_variables: &["OPENAI_API_KEY"],
        default_model: Some("gpt-5.4"),
        context_tokens: 272_000,
    },
    Provider {
        name: "gemini",
        format: Format::Chat,
        base_url: Some("https://generativelanguage.googleapis.com/v1beta/openai"),
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        default_model: Some("gemini-flash-latest"),
        context_tokens: 1_000_000,
    },
    Provider {
        name: "deepseek",
        format: Format::Chat,
        base_url: Some("https://api.deepseek.com/v1"),
        key_variables: &["DEEPSEEK_API_KEY"],
        default_model: Some("deepseek-flash"),
        context_tokens: 128_000,
    },
    Provider {
        name: "openrouter",
        format: Format::Chat,
        base_url: Some("https://openrouter.ai/api/v1"),
        key_variables: &["OPENROUTER_API_KEY"],
        default_model: Some("openrouter/auto"),
        context_tokens: 128_000,
    },
    Provider {
        name: "ollama",
        format: Format::Ollama,
        base_url: Some("http://127.0.0.1:11434"),
        key_variables: &["OLLAMA_API_KEY"],
        default_model: None,
        context_tokens: 32_768,
    },
    Provider {
        name: "compatible",
        format: Format::Chat,
        base_url: None,
        key_variables: &[],
        default_model: None,
        context_tokens: 128_000,
    },
];

impl Provider {
    pub fn key_in_environment(&self) -> Option<String> {
        self.key_variables.iter().find_map(|name| variable(name))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub struct Model {
    /// `PROVIDER/NAME`.
    pub id: String,
    pub name: String,
    pub provider: &'static Provider,
    pub base_url: String,
    pub context_tokens: u64,
    pub max_output_tokens: Option<u64>,
    pub reasoning: Option<String>,
    pub temperature: Option<f64>,
    pub(super) key: Option<String>,
    pub(super) idle_timeout: Duration,
    pub(super) retries: u64,
    pub(super) http: reqwest::Client,
    price: Price,
}

impl Model {
    /// GPT-4.1 and later, and the Codex models, edit best with `apply_patch`.
    pub fn is_trained_on_patches(&self) -> bool {
        let name = self.name.to_lowercase();
        let version = name.split_once("gpt-").map_or("", |(_, version)| version);
        let is_recent =
            version.starts_with("4.1") || version.starts_with(['5', '6', '7', '8', '9']);
        is_recent || name.contains("codex")
    }

    /// The `chosen` model, or else the configured one, or else whichever can be found.
    pub async fn select(settings: &Settings, chosen: Option<&str>) -> Result<Self> {
        let (id, found_at) = match chosen.or(settings.model.as_deref()) {
            Some(id) => (id.to_owned(), None),
            None => discovery::find(settings).await?,
        };
        let (provider, name) = split(&id)?;
        // An address or key meant for one provider must never go to another.
        let configured = match settings.model.as_deref() {
            Some(model) => {
                split(model).is_ok_and(|(configured, _)| configured.name == provider.name)
            }
            None => chosen.is_none() || provider.base_url.is_none(),
        };
        let mut custom_url = found_at.or(settings.base_url.clone().filter(|_| configured));
        if custom_url.is_none() && provider.format == Format::Ollama {
            custom_url = discovery::ollama_host();
        }
        if custom_url.is_none() && provider.base_url.is_none() {
            custom_url = discovery::local_models(settings)
                .await
                .into_iter()
                .find(|(local, _)| *local == id)
                .map(|(_, url)| url);
        }
        let base_url = custom_url.as_deref().or(provider.base_url);
        let base_url = base_url.with_context(|| {
            format!("{id} needs `base_url` or BUFMATE_BASE_URL, such as http://127.0.0.1:8080/v1")
        })?;

        let key =
            match (variable("BUFMATE_API_KEY").filter(|_| configured), &settings.api_key_command) {
                (Some(key), _) => Some(key),
                (None, Some(command)) if configured => Some(key_from(command).await?),
                (None, _) => provider.key_in_environment(),
            };
        if key.is_none() && custom_url.is_none() && provider.default_model.is_some() {
            bail!("{id} needs a key: set {} or `api_key_command`", provider.key_variables[0]);
        }
        let usual_patience = Duration::from_secs(if http::is_local(base_url) { 900 } else { 300 });
        let mut model = Self {
            id: format!("{}/{name}", provider.name),
            name: name.to_owned(),
            provider,
            base_url: provider.format.normal_base(base_url),
            context_tokens: settings
                .context_tokens
                .filter(|_| configured)
                .unwrap_or(provider.context_tokens),
            max_output_tokens: settings.max_output_tokens,
            reasoning: settings.reasoning.clone(),
            temperature: settings.temperature,
            key,
            idle_timeout: settings.idle_timeout.unwrap_or(usual_patience),
            retries: settings.retries,
            http: http::client_for(base_url).build().context("cannot set up HTTPS")?,
            price: if chosen.is_none() || chosen == settings.model.as_deref() {
                settings.price
            } else {
                Price::default()
            },
        };
        if provider.format == Format::Ollama {
            // Ollama lowers `num_ctx` to what the model was trained for, and then cuts the prompt
            // silently.
            model.context_tokens = model
                .context_tokens
                .min(discovery::trained_context(&model).await.unwrap_or(u64::MAX));
        }
        Ok(model)
    }

    pub(super) fn cost(&self, usage: Usage) -> Option<f64> {
        let (input, output) = (self.price.input?, self.price.output?);
        let fresh = usage
            .input_tokens
            .saturating_sub(usage.cached_tokens)
            .saturating_sub(usage.cache_write_tokens);
        let parts = [
            (fresh, input),
            (usage.cached_tokens, self.price.cache_read.unwrap_or(input)),
            (usage.cache_write_tokens, self.price.cache_write.unwrap_or(input)),
            (usage.output_tokens, output),
        ];
        Some(parts.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum())
    }
}

fn split(id: &str) -> Result<(&'static Provider, &str)> {
    let names = || PROVIDERS.iter().map(|provider| provider.name);
    let listed = || names().collect::<Vec<_>>().join(", ");
    let (prefix, name) = (id.trim().split_once('/').filter(|(_, name)| !name.is_empty()))
        .with_context(|| {
            format!("the model `{id}` must be PROVIDER/NAME, with one of {}", listed())
        })?;
    let provider = PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(prefix));
    let unknown = || {
        format!(
            "`{prefix}` is not one of the providers {}.{}",
            listed(),
            text::suggestion(prefix, names())
        )
    };
    Ok((provider.with_context(unknown)?, name))
}

/// Runs once for each process, because a password manager may ask the user every time.
async fn key_from(command: &str) -> Result<String> {
    static KEYS: tokio::sync::Mutex<BTreeMap<String, String>> =
        tokio::sync::Mutex::const_new(BTreeMap::new());
    let mut keys = KEYS.lock().await;
    if let Some(key) = keys.get(command) {
        return Ok(key.clone());
    }
    let environment = Vec::from_iter(crate::os::login_path::variable().await);
    let printed = Launch { environment, ..Launch::shell(command, &dirs::home()) }
        .stdout(Duration::from_secs(60))
        .await
        .context("`api_key_command` failed")?;
    let key =
        String::from_utf8_lossy(&printed).lines().next().unwrap_or_default().trim().to_owned();
    ensure!(!key.is_empty(), "`api_key_command` printed no key");
    secrets::remember(&key);
    keys.insert(command.to_owned(), key.clone());
    Ok(key)
}
