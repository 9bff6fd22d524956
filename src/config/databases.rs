//! The databases that the settings name. No message here repeats a connection string.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Setting;

#[derive(Clone, Debug)]
pub struct Databases {
    pub named: BTreeMap<String, Address>,
    pub timeout: Duration,
}

#[derive(Clone)]
pub enum Address {
    Url(String),
    /// The environment variable that holds the connection string.
    Variable(String),
}

impl Default for Databases {
    fn default() -> Self {
        Self { named: BTreeMap::new(), timeout: Duration::from_secs(10) }
    }
}

impl Databases {
    /// `entry` is a key below `databases.NAME`.
    pub(super) fn add(&mut self, entry: &Setting, address: fn(String) -> Address) -> Result<()> {
        let name = entry.path.get(1).context("the database has no name")?;
        let text = entry.value.as_str().context("expected a string")?;
        self.named.insert(name.clone(), address(text.to_owned()));
        Ok(())
    }
}

impl Address {
    pub fn connection_string(&self) -> Result<String> {
        match self {
            Address::Url(url) => Ok(url.clone()),
            // The error does not name the variable, in case the user wrote the connection string in
            // its place.
            Address::Variable(name) => std::env::var(name)
                .ok()
                .context("the variable that its `url_variable` names is not set. Set it where bufmate is started"),
        }
    }
}

impl std::fmt::Debug for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("[redacted]")
    }
}
