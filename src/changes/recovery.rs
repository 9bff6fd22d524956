//! Offers again the edits that died in unsaved buffers.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::apply::recording::{self, ApplyOptions};
use super::ledger::Ledger;
use super::ledger::chat_ledger::ChatLedger;
use super::ledger::file_record::HunkFingerprint;
use super::ledger::pending_change::Cause;
use super::ledger::unsaved::RecoveryOffer;
use crate::host::{Approval, ApprovalKind, ChatId, Level};
use crate::os::disk;
use crate::permissions::Caller;
use crate::text::diff;
use crate::workspace::{Change, Edit, Landed};

pub fn has_lost_edits(ledger: &Ledger, chat_id: &ChatId) -> bool {
    ledger.refresh();
    ledger.read(chat_id, |chat_ledger| !lost_files(chat_ledger).is_empty()).unwrap_or(false)
}

/// The chats with lost edits that the user has not been told of. Counts as telling.
pub fn announce(ledger: &Ledger) -> Vec<ChatId> {
    ledger.refresh();
    let mut found = Vec::new();
    ledger.read_all(|chat_id, chat_ledger| {
        let mut files = lost_files(chat_ledger);
        files.retain(|path| chat_ledger.unsaved()[path].offer == RecoveryOffer::NotYet);
        found.extend((!files.is_empty()).then(|| (chat_id.clone(), files)));
    });
    for (chat_id, files) in &found {
        ledger.update(chat_id, |chat_ledger| {
            for path in files {
                chat_ledger.update_unsaved(path, |lost| lost.offer = RecoveryOffer::Announced);
            }
        });
    }
    found.into_iter().map(|(chat_id, _)| chat_id).collect()
}

/// Asks in every mode, since the user may have left without saving on purpose.
pub async fn offer(ledger: &Ledger, caller: &Caller) {
    ledger.refresh();
    for path in ledger.read(&caller.chat_id, lost_files).unwrap_or_default() {
        let name = caller.workspace().display(&path);
        let outcome = offer_file(ledger, caller, &path).await;
        if caller.cancel.is_cancelled() {
            return;
        }
        match outcome {
            Ok(None) => {}
            Ok(Some(outcome)) => {
                caller.notice(Level::Info, format!("The unsaved edits to {name} {outcome}."));
            }
            Err(error) => {
                let text = format!("The unsaved edits to {name} were not restored: {error:#}");
                caller.notice(Level::Warning, text);
                continue;
            }
        }
        ledger.update(&caller.chat_id, |chat_ledger| {
            if chat_ledger.unsaved().get(&path).is_some_and(|unsaved| unsaved.is_lost()) {
                chat_ledger.remove_unsaved(&path);
            }
        });
    }
}

fn lost_files(chat_ledger: &ChatLedger) -> Vec<PathBuf> {
    let lost = chat_ledger
        .unsaved()
        .iter()
        .filter(|(_, file)| file.is_lost() && file.offer != RecoveryOffer::Made);
    lost.map(|(path, _)| path.clone()).collect()
}

/// The buffer as the agent last left it, without the hunks that the user undid afterwards.
fn lost_text(chat_ledger: &ChatLedger, path: &Path) -> Option<String> {
    let mut tracked = chat_ledger.unsaved().get(path)?.tracked.clone();
    let text = tracked.anchor();
    tracked.withdraw(&text, |hunk| {
        chat_ledger.is_refused(&HunkFingerprint::of(path, &hunk.old, &text[hunk.range.clone()]))
    });
    Some(tracked.anchor())
}

async fn offer_file(ledger: &Ledger, caller: &Caller, path: &Path) -> Result<Option<&'static str>> {
    let Some(text) =
        ledger.read(&caller.chat_id, |chat_ledger| lost_text(chat_ledger, path)).flatten()
    else {
        return Ok(None);
    };
    let edit = Edit::towards(path.to_owned(), disk::read_text(path)?.map(|file| file.text), &text);
    if edit.hunks.is_empty() {
        return Ok(None);
    }
    let request = Approval::yes_or_no(
        format!("Restore unsaved edits to {}", caller.workspace().display(path)),
        diff::unified(edit.before(), &edit.after()),
        "they were in a buffer that was never saved",
    );
    let request = Approval { kind: ApprovalKind::Edit, path: Some(path.to_owned()), ..request };
    if !caller.ask(request).await.is_yes() {
        return Ok(Some("were left out"));
    }
    let options = ApplyOptions::new(Cause::Recovery, "bufmate: restore");
    match recording::land(ledger, caller, &Change::Edit(edit), options).await? {
        Landed::Applied(_) => Ok(Some("are back")),
        other => bail!(other.describe()),
    }
}
