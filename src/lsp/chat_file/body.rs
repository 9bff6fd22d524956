//! What stands below the divider: the status, whatever waits for the user, and the turns.

use std::time::Duration;

use tokio::time::Instant;

use crate::chat::EditorContext;
use crate::chat::view::View;
use crate::host::approvals::Pending;
use crate::host::{ApprovalKind, ChatId, Event};
use crate::text::display::{counted, fenced};
use crate::workspace::Workspace;

const LINES_SHOWN: usize = 400;
const TURNS_SHOWN: usize = 20;
const BLOCKS_SHOWN: usize = 60;
const FOOTER_START: &str = "<!-- chat ";
const FOOTER_END: &str = " -->";

/// The chat on show.
#[derive(Default)]
pub(super) struct Body {
    pub chat_id: Option<ChatId>,
    view: View,
    is_shortened: bool,
    /// When the next attempt is due, and why.
    retry: Option<(Instant, String)>,
}

/// What the chat file shows beside the chat itself.
pub struct Surroundings<'a> {
    pub workspace: &'a Workspace,
    pub status: &'a str,
    pub pending: &'a [Pending],
}

impl Body {
    pub fn new(chat_id: ChatId, events: &[Event]) -> Self {
        let mut view = View::default();
        events.iter().for_each(|event| view.apply(event));
        let is_shortened = view.keep_last(TURNS_SHOWN, BLOCKS_SHOWN);
        Self { chat_id: Some(chat_id), view, is_shortened, retry: None }
    }

    pub fn apply(&mut self, event: &Event) {
        self.view.apply(event);
        self.is_shortened |= self.view.keep_last(TURNS_SHOWN, BLOCKS_SHOWN);
        self.retry = match event {
            Event::Retry { attempt, delay_ms, reason } => {
                let due = Instant::now() + Duration::from_millis(*delay_ms);
                Some((due, format!("(attempt {attempt}): {reason}")))
            }
            _ => None,
        };
    }

    pub fn is_counting_down(&self) -> bool {
        self.retry.as_ref().is_some_and(|(due, _)| *due > Instant::now())
    }

    /// `notes` are paragraphs to show under the status.
    pub fn draw(&self, around: &Surroundings, notes: Vec<String>, hunks: usize) -> String {
        let working = if self.view.running { " · working…" } else { "" };
        let mut parts = vec![format!("*{}{working}*\n", around.status)];
        parts.extend(notes);
        if let Some((due, what)) = &self.retry {
            let seconds = due.saturating_duration_since(Instant::now()).as_secs_f32().ceil();
            parts.push(format!("**Retrying in {seconds} s** {what}\n"));
        }
        parts.extend(around.pending.iter().map(|entry| waiting(entry, around.pending.len() > 1)));
        if hunks > 0 {
            let changes = counted(hunks, "change");
            parts.push(format!("{changes} to review: keep or reject with code actions.\n"));
        }
        let mut lines = 0;
        let mut is_shortened = self.is_shortened;
        for turn in self.view.turns_newest_first() {
            if lines > LINES_SHOWN {
                is_shortened = true;
                break;
            }
            lines += turn.lines().count();
            parts.push(turn);
        }
        if lines == 0 {
            parts.push(
                "Ask anything. `@path` attaches a file, and `/help` lists the commands.\n".into(),
            );
        }
        if is_shortened {
            parts
                .push("*Older parts are left out here; `/export` writes the whole chat.*\n".into());
        }
        parts.extend(self.chat_id.iter().map(|id| format!("{FOOTER_START}{id}{FOOTER_END}\n")));
        parts.join("\n")
    }
}

/// The chat that an earlier server drew in `text`.
pub(super) fn chat_in(text: &str) -> Option<ChatId> {
    let footer = text.lines().rev().find_map(|line| line.strip_prefix(FOOTER_START))?;
    Some(footer.trim_end().strip_suffix(FOOTER_END)?.into())
}

pub(super) fn subject(context: &EditorContext, workspace: &Workspace) -> String {
    let lines = match context.lines {
        Some((first, last)) if first == last => format!(":{first}"),
        Some((first, last)) => format!(":{first}-{last}"),
        None => String::new(),
    };
    format!("Your next message is about `{}{lines}`.\n", workspace.display(&context.path))
}

/// Commands need an id only to choose among several.
fn waiting(pending: &Pending, with_id: bool) -> String {
    let request = &pending.request;
    let detail = &request.detail;
    let explained = match request.kind {
        ApprovalKind::Wait => {
            format!("{detail}\nIn Helix, `:wa` saves, and `:reload` reloads the current file.\n")
        }
        ApprovalKind::Question => {
            let options: String =
                request.options.iter().map(|option| format!("- {option}\n")).collect();
            format!(
                "{detail}\n{options}\nPick an answer from the code actions, or write one above first.\n"
            )
        }
        _ => format!(
            "{}Risk {}: {}.\nApprove or reject with a code action. To give a reason, write it \
             above first.\n",
            fenced(request.language(), detail),
            request.risk.name(),
            request.reason
        ),
    };
    let id = if with_id { format!(" ({})", pending.id) } else { String::new() };
    format!("# Waiting for you: {}{id}\n\n{explained}", request.title)
}
