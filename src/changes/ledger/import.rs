//! Fills a ledger from a chat that was stored before chats had a ledger.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::chat_ledger::ChatLedger;
use super::pending_change::{Cause, Origin};
use super::row_store;
use super::unsaved::RecoveryOffer;
use crate::host::TurnId;
use crate::os::disk;
use crate::tree::Store;
use crate::workspace::Transition;

/// A record from a transcript that was written before chats had a ledger.
pub enum Imported {
    /// `before` and `after` name stored texts. `unsaved_since` is set if it may never have been
    /// saved.
    Change {
        turn_id: TurnId,
        path: PathBuf,
        before: Option<String>,
        after: Option<String>,
        unsaved_since: Option<jiff::Timestamp>,
    },
    Gap {
        turn_id: TurnId,
        what: String,
    },
    Reverted {
        turn_id: TurnId,
    },
    Offered,
}

pub fn import(chat_ledger: &mut ChatLedger, folder: &Path, records: Vec<Imported>) {
    let store = Store::at(folder.into());
    let text =
        |name: Option<String>| name.map(|name| row_store::read_text(&store, &name)).transpose();
    let mut unsaved = BTreeMap::new();
    for record in records {
        match record {
            Imported::Change { turn_id, path, before, after, unsaved_since } => {
                let (Ok(before), Ok(after)) = (text(before), text(after)) else {
                    chat_ledger.add_lost_text(&turn_id, &path);
                    continue;
                };
                let [before, after] = [before, after].map(|text| text.map(Into::into));
                let change = Transition { before, after, ..Transition::default() };
                let cause = Cause::Tool { reviewed: true };
                let origin = Origin { turn_id: turn_id.clone(), unattended: false, cause };
                chat_ledger.record(&origin, &path, &change, None);
                chat_ledger.prune();
                unsaved.extend(unsaved_since.map(|time| (path, (turn_id, time, change))));
            }
            Imported::Gap { turn_id, what } => chat_ledger.add_gap(&turn_id, what),
            Imported::Reverted { turn_id } => {
                chat_ledger.remove_entries(|turn, _| *turn == turn_id);
                chat_ledger.acknowledge_gaps(&turn_id);
                unsaved.retain(|_, (turn, ..)| *turn != turn_id);
            }
            Imported::Offered => unsaved.clear(),
        }
    }
    for (path, (_, time, change)) in unsaved {
        let stamp = disk::stamp(&path);
        let is_untouched = stamp.map_or(change.before.is_none(), |file| file.changed_at() <= time);
        if let (true, Ok(file)) = (is_untouched, disk::read_text(&path)) {
            let before = file.map(|file| file.text.into());
            chat_ledger.record_unsaved(&path, &Transition { before, ..change }, stamp);
            chat_ledger.update_unsaved(&path, |lost| {
                (lost.seen, lost.offer) = (None, RecoveryOffer::Announced)
            });
        }
    }
    chat_ledger.prune();
}
