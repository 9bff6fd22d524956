//! Ends bufmate's children even when bufmate is killed.
//!
//! A tiny shell reads a pipe that only bufmate holds. When the pipe closes, it becomes
//! `bufmate reap`, which ends what is left and notes the time.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use crate::config::dirs;
use crate::log::LogError;

const SCRIPT: &str = r#"while read -r line; do last=$line; done; exec "$0" reap "$1" $last"#;
/// A chat that is resumed later than this reports its last command's changes as unknown.
const NOTES_KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 3600);

enum State {
    /// This program is not bufmate's own binary, so it has no `reap` command.
    Disabled,
    Enabled,
    Watching(Child),
}

static STATE: Mutex<State> = Mutex::new(State::Disabled);

static NEEDS_NOTE: AtomicBool = AtomicBool::new(false);

/// Has an orderly exit leave a note too, because the next process will have a command to record.
pub fn note_end_at_exit() {
    NEEDS_NOTE.store(true, Ordering::Relaxed);
}

/// The shell starts with the first child.
pub fn enable() {
    *STATE.lock() = State::Enabled;
}

/// Tells it the arguments for `bufmate reap`, after `mark`.
pub(super) fn update(mark: &str, arguments: &str) {
    let mut state = STATE.lock();
    if matches!(*state, State::Enabled) {
        let shell = start(mark).or_log("cannot start the watchdog");
        *state = shell.map_or(State::Disabled, State::Watching);
    }
    if let State::Watching(Child { stdin: Some(pipe), .. }) = &mut *state
        && pipe
            .write_all(format!("{arguments}\n").as_bytes())
            .or_log("the watchdog is gone")
            .is_none()
    {
        *state = State::Enabled;
    }
}

/// bufmate has ended its children itself.
pub(super) fn dismiss(mark: &str) {
    if NEEDS_NOTE.load(Ordering::Relaxed) {
        note_end(mark);
    }
    if let State::Watching(mut shell) = std::mem::replace(&mut *STATE.lock(), State::Disabled) {
        shell.kill().and_then(|()| shell.wait()).or_log("cannot end the watchdog");
    }
}

fn start(mark: &str) -> Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).arg(std::env::current_exe()?).arg(mark).current_dir("/");
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, it survives a signal to bufmate's.
    shell.process_group(0).spawn().context("cannot start /bin/sh")
}

fn note_path(mark: &str) -> PathBuf {
    dirs::state().join("ended").join(mark)
}

/// Notes that no child of the process with this mark runs any more. The file's time says when.
pub fn note_end(mark: &str) {
    let path = note_path(mark);
    dirs::write_private(&path, b"").or_log("cannot note when the commands ended");
    let notes = path.parent().and_then(|folder| fs::read_dir(folder).ok());
    for note in notes.into_iter().flatten().flatten() {
        let age = note.metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age > NOTES_KEPT_FOR) {
            fs::remove_file(note.path()).or_log("cannot remove an old note");
        }
    }
}

/// When the children of the process with this mark were ended, by the file system's clock.
pub fn end_of(mark: &str) -> Option<jiff::Timestamp> {
    note_path(mark).metadata().ok()?.modified().ok()?.try_into().ok()
}
