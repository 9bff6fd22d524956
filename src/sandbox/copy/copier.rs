//! Puts one entry of the project into a private copy.

use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};

use super::adjustments::{Adjustment, Adjustments};
use super::git_index::{self, Copies};
use super::relocation::Relocation;
use super::run_path::{self, Patch};
use super::slot;
use crate::os::beneath::{self, Folder};

const MAX_COPY_BYTES: u64 = 32 << 30;
/// A copy never takes the last of a disk.
const SPARE_BYTES: u64 = 256 << 20;
/// The free room is looked at again after this much.
const ROOM_CHECK_BYTES: u64 = 32 << 20;

pub struct Copier {
    /// Commands cannot reach this, so a file is made here and then renamed into the copy.
    staging: PathBuf,
    relocation: Option<Relocation>,
    adjustments: Adjustments,
    /// The bytes that this pass has copied, for whoever shows its progress.
    copied: Arc<AtomicU64>,
    next_room_check: u64,
}

impl Copier {
    pub fn new(staging: PathBuf, relocation: Option<Relocation>, copied: Arc<AtomicU64>) -> Self {
        Self {
            staging,
            relocation,
            adjustments: Adjustments::default(),
            copied,
            next_room_check: 0,
        }
    }

    pub fn begin_pass(&mut self) {
        (self.adjustments, self.next_room_check) = (Adjustments::default(), 0);
        self.copied.store(0, Ordering::Relaxed);
    }

    /// Replaces what `folder` has under the name of `source`, or leaves nothing there if that is left
    /// out or cannot be read. A folder's entries are not copied, and a folder that is there stays.
    pub fn copy(&mut self, source: &Path, found: &Metadata, folder: &Folder) -> Result<()> {
        let place = folder.path().join(source.file_name().unwrap_or_default());
        let adjustment = match self.relocation {
            Some(_) => self.adjustments.of(source, found.is_dir(), found.len()),
            None => Adjustment::None,
        };
        let has_folder = place.symlink_metadata().is_ok_and(|it| it.is_dir());
        if has_folder != found.is_dir() || adjustment == Adjustment::LeftOut {
            beneath::remove_all(&place)?;
        }
        if adjustment == Adjustment::LeftOut {
            return Ok(());
        }
        if found.is_dir() {
            if !has_folder {
                fs::create_dir(&place)?;
            }
            // bufmate must be able to keep even a read-only folder up to date.
            let mode = fs::Permissions::from_mode(found.mode() | 0o700);
            return Ok(fs::set_permissions(Folder::open(&place)?.path(), mode)?);
        }
        self.make_room(found.len())?;
        match self.stage(source, found, adjustment).and_then(|()| fs::rename(&self.staging, &place))
        {
            // The file has gone since it was listed, or is another user's.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                beneath::remove_all(&self.staging).and_then(|()| beneath::remove_all(&place))?
            }
            staged => staged.inspect_err(|_| _ = beneath::remove_all(&self.staging))?,
        }
        Ok(())
    }

    /// Whether this pass has copied any file.
    pub fn has_copied(&self) -> bool {
        self.next_room_check > 0
    }

    pub fn copy_git_index(&self, source: &Path, place: &Path, copies: &Copies) -> Result<()> {
        let (found, mut index) = (source.metadata()?, fs::read(source)?);
        let config =
            source.ancestors().find_map(|folder| fs::read_to_string(folder.join("config")).ok());
        let hash_bytes =
            if config.is_some_and(|it| it.contains("objectformat = sha256")) { 32 } else { 20 };
        git_index::adjust(&mut index, hash_bytes, copies).context("its form is unknown")?;
        fs::write(&self.staging, index)?;
        // Git reads the files that are not older than this again.
        File::open(&self.staging)?.set_modified(found.modified()?)?;
        Ok(fs::rename(&self.staging, place)?)
    }

    fn stage(&self, source: &Path, found: &Metadata, adjustment: Adjustment) -> io::Result<()> {
        let relocated =
            |text: Vec<u8>| self.relocation.as_ref().map(|it| it.to_copy(&text)).unwrap_or(text);
        if found.is_symlink() {
            let target = relocated(source.read_link()?.into_os_string().into_vec());
            return symlink(OsString::from_vec(target), &self.staging);
        }
        let text = (adjustment != Adjustment::None).then(|| fs::read(source)).transpose()?;
        let adjusted = text
            .filter(|text| !text.contains(&0))
            .map(relocated)
            .filter(|it| it.len() as u64 != found.len());
        match &adjusted {
            Some(text) => fs::write(&self.staging, text)
                .and_then(|()| fs::set_permissions(&self.staging, found.permissions()))?,
            // This clones the file where the file system can.
            None => _ = fs::copy(source, &self.staging)?,
        }
        self.adjust_run_path(source, found)?;
        if adjusted.is_some() && adjustment == Adjustment::PathsAndTime {
            return Ok(());
        }
        File::open(&self.staging)?.set_modified(found.modified()?)
    }

    /// It fails with `NotFound` for a program that must be left out.
    fn adjust_run_path(&self, source: &Path, found: &Metadata) -> io::Result<()> {
        let may_be_program = found.mode() & 0o111 != 0 || source.to_string_lossy().contains(".so");
        let Some(relocation) = self.relocation.as_ref().filter(|_| may_be_program) else {
            return Ok(());
        };
        match run_path::patch(File::open(&self.staging)?, source, &relocation.folders) {
            None => Ok(()),
            Some(Patch::DoesNotFit) => Err(ErrorKind::NotFound.into()),
            Some(Patch::At(offset, bytes)) => {
                fs::set_permissions(&self.staging, fs::Permissions::from_mode(0o600))?;
                File::options().write(true).open(&self.staging)?.write_all_at(&bytes, offset)?;
                fs::set_permissions(&self.staging, found.permissions())
            }
        }
    }

    fn make_room(&mut self, size: u64) -> Result<()> {
        let copied = self.copied.fetch_add(size, Ordering::Relaxed) + size;
        ensure!(copied <= MAX_COPY_BYTES, "it holds over 32 GiB");
        if copied < self.next_room_check {
            return Ok(());
        }
        self.next_room_check = copied + ROOM_CHECK_BYTES;
        let disk = self.staging.parent().unwrap_or(&self.staging);
        let free = || rustix::fs::statvfs(disk).map(|it| it.f_bavail * it.f_frsize);
        if free()? < size + SPARE_BYTES {
            slot::remove_unused(0);
        }
        ensure!(
            free()? >= size + SPARE_BYTES,
            "the disk of bufmate's state folder has only {} MiB left",
            free()? >> 20
        );
        Ok(())
    }
}
