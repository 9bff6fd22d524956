//! Brings the rows of a version 1 ledger to today's form.
//!
//! Version 1 knew a file only as text. It kept the bytes of a deleted file in base64, as `original`,
//! and had a line of text stand in for a binary file.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, from_value};

use super::ChatLedger;
use crate::changes::ledger::file_record::FileRecord;
use crate::os::disk::{self, Stamp};
use crate::os::watchdog;
use crate::text::tracked::Tracked;
use crate::tree::{Blob, Node, Version};
use crate::workspace::Transition;

/// `record` is `row` as far as today's fields could be read from it.
pub(super) fn migrate_record(record: &mut FileRecord, row: &Value, path: &Path) {
    let [old_text, new_text] =
        [record.tracked.without(&record.tracked.anchor()), record.tracked.anchor()];
    let original = original(&row["original"]);
    let [old_binary, new_binary] = [&old_text, &new_text].map(|text| binary(text, path));
    record.follows_text = old_binary.is_none() && new_binary.is_none();
    if record.follows_text {
        record.before = original.filter(|_| !record.created);
    } else {
        let as_text = |text: &str| Node::from_text(&None, text).ok();
        let before =
            original.filter(|_| record.deleted).or(old_binary).or_else(|| as_text(&old_text));
        record.before = before.filter(|_| !record.created);
        record.after = new_binary.or_else(|| as_text(&new_text)).filter(|_| !record.deleted);
        record.tracked = Tracked::default();
    }
    if let Some(earlier) = &mut record.reverted {
        migrate_record(earlier, &row["reverted"], path);
    }
}

/// For a change that was on its way. Only an edit of text keeps the form that it had.
pub(super) fn migrate_transition(change: &mut Transition, row: &Value, path: &Path) {
    let as_node = |text: &str| binary(text, path).or_else(|| Node::from_text(&None, text).ok());
    if change.after.as_ref().is_none_or(|text| binary(text, path).is_some()) {
        let before = original(&row["original"]).or_else(|| as_node(change.before.as_ref()?));
        *change = Transition::of_nodes(before, change.after.as_deref().and_then(as_node));
    }
}

impl ChatLedger {
    /// `row` is an uncommitted file as a command found it, before bufmate was killed. It may be the
    /// only copy, so what the command did to it is recorded now.
    pub(super) fn migrate_baseline_file(&mut self, path: &Path, row: &Value) {
        let Some(command) = self.command.clone() else { return };
        let before = match row["content"].as_str() {
            Some("absent") => None,
            Some(_) => return,
            None => stored_file(&row["content"]["bytes"], &row["mode"]),
        };
        let (stamp, ended) = (disk::stamp(path), watchdog::end_of(&command.process));
        let is_later = stamp.zip(ended).is_some_and(|(stamp, ended)| stamp.changed_at() > ended);
        if from_value::<Option<Stamp>>(row["stamp"].clone()).is_ok_and(|old| old != stamp)
            && !is_later
            && let Ok(after) = Node::read(path)
        {
            self.record(&command.origin, path, &Transition::of_nodes(before, after), None);
        }
    }
}

fn original(row: &Value) -> Version {
    stored_file(&row["base64"], &row["mode"])
}

/// Version 1 left it to the umask to cut a mode such as 666 down.
fn stored_file(base64: &Value, mode: &Value) -> Version {
    let bytes = BASE64_STANDARD.decode(base64.as_str()?).ok()?;
    Some(Node::file(Blob::new(bytes), mode.as_u64()? as u32 & !disk::umask()))
}

/// The file that a stand-in line names. Its content is known only if it is still on disk.
fn binary(text: &str, path: &Path) -> Version {
    let line = text.strip_prefix("[A binary file: ")?.strip_suffix("]\n")?;
    let (size, digest) = line.split_once(" bytes, ")?;
    let blob = Blob::named(digest, size.parse().ok()?);
    let on_disk = Node::read(path).ok().flatten().filter(|node| node.blob() == Some(&blob));
    on_disk.or(Some(Node::file(blob, disk::USUAL_MODE & !disk::umask())))
}
