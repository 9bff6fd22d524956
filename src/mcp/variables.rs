//! `${VAR}` and `${VAR:-default}` in a server's settings.

use anyhow::{Context, Result};

use crate::config::secrets;

const SECRET_WORDS: &[&str] = &["TOKEN", "KEY", "SECRET", "PASSWORD"];

pub fn expand(text: &str) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inside, after)) = opened.split_once('}')
    {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let name = name.trim_start_matches("env:");
        let value = std::env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        if SECRET_WORDS.iter().any(|word| name.to_uppercase().ends_with(word)) {
            value.iter().for_each(|value| secrets::remember(value));
        }
        let value = value.as_deref().or(default);
        expanded.extend([
            before,
            value.with_context(|| format!("set the variable {name}, which its settings use"))?,
        ]);
        rest = after;
    }
    Ok(expanded + rest)
}
