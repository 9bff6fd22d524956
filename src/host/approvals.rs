//! The one queue of things that wait for the user.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{
    Approval, ApprovalKind, ChatId, DRAFT_TOOL, Decision, Event, FileChange, RAN_WITH_LEFT_OUT,
    Resolution, User,
};
use crate::text::diff;
use crate::text::display::escape;
use crate::text::edits::{self, Replacement};

#[derive(Clone, Debug)]
pub struct Answer {
    pub decision: Decision,
    pub reason: Option<String>,
    /// The hunks that the user left out, each as the index of its file and its index in that file.
    rejected_hunks: Vec<(usize, usize)>,
}

impl Answer {
    pub fn is_yes(&self) -> bool {
        self.decision != Decision::Deny
    }

    pub fn keeps(&self, file: usize, hunk: usize) -> bool {
        !self.rejected_hunks.contains(&(file, hunk))
    }

    pub fn keeps_all_of(&self, file: usize) -> bool {
        self.rejected_hunks.iter().all(|(other, _)| *other != file)
    }

    pub fn leaves_out_same(&self, other: &Self) -> bool {
        self.rejected_hunks == other.rejected_hunks
    }

    pub fn keeps_all(&self) -> bool {
        self.rejected_hunks.is_empty()
    }

    pub fn no(reason: Option<String>) -> Self {
        Self { decision: Decision::Deny, reason, rejected_hunks: Vec::new() }
    }
}

#[derive(Clone)]
pub struct Pending {
    pub id: String,
    pub chat_id: ChatId,
    pub request: Arc<Approval>,
    pub hunks: Arc<[ProposedHunk]>,
    /// Whether to keep each hunk that the user has ruled on so far.
    pub kept: BTreeMap<usize, bool>,
    /// How many hunks had been left out when the request's `results` were judged.
    left_out_of_results: usize,
    /// How often the request has been given other files, which makes the ids of its hunks void.
    replacements: usize,
    changed: Arc<Notify>,
}

pub struct ProposedHunk {
    /// The index of its file in `Approval::texts`, and its index among that file's hunks.
    pub place: (usize, usize),
    pub change: Replacement,
}

impl Pending {
    /// An answer with the hunks that the user has left out so far.
    pub fn answer(&self, decision: Decision, reason: Option<String>) -> Answer {
        let rejected = self.kept.iter().filter(|(_, keep)| !**keep);
        let rejected_hunks = rejected.map(|(hunk, _)| self.hunks[*hunk].place).collect();
        Answer { decision, reason, rejected_hunks }
    }

    pub fn hunk_id(&self, index: usize) -> String {
        match self.replacements {
            0 => format!("{}.{index}", self.id),
            count => format!("{}.{count}-{index}", self.id),
        }
    }

    /// How many hunks the user has left out so far.
    pub fn left_out(&self) -> usize {
        self.kept.values().filter(|keep| !**keep).count()
    }

    /// The request without the hunks and files that the user has left out.
    pub fn remaining(&self) -> Approval {
        let mut request = (*self.request).clone();
        if self.kept.values().all(|keep| *keep) {
            return request;
        }
        if self.left_out() != self.left_out_of_results {
            for result in &mut request.results {
                result.outdated.get_or_insert_with(|| RAN_WITH_LEFT_OUT.to_owned());
            }
        }
        let left =
            self.hunks.iter().enumerate().filter(|(at, _)| self.kept.get(at) != Some(&false));
        let new_text = |(file, (_, old, _)): (usize, (_, &str, _))| {
            let hunks = left.clone().filter(|(_, hunk)| hunk.place.0 == file);
            let hunks: Vec<Replacement> = hunks.map(|(_, hunk)| hunk.change.clone()).collect();
            (!hunks.is_empty()).then(|| edits::apply(old, &hunks))
        };
        let mut texts = self.request.texts().into_iter().enumerate().map(new_text);
        if let Some(old) = &request.old_text {
            let new = texts.next().flatten().unwrap_or_else(|| old.clone());
            request.detail = escape(&diff::unified(old, &new)).into_owned();
            return Approval { new_text: Some(new), ..request };
        }
        let files = std::mem::take(&mut request.files).into_iter().zip(texts);
        let shorten = |(file, text): (FileChange, Option<String>)| {
            let file = FileChange { new_text: file.new_text.as_ref().and(Some(text?)), ..file };
            Some(if file.added.is_some() { file.with_size() } else { file })
        };
        let files: Vec<FileChange> = files.filter_map(shorten).collect();
        if files.len() < self.request.files.len() {
            request.title += &format!(", {} left out", self.request.files.len() - files.len());
        }
        request.with_files(files)
    }
}

fn hunks_of(request: &Approval) -> Arc<[ProposedHunk]> {
    let of_file = |(file, (_, old, new))| {
        let mut changes = diff::lines(old, new);
        // A move or an empty file has no diff. Give it an empty hunk, so that the user can leave it
        // out too.
        if changes.is_empty() && !request.files.is_empty() {
            changes.push(Replacement { range: 0..0, text: String::new() });
        }
        changes
            .into_iter()
            .enumerate()
            .map(move |(at, change)| ProposedHunk { place: (file, at), change })
    };
    request.texts().into_iter().enumerate().flat_map(of_file).collect()
}

/// Every open question of every chat. An entry lasts as long as its asker waits.
pub struct Approvals {
    queue: Mutex<Vec<(Pending, oneshot::Sender<Answer>)>>,
    last_id: AtomicU64,
}

impl Default for Approvals {
    /// Ids start at a random number, so that an id left on screen by an earlier server process does
    /// not answer a new question.
    fn default() -> Self {
        Self { queue: Mutex::default(), last_id: fastrand::u64(100..9000).into() }
    }
}

impl Approvals {
    /// Waits for the user. Dropping the future withdraws the entry.
    pub async fn ask(
        &self,
        chat_id: &ChatId,
        request: Approval,
        emit: &(dyn Fn(Event) + Sync),
    ) -> Answer {
        struct QueuedQuestion<'a> {
            approvals: &'a Approvals,
            id: String,
            resolution: Resolution,
            emit: &'a (dyn Fn(Event) + Sync),
        }
        impl Drop for QueuedQuestion<'_> {
            fn drop(&mut self) {
                self.approvals.queue.lock().retain(|(pending, _)| pending.id != self.id);
                (self.emit)(Event::ApprovalResolved {
                    approval_id: self.id.clone(),
                    resolution: self.resolution,
                });
            }
        }

        let id = format!("a{}", self.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let changed = Arc::new(Notify::new());
        let pending = Pending {
            id: id.clone(),
            chat_id: chat_id.clone(),
            request: Arc::new(request.clone()),
            hunks: hunks_of(&request),
            changed: changed.clone(),
            kept: BTreeMap::new(),
            left_out_of_results: 0,
            replacements: 0,
        };
        let (sender, mut receiver) = oneshot::channel();
        self.queue.lock().push((pending, sender));
        let mut entry = QueuedQuestion {
            approvals: self,
            id: id.clone(),
            resolution: Resolution::Withdrawn,
            emit,
        };
        emit(Event::ApprovalRequested { approval_id: id.clone(), request: Box::new(request) });

        let answer = loop {
            tokio::select! {
                biased;
                answer = &mut receiver => break answer.unwrap_or_else(|_| Answer::no(None)),
                () = changed.notified() => {}
            }
            if let Some(pending) = self.pending().iter().find(|pending| pending.id == id) {
                emit(Event::ApprovalChanged {
                    approval_id: id.clone(),
                    request: Box::new(pending.remaining()),
                });
            }
        };
        entry.resolution =
            if answer.is_yes() { Resolution::Approved } else { Resolution::Rejected };
        answer
    }

    pub fn pending(&self) -> Vec<Pending> {
        self.queue.lock().iter().map(|(pending, _)| pending.clone()).collect()
    }

    /// The questions of the chat in view. Its review comes last, because that can wait, while a job
    /// or a check is held up by its question.
    pub fn in_view(&self, user: &dyn User) -> Vec<Pending> {
        let mut pending = self.pending();
        pending.retain(|it| it.request.in_any_chat || user.shows(&it.chat_id));
        pending.sort_by_key(|it| it.request.tool == DRAFT_TOOL);
        pending
    }

    /// Changes what an open question says, for the hunks that were left out of `seen`. Its files and
    /// texts must stay as they are.
    pub fn revise(&self, seen: &Pending, change: impl FnOnce(&mut Approval)) {
        if let Some((pending, _)) =
            self.queue.lock().iter_mut().find(|(open, _)| open.id == seen.id)
        {
            let remarks =
                |it: &Approval| (it.results.clone(), it.notes.clone(), it.can_keep_checks);
            let before = (remarks(&pending.request), pending.left_out_of_results);
            change(Arc::make_mut(&mut pending.request));
            pending.left_out_of_results = seen.left_out();
            if before != (remarks(&pending.request), pending.left_out_of_results) {
                pending.changed.notify_one();
            }
        }
    }

    /// Gives an open question other files. Returns `false` if it has been answered, or the user has
    /// left out more since `seen`.
    pub fn replace(&self, seen: &Pending, request: Approval) -> bool {
        let mut queue = self.queue.lock();
        let found = queue
            .iter_mut()
            .find(|(open, _)| open.id == seen.id && open.left_out() == seen.left_out());
        let Some((pending, _)) = found else { return false };
        *pending = Pending {
            hunks: hunks_of(&request),
            request: request.into(),
            kept: BTreeMap::new(),
            left_out_of_results: 0,
            replacements: pending.replacements + 1,
            ..pending.clone()
        };
        pending.changed.notify_one();
        true
    }

    pub fn answer(&self, id: &str, decision: Decision, reason: Option<String>) -> Result<()> {
        let mut queue = self.queue.lock();
        let at = position(&queue, id)?;
        // A `Wait` cannot be approved. Helix's key that saves and approves sends the approval
        // first, so ignore that: the save itself ends the wait.
        if queue[at].0.request.kind == ApprovalKind::Wait && decision != Decision::Deny {
            return Ok(());
        }
        let (pending, sender) = queue.remove(at);
        let offered = pending.request.choices.iter().any(|choice| choice.decision == decision);
        let decision =
            if offered || decision == Decision::Deny { decision } else { Decision::Once };
        let reason = reason.filter(|reason| !reason.trim().is_empty());
        let _ = sender.send(pending.answer(decision, reason));
        Ok(())
    }

    /// Keeps or rejects one hunk of a pending edit. Deciding the last hunk answers the question.
    pub fn decide_hunk(&self, id: &str, hunk: usize, keep: bool) -> Result<()> {
        let decision = {
            let mut queue = self.queue.lock();
            let at = position(&queue, id)?;
            let pending = &mut queue[at].0;
            pending.hunks.get(hunk).with_context(|| format!("approval {id} has no hunk {hunk}"))?;
            pending.kept.insert(hunk, keep);
            if !keep {
                pending.changed.notify_one();
            }
            let keeps_any = pending.kept.values().any(|keep| *keep);
            // Rejecting every hunk of a draft would discard it, so that needs an explicit
            // answer.
            if pending.kept.len() < pending.hunks.len()
                || !keeps_any && pending.request.tool == DRAFT_TOOL
            {
                return Ok(());
            }
            if keeps_any { Decision::Once } else { Decision::Deny }
        };
        self.answer(id, decision, None)
    }
}

fn position(queue: &[(Pending, oneshot::Sender<Answer>)], id: &str) -> Result<usize> {
    let found = queue.iter().position(|(pending, _)| pending.id == id);
    found.with_context(|| format!("approval {id} is not waiting: it was answered or withdrawn"))
}
