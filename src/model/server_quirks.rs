//! What a model's server has refused, and how a request does without it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Assistant, Content, Image, Message, ToolResult};
use crate::config::dirs;
use crate::log::LogError;
use crate::{http, text};

const FILE: &str = "models.json";
/// A refused feature is tried again after this long, because servers get upgraded.
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
pub(super) const MAX_IMAGES_KEPT: usize = 200;
const NOTE_START: &str = "<note from=\"bufmate\">";
const NOTE_END: &str = "</note>";
const IMAGE_NOTE: &str =
    "[An image is left out here, because your server refuses it. You cannot see it.]";
/// The text of an assistant message that is inserted where a server needs the roles to alternate.
pub(super) const FILLER: &str = "OK.";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ServerQuirks {
    pub refuses_images: bool,
    /// The digests of individual images that were refused, such as one that is too large.
    pub refused_images: BTreeSet<String>,
    /// Whether the server refuses a user message that follows a tool result or another user
    /// message.
    pub needs_strict_order: bool,
    pub refuses_system_role: bool,
    /// The refused value of each field, by JSON pointer. Another value for the field is still
    /// tried.
    pub refused_fields: BTreeMap<String, Value>,
    /// Whether the server wants `max_tokens` where we would send `max_completion_tokens`, or the
    /// other way round.
    pub renames_output_limit: bool,
    pub max_output_tokens: Option<u64>,
    pub context_tokens: Option<u64>,
    /// What the context was taken to be when the server named a smaller one.
    pub assumed_context: Option<u64>,
    /// Whether the server is a gateway that lacks the Responses format.
    pub speaks_only_chat: bool,
    /// Whether the server takes tools only with reasoning turned off, as newer GPT models do in
    /// Chat Completions.
    pub needs_reasoning_off: bool,
    pub refuses_reasoning: bool,
    #[serde(skip)]
    pub transient: TransientQuirks,
}

/// Refusals that one chat's history causes. They say nothing about the model, so they are not
/// stored.
#[derive(Clone, Default, PartialEq)]
pub struct TransientQuirks {
    /// The digests of earlier reasoning that the server no longer accepts.
    pub refused_reasoning: BTreeSet<String>,
    /// Whether the turn began without thinking, so that thinking cannot be turned on until the
    /// next.
    pub lacks_thinking: bool,
    /// What is left of the context for the reply.
    pub max_output_tokens: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    models: BTreeMap<String, (Timestamp, ServerQuirks)>,
}

fn key(id: &str, base_url: &str) -> String {
    format!("{id} at {}", http::without_credentials(base_url))
}

fn is_recent(since: Timestamp) -> bool {
    Timestamp::now().duration_since(since).unsigned_abs() < KEPT_FOR
}

/// Forgets all stored quirks, and returns how many models had any.
pub fn forget_all() -> Result<usize> {
    dirs::update_state(FILE, |stored: &mut Stored| std::mem::take(&mut stored.models).len())
}

pub(super) fn digest_of(image: &Image) -> String {
    text::digest(image.data.as_bytes())
}

pub(super) fn reasoning_in(message: &Message) -> Option<String> {
    let Message::Assistant(Assistant { opaque: Some(opaque), .. }) = message else { return None };
    Some(text::digest(opaque.data.to_string().as_bytes()))
}

pub(super) fn images_in(message: &Message) -> &[Image] {
    match message {
        Message::User(content) | Message::Tool(ToolResult { content, .. }) => &content.images,
        Message::Assistant(_) => &[],
    }
}

impl ServerQuirks {
    pub fn remembered(id: &str, base_url: &str) -> Self {
        let stored =
            dirs::load_state::<Stored>(FILE).or_log("cannot read what servers have refused");
        let found = stored.and_then(|mut stored| stored.models.remove(&key(id, base_url)));
        found.filter(|(since, _)| is_recent(*since)).map(|(_, quirks)| quirks).unwrap_or_default()
    }

    pub fn remember(&self, id: &str, base_url: &str) {
        let update = |stored: &mut Stored| {
            stored.models.retain(|_, (since, _)| is_recent(*since));
            stored.models.insert(key(id, base_url), (Timestamp::now(), self.clone()));
        };
        dirs::update_state(FILE, update).or_log("cannot store what a server has refused");
    }

    /// The messages as this server accepts them. The history itself is unchanged, so that another
    /// model still gets all of it.
    pub fn messages<'a>(&self, system: &str, messages: &'a [Message]) -> Cow<'a, [Message]> {
        let changes_content = self.refuses_images
            || self.refuses_reasoning
            || !self.refused_images.is_empty()
            || !self.transient.refused_reasoning.is_empty();
        if !changes_content && !self.needs_strict_order && !self.refuses_system_role {
            return messages.into();
        }
        let mut adapted: Vec<Message> = Vec::new();
        for message in messages.iter().cloned().map(|message| self.content(message)) {
            match (adapted.last_mut().filter(|_| self.needs_strict_order), message) {
                (Some(Message::Tool(result)), Message::User(note)) if is_note(&note) => {
                    result.content.text += &format!("\n\n{}", note.text);
                }
                (Some(Message::Tool(_)), user @ Message::User(_)) => {
                    let filler = Assistant { text: FILLER.to_owned(), ..Assistant::default() };
                    adapted.extend([Message::Assistant(filler), user]);
                }
                (Some(Message::User(earlier)), Message::User(later)) => {
                    earlier.text += &format!("\n\n{}", later.text);
                    earlier.images.extend(later.images);
                }
                (_, message) => adapted.push(message),
            }
        }
        if let Some(Message::User(first)) = adapted.first_mut().filter(|_| self.refuses_system_role)
        {
            first.text = format!("{system}\n\n{}", first.text);
        }
        adapted.into()
    }

    pub fn output_limit(&self, wanted: u64) -> u64 {
        [self.max_output_tokens, self.transient.max_output_tokens]
            .into_iter()
            .flatten()
            .fold(wanted, u64::min)
    }

    pub fn remove_refused_fields(&self, body: &mut Value) {
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|name, _| name != "thinking" || !self.transient.lacks_thinking);
            fields.extend(
                self.needs_reasoning_off.then(|| ("reasoning_effort".to_owned(), "none".into())),
            );
        }
        // Remove nested fields first, since the parent's refused value may have been recorded
        // without them.
        for (pointer, refused) in self.refused_fields.iter().rev() {
            if let Some((parent, name)) = pointer.rsplit_once('/')
                && let Some(fields) = body.pointer_mut(parent).and_then(Value::as_object_mut)
                && fields.get(name).is_some_and(|value| value == refused || refused.is_null())
            {
                fields.shift_remove(name);
            }
        }
        if self.refuses_cache_markers() {
            let blocks = body.get_mut("system").and_then(Value::as_array_mut).into_iter().flatten();
            blocks
                .filter_map(Value::as_object_mut)
                .for_each(|it| drop(it.shift_remove("cache_control")));
        }
    }

    pub fn refuses_cache_markers(&self) -> bool {
        self.refused_fields.contains_key("/cache_control")
    }

    fn content(&self, mut message: Message) -> Message {
        let is_refused = || {
            reasoning_in(&message).is_some_and(|it| self.transient.refused_reasoning.contains(&it))
        };
        let drops_reasoning =
            self.refuses_reasoning || !self.transient.refused_reasoning.is_empty() && is_refused();
        match &mut message {
            Message::Assistant(said) => drop(said.opaque.take_if(|_| drops_reasoning)),
            Message::User(content) | Message::Tool(ToolResult { content, .. }) => {
                let count = content.images.len();
                content.images.retain(|it| {
                    !self.refuses_images && !self.refused_images.contains(&digest_of(it))
                });
                if content.images.len() < count {
                    content.text =
                        format!("{}\n{IMAGE_NOTE}", content.text).trim_start().to_owned();
                }
            }
        }
        message
    }
}

/// Whether the message is only a note from bufmate. Only those may be appended to a tool result,
/// because the user's own words must not look like a tool's output.
fn is_note(content: &Content) -> bool {
    let text = &content.text;
    content.images.is_empty()
        && text.starts_with(NOTE_START)
        && text.find(NOTE_END).is_some_and(|at| at + NOTE_END.len() == text.len())
}
