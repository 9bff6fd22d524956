//! `/try`: one task in several chats, each with a draft of its own.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;

use super::context::agent_history::AgentHistory;
use super::context::prompt::Prompt;
use super::lifecycle::actor::Chat;
use super::lifecycle::handle::{ChatHandle, SendOptions};
use super::lifecycle::services::ChatServices;
use super::lifecycle::status::SharedUsage;
use super::overview::{self, Checks, Summary};
use super::transcript::{Record, Transcript};
use super::turn::ending::Ending;
use crate::config::{Mode, secrets};
use crate::host::{ChatId, Level, Outcome};
use crate::model::Model;
use crate::permissions::{Caller, Choices};
use crate::text::display::one_line;
use crate::workspace::DraftFiles;

const MAX_TRIES: usize = 8;
const USAGE: &str = "write it as /try N TEXT, or /try MODEL,MODEL TEXT";

pub struct Tries {
    /// Each try's model. `None` is the chat's own.
    models: Vec<Option<String>>,
    pub task: Prompt,
}

impl Tries {
    /// `prompt` holds what follows `/try`.
    pub fn parse(prompt: Prompt) -> Result<Self> {
        let (first, mut rest) = prompt.text.split_once(char::is_whitespace).context(USAGE)?;
        let mut which = first.to_owned();
        while which.ends_with(',') {
            let next;
            (next, rest) = rest.trim_start().split_once(char::is_whitespace).context(USAGE)?;
            which += next;
        }
        let models: Vec<_> = match which.parse::<usize>() {
            Ok(count) => vec![None; count.min(MAX_TRIES + 1)],
            Err(_) => {
                ensure!(which.contains([',', '/']) && !which.split(',').any(str::is_empty), USAGE);
                which.split(',').map(|id| Some(id.to_owned())).collect()
            }
        };
        ensure!((1..=MAX_TRIES).contains(&models.len()), "a task can have 1 to {MAX_TRIES} tries");
        Ok(Self { models, task: Prompt { text: rest.trim().to_owned(), ..prompt } })
    }
}

/// Runs the tries to their end, and then compares them. Stopping this turn stops them all.
pub async fn run(
    chat: &Arc<ChatServices>,
    caller: &Caller,
    Tries { models: wanted, task }: Tries,
    agent_history: &mut AgentHistory,
) -> Result<Ending> {
    let chats = &chat.chats;
    ensure!(
        !chat.draft.is_waiting(),
        "tries start from the project, so first accept or discard this chat's draft"
    );
    let (settings, own) = (chats.settings()?, chat.permissions.choices());
    let mut models = Vec::new();
    for id in &wanted {
        let selecting = Model::select(&settings, id.as_deref().or(own.model.as_deref()));
        models.push(caller.cancel.run_until_cancelled(selecting).await.context("cancelled")??);
    }
    let reserve = |model: &Model| {
        let (mode, model) = (Some(Mode::Draft), Some(model.id.clone()));
        chats.reserve(Choices { mode, model, before_plan: None, approve_all: false, ..own.clone() })
    };
    let ids: Vec<ChatId> = models.iter().map(reserve).collect();
    let (mut tries, shared_usage) = (Vec::new(), SharedUsage::default());
    for (id, model) in ids.iter().zip(&models) {
        let number = tries.len() + 1;
        let title = format!("Try {number} of {}: {}", ids.len(), secrets::mask(&task.text));
        let transcript = Transcript::new(id, &chats.workspace.root(), chats.user.clone())?;
        // The task may refer to what was said in this chat.
        for message in agent_history.history.messages.iter().cloned() {
            transcript.write(Record::Message { message });
        }
        transcript.write(Record::Model { id: model.id.clone() });
        transcript.write(Record::Tries { chats: ids.clone() });
        transcript.rename(&one_line(&title, 70))?;
        transcript.close();
        tries.push(Chat::open(chats, id).await?);
    }
    let start = |(one, model): (&ChatHandle, Model)| {
        let (one, task, shared_usage) = (one.clone(), task.clone(), Some(shared_usage.clone()));
        let options = SendOptions { model: Some(model), shared_usage, ..SendOptions::default() };
        async move {
            match one.send_with(task, options).await {
                Ok(sent) => sent.until_ended().await,
                Err(error) => Ending::failed(format!("{error:#}")),
            }
        }
    };
    caller.notice(Level::Info, "Each try works in a chat and a draft of its own.");
    let mut working = std::pin::pin!(join_all(tries.iter().zip(models).map(start)));
    let endings = tokio::select! {
        biased;
        endings = &mut working => endings,
        () = caller.cancel.cancelled() => {
            tries.iter().for_each(ChatHandle::stop);
            working.await
        }
    };

    let mut listed = overview::list(chats, Checks::Judged).await;
    listed.retain(|summary| ids.contains(&summary.chat_id));
    let described: Vec<String> = listed.iter().map(|it| describe(it, chat)).collect();
    caller.notice(Level::Info, described.join("\n\n"));
    agent_history.add_stored_note(format!(
        "The user gave this task to other chats, whose drafts you cannot see: {}",
        one_line(&task.text, 300)
    ));
    if listed.iter().any(|summary| !summary.files.is_empty()) {
        let text = "Nothing has landed. Accepting one try discards the others.";
        caller.notice(Level::Info, text);
    }
    let has_finished = endings.iter().any(|ending| ending.outcome == Outcome::Finished);
    Ok(endings.into_iter().next().filter(|_| !has_finished).unwrap_or(Ending::FINISHED))
}

fn describe(one: &Summary, chat: &ChatServices) -> String {
    let name = one.title.split(':').next().unwrap_or_default();
    let model = one.model.as_deref().unwrap_or_default();
    let id = &one.chat_id;
    let next = match chat.chats.workspace.editor() {
        Some(_) => format!("`/resume {id}` shows it."),
        None if one.files.is_empty() => format!("`bufmate chats replay {id}` shows it."),
        None => format!("`bufmate run --resume {id} /accept` lands it."),
    };
    let checks: String = one.checks.iter().map(|check| check.line() + "  \n").collect();
    format!("{name}, {model}: {}  \n{checks}{next}", one.summary)
}

/// After one try has landed. Returns what to add to its report.
pub async fn discard_others(chat: &ChatServices, caller: &Caller) -> String {
    let mut others = chat.transcript.activity().tries;
    others.retain(|id| *id != chat.id && chat.chats.knows(id));
    if others.is_empty() {
        return String::new();
    }
    chat.transcript.write(Record::Tries { chats: Vec::new() });
    let mut report = String::new();
    for id in others {
        match caller.cancel.run_until_cancelled(discard(chat, &id)).await {
            Some(Ok(Some(name))) => {
                report += &format!("\n- Discarded {name}. `/restore` in chat {id} brings it back.")
            }
            Some(Err(error)) => report += &format!("\n- The try in chat {id} stays: {error:#}"),
            Some(Ok(None)) | None => {}
        }
    }
    report
}

/// Returns the chat's name if it had a draft.
async fn discard(chat: &ChatServices, id: &ChatId) -> Result<Option<String>> {
    let other = Chat::open(&chat.chats, id).await?;
    // It was accepted or discarded earlier, and what it holds now is other work.
    if other.transcript().activity().tries.is_empty() {
        return Ok(None);
    }
    other.transcript().write(Record::Tries { chats: Vec::new() });
    other.stop();
    if !other.is_running() && !other.draft().is_waiting() {
        return Ok(None);
    }
    let ending = other.send("/discard".into()).await?.until_ended().await;
    ensure!(!other.draft().is_waiting(), "{}", ending.message.unwrap_or_default());
    Ok((ending.outcome == Outcome::Finished).then(|| other.name()))
}
