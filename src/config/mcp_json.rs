//! Reads the `.mcp.json` that other agents use, as `mcp.NAME` settings.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::Entry;
use crate::text::position::line_of;

const FILE_NAMES: &[&str] = &[".mcp.json", ".MCP.json", ".MCP.JSON", ".Mcp.json", ".mcp.JSON"];
/// Any other field belongs to some other agent.
const SHARED_FIELDS: &[&str] = &["command", "args", "env", "cwd", "url", "headers", "enabled"];

pub fn find(root: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| root.join(name)).find(|path| path.is_file())
}

pub fn entries(text: &str, path: &Path) -> Result<Vec<Entry>> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let file: Value = serde_json::from_str(text)
        .map_err(|error| anyhow!("{}:{}: {error}", path.display(), error.line()))?;
    // serde_json keeps no positions, so each key is looked for after its parent's.
    let origin = |keys: &[&String]| {
        let after = |from: usize, key: &&String| {
            from + text[from..].find(&format!("\"{key}\"")).unwrap_or(0)
        };
        format!("{}:{}", path.display(), line_of(text, keys.iter().fold(0, after)) + 1)
    };
    let expected = || format!(r#"{}: expected {{"mcpServers": {{"NAME": {{…}}}}}}"#, origin(&[]));
    let top = file.as_object().with_context(expected)?;
    let is_list = |key: &str| {
        ["mcpservers", "servers"].contains(&key.replace(['_', '-'], "").to_lowercase().as_str())
    };
    let Some((list, servers)) = top.iter().find(|(key, _)| is_list(key)) else {
        ensure!(top.is_empty(), expected());
        return Ok(Vec::new());
    };

    let mut entries = Vec::new();
    for (name, server) in servers.as_object().with_context(expected)? {
        let first = entries.len();
        for (field, value) in
            server.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            let Some((key, value)) = setting(&field.to_lowercase(), value) else { continue };
            let path = vec!["mcp".to_owned(), name.clone(), key.to_owned()];
            entries.push(Entry { path, ..Entry::new("", value, &origin(&[list, name, field])) });
        }
        ensure!(
            entries[first..]
                .iter()
                .filter(|entry| ["command", "url"].contains(&entry.path[2].as_str()))
                .count()
                == 1,
            "{}: the MCP server `{name}` needs either a `command` or a `url`",
            origin(&[list, name])
        );
    }
    Ok(entries)
}

fn setting(field: &str, value: &Value) -> Option<(&'static str, Value)> {
    match (field, value.as_f64()) {
        ("disabled", _) => {
            Some(("enabled", value.as_bool().map_or(value.clone(), |disabled| (!disabled).into())))
        }
        // Some agents count it in seconds, and some in milliseconds.
        ("timeout", Some(milliseconds)) if milliseconds >= 1000.0 => {
            Some(("timeout", (milliseconds / 1000.0).into()))
        }
        ("timeout", _) => Some(("timeout", value.clone())),
        _ => SHARED_FIELDS
            .iter()
            .find(|shared| **shared == field)
            .map(|shared| (*shared, value.clone())),
    }
}
