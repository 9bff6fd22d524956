//! The `bufmate/*` requests.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tower_lsp::LspServiceBuilder;
use tower_lsp::lsp_types::{self as lsp, Url};

use super::documents::{self, path_of};
use super::server::{Backend, Server, failed};
use crate::agent::review::Selection;
use crate::agent::{Chat, Context, Prompt, transcript, view};
use crate::host::Decision;
use crate::os::paths;

pub const METHODS: &[&str] = &[
    "bufmate/chat/send",
    "bufmate/chat/cancel",
    "bufmate/chat/status",
    "bufmate/chat/complete",
    "bufmate/chat/list",
    "bufmate/chat/resume",
    "bufmate/chat/rename",
    "bufmate/chat/export",
    "bufmate/chat/delete",
    "bufmate/approval/answer",
    "bufmate/turn/revert",
    "bufmate/review/list",
    "bufmate/review/decide",
];

pub fn register(builder: LspServiceBuilder<Backend>) -> LspServiceBuilder<Backend> {
    let builder = builder.custom_method("bufmate/notebook/changed", |backend: &Backend, report| {
        if let Ok(server) = backend.server() {
            server.editor.notebooks.report(report, &server.agent.workspace.buffers);
        }
        std::future::ready(())
    });
    METHODS.iter().fold(builder, |builder, method| {
        builder.custom_method(method, move |backend: &Backend, params: Value| {
            let server = backend.server().cloned();
            async move { server?.answer(method, Params(params)).await.map_err(failed) }
        })
    })
}

struct Params(Value);

impl Params {
    fn optional<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Option::deserialize(&self.0[name]).with_context(|| format!("the parameter `{name}`"))
    }

    fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.optional(name)?.with_context(|| format!("the parameter `{name}` is missing"))
    }

    fn text(&self, name: &str) -> Result<String> {
        self.required(name)
    }
}

#[derive(Deserialize)]
struct EditorContext {
    uri: Option<Url>,
    #[serde(alias = "range")]
    selection: Option<lsp::Range>,
    diagnostics: Option<Vec<lsp::Diagnostic>>,
}

impl Server {
    async fn answer(self: &Arc<Self>, method: &str, params: Params) -> Result<Value> {
        let agent = &self.agent;
        match method.trim_start_matches("bufmate/") {
            "chat/send" => {
                let prompt = Prompt {
                    text: params.text("text")?,
                    context: self.context(&params.0["context"])?,
                };
                let chat = params
                    .optional::<String>("chatId")?
                    .map_or_else(|| agent.new_chat(), |id| agent.chat(&id))?;
                return self.send(&chat, prompt);
            }
            "chat/cancel" => {
                let id = params.text("chatId")?;
                agent.open_chat(&id).with_context(|| format!("chat {id} is not open"))?.cancel();
            }
            "chat/status" => {
                let chat = params.optional::<String>("chatId")?.and_then(|id| agent.open_chat(&id));
                return Ok(json!(chat.map_or_else(|| agent.status(), |chat| Ok(chat.status()))?));
            }
            "chat/complete" => return Ok(json!(agent.complete(&params.text("text")?).await?)),
            "chat/list" => {
                return Ok(json!({"chats": transcript::list(Some(&agent.workspace.root()))}));
            }
            "chat/resume" => {
                let chat = agent.chat(&params.text("chatId")?)?;
                self.follow(&chat)?;
                let events = chat.with_events(|events| {
                    self.outbox.drop_held_events(chat.id());
                    events
                })?;
                chat.offer_unsaved_edits();
                return Ok(json!({"chatId": chat.id(), "events": events}));
            }
            "chat/rename" => agent.rename(&params.text("chatId")?, &params.text("title")?)?,
            "chat/export" => {
                let id = params.text("chatId")?;
                let markdown = agent.open_chat(&id).map_or_else(
                    || transcript::load(&id).map(view::export),
                    |chat| chat.export(),
                )?;
                return Ok(json!({"markdown": markdown}));
            }
            "chat/delete" => agent.delete(&params.text("chatId")?)?,
            "approval/answer" => {
                let decision: Decision = params.required("decision")?;
                agent.approvals.answer(
                    Some(&params.text("approvalId")?),
                    decision,
                    params.optional("reason")?,
                )?;
            }
            "turn/revert" => {
                let chat = agent.chat(&params.text("chatId")?)?;
                chat.send(
                    format!("/undo {}", params.optional::<String>("turnId")?.unwrap_or_default())
                        .trim_end()
                        .into(),
                )?;
                let (outcome, message) = chat.until_idle().await;
                return Ok(
                    json!({"outcome": outcome, "message": message.unwrap_or_else(|| "Reverted.".to_owned())}),
                );
            }
            "review/list" => return Ok(self.hunks_as_json(&agent.hunks())),
            "review/decide" => {
                let keep = match params.text("decision")?.as_str() {
                    "keep" => true,
                    "reject" => false,
                    other => bail!("the decision must be `keep` or `reject`, not `{other}`"),
                };
                self.decide(
                    params.optional::<String>("hunkId")?.or(params.optional("uri")?).as_deref(),
                    keep,
                )?;
            }
            _ => bail!("unknown method {method}"),
        }
        Ok(Value::Null)
    }

    pub fn send(&self, chat: &Arc<Chat>, prompt: Prompt) -> Result<Value> {
        self.follow(chat)?;
        if let Some(context) = &prompt.context {
            *self.whereabouts.lock() = Some((
                context.path.clone(),
                context.lines.map_or(0, |(first, _)| first.saturating_sub(1)),
            ));
        }
        Ok(json!({"chatId": chat.id(), "turnId": chat.send(prompt)?}))
    }

    /// `which` is a hunk's id, a file's URI, or nothing for all.
    pub fn decide(&self, which: Option<&str>, keep: bool) -> Result<()> {
        let file = which
            .and_then(|which| path_of(&Url::parse(which).ok()?))
            .map(|named| paths::real(&named));
        let selection = file
            .as_deref()
            .map(Selection::File)
            .or(which.map(Selection::Hunk))
            .unwrap_or(Selection::All);
        let decided = self.agent.decide(selection, keep);
        self.presenter.marks_changed.notify_one();
        self.chat_file.refresh();
        decided
    }

    pub fn context(&self, given: &Value) -> Result<Option<Context>> {
        if !given.is_object() {
            return Ok(None);
        }
        let given = EditorContext::deserialize(given).context("the parameter `context`")?;
        let Some(path) = given.uri.as_ref().and_then(path_of).map(|named| paths::real(&named))
        else {
            return Ok(None);
        };
        let diagnostics = given
            .diagnostics
            .iter()
            .flatten()
            .filter(|item| documents::is_foreign(item))
            .map(|item| documents::diagnostic(&path, item))
            .collect();
        let mut context = Context { path, diagnostics, ..Context::default() };
        if let Some(range) = given.selection {
            let text = ropey::Rope::from(
                self.agent.workspace.read(&context.path).ok().flatten().unwrap_or_default(),
            );
            let chars = self.editor.documents.chars(&text, range);
            context.lines = Some((
                text.char_to_line(chars.start) + 1,
                text.char_to_line(chars.end.saturating_sub(1).max(chars.start)) + 1,
            ));
            // Helix's cursor is a selection of one character.
            if chars.len() > 1 {
                context.selected = text.slice(chars).to_string();
            }
        }
        Ok(Some(context))
    }
}
