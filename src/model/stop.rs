//! Maps each known server's stop reasons to ours.

use super::failure::Failure;
use crate::text::display::one_line;

const MAX_REASON_BYTES: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    Done,
    /// Cut off at the output limit or the end of the context.
    Length,
    /// The provider refused. This holds its explanation, or else its stop reason.
    Refused(String),
    /// The server wants to be asked to go on.
    Paused,
    /// bufmate ended the reply, because it kept repeating itself.
    Looping,
    Unknown(String),
}

impl Stop {
    /// Parses a server's stop reason. It fails if the server itself says that the reply is broken.
    pub fn named(reason: &str) -> Result<Self, Failure> {
        // Gemini writes `function_call_filter: MALFORMED_FUNCTION_CALL`.
        let word = reason.rsplit(':').next().unwrap_or_default().trim().to_lowercase();
        Ok(match word.as_str() {
            "stop" | "end_turn" | "stop_sequence" | "tool_use" | "tool_calls" | "tool_call"
            | "function_call" | "eos" | "eos_token" | "complete" | "completed" => Self::Done,
            "length"
            | "max_tokens"
            | "max_output_tokens"
            | "model_length"
            | "model_context_window_exceeded"
            | "context_length"
            | "max_messages" => Self::Length,
            "pause_turn" => Self::Paused,
            "refusal"
            | "content_filter"
            | "content_filtered"
            | "sensitive"
            | "safety"
            | "recitation"
            | "blocklist"
            | "prohibited_content"
            | "spii"
            | "guardrail_intervened" => Self::refused(reason),
            _ if reason.starts_with("content_filter") => Self::refused(reason),
            "error"
            | "network_error"
            | "insufficient_system_resource"
            | "malformed_function_call"
            | "malformed_response"
            | "unexpected_tool_call"
            | "schema_enforcement_failed"
            | "abort"
            | "load"
            | "unload" => {
                let reason = one_line(reason, MAX_REASON_BYTES);
                return Err(Failure::transient(format!(
                    "the model's reply broke off with `{reason}`"
                )));
            }
            _ => Self::Unknown(one_line(reason, MAX_REASON_BYTES)),
        })
    }

    pub fn refused(why: &str) -> Self {
        Self::Refused(one_line(why, MAX_REASON_BYTES))
    }

    /// Why the reply is incomplete, or `None` if it is complete.
    pub fn fault(&self) -> Option<String> {
        Some(match self {
            Self::Done => return None,
            Self::Length => "the reply was cut off at the model's output limit".to_owned(),
            Self::Paused => "the reply was cut off by the model's server".to_owned(),
            Self::Refused(why) => format!("the model's provider refused to answer: {why}"),
            Self::Looping => "the model kept repeating itself, so its reply was stopped".to_owned(),
            Self::Unknown(reason) => {
                format!(
                    "the model stopped with `{reason}`, which bufmate does not know, so its reply may be incomplete"
                )
            }
        })
    }
}
