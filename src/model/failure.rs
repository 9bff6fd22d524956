//! Why a model request failed, and whether to try again.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::config::secrets;
use crate::text::display::clip;

/// A server that asks for a longer wait is treated as having refused.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    Transient {
        wait: Option<Duration>,
    },
    /// The request does not fit the context: compact, and do not retry as it is.
    Overflow,
    Final,
}

#[derive(Debug)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The status and message of the server's error, if it sent one.
    pub answer: Option<(u16, String)>,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl Failure {
    pub fn transient(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Transient { wait: None }, message: message.into(), answer: None }
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Final, message: message.into(), answer: None }
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let parsed = serde_json::from_str::<Value>(body).unwrap_or_default();
        let said = message_in(&parsed).unwrap_or_else(|| body.trim().to_owned());
        let wait = wait_asked(header("retry-after-ms"), header("retry-after"))
            .or_else(|| wait_in(&parsed));
        let retry = match header("x-should-retry") {
            Some(verdict) => verdict == "true",
            // Groq answers 400 when the model has written a call that it cannot parse.
            None => is_transient(status) && !is_permanent(body) || body.contains("tool_use_failed"),
        };
        let kind = match status {
            _ if status == 413 || status != 429 && is_overflow(body) => FailureKind::Overflow,
            _ if retry && wait.is_none_or(|wait| wait <= LONGEST_WAIT) => {
                FailureKind::Transient { wait }
            }
            _ => FailureKind::Final,
        };
        let advice = match (status, wait) {
            (401 | 403, _) => " Check the API key.".to_owned(),
            (402, _) => " The account has no credit.".to_owned(),
            (404, _) => " Check the model's name and `base_url`.".to_owned(),
            (300..=399, _) => format!(
                " It redirects to {}; change `base_url`.",
                header("location").unwrap_or("?")
            ),
            (_, Some(wait)) if wait > LONGEST_WAIT => {
                format!(" It asks to wait {} s.", wait.as_secs())
            }
            _ => String::new(),
        };
        Self {
            kind,
            message: format!(
                "the model server answered {status}{}{}{}{advice}",
                if said.is_empty() { "." } else { ": " },
                clip(&secrets::mask_in_message(&said), 500),
                if said.ends_with(char::is_alphanumeric) && !advice.is_empty() { "." } else { "" }
            ),
            answer: Some((status, with_parameter(said, &parsed))),
        }
    }

    /// An error that came inside a stream, after HTTP 200.
    pub fn from_event(event: &Value) -> Self {
        let (whole, error) = (event.to_string(), event.get("error").unwrap_or(event));
        let status = error["code"].as_u64().filter(|code| (400..600).contains(code));
        let refused = ["invalid_request", "authentication", "permission", "billing"];
        let kind = match status {
            _ if is_overflow(&whole) => FailureKind::Overflow,
            Some(status) if !is_transient(status as u16) => FailureKind::Final,
            _ if whole.contains("tool_use_failed") => FailureKind::Transient { wait: None },
            _ if is_permanent(&whole) => FailureKind::Final,
            None if refused.iter().any(|word| whole.contains(word)) => FailureKind::Final,
            _ => {
                FailureKind::Transient { wait: wait_in(event).filter(|wait| *wait <= LONGEST_WAIT) }
            }
        };
        let status = status.or(whole.contains("invalid_request").then_some(400));
        let said = message_in(event).unwrap_or(whole);
        Self {
            kind,
            message: format!(
                "the model server reported: {}",
                clip(&secrets::mask_in_message(&said), 500)
            ),
            answer: Some((status.unwrap_or(200) as u16, with_parameter(said, event))),
        }
    }
}

/// The delay before a retry: half a second, doubling up to eight. Up to a quarter is taken off at
/// random, so that clients do not retry in step.
pub fn backoff(attempt: u64) -> Duration {
    Duration::from_millis(500 << attempt.saturating_sub(1).min(4))
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}

fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 409 | 429 | 500..)
}

/// Whether the error is about a spending limit, a content policy or an image, which a retry would only hit
/// again.
fn is_permanent(text: &str) -> bool {
    const SIGNS: &[&str] = &[
        "insufficient_quota",
        "insufficient balance",
        "credit balance",
        "spend limit",
        "spend_limit",
        "spending limit",
        "spending cap",
        "usage limit",
        "usage_limit",
        "billing_hard_limit",
        "budget_exceeded",
        "exceeded_current_quota",
        "invalid_prompt",
        "content_policy",
        "content_filter",
        "cyber_policy",
        "bio_policy",
        "image_too_",
        "image_file_",
        "invalid_image",
        "invalid_base64_image",
        "image_parse_error",
        "unsupported_image",
        "empty_image_file",
        "policy_violation",
        "usage policy",
    ];
    let text = text.to_lowercase();
    SIGNS.iter().any(|sign| text.contains(sign))
}

fn is_overflow(text: &str) -> bool {
    const SIGNS: &[&str] = &[
        "context_length_exceeded",
        "context length exceeded",
        "context window exceed",
        "context_window_exceeded",
        "prompt is too long",
        "prompt too long",
        "prompt exceeds max length",
        "input is too long",
        "input too long",
        "too many input tokens",
        "maximum context length",
        "maximum context limit",
        "maximum prompt length",
        "maximum input length",
        "maximum model length",
        "reduce the length of the messages",
        "exceeded model token limit",
        "exceeds the context",
        "exceeds the available context size",
        "exceeds the maximum number of tokens allowed",
        "exceed context limit",
        "exceed_context_size",
        "exceed the configured limit",
        "range of input length",
        "than the model's context length",
        "greater than the context length",
        "context length of only",
        "context size has been exceeded",
        "tokens + `max_new_tokens` must be",
        "while limit is",
    ];
    let text = text.to_lowercase();
    let too_long = SIGNS.iter().any(|sign| text.contains(sign))
        || text.contains("input token count") && text.contains("exceeds the maximum");
    too_long && !text.contains("rate limit") && !text.contains("rate_limit")
}

/// Gemini wraps its error in a list.
fn without_list_wrapper(body: &Value) -> &Value {
    body.get(0).unwrap_or(body)
}

fn message_in(body: &Value) -> Option<String> {
    let body = without_list_wrapper(body);
    let places = [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]];
    let message = places.iter().find_map(|text| text.as_str())?;
    // OpenRouter's own message only says that the upstream provider failed. The real error is in
    // `metadata.raw`.
    let cause = match &body["error"]["metadata"]["raw"] {
        Value::Null => return Some(message.to_owned()),
        Value::String(raw) => serde_json::from_str(raw)
            .ok()
            .and_then(|inner| message_in(&inner))
            .unwrap_or(raw.clone()),
        raw => message_in(raw).unwrap_or_else(|| raw.to_string()),
    };
    Some(format!("{message}: {cause}"))
}

fn with_parameter(said: String, body: &Value) -> String {
    let error = &without_list_wrapper(body)["error"];
    let named = [&error["param"], &error["code"]].into_iter().filter_map(Value::as_str);
    named.chain([said.as_str()]).collect::<Vec<_>>().join(" ")
}

fn wait_in(body: &Value) -> Option<Duration> {
    let details = without_list_wrapper(body)["error"]["details"].as_array()?;
    let delay = details.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    wait_asked(None, delay.strip_suffix('s'))
}

fn wait_asked(milliseconds: Option<&str>, seconds_or_date: Option<&str>) -> Option<Duration> {
    let number = |text: Option<&str>| text?.trim().parse::<f64>().ok();
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(seconds_or_date?).ok()?;
        Some(date.timestamp().duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    };
    let seconds = number(milliseconds)
        .map(|ms| ms / 1000.0)
        .or(number(seconds_or_date))
        .or_else(until_date)?;
    Duration::try_from_secs_f64(seconds).ok()
}
