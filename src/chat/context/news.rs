//! Builds the message that the model gets between its steps: the user's messages with their
//! context, and notes about changed files, finished tasks and the mode.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::agent_history::AgentHistory;
use super::mentions::{self, Mention};
use super::prompt::Prompt;
use super::{instructions, situation, system_prompt};
use crate::chat::drafts;
use crate::chat::lifecycle::services::ChatServices;
use crate::chat::transcript::Record;
use crate::chat::turn::dispatch;
use crate::chat::turn::setup::TurnSetup;
use crate::commands::checked_files;
use crate::config::Mode;
use crate::host::Level;
use crate::model::{Content, Image, Message};
use crate::permissions::Caller;
use crate::policy::{Action, Target};
use crate::tools::{self, ToolContext};

/// Adds everything that has come up since the model's last step to the history, as one message.
/// Returns whether there was anything.
pub async fn deliver(turn: &TurnSetup, agent_history: &mut AgentHistory) -> bool {
    agent_history.keep_undelivered();
    let prompts = std::mem::take(&mut agent_history.history.undelivered);
    let Some(content) = next_message(turn, agent_history, &prompts).await else { return false };
    agent_history.record_message(Message::User(content));
    let stored = Vec::from_iter(prompts.iter().filter_map(|prompt| prompt.id));
    if !stored.is_empty() {
        agent_history.record(Record::Delivered { prompts: stored });
    }
    true
}

async fn next_message(
    turn: &TurnSetup,
    agent_history: &mut AgentHistory,
    prompts: &[Prompt],
) -> Option<Content> {
    let mut notes = file_and_task_notes(&turn.chat, &turn.caller, agent_history).await;
    notes.extend(mode_notes(turn, agent_history));
    notes.extend(situation::notes(turn, agent_history).await);
    let mut content = Content::default();
    let mut parts = Vec::new();
    for prompt in prompts {
        let context = dispatch::tool_context(turn.handles(), &agent_history.seen, "Read");
        parts.extend(prompt.context.as_ref().and_then(|place| place.describe(&context)));
        let found = mentions::find(&prompt.text, &context.caller);
        found.warnings.iter().for_each(|text| turn.caller.notice(Level::Warning, text));
        for mention in found.files {
            let name = &mention.name;
            match attach(&mention, &context, agent_history).await {
                Ok(file) => {
                    parts
                        .push(format!("<file name=\"{name}\">\n{}\n</file>", file.text.trim_end()));
                    content.images.extend(file.images);
                }
                Err(error) => {
                    let text = format!("@{name} was not attached. {error:#}");
                    turn.caller.notice(Level::Warning, text);
                }
            }
        }
        let pasted = mentions::images(&prompt.text, &context)
            .filter(|_| prompt.is_typed)
            .collect::<Vec<_>>();
        let files = pasted.iter().map(|target| read_pasted(target, &context));
        let decoded = prompt
            .images
            .iter()
            .map(|it| Ok((it.name.clone(), BASE64_STANDARD.decode(&*it.data)?)));
        for attachment in files.chain(decoded).collect::<Vec<_>>() {
            match prepare(attachment).await {
                Ok(image) => content.images.push(image),
                Err(error) => turn
                    .caller
                    .notice(Level::Warning, format!("An image was not attached: {error:#}")),
            }
        }
        agent_history.seen.lock().revealed.add_unknown_in(&prompt.text);
        agent_history.history.requests.push(prompt.text.clone());
        parts.push(prompt.written());
    }
    notes.append(&mut agent_history.notes);
    parts.splice(..0, note(&notes));
    content.text = parts.join("\n\n");
    (!content.text.is_empty()).then_some(content)
}

/// The notes for a guest agent, which gets them with the result of its next call.
pub async fn for_guest(
    chat: &ChatServices,
    caller: &Caller,
    agent_history: &mut AgentHistory,
) -> Vec<String> {
    let mut notes = std::mem::take(&mut agent_history.notes);
    notes.extend(file_and_task_notes(chat, caller, agent_history).await);
    let mode = system_prompt::mode(caller);
    notes.extend(
        (agent_history.told_mode.replace(mode.clone()).as_ref() != Some(&mode)).then_some(mode),
    );
    notes
}

pub fn note(notes: &[String]) -> Option<String> {
    (!notes.is_empty()).then(|| format!("<note from=\"bufmate\">\n{}\n</note>", notes.join("\n")))
}

async fn file_and_task_notes(
    chat: &ChatServices,
    caller: &Caller,
    agent_history: &AgentHistory,
) -> Vec<String> {
    let draft_notes = drafts::news(chat, caller).await;
    let mut notes = draft_notes.unwrap_or_else(|error| vec![format!("{error:#}")]);
    let rules = caller.rules();
    let changed =
        agent_history.seen.lock().news(&rules.workspace, |path| rules.policy.may_show(path, true));
    for (path, note) in changed {
        notes.push(note);
        if chat.chats.ledger.take_news_of_undo(&chat.id, &path) {
            let warning = "That takes back an edit of yours. Do not redo it unless the user asks.";
            notes.push(warning.to_owned());
        }
    }
    notes.extend(checked_files::late_notes(&chat.runner.late_checks, caller).await);
    if caller.agent.is_none() {
        notes.extend(chat.tasks.take_endings());
    }
    notes
}

fn mode_notes(turn: &TurnSetup, agent_history: &mut AgentHistory) -> Vec<String> {
    let mut notes = Vec::new();
    let is_planning = turn.caller.rules().policy.mode == Mode::Plan;
    if std::mem::replace(&mut agent_history.knows_plan_mode, is_planning) != is_planning {
        let note = match is_planning {
            true => {
                "Plan mode is on: nothing can be changed. Read, and propose a plan with ExitPlanMode."
            }
            false => "Plan mode is off.",
        };
        notes.push(note.to_owned());
    }
    if !is_planning {
        notes.extend(changed_mode(turn, agent_history));
    }
    notes
}

/// The system prompt stays as it was first sent, so a later mode comes as a note.
fn changed_mode(turn: &TurnSetup, agent_history: &mut AgentHistory) -> Option<String> {
    let history = &agent_history.history;
    let system = &history.prefix.as_ref()?.system;
    let said = history.messages.iter().rev().filter_map(|message| match message {
        Message::User(content) => Some(&content.text),
        _ => None,
    });
    let has_mode = |text: &&String| text.contains(system_prompt::MODE_LABEL);
    let current = system_prompt::mode(&turn.caller);
    let knows = match &agent_history.told_mode {
        Some(told) => *told == current,
        None => said.chain([system]).find(has_mode).is_none_or(|last| last.contains(&current)),
    };
    agent_history.told_mode = Some(current.clone());
    (!knows && has_mode(&system)).then_some(current)
}

async fn attach(
    mention: &Mention,
    context: &ToolContext,
    agent_history: &mut AgentHistory,
) -> Result<Content> {
    let target = context.caller.target(&mention.name)?;
    context.caller.permit(&Action::Read(target.clone())).await?;
    instructions::add_for_file(agent_history, &target.real, &context.caller);
    Ok(tools::read_file(&target.real, mention.lines, context).await?.content)
}

/// Reads an image whose path the user pasted. They named it themselves, so nobody is asked, but a
/// rule can still forbid it.
fn read_pasted(target: &Target, context: &ToolContext) -> Result<(String, Vec<u8>)> {
    let name = context.workspace.display(&target.real);
    ensure!(context.rules().policy.may_show(&target.real, true), "a rule guards {name}");
    let bytes = crate::os::disk::read(&target.real)?.unwrap_or_default();
    Ok((name, bytes))
}

async fn prepare(attachment: Result<(String, Vec<u8>)>) -> Result<Image> {
    let (name, bytes) = attachment?;
    let picture = tokio::task::spawn_blocking(move || tools::image::prepare(&bytes)).await?;
    Ok(picture.with_context(|| format!("{name} is not a usable image"))?.image)
}
