//! Reads a draft of version 1, which had no folders and stored a link's target like a file's content.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, from_value};

use super::command_log::{CheckRun, CommandLog};
use super::entries::{Entries, Entry, MadeBy};
use crate::policy::{LineResult, Outline};
use crate::tree::{Node, Store, Version};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldFile {
    digest: String,
    mode: u32,
    is_link: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldEntry {
    base: Option<OldFile>,
    now: Option<OldFile>,
    moved_from: Option<PathBuf>,
    #[serde(default)]
    changed_at: jiff::Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldLog {
    surplus: Vec<String>,
    ignored: Vec<String>,
}

pub(super) fn read_version_1(mut index: Value, store: &Store) -> Result<(Entries, CommandLog)> {
    let read = |file: &Option<OldFile>| -> Result<Version> {
        let Some(OldFile { digest, mode, is_link }) = file else { return Ok(None) };
        let blob = store.find(digest)?;
        Ok(Some(match is_link {
            true => Node::Link { target: OsString::from_vec(blob.bytes()?.into()).into() },
            false => Node::file(blob, *mode),
        }))
    };
    let mut entries = Entries::default();
    for (path, old) in from_value::<BTreeMap<PathBuf, OldEntry>>(index["files"].take())? {
        let both = read(&old.base).and_then(|base| Ok((base, read(&old.now)?)));
        let (base, now) = both.with_context(|| path.display().to_string())?;
        let OldEntry { moved_from, changed_at, .. } = old;
        entries.set(
            &path,
            Some(Entry { moved_from, changed_at, ..Entry::new(base, now, MadeBy::Tool) }),
        );
    }
    add_folders(&mut entries);

    let OldLog { surplus, ignored } = from_value(index["log"].clone())?;
    let mut log: CommandLog = from_value(index["log"].take())?;
    log.note_dropped(surplus.into_iter().chain(ignored));
    // Version 1 knew only a line's exit code, so none of its marks holds until the check has run again.
    for run in &mut log.runs {
        let LineResult { checks: names, checks_alone: command, .. } =
            Outline::of(&run.line, "/".as_ref(), &["/".into()]).result(None, None);
        run.check = (!names.is_empty()).then(|| CheckRun { names, command, ..CheckRun::default() });
        run.doubt = Some("in an earlier version of bufmate".to_owned());
    }
    Ok((entries, log))
}

/// In version 1 a folder existed only through its files.
fn add_folders(entries: &mut Entries) {
    let own = entries.own().clone();
    let holds_new_file = |folder: &Path| {
        own.iter().any(|(path, it)| it.now.is_some() && path != folder && path.starts_with(folder))
    };
    let folders = own.keys().flat_map(|path| path.ancestors().skip(1));
    for folder in std::collections::BTreeSet::from_iter(folders).into_iter().rev() {
        let (on_disk, entry) = (Node::look_at(folder).ok().flatten(), entries.own().get(folder));
        let is_folder = on_disk.as_ref().is_some_and(Node::is_folder);
        let is_gone = |path: PathBuf| entries.own().get(&path).is_some_and(|it| it.now.is_none());
        let is_emptied =
            || folder.read_dir().into_iter().flatten().flatten().all(|it| is_gone(it.path()));
        let (base, now) = match entry {
            _ if !is_folder && holds_new_file(folder) => {
                (entry.and_then(|it| it.base.clone()), Some(Node::new_folder()))
            }
            Some(entry) if is_folder && entry.moved_from.is_none() => (on_disk, entry.now.clone()),
            None if is_folder && !holds_new_file(folder) && is_emptied() => (on_disk, None),
            _ => continue,
        };
        entries.set(folder, Some(Entry::new(base, now, MadeBy::Tool)));
    }
}
