//! Where a provider's key comes from.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::config::{dirs, secrets};
use crate::process::Launch;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// The key that each command printed. A command runs once for each process, because a password
/// manager may ask the user every time.
static PRINTED: tokio::sync::Mutex<BTreeMap<String, String>> =
    tokio::sync::Mutex::const_new(BTreeMap::new());

#[derive(Clone)]
pub enum KeySource {
    Variable(String),
    Command(String),
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl KeySource {
    pub async fn key(&self) -> Result<String> {
        match self {
            Self::Variable(name) => variable(name).with_context(|| format!("{name} is not set")),
            Self::Command(command) => printed_by(command, None).await,
        }
    }

    /// Runs the key command again, in case its token has expired. Returns the key if it differs
    /// from the `refused` one.
    pub async fn renewed(&self, refused: &str) -> Result<Option<String>> {
        let Self::Command(command) = self else { return Ok(None) };
        Ok(Some(printed_by(command, Some(refused)).await?).filter(|key| key != refused))
    }

    /// The variable or setting, as a message names it.
    pub fn name(&self) -> &str {
        match self {
            Self::Variable(name) => name,
            Self::Command(_) => "`api_key_command`",
        }
    }
}

async fn printed_by(command: &str, refused: Option<&str>) -> Result<String> {
    let mut keys = PRINTED.lock().await;
    if let Some(key) = keys.get(command).filter(|key| Some(key.as_str()) != refused) {
        return Ok(key.clone());
    }
    let environment = Vec::from_iter(crate::process::login_path::variable().await);
    let launch = Launch { environment, ..Launch::shell(command, &dirs::home()) };
    let printed = launch.stdout(COMMAND_TIMEOUT).await.context("`api_key_command` failed")?;
    let key =
        String::from_utf8_lossy(&printed).lines().next().unwrap_or_default().trim().to_owned();
    ensure!(!key.is_empty(), "`api_key_command` printed no key");
    secrets::remember(&key);
    keys.insert(command.to_owned(), key.clone());
    Ok(key)
}
