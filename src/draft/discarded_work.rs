//! Finds where a draft takes the user's uncommitted work out, as after `git checkout .`.
//!
//! The diff alone does not say whose lines those are, and git could not bring them back.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Draft, Entry, MadeBy};
use crate::git::{objects, status, top_folder};
use crate::log::LogError;
use crate::permissions::Rules;
use crate::tree::{Blob, Node, Version, merge_file};

/// Brings the list in the draft's log up to date, for its review.
pub async fn look_for(draft: &Draft, rules: &Rules) {
    let found = find(draft, rules).await.or_log("cannot ask git what is uncommitted");
    if let Some(found) = found.filter(|found| *found != draft.log().discarded) {
        draft.update_log(|log| log.discarded = found).or_log("cannot store a draft");
    }
}

async fn find(draft: &Draft, rules: &Rules) -> Result<BTreeSet<PathBuf>> {
    let (root, mut changes) = (rules.workspace.root(), draft.changes());
    let moved: HashSet<PathBuf> =
        changes.iter().flat_map(|(_, it)| it.moved_from.clone()).collect();
    changes.retain(|(path, entry)| {
        let has_text = entry.base.as_ref().is_some_and(Node::is_file);
        let is_plain_name = path.to_str().is_some_and(|name| !name.contains('\n'));
        has_text && is_plain_name && entry.made_by != MadeBy::Build && !moved.contains(path)
    });
    let Some(top) = top_folder(&root).filter(|_| !changes.is_empty()) else {
        return Ok(BTreeSet::new());
    };
    let uncommitted = status::uncommitted(top, rules.sandbox.as_ref()).await?;
    let users_name = |path: &Path, entry: &Entry| entry.moved_from.clone().unwrap_or(path.into());
    changes.retain(|(path, entry)| uncommitted.contains_key(&users_name(path, entry)));
    let in_head = |(path, entry): &(PathBuf, Entry)| {
        let name = users_name(path, entry);
        format!("HEAD:{}", name.strip_prefix(top).unwrap_or(&name).display())
    };
    let ids = Vec::from_iter(changes.iter().map(in_head));
    let mut committed: Vec<Version> = vec![None; ids.len()];
    if !ids.is_empty() {
        let ids = Vec::from_iter(ids.iter().map(String::as_str));
        objects::read_blobs(&top.join(".git"), &ids, |at, bytes| {
            let mode = changes[at].1.base.as_ref().and_then(Node::mode).unwrap_or_default();
            committed[at] = Some(Node::file(Blob::new(bytes), mode));
        })
        .await?;
    }
    let discarded = changes.into_iter().zip(committed).filter(|((_, entry), committed)| {
        // Lines that the agent has rewritten are an ordinary edit, and they win this merge.
        entry.now.is_none() || merge_file(committed, &entry.base, &entry.now).version != entry.now
    });
    Ok(discarded.map(|((path, _), _)| path).collect())
}
