//! A provider's address and key, from its preset, the settings and the environment.
//!
//! The two are settled together, so that a key only ever goes to the address that it came with.

use anyhow::{Context, Result, ensure};
use reqwest::RequestBuilder;
use url::Url;

use super::keys::{KeySource, variable};
use super::presets::{self, COMPATIBLE, Dialect, PRESETS, Preset};
use crate::config::{ProviderSettings, Settings, Wire, variables};
use crate::{http, text};

#[derive(Clone)]
pub struct Provider {
    pub name: String,
    pub preset: &'static Preset,
    pub wire: Wire,
    /// `None` until discovery has found the address.
    pub address: Option<Url>,
    /// Whether the address is the vendor's default one.
    pub is_vendor_address: bool,
    pub key: Option<KeySource>,
    /// Its `[providers.NAME]` table.
    pub own: ProviderSettings,
}

/// Splits `PROVIDER/NAME`, and gives the provider's name as it is shown.
pub fn split<'a>(settings: &Settings, id: &'a str) -> Result<(String, &'a str)> {
    let names = names(settings);
    let (prefix, name) = (id.trim().split_once('/').filter(|(_, name)| !name.is_empty()))
        .with_context(|| {
            format!("the model `{id}` must be PROVIDER/NAME, with one of {}", names.join(", "))
        })?;
    let known = names.iter().find(|known| known.eq_ignore_ascii_case(prefix)).cloned();
    let known = known.or_else(|| Some(presets::named(prefix)?.names[0].to_owned()));
    let unknown = || {
        let is_untrusted = settings
            .untrusted_keys
            .iter()
            .any(|key| key.starts_with(&format!("providers.{prefix}.")));
        let hint = match is_untrusted {
            true => " This project defines it, and is not trusted; use `bufmate trust`.".to_owned(),
            false => text::suggestion(prefix, names.iter().map(String::as_str)),
        };
        format!("`{prefix}` is not one of the providers {}.{hint}", names.join(", "))
    };
    Ok((known.with_context(unknown)?, name))
}

pub fn names(settings: &Settings) -> Vec<String> {
    let own = settings.providers.iter().map(|table| table.name.clone());
    let is_replaced =
        |name: &&str| settings.providers.iter().any(|it| it.name.eq_ignore_ascii_case(name));
    let presets = PRESETS.iter().map(|preset| preset.names[0]).filter(|name| !is_replaced(name));
    presets.map(str::to_owned).chain(own).collect()
}

impl Provider {
    /// `is_configured` says that the top-level `base_url` and key settings belong to this provider.
    pub fn new(settings: &Settings, name: &str, is_configured: bool) -> Result<Self> {
        let table = settings.providers.iter().find(|table| table.name == name);
        let mut own = table.map(|table| table.value.clone()).unwrap_or_default();
        for value in own.headers.values_mut() {
            *value = variables::expand(value, |_| None)
                .with_context(|| format!("the provider `{name}` cannot be used"))?;
        }
        own.guard_secrets();
        let preset = presets::named(name);
        if let Some(table) = table.filter(|_| preset.is_none()) {
            ensure!(
                own.base_url.is_some(),
                "{}: the provider `{name}` needs a `base_url`",
                table.origin
            );
        }
        let preset = preset.unwrap_or(&COMPATIBLE);
        let own_key = (own.api_key_command.clone().map(KeySource::Command))
            .or(own.api_key_variable.clone().map(KeySource::Variable));
        let is_set = |name: &&str| variable(name).is_some();
        let from_variable = |name: &str| KeySource::Variable(name.to_owned());
        let top_key = (Some("BUFMATE_API_KEY").filter(is_set).map(from_variable))
            .or(settings.api_key_command.clone().map(KeySource::Command))
            .filter(|_| is_configured);
        let usual_key = usual_key_variable(settings, preset).map(from_variable);

        let (given, key) =
            match (&own.base_url, settings.base_url.as_ref().filter(|_| is_configured)) {
                (Some(address), _) => (Some(address.clone()), own_key),
                (None, Some(address)) => (Some(address.clone()), own_key.or(top_key).or(usual_key)),
                (None, None) => {
                    (address_in_environment(preset)?, own_key.or(top_key).or(usual_key))
                }
            };
        let mut provider = Self {
            name: name.to_owned(),
            preset,
            wire: own.wire.unwrap_or(preset.wire),
            address: None,
            is_vendor_address: given.is_none() && preset.base_url.is_some(),
            key,
            own,
        };
        given
            .as_deref()
            .or(preset.base_url)
            .map(|address| provider.set_address(address))
            .transpose()?;
        Ok(provider)
    }

    /// Normalizes and sets the address. People write it with and without `/v1`, and some include
    /// the endpoint's path.
    pub fn set_address(&mut self, address: &str) -> Result<()> {
        let mut url = Url::parse(address).with_context(|| format!("`{address}` is no address"))?;
        let is_azure = self.dialect() == Dialect::Azure;
        if is_azure && self.own.wire.is_none() && url.path().contains("/deployments/") {
            self.wire = Wire::Chat;
        }
        let path = url.path().trim_end_matches('/');
        let path = path.strip_suffix(&format!("/{}", endpoint(self.wire))).unwrap_or(path);
        let path = match self.wire {
            Wire::Ollama => path.trim_end_matches("/v1").to_owned(),
            Wire::Messages if !path.ends_with("/v1") => format!("{path}/v1"),
            // Only Azure's older API takes an `api-version` in the query.
            _ if is_azure && path.is_empty() && url.query().is_some() => "/openai".to_owned(),
            _ if is_azure && matches!(path, "" | "/openai") && url.query().is_none() => {
                "/openai/v1".to_owned()
            }
            _ if path.is_empty() => "/v1".to_owned(),
            _ => path.to_owned(),
        };
        url.set_path(&path);
        self.address = Some(url);
        Ok(())
    }

    pub fn dialect(&self) -> Dialect {
        self.preset.dialect
    }

    pub fn base_url(&self) -> &str {
        self.address.as_ref().map_or("", |address| address.as_str().trim_end_matches('/'))
    }

    pub fn is_local(&self) -> bool {
        http::is_local(self.base_url())
    }

    /// The URL of an endpoint. `path` is inserted before any query in the address.
    pub fn url(&self, path: &str) -> String {
        let Some(mut url) = self.address.clone() else { return String::new() };
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        url.into()
    }

    /// Adds the key and the provider's own headers, which replace ours.
    pub fn authorized(&self, mut request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        let source = self.key.as_ref().map(KeySource::name).unwrap_or_default();
        let is_token = source.ends_with("_TOKEN") || key.is_some_and(|key| key.starts_with("eyJ"));
        let bearer = |key: &str| ("authorization", format!("Bearer {key}"));
        let mut headers = Vec::from_iter(key.map(|key| match (self.wire, self.dialect()) {
            _ if is_token => bearer(key),
            (Wire::Messages, _) => ("x-api-key", key.to_owned()),
            (_, Dialect::Azure) => ("api-key", key.to_owned()),
            _ => bearer(key),
        }));
        if self.wire == Wire::Messages {
            headers.push(("anthropic-version", "2023-06-01".to_owned()));
        }
        headers
            .retain(|(name, _)| !self.own.headers.keys().any(|own| own.eq_ignore_ascii_case(name)));
        headers.extend(self.own.headers.iter().map(|(name, value)| (name.as_str(), value.clone())));
        for (name, value) in headers {
            request = request.header(name, value);
        }
        request
    }
}

/// The first of the preset's key variables that is set, skipping any that the user has assigned to
/// a provider with another address.
pub fn usual_key_variable(settings: &Settings, preset: &Preset) -> Option<&'static str> {
    let is_taken = |name: &str| {
        let mut tables = settings.providers.iter().map(|table| &table.value);
        tables.any(|own| own.base_url.is_some() && own.api_key_variable.as_deref() == Some(name))
    };
    preset.key_variables.iter().copied().find(|name| variable(name).is_some() && !is_taken(name))
}

pub fn endpoint(wire: Wire) -> &'static str {
    match wire {
        Wire::Chat => "chat/completions",
        Wire::Messages => "messages",
        Wire::Responses => "responses",
        Wire::Ollama => "api/chat",
    }
}

/// The address from the preset's environment variables. An invalid one is an error, because falling
/// back would send a gateway's key to the vendor.
fn address_in_environment(preset: &Preset) -> Result<Option<String>> {
    if preset.wire == Wire::Ollama {
        return Ok(ollama_host());
    }
    let set = |(name, path): &(&'static str, &'static str)| Some((*name, variable(name)?, *path));
    let Some((name, address, path)) = preset.address_variables.iter().find_map(set) else {
        return Ok(None);
    };
    ensure!(
        Url::parse(&address).is_ok_and(|url| matches!(url.scheme(), "http" | "https")),
        "{name} is not an address that starts with http:// or https://"
    );
    let address = address.trim_end_matches('/');
    Ok(Some(format!("{}{path}", address.strip_suffix(path).unwrap_or(address))))
}

pub fn ollama_host() -> Option<String> {
    let host = variable("OLLAMA_HOST")?.replace("0.0.0.0", "127.0.0.1");
    Some(match (host.contains("://"), host.contains(':')) {
        (true, _) => host,
        (false, true) => format!("http://{host}"),
        (false, false) => format!("http://{host}:11434"),
    })
}
