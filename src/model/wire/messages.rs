//! Anthropic Messages.

use serde_json::{Value, json};

use super::{append, count, items, sanitize};
use crate::model::reply::PartialReply;
use crate::model::{Assistant, Content, Failure, Message, Model, Request, Stop, ToolDefinition};

pub fn body(model: &Model, request: &Request) -> Value {
    let is_assistant = |message: &Message| matches!(message, Message::Assistant(_));
    let messages = request.messages.chunk_by(|a, b| is_assistant(a) == is_assistant(b)).map(|group| {
        let blocks = group.iter().flat_map(|message| match message {
            Message::User(content) => blocks(content),
            Message::Assistant(message) => assistant(model, message),
            Message::Tool(result) => {
                let content = match &result.content {
                    Content { text, images } if images.is_empty() => text.as_str().into(),
                    content => Value::from(blocks(content)),
                };
                let id = sanitize(&result.call_id);
                vec![json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error})]
            }
        });
        json!({"role": if is_assistant(&group[0]) { "assistant" } else { "user" }, "content": blocks.collect::<Value>()})
    });
    // The marker at the top caches only this chat. Those on the system prompt and the last tool let
    // other chats and sub-agents share the prefix.
    let mut body = json!({
        "model": model.name,
        "stream": true,
        "cache_control": cache_marker(),
        "system": [{"type": "text", "text": request.prefix.system, "cache_control": cache_marker()}],
    });
    body["messages"] = messages.collect();
    body
}

pub fn tools(definitions: &[ToolDefinition], marks_cache: bool) -> Vec<Value> {
    let tool = |tool: &ToolDefinition| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema});
    let mut tools = Vec::from_iter(definitions.iter().map(tool));
    if let Some(last) = tools.last_mut().filter(|_| marks_cache) {
        last["cache_control"] = cache_marker();
    }
    tools
}

fn cache_marker() -> Value {
    json!({"type": "ephemeral"})
}

fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn blocks(content: &Content) -> Vec<Value> {
    let images = content.images.iter().map(|image| {
        json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}})
    });
    text_block(&content.text).into_iter().chain(images).collect()
}

fn assistant(model: &Model, message: &Assistant) -> Vec<Value> {
    let mut calls = (message.calls.iter())
        .map(|call| json!({"type": "tool_use", "id": sanitize(&call.id), "name": sanitize(&call.name), "input": call.input}));
    match message.opaque_for(&model.id) {
        // Signed thinking goes back in its original place among the other blocks.
        Some(original) => (items(original).iter())
            .filter_map(|block| match block["type"].as_str() {
                Some("tool_use") => calls.next(),
                Some("text") => text_block(block["text"].as_str()?),
                _ => Some(block.clone()),
            })
            .collect(),
        None => text_block(&message.text).into_iter().chain(calls).collect(),
    }
}

/// `blocks` holds each content block with its `index`, because some servers interleave them.
pub fn event(
    event: &Value,
    reply: &mut PartialReply,
    blocks: &mut Vec<Value>,
) -> Result<(), Failure> {
    let (index, delta) = (&event["index"], &event["delta"]);
    match event["type"].as_str().unwrap_or_default() {
        "message_start" => add_usage(reply, &event["message"]["usage"]),
        "content_block_start" => {
            let block = &event["content_block"];
            reply.text(&block["text"]);
            reply.reasoning(&block["thinking"]);
            if block["type"] == "tool_use" {
                reply.call(block["id"].as_str(), index.as_u64(), block["name"].as_str());
            }
            blocks.push(json!({"index": index, "block": block}));
        }
        "content_block_delta" => {
            reply.text(&delta["text"]);
            reply.reasoning(&delta["thinking"]);
            if let Some(at) = reply.calls.iter().rposition(|call| call.index == index.as_u64()) {
                reply.arguments(at, &delta["partial_json"]);
            }
            if let Some(entry) = blocks.iter_mut().rfind(|entry| entry["index"] == *index) {
                for field in ["text", "thinking", "signature"] {
                    append(&mut entry["block"], field, &delta[field]);
                }
            }
        }
        "message_delta" => {
            add_usage(reply, &event["usage"]);
            let explanation = delta["stop_details"]["explanation"].as_str();
            match (delta["stop_reason"].as_str().map(Stop::named).transpose()?, explanation) {
                (Some(Stop::Refused(_)), Some(why)) => reply.stop = Some(Stop::refused(why)),
                (stop, _) => reply.stop = stop.or(reply.stop.take()),
            }
        }
        "message_stop" => {
            reply.ended = true;
            // A server that streams no deltas puts the whole input in the opening block.
            for call in reply.calls.iter_mut().filter(|call| call.arguments.is_empty()) {
                let input = blocks
                    .iter()
                    .find(|entry| entry["index"].as_u64() == call.index)
                    .map(|entry| &entry["block"]["input"]);
                if let Some(input) =
                    input.filter(|input| input.as_object().is_some_and(|fields| !fields.is_empty()))
                {
                    call.arguments = input.to_string();
                }
            }
            if blocks.iter().any(|entry| {
                matches!(entry["block"]["type"].as_str(), Some("thinking" | "redacted_thinking"))
            }) {
                reply.opaque = Some(blocks.iter_mut().map(|entry| entry["block"].take()).collect());
            }
        }
        _ => {}
    }
    Ok(())
}

/// Counts are cumulative, and each event may leave some out.
fn add_usage(reply: &mut PartialReply, reported: &Value) {
    let usage = &mut reply.usage;
    let fresh = usage
        .input_tokens
        .saturating_sub(usage.cached_tokens)
        .saturating_sub(usage.cache_write_tokens);
    usage.cached_tokens = usage.cached_tokens.max(count(&reported["cache_read_input_tokens"]));
    usage.cache_write_tokens =
        usage.cache_write_tokens.max(count(&reported["cache_creation_input_tokens"]));
    usage.input_tokens = fresh
        .max(count(&reported["input_tokens"]))
        .saturating_add(usage.cached_tokens)
        .saturating_add(usage.cache_write_tokens);
    usage.output_tokens = usage.output_tokens.max(count(&reported["output_tokens"]));
}
