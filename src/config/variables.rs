//! `${…}` in a setting, in the forms that Claude Code, VS Code and Cursor use.

use anyhow::{Result, bail};

use super::secrets;

const SECRET_WORDS: &[&str] = &["TOKEN", "KEY", "SECRET", "PASSWORD"];

/// `predefined` gives the value of a name that is no variable of the environment.
pub fn expand(text: &str, predefined: impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        expanded.extend([before, &value_of(inside, &predefined)?]);
        rest = after;
    }
    Ok(expanded + rest)
}

fn value_of(written: &str, predefined: impl Fn(&str) -> Option<String>) -> Result<String> {
    let (name, default) = match written.split_once(":-") {
        Some((name, default)) => (name, Some(default)),
        None => (written, None),
    };
    let name = name.trim_start_matches("env:");
    let value = std::env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
    value.iter().for_each(|value| remember_if_secret(name, value));
    match value.or_else(|| predefined(name)).or(default.map(str::to_owned)) {
        Some(value) => Ok(value),
        None if name.contains(':') => bail!(
            "its settings use `${{{name}}}`, which only VS Code can fill in; \
                 write `${{env:NAME}}` instead, and set that variable"
        ),
        None => bail!("set the variable {name}, which its settings use"),
    }
}

/// Keeps the value out of logs and transcripts if its name says that it is a secret.
pub fn remember_if_secret(name: &str, value: &str) {
    if SECRET_WORDS.iter().any(|word| name.to_uppercase().ends_with(word)) {
        secrets::remember(value);
    }
}
