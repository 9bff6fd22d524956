//! Writes this process's log, and keeps it small and free of keys.
//!
//! Nothing here may log, because that would take the lock a second time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::files;
use crate::config::{dirs, secrets};
use crate::text::display;

const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_LINE_BYTES: usize = 8 << 10;

pub struct LogFile {
    path: LazyLock<PathBuf>,
    file: Mutex<Option<File>>,
}

impl Default for LogFile {
    fn default() -> Self {
        Self { path: LazyLock::new(files::new_path), file: Mutex::default() }
    }
}

impl LogFile {
    pub fn path(&self) -> Option<PathBuf> {
        self.append("").ok().map(|()| self.path.clone())
    }

    /// Starts a new file if there is none yet, or if it is full or has been deleted.
    fn append(&self, text: &str) -> io::Result<()> {
        let mut slot = self.file.lock();
        if let Some(file) = slot.as_mut() {
            let metadata = file.metadata()?;
            let is_deleted = metadata.nlink() == 0;
            if !is_deleted {
                if metadata.len() + text.len() as u64 <= MAX_FILE_BYTES {
                    return file.write_all(text.as_bytes());
                }
                let moved = fs::rename(&*self.path, files::older_part(&self.path));
                // If the user has moved the file away, its name is free already.
                if self.path.exists() {
                    moved?;
                }
            }
        }
        let file = slot.insert(create(&self.path)?);
        file.write_all((heading() + text).as_bytes())
    }
}

/// The subscriber hands over each event in one call.
impl Write for &LogFile {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // A full disk loses this line, and must not fail the work. The next line tries again.
        let _ = self.append(&line(&String::from_utf8_lossy(event)));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn create(path: &Path) -> io::Result<File> {
    let file = dirs::open_private_log(path)?;
    // Ignore a failure to lock, so that a file system without locks still gets a log.
    let _ = file.try_lock();
    files::remove_old();
    Ok(file)
}

fn heading() -> String {
    let command = std::env::args_os().nth(1).unwrap_or_default();
    let folder = std::env::current_dir().unwrap_or_default();
    line(&format!(
        "bufmate {} {} on {} {}, in {}",
        env!("CARGO_PKG_VERSION"),
        command.display(),
        std::env::consts::OS,
        std::env::consts::ARCH,
        folder.display()
    ))
}

/// An event as one line that is safe to print and to share.
fn line(event: &str) -> String {
    // Masking comes first, because a key that is cut in two would not be recognized.
    let masked = secrets::mask_credentials(event.trim_end());
    let flat = masked.replace('\n', "\\n");
    let escaped = display::escape(&flat);
    let end = escaped.floor_char_boundary(MAX_LINE_BYTES);
    match escaped.len() - end {
        0 => format!("{escaped}\n"),
        left_out => format!("{} [… {left_out} bytes left out]\n", &escaped[..end]),
    }
}
