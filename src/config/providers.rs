//! The providers that settings add, or change.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wire {
    /// OpenAI's Chat Completions, which most other servers speak too.
    Chat,
    /// Anthropic's Messages API.
    Messages,
    /// OpenAI's Responses API.
    Responses,
    Ollama,
}

impl Wire {
    pub(super) const CHOICES: &[(&str, Wire)] = &[
        ("chat", Wire::Chat),
        ("messages", Wire::Messages),
        ("responses", Wire::Responses),
        ("ollama", Wire::Ollama),
    ];
}

#[derive(Clone, Debug, Default)]
pub struct ProviderSettings {
    pub wire: Option<Wire>,
    pub base_url: Option<String>,
    pub api_key_variable: Option<String>,
    pub api_key_command: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub body: Map<String, Value>,
    pub models: Vec<String>,
    pub context_tokens: Option<u64>,
}

impl ProviderSettings {
    /// Registers the provider's secrets, so that they are kept out of commands, transcripts and
    /// logs.
    pub fn guard_secrets(&self) {
        self.api_key_variable.iter().for_each(|name| super::secrets::add_key_variable(name));
        for (name, value) in &self.headers {
            if ["key", "auth", "token", "secret"]
                .iter()
                .any(|word| name.to_lowercase().contains(word))
            {
                super::secrets::remember(value.trim_start_matches("Bearer "));
            }
        }
    }
}
