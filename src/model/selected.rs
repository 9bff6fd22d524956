//! Turns `PROVIDER/NAME` and the settings into a model that can be called.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

use super::catalogue::{self, CatalogueSection, Prices};
use super::discovery::{self, OllamaFacts};
use super::family::Family;
use super::provider::{self, Provider};
use super::server_quirks::ServerQuirks;
use crate::config::{Price, Settings, Wire};
use crate::http;

/// The share of the context at which a chat is compacted at the latest.
const COMPACTION_PERCENT: u64 = 80;

pub struct Model {
    /// `PROVIDER/NAME`.
    pub id: String,
    pub name: String,
    pub provider: Provider,
    pub(super) family: Family,
    pub(super) size: Size,
    /// The context size according to the settings and the catalogue, before the server has said
    /// anything.
    pub(super) assumed_context: u64,
    pub prices: Prices,
    pub(super) max_output_tokens: Option<u64>,
    pub(super) reasoning: Option<String>,
    pub(super) temperature: Option<f64>,
    /// Whether Ollama reports that the model can think.
    pub(super) thinks: Option<bool>,
    pub(super) quirks: Mutex<ServerQuirks>,
    pub(super) idle_timeout: Duration,
    pub(super) retries: u64,
    pub(super) http: reqwest::Client,
}

#[derive(Clone, Copy)]
pub struct Size {
    pub context_tokens: u64,
    /// The size at which a chat is compacted. A larger context alone does not raise it, since every
    /// request pays for the whole chat.
    pub compact_at: u64,
}

impl Size {
    pub(super) fn at_most(self, context_tokens: Option<u64>) -> Self {
        let context_tokens = self.context_tokens.min(context_tokens.unwrap_or(u64::MAX));
        Self { context_tokens, compact_at: self.compact_at.min(latest_compaction(context_tokens)) }
    }

    /// Whether a chat is compacted well before the context requires it.
    pub fn compacts_early(self) -> bool {
        self.compact_at < latest_compaction(self.context_tokens)
    }
}

fn latest_compaction(context_tokens: u64) -> u64 {
    context_tokens.saturating_mul(COMPACTION_PERCENT) / 100
}

/// A model as the settings and the catalogue describe it, with nothing asked of its server.
pub struct ModelDescription {
    pub id: String,
    pub name: String,
    pub provider: Provider,
    pub size: Size,
    pub prices: Prices,
}

impl ModelDescription {
    /// `is_default` says that this model comes from the settings or discovery, and was not chosen
    /// in the chat.
    pub fn new(
        settings: &Settings,
        id: &str,
        found_at: Option<&str>,
        is_default: bool,
    ) -> Result<Self> {
        let (provider_name, name) = provider::split(settings, id)?;
        let is_configured = match settings.model.as_deref() {
            Some(model) => {
                provider::split(settings, model).is_ok_and(|(it, _)| it == provider_name)
            }
            None => is_default || provider_name == "compatible",
        };
        let mut provider = Provider::new(settings, &provider_name, is_configured)?;
        found_at.map(|address| provider.set_address(address)).transpose()?;

        // A local model costs nothing, and has whatever context it was started with.
        let is_own_machine = provider.address.is_none() || provider.is_local();
        let catalogue_section = match provider.preset.catalogue_section {
            CatalogueSection::Any if is_own_machine || provider.wire == Wire::Ollama => {
                CatalogueSection::None
            }
            catalogue_section => catalogue_section,
        };
        let listed = catalogue::find(catalogue_section, name).unwrap_or_default();
        let own_context =
            settings.context_tokens.filter(|_| is_configured).or(provider.own.context_tokens);
        let usual_context = match provider.wire {
            Wire::Ollama => {
                super::presets::named("ollama").unwrap_or(provider.preset).context_tokens
            }
            _ => provider.preset.context_tokens,
        };
        let size = Size {
            context_tokens: own_context.or(listed.context_tokens).unwrap_or(usual_context),
            compact_at: settings
                .compact_at
                .unwrap_or(latest_compaction(own_context.unwrap_or(usual_context))),
        };
        let id = format!("{provider_name}/{name}");
        let is_priced =
            is_default || settings.model.as_deref().is_some_and(|it| it.eq_ignore_ascii_case(&id));
        let prices =
            listed.prices.overridden_by(if is_priced { settings.price } else { Price::default() });
        Ok(Self { id, name: name.to_owned(), provider, size: size.at_most(None), prices })
    }
}

impl Model {
    /// The `chosen` model, or else the configured one, or else whichever can be found.
    pub async fn select(settings: &Settings, chosen: Option<&str>) -> Result<Self> {
        let (id, found_at) = match chosen.or(settings.model.as_deref()) {
            Some(id) => (id.to_owned(), None),
            None => discovery::find(settings).await?,
        };
        let described =
            ModelDescription::new(settings, &id, found_at.as_deref(), chosen.is_none())?;
        let ModelDescription { id, name, mut provider, size, prices } = described;
        if provider.address.is_none() {
            provider.set_address(&find_address(settings, &id, &provider).await?)?;
        }
        match (&provider.key, provider.preset.key_variables.first()) {
            (Some(source), _) => {
                drop(source.key().await.with_context(|| format!("{id} has no key"))?)
            }
            (None, Some(variable)) if provider.is_vendor_address && !provider.is_local() => {
                bail!("{id} needs a key: set {variable} or `api_key_command`")
            }
            (None, _) => {}
        }
        let http = http::client_for(provider.base_url()).build().context("cannot set up HTTPS")?;
        let facts = match provider.wire {
            Wire::Ollama => discovery::ask_ollama(&http, &provider, &name).await,
            _ => OllamaFacts::default(),
        };
        let default_idle_timeout = Duration::from_secs(if provider.is_local() { 900 } else { 300 });
        let mut quirks = ServerQuirks::remembered(&id, provider.base_url());
        // Forget a learned context size if the configured one has changed, since the user may have
        // enlarged the server's.
        quirks.context_tokens.take_if(|_| quirks.assumed_context != Some(size.context_tokens));
        Ok(Self {
            quirks: quirks.into(),
            assumed_context: size.context_tokens,
            family: Family::of(&name),
            // Ollama lowers `num_ctx` to what the model was trained for.
            size: size.at_most(facts.trained_context),
            thinks: facts.thinks,
            max_output_tokens: settings.max_output_tokens,
            reasoning: settings.reasoning.clone(),
            temperature: settings.temperature,
            idle_timeout: settings.idle_timeout.unwrap_or(default_idle_timeout),
            retries: settings.retries,
            id,
            name,
            provider,
            prices,
            http,
        })
    }

    /// The context size, lowered to any smaller limit that the server has reported.
    pub fn size(&self) -> Size {
        self.size.at_most(self.quirks.lock().context_tokens)
    }

    /// GPT-4.1 and later, and the Codex models, edit best with `apply_patch`.
    pub fn is_trained_on_patches(&self) -> bool {
        matches!(self.family, Family::Gpt(version) if version >= (4, 1) && version != (4, 5))
            || self.name.to_lowercase().contains("codex")
    }
}

/// The error when a model's server has no address.
#[derive(Debug)]
pub struct NoAddress(String);

impl std::fmt::Display for NoAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

async fn find_address(settings: &Settings, id: &str, provider: &Provider) -> Result<String> {
    if let Some((variable, _)) = provider.preset.address_variables.first() {
        bail!(NoAddress(format!("{id} needs an address: set {variable} or `base_url`")));
    }
    let found = discovery::local_models(settings).await.into_iter().find(|(local, _)| local == id);
    let (_, address) = found.with_context(|| {
        NoAddress(format!(
            "{id} needs `base_url` or BUFMATE_BASE_URL, such as http://127.0.0.1:8080/v1"
        ))
    })?;
    Ok(address)
}
