//! Slash commands. They are the same in every editor, because they are just text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::history::History;
use super::transcript::{self, Record};
use super::turn::Ending;
use super::{Chat, revert};
use crate::config::{self, Mode, dirs, grants, trust};
use crate::host::{Approval, Event, Level};
use crate::model::Model;
use crate::session::Call;
use crate::text::display::{counted, one_line};
use crate::text::{self};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Help,
    McpPrompt,
    New,
    Stop,
    Model,
    Mode,
    Changes,
    Undo,
    Rewind,
    Compact,
    Chats,
    Resume,
    Rename,
    Export,
    Delete,
    Grants,
    Revoke,
    Trust,
}

/// Name, argument, what it does.
pub const BUILT_IN: &[(Kind, &str, &str, &str)] = &[
    (Kind::Help, "help", "", "List the commands"),
    (Kind::New, "new", "", "Start a new chat"),
    (Kind::Stop, "stop", "", "Stop the turn"),
    (Kind::Model, "model", "[PROVIDER/NAME]", "List models, or switch"),
    (Kind::Mode, "mode", "[MODE]", "List modes, or switch"),
    (Kind::Changes, "changes", "", "List the changes that wait for review"),
    (Kind::Undo, "undo", "[TURN]", "Take a turn's changes out of the files"),
    (Kind::Rewind, "rewind", "[TURN]", "Make the model forget a turn and all after it; files stay"),
    (Kind::Compact, "compact", "[FOCUS]", "Summarize the chat to free the context"),
    (Kind::Chats, "chats", "", "List this project's chats"),
    (Kind::Resume, "resume", "ID", "Go on with an earlier chat"),
    (Kind::Rename, "rename", "TITLE", "Name this chat"),
    (Kind::Export, "export", "[FILE]", "Write this chat to a new Markdown file"),
    (Kind::Delete, "delete", "ID", "Delete another chat"),
    (Kind::Grants, "grants", "", "List what you have allowed"),
    (Kind::Revoke, "revoke", "RULE|all", "Take back a grant"),
    (Kind::Trust, "trust", "", "Trust this project's settings"),
];

pub struct Command {
    kind: Kind,
    argument: String,
}

pub enum Parsed {
    Command(Command),
    /// For the model.
    Text(String),
}

pub fn parse(message: &str, root: &Path) -> Result<Parsed> {
    let (word, argument) = message.trim().split_once(char::is_whitespace).unwrap_or((message.trim(), ""));
    let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
    let Some(name) = word.strip_prefix('/').filter(is_name).map(str::to_lowercase) else {
        return Ok(Parsed::Text(message.to_owned()));
    };
    let argument = argument.trim().to_owned();
    if let Some((kind, _, wanted, _)) = BUILT_IN.iter().find(|command| command.1 == name) {
        ensure!(!argument.is_empty() || wanted.is_empty() || wanted.starts_with('['), "write it as /{name} {wanted}");
        return Ok(Parsed::Command(Command { kind: *kind, argument }));
    }
    if name.starts_with(crate::mcp::PREFIX) {
        let argument = format!("{} {argument}", &word[1..]);
        return Ok(Parsed::Command(Command { kind: Kind::McpPrompt, argument }));
    }
    let custom = custom_commands(root);
    if let Some(path) = custom.get(&name) {
        let body = config::Document::read(path)?.body;
        return Ok(Parsed::Text(match body.contains("$ARGUMENTS") {
            true => body.replace("$ARGUMENTS", &argument),
            false => format!("{body}\n\n{argument}").trim().to_owned(),
        }));
    }
    if Path::new(word).exists() {
        return Ok(Parsed::Text(message.to_owned()));
    }
    let known = BUILT_IN.iter().map(|command| command.1).chain(custom.keys().map(String::as_str));
    bail!("there is no command /{name}.{} /help lists them.", text::suggestion(&name, known))
}

/// Markdown files by name. The user's own win over the project's, whose links are not followed.
pub fn custom_commands(root: &Path) -> BTreeMap<String, PathBuf> {
    let files = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let in_project =
        files(root.join(".bufmate/commands")).filter(|path| crate::workspace::paths::real(path).starts_with(root));
    let named =
        |path: PathBuf| Some((path.file_name()?.to_str()?.to_lowercase().strip_suffix(".md")?.to_owned(), path));
    in_project.chain(files(dirs::config().join("commands"))).filter_map(named).collect()
}

impl Command {
    pub fn needs_idle_chat(&self) -> bool {
        matches!(self.kind, Kind::McpPrompt | Kind::Undo | Kind::Rewind | Kind::Compact | Kind::New | Kind::Resume)
    }

    /// Answers with a notice. An ending is returned only if it is not the usual one.
    pub async fn run(self, chat: &Arc<Chat>, turn_id: &str, cancel: &CancellationToken) -> Result<Option<Ending>> {
        let (agent, argument) = (chat.agent()?, self.argument.as_str());
        let (given, root) = (Some(argument).filter(|argument| !argument.is_empty()), agent.workspace.root());
        let call = Call::new(&chat.session, "bufmate", turn_id, cancel);
        let switch_to = |other: Arc<Chat>| chat.session.emit(Event::ChatSwitched { to: other.id().to_owned() });
        let answer = match (self.kind, given) {
            (Kind::Help, _) => {
                let custom = custom_commands(&root).into_keys().map(|name| format!("`/{name}`"));
                let built_in = BUILT_IN
                    .iter()
                    .map(|(_, name, argument, does)| format!("`{}`: {does}", format!("/{name} {argument}").trim()));
                let servers = agent.mcp_commands("").await.into_iter().map(|(stem, does)| format!("`{stem}…`: {does}"));
                bullets(built_in.chain(custom).chain(servers), "")
            }
            (Kind::McpPrompt, _) => {
                let text =
                    cancel.run_until_cancelled(agent.expand_mcp_prompt(argument)).await.context("cancelled")??;
                if !chat.conversation.log.has_title() {
                    chat.rename(&one_line(&text, 60))?;
                }
                chat.conversation.inbox.lock().push(text.as_str().into());
                return Ok(None);
            }
            (Kind::New, _) => return agent.new_chat().map(switch_to).map(|()| None),
            (Kind::Resume, _) => {
                return agent.chat(&transcript::resolve(argument, &root)?).map(switch_to).map(|()| None);
            }
            (Kind::Stop, _) => {
                cancel.cancel();
                return Ok(None);
            }
            (Kind::Model, None) => {
                bullets(agent.models().await.iter().map(|id| format!("`/model {id}`")), "No models found.")
            }
            (Kind::Model, Some(id)) => {
                let model = Model::select(&agent.settings()?.0, Some(id)).await?;
                chat.choose_model(Some(model.id.clone()));
                chat.report_status(|status| {
                    (status.model, status.context_limit) = (Some(model.id.clone()), model.context_tokens)
                });
                format!("The next turn uses {}.", model.id)
            }
            (Kind::Mode, None) => {
                bullets(Mode::ALL.iter().map(|mode| format!("`/mode {}`: {}", mode.name(), mode.summary())), "")
            }
            (Kind::Mode, Some(name)) => {
                let mode = Mode::parse(name)?;
                chat.session.choose(|choices| (choices.mode, choices.approve_all) = (Some(mode), false))?;
                chat.report_status(|status| {
                    status.model = status.model.take().or(chat.session.rules().settings.model.clone())
                });
                format!("Mode {}: {}.", mode.name(), mode.summary())
            }
            (Kind::Changes, _) => {
                let hunks = agent.hunks();
                let place = |hunk: &super::review::Hunk| {
                    format!(
                        "{}:{} (+{} -{})",
                        agent.workspace.display(&hunk.path),
                        hunk.start_line + 1,
                        hunk.new_text.lines().count(),
                        hunk.old_text.lines().count()
                    )
                };
                bullets(hunks.iter().map(place), "No changes wait for review.")
            }
            (Kind::Undo, _) => match revert::turn(chat, given, &call).await? {
                (report, true) => report,
                (report, false) => return Ok(Some(Ending::failed(report))),
            },
            (Kind::Rewind, _) => rewind(chat, given).await?,
            (Kind::Compact, _) => {
                let history = &mut *chat.conversation.history.lock().await;
                ensure!(history.messages.len() > 1, "there is nothing to compact yet");
                let ending = chat
                    .with_turn(turn_id, cancel, async |turn| {
                        turn.compact(history, argument).await.err().unwrap_or(Ending::FINISHED)
                    })
                    .await?;
                chat.report_status(|status| status.context_tokens = history.tokens());
                return Ok(Some(ending));
            }
            (Kind::Chats, _) => {
                let chats = transcript::list(Some(&root));
                bullets(
                    chats.iter().take(30).map(|chat| format!("`/resume {}`: {}", chat.chat_id, chat.title)),
                    "This project has no chats yet.",
                )
            }
            (Kind::Rename, _) => {
                chat.rename(argument).map(|()| format!("This chat is now “{}”.", one_line(argument, 100)))?
            }
            (Kind::Export, _) => {
                let path =
                    agent.workspace.resolve(&given.map_or_else(|| format!("chat-{}.md", chat.id()), str::to_owned));
                ensure!(!agent.workspace.exists(&path), "{} exists; name another file", path.display());
                crate::workspace::disk::write(&path, chat.export()?.as_bytes())?;
                format!("Wrote {}.", agent.workspace.display(&path))
            }
            (Kind::Delete, _) => {
                ensure!(argument != chat.id(), "this chat is open; start a /new one first");
                agent.delete(argument).map(|()| format!("Deleted chat {argument}."))?
            }
            (Kind::Grants, _) => {
                let choices = chat.session.choices();
                let in_project = grants::list(&root)?.into_iter().map(|rule| format!("`{rule}` in this project"));
                let in_chat = choices.grants.iter().map(|rule| format!("`{rule}` in this chat"));
                bullets(
                    in_project.chain(in_chat).chain(choices.approve_all.then(|| "Everything in this chat".to_owned())),
                    "Nothing is granted.",
                )
            }
            (Kind::Revoke, _) => revoke(chat, given.filter(|rule| *rule != "all"), &root)?,
            (Kind::Trust, _) => trust_project(&root, &call).await?,
        };
        chat.session.notice(Level::Info, answer);
        Ok(None)
    }
}

fn bullets(items: impl Iterator<Item = String>, when_empty: &str) -> String {
    let lines: Vec<String> = items.map(|item| format!("- {item}")).collect();
    if lines.is_empty() { when_empty.to_owned() } else { lines.join("\n") }
}

fn revoke(chat: &Chat, rule: Option<&str>, root: &Path) -> Result<String> {
    let mut count = grants::revoke(root, rule)?;
    chat.session.choose(|choices| {
        count += choices.grants.extract_if(.., |granted| rule.is_none_or(|rule| rule == granted)).count();
        count += usize::from(rule.is_none() && std::mem::take(&mut choices.approve_all));
    })?;
    ensure!(count > 0, "there is no such grant; /grants lists them");
    Ok(format!("Revoked {}.", counted(count, "grant")))
}

async fn trust_project(root: &Path, call: &Call) -> Result<String> {
    let project = trust::ProjectFiles::read(root)?;
    ensure!(!project.files.is_empty(), "this project has no settings of its own");
    let request = Approval::yes_or_no(
        "Trust this project's settings".to_owned(),
        project.show(),
        "they can loosen permissions, start programs and redirect the model",
    );
    if !call.ask(Approval { risk: crate::host::Risk::High, ..request }).await.is_yes() {
        return Ok("The project stays untrusted.".to_owned());
    }
    project.trust().map(|()| "Trusted, until its settings change.".to_owned())
}

async fn rewind(chat: &Chat, turn_id: Option<&str>) -> Result<String> {
    let history = &mut *chat.conversation.history.lock().await;
    let turns = chat.spoken_turns()?;
    let wanted = turns.into_iter().rfind(|(id, _)| turn_id.is_none_or(|wanted| wanted == id));
    let (turn_id, text) = wanted.context("there is no such turn to rewind to")?;
    chat.conversation.log.write(Record::Rewound { turn_id });
    *history = chat.conversation.log.with_records(|stored| History::restore(&stored.records))?;
    *chat.conversation.seen.lock() = Default::default();
    chat.conversation.visited.lock().clear();
    *chat.conversation.planning.lock() = false;
    chat.report_status(|status| status.context_tokens = history.tokens());
    Ok(format!(
        "The model has forgotten “{}” and all after it. Files are as they were; `/undo` reverts them.",
        one_line(&text, 60)
    ))
}

impl Chat {
    /// The turns that the model remembers, each with its first message.
    pub(super) fn spoken_turns(&self) -> Result<Vec<(String, String)>> {
        self.conversation.log.with_records(|stored| {
            let (mut turns, mut current, mut said) = (Vec::<(String, String)>::new(), None, String::new());
            for record in stored.records {
                match record {
                    Record::Event { event: Event::TurnStarted { turn_id } } => current = Some(turn_id),
                    Record::Event { event: Event::UserMessage { text } } => said = text,
                    Record::Message { .. } => turns.extend(current.take().map(|id| (id, said.clone()))),
                    Record::Rewound { turn_id } => {
                        turns.truncate(turns.iter().position(|(id, _)| *id == turn_id).unwrap_or(turns.len()))
                    }
                    _ => {}
                }
            }
            turns
        })
    }
}
