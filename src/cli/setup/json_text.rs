//! Additions to a JSON file, which keep its comments and layout and can be taken out again.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const BOM: &str = "\u{feff}";

/// A value under a key, or an item of the list there.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Addition {
    pub path: Vec<String>,
    pub value: Value,
    pub is_item: bool,
}

pub struct JsonText {
    name: String,
    has_bom: bool,
    root: CstRootNode,
    top: CstObject,
}

impl Addition {
    pub fn entry(path: &[&str], value: Value) -> Self {
        Self { path: path.iter().map(|key| (*key).to_owned()).collect(), value, is_item: false }
    }

    pub fn item(path: &[&str], value: &str) -> Self {
        Self { is_item: true, ..Self::entry(path, value.into()) }
    }
}

impl JsonText {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let name = path.display().to_string();
        let root = CstRootNode::parse(text.trim_start_matches(BOM), &Default::default())
            .map_err(|error| anyhow!("{name}:{}: {}", error.line_display(), error.kind()))?;
        let top = root.object_value_or_create().with_context(|| format!("{name} is no object"))?;
        Ok(Self { name, has_bom: text.starts_with(BOM), root, top })
    }

    pub fn full_text(&self) -> String {
        format!("{}{}", if self.has_bom { BOM } else { "" }, self.root)
    }

    pub fn get(&self, path: &[String]) -> Option<Value> {
        self.node(path)?.to_serde_value()
    }

    /// Returns what it added, each object and list that it had to make included. A value that is
    /// there already stays.
    pub fn add(&self, addition: &Addition) -> Result<Vec<Addition>> {
        let Addition { path, value, is_item } = addition;
        let (mut added, mut object) = (Vec::new(), self.top.clone());
        let misfit = |depth: usize, kind: &str| {
            format!("{}: `{}` is not {kind}", self.name, path[..=depth].join("."))
        };
        for (depth, key) in path.iter().enumerate() {
            let is_last = depth + 1 == path.len();
            if object.get(key).is_none() {
                let value = match (is_last, is_item) {
                    (false, _) => Value::Object(Default::default()),
                    (true, true) => Value::Array(Vec::new()),
                    (true, false) => value.clone(),
                };
                object.append(key, input(&value));
                added.push(Addition { path: path[..=depth].to_vec(), value, is_item: false });
            }
            if !is_last {
                object = object.object_value(key).with_context(|| misfit(depth, "an object"))?;
            } else if *is_item {
                let list = object.array_value(key).with_context(|| misfit(depth, "a list"))?;
                if !list.elements().iter().any(|item| holds(item, value)) {
                    list.append(input(value));
                    added.push(addition.clone());
                }
            }
        }
        Ok(added)
    }

    /// Removes an addition, unless the user has changed it since.
    pub fn remove(&self, Addition { path, value, is_item }: &Addition) {
        let Some(node) = self.node(path) else { return };
        if *is_item {
            let items = node.as_array().map(|list| list.elements()).unwrap_or_default();
            items.into_iter().filter(|item| holds(item, value)).for_each(CstNode::remove);
        } else if let Some(entry) = node.parent().filter(|_| holds(&node, value)) {
            entry.remove();
        }
    }

    fn node(&self, path: &[String]) -> Option<CstNode> {
        let top = self.root.value()?;
        path.iter().try_fold(top, |node, key| node.as_object()?.get(key)?.value())
    }
}

fn holds(node: &CstNode, value: &Value) -> bool {
    node.to_serde_value().as_ref() == Some(value)
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
