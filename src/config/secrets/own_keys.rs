//! The keys that bufmate itself holds, which no command gets.

use std::collections::BTreeSet;

use parking_lot::RwLock;

use super::known;

const KEY_VARIABLES: &[&str] = &[
    "BUFMATE_API_KEY",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OPENAI_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "DEEPSEEK_API_KEY",
    "OPENROUTER_API_KEY",
    "OLLAMA_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "XAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "DASHSCOPE_API_KEY",
    "MOONSHOT_API_KEY",
    "MOONSHOTAI_API_KEY",
    "ZAI_API_KEY",
    "BRAVE_API_KEY",
    "TAVILY_API_KEY",
];

/// Shorter keys are placeholders such as `ollama`, and masking them would mangle ordinary text.
const MIN_KEY_LENGTH: usize = 10;

static OWN_KEY_VARIABLES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// The variables that no command gets.
pub fn key_variables() -> Vec<String> {
    let usual = KEY_VARIABLES.iter().map(|name| (*name).to_owned());
    usual.chain(OWN_KEY_VARIABLES.read().iter().cloned()).collect()
}

pub fn add_key_variable(name: &str) {
    OWN_KEY_VARIABLES.write().insert(name.to_owned());
    remember(std::env::var(name).unwrap_or_default().trim());
}

pub fn remember(key: &str) {
    if key.len() >= MIN_KEY_LENGTH {
        known::add([known::Secret::new(known::OWN_KEY, key)]);
    }
}
