//! Makes room in the context. The full history stays in the transcript.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::history::History;
use super::transcript::Record;
use super::turn::{Ending, Turn};
use crate::host::{Event, Level};
use crate::model::{FailureKind, Message, Prefix, Progress, Request};
use crate::session::Recorder;
use crate::text::display::{clip, compact_number, head_and_tail};

const INSTRUCTIONS: &str = "Summarize this chat between a user and a coding agent, so that the agent can go on from \
    the summary alone. Keep the goal, the user's constraints, decisions and their reasons, what is done, what failed, \
    and the open tasks. Name files exactly. Be brief.";
const FILES_LISTED: usize = 60;

impl Turn<'_> {
    /// The result is one user message: no provider objects to that, whatever reasoning it had signed.
    pub async fn compact(&self, history: &mut History, focus: &str) -> Result<(), Ending> {
        let before = history.tokens();
        // In bytes, this is a third of the context, or of as much as has proved too much.
        let room = self.model.context_tokens.min(before.max(4000)) as usize;
        let summary = self.summarize(history, focus, room * 2).await?;

        let mut text = String::from("[The chat so far was compacted. Go on with the task.]\n");
        let mut section = |title: &str, body: &str, limit: usize| {
            if !body.trim().is_empty() {
                let _ = write!(text, "\n## {title}\n{}\n", head_and_tail(body.trim(), limit));
            }
        };
        if let Some((latest, earlier)) = history.requests.split_last() {
            let earlier: Vec<String> =
                earlier.iter().map(|request| format!("- {}", clip(request, room / 20))).collect();
            section("The user's earlier messages", &earlier.join("\n"), room / 8);
            section("The user's latest message", latest, room / 4);
        }
        section("Summary", &summary, room / 4);
        let open: Vec<String> = self
            .session
            .tasks
            .list()
            .iter()
            .filter(|task| task.is_open() && self.asker.is_none())
            .map(|task| task.line())
            .collect();
        section("Open tasks", &open.join("\n"), room / 8);
        let worktree = self
            .session
            .worktree()
            .map(|worktree| format!("You are in the worktree {}.", worktree.folder.display()));
        section("Workspace", &worktree.unwrap_or_default(), room / 8);
        section("Files touched", &self.touched_files(), room / 12);
        section(
            "The last steps",
            &as_text(
                &history.messages[history.messages.len().saturating_sub(4).max(1)..],
                room / 8,
            ),
            room / 4,
        );

        self.conversation.record(history, Record::Compacted { summary: text });
        self.conversation.seen.lock().forget_content();
        self.conversation.forget_what_was_told();
        let text = format!(
            "Compacted the chat from about {} tokens to {}.",
            compact_number(before),
            compact_number(history.tokens())
        );
        self.log().emit(Event::Notice { level: Level::Info, text });
        Ok(())
    }

    /// The request has no tools and a size of our choosing, so it cannot act or overflow.
    async fn summarize(
        &self,
        history: &History,
        focus: &str,
        mut room: usize,
    ) -> Result<String, Ending> {
        let prefix = Prefix { system: format!("{INSTRUCTIONS} {focus}"), tools: Vec::new() };
        let whole = as_text(&history.messages, 1500);
        loop {
            let messages = [Message::User(
                format!("{}\n\nWrite the summary now.", head_and_tail(&whole, room)).into(),
            )];
            let request =
                Request { cache_key: &self.log().chat_id, prefix: &prefix, messages: &messages };
            let mut report = |progress| {
                if let Progress::Retry(retry) = progress {
                    self.log().emit(retry.into());
                }
            };
            match self.cancel.run_until_cancelled(self.model.complete(&request, &mut report)).await
            {
                None => return Err(Ending::CANCELLED),
                Some(Ok(reply)) => {
                    (self.meter)(reply.usage, None);
                    return Ok(reply.message.text);
                }
                Some(Err(failure)) if failure.kind == FailureKind::Overflow && room > 2000 => {
                    room /= 3
                }
                Some(Err(failure)) => {
                    return Err(Ending::failed(format!("cannot compact the chat: {failure}")));
                }
            }
        }
    }

    fn touched_files(&self) -> String {
        let workspace = self.session.workspace();
        let changed: BTreeSet<String> = self
            .session
            .journal
            .lock()
            .files()
            .iter()
            .map(|file| workspace.display(&file.path))
            .collect();
        let read: BTreeSet<String> =
            self.conversation.seen.lock().paths().map(|path| workspace.display(path)).collect();
        let lines = changed
            .iter()
            .map(|name| format!("- {name} (changed)"))
            .chain(read.difference(&changed).map(|name| format!("- {name}")));
        lines.take(FILES_LISTED).collect::<Vec<_>>().join("\n")
    }
}

/// `limit` applies to each call and result.
fn as_text(messages: &[Message], limit: usize) -> String {
    let mut text = String::new();
    for message in messages {
        let _ = match message {
            Message::User(content) => writeln!(text, "User: {}", content.text),
            Message::Tool(result) => {
                writeln!(
                    text,
                    "Result of {}: {}",
                    result.tool,
                    head_and_tail(&result.content.text, limit)
                )
            }
            Message::Assistant(reply) => {
                let calls = reply.calls.iter().map(|call| {
                    format!("[{} {}]", call.name, clip(&call.input.to_string(), limit))
                });
                writeln!(text, "Agent: {} {}", reply.text, calls.collect::<Vec<_>>().join(" "))
            }
        };
    }
    text
}
