//! Makes room in the context. The full history stays in the transcript.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::agent_history::AgentHistory;
use crate::chat::transcript::Record;
use crate::chat::turn::ending::Ending;
use crate::chat::turn::setup::TurnSetup;
use crate::commands::tasks::Task;
use crate::host::{Events, Level};
use crate::model::{FailureKind, Message, Prefix, Progress, Request, Stop};
use crate::text::display::{clip, compact_number, head_and_tail};

const INSTRUCTIONS: &str = "Summarize this chat between a user and a coding agent, so that the agent can go on from \
    the summary alone. Keep the goal, the user's constraints, decisions and their reasons, what is done, what failed, \
    and the open tasks. Name files exactly. Be brief.";
const FILES_LISTED: usize = 60;
const LAST_STEPS: usize = 4;
/// How often the model is asked for a summary before the compaction fails.
const ATTEMPTS: usize = 2;
const MIN_ROOM_BYTES: u64 = 4000;
const MIN_REQUEST_BYTES: usize = 2000;
const STEP_BYTES: usize = 1500;

/// Replaces the history with a summary. That is a single user message, which every provider
/// accepts, whatever signed reasoning came before. If the model gives no complete summary, the
/// history is unchanged.
pub async fn compact(
    turn: &TurnSetup,
    agent_history: &mut AgentHistory,
    focus: &str,
) -> Result<(), Ending> {
    let before = agent_history.history.tokens();
    // `room` is the summary's budget in bytes. At about three bytes a token, that is a third of the
    // context, or a third of the history if that overflowed sooner.
    let size = turn.model.size();
    let room = (size.compact_at.saturating_mul(5) / 4).min(before.max(MIN_ROOM_BYTES)) as usize;
    let summary = summarize(turn, agent_history, focus, room * 2).await?;

    agent_history
        .record(Record::Compacted { summary: assemble(turn, agent_history, &summary, room) });
    agent_history.seen.lock().forget_content();
    agent_history.forget_what_was_told();
    let is_by_choice = size.compacts_early() && before > size.compact_at;
    let [before, after, context] =
        [before, agent_history.history.tokens(), size.context_tokens].map(compact_number);
    let mut text = format!("Compacted the chat from about {before} tokens to {after}.");
    if is_by_choice {
        text += &format!(
            " The context holds {context}; `compact_at` lets a chat grow larger, and dearer."
        );
    }
    agent_history.transcript.notice(Level::Info, &text);
    Ok(())
}

/// The message that replaces the history. Each section gets a share of `room`.
fn assemble(turn: &TurnSetup, agent_history: &AgentHistory, summary: &str, room: usize) -> String {
    let history = &agent_history.history;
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
    section("Summary", summary, room / 4);
    if !turn.is_subagent() {
        let tasks = turn.chat.tasks.list();
        let open: Vec<String> =
            tasks.iter().filter(|task| task.is_open()).map(Task::line).collect();
        section("Open tasks", &open.join("\n"), room / 8);
    }
    if let Some(worktree) = turn.chat.permissions.choices().worktree {
        let place = format!("You are in the worktree {}.", worktree.folder.display());
        section("Workspace", &place, room / 8);
    }
    let calls = history.messages.iter().flat_map(|message| match message {
        Message::Assistant(reply) => {
            reply.calls.iter().map(|call| turn.registry.unwrapped(call)).collect()
        }
        _ => Vec::new(),
    });
    let loaded = calls.filter(|call| call.name == "Skill");
    let skills = BTreeSet::from_iter(
        loaded.filter_map(|call| Some(format!("- {}\n", call.input["name"].as_str()?))),
    );
    section(
        "Skills that you had loaded; load one again before you rely on it",
        &String::from_iter(skills),
        room / 20,
    );
    section("Files touched", &touched_files(turn, agent_history), room / 12);
    let last_steps = &history.messages[history.messages.len().saturating_sub(LAST_STEPS).max(1)..];
    section("The last steps", &as_text(last_steps, room / 8), room / 4);
    text
}

/// Asks the model for a summary. The request has no tools, so the model cannot act, and the text is
/// cut to `room` bytes, which shrinks if the context overflows.
async fn summarize(
    turn: &TurnSetup,
    agent_history: &AgentHistory,
    focus: &str,
    mut room: usize,
) -> Result<String, Ending> {
    let prefix = Prefix { system: format!("{INSTRUCTIONS} {focus}"), ..Prefix::default() };
    let whole = as_text(&agent_history.history.messages, STEP_BYTES);
    let failed = |why: &dyn std::fmt::Display| {
        Ending::failed(format!("cannot compact the chat, so it stays as it is: {why}"))
    };
    let mut instruction = "Write the summary now.";
    let mut attempts = 0;
    loop {
        let messages =
            [Message::User(format!("{}\n\n{instruction}", head_and_tail(&whole, room)).into())];
        let request = Request { cache_key: &turn.chat.id, prefix: &prefix, messages: &messages };
        let mut report = |progress: Progress| {
            progress.without_reply().into_iter().for_each(|it| agent_history.transcript.emit(it))
        };
        let completing = turn.model.complete(&request, &mut report);
        let reply = match turn.caller.cancel.run_until_cancelled(completing).await {
            None => return Err(Ending::CANCELLED),
            Some(Ok(reply)) => reply,
            Some(Err(failure))
                if failure.kind == FailureKind::Overflow && room > MIN_REQUEST_BYTES =>
            {
                room /= 3;
                continue;
            }
            Some(Err(failure)) => return Err(failed(&failure)),
        };
        turn.meter.add(reply.usage, None);
        let fault = match reply.stop {
            Stop::Refused(_) => "the model's provider refused to write a summary",
            Stop::Length | Stop::Paused | Stop::Looping | Stop::Unknown(_) => {
                "the model's summary was cut off"
            }
            Stop::Done if !reply.message.calls.is_empty() => "the model called a tool instead",
            Stop::Done if reply.message.text.trim().is_empty() => "the model's summary was empty",
            Stop::Done => return Ok(reply.message.text),
        };
        attempts += 1;
        if attempts == ATTEMPTS {
            return Err(failed(&fault));
        }
        tracing::warn!("{fault}; asking again");
        instruction = "Write the summary now, as plain text of at most 300 words.";
    }
}

fn touched_files(turn: &TurnSetup, agent_history: &AgentHistory) -> String {
    let workspace = turn.caller.workspace();
    let changed = turn.chat.chats.ledger.changed_files(&turn.chat.id);
    let changed: BTreeSet<String> = changed.iter().map(|path| workspace.display(path)).collect();
    let read: BTreeSet<String> =
        agent_history.seen.lock().paths().map(|path| workspace.display(path)).collect();
    let lines = (changed.iter().map(|name| format!("- {name} (changed)")))
        .chain(read.difference(&changed).map(|name| format!("- {name}")));
    let unlisted = changed.union(&read).count().saturating_sub(FILES_LISTED);
    let more = (unlisted > 0).then(|| format!("- and {unlisted} more"));
    lines.take(FILES_LISTED).chain(more).collect::<Vec<_>>().join("\n")
}

/// Renders messages as plain text, with each tool call and result cut to `limit` bytes.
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
