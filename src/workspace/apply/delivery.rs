//! Sends one edit to a buffer, and finds out what really happened.
//! No editor can be taken at its word, so the mirror decides.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout_at};

use super::change::{Landed, Transition};
use super::misplaced::Misplaced;
use super::outgoing::Outgoing;
use crate::host::{BufferEdit, EditReply, Editor};
use crate::os::disk;
use crate::text::edits::{self, Replacement};
use crate::text::endings::same_content;
use crate::text::shared_text::SharedText;
use crate::text::{diff, display};
use crate::workspace::Workspace;
use crate::workspace::buffers::documents::{Buffer, ReportedText, Trail};

/// How long after its reply an editor may take to report the change. Neovim takes 150 ms.
const REPORT_DELAY: Duration = Duration::from_millis(1500);
/// How long a buffer must stay quiet before a partial result counts as final.
pub const QUIET: Duration = Duration::from_millis(300);

/// How a change is sent.
#[derive(Clone, Copy)]
pub struct DeliveryOptions<'a> {
    /// Names the undo step.
    pub label: &'a str,
    /// The editor asks the user first.
    pub editor_confirms: bool,
    /// The editor deletes a file also if it is not open.
    pub prefers_editor: bool,
    /// Called right before each try, with what that try would do. An error stops the change.
    pub record_pending: &'a (dyn Fn(&Transition) -> Result<()> + Sync),
}

impl<'a> DeliveryOptions<'a> {
    /// For a part of a change whose whole is recorded already.
    pub fn unrecorded(label: &'a str) -> Self {
        Self { label, editor_confirms: false, prefers_editor: false, record_pending: &|_| Ok(()) }
    }
}

pub enum Attempt {
    Done(Landed),
    /// Nothing landed, only because the buffer had moved on.
    Stale,
    Misplaced(Misplaced),
}

#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub workspace: &'a Workspace,
    pub editor: &'a dyn Editor,
    pub path: &'a Path,
    /// The file was made for this edit.
    pub creates: bool,
    /// The text that the edit was computed for, which spares a copy if the buffer still has it.
    pub base: Option<&'a SharedText>,
    pub how: DeliveryOptions<'a>,
}

/// An edit, fitted to the text that the buffer had when it was sent.
struct Fitted {
    /// `None` if the editor does not report the buffer.
    buffer: Option<Buffer>,
    version: i32,
    before: SharedText,
    after: SharedText,
    hunks: Vec<Replacement>,
    outgoing: Outgoing,
}

impl Fitted {
    /// The reported text that shows the edit. Neovim without our plugin cannot add or drop a
    /// final newline.
    fn reported_in(&self, trail: &Trail) -> Option<SharedText> {
        // A buffer that is loaded again may have the right text only because its file does.
        let steps = trail.steps().into_iter().filter(|step| !step.is_load || self.buffer.is_none());
        let shown = |step: ReportedText| {
            let loosely = || {
                Some(SharedText::of_buffer(&step.text)).filter(|it| same_content(it, &self.after))
            };
            self.after.shown_by(&step.text).or_else(loosely)
        };
        steps.filter_map(shown).next()
    }
}

impl Delivery<'_> {
    /// `hunks_for` gives the hunks for a text, or `None` if they conflict with it.
    pub async fn attempt(
        &self,
        hunks_for: impl Fn(&str) -> Option<Vec<Replacement>>,
    ) -> Result<Attempt> {
        let trail = self.workspace.documents.trail(self.path);
        let Some(edit) = self.fit(&hunks_for)? else { return Ok(Attempt::Done(Landed::Conflict)) };
        if edit.outgoing.replacements.is_empty() {
            return Ok(Attempt::Done(Landed::Applied(self.transition(edit.before, edit.after))));
        }
        if let Some(reason) = edit.outgoing.lone_cr_refusal(&edit.after) {
            return Ok(Attempt::Done(Landed::Refused(reason.to_owned())));
        }

        (self.how.record_pending)(&self.transition(edit.before.clone(), edit.after.clone()))?;
        let mut in_flight = InFlight { delivery: self, edit: &edit, may_land: true };
        match self.send(&edit).await {
            Ok(EditReply::Applied) => {}
            Ok(EditReply::Refused(reason)) => {
                in_flight.may_land = false;
                return Ok(self.after_refusal(&edit, reason).await);
            }
            Err(_) if edit.reported_in(&trail).is_some() => {}
            Err(error) => return Ok(unverified(&format!("{error:#}; the edit may still land"))),
        }

        let mut landed = self.observe(&trail, &edit).await;
        if let Some(found) = self.find_misplaced(&trail, &edit) {
            let meant = hunks_for(&found.before).map(|hunks| edits::apply(&found.before, &hunks));
            if !meant.is_some_and(|meant| same_content(&meant, &found.after)) {
                in_flight.may_land = false;
                return Ok(Attempt::Misplaced(found));
            }
            landed = Some(Landed::Applied(self.transition(found.before, found.after)));
        }
        in_flight.may_land = landed.is_none();
        Ok(landed.map_or_else(|| self.after_silence(&edit), Attempt::Done))
    }

    fn fit(&self, hunks_for: impl Fn(&str) -> Option<Vec<Replacement>>) -> Result<Option<Fitted>> {
        let buffer = self.workspace.documents.get(self.path);
        let before = match &buffer {
            Some(Buffer { text, .. }) => self
                .base
                .and_then(|base| base.shown_by(text))
                .unwrap_or_else(|| SharedText::of_buffer(text)),
            None => disk::read_text(self.path)?.map(|file| file.text).unwrap_or_default().into(),
        };
        let Some(hunks) = hunks_for(&before) else { return Ok(None) };
        // A version also guards an unreported buffer, which the user may open and type in.
        let version = match (&buffer, self.workspace.documents.unreported(self.path)) {
            (Some(buffer), _) => buffer.version,
            (None, Some(known))
                if known.expected == *before && self.editor.abilities().answers_truthfully =>
            {
                known.version
            }
            (None, _) => 0,
        };
        let after = SharedText::from(edits::apply(&before, &hunks));
        let outgoing = Outgoing::new(&before, &hunks, &after, self.editor.abilities());
        Ok(Some(Fitted { buffer, version, before, after, hunks, outgoing }))
    }

    async fn send(&self, edit: &Fitted) -> Result<EditReply> {
        let shown = || display::escape(&diff::unified(&edit.before, &edit.after)).into_owned();
        let confirmation = self.how.editor_confirms.then(shown);
        let request = BufferEdit {
            path: &self.workspace.named(self.path),
            base: &edit.outgoing.base,
            version: Some(edit.version),
            edits: &edit.outgoing.replacements,
            label: Some(self.how.label),
            confirmation: confirmation.as_deref(),
        };
        self.workspace.documents.note_sending(self.path, &edit.after);
        self.editor.apply(request).await
    }

    async fn after_refusal(&self, edit: &Fitted, reason: Option<String>) -> Attempt {
        let documents = &self.workspace.documents;
        let has_moved_on = || {
            let is_same = |now: Buffer| now.version == edit.version && now.text == *edit.before;
            !documents.get(self.path).is_some_and(is_same)
        };
        let is_stale = match edit.buffer {
            Some(_) if self.how.editor_confirms => documents.within(QUIET, has_moved_on).await,
            Some(_) => documents.within(REPORT_DELAY, has_moved_on).await,
            None if self.how.editor_confirms => false,
            None => documents.forget_unreported(self.path) || documents.is_open(self.path),
        };
        if is_stale {
            return self.after_typing();
        }
        Attempt::Done(match reason {
            _ if edit.buffer.is_none() => {
                Landed::Refused(unreported_message(self.workspace, self.path))
            }
            Some(reason) => Landed::Refused(reason),
            None if self.how.editor_confirms => Landed::Declined,
            None => Landed::Refused("it gave no reason".to_owned()),
        })
    }

    /// The editor said yes, and no part of the edit shows.
    fn after_silence(&self, edit: &Fitted) -> Attempt {
        let Some(now) = self.workspace.documents.get(self.path) else {
            return unverified("the editor does not report this buffer to bufmate");
        };
        if edits::rebase(&edit.hunks, &edit.before, &now.text.to_string()).is_none() {
            unverified("the same lines changed in another way meanwhile")
        } else if now.text != *edit.before && !self.editor.abilities().checks_versions {
            // The editor may have reported the edit and the user's typing as one change.
            unverified("the user was typing, and the editor may have put the edit on other lines")
        } else if now.version != edit.version || now.text != *edit.before {
            self.after_typing()
        } else if self.how.editor_confirms {
            Attempt::Done(Landed::Declined)
        } else {
            unverified("the editor said yes, and the buffer does not show it")
        }
    }

    /// Asking again could override a no, which looks the same as a stale version.
    fn after_typing(&self) -> Attempt {
        if self.how.editor_confirms {
            Attempt::Done(Landed::DeclinedOrStale)
        } else {
            Attempt::Stale
        }
    }

    /// Watches the mirror for the edit. `None` if no part of it shows.
    async fn observe(&self, trail: &Trail<'_>, edit: &Fitted) -> Option<Landed> {
        let mut reports = self.workspace.documents.mirror.subscribe();
        let deadline = Instant::now() + REPORT_DELAY;
        // Neovim lands an edit whole, and may report its first part well before the rest.
        let stages = match self.editor.abilities().is_plain_neovim {
            true => edit.outgoing.placement().stages(&edit.before.rope()),
            false => Vec::new(),
        };
        let is_change = |step: &&ReportedText| step.text != *edit.before;
        let steps = loop {
            if let Some(after) = edit.reported_in(trail) {
                return Some(Landed::Applied(self.transition(edit.before.clone(), after)));
            }
            let steps = trail.steps();
            let change = steps.last().filter(is_change);
            let has_changed =
                change.is_some_and(|step| !step.is_load && !stages.contains(&step.text));
            if has_changed && self.was_skipped(edit, &steps) {
                return None;
            }
            let wait = if has_changed { deadline.min(Instant::now() + QUIET) } else { deadline };
            if timeout_at(wait, reports.changed()).await.is_err() {
                break steps;
            }
        };
        if steps.last().filter(is_change).is_some_and(|step| stages.contains(&step.text)) {
            return Some(Landed::Unverified(
                "the editor has reported only a part of it".to_owned(),
            ));
        }
        let sightings = steps.iter().map(|step| {
            let now = step.text.to_string();
            let (count, without) = edits::present(&edit.before, &edit.hunks, &now);
            (count, self.transition(without, now))
        });
        match sightings.rev().max_by_key(|(count, _)| *count)? {
            (0, _) => None,
            (count, transition) if count == edit.hunks.len() => Some(Landed::Applied(transition)),
            (_, transition) => Some(Landed::Partly(transition)),
        }
    }

    /// Neovim says yes to a stale edit, and skips it. Its reports come in order, so one that has
    /// only typing in it settles that.
    fn was_skipped(&self, edit: &Fitted, steps: &[ReportedText]) -> bool {
        let abilities = self.editor.abilities();
        let lacks_edit = |step: &ReportedText| {
            let now = step.text.to_string();
            !step.is_load
                && edits::present(&edit.before, &edit.hunks, &now).0 == 0
                && edits::rebase(&edit.hunks, &edit.before, &now).is_some()
        };
        abilities.checks_versions
            && !abilities.answers_truthfully
            && edit.buffer.is_some()
            && steps.iter().all(lacks_edit)
    }

    /// Where versions are checked, an edit can be misplaced only in a buffer that was loaded again.
    fn find_misplaced(&self, trail: &Trail<'_>, edit: &Fitted) -> Option<Misplaced> {
        let (steps, abilities) = (trail.steps(), self.editor.abilities());
        let start = steps.iter().position(|step| step.is_load || !abilities.checks_versions)?;
        Misplaced::find(&steps[start..], &edit.before, &edit.outgoing.placement())
    }

    fn transition(
        &self,
        before: impl Into<SharedText>,
        after: impl Into<SharedText>,
    ) -> Transition {
        let before = (!self.creates).then(|| before.into());
        Transition { before, after: Some(after.into()), in_buffer: true, ..Transition::default() }
    }
}

/// Remembers an edit that may be in an unreported buffer, also if the turn is cancelled meanwhile.
struct InFlight<'a> {
    delivery: &'a Delivery<'a>,
    edit: &'a Fitted,
    may_land: bool,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if self.may_land {
            let Delivery { workspace, path, .. } = self.delivery;
            let version = if self.edit.buffer.is_some() { 1 } else { self.edit.version + 1 };
            workspace.documents.note_unreported(path, &self.edit.after, version);
        }
    }
}

fn unverified(reason: &str) -> Attempt {
    Attempt::Done(Landed::Unverified(reason.to_owned()))
}

pub fn unreported_message(workspace: &Workspace, real: &Path) -> String {
    format!(
        "{} may have unsaved changes that bufmate cannot see, because the editor does not attach \
         it to this file type. Ask the user to save the file and close its buffer",
        workspace.display(real)
    )
}
