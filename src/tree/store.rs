//! A private folder that holds content by digest.
//!
//! Each owner, such as a chat's ledger or its draft, has a folder of its own, and removes what it no
//! longer needs. Content passes between owners as a hard link, so the disk holds it once.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::blob::{self, Blob, Location};
use super::node::{Node, Version};
use crate::config::dirs;
use crate::log::LogError;

#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn add(&self, content: impl Read) -> Result<Blob> {
        let add = || {
            let mut file = self.new_file()?;
            let blob = Blob::copy(content, file.as_file_mut())?;
            // An existing copy may be linked from other stores, and replacing it would double it.
            if !self.path_of(&blob).exists() {
                file.persist(self.path_of(&blob))?;
            }
            anyhow::Ok(self.located(&blob))
        };
        add().with_context(|| self.cannot_write())
    }

    /// Stores the bytes, unless they are here already.
    pub fn add_bytes(&self, bytes: &[u8]) -> Result<Blob> {
        let blob = Blob::named(&crate::text::digest(bytes), bytes.len() as u64);
        if !self.path_of(&blob).exists() {
            dirs::write_private(&self.path_of(&blob), bytes)
                .with_context(|| self.cannot_write())?;
        }
        Ok(self.located(&blob))
    }

    /// Reads what is at `path` straight into the store. Only the last part of `path` may be a link.
    pub fn add_path(&self, path: &Path) -> Result<Version> {
        Node::read_with(path, |_| self.add(blob::open(path)?))
    }

    /// Makes sure that the file's content is in this store, and has the node read it from here.
    /// A deserialized node whose content is lost stays as it is, and fails when it is read.
    pub fn keep(&self, version: &mut Version) -> Result<()> {
        let Some(Node::File { blob, .. }) = version else { return Ok(()) };
        let path = self.path_of(blob);
        let is_linked = |source: &Path| {
            dirs::create_private(&self.folder).and_then(|()| fs::hard_link(source, &path)).is_ok()
        };
        match &blob.location {
            Location::Stored(source) if **source == *path => return Ok(()),
            _ if path.exists() => {}
            Location::Unknown => return Ok(()),
            Location::Stored(source) if is_linked(source) => {}
            Location::Stored(source) if !source.exists() => return Ok(()),
            _ => {
                let copy = || {
                    let mut file = self.new_file()?;
                    blob.write_to(file.as_file_mut())?;
                    anyhow::Ok(file.persist(&path)?)
                };
                copy().with_context(|| self.cannot_write())?;
            }
        }
        *blob = self.located(blob);
        Ok(())
    }

    /// The content that was stored under this digest.
    pub fn find(&self, digest: &str) -> Result<Blob> {
        anyhow::ensure!(is_digest(digest), "`{digest}` names no stored content");
        let size = self.folder.join(digest).metadata().context("its stored copy is lost")?.len();
        Ok(self.located(&Blob::named(digest, size)))
    }

    pub fn remove(&self, digest: &str) {
        if is_digest(digest) {
            fs::remove_file(self.folder.join(digest)).or_log("cannot remove unused content");
        }
    }

    /// Removes all content for whose digest `is_used` is false.
    pub fn retain(&self, is_used: impl Fn(&str) -> bool) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let names = files.filter_map(|file| file.file_name().into_string().ok());
        names.filter(|name| !is_used(name)).for_each(|name| self.remove(&name));
    }

    fn new_file(&self) -> std::io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.folder).or_else(|_| {
            dirs::create_private(&self.folder)?;
            NamedTempFile::new_in(&self.folder)
        })
    }

    fn path_of(&self, blob: &Blob) -> PathBuf {
        self.folder.join(blob.digest())
    }

    fn located(&self, blob: &Blob) -> Blob {
        Blob { location: Location::Stored(self.path_of(blob).into()), ..blob.clone() }
    }

    fn cannot_write(&self) -> String {
        format!("cannot store a copy in {}", self.folder.display())
    }
}

fn is_digest(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_hexdigit())
}
