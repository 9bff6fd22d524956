//! The user's own settings file, for someone who has none yet.

use std::path::PathBuf;

use anyhow::{Context, Result};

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

/// Its path. If it is missing, it is created with examples.
pub fn ensure() -> Result<PathBuf> {
    let path = dirs::user_file();
    if path.symlink_metadata().is_err() {
        dirs::write_private(&path, TEMPLATE.as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(path)
}
