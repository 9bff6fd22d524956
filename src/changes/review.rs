//! Review by hunk, both before an edit lands and afterwards.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ropey::Rope;

use super::ledger::Ledger;
use crate::host::approvals::{Approvals, Pending, ProposedHunk};
use crate::host::{ChatId, TurnId};
use crate::text;
use crate::text::edits::{self, Replacement};
use crate::text::shared_text::{self, AsText};
use crate::workspace::Workspace;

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
    /// The user has typed inside it.
    pub mixed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Proposed { approval_id: String, index: usize },
    Landed { chat_id: ChatId, turn_id: TurnId, hunk_id: usize },
}

pub enum Selection {
    Hunk(String),
    File(PathBuf),
    All,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Keep,
    Reject,
}

/// Landed hunks that the user has rejected, and that their chat must now take out.
pub struct Rejection {
    pub chat_id: ChatId,
    pub turn_id: TurnId,
    pub hunks: BTreeMap<PathBuf, Vec<usize>>,
}

impl Hunk {
    /// `line` is zero-based.
    pub fn covers(&self, path: &Path, line: usize) -> bool {
        self.path == path
            && (self.start_line..self.start_line + self.line_count.max(1)).contains(&line)
    }

    pub fn has_landed(&self) -> bool {
        matches!(self.source, Source::Landed { .. })
    }
}

/// Pending edits first, then what landed unasked in each chat's latest turn with changes.
pub fn hunks(ledger: &Ledger, pending: &[Pending]) -> Vec<Hunk> {
    ledger.refresh();
    let workspace = ledger.workspace();
    let mut landed: BTreeMap<ChatId, Vec<Hunk>> = BTreeMap::new();
    ledger.read_all(|chat_id, chat_ledger| {
        for (turn_id, path, entry) in chat_ledger.awaiting_review() {
            // An outdated buffer has yet to show the change, and a deleted file no longer does.
            if workspace.documents.is_outdated(path) || !entry.deleted && !workspace.exists(path) {
                continue;
            }
            let now = text_of(workspace, path);
            let file = text::digest(format!("{chat_id}{}", path.display()).as_bytes());
            let found = entry.unreviewed(&now).into_iter().map(|hunk| {
                let new_text = String::from(now.byte_slice(hunk.range.clone()));
                Hunk {
                    id: format!("{turn_id}.{}.{}", &file[..6], hunk.id),
                    path: path.clone(),
                    source: Source::Landed {
                        chat_id: chat_id.clone(),
                        turn_id: turn_id.clone(),
                        hunk_id: hunk.id,
                    },
                    start_line: now.byte_to_line(hunk.range.start),
                    line_count: new_text.lines().count(),
                    new_text,
                    old_text: hunk.old,
                    mixed: hunk.mixed,
                }
            });
            landed.entry(chat_id.clone()).or_default().extend(found);
        }
    });
    let proposed = pending.iter().flat_map(|pending| proposed_hunks(pending, workspace));
    proposed.chain(landed.into_values().flatten()).collect()
}

fn proposed_hunks(pending: &Pending, workspace: &Workspace) -> Vec<Hunk> {
    let mut hunks = Vec::new();
    for (file, (path, base, _)) in pending.request.texts().into_iter().enumerate() {
        // A file that has yet to be moved here has no text of its own.
        let is_compared = !base.is_empty() && workspace.exists(path);
        let now = if is_compared { text_of(workspace, path) } else { base.into() };
        let typed = shared_text::changed_lines(base.as_text(), now.as_text());
        let of_file = pending.hunks.iter().enumerate().filter(|(_, hunk)| hunk.place.0 == file);
        let undecided = of_file.filter(|(index, _)| !pending.kept.contains_key(index));
        hunks.extend(undecided.map(|(index, ProposedHunk { change: hunk, .. })| {
            let moved = edits::carry(&hunk.range, &typed);
            let earlier = typed.iter().take_while(|other| other.range.end <= hunk.range.start);
            let start =
                hunk.range.start.saturating_add_signed(earlier.map(Replacement::growth).sum());
            Hunk {
                id: pending.hunk_id(index),
                path: path.to_owned(),
                source: Source::Proposed { approval_id: pending.id.clone(), index },
                start_line: now.byte_to_line(start.min(now.len_bytes())),
                line_count: base[hunk.range.clone()].lines().count(),
                old_text: base[hunk.range.clone()].to_owned(),
                new_text: hunk.text.clone(),
                mixed: moved.is_none(),
            }
        }));
    }
    hunks
}

/// Rules on the selected hunks. Rejecting what has landed may have to ask, so that is returned.
pub fn decide(
    ledger: &Ledger,
    approvals: &Approvals,
    mut selected: Vec<Hunk>,
    selection: &Selection,
    verdict: Verdict,
) -> Result<Vec<Rejection>> {
    selected.retain(|hunk| match selection {
        Selection::Hunk(id) => hunk.id == *id,
        Selection::File(path) => hunk.path == *path,
        Selection::All => true,
    });
    ensure!(!selected.is_empty(), "no such change is waiting for review");
    // Leaving a file out of a question must not also take out what landed in it earlier.
    if matches!(selection, Selection::File(_)) && !selected.iter().all(Hunk::has_landed) {
        selected.retain(|hunk| !hunk.has_landed());
    }
    let mut landed: BTreeMap<(ChatId, TurnId), BTreeMap<PathBuf, Vec<usize>>> = BTreeMap::new();
    for hunk in selected {
        match hunk.source {
            Source::Proposed { approval_id, index } => {
                approvals.decide_hunk(&approval_id, index, verdict == Verdict::Keep)?;
            }
            Source::Landed { chat_id, turn_id, hunk_id } => {
                let files = landed.entry((chat_id, turn_id)).or_default();
                files.entry(hunk.path).or_default().push(hunk_id);
            }
        }
    }
    let mut rejections = Vec::new();
    for ((chat_id, turn_id), hunks) in landed {
        match verdict {
            Verdict::Keep => keep(ledger, &chat_id, &turn_id, &hunks),
            Verdict::Reject => rejections.push(Rejection { chat_id, turn_id, hunks }),
        }
    }
    Ok(rejections)
}

fn keep(
    ledger: &Ledger,
    chat_id: &ChatId,
    turn_id: &TurnId,
    hunks: &BTreeMap<PathBuf, Vec<usize>>,
) {
    ledger.update(chat_id, |chat_ledger| {
        for (path, ids) in hunks {
            if let Some(entry) = chat_ledger.entry_mut(turn_id, path) {
                ids.iter().for_each(|id| entry.keep(*id));
            }
        }
    });
}

fn text_of(workspace: &Workspace, path: &Path) -> Rope {
    let text = workspace.rope(path).inspect_err(|error| tracing::debug!("no marks: {error:#}"));
    text.ok().flatten().unwrap_or_default()
}
