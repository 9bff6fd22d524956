//! The tools that a chat offers. Every step sends the same ones, so their JSON is kept.

use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Format, chat, messages, responses};
use crate::model::ToolDefinition;

/// All that the JSON of a tool list depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ToolStyle {
    pub format: Format,
    pub marks_cache: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ToolList {
    definitions: Vec<ToolDefinition>,
    #[serde(skip)]
    last_json: Arc<Mutex<Option<RenderedTools>>>,
}

#[derive(Debug)]
struct RenderedTools {
    style: ToolStyle,
    json: Arc<RawValue>,
}

impl ToolList {
    pub(super) fn json(&self, style: ToolStyle) -> Arc<RawValue> {
        let mut last = self.last_json.lock();
        last.take_if(|last| last.style != style);
        last.get_or_insert_with(|| RenderedTools { style, json: self.render(style) }).json.clone()
    }

    fn render(&self, style: ToolStyle) -> Arc<RawValue> {
        let tools: Vec<Value> = match style.format {
            Format::Chat | Format::Ollama => self.iter().map(chat::tool).collect(),
            Format::Messages => messages::tools(self, style.marks_cache),
            Format::Responses => self.iter().map(responses::tool).collect(),
        };
        to_raw_value(&tools).expect("any `Value` can be written").into()
    }
}

impl From<Vec<ToolDefinition>> for ToolList {
    fn from(definitions: Vec<ToolDefinition>) -> Self {
        Self { definitions, last_json: Arc::default() }
    }
}

impl Deref for ToolList {
    type Target = [ToolDefinition];

    fn deref(&self) -> &Self::Target {
        &self.definitions
    }
}

impl PartialEq for ToolList {
    fn eq(&self, other: &Self) -> bool {
        self.definitions == other.definitions
    }
}
