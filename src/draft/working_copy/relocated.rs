//! The files that name the project, as they pass between the draft and a copy at another path.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::Result;

use super::layer::{Layer, Shown};
use crate::sandbox::is_named_like_cmakes;
use crate::tree::{MAX_COPY_BYTES, Node, Version};

impl Layer {
    /// What a command has written, as it would have written it in the project.
    pub fn as_project_needs_it(&self, version: Version) -> Result<Version> {
        match self.private.relocation() {
            Some(relocation) => self.translate(version, |bytes| relocation.to_project(bytes)),
            None => Ok(version),
        }
    }

    /// Any other text stays as it would land, because a path in it may be no file's, as in a web route.
    pub fn as_commands_need_it(&self, path: &Path, shown: &Shown) -> Result<Version> {
        let holds_paths = matches!(shown.version, Some(Node::Link { .. }))
            || shown.is_generated && is_named_like_cmakes(path);
        match self.private.relocation().filter(|_| holds_paths) {
            Some(relocation) => {
                self.translate(shown.version.clone(), |bytes| relocation.to_copy(bytes))
            }
            None => Ok(shown.version.clone()),
        }
    }

    /// A binary file stays as it is, since a path of another length would corrupt it.
    fn translate(&self, version: Version, change: impl Fn(&[u8]) -> Vec<u8>) -> Result<Version> {
        Ok(match &version {
            Some(Node::Link { target }) => Some(Node::Link {
                target: OsString::from_vec(change(target.as_os_str().as_bytes())).into(),
            }),
            Some(node @ Node::File { blob, mode }) if node.size() <= MAX_COPY_BYTES => {
                let bytes = blob.bytes()?;
                match Some(change(&bytes))
                    .filter(|new| new.len() != bytes.len() && !bytes.contains(&0))
                {
                    Some(new) => Some(Node::file(self.draft.store.add_bytes(&new)?, *mode)),
                    None => version,
                }
            }
            _ => version,
        })
    }
}
