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
            Some(relocation) if version.as_ref().is_some_and(Node::is_compiled) => {
                self.rewrite(version, |bytes| relocation.program_to_project(bytes))
            }
            Some(relocation) => self.translate(version, |bytes| relocation.to_project(bytes)),
            None => Ok(version),
        }
    }

    /// Any other text stays as it would land, because a path in it may be no file's, as in a web route.
    pub fn as_commands_need_it(&self, path: &Path, shown: &Shown) -> Result<Version> {
        let holds_paths = matches!(shown.version, Some(Node::Link { .. }))
            || shown.is_generated && is_named_like_cmakes(path);
        match self.private.relocation() {
            Some(relocation)
                if shown.is_generated && shown.version.as_ref().is_some_and(Node::is_compiled) =>
            {
                self.rewrite(shown.version.clone(), |bytes| relocation.program_to_copy(bytes, path))
            }
            Some(relocation) if holds_paths => {
                self.translate(shown.version.clone(), |bytes| relocation.to_copy(bytes))
            }
            _ => Ok(shown.version.clone()),
        }
    }

    /// A binary file stays as it is, since a path of another length would corrupt it.
    fn translate(&self, version: Version, change: impl Fn(&[u8]) -> Vec<u8>) -> Result<Version> {
        match &version {
            Some(Node::Link { target }) => {
                let target = OsString::from_vec(change(target.as_os_str().as_bytes())).into();
                Ok(Some(Node::Link { target }))
            }
            Some(node) if node.size() > MAX_COPY_BYTES => Ok(version),
            _ => self.rewrite(version, |bytes| {
                if bytes.contains(&0) { bytes.to_vec() } else { change(bytes) }
            }),
        }
    }

    fn rewrite(&self, version: Version, change: impl Fn(&[u8]) -> Vec<u8>) -> Result<Version> {
        let Some(Node::File { blob, mode }) = &version else { return Ok(version) };
        let bytes = blob.bytes()?;
        let new = change(&bytes);
        if new == *bytes {
            return Ok(version);
        }
        Ok(Some(Node::file(self.draft.store.add_bytes(&new)?, *mode)))
    }
}
