//! What an editor asks about the files that the user has open in a draft.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::chat::lifecycle::handle::DraftFileRequest;
use crate::chat::lifecycle::services::ChatServices;
use crate::draft::editable_files::HandEdits;
use crate::host::Diagnostic;
use crate::language::{FilePosition, Session, Start, symbols};
use crate::permissions::Caller;
use crate::text::diff;
use crate::workspace::DraftFiles;

pub(in crate::chat) async fn answer(
    chat: &ChatServices,
    caller: &Caller,
    request: DraftFileRequest,
) {
    let caller = &Caller { uses_draft: true, ..caller.using("Navigate") };
    // Whoever asked may have stopped waiting.
    match request {
        DraftFileRequest::Open(path, reply) => _ = reply.send(open(chat, &path).await),
        DraftFileRequest::Definition(at, reply) => {
            _ = reply.send(definition(chat, caller, at).await)
        }
        DraftFileRequest::Diagnostics(reply) => _ = reply.send(diagnostics(chat, caller).await),
    }
}

async fn open(chat: &ChatServices, path: &Path) -> Result<PathBuf> {
    ensure!(chat.draft.is_waiting(), "this chat has no draft");
    chat.editable_files.copy_of(path).await
}

/// A place in a file that the draft has changed is given in that file's copy.
async fn definition(
    chat: &ChatServices,
    caller: &Caller,
    at: FilePosition,
) -> Result<Vec<FilePosition>> {
    ensure!(caller.workspace().draft().is_some(), "send `/mode draft` first");
    let files = &chat.editable_files;
    files.synchronise(HandEdits::AlsoUnsaved).await?;
    let copy = files.list().await.into_iter().find(|(copy, _)| *copy == at.path);
    let (_, original) = copy.context("this file's draft has ended")?;
    let line = line_in(caller, [&at.path, &original], at.line);
    let from = FilePosition { path: original.clone(), line, ..at };
    let mut session = Session::new(caller, &chat.runner.language_servers, Start::Asking, &[]);
    let mut places = Vec::new();
    for mut place in symbols::definitions(&mut session, &from).await? {
        if place.path == original || chat.draft.entry(&place.path).is_some() {
            let copy = files.copy_of(&place.path).await?;
            (place.line, place.path) = (line_in(caller, [&place.path, &copy], place.line), copy);
        }
        places.push(place);
    }
    Ok(places)
}

/// The diagnostics of the copies that are open, under the copies' paths.
async fn diagnostics(chat: &ChatServices, caller: &Caller) -> Result<Vec<Diagnostic>> {
    let (workspace, mut found) = (caller.workspace(), Vec::new());
    chat.editable_files.synchronise(HandEdits::Saved).await?;
    let copies =
        chat.editable_files.list().await.into_iter().filter(|_| workspace.draft().is_some());
    for (copy, original) in copies.filter(|(copy, _)| workspace.documents.is_open(copy)) {
        let Ok(server) =
            chat.runner.language_servers.for_file(caller, &original, Start::OnlyIfAllowed).await
        else {
            continue;
        };
        let items = server.check(&workspace, std::slice::from_ref(&original)).await?.items;
        let own = items.into_iter().filter(|item| item.path == original);
        let in_copy = |line: usize| line_in(caller, [&original, &copy], line.saturating_sub(1)) + 1;
        found.extend(own.map(|item| Diagnostic {
            path: copy.clone(),
            line: in_copy(item.line),
            ..item
        }));
    }
    Ok(found)
}

/// A copy lacks what the user has typed in the project's file since they opened it, so lines differ.
fn line_in(caller: &Caller, from_and_to: [&PathBuf; 2], line: usize) -> usize {
    let [from, to] =
        from_and_to.map(|path| caller.workspace().read(path).ok().flatten().unwrap_or_default());
    diff::line_in(&from, &to, line)
}
