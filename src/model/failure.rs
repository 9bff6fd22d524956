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
    Passing {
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
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl Failure {
    pub fn passing(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Passing { wait: None }, message: message.into() }
    }

    pub fn fatal(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Final, message: message.into() }
    }

    pub fn from_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let said = serde_json::from_str::<Value>(body).ok().and_then(|body| message_in(&body));
        let said = said.unwrap_or_else(|| body.trim().to_owned());
        let wait = wait_asked(header("retry-after-ms"), header("retry-after"));
        let retry = match header("x-should-retry") {
            Some(verdict) => verdict == "true",
            None => is_passing(status) && !body.contains("insufficient_quota"),
        };
        let kind = match status {
            _ if status == 413 || status != 429 && is_overflow(body) => FailureKind::Overflow,
            _ if retry && wait.is_none_or(|wait| wait <= LONGEST_WAIT) => {
                FailureKind::Passing { wait }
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
                "the model server answered {status}: {}{advice}",
                clip(&secrets::mask_keys(&said), 500)
            ),
        }
    }

    /// An error that came inside a stream, after HTTP 200.
    pub fn from_event(event: &Value) -> Self {
        let (whole, error) = (event.to_string(), event.get("error").unwrap_or(event));
        let status = error["code"].as_u64().filter(|code| (400..600).contains(code));
        let refused = [
            "invalid_request",
            "authentication",
            "permission",
            "billing",
            "insufficient_quota",
            "invalid_prompt",
        ];
        let kind = match status {
            _ if is_overflow(&whole) => FailureKind::Overflow,
            Some(status) if !is_passing(status as u16) => FailureKind::Final,
            _ if refused.iter().any(|word| whole.contains(word)) => FailureKind::Final,
            _ => FailureKind::Passing { wait: None },
        };
        let said = message_in(event).unwrap_or(whole);
        Self {
            kind,
            message: format!(
                "the model server reported: {}",
                clip(&secrets::mask_keys(&said), 500)
            ),
        }
    }
}

/// Half a second, doubling to eight, less up to a quarter so that clients do not retry in step.
pub fn backoff(attempt: u64) -> Duration {
    Duration::from_millis(500 << attempt.saturating_sub(1).min(4))
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}

fn is_passing(status: u16) -> bool {
    matches!(status, 408 | 409 | 429 | 500..)
}

fn is_overflow(text: &str) -> bool {
    const SIGNS: &[&str] = &[
        "context_length_exceeded",
        "prompt is too long",
        "maximum context length",
        "exceeds the context",
        "exceeds the available context size",
        "exceed context limit",
    ];
    let text = text.to_lowercase();
    let too_long = SIGNS.iter().any(|sign| text.contains(sign))
        || text.contains("input token count") && text.contains("exceeds the maximum");
    too_long && !text.contains("rate limit") && !text.contains("rate_limit")
}

fn message_in(body: &Value) -> Option<String> {
    let body = body.get(0).unwrap_or(body);
    [&body["error"]["message"], &body["error"], &body["message"]]
        .iter()
        .find_map(|text| text.as_str())
        .map(str::to_owned)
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
