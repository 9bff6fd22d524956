//! `workspace/executeCommand`: everything that a client without our glue can do. Each answers at once.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use serde::Deserialize;
use serde_json::Value;
use tower_lsp::lsp_types::{MessageType, Url};

use super::documents::path_of;
use super::server::Server;
use crate::agent::{Chat, Context, Prompt};
use crate::host::{ApprovalKind, Decision};
use crate::os::paths;

pub const COMMANDS: &[&str] = &[
    "bufmate.ask",
    "bufmate.openChat",
    "bufmate.openFile",
    "bufmate.send",
    "bufmate.stop",
    "bufmate.approve",
    "bufmate.reject",
    "bufmate.revertTurn",
    "bufmate.keepChange",
    "bufmate.rejectChange",
    "bufmate.nextChange",
    "bufmate.previousChange",
];

impl Server {
    pub fn execute(self: &Arc<Self>, command: &str, arguments: &[Value]) -> Result<Value> {
        let text = |at: usize| {
            arguments.get(at).and_then(Value::as_str).filter(|text| !text.trim().is_empty())
        };
        match command.trim_start_matches("bufmate.") {
            "ask" => {
                let text = text(0).context("bufmate.ask takes one string: the prompt")?;
                let sent = self.send(
                    &self.current_chat()?,
                    Prompt { text: text.to_owned(), context: self.context_in(&arguments[1..])? },
                )?;
                if !self.presenter.is_subscribed()
                    && !self.editor.glue.chat
                    && !self.chat_file.is_open()
                {
                    self.open_chat_file()?;
                }
                return Ok(sent);
            }
            "openChat" => {
                if self.chat_file.invite(self.context_in(arguments)?) {
                    self.open_chat_file()?;
                } else {
                    self.presenter.toast(
                        MessageType::INFO,
                        "the chat is open; write there, or repeat this to show it",
                    );
                }
            }
            "openFile" => {
                let name = text(0).context("bufmate.openFile takes a file")?;
                let by_uri = Url::parse(name)
                    .ok()
                    .and_then(|uri| path_of(&uri))
                    .map(|path| paths::real(&path));
                self.editor.show_document(
                    &by_uri.unwrap_or_else(|| self.agent.workspace.resolve(name)),
                    0,
                    true,
                )?
            }
            "send" => {
                let prompt = self
                    .chat_file
                    .prompt()
                    .context("write a message at the top of the chat first")?;
                let written = prompt.text.clone();
                let sent = self.send(&self.current_chat()?, prompt)?;
                self.chat_file.consume(&written);
                return Ok(sent);
            }
            "stop" => self.agent.open_chats().iter().for_each(|chat| chat.cancel()),
            "approve" => self.approve(text(0), text(1))?,
            "reject" => self.answer_approval(text(0), Decision::Deny, text(1))?,
            "revertTurn" => return self.send(&self.current_chat()?, "/undo".into()),
            "keepChange" => self.decide(text(0), true)?,
            "rejectChange" => self.decide(text(0), false)?,
            direction @ ("nextChange" | "previousChange") => {
                let line = line_in(arguments, 1).map_or(0, |line| line - 1);
                let from =
                    text(0).and_then(|name| self.open_file_named(name)).map(|path| (path, line));
                self.go_to_hunk(from, direction == "nextChange")?;
            }
            _ => bail!("unknown command {command}"),
        }
        Ok(Value::Null)
    }

    /// `word` is a decision, or the answer to a question.
    fn approve(&self, id: Option<&str>, word: Option<&str>) -> Result<()> {
        let meant = self
            .agent
            .approvals
            .pending()
            .into_iter()
            .find(|pending| id.is_none_or(|id| id == pending.id));
        if meant.is_some_and(|pending| pending.request.kind == ApprovalKind::Question) {
            let answer =
                word.context("a question is waiting; pick an answer from the code actions")?;
            return self.answer_approval(id, Decision::Once, Some(answer));
        }
        let named = word.map(|word| {
            Decision::deserialize(Value::from(word))
                .with_context(|| format!("`{word}` is not once, chat, always or all"))
        });
        self.answer_approval(id, named.transpose()?.unwrap_or(Decision::Once), None)
    }

    fn answer_approval(
        &self,
        id: Option<&str>,
        decision: Decision,
        reason: Option<&str>,
    ) -> Result<()> {
        self.agent.approvals.answer(id, decision, reason.map(str::to_owned))?;
        reason.into_iter().for_each(|reason| self.chat_file.consume(reason));
        Ok(())
    }

    fn current_chat(&self) -> Result<Arc<Chat>> {
        self.chat_file
            .chat_id()
            .and_then(|id| self.agent.open_chat(&id))
            .map_or_else(|| self.agent.new_chat(), Ok)
    }

    /// The open file that a URI or a name means. Helix's names are relative to its own current folder,
    /// which need not be a workspace folder, and which it does not tell us.
    fn open_file_named(&self, name: &str) -> Option<PathBuf> {
        let workspace = &self.agent.workspace;
        let open = workspace.buffers.paths();
        let by_uri = Url::parse(name).ok().and_then(|uri| path_of(&uri));
        let from_shell = std::env::var_os("PWD").map(|folder| PathBuf::from(folder).join(name));
        let mut guesses = by_uri
            .into_iter()
            .chain(from_shell)
            .map(|named| paths::real(&named))
            .chain([workspace.resolve(name)]);
        guesses.find(|path| open.contains(path)).or_else(|| {
            let mut alike = open.iter().filter(|path| path.ends_with(name));
            alike.next().filter(|_| alike.next().is_none()).cloned()
        })
    }

    /// A `context` object, or a file's name, a line and maybe a last line, which is all that a key binding can supply.
    fn context_in(&self, arguments: &[Value]) -> Result<Option<Context>> {
        let Some(name) = arguments.first().and_then(Value::as_str) else {
            return self.context(arguments.first().unwrap_or(&Value::Null));
        };
        let Some(path) = self.open_file_named(name) else { return Ok(None) };
        let Some(buffer) = self.agent.workspace.buffers.get(&path) else { return Ok(None) };
        let lines = line_in(arguments, 1)
            .map(|first| (first, line_in(arguments, 2).unwrap_or(first).max(first)));
        // One line is where the cursor happens to be; several were selected on purpose.
        let selected = lines.filter(|(first, last)| first < last).map(|(first, last)| {
            buffer.text.lines().take(last).skip(first - 1).map(String::from).collect()
        });
        Ok(Some(Context {
            path,
            lines,
            selected: selected.unwrap_or_default(),
            ..Context::default()
        }))
    }

    fn go_to_hunk(&self, from: Option<(PathBuf, usize)>, forward: bool) -> Result<()> {
        let mut places: Vec<(PathBuf, usize)> =
            self.agent.hunks().into_iter().map(|hunk| (hunk.path, hunk.start_line)).collect();
        places.sort();
        if !forward {
            places.reverse();
        }
        let from = from.or(self.visited_hunk.lock().clone());
        let beyond = places.iter().find(|place| {
            from.as_ref().is_none_or(|from| if forward { *place > from } else { *place < from })
        });
        let (path, line) = beyond.or(places.first()).context("no changes wait for review")?;
        *self.visited_hunk.lock() = Some((path.clone(), *line));
        self.editor.show_document(path, *line, true)
    }
}

/// Commands count lines from 1, as editors show them.
fn line_in(arguments: &[Value], at: usize) -> Option<usize> {
    Some(usize::try_from(arguments.get(at)?.as_u64()?).ok()?.max(1))
}
