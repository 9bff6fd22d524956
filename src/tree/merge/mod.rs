//! The three-way merge of files and of trees. Where both sides changed the same thing, theirs stays,
//! and the conflict is reported.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use encoding_rs::mem::{decode_latin1, encode_latin1_lossy};

use super::blob::Blob;
use super::node::{Node, Tree, Version};
use crate::os::disk;
use crate::text::charset::{self, Charset};
use crate::text::endings::same_content;
use crate::text::{self, diff};

pub struct Merged {
    pub tree: Tree,
    /// For each path with a conflict, a diff of our change that was left out.
    pub conflicts: BTreeMap<PathBuf, String>,
}

pub struct MergedFile {
    pub version: Version,
    /// A diff of our change that was left out, if any was.
    pub conflict: Option<String>,
}

/// Makes the changes from `base` to `ours` in `theirs`. A folder that one side removed stays if the
/// other has put something in it. A path cannot be a file on one side and hold files on the other.
pub fn merge(base: &Tree, ours: &Tree, theirs: &Tree) -> Merged {
    let mut merged = Merged { tree: Tree::new(), conflicts: BTreeMap::new() };
    let paths: BTreeSet<&PathBuf> = [base, ours, theirs].into_iter().flat_map(Tree::keys).collect();
    for path in paths.iter().copied() {
        let [base, ours, theirs] = [base, ours, theirs].map(|tree| tree.get(path).cloned());
        let MergedFile { version, conflict } = merge_file(&base, &ours, &theirs);
        merged.tree.extend(version.map(|node| (path.clone(), node)));
        merged.conflicts.extend(conflict.map(|diff| (path.clone(), diff)));
    }
    let parents: BTreeSet<PathBuf> =
        merged.tree.keys().flat_map(|path| path.ancestors().skip(1)).map(Path::to_owned).collect();
    for parent in parents {
        match merged.tree.get(&parent) {
            Some(Node::Folder { .. }) => {}
            None => {
                let mut sides = [theirs, ours, base].into_iter().filter_map(|it| it.get(&parent));
                let folder = sides.find(|node| node.is_folder());
                merged.tree.extend(folder.map(|folder| (parent, folder.clone())));
            }
            Some(_) => {
                let below = paths.range::<&PathBuf, _>(&parent..);
                for path in below.take_while(|path| path.starts_with(&parent)).copied() {
                    merged.tree.remove(path);
                    merged.tree.extend(theirs.get(path).map(|node| (path.clone(), node.clone())));
                }
                let [base, ours] = [base, ours].map(|tree| tree.get(&parent).cloned());
                merged.conflicts.insert(parent, unified_diff(&base, &ours));
            }
        }
    }
    merged
}

/// The three-way merge of a single path.
pub fn merge_file(base: &Version, ours: &Version, theirs: &Version) -> MergedFile {
    let clean = |version: Version| MergedFile { version, conflict: None };
    if ours == base {
        return clean(theirs.clone());
    }
    if theirs == base || theirs == ours {
        return clean(ours.clone());
    }
    let lose = || MergedFile { version: theirs.clone(), conflict: Some(unified_diff(base, ours)) };
    let (Some(old), Some(our), Some(their)) = (base, ours, theirs) else {
        return match () {
            () if reads_alike(base, theirs) => clean(ours.clone()),
            () if reads_alike(ours, theirs) => clean(theirs.clone()),
            // Both have removed what was there, and we have put something of another kind in its place.
            () if base.iter().zip(ours).any(|(old, new)| !old.is_same_kind(new)) => {
                clean(ours.clone())
            }
            () => lose(),
        };
    };
    let with_mode = |node: Node| {
        let is_one_kind = [old, our, their].iter().all(|it| it.is_folder() == node.is_folder());
        match (old.mode(), our.mode(), their.mode()) {
            (Some(old), Some(our), Some(their)) if is_one_kind => {
                let our_bits = old ^ our;
                Some(node.with_mode(their & !our_bits | our & our_bits))
            }
            _ => Some(node),
        }
    };
    if their.has_same_content(old) {
        return clean(with_mode(our.clone()));
    }
    if our.has_same_content(old) || our.has_same_content(their) {
        return clean(with_mode(their.clone()));
    }
    match merge_content(old, our, their) {
        Ok((bytes, conflict)) => {
            MergedFile { version: with_mode(Node::file(Blob::new(bytes), 0)), conflict }
        }
        Err(_) => lose(),
    }
}

/// Fails unless all three are text.
fn merge_content(base: &Node, ours: &Node, theirs: &Node) -> Result<(Vec<u8>, Option<String>)> {
    let read = |node: &Node| {
        let blob = node.blob().filter(|blob| blob.size() <= disk::MAX_FILE_BYTES);
        let bytes = blob.context("it is no text file")?.bytes()?.into_owned();
        anyhow::Ok((Charset::detect(&bytes).context("it is binary")?, bytes))
    };
    let sides = [read(base)?, read(ours)?, read(theirs)?];
    if let [Ok(base), Ok(ours), Ok(theirs)] = sides.each_ref().map(|(_, it)| str::from_utf8(it))
        && sides.iter().all(|(charset, _)| charset.is_utf8())
    {
        let merged = text::merge::merge(base, ours, theirs);
        return Ok((merged.text.into(), merged.conflict));
    }
    let [base, ours, theirs] = sides.each_ref().map(|(charset, bytes)| charset.decode(bytes));
    let merged = text::merge::merge(&base, &ours, &theirs);
    let mut encoded = sides.iter().filter(|(_, bytes)| !bytes.is_ascii());
    let is_utf8 = encoded.clone().any(|(charset, _)| charset.is_utf8());
    if encoded.all(|(charset, _)| charset.is_utf8() == is_utf8)
        && !sides.iter().any(|(charset, _)| charset.is_utf16())
    {
        // Nobody has converted the file, and a guessed encoding may be wrong, so bytes are merged.
        let [base, ours, theirs] = sides.each_ref().map(|(_, bytes)| decode_latin1(bytes));
        let raw = text::merge::merge(&base, &ours, &theirs);
        let conflict = raw.conflict.map(|diff| merged.conflict.unwrap_or(diff));
        return Ok((encode_latin1_lossy(&raw.text).into_owned(), conflict));
    }
    let [(old_charset, _), (our_charset, our_bytes), (_, their_bytes)] = &sides;
    let model = if our_charset == old_charset { their_bytes } else { our_bytes };
    Ok((charset::rewritten(model, &merged.text).context("it is binary")??, merged.conflict))
}

/// Whether the two differ only in their mode, or in what an editor changes when it saves.
pub fn reads_alike(a: &Version, b: &Version) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a == b };
    let text = |node: &Node| node.text().ok().flatten();
    a.has_same_content(b) || text(a).zip(text(b)).is_some_and(|(a, b)| same_content(&a, &b))
}

fn unified_diff(before: &Version, after: &Version) -> String {
    diff::unified(&Node::for_display(before), &Node::for_display(after))
}

#[cfg(test)]
mod tests;
