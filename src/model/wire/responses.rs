//! OpenAI Responses, with nothing stored on the server.

use serde_json::{Value, json};

use super::{count, items, sanitize};
use crate::model::reply::PartialReply;
use crate::model::{Assistant, Content, Failure, Message, Model, Request, Stop, ToolDefinition};

pub fn body(model: &Model, request: &Request) -> Value {
    let input = request.messages.iter().flat_map(|message| match message {
        Message::User(user) => vec![json!({"role": "user", "content": content(user)})],
        Message::Assistant(message) => assistant(model, message),
        Message::Tool(result) => {
            vec![json!({"type": "function_call_output", "call_id": sanitize(&result.call_id), "output": content(&result.content)})]
        }
    });
    // Some models bill `instructions` uncached.
    let system = json!({"role": "system", "content": request.prefix.system});
    let mut body = json!({
        "model": model.name,
        "stream": true,
        "store": false,
        "prompt_cache_key": request.cache_key,
    });
    body["input"] = std::iter::once(system).chain(input).collect();
    body
}

pub fn tool(tool: &ToolDefinition) -> Value {
    json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema, "strict": false})
}

fn content(content: &Content) -> Value {
    if content.images.is_empty() {
        return content.text.as_str().into();
    }
    let images = content
        .images
        .iter()
        .map(|image| json!({"type": "input_image", "image_url": image.data_url()}));
    [json!({"type": "input_text", "text": content.text})].into_iter().chain(images).collect()
}

fn assistant(model: &Model, message: &Assistant) -> Vec<Value> {
    let mut calls = message.calls.iter().map(|call| {
        let item = json!({"type": "function_call", "call_id": sanitize(&call.id), "name": sanitize(&call.name), "arguments": call.input.to_string()});
        (call, item)
    });
    let mut rendered: Vec<Value> = match message.opaque_for(&model.id).filter(|it| it.is_array()) {
        Some(original) => (items(original).iter())
            .filter_map(|item| {
                if item["type"] != "function_call" {
                    return Some(item.clone());
                }
                let (call, rebuilt) = calls.next()?;
                Some(if call.malformed.is_none() && item["call_id"] == rebuilt["call_id"] {
                    item.clone()
                } else {
                    rebuilt
                })
            })
            .collect(),
        None if message.text.is_empty() => Vec::new(),
        None => vec![json!({"role": "assistant", "content": message.text})],
    };
    rendered.extend(calls.map(|(_, item)| item));
    rendered
}

pub fn event(
    event: &Value,
    reply: &mut PartialReply,
    done: &mut Vec<Value>,
) -> Result<(), Failure> {
    let (item, response) = (&event["item"], &event["response"]);
    let start_call = |reply: &mut PartialReply| {
        reply.call(item["call_id"].as_str(), None, item["name"].as_str())
    };
    match event["type"].as_str().unwrap_or_default().trim_start_matches("response.") {
        "output_text.delta" => reply.text(&event["delta"]),
        "refusal.delta" => reply.refusal += event["delta"].as_str().unwrap_or_default(),
        "reasoning_summary_text.delta" | "reasoning_text.delta" => reply.reasoning(&event["delta"]),
        "reasoning_summary_part.added" if !reply.reasoning.is_empty() => {
            reply.reasoning(&"\n\n".into())
        }
        "output_item.added" if item["type"] == "function_call" => {
            // Start with invalid JSON, so that a call whose `done` event never comes cannot run.
            let at = start_call(reply);
            reply.calls[at].arguments = "{".to_owned();
        }
        "output_item.done" => {
            if item["type"] == "function_call" {
                let at = start_call(reply);
                reply.calls[at].arguments.clear();
                reply.arguments(at, &item["arguments"]);
            } else if item["type"] == "message" && !reply.has_text() {
                items(&item["content"]).iter().for_each(|part| reply.text(&part["text"]));
            }
            done.push(item.clone());
        }
        "failed" => return Err(Failure::from_event(response)),
        kind @ ("completed" | "incomplete") => {
            reply.ended = true;
            reply.stop = Some(match response["incomplete_details"]["reason"].as_str() {
                Some(reason) => Stop::named(reason)?,
                None if kind == "incomplete" => Stop::Length,
                None => Stop::Done,
            });
            let usage = &response["usage"];
            reply.usage.input_tokens = count(&usage["input_tokens"]);
            reply.usage.output_tokens = count(&usage["output_tokens"]);
            reply.usage.cached_tokens = count(&usage["input_tokens_details"]["cached_tokens"]);
            reply.usage.cache_write_tokens =
                count(&usage["input_tokens_details"]["cache_write_tokens"]);
            if done.iter().any(|item| item["type"] == "reasoning" || item["phase"].is_string()) {
                reply.opaque = Some(std::mem::take(done).into());
            }
        }
        _ => {}
    }
    Ok(())
}
