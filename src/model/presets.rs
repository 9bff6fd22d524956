//! The providers that need no settings.

use super::catalogue::CatalogueSection;
use crate::config::Wire;

/// Which vendor's variant of a wire format a provider speaks. They accept different fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Plain,
    Azure,
    Gemini,
    DeepSeek,
    OpenRouter,
    Groq,
    Mistral,
    Xai,
    Qwen,
    Kimi,
    Glm,
}

pub struct Preset {
    /// The provider's names. The first is the one that is shown.
    pub names: &'static [&'static str],
    pub wire: Wire,
    pub dialect: Dialect,
    pub base_url: Option<&'static str>,
    /// The environment variables that override the address, each with the path that the vendor's
    /// SDK appends.
    pub address_variables: &'static [(&'static str, &'static str)],
    pub key_variables: &'static [&'static str],
    /// The models to offer. The first is the default when only a key is found.
    pub models: &'static [&'static str],
    /// The context size of a model that the catalogue lacks. It also sets when a chat compacts,
    /// unless the user says otherwise.
    pub context_tokens: u64,
    pub catalogue_section: CatalogueSection,
    /// Whether discovery prefers a local server's model to this provider, even if its key is set.
    pub prefers_local: bool,
}

/// The defaults for any server that speaks Chat Completions.
pub const COMPATIBLE: Preset = Preset {
    names: &["compatible"],
    wire: Wire::Chat,
    dialect: Dialect::Plain,
    base_url: None,
    address_variables: &[],
    key_variables: &[],
    models: &[],
    context_tokens: 128_000,
    catalogue_section: CatalogueSection::Any,
    prefers_local: true,
};

pub const PRESETS: &[Preset] = &[
    Preset {
        names: &["anthropic"],
        wire: Wire::Messages,
        base_url: Some("https://api.anthropic.com/v1"),
        address_variables: &[("ANTHROPIC_BASE_URL", "")],
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        models: &["claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5"],
        context_tokens: 200_000,
        catalogue_section: CatalogueSection::Vendor("anthropic"),
        prefers_local: false,
        ..COMPATIBLE
    },
    Preset {
        names: &["openai"],
        wire: Wire::Responses,
        base_url: Some("https://api.openai.com/v1"),
        address_variables: &[("OPENAI_BASE_URL", ""), ("OPENAI_API_BASE", "")],
        key_variables: &["OPENAI_API_KEY"],
        models: &["gpt-5.4", "gpt-5.4-mini", "gpt-6.1-sol"],
        context_tokens: 272_000,
        catalogue_section: CatalogueSection::Vendor("openai"),
        prefers_local: false,
        ..COMPATIBLE
    },
    Preset {
        names: &["gemini"],
        dialect: Dialect::Gemini,
        base_url: Some("https://generativelanguage.googleapis.com/v1beta/openai"),
        address_variables: &[("GOOGLE_GEMINI_BASE_URL", "/v1beta/openai")],
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        models: &["gemini-flash-latest"],
        context_tokens: 1_000_000,
        catalogue_section: CatalogueSection::Vendor("google"),
        prefers_local: false,
        ..COMPATIBLE
    },
    Preset {
        names: &["deepseek"],
        dialect: Dialect::DeepSeek,
        base_url: Some("https://api.deepseek.com/v1"),
        key_variables: &["DEEPSEEK_API_KEY"],
        models: &["deepseek-flash", "deepseek-v4-pro"],
        catalogue_section: CatalogueSection::Vendor("deepseek"),
        prefers_local: false,
        ..COMPATIBLE
    },
    Preset {
        names: &["openrouter"],
        dialect: Dialect::OpenRouter,
        base_url: Some("https://openrouter.ai/api/v1"),
        key_variables: &["OPENROUTER_API_KEY"],
        models: &["openrouter/auto"],
        catalogue_section: CatalogueSection::Vendor("openrouter"),
        prefers_local: false,
        ..COMPATIBLE
    },
    Preset {
        names: &["groq"],
        dialect: Dialect::Groq,
        base_url: Some("https://api.groq.com/openai/v1"),
        address_variables: &[("GROQ_BASE_URL", "/openai/v1")],
        key_variables: &["GROQ_API_KEY"],
        models: &["openai/gpt-oss-120b"],
        catalogue_section: CatalogueSection::Vendor("groq"),
        ..COMPATIBLE
    },
    Preset {
        names: &["mistral"],
        dialect: Dialect::Mistral,
        base_url: Some("https://api.mistral.ai/v1"),
        key_variables: &["MISTRAL_API_KEY"],
        models: &["mistral-medium-latest", "mistral-large-4"],
        catalogue_section: CatalogueSection::Vendor("mistral"),
        ..COMPATIBLE
    },
    Preset {
        names: &["xai", "grok"],
        dialect: Dialect::Xai,
        base_url: Some("https://api.x.ai/v1"),
        key_variables: &["XAI_API_KEY"],
        models: &["grok-4.7", "grok-4.3"],
        context_tokens: 200_000,
        catalogue_section: CatalogueSection::Vendor("x-ai"),
        ..COMPATIBLE
    },
    Preset {
        names: &["azure"],
        wire: Wire::Responses,
        dialect: Dialect::Azure,
        address_variables: &[("AZURE_OPENAI_ENDPOINT", "")],
        key_variables: &["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"],
        models: &["gpt-5.4"],
        context_tokens: 272_000,
        catalogue_section: CatalogueSection::Vendor("azure"),
        ..COMPATIBLE
    },
    Preset {
        names: &["qwen", "dashscope", "alibaba"],
        dialect: Dialect::Qwen,
        base_url: Some("https://dashscope-intl.aliyuncs.com/compatible-mode/v1"),
        address_variables: &[("DASHSCOPE_API_BASE", "")],
        key_variables: &["DASHSCOPE_API_KEY"],
        models: &["qwen3.7-plus"],
        catalogue_section: CatalogueSection::Resold("qwen"),
        ..COMPATIBLE
    },
    Preset {
        names: &["kimi", "moonshot", "moonshotai"],
        dialect: Dialect::Kimi,
        base_url: Some("https://api.moonshot.ai/v1"),
        address_variables: &[("MOONSHOT_API_BASE", ""), ("MOONSHOTAI_BASE_URL", "")],
        key_variables: &["MOONSHOT_API_KEY", "MOONSHOTAI_API_KEY"],
        models: &["kimi-k2.7-code", "kimi-k3"],
        context_tokens: 200_000,
        catalogue_section: CatalogueSection::Vendor("moonshotai"),
        ..COMPATIBLE
    },
    Preset {
        names: &["glm", "zai"],
        dialect: Dialect::Glm,
        base_url: Some("https://api.z.ai/api/paas/v4"),
        address_variables: &[("ZAI_BASE_URL", "")],
        key_variables: &["ZAI_API_KEY"],
        models: &["glm-5.3", "glm-5.3-flash"],
        catalogue_section: CatalogueSection::Vendor("zai"),
        ..COMPATIBLE
    },
    Preset {
        names: &["ollama"],
        wire: Wire::Ollama,
        base_url: Some("http://127.0.0.1:11434"),
        key_variables: &["OLLAMA_API_KEY"],
        context_tokens: 32_768,
        catalogue_section: CatalogueSection::None,
        ..COMPATIBLE
    },
    COMPATIBLE,
];

pub fn named(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}
