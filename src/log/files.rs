//! The folder of logs. Each process has its own file, and holds a lock on it while it runs.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::config::dirs;

const KEPT_LOGS: usize = 20;
const EXTENSION: &str = "log";

pub fn folder() -> PathBuf {
    dirs::state().join("logs")
}

/// The log that was written to last.
pub fn newest() -> Option<PathBuf> {
    newest_first().into_iter().next()
}

/// Where the lines of `log` move when it is full.
pub fn older_part(log: &Path) -> PathBuf {
    log.with_extension("old")
}

pub(super) fn new_path() -> PathBuf {
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    folder().join(format!("{time}-{}.{EXTENSION}", std::process::id()))
}

/// Removes all but the newest logs, and keeps any that a running process has locked.
pub(super) fn remove_old() {
    for log in newest_first().into_iter().skip(KEPT_LOGS) {
        let is_in_use = File::open(&log).is_ok_and(|file| file.try_lock().is_err());
        if !is_in_use {
            // Another process may be removing the same files.
            let _ = fs::remove_file(older_part(&log));
            let _ = fs::remove_file(log);
        }
    }
}

fn newest_first() -> Vec<PathBuf> {
    let entries = fs::read_dir(folder()).into_iter().flatten().flatten();
    let mut logs: Vec<PathBuf> = entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION))
        .collect();
    logs.sort_by_cached_key(|log| {
        let modified = log.metadata().and_then(|file| file.modified()).ok();
        Reverse((modified, log.clone()))
    });
    logs
}
