//! A private copy of the project, for machines that can mount no overlay.
//!
//! It outlasts its draft, so that the next one pays only for what has changed.

mod adjustments;
mod changed_folders;
mod copier;
mod git_index;
mod manifest;
mod mirror;
mod relocation;
mod run_path;
mod slot;
mod survey;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::Result;
use parking_lot::{Mutex, MutexGuard};

pub use adjustments::is_named_like_cmakes;
use copier::Copier;
use manifest::Manifest;
use mirror::Mirror;
pub(super) use relocation::below;
pub use relocation::{RelocatedOutput, Relocation};
use slot::Slot;

use crate::config::dirs;
use crate::log::LogError;
use crate::os::{beneath, paths};

const MANIFEST: &str = "manifest";
/// A folder such as `/tmp` may hold any number.
const MAX_NEIGHBOURS: usize = 500;

pub struct PrivateCopy {
    /// The folder that stands for `/`.
    pub prefix: PathBuf,
    /// `None` if commands see the copy at the project's own path.
    pub relocation: Option<Relocation>,
    mirror: Mutex<Mirror>,
    slot: Slot,
}

impl PrivateCopy {
    /// Makes the copy of `tops`, or brings an earlier one up to date. `copied` counts the bytes. Blocks.
    pub fn new(tops: Vec<PathBuf>, is_relocated: bool, copied: Arc<AtomicU64>) -> Result<Self> {
        let slot = Slot::take(&format!("{tops:?} {is_relocated}"))?;
        let prefix = slot.folder.join("root");
        let relocation =
            is_relocated.then(|| Relocation { prefix: prefix.clone(), folders: tops.clone() });
        let staging = slot.folder.join("staging");
        beneath::remove_all(&staging)?;
        let (manifest, copier) = (
            Manifest::load(&slot.folder.join(MANIFEST)),
            Copier::new(staging, relocation.clone(), copied),
        );
        let mut mirror = Mirror::new(
            tops.clone(),
            prefix.clone(),
            paths::real(&dirs::state()),
            manifest,
            copier,
        )?;
        if let Err(error) = mirror.reset() {
            beneath::remove_all(&prefix).or_log("cannot remove half a copy");
            return Err(error);
        }
        if is_relocated {
            link_neighbours(&prefix, &tops).or_log("cannot link to what lies beside the project");
        }
        let copy = Self { prefix, relocation, mirror: Mutex::new(mirror), slot };
        copy.store_manifest();
        std::thread::spawn(|| slot::remove_unused(usize::MAX));
        Ok(copy)
    }

    pub(super) fn mirror(&self) -> MutexGuard<'_, Mirror> {
        self.mirror.lock()
    }

    fn store_manifest(&self) {
        self.mirror()
            .manifest
            .store(&self.slot.folder.join(MANIFEST))
            .or_log("cannot store a copy's manifest");
    }
}

impl Drop for PrivateCopy {
    fn drop(&mut self) {
        self.store_manifest();
    }
}

/// Lets `../library`, and a search for settings in the folders above, find what they would from the project.
fn link_neighbours(prefix: &Path, tops: &[PathBuf]) -> std::io::Result<()> {
    for folder in tops.iter().flat_map(|top| top.ancestors().skip(1)) {
        for link in below(prefix, folder).read_dir()?.flatten().map(|it| it.path()) {
            if link.is_symlink() && !link.exists() {
                std::fs::remove_file(link)?;
            }
        }
        let neighbours = folder.read_dir().into_iter().flatten().flatten().take(MAX_NEIGHBOURS);
        for neighbour in neighbours.map(|entry| entry.path()) {
            let link = below(prefix, &neighbour);
            if link.symlink_metadata().is_err() {
                std::os::unix::fs::symlink(&neighbour, link)?;
            }
        }
    }
    Ok(())
}
