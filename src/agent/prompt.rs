//! What the model is told between its steps: the user's messages with their context, and news.

use std::fmt::Write;
use std::path::PathBuf;

use super::conversation::Conversation;
use super::history::History;
use super::turn::Turn;
use crate::config::Mode;
use crate::host::{Diagnostic, Level};
use crate::model::Content;
use crate::policy::Action;
use crate::session::{Call, checks};
use crate::text::display::{clip, fenced, head_and_tail};
use crate::tools;

const MAX_SELECTION_BYTES: usize = 32_000;
const MAX_MENTIONS: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub text: String,
    pub context: Option<Context>,
}

/// Where the user is in the editor.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub path: PathBuf,
    /// The first and last line of the selection or cursor, from 1.
    pub lines: Option<(usize, usize)>,
    pub selected: String,
    pub diagnostics: Vec<Diagnostic>,
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), context: None }
    }
}

/// Everything that has come up since the model's last step, as one message.
pub async fn next_message(turn: &Turn<'_>, history: &mut History) -> Option<Content> {
    let conversation = turn.conversation;
    let mut notes = news(turn);
    let mut content = Content::default();
    let mut parts = Vec::new();
    let prompts = std::mem::take(&mut *conversation.inbox.lock());
    for prompt in prompts {
        let call = turn.call("Read");
        parts.extend(prompt.context.as_ref().and_then(|context| describe(context, &call)));
        for name in mentions(&prompt.text, &call) {
            match attach(&name, &call, conversation).await {
                Ok(file) => {
                    parts
                        .push(format!("<file name=\"{name}\">\n{}\n</file>", file.text.trim_end()));
                    content.images.extend(file.images);
                }
                Err(error) => turn
                    .session
                    .notice(Level::Warning, format!("@{name} was not attached. {error:#}")),
            }
        }
        history.requests.push(prompt.text.clone());
        parts.push(prompt.text);
    }
    notes.append(&mut conversation.notes.lock());
    let notes = (!notes.is_empty())
        .then(|| format!("<note from=\"bufmate\">\n{}\n</note>", notes.join("\n")));
    content.text = notes.into_iter().chain(parts).collect::<Vec<_>>().join("\n\n");
    (!content.text.is_empty()).then_some(content)
}

fn news(turn: &Turn) -> Vec<String> {
    let (rules, workspace) = (turn.session.rules(), turn.session.workspace());
    let changed =
        turn.conversation.seen.lock().news(&workspace, |path| rules.policy.may_show(path, true));
    let mut notes = Vec::new();
    for (path, note) in changed {
        notes.push(note);
        if turn
            .session
            .notice_undone(&path, &workspace.read(&path).ok().flatten().unwrap_or_default())
        {
            notes.push(
                "That takes back an edit of yours. Do not redo it unless the user asks.".to_owned(),
            );
        }
    }
    if turn.asker.is_none() {
        notes.extend(turn.session.tasks.take_endings());
    }
    let planning = rules.policy.mode == Mode::Plan;
    match (std::mem::replace(&mut *turn.conversation.planning.lock(), planning), planning) {
        (false, true) => notes.push(
            "Plan mode is on: nothing can be changed. Read, and propose a plan with ExitPlanMode."
                .to_owned(),
        ),
        (true, false) => notes.push("Plan mode is off.".to_owned()),
        _ => {}
    }
    notes
}

fn describe(context: &Context, call: &Call) -> Option<String> {
    let (name, rules) = (call.workspace.display(&context.path), call.session.rules());
    if !rules.policy.may_show(&context.path, true) {
        if !context.selected.is_empty() {
            call.session.notice(
                Level::Warning,
                format!("The selection was not sent: {name} is denied, or may hold secrets."),
            );
        }
        return None;
    }
    let mut text = match context.lines {
        Some((first, last)) if !context.selected.is_empty() => {
            let selected = fenced(
                "",
                &head_and_tail(&context.selected, MAX_SELECTION_BYTES.min(call.output_room)),
            );
            format!("The user has selected lines {first}-{last} of {name}:\n{selected}")
        }
        Some((line, _)) => format!("The user is at line {line} of {name}.\n"),
        None => format!("The user has {name} open.\n"),
    };
    if !context.diagnostics.is_empty() {
        let _ = writeln!(
            text,
            "Diagnostics there:\n{}",
            checks::list(call, context.diagnostics.iter().collect())
        );
    }
    Some(format!("<editor>\n{text}</editor>"))
}

/// The `@path` and `@"a path"` words of `text` that name a file.
fn mentions(text: &str, call: &Call) -> Vec<String> {
    let starts = text
        .match_indices('@')
        .filter(|(at, _)| !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric()));
    let mut names = Vec::new();
    for (at, _) in starts.take(10 * MAX_MENTIONS) {
        let rest = &text[at + 1..];
        let written = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => rest.split(char::is_whitespace).next(),
        };
        let written = clip(written.unwrap_or_default(), 1024);
        // Punctuation may follow the name, and in Chinese so may the next word.
        let ends = written
            .char_indices()
            .filter(|(_, c)| !c.is_ascii_alphanumeric())
            .map(|(at, _)| at)
            .chain([written.len()]);
        let is_file = |name: &&str| {
            call.target(name)
                .is_ok_and(|target| call.workspace.exists(&target.real) && !target.real.is_dir())
        };
        let name = ends.rev().map(|end| &written[..end]).find(is_file).map(str::to_owned);
        names.extend(name.filter(|name| !names.contains(name)));
    }
    names.truncate(MAX_MENTIONS);
    names
}

async fn attach(name: &str, call: &Call, conversation: &Conversation) -> anyhow::Result<Content> {
    let target = call.target(name)?;
    call.permit(&Action::Read(target.clone())).await?;
    conversation.works_in(&target.real, call);
    Ok(tools::read_file(&target.real, call).await?.content)
}
