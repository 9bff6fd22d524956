//! Gives each editor on a project a chat file of its own.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::layout::DrawnLines;
use crate::config::dirs;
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
            let path = folder.join(name);
            let lock_name = text::digest(path.as_os_str().as_encoded_bytes());
            let lock = dirs::open_private_log(&dirs::state().join("locks").join(lock_name))?;
            if !path.is_symlink() && lock.try_lock().is_ok() {
                if !path.exists() {
                    dirs::write_private(
                        &path,
                        DrawnLines::default().redraw("", None, "").as_bytes(),
                    )?;
                }
                return Ok(Self { path, _lock: lock });
            }
        }
        bail!("{MAX_EDITORS} editors are open on this project already")
    }
}
