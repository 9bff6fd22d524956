//! A reply, put together from the pieces of a stream.

use serde_json::{Value, json};

use super::reply_text::{self, ThinkingSplitter};
use super::{Assistant, Opaque, Stop, ToolCall};
use crate::host::Usage;
use crate::text::display::clip;

/// A reply is checked for a loop each time that it has grown by this much.
const LOOP_CHECK_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
}

#[derive(Debug)]
pub struct Reply {
    pub message: Assistant,
    pub reasoning: String,
    pub stop: Stop,
    pub usage: Usage,
    /// It ends inside a `<think>` tag.
    pub has_open_thought: bool,
}

#[derive(Default)]
pub struct PartialReply {
    text: String,
    tags: ThinkingSplitter,
    /// How long the text and the reasoning were at the last check for a loop.
    checked: usize,
    /// The model's refusal, in formats that send it apart from the text.
    pub refusal: String,
    pub reasoning: String,
    /// The pieces that have not been shown to the user yet.
    pub deltas: Vec<Delta>,
    pub calls: Vec<PartialCall>,
    pub opaque: Option<Value>,
    pub usage: Usage,
    /// Set once the server has said why it stopped.
    pub stop: Option<Stop>,
    /// Whether the stream's final event has arrived.
    pub ended: bool,
}

#[derive(Default)]
pub struct PartialCall {
    pub id: String,
    pub index: Option<u64>,
    pub name: String,
    pub arguments: String,
}

impl PartialReply {
    pub fn text(&mut self, text: &Value) {
        if let Some(text) = text.as_str() {
            let parts = self.tags.split(text);
            self.add(parts);
        }
    }

    pub fn has_text(&self) -> bool {
        !self.text.is_empty() || self.tags.has_begun()
    }

    pub fn reasoning(&mut self, text: &Value) {
        self.add((text.as_str().unwrap_or_default().to_owned(), String::new()));
    }

    /// Releases the text that was held back in case it started a tag.
    pub fn flush(&mut self) {
        let parts = self.tags.rest();
        self.add(parts);
    }

    fn add(&mut self, (reasoning, text): (String, String)) {
        self.reasoning += &reasoning;
        self.text += &text;
        self.deltas.extend((!reasoning.is_empty()).then_some(Delta::Reasoning(reasoning)));
        self.deltas.extend((!text.is_empty()).then_some(Delta::Text(text)));
        let length = self.text.len() + self.reasoning.len();
        if length >= self.checked + LOOP_CHECK_BYTES {
            self.checked = length;
            for part in [&mut self.text, &mut self.reasoning] {
                if let Some(start) = reply_text::start_of_loop(part) {
                    // Cut off the repetition, or the history would lead the model into the same
                    // loop.
                    part.truncate(start);
                    (self.stop, self.ended) = (Some(Stop::Looping), true);
                }
            }
        }
    }

    /// The position of the call that a fragment belongs to. A new id starts a call; otherwise the
    /// index decides; otherwise it is the last call. Servers omit and repeat both.
    pub fn call(&mut self, id: Option<&str>, index: Option<u64>, name: Option<&str>) -> usize {
        let (id, name) = (id.unwrap_or_default(), name.unwrap_or_default());
        let known = match index {
            _ if !id.is_empty() => self
                .calls
                .iter()
                .rposition(|call| call.id == id && (index.is_none() || call.index == index)),
            Some(_) => self.calls.iter().rposition(|call| call.index == index),
            None => self.calls.len().checked_sub(1),
        };
        // Some servers send complete calls with no id or index. A name after a complete call then
        // starts a new one.
        let is_whole = |call: &PartialCall| {
            !call.name.is_empty() && serde_json::from_str::<Value>(&call.arguments).is_ok()
        };
        let known =
            known.filter(|at| name.is_empty() || !id.is_empty() || !is_whole(&self.calls[*at]));
        let known = known.or_else(|| {
            self.calls.len().checked_sub(1).filter(|_| id.is_empty() && name.is_empty())
        });
        let at = known.unwrap_or_else(|| {
            self.calls.push(PartialCall { id: id.to_owned(), index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        if !name.is_empty() {
            name.clone_into(&mut self.calls[at].name);
        }
        at
    }

    /// Adds a fragment of JSON text, or a whole object.
    pub fn arguments(&mut self, at: usize, arguments: &Value) {
        match arguments {
            Value::Null => {}
            Value::String(fragment) => self.calls[at].arguments.push_str(fragment),
            whole => self.calls[at].arguments = whole.to_string(),
        }
    }

    /// Whether it ends in the middle of its thinking or of a call, which no stop reason has explained.
    pub fn is_cut_short(&self) -> bool {
        let is_partial = |call: &PartialCall| {
            serde_json::from_str::<Value>(&call.arguments).is_err_and(|it| it.is_eof())
                && !call.arguments.trim().is_empty()
        };
        self.tags.is_thinking() && self.calls.is_empty() || self.calls.iter().any(is_partial)
    }

    pub fn finish(mut self, model_id: &str) -> Reply {
        let has_open_thought = self.tags.is_thinking() && self.calls.is_empty();
        let stop = match self.stop.unwrap_or_default() {
            _ if !self.refusal.is_empty() => Stop::refused(&self.refusal),
            stop => stop,
        };
        if stop == Stop::Looping {
            (self.calls, self.opaque) = (Vec::new(), None);
        }
        let mut calls: Vec<ToolCall> = Vec::new();
        for call in self.calls {
            let usable = !call.id.is_empty() && calls.iter().all(|other| other.id != call.id);
            let (input, malformed) = match parse_arguments(&call.arguments, &stop) {
                Ok(input) => (input, None),
                Err(reason) => (json!({}), Some(reason)),
            };
            let id = if usable { call.id } else { ToolCall::new_id() };
            let name = if call.name.is_empty() { "unnamed".to_owned() } else { call.name };
            calls.push(ToolCall { id, name, input, malformed });
        }
        let opaque = self.opaque.map(|data| Opaque { model: model_id.to_owned(), data });
        Reply {
            has_open_thought,
            message: Assistant { text: self.text, calls, opaque },
            reasoning: self.reasoning,
            stop,
            usage: self.usage,
        }
    }
}

impl ToolCall {
    pub fn new_id() -> String {
        format!("call_{:012x}", fastrand::u64(..1 << 48))
    }
}

fn parse_arguments(text: &str, stop: &Stop) -> Result<Value, String> {
    let parsed = match serde_json::from_str(text) {
        // Some models encode the object twice.
        Ok(Value::String(inner)) => serde_json::from_str(&inner),
        parsed => parsed,
    };
    match parsed {
        Ok(object @ Value::Object(_)) => Ok(object),
        Err(_) if *stop == Stop::Length => {
            Err("the reply was cut off at the output limit; send a smaller call".to_owned())
        }
        Ok(Value::Null) => Ok(json!({})),
        Err(_) if text.trim().is_empty() => Ok(json!({})),
        Ok(_) => Err(format!("the arguments are not a JSON object: {}", clip(text, 200))),
        Err(error) => {
            Err(format!("the arguments are not valid JSON ({error}): {}", clip(text, 200)))
        }
    }
}
