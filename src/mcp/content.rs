//! What servers offer and send, in our own types.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Deserialize)]
pub struct Tool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(rename = "inputSchema")]
    pub schema: Value,
}

#[derive(Deserialize)]
pub struct Prompt {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub arguments: Vec<Argument>,
}

#[derive(Deserialize)]
pub struct Argument {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub required: bool,
}

pub enum Part {
    Text(String),
    /// The image's bytes, which have not been validated yet.
    Image(Vec<u8>),
}

pub struct Reply {
    pub parts: Vec<Part>,
    pub failed: bool,
}

/// Converts between rmcp's types and ours through the protocol's JSON, which changes less often
/// than those types.
pub fn convert<T: DeserializeOwned>(theirs: impl Serialize) -> Result<T> {
    Ok(serde_json::from_value(serde_json::to_value(theirs)?)?)
}

impl Reply {
    pub(super) fn of_tool(result: &Value) -> Self {
        let blocks = items(&result["content"]);
        let mut parts: Vec<Part> = blocks.iter().map(block).collect();
        let structured = &result["structuredContent"];
        if !structured.is_null() && !blocks.iter().any(|block| repeats(block, structured)) {
            parts.push(Part::Text(structured.to_string()));
        }
        Self { parts, failed: result["isError"] == true }
    }

    pub(super) fn of_resource(result: &Value) -> Self {
        Self { parts: items(&result["contents"]).iter().map(resource).collect(), failed: false }
    }

    pub(super) fn of_prompt(result: &Value) -> Self {
        let part = |message: &Value| match block(&message["content"]) {
            Part::Text(text) if message["role"] == "assistant" => {
                Part::Text(format!("Assistant: {text}"))
            }
            part => part,
        };
        Self { parts: items(&result["messages"]).iter().map(part).collect(), failed: false }
    }
}

/// A resource or a template of one, on one line.
pub fn describe_resource(resource: &Value) -> String {
    let fields = ["uri", "uriTemplate", "name", "mimeType", "description"]
        .map(|field| resource[field].as_str());
    crate::text::display::one_line(
        &fields.into_iter().flatten().collect::<Vec<_>>().join(" | "),
        1000,
    )
}

/// Whether a text block already holds all of `structured`, and not only a summary of it.
fn repeats(block: &Value, structured: &Value) -> bool {
    let Some(text) = block["text"].as_str() else { return false };
    let parsed = serde_json::from_str::<Value>(text).ok();
    let is_same = |value: &Value| value == text || parsed.as_ref() == Some(value);
    // SDKs wrap a plain value in an object with one field, such as `result`.
    let wrapper = structured.as_object().filter(|fields| fields.len() == 1);
    is_same(structured) || wrapper.is_some_and(|fields| fields.values().all(is_same))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn block(block: &Value) -> Part {
    match block["type"].as_str().unwrap_or_default() {
        "text" => Part::Text(block["text"].as_str().unwrap_or_default().to_owned()),
        "image" => binary(&block["data"], "image/"),
        "resource" => resource(&block["resource"]),
        "resource_link" => {
            Part::Text(format!("[A resource for ReadMcpResource: {}]", describe_resource(block)))
        }
        kind => Part::Text(format!("[Left out: {kind} content, which cannot be shown.]")),
    }
}

fn resource(resource: &Value) -> Part {
    match resource["text"].as_str() {
        Some(text) => Part::Text(text.to_owned()),
        None => binary(&resource["blob"], resource["mimeType"].as_str().unwrap_or("binary data")),
    }
}

fn binary(data: &Value, media_type: &str) -> Part {
    let encoded = data.as_str().unwrap_or_default().replace(['\r', '\n'], "");
    match BASE64_STANDARD.decode(encoded) {
        Err(error) => Part::Text(format!("[Left out: data that is not valid Base64 ({error}).]")),
        Ok(bytes) if media_type.starts_with("image/") && !media_type.contains("svg") => {
            Part::Image(bytes)
        }
        Ok(bytes) => Part::Text(match str::from_utf8(&bytes) {
            Ok(text) if !text.contains('\0') => text.to_owned(),
            _ => format!("[Left out: {} bytes of {media_type}.]", bytes.len()),
        }),
    }
}
