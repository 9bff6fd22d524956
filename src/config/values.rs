//! Reads a setting's value as the type that its key wants.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::{RuleText, Setting};

impl Setting {
    fn expected(&self, what: &str) -> String {
        format!("expected {what}, found {}", self.value)
    }

    pub(super) fn text(&self) -> Result<String> {
        self.value.as_str().map(str::to_owned).with_context(|| self.expected("a string"))
    }

    pub(super) fn flag(&self) -> Result<bool> {
        self.value.as_bool().with_context(|| self.expected("true or false"))
    }

    pub(super) fn number(&self) -> Result<f64> {
        self.value
            .as_f64()
            .filter(|number| *number >= 0.0)
            .with_context(|| self.expected("a number of 0 or more"))
    }

    pub(super) fn at_least(&self, least: u64) -> Result<u64> {
        let number = self.value.as_u64().filter(|number| *number >= least);
        number.with_context(|| self.expected(&format!("a whole number of {least} or more")))
    }

    pub(super) fn port(&self) -> Result<u16> {
        let port = self.value.as_u64().and_then(|number| u16::try_from(number).ok());
        port.filter(|port| *port > 0).with_context(|| self.expected("a port from 1 to 65535"))
    }

    pub(super) fn seconds(&self) -> Result<Duration> {
        let seconds = self.value.as_f64().filter(|seconds| *seconds > 0.0 && *seconds < 1e7);
        seconds
            .map(Duration::from_secs_f64)
            .with_context(|| self.expected("a number of seconds above 0"))
    }

    pub(super) fn list(&self) -> Result<Vec<String>> {
        let items = match &self.value {
            Value::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let texts =
            items.iter().map(|item| item.as_str().map(str::to_owned)).collect::<Option<_>>();
        texts.with_context(|| self.expected("a list of strings"))
    }

    pub(super) fn rules(&self) -> Result<Vec<RuleText>> {
        let origin = |at: usize| self.item_origins.get(at).unwrap_or(&self.origin).clone();
        Ok(self
            .list()?
            .into_iter()
            .enumerate()
            .map(|(at, text)| RuleText {
                text,
                origin: origin(at),
                levels_up: self.levels_up,
                is_foreign: false,
            })
            .collect())
    }

    /// Converts a path in this setting to one that is relative to the workspace root.
    pub(super) fn path_from_root(&self, path: &str) -> String {
        let up = if path.starts_with(['/', '~', '$']) { 0 } else { self.levels_up };
        "../".repeat(up) + path
    }

    pub(super) fn text_table(&self) -> Result<BTreeMap<String, String>> {
        let text = |(name, value): (&String, &Value)| match value {
            Value::String(text) => Ok((name.clone(), text.clone())),
            Value::Number(_) | Value::Bool(_) => Ok((name.clone(), value.to_string())),
            _ => bail!("expected a string for `{name}`"),
        };
        self.fields()?.iter().map(text).collect()
    }

    /// A table, or the same as JSON text.
    pub(super) fn input_schema(&self) -> Result<Value> {
        let mut schema = match &self.value {
            Value::String(text) => serde_json::from_str(text).context("expected a JSON Schema")?,
            _ => self.fields()?,
        };
        ensure!(
            schema.entry("type").or_insert("object".into()) == "object",
            "its `type` must be `object`"
        );
        ensure!(
            schema.entry("properties").or_insert(json!({})).is_object(),
            "its `properties` must be a table"
        );
        Ok(Value::Object(schema))
    }

    pub(super) fn fields(&self) -> Result<Map<String, Value>> {
        match &self.value {
            Value::Object(fields) => Ok(fields.clone()),
            // Lua sends an empty table as an empty list.
            Value::Array(items) if items.is_empty() => Ok(Map::new()),
            _ => bail!("expected a table of names and values"),
        }
    }
}
