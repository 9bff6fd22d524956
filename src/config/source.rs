//! Turns each source of settings into the same flat entries.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use toml_edit::{Document, Item, TableLike};

use crate::text::{charset, position::line_of};

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Setting {
    pub path: Vec<String>,
    pub value: Value,
    /// Where it was set: `file:line`, an environment variable or a flag.
    pub origin: String,
    /// The origin of each item of a list, if that is known.
    pub item_origins: Vec<String>,
    /// How many folders above the workspace root its settings file is. Its relative paths and
    /// commands start there.
    pub levels_up: usize,
}

impl Setting {
    pub fn new(key: &str, value: impl Into<Value>, origin: &str) -> Self {
        Self {
            path: key.split('.').map(str::to_owned).collect(),
            value: value.into(),
            origin: origin.to_owned(),
            item_origins: Vec::new(),
            levels_up: 0,
        }
    }
}

/// A small file that a person wrote, in any usual encoding, with `\n` line endings. `None` if
/// absent.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let failure = || format!("cannot read {}", path.display());
    let metadata = match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        metadata => metadata.with_context(failure)?,
    };
    ensure!(metadata.is_file(), "{} is not a regular file", path.display());
    ensure!(metadata.len() <= MAX_FILE_BYTES, "{} is larger than 1 MiB", path.display());
    let text = charset::decode(&std::fs::read(path).with_context(failure)?);
    let text = text.with_context(|| format!("{} is not text", path.display()))?;
    Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n")))
}

/// Reads another program's TOML settings as JSON. Returns `Null` if there is no file.
pub fn read_toml(path: &Path) -> Result<Value> {
    let Some(text) = read_text(path)? else { return Ok(Value::Null) };
    let document =
        Document::parse(text).with_context(|| format!("{} is not valid", path.display()))?;
    Ok(item_to_json(document.as_item()))
}

pub fn file(path: &Path) -> Result<Vec<Setting>> {
    read_text(path)?.map_or(Ok(Vec::new()), |text| toml(&text, path))
}

pub fn toml(text: &str, path: &Path) -> Result<Vec<Setting>> {
    let origin = |span: Option<std::ops::Range<usize>>| {
        format!(
            "{}:{}",
            path.display(),
            span.map_or(0, |span| line_of(text, span.start.min(text.len()))) + 1
        )
    };
    let document = Document::parse(text)
        .map_err(|error| anyhow!("{}: {}", origin(error.span()), error.message()))?;
    let mut entries = Vec::new();
    let mut tables: Vec<(Vec<String>, &dyn TableLike)> = vec![(Vec::new(), document.as_table())];
    while let Some((prefix, table)) = tables.pop() {
        for (key, item) in table.iter() {
            let path = [&prefix[..], &[key.to_owned()]].concat();
            match item.as_table_like().filter(|_| !super::keys::is_known(&path)) {
                Some(inner) => tables.push((path, inner)),
                None => {
                    let item_origins = item
                        .as_array()
                        .into_iter()
                        .flatten()
                        .map(|value| origin(value.span()))
                        .collect();
                    let origin = origin(table.key(key).and_then(|key| key.span()));
                    entries.push(Setting {
                        path,
                        value: item_to_json(item),
                        origin,
                        item_origins,
                        levels_up: 0,
                    });
                }
            }
        }
    }
    Ok(entries)
}

pub fn item_to_json(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key.to_owned(), item_to_json(item))).collect();
    }
    if let Some(tables) = item.as_array_of_tables() {
        return tables.iter().map(|table| item_to_json(&Item::Table(table.clone()))).collect();
    }
    if let Some(array) = item.as_array() {
        return array.iter().map(|value| item_to_json(&Item::Value(value.clone()))).collect();
    }
    (item.as_str().map(Value::from))
        .or(item.as_integer().map(Value::from))
        .or(item.as_float().map(Value::from))
        .or(item.as_bool().map(Value::from))
        .unwrap_or_else(|| item.to_string().trim().into())
}

pub fn json(settings: &Value, origin: &str) -> Result<Vec<Setting>> {
    fn flatten(path: Vec<String>, value: &Value, origin: &str, entries: &mut Vec<Setting>) {
        match value {
            Value::Null => {}
            Value::Object(fields) if !super::keys::is_known(&path) => {
                for (key, value) in fields {
                    flatten(
                        [&path[..], std::slice::from_ref(key)].concat(),
                        value,
                        origin,
                        entries,
                    );
                }
            }
            // Lua sends an empty table as an empty list.
            Value::Array(items) if items.is_empty() && !super::keys::is_known(&path) => {}
            _ => entries.push(Setting { path, ..Setting::new("", value.clone(), origin) }),
        }
    }
    let mut entries = Vec::new();
    flatten(Vec::new(), settings, origin, &mut entries);
    if entries.iter().any(|entry| entry.path.is_empty()) {
        bail!("{origin}: expected a table of settings, found {settings}");
    }
    Ok(entries)
}

pub fn environment() -> Vec<Setting> {
    ["model", "base_url", "mode", "profile", "discovery"]
        .into_iter()
        .filter_map(|key| {
            let variable = format!("BUFMATE_{}", key.to_uppercase());
            let value = std::env::var(&variable).ok()?;
            if key == "discovery" {
                let urls: Vec<&str> =
                    value.split(',').map(str::trim).filter(|url| !url.is_empty()).collect();
                return Some(Setting::new(key, urls, &variable));
            }
            (!value.is_empty()).then(|| Setting::new(key, value, &variable))
        })
        .collect()
}
