//! Reads from a server's error which part of a request it refuses.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::failure::{Failure, FailureKind};
use super::server_quirks::{self, MAX_IMAGES_KEPT, ServerQuirks};
use super::wire::Body;
use super::{Message, Request};
use crate::config::Wire;

/// Only the start of an error is read, because some servers go on to quote the whole request.
const BYTES_READ: usize = 600;
const REFUSALS_TO_ASSUME_NO_IMAGES: usize = 2;
const SMALLEST_LIMIT: u64 = 1024;

/// The optional fields of a request, each with the words by which an error may name it. Nested
/// fields come before their parents.
const OPTIONAL_FIELDS: &[(&str, &[&str])] = &[
    ("/stream_options", &["stream_options", "include_usage"]),
    ("/temperature", &["temperature"]),
    ("/prompt_cache_key", &["prompt_cache_key"]),
    ("/cache_control", &["cache_control"]),
    ("/reasoning/summary", &["summary", "summaries"]),
    ("/reasoning/effort", &["effort"]),
    ("/reasoning_effort", &["reasoning", "reasoningeffort", "effort", "thinking"]),
    ("/include", &["include", "encrypted"]),
    ("/reasoning", &["reasoning"]),
    ("/output_config", &["output_config", "effort"]),
    ("/thinking/display", &["display"]),
    ("/thinking", &["thinking"]),
    ("/enable_thinking", &["thinking"]),
    ("/extra_body", &["extra_body", "thinking", "thoughts"]),
    ("/think", &["think", "thinking"]),
    ("/tool_stream", &["tool_stream"]),
    ("/truncate", &["truncate"]),
    ("/store", &["store"]),
];
const OUTPUT_LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
const IMAGE_SIGNS: &[&str] = &["image", "vision", "multimodal", "multi-modal", "mmproj"];
const SIGNS_OF_NO_IMAGES: &[&str] = &[
    "not support image",
    "not support vision",
    "support image input",
    "image input is not",
    "image_url is only supported",
    "unknown variant `image_url`",
    "not a multimodal",
    "not multimodal",
    "mmproj",
];
const ORDER_SIGNS: &[&str] = &[
    "unexpected role",
    "after role",
    "must alternate",
    "last role",
    "cannot follow",
    "successive",
];
const SYSTEM_SIGNS: &[&str] = &[
    "system role",
    "developer instruction",
    "does not support 'system'",
    "system messages are not",
];
const STALE_REASONING_SIGNS: &[&str] = &[
    "signature",
    "block_binding",
    "cannot be modified",
    "could not be verified",
    "invalid_encrypted_content",
    "required following item",
];
const REASONING_FIELDS: &[&str] = &["reasoning_content", "reasoning_details", "extra_content"];

/// A request that failed, and its error.
pub struct Attempt<'a> {
    pub request: &'a Request<'a>,
    pub format: Wire,
    pub body: &'a Body,
    pub failure: &'a Failure,
    pub model_name: &'a str,
    /// Whether it used the Responses format at an address that may not support that.
    pub may_lack_format: bool,
}

/// Adds a workaround to `quirks` so that the request may succeed, and returns its description.
/// Returns `None` if none applies.
pub fn work_around(quirks: &mut ServerQuirks, attempt: &Attempt) -> Option<String> {
    let (status, said) = attempt.failure.answer.as_ref()?;
    let mut said = said[..said.floor_char_boundary(BYTES_READ)].to_lowercase();
    // Remove the model's name from the error, so that one such as `qwen3-thinking` is not read as a
    // refused field.
    if attempt.model_name.contains(['-', ':', '/']) {
        said = said.replace(&attempt.model_name.to_lowercase(), "");
    }
    let says = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    let sent = quirks.messages("", attempt.request.messages).into_owned();
    let is_invalid = matches!(status, 400 | 415 | 422);
    let set = |flag: &mut bool| !std::mem::replace(flag, true);

    if attempt.failure.kind == FailureKind::Overflow {
        // Compaction cannot shrink a first message, so try it without its images.
        let mut without_images =
            || (*status == 413 && sent.len() == 1).then(|| images(quirks, &sent, true)).flatten();
        let Some(room) = room_for_reply(&said, &attempt.body.fields) else {
            return without_images();
        };
        quirks.transient.max_output_tokens = Some(room);
        return Some("has little of its context left, so a shorter reply is asked for".to_owned());
    }
    let is_about_address = matches!(status, 404 | 405) && !says(&["model", "deployment"]);
    if is_about_address && attempt.may_lack_format && set(&mut quirks.speaks_only_chat) {
        return Some(
            "has no Responses endpoint, so it gets Chat Completions, where it may not reason"
                .to_owned(),
        );
    }
    // Local servers answer 500 to what their template cannot render, and OpenRouter 404.
    if !is_invalid && !matches!(status, 404 | 500 | 501) {
        return None;
    }
    if says(ORDER_SIGNS) && set(&mut quirks.needs_strict_order) {
        return Some(
            "wants its roles in strict order, so notes travel with tool results".to_owned(),
        );
    }
    // A template without a system role may only say that the roles are out of order.
    if (says(SYSTEM_SIGNS) || says(&["must alternate"])) && set(&mut quirks.refuses_system_role) {
        return Some("takes no system message, so that joins your first one".to_owned());
    }
    let is_transient = attempt.failure.kind != FailureKind::Final;
    let takes_none = says(SIGNS_OF_NO_IMAGES);
    let by_name = (takes_none || says(IMAGE_SIGNS) && !is_transient)
        .then(|| images(quirks, &sent, !takes_none))
        .flatten();
    if by_name.is_some() || !is_invalid || is_transient {
        return by_name;
    }
    if says(&["must start with a thinking block"]) && set(&mut quirks.transient.lacks_thinking) {
        return Some(
            "cannot begin to think in mid-turn, so it does without until the next".to_owned(),
        );
    }
    if says(&["must be passed back"]) {
        return None;
    }
    let is_chat = matches!(attempt.format, Wire::Chat | Wire::Ollama);
    if is_chat
        && attempt.body.has_tools()
        && says(&["tools with reasoning"])
        && set(&mut quirks.needs_reasoning_off)
    {
        return Some(
            "takes tools here only without reasoning; `wire = \"responses\"` keeps both".to_owned(),
        );
    }
    let reasoning: Vec<String> = sent.iter().filter_map(server_quirks::reasoning_in).collect();
    if !reasoning.is_empty() && says(STALE_REASONING_SIGNS) {
        quirks.transient.refused_reasoning.extend(reasoning);
        return Some("no longer takes its earlier reasoning back, so that is left out".to_owned());
    }
    if !reasoning.is_empty() && says(REASONING_FIELDS) && !says(&["missing"]) {
        quirks.refuses_reasoning = true;
        return Some("takes no earlier reasoning back, so that is left out".to_owned());
    }
    output_limit(quirks, &attempt.body.fields, &said)
        .or_else(|| field(quirks, &attempt.body.fields, &said))
        // Many servers only say that the request is bad, so suspect the images last.
        .or_else(|| images(quirks, &sent, true))
}

fn images(quirks: &mut ServerQuirks, sent: &[Message], only_these: bool) -> Option<String> {
    // Suspect the images since the model's last reply first. The earlier ones were accepted, unless
    // there are now too many.
    let since_reply = sent.iter().rposition(|it| matches!(it, Message::Assistant(_))).unwrap_or(0);
    let mut parts = [&sent[since_reply..], sent].into_iter();
    let suspects = parts.find_map(|part| {
        let digests: Vec<String> =
            part.iter().flat_map(server_quirks::images_in).map(server_quirks::digest_of).collect();
        (!digests.is_empty()).then_some(digests)
    })?;
    // If the server has refused other images before and accepted none, assume that it takes none at
    // all.
    let has_refused_others = quirks.refused_images.len() >= REFUSALS_TO_ASSUME_NO_IMAGES
        && !sent[..since_reply].iter().any(|it| !server_quirks::images_in(it).is_empty());
    if !only_these || has_refused_others {
        quirks.refuses_images = true;
        return Some("takes no images, so a note stands in for each".to_owned());
    }
    if quirks.refused_images.len() > MAX_IMAGES_KEPT {
        quirks.refused_images.clear();
    }
    quirks.refused_images.extend(suspects);
    Some("refuses an image, so a note stands in for it".to_owned())
}

fn output_limit(quirks: &mut ServerQuirks, body: &Value, said: &str) -> Option<String> {
    let (name, sent) = OUTPUT_LIMITS.iter().find_map(|name| Some((name, body[name].as_u64()?)))?;
    if !said.contains(name) || said.contains("budget_tokens") {
        return None;
    }
    let numbers = numbers_in(said);
    if let Some(limit) = numbers.filter(|number| (SMALLEST_LIMIT..sent).contains(number)).max() {
        quirks.max_output_tokens = Some(limit);
        return Some(format!("writes at most {limit} tokens, so no more are asked for"));
    }
    let is_first =
        body["messages"].is_array() && !std::mem::replace(&mut quirks.renames_output_limit, true);
    is_first.then(|| format!("refuses `{name}`, so the limit goes by its other name"))
}

/// The numbers in an error that stand alone, and are not part of an id or a name.
fn numbers_in(said: &str) -> impl Iterator<Item = u64> {
    let words = said.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_');
    words.filter_map(|word| word.parse().ok())
}

/// A smaller output limit, for an overflow in which the prompt fits and only the requested reply
/// length does not.
fn room_for_reply(said: &str, body: &Value) -> Option<u64> {
    let asked = OUTPUT_LIMITS
        .iter()
        .find_map(|name| body[name].as_u64().filter(|_| said.contains(name)))?;
    let others: Vec<u64> = numbers_in(said).filter(|number| *number != asked).collect();
    let context = *others.iter().max()?;
    let prompt = others.iter().filter(|number| **number < context).max()?;
    // Take half of what is left, because the chat will grow by a result or two while this limit
    // applies.
    Some((context - prompt) / 2).filter(|room| (SMALLEST_LIMIT..asked).contains(room))
}

fn field(quirks: &mut ServerQuirks, body: &Value, said: &str) -> Option<String> {
    // `thinking.display` and `enable_thinking` are named by either of their words.
    let words: Vec<&str> = said.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let is_named = |sign: &&str| {
        words.iter().any(|word| word == sign || word.split('_').any(|part| part == *sign))
    };
    let (pointer, value) = OPTIONAL_FIELDS.iter().find_map(|(pointer, signs)| {
        Some((*pointer, body.pointer(pointer).filter(|_| signs.iter().any(is_named))?))
    })?;
    // The cache key differs from chat to chat, so store `Null`, which stands for any value.
    let value = if pointer == "/prompt_cache_key" { Value::Null } else { value.clone() };
    let is_new = quirks.refused_fields.insert(pointer.to_owned(), value.clone()) != Some(value);
    is_new.then(|| format!("refuses `{}`, so that is left out", pointer[1..].replace('/', ".")))
}

/// The size of the context, where the error about an overflow names it.
pub fn context_in(failure: &Failure) -> Option<u64> {
    static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
        let before = r"(?:context length|prompt length|context size|context window|context limit|token limit|limit) ?(?:is|of|:|\()? ?(?:only )?|tokens allowed \(?";
        Regex::new(&format!(r"(?:{before})([0-9]{{4,8}})|> ([0-9]{{4,8}})"))
            .expect("the pattern is valid")
    });
    let (_, said) = failure.answer.as_ref().filter(|_| failure.kind == FailureKind::Overflow)?;
    let said = said.to_lowercase();
    // Take the last match, since `90000 + 128000 > 200000` begins with the prompt's own size.
    let found = LIMIT.captures_iter(&said).last().filter(|_| !said.contains("per minute"))?;
    found.get(1).or(found.get(2))?.as_str().parse().ok().filter(|tokens| *tokens >= SMALLEST_LIMIT)
}
