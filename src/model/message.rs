//! A chat's history, in no vendor's format. Transcripts hold these, so fields are only ever added.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::wire::ToolList;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "camelCase")]
pub enum Message {
    User(Content),
    Assistant(Assistant),
    Tool(ToolResult),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, images: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub media_type: String,
    /// Base64.
    pub data: String,
}

impl Image {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.data)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Opaque>,
}

impl Assistant {
    pub fn opaque_for(&self, model_id: &str) -> Option<&Value> {
        self.opaque.as_ref().filter(|opaque| opaque.model == model_id).map(|opaque| &opaque.data)
    }
}

/// Signed or encrypted reasoning, which goes back unchanged, and only to the model that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opaque {
    pub model: String,
    pub data: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always an object, because some servers fail when invalid arguments are replayed.
    pub input: Value,
    /// Why the arguments could not be read. Such a call must not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub call_id: String,
    pub tool: String,
    #[serde(flatten)]
    pub content: Content,
    pub is_error: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// What every request of a chat starts with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    pub system: String,
    pub tools: ToolList,
}

pub struct Request<'a> {
    /// A key for the provider's prompt cache, which is the same for requests that share a prefix.
    pub cache_key: &'a str,
    pub prefix: &'a Prefix,
    pub messages: &'a [Message],
}

/// Estimates on the high side, at three bytes a token, which holds for code and for Chinese.
pub fn estimate_tokens(text: &str) -> u64 {
    text.len() as u64 / 3 + 4
}

impl Message {
    pub fn estimated_tokens(&self) -> u64 {
        const IMAGE_TOKENS: u64 = 1600;
        match self {
            Message::User(content) | Message::Tool(ToolResult { content, .. }) => {
                estimate_tokens(&content.text) + IMAGE_TOKENS * content.images.len() as u64
            }
            Message::Assistant(assistant) => {
                let calls = assistant
                    .calls
                    .iter()
                    .map(|call| estimate_tokens(&call.input.to_string()) + 10);
                estimate_tokens(&assistant.text) + calls.sum::<u64>()
            }
        }
    }
}

impl Prefix {
    pub fn estimated_tokens(&self) -> u64 {
        let tools = self.tools.iter().map(|tool| {
            estimate_tokens(&tool.description) + estimate_tokens(&tool.schema.to_string())
        });
        estimate_tokens(&self.system) + tools.sum::<u64>()
    }
}
