//! Lets the drafts of a checkout land one at a time, whichever bufmate process lands them, and tells
//! the others when one has.

use std::fs::{File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::config::{ancestry, dirs};
use crate::log::LogError;

/// A wait inside the kernel could not be stopped.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// A file that is locked during a landing, and holds a mark that each landing changes.
pub struct Landings(PathBuf);

/// Stands for the landings up to one moment.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct LandingMark(Vec<u8>);

/// While it is held, no other draft lands.
pub struct Landing(File);

impl Landings {
    pub fn of(root: &Path) -> Self {
        let name = crate::text::digest(ancestry::top(root).as_os_str().as_bytes());
        Self(dirs::state().join("landings").join(name))
    }

    pub fn mark(&self) -> LandingMark {
        LandingMark(std::fs::read(&self.0).unwrap_or_default())
    }

    /// Waits for any other landing. `None` if there has been one since `seen`.
    pub async fn begin(&self, seen: Option<&LandingMark>) -> Result<Option<Landing>> {
        let file = self.lock().await?;
        if seen.is_some_and(|seen| *seen != self.mark()) {
            return Ok(None);
        }
        // A process that is killed in mid-landing must count too.
        change_mark(&file)?;
        Ok(Some(Landing(file)))
    }

    /// Waits for any landing, and returns whether there has been one since `seen`.
    pub async fn has_overtaken(&self, seen: &LandingMark) -> Result<bool> {
        self.lock().await.map(|_lock| *seen != self.mark())
    }

    /// Whether a landing has ended since `seen`, which is then brought up to date.
    pub fn take_news(&self, seen: &mut LandingMark) -> bool {
        let mark = self.mark();
        let has_ended = || File::open(&self.0).is_ok_and(|file| file.try_lock_shared().is_ok());
        mark != *seen && has_ended() && std::mem::replace(seen, mark) != *seen
    }

    /// For a change that took a landed draft out, or put it back.
    pub fn note_revert(&self) {
        self.open().and_then(|file| change_mark(&file)).or_log("cannot note a revert");
    }

    fn open(&self) -> Result<File> {
        dirs::create_private(self.0.parent().unwrap_or(&self.0))?;
        let file = File::options().create(true).write(true).truncate(false).open(&self.0);
        file.with_context(|| format!("cannot open {}", self.0.display()))
    }

    async fn lock(&self) -> Result<File> {
        let file = self.open()?;
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => tokio::time::sleep(RETRY_PAUSE).await,
                locked => return Ok(locked.map(|()| file)?),
            }
        }
    }
}

fn change_mark(file: &File) -> Result<()> {
    Ok(file.write_all_at(&fastrand::u64(..).to_le_bytes(), 0)?)
}

impl Drop for Landing {
    fn drop(&mut self) {
        change_mark(&self.0).or_log("cannot note a landing");
        // A command that is just starting holds a copy of the descriptor, and would keep the lock.
        self.0.unlock().or_log("cannot end a landing");
    }
}
