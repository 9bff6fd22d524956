//! Renders the chat file below the divider: the status, whatever waits for the user, and the turns.

use std::time::Duration;

use tokio::time::Instant;

use crate::chat::overview::Summary;
use crate::chat::slash::is_command_without_model;
use crate::chat::transcript::markdown::View;
use crate::config::helix_keys::{Action, Keys};
use crate::host::approvals::Pending;
use crate::host::{Approval, ApprovalKind, ChatId, DRAFT_TOOL, Event, Risk, Status};
use crate::text::display::{counted, fenced, one_line};
use crate::workspace::Workspace;

const LINES_SHOWN: usize = 400;
const STREAMED_LINES: usize = 400;
const STREAMED_BYTES: usize = 16_000;
const TURNS_SHOWN: usize = 20;
const SUMMARY_LINES: usize = 8;
const FILES_LISTED: usize = 30;
const BLOCKS_SHOWN: usize = 60;
pub const OTHER_CHATS_SHOWN: usize = 8;
const FOOTER_START: &str = "<!-- chat ";
const FOOTER_END: &str = " -->";

/// The chat that the file shows.
#[derive(Default)]
pub(super) struct Body {
    pub chat_id: Option<ChatId>,
    view: View,
    is_shortened: bool,
    /// When the next attempt is due, and why.
    retry: Option<(Instant, String)>,
    /// What the turn is waiting for.
    waiting: Option<String>,
}

/// What the chat file shows beside the chat itself.
pub struct DrawContext<'a> {
    pub workspace: &'a Workspace,
    pub status: &'a Status,
    pub keys: &'a Keys,
    /// Whether any buffer has unsaved text, which `:reload-all` would discard.
    pub has_unsaved: bool,
    pub pending: &'a [Pending],
    pub other_chats: &'a [Summary],
}

impl Body {
    pub fn new(chat_id: ChatId, events: &[Event]) -> Self {
        let mut view = View::default();
        events.iter().for_each(|event| view.apply(event));
        let is_shortened = view.keep_last(TURNS_SHOWN, BLOCKS_SHOWN);
        Self { chat_id: Some(chat_id), view, is_shortened, ..Self::default() }
    }

    pub fn apply(&mut self, event: &Event) {
        self.view.apply(event);
        self.is_shortened |= self.view.keep_last(TURNS_SHOWN, BLOCKS_SHOWN);
        self.waiting = match event {
            Event::Waiting { text } => Some(format!("{text}\n")),
            Event::ToolOutput { .. } => self.waiting.take(),
            _ => None,
        };
        self.retry = match event {
            Event::Retry { attempt, delay_ms, reason } => {
                let due = Instant::now() + Duration::from_millis(*delay_ms);
                Some((due, format!("(attempt {attempt}): {reason}")))
            }
            _ => None,
        };
    }

    pub fn lacks_model(&self) -> bool {
        self.view.problem.is_some()
    }

    pub fn can_continue(&self) -> bool {
        self.view.can_continue
    }

    pub fn is_counting_down(&self) -> bool {
        self.retry.as_ref().is_some_and(|(due, _)| *due > Instant::now())
    }

    /// `notes` are paragraphs to show under the status.
    pub fn draw(&self, around: &DrawContext, notes: Vec<String>, hunks: usize) -> String {
        let working = if self.view.running { " · working…" } else { "" };
        let (status, keys) = (around.status, around.keys);
        let title = status
            .title
            .as_ref()
            .map(|title| format!("**{}**\n", one_line(title, 60)))
            .unwrap_or_default();
        let hint = match (self.view.running, keys.of(Action::Stop), keys.of(Action::Send)) {
            (true, Some(stop), _) => format!("`{stop}` stops."),
            _ if status.guest.is_some() => "Write to it in its own window.".to_owned(),
            (_, _, Some(send)) => format!("`{send}` sends."),
            _ => "Send is a code action.".to_owned(),
        };
        let mut parts = vec![format!("{title}*{}{working}* {hint}\n", status.summary)];
        parts.extend(notes);
        parts.extend(status.tasks.iter().map(|task| {
            format!("Running: {} (`/tasks stop {}`)\n", one_line(&task.title, 60), task.id)
        }));
        parts.extend(draw_other_chats(around));
        if self.lacks_model() {
            let menu = if keys.is_helix { "`Space a`" } else { "the code actions" };
            parts.push(format!(
                "**Next step:** pick **Set up a model** from {menu}.\nThen send `/continue`.\n"
            ));
        } else if self.view.can_continue {
            parts.push(
                "`/continue` goes on from there, and `/retry` starts the turn over.\n".to_owned(),
            );
        }
        parts.extend(self.waiting.clone());
        if let Some((due, what)) = &self.retry {
            let seconds = due.saturating_duration_since(Instant::now()).as_secs_f32().ceil();
            parts.push(format!("**Retrying in {seconds} s** {what}\n"));
        }
        // The answer to a command such as `/run` would be out of sight beneath a draft's diff.
        let mut turns = self.view.turns_newest_first().peekable();
        let has_draft = around.pending.iter().any(|pending| pending.request.tool == DRAFT_TOOL);
        parts.extend(turns.next_if(|turn| {
            has_draft && turn.strip_prefix("## You: ").is_some_and(is_command_without_model)
        }));
        parts.extend(
            around
                .pending
                .iter()
                .zip(1..)
                .map(|(entry, place)| draw_question(entry, place, around)),
        );
        if hunks > 0 {
            let changes = counted(hunks, "change");
            let how = match [Action::Next, Action::Keep, Action::Drop].map(|action| keys.of(action))
            {
                [Some(next), Some(keep), Some(drop)] => {
                    format!("`{next}` goes to one, `{keep}` keeps it, `{drop}` drops it")
                }
                _ => "keep or reject with code actions".to_owned(),
            };
            parts.push(format!("{changes} to review: {how}.\n"));
        }
        let mut lines = 0;
        let mut is_shortened = self.is_shortened;
        for turn in turns {
            if lines > LINES_SHOWN {
                is_shortened = true;
                break;
            }
            let is_growing = self.view.running && lines == 0;
            lines += turn.lines().count();
            parts.push(if is_growing { truncate_streaming(turn) } else { turn });
        }
        if lines == 0 && !has_draft {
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

fn draw_other_chats(DrawContext { other_chats, keys, .. }: &DrawContext) -> Option<String> {
    let line = |chat: &Summary| format!("- {} {}\n", chat.name(), chat.summary);
    let mut lines: String = other_chats.iter().take(OTHER_CHATS_SHOWN).map(line).collect();
    if other_chats.len() > OTHER_CHATS_SHOWN {
        lines += "- `/chats` lists the rest.\n";
    }
    let menu = if keys.is_helix { "`Space a`" } else { "a code action" };
    (!lines.is_empty()).then(|| format!("Other chats ({menu} goes to one):\n{lines}"))
}

/// Finds the id of the chat that an earlier server process drew in `text`.
pub(super) fn chat_in(text: &str) -> Option<ChatId> {
    let footer = text.lines().rev().find_map(|line| line.strip_prefix(FOOTER_START))?;
    Some(footer.trim_end().strip_suffix(FOOTER_END)?.into())
}

/// Truncates a streaming answer once it is well past the screen, because an editor highlights the
/// whole buffer again at each change.
fn truncate_streaming(turn: String) -> String {
    let lines: usize = turn.split_inclusive('\n').take(STREAMED_LINES).map(str::len).sum();
    let end = turn.floor_char_boundary(lines.min(STREAMED_BYTES));
    if end == turn.len() {
        return turn;
    }
    let is_in_code = turn[..end].lines().filter(|line| line.starts_with("```")).count() % 2 == 1;
    let closing = if is_in_code { "\n```" } else { "" };
    format!("{}{closing}\n\n*The rest shows when the turn ends.*\n", turn[..end].trim_end())
}

/// Renders a pending question. `place` is its number among the questions, from 1.
fn draw_question(pending: &Pending, place: usize, around: &DrawContext) -> String {
    let (request, keys) = (&pending.remaining(), around.keys);
    let detail = &request.detail;
    let explained = match request.kind {
        ApprovalKind::Wait if !keys.is_helix => format!("{detail}\n"),
        ApprovalKind::Wait if !request.title.contains("Reload ") => {
            format!("{detail}\n`{}` saves all.\n", keys.of(Action::Approve).unwrap_or(":wa"))
        }
        ApprovalKind::Wait if around.has_unsaved => {
            format!(
                "{detail}\nOther buffers are unsaved: `:wa` saves them, and then `:reload-all` reloads.\n"
            )
        }
        ApprovalKind::Wait => format!("{detail}\n`:reload-all` does that.\n"),
        ApprovalKind::Question => {
            let options: String =
                request.options.iter().map(|option| format!("- {option}\n")).collect();
            format!(
                "{detail}\n{options}\nPick an answer from the code actions, or write one above first.\n"
            )
        }
        _ if request.tool == DRAFT_TOOL && !request.files.is_empty() => draw_draft(request, keys),
        // The keys come before the diff, because a long one would push them off the screen.
        _ => format!(
            "{}Risk {}: {}.\nTo answer: {}. A reason for a no goes above.\n\n{}",
            request.remarks_as_markdown(),
            request.risk.name(),
            request.reason,
            keys.how_to_answer(),
            fenced(request.language(), detail),
        ),
    };
    // Commands need an id only to choose among several.
    let count = around.pending.len();
    let which =
        if count > 1 { format!(" ({place} of {count}, {})", pending.id) } else { String::new() };
    format!("# Waiting for you: {}{which}\n\n{explained}", request.title)
}

/// What decides the answer comes first, because a long diff would push it off the screen.
fn draw_draft(request: &Approval, keys: &Keys) -> String {
    let mut summary: Vec<String> =
        request.summary.lines().map(|line| format!("> {line}").trim_end().to_owned()).collect();
    if summary.len() > SUMMARY_LINES {
        summary.splice(SUMMARY_LINES.., ["> … (the rest is below the diff)".to_owned()]);
    }
    let mut remarks = request.remarks_as_markdown();
    if request.risk != Risk::Low {
        remarks += &format!("- Risk {}: {}.\n", request.risk.name(), request.reason);
    }
    let mut files: Vec<String> =
        request.files.iter().take(FILES_LISTED).map(|file| format!("- {}", file.line())).collect();
    files.extend(
        (request.files.len() > FILES_LISTED)
            .then(|| format!("- and {} more", request.files.len() - FILES_LISTED)),
    );
    let menu = if keys.is_helix { "`Space a`" } else { "A code action" };
    let how = format!(
        "{}. Or reply above, and the agent goes on. {menu} edits a file in the draft, or shows a check's output.",
        keys.how_to_answer_draft()
    );
    let others = (!request.other_commands.is_empty())
        .then(|| format!("Other commands:\n\n- {}", request.other_commands.join("\n- ")));
    let parts = [
        summary.join("\n"),
        remarks,
        files.join("\n"),
        how,
        fenced(request.language(), &request.detail),
        others.unwrap_or_default(),
    ];
    Vec::from_iter(parts.iter().map(|part| part.trim_end()).filter(|part| !part.is_empty()))
        .join("\n\n")
        + "\n"
}
