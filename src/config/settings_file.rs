//! The user's own settings file, for someone who has none yet.

use std::path::PathBuf;

use anyhow::{Context, Result};
use toml_edit::DocumentMut;

use super::dirs;

const TEMPLATE: &str = r#"# bufmate's settings. Take the # off the lines of one model, and save. No restart is needed.

# A hosted model: anthropic, openai, gemini, deepseek or openrouter.
# The command prints your key. A password manager keeps it safer than a file does.
# model = "anthropic/claude-sonnet-5-5"
# api_key_command = "cat ~/.config/bufmate/key"

# A local model. Ollama, llama.cpp and LM Studio are also found without this, on their usual ports.
# model = "ollama/qwen3-coder:30b"

# Any server with OpenAI's API.
# model = "compatible/NAME"
# base_url = "http://127.0.0.1:8000/v1"
"#;

/// Returns the file's path, after creating it with examples if it is missing.
pub fn ensure() -> Result<PathBuf> {
    let path = dirs::user_file();
    if path.symlink_metadata().is_err() {
        dirs::write_private(&path, TEMPLATE.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}

/// Whether the file sets `mode`. An unreadable file counts as setting it, so that setup leaves it
/// alone.
pub fn has_mode() -> bool {
    let text = super::read_text(&dirs::user_file()).map(Option::unwrap_or_default);
    !text.is_ok_and(|text| text.parse::<DocumentMut>().is_ok_and(|it| !it.contains_key("mode")))
}

/// Adds the setting to a file that lacks it, and keeps all else as it is.
pub fn add_mode(mode: &str) -> Result<PathBuf> {
    let path = ensure()?;
    let text = super::read_text(&path)?.unwrap_or_default();
    let real = path.canonicalize()?;
    let ending = crate::text::endings::newline_of(&text);
    dirs::write_private(&real, format!("mode = \"{mode}\"{ending}{text}").as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
