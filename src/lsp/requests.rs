//! One handler for each `bufmate/*` method.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tower_lsp::LspServiceBuilder;

use super::backend::{Backend, request_failed};
use super::protocol::*;
use super::server::Server;
use super::{draft_files, marks};
use crate::chat::overview::{self, Checks};
use crate::chat::slash::completion::{self, Completions};
use crate::chat::transcript::prompt_history;
use crate::chat::{Attachment, Prompt};
use crate::host::Status;
use crate::log::LogError;
use crate::os::paths;

type Builder = LspServiceBuilder<Backend>;

pub fn register(builder: Builder) -> Builder {
    let builder = route(builder, "bufmate/chat/send", send);
    let builder = route(builder, "bufmate/chat/cancel", cancel);
    let builder = route(builder, "bufmate/chat/status", status);
    let builder = route(builder, "bufmate/chat/complete", complete);
    let builder = route(builder, "bufmate/chat/history", history);
    let builder = route(builder, "bufmate/chat/list", list);
    let builder = route(builder, "bufmate/chat/resume", resume);
    let builder = route(builder, "bufmate/chat/leave", leave);
    let builder = route(builder, "bufmate/chat/rename", rename);
    let builder = route(builder, "bufmate/chat/export", export);
    let builder = route(builder, "bufmate/chat/delete", delete);
    let builder = route(builder, "bufmate/approval/answer", answer);
    let builder = route(builder, "bufmate/draft/openFile", open_in_draft);
    let builder = route(builder, "bufmate/turn/revert", revert);
    let builder = route(builder, "bufmate/review/list", list_hunks);
    let builder = route(builder, "bufmate/review/decide", decide);
    builder.custom_method("bufmate/notebook/changed", notebook_changed)
}

fn route<P, R, F>(
    builder: Builder,
    method: &'static str,
    handler: fn(Arc<Server>, P) -> F,
) -> Builder
where
    P: DeserializeOwned + Send + 'static,
    R: Serialize + Send + 'static,
    F: Future<Output = Result<R>> + Send + 'static,
{
    builder.custom_method(method, move |backend: &Backend, params: Value| {
        let server = backend.server().cloned();
        async move {
            let params = parse(params).map_err(request_failed)?;
            handler(server?, params).await.map_err(request_failed)
        }
    })
}

/// Parses a request's parameters. Unlike tower-lsp's, the error names the faulty parameter.
fn parse<P: DeserializeOwned>(params: Value) -> Result<P> {
    serde_path_to_error::deserialize(params).map_err(|error| {
        match error.inner().to_string().strip_prefix("missing field ") {
            Some(name) if error.path().iter().len() == 0 => {
                anyhow!("the parameter {name} is missing")
            }
            _ => anyhow!("the parameter `{}`: {}", error.path(), error.inner()),
        }
    })
}

async fn send(server: Arc<Server>, params: SendParams) -> Result<SendResult> {
    let context = params.context.and_then(|context| server.editor_context(context));
    let decode = |PastedImage { name, data }| {
        BASE64_STANDARD.decode(&data).context("an image's `data` is not base64")?;
        Ok(Attachment { name: name.unwrap_or_else(|| "pasted".to_owned()), data: data.into() })
    };
    let images = params.images.into_iter().flatten().map(decode).collect::<Result<_>>()?;
    let chat = server.enter(params.chat_id.as_ref()).await?;
    let prompt = Prompt { id: None, text: params.text, context, images, is_typed: true };
    let sent = server.send(&chat, prompt, params.replaces).await?;
    Ok(SendResult { chat_id: chat.id().clone(), turn_id: sent.turn_id })
}

async fn cancel(server: Arc<Server>, ChatParams { chat_id }: ChatParams) -> Result<()> {
    ensure!(server.chats.knows(&chat_id), "chat {chat_id} is not open");
    server.chats.get(&chat_id).inspect(|chat| chat.stop());
    Ok(())
}

async fn status(server: Arc<Server>, params: StatusParams) -> Result<Status> {
    server.chats.status(params.chat_id.and_then(|id| server.chats.get(&id)).as_ref())
}

async fn complete(server: Arc<Server>, params: CompleteParams) -> Result<Completions> {
    completion::complete(&server.chats, server.current().as_ref(), &params.text).await
}

async fn history(server: Arc<Server>, _: NoParams) -> Result<HistoryResult> {
    Ok(HistoryResult { prompts: prompt_history::prompts(&server.chats, server.current().as_ref()) })
}

async fn list(server: Arc<Server>, _: NoParams) -> Result<ChatList> {
    server.presenter.chats_changed.notify_one();
    Ok(ChatList { chats: overview::list(&server.chats, Checks::Judged).await })
}

async fn resume(server: Arc<Server>, ChatParams { chat_id }: ChatParams) -> Result<ResumeResult> {
    let chat = server.enter(Some(&chat_id)).await?;
    let events = chat.with_events(&server.chats.approvals, |events| {
        server.outbox.drop_held_events(&chat_id);
        events
    })?;
    chat.offer_recovery();
    Ok(ResumeResult { chat_id, events })
}

async fn leave(server: Arc<Server>, params: ChatParams) -> Result<()> {
    server.leave(&params.chat_id);
    Ok(())
}

async fn rename(server: Arc<Server>, params: RenameParams) -> Result<()> {
    server.chats.rename(&params.chat_id, &params.title).await?;
    server.presenter.chats_changed.notify_one();
    Ok(())
}

async fn export(server: Arc<Server>, params: ChatParams) -> Result<ExportResult> {
    Ok(ExportResult { markdown: server.chats.export(&params.chat_id).await? })
}

async fn delete(server: Arc<Server>, params: DeleteParams) -> Result<()> {
    let loses_draft = params.with_draft != Some(true) && server.chats.has_draft(&params.chat_id);
    ensure!(!loses_draft, "this chat has a draft, which would be lost with it");
    server.chats.delete(&params.chat_id).await?;
    server.presenter.chats_changed.notify_one();
    server.leave(&params.chat_id);
    Ok(())
}

async fn answer(server: Arc<Server>, params: AnswerParams) -> Result<()> {
    server.chats.approvals.answer(&params.approval_id, params.decision, params.reason)
}

async fn open_in_draft(server: Arc<Server>, params: DraftFileParams) -> Result<DraftFileResult> {
    let path = draft_files::open(&server, Some(&params.chat_id), paths::real(&params.path)).await?;
    Ok(DraftFileResult { path })
}

async fn revert(server: Arc<Server>, params: RevertParams) -> Result<RevertResult> {
    let chat = crate::chat::Chat::open(&server.chats, &params.chat_id).await?;
    let command = format!("/undo {}", params.turn_id.unwrap_or_default());
    let ending = chat.send(command.trim_end().into()).await?.until_ended().await;
    let message = ending.message.or(ending.answer).unwrap_or_else(|| "Stopped.".to_owned());
    Ok(RevertResult { outcome: ending.outcome, message })
}

async fn list_hunks(server: Arc<Server>, _: NoParams) -> Result<HunkList> {
    Ok(marks::hunk_list(&server, &server.hunks()))
}

async fn decide(server: Arc<Server>, params: DecideParams) -> Result<()> {
    server.decide(params.hunk_id.or(params.uri).as_deref(), params.decision).await
}

async fn notebook_changed(backend: &Backend, params: Value) {
    if let (Ok(server), Some(report)) =
        (backend.server(), parse(params).or_log("cannot read a notebook"))
    {
        server.editor.notebooks.report(report, &server.chats.workspace.documents);
    }
}
