//! Review by hunk, both before an edit lands and afterwards.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::revert::{self, Reverted};
use super::{Agent, Chat};
use crate::host::Level;
use crate::session::Call;
use crate::text::position::line_of;
use crate::text::{diff, edits};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    pub id: String,
    pub path: PathBuf,
    pub source: Source,
    /// Zero-based, in the text as it is now.
    pub start_line: usize,
    pub line_count: usize,
    pub old_text: String,
    pub new_text: String,
    pub mixed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Proposed { approval_id: String, index: usize },
    Landed { chat_id: String, turn_id: String, hunk_id: usize },
}

pub enum Selection<'a> {
    Hunk(&'a str),
    File(&'a Path),
    All,
}

impl Agent {
    /// Pending edits first, then what landed unasked in each open chat's latest turn with changes.
    pub fn hunks(&self) -> Vec<Hunk> {
        let text_of = |path: &Path| self.workspace.read(path).ok().flatten().unwrap_or_default();
        let mut hunks = Vec::new();
        for pending in self.approvals.pending() {
            let (Some(path), Some(base)) = (&pending.request.path, &pending.request.old_text)
            else {
                continue;
            };
            let now = text_of(path);
            let typed = diff::lines(base, &now);
            for (index, hunk) in pending
                .hunks
                .iter()
                .enumerate()
                .filter(|(index, _)| !pending.kept.contains_key(index))
            {
                let moved = edits::carry(&hunk.range, &typed);
                hunks.push(Hunk {
                    id: format!("{}.{index}", pending.id),
                    path: path.clone(),
                    source: Source::Proposed { approval_id: pending.id.clone(), index },
                    start_line: moved.as_ref().map_or_else(
                        || line_of(base, hunk.range.start),
                        |range| line_of(&now, range.start),
                    ),
                    line_count: base[hunk.range.clone()].lines().count(),
                    old_text: base[hunk.range.clone()].to_owned(),
                    new_text: hunk.text.clone(),
                    mixed: moved.is_none(),
                });
            }
        }
        let mut chats = self.open_chats();
        chats.sort_by(|a, b| a.id().cmp(b.id()));
        for chat in chats {
            let files: Vec<_> = chat.session.journal.lock().awaiting_review().cloned().collect();
            for file in files {
                let now = text_of(&file.path);
                let name =
                    crate::text::digest(format!("{}{}", chat.id(), file.path.display()).as_bytes());
                hunks.extend(file.unreviewed(&now).into_iter().map(|hunk| Hunk {
                    id: format!("{}.{}.{}", file.turn_id, &name[..6], hunk.id),
                    path: file.path.clone(),
                    source: Source::Landed {
                        chat_id: chat.id().to_owned(),
                        turn_id: file.turn_id.clone(),
                        hunk_id: hunk.id,
                    },
                    start_line: line_of(&now, hunk.range.start),
                    line_count: now[hunk.range.clone()].lines().count(),
                    new_text: now[hunk.range].to_owned(),
                    old_text: hunk.old,
                    mixed: hunk.mixed,
                }));
            }
        }
        hunks
    }

    pub fn has_changes_to_review(&self) -> bool {
        !self.approvals.pending().is_empty()
            || self
                .open_chats()
                .iter()
                .any(|chat| chat.session.journal.lock().awaiting_review().next().is_some())
    }

    /// Returns at once. Rejecting what has landed goes on in the background, because it may have to ask.
    pub fn decide(&self, selection: Selection, keep: bool) -> Result<()> {
        let mut hunks = self.hunks();
        hunks.retain(|hunk| match selection {
            Selection::Hunk(id) => hunk.id == id,
            Selection::File(path) => hunk.path == path,
            Selection::All => true,
        });
        ensure!(!hunks.is_empty(), "no such change is waiting for review");
        let mut rejected: Vec<(Arc<Chat>, String, PathBuf, Vec<usize>)> = Vec::new();
        for hunk in hunks {
            match hunk.source {
                Source::Proposed { approval_id, index } => {
                    self.approvals.decide_hunk(&approval_id, index, keep)?
                }
                Source::Landed { chat_id, turn_id, hunk_id } => {
                    match (self.open_chat(&chat_id), rejected.last_mut()) {
                        (Some(chat), _) if keep => {
                            chat.session.journal.lock().keep(&turn_id, &hunk.path, hunk_id)
                        }
                        (_, Some((chat, _, path, ids)))
                            if chat.id() == chat_id && *path == hunk.path =>
                        {
                            ids.push(hunk_id)
                        }
                        (chat, _) => rejected
                            .extend(chat.map(|chat| (chat, turn_id, hunk.path, vec![hunk_id]))),
                    }
                }
            }
        }
        tokio::spawn(async move {
            for (chat, turn_id, path, ids) in rejected {
                reject(&chat, &turn_id, &path, &ids).await;
            }
        });
        Ok(())
    }
}

async fn reject(chat: &Chat, turn_id: &str, path: &Path, ids: &[usize]) {
    let call = Call::new(&chat.session, "Revert", turn_id, &CancellationToken::new());
    let files = chat.session.journal.lock().of_turn(turn_id);
    let Some(changes) = files.iter().find(|file| file.path == path) else { return };
    let name = call.workspace.display(path);
    match revert::file(changes, |hunk| ids.contains(&hunk.id), &call).await {
        Ok(Reverted::Done | Reverted::NothingLeft) => {}
        Ok(Reverted::Partly(what)) => chat.session.notice(Level::Info, format!("{name}: {what}.")),
        Err(error) => chat
            .session
            .notice(Level::Warning, format!("The change to {name} was not taken out: {error:#}")),
    }
}
