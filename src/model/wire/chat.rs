//! Chat Completions, with the quirks of the servers that speak it.

use serde_json::{Value, json};

use super::{append, count, items, sanitize};
use crate::host::Usage;
use crate::model::presets::Dialect;
use crate::model::reply::PartialReply;
use crate::model::server_quirks::{FILLER, ServerQuirks};
use crate::model::{
    Assistant, Content, Failure, Image, Message, Model, Request, Stop, ToolDefinition,
};

const MISTRAL_ID_LENGTH: usize = 9;

pub fn body(model: &Model, request: &Request, quirks: &ServerQuirks) -> Value {
    let system = json!({"role": "system", "content": request.prefix.system});
    let mut messages = Vec::from_iter((!quirks.refuses_system_role).then_some(system));
    for group in
        request.messages.chunk_by(|a, b| matches!((a, b), (Message::Tool(_), Message::Tool(_))))
    {
        // Tool messages hold only text, and nothing may come between them. So their images follow
        // in a user message.
        let mut images: Vec<Image> = Vec::new();
        for message in group {
            messages.push(match message {
                Message::User(content) => user(content),
                Message::Assistant(message) => assistant(model, message),
                Message::Tool(result) => {
                    images.extend(result.content.images.iter().cloned());
                    json!({"role": "tool", "tool_call_id": call_id(model, &result.call_id), "content": result.content.text})
                }
            });
        }
        if !images.is_empty() {
            messages.extend(
                quirks.needs_strict_order.then(|| json!({"role": "assistant", "content": FILLER})),
            );
            messages.push(user(&Content {
                text: "Images from the tool results above.".to_owned(),
                images,
            }));
        }
    }
    let dialect = model.provider.dialect();
    let reports_usage_unasked = matches!(dialect, Dialect::Mistral | Dialect::Glm);
    // A preset or a router may stand for Claude, which caches only when asked to.
    let may_be_claude = ["claude", "anthropic/", "@preset/", "openrouter/"]
        .iter()
        .any(|part| model.name.contains(part));
    let mut body = json!({
        "model": model.name,
        "stream": true,
        "stream_options": (!reports_usage_unasked).then(|| json!({"include_usage": true})),
        "cache_control": (dialect == Dialect::OpenRouter && may_be_claude).then(|| json!({"type": "ephemeral"})),
        "prompt_cache_key": matches!(dialect, Dialect::Mistral | Dialect::Kimi).then_some(request.cache_key),
    });
    // These are assigned afterwards, because `json!` would copy them.
    body["messages"] = messages.into();
    body
}

/// A call id that the provider accepts. Mistral's must be exactly nine letters and digits.
fn call_id(model: &Model, id: &str) -> String {
    let is_usable = id.len() == MISTRAL_ID_LENGTH && id.chars().all(|c| c.is_ascii_alphanumeric());
    match model.provider.dialect() == Dialect::Mistral && !is_usable {
        true => crate::text::digest(id.as_bytes())[..MISTRAL_ID_LENGTH].to_owned(),
        false => id.to_owned(),
    }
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
    if let Some(thinking) = opaque["thinking"].as_str() {
        let mut thinking =
            json!({"type": "thinking", "thinking": [{"type": "text", "text": thinking}]});
        append(&mut thinking, "signature", &opaque["signature"]);
        let text =
            (!message.text.is_empty()).then(|| json!({"type": "text", "text": message.text}));
        rendered["content"] = [thinking].into_iter().chain(text).collect();
    }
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
    let dialect = model.provider.dialect();
    if matches!(dialect, Dialect::DeepSeek | Dialect::Kimi)
        && rendered["reasoning_content"].is_null()
    {
        // Kimi treats an empty `reasoning_content` as missing, so it gets a space.
        rendered["reasoning_content"] = if dialect == Dialect::Kimi { " " } else { "" }.into();
    }
    let calls = message.calls.iter().enumerate().map(|(at, call)| {
        let function = json!({"name": sanitize(&call.name), "arguments": call.input.to_string()});
        let mut rendered =
            json!({"id": call_id(model, &call.id), "type": "function", "function": function});
        match &opaque["extra_content"][at.to_string()] {
            Value::Null if dialect == Dialect::Gemini && at == 0 => {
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

pub fn event(event: &Value, reply: &mut PartialReply) -> Result<(), Failure> {
    let choice = &event["choices"][0];
    let delta = &choice["delta"];
    if !choice["error"].is_null() {
        return Err(Failure::from_event(choice));
    }
    reply.reasoning(if delta["reasoning_content"].is_string() {
        &delta["reasoning_content"]
    } else {
        &delta["reasoning"]
    });
    reply.text(&delta["content"]);
    items(&delta["content"]).iter().for_each(|part| add_part(reply, part));
    reply.refusal += delta["refusal"].as_str().unwrap_or_default();
    if delta["reasoning_content"].is_string() {
        append(opaque(reply), "reasoning_content", &delta["reasoning_content"]);
    }
    for detail in items(&delta["reasoning_details"]) {
        add_detail(&mut opaque(reply)["reasoning_details"], detail);
    }
    for fragment in items(&delta["tool_calls"]) {
        let function = &fragment["function"];
        let at = match fragment["id"].as_str() {
            None if function.is_null() => reply.calls.len().saturating_sub(1),
            id => {
                let at = reply.call(id, fragment["index"].as_u64(), function["name"].as_str());
                reply.arguments(at, &function["arguments"]);
                at
            }
        };
        keep_signature(reply, at, &fragment["extra_content"]);
    }
    keep_signature(reply, 0, &delta["extra_content"]);

    if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
        reply.stop = Some(Stop::named(reason)?);
    }
    // Groq and Kimi report usage in other places.
    let places = [&event["usage"], &event["x_groq"]["usage"], &choice["usage"]];
    if let Some(usage) = places.into_iter().find(|usage| usage.is_object()) {
        reply.usage = usage_in(usage);
    }
    Ok(())
}

fn usage_in(usage: &Value) -> Usage {
    let (input_tokens, details) = (count(&usage["prompt_tokens"]), &usage["prompt_tokens_details"]);
    let cached =
        [&details["cached_tokens"], &usage["prompt_cache_hit_tokens"], &usage["cached_tokens"]];
    // Gemini and xAI leave thinking out of `completion_tokens`.
    let rest = count(&usage["total_tokens"]).saturating_sub(input_tokens);
    Usage {
        input_tokens,
        output_tokens: count(&usage["completion_tokens"]).max(rest),
        cached_tokens: cached.into_iter().map(count).max().unwrap_or(0),
        cache_write_tokens: count(&details["cache_write_tokens"]),
        cost_usd: usage["cost"].as_f64(),
    }
}

/// Mistral sends a list of parts, and wants its thinking back as one.
fn add_part(reply: &mut PartialReply, part: &Value) {
    if part["type"] != "thinking" {
        return reply.text(if part.is_string() { part } else { &part["text"] });
    }
    append(opaque(reply), "signature", &part["signature"]);
    let thinking = &part["thinking"];
    for text in items(thinking).iter().map(|inner| &inner["text"]).chain([thinking]) {
        reply.reasoning(text);
        append(opaque(reply), "thinking", text);
    }
}

fn opaque(reply: &mut PartialReply) -> &mut Value {
    reply.opaque.get_or_insert_with(|| json!({}))
}

fn keep_signature(reply: &mut PartialReply, call: usize, signature: &Value) {
    // Gemini also marks its thoughts in this field.
    let is_only_mark = signature["google"]["thought"] == true
        && signature["google"]["thought_signature"].is_null();
    if !signature.is_null() && !is_only_mark {
        opaque(reply)["extra_content"][call.to_string()] = signature.clone();
    }
}

/// OpenRouter streams one reasoning block as many, and wants it back as one.
fn add_detail(details: &mut Value, detail: &Value) {
    if !details.is_array() {
        *details = json!([]);
    }
    let Some(details) = details.as_array_mut() else { return };
    let is_signed = |block: &Value| block["signature"].as_str().is_some_and(|it| !it.is_empty());
    let field = ["text", "summary"]
        .into_iter()
        .find(|field| detail["type"] == format!("reasoning.{field}"));
    match (details.last_mut(), field) {
        (Some(last), Some(field)) if last["type"] == detail["type"] && !is_signed(last) => {
            append(last, field, &detail[field]);
            if is_signed(detail) {
                last["signature"] = detail["signature"].clone();
            }
        }
        _ => details.push(detail.clone()),
    }
}
