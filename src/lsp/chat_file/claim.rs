//! Gives each editor on a project a chat file of its own.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::layout::DrawnLines;
use crate::config::dirs;
use crate::log::LogError;
use crate::text;
use crate::workspace::Workspace;

const MAX_EDITORS: usize = 99;

pub(super) struct Claim {
    pub path: PathBuf,
    _lock: File,
}

impl Claim {
    pub fn take(workspace: &Workspace) -> Result<Self> {
        let folder = workspace.scratch_folder()?;
        for number in 1..=MAX_EDITORS {
            let name = if number == 1 { "chat.md".to_owned() } else { format!("chat-{number}.md") };
            let path = folder.join(&name);
            let lock_name = text::digest(path.as_os_str().as_encoded_bytes());
            let lock = dirs::open_private_log(&dirs::state().join("locks").join(lock_name))?;
            if !path.is_symlink() && lock.try_lock().is_ok() {
                if !path.exists() {
                    dirs::write_private(
                        &path,
                        DrawnLines::default().redraw("", None, "").as_bytes(),
                    )?;
                }
                name_for_key(&folder, &name, number == 1).or_log("cannot name the chat file");
                return Ok(Self { path, _lock: lock });
            }
        }
        bail!("{MAX_EDITORS} editors are open on this project already")
    }
}

/// Helix's key that closes the chat cannot ask us for the file. It reads the name from
/// `.editor-PID`, which only an editor with another file than the first has.
fn name_for_key(folder: &Path, name: &str, is_first: bool) -> Result<()> {
    let editor = std::os::unix::process::parent_id();
    for entry in folder.read_dir()?.flatten() {
        let file = entry.file_name();
        let pid = file.to_str().and_then(|it| it.strip_prefix(".editor-")?.parse().ok());
        if pid.is_some_and(|pid| pid == editor || !crate::process::is_alive(pid)) {
            std::fs::remove_file(entry.path())?;
        }
    }
    if !is_first {
        dirs::write_private(&folder.join(format!(".editor-{editor}")), name.as_bytes())?;
    }
    Ok(())
}
