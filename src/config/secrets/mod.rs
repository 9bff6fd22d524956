//! Keeps keys out of transcripts, logs and the environment of commands.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use parking_lot::RwLock;
use regex::Regex;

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

const MASK: &str = "[redacted]";
/// Shorter keys are placeholders such as `ollama`, and masking them would mangle ordinary text.
const MIN_KEY_LENGTH: usize = 10;

static KNOWN_KEYS: LazyLock<RwLock<Vec<String>>> = LazyLock::new(|| {
    let keys = KEY_VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
    RwLock::new(
        keys.map(|key| key.trim().to_owned()).filter(|key| key.len() >= MIN_KEY_LENGTH).collect(),
    )
});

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
    let mut known = KNOWN_KEYS.write();
    if key.len() >= MIN_KEY_LENGTH && !known.iter().any(|other| other == key) {
        known.push(key.to_owned());
    }
}

/// Masks the keys that bufmate itself holds.
pub fn mask_keys(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for key in KNOWN_KEYS.read().iter() {
        if text.contains(key.as_str()) {
            text = Cow::Owned(text.replace(key.as_str(), MASK));
        }
    }
    text
}

/// Also masks whatever looks like a credential. For logs, where masking too much does no harm.
pub fn mask_credentials(text: &str) -> String {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let value = r#"(?:"[^"]*"|'[^']*'|[^ \t\n"'&;]+)"#;
        let name = "(?:secret|token|passw(?:or)?d|api[_-]?key|access[_-]?key|credential|signature)";
        let patterns = [
            format!(r#"(?P<a>(?i-u:{name}[a-z0-9_]*)["']?[ ]*[=:][ ]*){value}"#),
            format!(
                r"(?P<b>(?i-u:--[a-z-]*{name}[ ]+|bearer[ ]+|authorization:[ ]*basic[ ]+|[?&]key=)){value}"
            ),
            r"(?P<c>://[^/:@ ]*:)[^/@ ]+(?P<e>@)".to_owned(),
            r#"(?P<d> (?:-u|--user)[ ]+["']?[^: ]+:)[^ "']+"#.to_owned(),
            r"(?-u:\b)(?:sk-|gh[pousr]_|github_pat_|xox[abp]-|AKIA|AIza|glpat-)[A-Za-z0-9_-]{12,}"
                .to_owned(),
        ];
        Regex::new(&patterns.join("|")).expect("the pattern is a constant")
    });
    let text = mask_keys(text);
    // Most targets are plain paths and commands, which need not pay for compiling the pattern.
    let lower = text.to_lowercase();
    let hints = [
        "secret",
        "token",
        "passw",
        "key",
        "credential",
        "signature",
        "bearer",
        "basic",
        " -u",
        "--user",
    ];
    let prefixes = [
        "sk-",
        "ghp_",
        "gho_",
        "ghu_",
        "ghs_",
        "ghr_",
        "github_pat_",
        "xox",
        "akia",
        "aiza",
        "glpat-",
    ];
    let may_hold_login = lower.contains("://") && lower.contains('@');
    if !may_hold_login && !hints.iter().chain(&prefixes).any(|hint| lower.contains(hint)) {
        return text.into_owned();
    }
    PATTERN.replace_all(&text, format!("${{a}}${{b}}${{c}}${{d}}{MASK}${{e}}")).into_owned()
}

/// Folders and files below the home folder that hold credentials.
pub const CREDENTIAL_PLACES: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".docker",
    ".password-store",
    ".config/gcloud",
    ".config/gh",
    ".local/share/keyrings",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
];
