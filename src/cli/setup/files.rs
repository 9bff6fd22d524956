//! Changes to configuration files: shown, confirmed, backed up and written.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Arguments, Outcome};
use crate::cli::say;
use crate::config::dirs;
use crate::os::{disk, paths};
use crate::text::display::{counted, escape};
use crate::text::{self, diff};

/// How many consecutive added or removed lines the diff shows. A longer run is a generated list.
const MAX_RUN_LINES: usize = 40;

/// A change to one configuration file. An `old` or `new` of `None` means that the file does not
/// exist.
pub struct Change {
    pub path: PathBuf,
    pub old: Option<String>,
    pub new: Option<String>,
    /// Whether setup wrote the whole file. If so, the change needs no diff and no backup.
    pub is_ours: bool,
}

pub fn read(path: &Path) -> Result<Option<String>> {
    let Some(bytes) = disk::read(&paths::real(path))? else { return Ok(None) };
    String::from_utf8(bytes).map(Some).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.iter().filter(|byte| **byte == b'\n').count() + 1;
        anyhow!("{}:{line}: this is not UTF-8; save the file as UTF-8", path.display())
    })
}

/// Shows the changes, asks for confirmation and writes them. `remember` stores the record of what
/// setup has added.
pub fn confirm_and_write(
    mut changes: Vec<Change>,
    arguments: &Arguments,
    advice: String,
    remember: impl FnOnce() -> Result<()>,
) -> Result<Outcome> {
    if arguments.print {
        for change in &changes {
            if let Some(new) = &change.new {
                say(format!(
                    "# ==> {} <==\n{}",
                    change.path.display(),
                    new.trim_start_matches('\u{feff}')
                ));
            }
        }
        return Ok(Outcome::Printed);
    }
    changes.retain(|change| change.old != change.new);
    if changes.is_empty() {
        if arguments.undo {
            remember()?;
        }
        return Ok(Outcome::Unchanged);
    }
    for change in &changes {
        disk::ensure_writable(&change.path)
            .map_err(|error| anyhow!("{error}; --print shows what to put in it by other means"))?;
        say(change.describe());
    }
    if !arguments.confirm("Make these changes?")? {
        return Ok(Outcome::Declined);
    }
    // If a write fails halfway, the record must cover whatever is in the files.
    let write = || changes.iter().try_for_each(Change::write);
    if arguments.undo {
        write().and_then(|()| remember())?;
    } else {
        remember().and_then(|()| write())?;
    }
    Ok(Outcome::Done(advice))
}

impl Change {
    pub fn describe(&self) -> String {
        let verb = match (&self.old, &self.new) {
            (None, _) => "Create",
            (_, None) => "Remove",
            _ => "Change",
        };
        let mut lines = vec![format!("{verb} {}", self.path.display())];
        if !self.is_ours {
            let full_text = diff::unified(
                self.old.as_deref().unwrap_or_default(),
                self.new.as_deref().unwrap_or_default(),
            );
            for run in full_text
                .lines()
                .collect::<Vec<_>>()
                .chunk_by(|a, b| a.bytes().next() == b.bytes().next())
            {
                lines.extend(
                    run.iter().take(MAX_RUN_LINES).map(|line| format!("  {}", escape(line))),
                );
                if run.len() > MAX_RUN_LINES {
                    lines.push(format!(
                        "  … and {}; --print shows all",
                        counted(run.len() - MAX_RUN_LINES, "more line")
                    ));
                }
            }
        }
        lines.join("\n")
    }

    fn write(&self) -> Result<()> {
        let name = self.path.display();
        anyhow::ensure!(
            read(&self.path)? == self.old,
            "{name} has changed meanwhile; run setup again"
        );
        if let Some(old) = self.old.as_ref().filter(|_| !self.is_ours) {
            let backup =
                back_up(&self.path, old).with_context(|| format!("cannot back up {name}"))?;
            say(format!("Kept a backup in {}", backup.display()));
        }
        match &self.new {
            None if !self.path.is_symlink() => {
                std::fs::remove_file(&self.path).with_context(|| format!("cannot remove {name}"))
            }
            // Write through any symlink, so that a dotfiles repository gets the change.
            new => {
                disk::write(&paths::real(&self.path), new.as_deref().unwrap_or_default().as_bytes())
            }
        }
    }
}

/// Writes a backup under a new name. Only the user can read it, because a server's settings can
/// hold keys.
fn back_up(path: &Path, text: &str) -> std::io::Result<PathBuf> {
    use std::os::unix::fs::OpenOptionsExt;
    let mut backup = path.with_added_extension("bak");
    let mut number = 1;
    loop {
        match std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&backup) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            file => return file?.write_all(text.as_bytes()).map(|()| backup),
        }
        backup = path.with_added_extension(format!("bak{number}"));
    }
}

/// Whole files that setup wrote under one folder: the digest of each, by relative name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InstalledFiles(BTreeMap<String, String>);

impl InstalledFiles {
    /// The changes that leave exactly the `wanted` files. One that the user has edited is never
    /// removed.
    pub fn replace_with(&mut self, folder: &Path, wanted: &[(&str, &str)]) -> Result<Vec<Change>> {
        let digest = |content: &str| text::digest(content.as_bytes());
        let mut names: BTreeMap<&str, Option<&str>> =
            self.0.keys().map(|name| (name.as_str(), None)).collect();
        names.extend(wanted.iter().map(|(name, content)| (*name, Some(*content))));
        let mut changes = Vec::new();
        for (name, new) in names {
            let path = folder.join(name);
            let old = read(&path)?;
            let is_ours = old.as_ref().is_none_or(|old| self.0.get(name) == Some(&digest(old)));
            if is_ours || new.is_some() {
                changes.push(Change { path, old, new: new.map(str::to_owned), is_ours });
            } else {
                say(format!("Leaving {}, which you have edited", path.display()));
            }
        }
        self.0 =
            wanted.iter().map(|(name, content)| ((*name).to_owned(), digest(content))).collect();
        Ok(changes)
    }

    /// Removes the folders of these files that are now empty, up to and including `folder`.
    pub fn remove_empty_folders(&self, folder: &Path) {
        for path in self.0.keys().map(|name| folder.join(name)) {
            let inside = path.ancestors().skip(1).take_while(|parent| parent.starts_with(folder));
            inside.for_each(|parent| _ = std::fs::remove_dir(parent));
        }
    }
}

/// One editor's records, by the folder that each is about.
#[derive(Default, Serialize, Deserialize)]
struct Records<T> {
    folders: BTreeMap<String, T>,
}

pub fn load_record<T: DeserializeOwned + Default>(editor: &str, folder: &Path) -> Result<T> {
    let mut records: Records<T> = dirs::load_state(&format!("setup-{editor}.json"))?;
    Ok(records.folders.remove(&*folder.to_string_lossy()).unwrap_or_default())
}

pub fn store_record<T: Serialize + DeserializeOwned + Default>(
    editor: &str,
    folder: &Path,
    record: T,
) -> Result<()> {
    dirs::update_state(&format!("setup-{editor}.json"), |records: &mut Records<T>| {
        records.folders.insert(folder.to_string_lossy().into_owned(), record);
    })
}
