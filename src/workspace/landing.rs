//! Lands one change on one file, and finds out what really happened.
//! No editor can be taken at its word, so the mirror decides.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::timeout;

use super::buffers::Trail;
use super::misplaced::Misplaced;
use super::unseen::Unseen;
use super::{Change, Landed, Workspace};
use crate::host::{BufferEdit, EditReply, Editor};
use crate::os::disk;
use crate::text::edits::{self, Replacement};
use crate::text::endings::same_content;
use crate::text::{diff, display};

/// How long after its reply an editor may take to report the change. Neovim takes 150 ms.
const REPORT_DELAY: Duration = Duration::from_millis(1500);
/// How long a buffer must stay quiet before a partial result counts as final.
const QUIET: Duration = Duration::from_millis(300);
/// How often an edit is recomputed because the user was typing elsewhere in the file.
const ATTEMPTS: usize = 8;

enum Attempt {
    Done(Landed),
    /// Nothing landed, only because the buffer had moved on.
    Stale,
    Misplaced(Misplaced),
}

impl Workspace {
    /// The text to compute an edit against: the editor's own, wherever it will report it.
    pub async fn text_for_edit(&self, real: &Path) -> Result<Option<String>> {
        disk::ensure_writable(real)?;
        let Some(editor) = self.editor_for(real) else { return self.read(real) };
        if self.buffers.get(real).is_none() {
            ensure!(!self.unseen_edits().contains(&real.to_owned()), self.unseen_message(real));
            let Some(file) = disk::read_text(real)? else { return Ok(None) };
            self.open(editor, real).await?;
            // Columns in a text that we decoded ourselves may not be the editor's.
            if self.buffers.get(real).is_none() && !file.charset.is_utf8() {
                bail!(
                    "{} is in {} and not open; ask the user to open it",
                    self.display(real),
                    file.charset.name()
                );
            }
        }
        self.read(real)
    }

    /// With `confirm`, the editor asks the user first.
    pub async fn land(&self, change: &Change, label: &str, confirm: bool) -> Result<Landed> {
        let turn = self.landing_turns.lock().entry(change.path.clone()).or_default().clone();
        let _turn = turn.lock().await;
        let Some(editor) = self.editor_for(&change.path) else { return land_on_disk(change) };
        let path = &change.path;
        if change.base.is_none() {
            if self.read(path)?.is_some_and(|text| !same_content(&text, "")) {
                return Ok(Landed::Conflict);
            }
            disk::create_parent(path)?;
            if !self.exists(path) {
                self.in_time(editor.create(path)).await?;
            }
        } else if !self.exists(path) {
            return Ok(Landed::Refused("the file has been deleted".to_owned()));
        }
        for _ in 0..ATTEMPTS {
            self.open(editor, path).await?;
            match self.attempt(editor, path, |now| change.fit(now), label, confirm).await? {
                Attempt::Done(landed) => return Ok(landed),
                Attempt::Stale => {}
                Attempt::Misplaced(misplaced) => {
                    if !self.take_back(editor, path, misplaced).await? {
                        let reason = "the buffer was loaded again meanwhile, so it landed in the wrong place and \
                                      could not be taken back. Tell the user to undo it";
                        return Ok(Landed::Unverified(reason.to_owned()));
                    }
                }
            }
        }
        Ok(Landed::Refused("the buffer kept changing while the edit was on its way".to_owned()))
    }

    /// `false` if the misplaced edit is still in the buffer.
    async fn take_back(
        &self,
        editor: &dyn Editor,
        path: &Path,
        misplaced: Misplaced,
    ) -> Result<bool> {
        // A repair can be misplaced in its turn.
        let mut pending = vec![misplaced];
        for _ in 0..ATTEMPTS {
            let Some(latest) = pending.last() else { break };
            self.open(editor, path).await?;
            let label = "bufmate: take back a misplaced edit";
            match self.attempt(editor, path, |now| Some(latest.repair(now)), label, false).await? {
                Attempt::Done(Landed::Applied { .. }) => drop(pending.pop()),
                Attempt::Done(_) | Attempt::Stale => {}
                Attempt::Misplaced(misplaced) => pending.push(misplaced),
            }
        }
        Ok(pending.is_empty())
    }

    pub async fn remove(&self, real: &Path) -> Result<()> {
        match self.editor() {
            Some(editor) if self.buffers.get(real).is_some() => {
                self.in_time(editor.delete(real)).await?
            }
            _ if real.exists() => std::fs::remove_file(real)?,
            _ => {}
        }
        ensure!(!real.exists(), "the editor left the file in place");
        Ok(())
    }

    /// Succeeds also when the editor opens the file and does not report it.
    async fn open(&self, editor: &dyn Editor, real: &Path) -> Result<()> {
        if editor.abilities().opens && self.buffers.get(real).is_none() {
            self.in_time(editor.open(real))
                .await
                .with_context(|| format!("cannot open {}", self.display(real)))?;
            let _ = timeout(QUIET, self.buffers.until(|| self.buffers.get(real).is_some())).await;
        }
        Ok(())
    }

    /// `hunks_for` gives the hunks for a text, or `None` if they conflict with it.
    async fn attempt(
        &self,
        editor: &dyn Editor,
        path: &Path,
        hunks_for: impl Fn(&str) -> Option<Vec<Replacement>>,
        label: &str,
        confirm: bool,
    ) -> Result<Attempt> {
        let trail = self.buffers.trail(path);
        let buffer = self.buffers.get(path);
        let before = match &buffer {
            Some(buffer) => buffer.text.to_string(),
            None => disk::read_text(path)?.map(|file| file.text).unwrap_or_default(),
        };
        let Some(hunks) = hunks_for(&before) else { return Ok(Attempt::Done(Landed::Conflict)) };
        let after = edits::apply(&before, &hunks);
        let mut small = edits::tighten(&before, &hunks);
        edits::keep_before_final_newline(&before, &mut small);
        if small.is_empty() {
            return Ok(Attempt::Done(Landed::Applied { before, after }));
        }

        // A version also guards an unreported buffer, which the user may open and type in before the edit arrives.
        let truthful = editor.abilities().answers_truthfully;
        let counted = self
            .unseen
            .lock()
            .get(path)
            .filter(|edit| edit.expected == before)
            .map_or(0, |edit| edit.version);
        let version = Some(
            buffer.as_ref().map_or(if truthful { counted } else { 0 }, |buffer| buffer.version),
        );
        let shown = confirm.then(|| display::escape(&diff::unified(&before, &after)).into_owned());
        let edit = BufferEdit {
            path,
            base: &before,
            version,
            edits: &small,
            label,
            confirmation: shown.as_deref(),
        };

        let mut sent =
            Sent { workspace: self, path, before: &before, after: &after, counted, may_land: true };
        let reply =
            if confirm { editor.apply(edit).await } else { self.in_time(editor.apply(edit)).await };
        let reply = match reply {
            Ok(reply) => reply,
            Err(_) if find(&trail, &after).is_some() => EditReply::Applied,
            Err(error) => {
                return Ok(Attempt::Done(Landed::Unverified(format!(
                    "{error:#}; the edit may still land"
                ))));
            }
        };

        let moved_on = || self.buffers.get(path).is_some_and(|now| now.text != before.as_str());
        if let EditReply::Refused(reason) = reply {
            sent.may_land = false;
            if !confirm {
                let reported =
                    || moved_on() || self.buffers.get(path).map(|now| now.version) != version;
                if buffer.is_some() && timeout(QUIET, self.buffers.until(reported)).await.is_ok() {
                    return Ok(Attempt::Stale);
                }
                if buffer.is_none() && self.unseen.lock().remove(path).is_some() {
                    return Ok(Attempt::Stale);
                }
            }
            return Ok(Attempt::Done(match reason {
                _ if buffer.is_none() => Landed::Refused(self.unseen_message(path)),
                Some(reason) => Landed::Refused(reason),
                None if confirm => Landed::Declined,
                None => Landed::Refused("it gave no reason".to_owned()),
            }));
        }

        let mut landed = self.observe(&trail, &before, &hunks, &after).await;
        if let Some(found) =
            Misplaced::find(&trail.steps(), &before, &small, editor.abilities().columns)
        {
            let meant = hunks_for(&found.before).map(|hunks| edits::apply(&found.before, &hunks));
            if !meant.is_some_and(|meant| same_content(&meant, &found.after)) {
                sent.may_land = false;
                self.buffers.mark_agent_edit(path, &found.before, &found.after);
                return Ok(Attempt::Misplaced(found));
            }
            landed = Some(Landed::Applied { before: found.before, after: found.after });
        }
        let Some(now) = self.buffers.get(path).filter(|_| landed.is_none()) else {
            let Some(landed) = landed else {
                return Ok(Attempt::Done(Landed::Unverified(
                    "the editor does not report this buffer to bufmate".to_owned(),
                )));
            };
            sent.may_land = false;
            if let Landed::Applied { before, after } | Landed::Partly { before, after } = &landed {
                self.buffers.mark_agent_edit(path, before, after);
            }
            return Ok(Attempt::Done(landed));
        };
        let untouched = edits::rebase(&hunks, &before, &now.text.to_string()).is_some();
        sent.may_land = !untouched;
        Ok(match (untouched, confirm) {
            (false, _) => Attempt::Done(Landed::Unverified(
                "the same lines changed in another way meanwhile".to_owned(),
            )),
            // Asking again could override a no, which looks the same as a stale version.
            (true, true) => Attempt::Done(Landed::Declined),
            (true, false) if Some(now.version) != version => Attempt::Stale,
            (true, false) => {
                sent.may_land = true;
                Attempt::Done(Landed::Unverified(
                    "the editor said yes, and the buffer does not show it".to_owned(),
                ))
            }
        })
    }

    /// Watches the mirror for the edit. `None` if no part of it shows.
    async fn observe(
        &self,
        trail: &Trail<'_>,
        before: &str,
        hunks: &[Replacement],
        after: &str,
    ) -> Option<Landed> {
        let mut changes = self.buffers.subscribe();
        let deadline = tokio::time::Instant::now() + REPORT_DELAY;
        loop {
            if let Some(after) = find(trail, after) {
                return Some(Landed::Applied { before: before.to_owned(), after });
            }
            let steps = trail.steps();
            let reported = steps.last().is_some_and(|step| !step.is_load && step.text != before);
            let wait =
                if reported { deadline.min(tokio::time::Instant::now() + QUIET) } else { deadline };
            if tokio::time::timeout_at(wait, changes.changed()).await.is_err() {
                let found = steps.iter().map(|step| step.text.to_string()).map(|now| {
                    let (count, without) = edits::present(before, hunks, &now);
                    (count, without, now)
                });
                let (count, before, after) = found.rev().max_by_key(|(count, ..)| *count)?;
                return match count {
                    0 => None,
                    all if all == hunks.len() => Some(Landed::Applied { before, after }),
                    _ => Some(Landed::Partly { before, after }),
                };
            }
        }
    }
}

/// An edit on its way. If its fate stays unknown, also because the turn was cancelled,
/// the save gate must treat the buffer as changed.
struct Sent<'a> {
    workspace: &'a Workspace,
    path: &'a Path,
    before: &'a str,
    after: &'a str,
    counted: i32,
    may_land: bool,
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        if !self.may_land {
            return;
        }
        if self.workspace.buffers.get(self.path).is_some() {
            self.workspace.buffers.mark_agent_edit(self.path, self.before, self.after);
        } else {
            let unseen = Unseen {
                expected: self.after.to_owned(),
                disk: disk::stamp(self.path),
                version: self.counted + 1,
            };
            self.workspace.unseen.lock().insert(self.path.to_owned(), unseen);
        }
    }
}

/// The reported text that equals `expected`. Neovim cannot add or drop a final newline.
fn find(trail: &Trail, expected: &str) -> Option<String> {
    trail.steps().iter().map(|step| step.text.to_string()).find(|text| same_content(text, expected))
}

fn land_on_disk(change: &Change) -> Result<Landed> {
    let (before, after, bytes) = match (disk::read_text(&change.path)?, &change.base) {
        (None, Some(_)) => return Ok(Landed::Refused("the file has been deleted".to_owned())),
        (None, None) => (String::new(), change.after(), change.after().into_bytes()),
        (Some(file), _) => {
            let Some(hunks) = change.fit(&file.text) else { return Ok(Landed::Conflict) };
            let bytes = file.charset.splice(
                &file.bytes,
                &file.text,
                &edits::tighten(&file.text, &hunks),
            )?;
            let after = edits::apply(&file.text, &hunks);
            (file.text, after, bytes)
        }
    };
    disk::write(&change.path, &bytes)?;
    Ok(Landed::Applied { before, after })
}
