//! Chat Completions, with the quirks of Gemini, DeepSeek, OpenRouter, Ollama and llama.cpp.

use serde_json::{Value, json};

use super::{append, count, items, plain};
use crate::model::reply::Draft;
use crate::model::{
    Assistant, Content, Failure, Image, Message, Model, Request, Stop, ToolDefinition,
};

pub fn body(model: &Model, request: &Request) -> Value {
    let mut messages = vec![json!({"role": "system", "content": request.prefix.system})];
    for group in
        request.messages.chunk_by(|a, b| matches!((a, b), (Message::Tool(_), Message::Tool(_))))
    {
        // Tool messages hold only text, and nothing may come between them.
        let mut images: Vec<Image> = Vec::new();
        for message in group {
            messages.push(match message {
                Message::User(content) => user(content),
                Message::Assistant(message) => assistant(model, message),
                Message::Tool(result) => {
                    images.extend(result.content.images.iter().cloned());
                    json!({"role": "tool", "tool_call_id": result.call_id, "content": result.content.text})
                }
            });
        }
        if !images.is_empty() {
            messages.push(user(&Content {
                text: "Images from the tool results above.".to_owned(),
                images,
            }));
        }
    }
    let mut body = json!({
        "model": model.name,
        "stream": true,
        "stream_options": {"include_usage": true},
        "temperature": model.temperature,
        "tools": request.prefix.tools.iter().map(tool).collect::<Value>(),
    });
    let is_reasoner =
        ["o1", "o3", "o4", "gpt-5"].iter().any(|family| model.name.starts_with(family));
    body[if is_reasoner { "max_completion_tokens" } else { "max_tokens" }] =
        model.max_output_tokens.into();
    if model.provider.name == "openrouter" {
        body["reasoning"] = model.reasoning.as_ref().map(|effort| json!({"effort": effort})).into();
        body["cache_control"] =
            model.name.starts_with("anthropic/").then(|| json!({"type": "ephemeral"})).into();
    } else {
        body["reasoning_effort"] = model.reasoning.clone().into();
    }
    body["messages"] = messages.into();
    body
}

pub fn tool(tool: &ToolDefinition) -> Value {
    json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema}})
}

fn user(content: &Content) -> Value {
    if content.images.is_empty() {
        return json!({"role": "user", "content": content.text});
    }
    let images = content
        .images
        .iter()
        .map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
    let parts: Value =
        [json!({"type": "text", "text": content.text})].into_iter().chain(images).collect();
    json!({"role": "user", "content": parts})
}

fn assistant(model: &Model, message: &Assistant) -> Value {
    let opaque = message.opaque_for(&model.id).unwrap_or(&Value::Null);
    let mut rendered = json!({"role": "assistant", "content": message.text});
    for field in ["reasoning_content", "reasoning_details"]
        .into_iter()
        .filter(|field| !opaque[field].is_null())
    {
        rendered[field] = opaque[field].clone();
    }
    if message.calls.is_empty() {
        if !opaque["extra_content"]["0"].is_null() {
            rendered["extra_content"] = opaque["extra_content"]["0"].clone();
        }
        return rendered;
    }
    if model.provider.name == "deepseek" && rendered["reasoning_content"].is_null() {
        rendered["reasoning_content"] = "".into();
    }
    let calls = message.calls.iter().enumerate().map(|(at, call)| {
        let function = json!({"name": plain(&call.name), "arguments": call.input.to_string()});
        let mut rendered = json!({"id": call.id, "type": "function", "function": function});
        match &opaque["extra_content"][at.to_string()] {
            Value::Null if model.provider.name == "gemini" && at == 0 => {
                rendered["extra_content"] =
                    json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
            }
            Value::Null => {}
            signature => rendered["extra_content"] = signature.clone(),
        }
        rendered
    });
    rendered["tool_calls"] = calls.collect();
    rendered
}

pub fn event(event: &Value, draft: &mut Draft) -> Result<(), Failure> {
    let (choice, usage) = (&event["choices"][0], &event["usage"]);
    let delta = &choice["delta"];
    if !choice["error"].is_null() || choice["finish_reason"] == "error" {
        return Err(Failure::from_event(choice));
    }
    draft.reasoning(if delta["reasoning_content"].is_string() {
        &delta["reasoning_content"]
    } else {
        &delta["reasoning"]
    });
    draft.text(&delta["content"]);
    draft.text(&delta["refusal"]);
    if delta["reasoning_content"].is_string() {
        append(opaque(draft), "reasoning_content", &delta["reasoning_content"]);
    }
    for detail in items(&delta["reasoning_details"]) {
        add_detail(&mut opaque(draft)["reasoning_details"], detail);
    }
    for fragment in items(&delta["tool_calls"]) {
        let function = &fragment["function"];
        let at = match fragment["id"].as_str() {
            None if function.is_null() => draft.calls.len().saturating_sub(1),
            id => {
                let at = draft.call(id, fragment["index"].as_u64(), function["name"].as_str());
                draft.arguments(at, &function["arguments"]);
                at
            }
        };
        keep_signature(draft, at, &fragment["extra_content"]);
    }
    keep_signature(draft, 0, &delta["extra_content"]);

    if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
        draft.stop = Some(match reason {
            "length" => Stop::Length,
            "content_filter" => Stop::Refused,
            _ => Stop::Done,
        });
    }
    if usage.is_object() {
        draft.usage.input_tokens = count(&usage["prompt_tokens"]);
        draft.usage.output_tokens = count(&usage["completion_tokens"]);
        draft.usage.cached_tokens = count(&usage["prompt_tokens_details"]["cached_tokens"])
            .max(count(&usage["prompt_cache_hit_tokens"]));
        draft.usage.cost_usd = usage["cost"].as_f64();
    }
    Ok(())
}

fn opaque(draft: &mut Draft) -> &mut Value {
    draft.opaque.get_or_insert_with(|| json!({}))
}

fn keep_signature(draft: &mut Draft, call: usize, signature: &Value) {
    if !signature.is_null() {
        opaque(draft)["extra_content"][call.to_string()] = signature.clone();
    }
}

/// OpenRouter streams one reasoning block as many, and wants it back as one.
fn add_detail(details: &mut Value, detail: &Value) {
    if !details.is_array() {
        *details = json!([]);
    }
    let Some(details) = details.as_array_mut() else { return };
    match details.last_mut() {
        Some(last) if last["type"] == "reasoning.text" && detail["type"] == "reasoning.text" => {
            append(last, "text", &detail["text"]);
            if detail["signature"].as_str().is_some_and(|signature| !signature.is_empty()) {
                last["signature"] = detail["signature"].clone();
            }
        }
        _ => details.push(detail.clone()),
    }
}
