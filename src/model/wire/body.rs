//! A request's JSON, as one model's server accepts it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::tool_list::ToolStyle;
use super::{Format, chat, messages, ollama, responses};
use crate::model::presets::Dialect;
use crate::model::{Model, Request, tuning};

#[derive(Serialize)]
pub struct Body {
    /// Everything but our tools.
    #[serde(flatten)]
    pub fields: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Arc<RawValue>>,
}

impl Body {
    /// The provider's own fields go on top of ours.
    pub fn new(format: Format, model: &Model, request: &Request) -> Self {
        let mut quirks = model.quirks.lock().clone();
        quirks.needs_strict_order |= model.provider.dialect() == Dialect::Mistral;
        let messages = quirks.messages(&request.prefix.system, request.messages);
        let request = &Request { messages: &messages, ..*request };
        let mut fields = match format {
            Format::Chat => chat::body(model, request, &quirks),
            Format::Messages => messages::body(model, request),
            Format::Responses => responses::body(model, request),
            Format::Ollama => ollama::body(model, request, &quirks),
        };
        merge(&mut fields, tuning::fields(model, format));
        if let Some(fields) = fields.as_object_mut() {
            fields.retain(|_, value| {
                !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
            });
        }
        quirks.remove_refused_fields(&mut fields);
        merge(&mut fields, model.provider.own.body.clone().into());
        let tools = &request.prefix.tools;
        let style = ToolStyle { format, marks_cache: !quirks.refuses_cache_markers() };
        let tools = (!tools.is_empty() && fields.get("tools").is_none()).then(|| tools.json(style));
        Self { fields, tools }
    }

    pub fn has_tools(&self) -> bool {
        self.tools.is_some() || self.fields["tools"][0].is_object()
    }
}

/// Merges objects recursively. Any other value of `theirs` replaces ours.
fn merge(ours: &mut Value, theirs: Value) {
    match (ours, theirs) {
        (Value::Object(ours), Value::Object(theirs)) => {
            theirs
                .into_iter()
                .for_each(|(name, value)| merge(ours.entry(name).or_insert(Value::Null), value));
        }
        (ours, theirs) => *ours = theirs,
    }
}
