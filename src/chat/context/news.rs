//! What the model is told between its steps: the user's messages with their context, and news.

use anyhow::{Context, Result, ensure};

use super::context::ChatContext;
use super::mentions::{self, Mention};
use super::prompt::Attachment;
use super::thread::Thread;
use super::turn::Turn;
use super::{dispatch, drafts, instructions, system_prompt};
use crate::config::Mode;
use crate::host::Level;
use crate::model::{Content, Image, Message};
use crate::permissions::Caller;
use crate::policy::{Action, Target};
use crate::tools::{self, ToolContext};

/// Everything that has come up since the model's last step, as one message.
pub(super) async fn next_message(turn: &Turn, thread: &mut Thread) -> Option<Content> {
    let mut notes = of_files_and_tasks(&turn.chat, &turn.caller, thread).await;
    notes.extend(of_mode(turn, thread));
    let mut content = Content::default();
    let mut parts = Vec::new();
    for prompt in thread.inbox.take() {
        let context = dispatch::tool_context(turn.bench(), &thread.seen, "Read");
        parts.extend(prompt.context.as_ref().and_then(|place| place.describe(&context)));
        for mention in mentions::find(&prompt.text, &context) {
            let name = &mention.name;
            match attach(&mention, &context, thread).await {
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
        for attachment in files.chain(prompt.images.iter().cloned().map(Ok)).collect::<Vec<_>>() {
            match prepare(attachment).await {
                Ok(image) => content.images.push(image),
                Err(error) => turn
                    .caller
                    .notice(Level::Warning, format!("An image was not attached: {error:#}")),
            }
        }
        thread.history.requests.push(prompt.text.clone());
        parts.push(prompt.written());
    }
    notes.append(&mut thread.notes);
    parts.splice(..0, note(&notes));
    content.text = parts.join("\n\n");
    (!content.text.is_empty()).then_some(content)
}

/// A guest hears the news with the result of its next call.
pub(super) async fn for_guest(
    chat: &ChatContext,
    caller: &Caller,
    thread: &mut Thread,
) -> Vec<String> {
    let mut notes = std::mem::take(&mut thread.notes);
    notes.extend(of_files_and_tasks(chat, caller, thread).await);
    let mode = system_prompt::mode(caller);
    notes.extend((thread.told_mode.replace(mode.clone()).as_ref() != Some(&mode)).then_some(mode));
    notes
}

pub(super) fn note(notes: &[String]) -> Option<String> {
    (!notes.is_empty()).then(|| format!("<note from=\"bufmate\">\n{}\n</note>", notes.join("\n")))
}

async fn of_files_and_tasks(chat: &ChatContext, caller: &Caller, thread: &Thread) -> Vec<String> {
    let of_draft = drafts::news(chat, caller).await;
    let mut notes = of_draft.unwrap_or_else(|error| vec![format!("{error:#}")]);
    let rules = caller.rules();
    let changed =
        thread.seen.lock().news(&rules.workspace, |path| rules.policy.may_show(path, true));
    for (path, note) in changed {
        notes.push(note);
        if chat.chats.ledger.take_news_of_undo(&chat.id, &path) {
            let warning = "That takes back an edit of yours. Do not redo it unless the user asks.";
            notes.push(warning.to_owned());
        }
    }
    if caller.agent.is_none() {
        notes.extend(chat.tasks.take_endings());
    }
    notes
}

fn of_mode(turn: &Turn, thread: &mut Thread) -> Vec<String> {
    let mut notes = Vec::new();
    let is_planning = turn.caller.rules().policy.mode == Mode::Plan;
    if std::mem::replace(&mut thread.knows_plan_mode, is_planning) != is_planning {
        let note = match is_planning {
            true => {
                "Plan mode is on: nothing can be changed. Read, and propose a plan with ExitPlanMode."
            }
            false => "Plan mode is off.",
        };
        notes.push(note.to_owned());
    }
    if !is_planning {
        notes.extend(changed_mode(turn, thread));
    }
    notes
}

/// The system prompt stays as it was first sent, so a later mode comes as a note.
fn changed_mode(turn: &Turn, thread: &mut Thread) -> Option<String> {
    let history = &thread.history;
    let system = &history.prefix.as_ref()?.system;
    let said = history.messages.iter().rev().filter_map(|message| match message {
        Message::User(content) => Some(&content.text),
        _ => None,
    });
    let has_mode = |text: &&String| text.contains(system_prompt::MODE_LABEL);
    let current = system_prompt::mode(&turn.caller);
    let knows = match &thread.told_mode {
        Some(told) => *told == current,
        None => said.chain([system]).find(has_mode).is_none_or(|last| last.contains(&current)),
    };
    thread.told_mode = Some(current.clone());
    (!knows && has_mode(&system)).then_some(current)
}

async fn attach(mention: &Mention, context: &ToolContext, thread: &mut Thread) -> Result<Content> {
    let target = context.caller.target(&mention.name)?;
    context.caller.permit(&Action::Read(target.clone())).await?;
    instructions::add_for_file(thread, &target.real, &context.caller);
    Ok(tools::read_file(&target.real, mention.lines, context).await?.content)
}

/// The user has named it themselves, so only a rule stands against it.
fn read_pasted(target: &Target, context: &ToolContext) -> Result<Attachment> {
    let name = context.workspace.display(&target.real);
    ensure!(context.rules().policy.may_show(&target.real, true), "a rule guards {name}");
    let bytes = crate::os::disk::read(&target.real)?.unwrap_or_default().into();
    Ok(Attachment { name, bytes })
}

async fn prepare(attachment: Result<Attachment>) -> Result<Image> {
    let Attachment { name, bytes } = attachment?;
    let picture = tokio::task::spawn_blocking(move || tools::image::prepare(&bytes)).await?;
    Ok(picture.with_context(|| format!("{name} is not a usable image"))?.image)
}
