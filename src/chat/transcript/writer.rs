//! Appends to a transcript, which is private to the user and has one writer at a time.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::record::Record;
use crate::config::{dirs, secrets};
use crate::log::LogError;

const LOCK_ATTEMPTS: u32 = 6;
const LOCK_RETRY_DELAY: std::time::Duration = std::time::Duration::from_millis(20);

pub struct Writer {
    file: File,
    path: PathBuf,
    length: u64,
    /// The file ends in half a record, which the next one must not be glued to.
    has_partial_line: bool,
}

impl Writer {
    pub fn open(path: &Path) -> Result<Self> {
        use std::os::unix::fs::FileExt;
        let failure = || format!("cannot write {}", path.display());
        let file = dirs::open_private_log(path).with_context(failure)?;
        // Other errors are ignored, so that chats can be stored on a file system without locks.
        let is_taken = |attempt: u32| {
            // A child that a killed bufmate had just forked holds its lock until it starts or ends.
            std::thread::sleep(LOCK_RETRY_DELAY * attempt);
            matches!(file.try_lock(), Err(TryLockError::WouldBlock))
        };
        if (0..LOCK_ATTEMPTS).all(is_taken) {
            bail!(
                "chat {} is open in another bufmate; close it there first",
                path.file_stem().unwrap_or_default().display()
            );
        }
        let length = file.metadata().with_context(failure)?.len();
        let mut last = [b'\n'];
        if length > 0 {
            file.read_exact_at(&mut last, length - 1).with_context(failure)?;
        }
        Ok(Self { file, path: path.to_owned(), length, has_partial_line: last != [b'\n'] })
    }

    /// Appends all of the records, or none if the write fails.
    pub fn append(&mut self, records: &[Record]) -> Result<()> {
        let mut lines = String::from(if self.has_partial_line { "\n" } else { "" });
        for record in records {
            // Serializing fails only for a path that is not Unicode. Skip that record and write the
            // rest.
            if let Some(mut json) = serde_json::to_value(record).or_log("cannot store a record") {
                secrets::mask_json(&mut json);
                lines.extend([&json.to_string(), "\n"]);
            }
        }
        if let Err(error) = self.file.write_all(lines.as_bytes()) {
            self.has_partial_line |= self.file.set_len(self.length).is_err();
            return Err(error).with_context(|| format!("cannot write {}", self.path.display()));
        }
        (self.length, self.has_partial_line) = (self.length + lines.len() as u64, false);
        Ok(())
    }

    /// Asks the disk to keep what was written, without making the chat wait for it.
    pub fn sync_in_background(&self) {
        // Open the file again, because a cloned handle would keep the lock alive.
        let path = self.path.clone();
        tokio::task::spawn_blocking(move || {
            File::open(path).and_then(|file| file.sync_data()).or_log("cannot sync a chat")
        });
    }
}
