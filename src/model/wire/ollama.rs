//! Ollama's own API: the only one where the context can be sized, so that the prompt is not cut.

use serde_json::{Value, json};

use super::{append, count, items};
use crate::model::reply::PartialReply;
use crate::model::server_quirks::ServerQuirks;
use crate::model::{Content, Failure, Message, Model, Request, Stop};

pub fn body(model: &Model, request: &Request, quirks: &ServerQuirks) -> Value {
    let with_content = |mut message: Value, content: &Content| {
        message["content"] = content.text.as_str().into();
        if !content.images.is_empty() {
            message["images"] = content.images.iter().map(|image| image.data.as_str()).collect();
        }
        message
    };
    let messages = request.messages.iter().map(|message| match message {
        Message::User(content) => with_content(json!({"role": "user"}), content),
        Message::Tool(result) => with_content(
            json!({"role": "tool", "tool_name": result.tool, "tool_call_id": result.call_id}),
            &result.content,
        ),
        Message::Assistant(message) => {
            let mut rendered = json!({"role": "assistant", "content": message.text});
            if let Some(opaque) = message.opaque_for(&model.id) {
                rendered["thinking"] = opaque["thinking"].clone();
            }
            if !message.calls.is_empty() {
                let calls = message.calls.iter();
                rendered["tool_calls"] = calls
                    .map(|call| json!({"id": call.id, "function": {"name": call.name, "arguments": call.input}}))
                    .collect();
            }
            rendered
        }
    });
    let system = json!({"role": "system", "content": request.prefix.system});
    let mut body = json!({
        "model": model.name,
        "stream": true,
        // Otherwise Ollama silently drops the oldest messages.
        "truncate": false,
    });
    body["messages"] =
        (!quirks.refuses_system_role).then_some(system).into_iter().chain(messages).collect();
    body
}

pub fn event(event: &Value, reply: &mut PartialReply) -> Result<(), Failure> {
    let message = &event["message"];
    reply.reasoning(&message["thinking"]);
    reply.text(&message["content"]);
    if message["thinking"].is_string() {
        append(reply.opaque.get_or_insert_with(|| json!({})), "thinking", &message["thinking"]);
    }
    for call in items(&message["tool_calls"]) {
        let at = reply.call(call["id"].as_str(), None, call["function"]["name"].as_str());
        reply.arguments(at, &call["function"]["arguments"]);
    }
    if event["done"] == true {
        reply.ended = true;
        reply.stop = event["done_reason"]
            .as_str()
            .filter(|it| !it.is_empty())
            .map(Stop::named)
            .transpose()?;
        reply.usage.input_tokens = count(&event["prompt_eval_count"]);
        reply.usage.output_tokens = count(&event["eval_count"]);
    }
    Ok(())
}
