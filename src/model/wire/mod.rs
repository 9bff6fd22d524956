//! One file for each wire format, and the framing that they share.

mod body;
mod chat;
mod messages;
mod ollama;
mod responses;
mod tool_list;

use serde_json::Value;
use tokio_util::bytes::BytesMut;
use tokio_util::codec::{Decoder as _, LinesCodec};

pub use self::body::Body;
pub use self::tool_list::ToolList;
use super::reply::PartialReply;
use super::{Delta, Failure, Reply};
pub use crate::config::Wire as Format;
use crate::text::display::clip;

const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_STREAM_BYTES: usize = 128 << 20;

/// Turns the bytes of a response into a reply, however they are split.
pub struct Decoder {
    format: Format,
    lines: LinesCodec,
    unread: BytesMut,
    received: usize,
    /// The `data:` lines of an event that is not complete yet.
    data: String,
    /// The start of whatever was not an event, to show when no event comes at all.
    stray: String,
    reply: PartialReply,
    /// What a format keeps between events.
    memory: Vec<Value>,
}

impl Decoder {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            lines: LinesCodec::new_with_max_length(MAX_LINE_BYTES),
            unread: BytesMut::new(),
            received: 0,
            data: String::new(),
            stray: String::new(),
            reply: PartialReply::default(),
            memory: Vec::new(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.reply.ended
    }

    pub fn feed(&mut self, bytes: &[u8], show: &mut dyn FnMut(Delta)) -> Result<(), Failure> {
        self.received += bytes.len();
        if self.received > MAX_STREAM_BYTES {
            return Err(Failure::fatal("the model's reply is larger than 128 MiB"));
        }
        self.unread.extend_from_slice(bytes);
        let unreadable =
            |error| Failure::fatal(format!("the model's stream cannot be read: {error}"));
        while !self.reply.ended
            && let Some(line) = self.lines.decode(&mut self.unread).map_err(unreadable)?
        {
            self.line(&line)?;
            self.reply.deltas.drain(..).for_each(&mut *show);
        }
        Ok(())
    }

    pub fn finish(mut self, model_id: &str, show: &mut dyn FnMut(Delta)) -> Result<Reply, Failure> {
        // The last line may lack its newline. If it cannot be decoded, the error below about the
        // missing end is more useful.
        if let Ok(Some(line)) = self.lines.decode_eof(&mut self.unread)
            && !self.reply.ended
        {
            self.line(&line)?;
        }
        self.reply.flush();
        self.reply.deltas.drain(..).for_each(show);
        // Some Chat Completions servers never send `[DONE]`.
        if !self.reply.ended && (self.format != Format::Chat || self.reply.stop.is_none()) {
            return Err(match serde_json::from_str::<Value>(&self.stray) {
                Ok(body) if !body["error"].is_null() => Failure::from_event(&body),
                _ if !self.stray.is_empty() && !self.reply.has_text() => Failure::fatal(format!(
                    "the answer is not a model's stream; check `base_url`: {}",
                    clip(&self.stray, 200)
                )),
                _ => Failure::transient("the model's stream ended before the reply did"),
            });
        }
        if self.reply.stop.is_none() && self.reply.is_cut_short() {
            return Err(Failure::transient("the model's stream ended before the reply did"));
        }
        Ok(self.reply.finish(model_id))
    }

    fn line(&mut self, line: &str) -> Result<(), Failure> {
        let line = line.trim_start_matches('\u{feff}');
        let data = match line.split_once(':') {
            _ if line.is_empty() && self.data.is_empty() => return Ok(()),
            _ if line.is_empty() => {
                return Err(Failure::transient(format!(
                    "the model sent an event that is not JSON: {}",
                    clip(&self.data, 200)
                )));
            }
            _ if self.format == Format::Ollama => line,
            Some(("data", data)) => data.trim(),
            Some(("error", data)) => {
                return Err(Failure::from_event(
                    &serde_json::from_str(data).unwrap_or(data.into()),
                ));
            }
            Some(("" | "event" | "id" | "retry", _)) => return Ok(()),
            _ => {
                self.stray.push_str(
                    clip(line, 4096usize.saturating_sub(self.stray.len())).trim_end_matches('…'),
                );
                return Ok(());
            }
        };
        if data == "[DONE]" {
            self.reply.ended |= self.format == Format::Chat;
            return Ok(());
        }
        self.data.push_str(data);
        let Ok(event) = serde_json::from_str::<Value>(&self.data) else { return Ok(()) };
        self.data.clear();
        if !event["error"].is_null() || event["type"] == "error" {
            return Err(Failure::from_event(&event));
        }
        match self.format {
            Format::Chat => chat::event(&event, &mut self.reply),
            Format::Messages => messages::event(&event, &mut self.reply, &mut self.memory),
            Format::Responses => responses::event(&event, &mut self.reply, &mut self.memory),
            Format::Ollama => ollama::event(&event, &mut self.reply),
        }
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Adds `text` to a string field of an object.
fn append(object: &mut Value, field: &str, text: &Value) {
    let (Some(object), Some(text)) = (object.as_object_mut(), text.as_str()) else { return };
    match object.get_mut(field) {
        Some(Value::String(so_far)) => so_far.push_str(text),
        _ => drop(object.insert(field.to_owned(), text.into())),
    }
}

/// Restricts a call's id or name to what every vendor accepts, since the history may come from
/// another one.
fn sanitize(name: &str) -> String {
    name.chars()
        .take(64)
        .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
        .collect()
}
