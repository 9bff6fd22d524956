//! Where bufmate keeps things, and how it keeps them private.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| PathBuf::from("/"))
}

fn xdg(variable: &str, default: &str) -> PathBuf {
    let chosen = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.unwrap_or_else(|| home().join(default))
}

pub fn config_home() -> PathBuf {
    xdg("XDG_CONFIG_HOME", ".config")
}

pub fn cache_home() -> PathBuf {
    xdg("XDG_CACHE_HOME", ".cache")
}

pub fn data_home() -> PathBuf {
    xdg("XDG_DATA_HOME", ".local/share")
}

pub fn config() -> PathBuf {
    config_home().join("bufmate")
}

pub fn user_file() -> PathBuf {
    settings_in(&config())
}

/// Finds the settings file under any usual capitalization. A case-insensitive file system would
/// find these too, and the file may hold deny rules.
pub(super) fn settings_in(folder: &Path) -> PathBuf {
    let spellings = ["config.toml", "config.TOML", "Config.toml", "CONFIG.TOML"];
    let found = spellings.iter().map(|name| folder.join(name)).find(|file| file.exists());
    found.unwrap_or_else(|| folder.join(spellings[0]))
}

pub fn state() -> PathBuf {
    xdg("XDG_STATE_HOME", ".local/state").join("bufmate")
}

pub fn chats() -> PathBuf {
    state().join("chats")
}

/// Holds a chat's ledger, its file versions and its sub-agents' transcripts.
pub fn chat_files(chat_id: &str) -> PathBuf {
    chats().join(format!("{chat_id}.files"))
}

pub fn expand_home(path: &str) -> PathBuf {
    match path.strip_prefix("~/") {
        Some(rest) => home().join(rest),
        None if path == "~" => home(),
        None => PathBuf::from(path),
    }
}

pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Opens a file that only the user can read, for reading and appending.
pub fn open_private_log(path: &Path) -> io::Result<File> {
    let open = || OpenOptions::new().create(true).read(true).append(true).mode(0o600).open(path);
    open().or_else(|_| {
        path.parent().map(create_private).transpose()?;
        open()
    })
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

const STATE_VERSION: u32 = 1;

/// Reads a JSON file of the state folder. An absent one is empty.
pub fn load_state<T: DeserializeOwned + Default>(name: &str) -> Result<T> {
    let path = state().join(name);
    let bytes = match fs::read(&path) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Ok(T::default());
        }
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let stored: Versioned<T> = serde_json::from_slice(&bytes)
        .with_context(|| format!("{} is damaged; mend or delete it", path.display()))?;
    ensure!(stored.version <= STATE_VERSION, "{} was written by a newer bufmate", path.display());
    Ok(stored.content)
}

/// Changes a JSON file of the state folder atomically, under a lock that all bufmate processes
/// share.
pub fn update_state<T, R>(name: &str, change: impl FnOnce(&mut T) -> R) -> Result<R>
where
    T: Serialize + DeserializeOwned + Default,
{
    let path = state().join(name);
    let failure = || format!("cannot write {}", path.display());
    let lock = open_private_log(&state().join("lock")).with_context(failure)?;
    lock.lock().with_context(failure)?;
    let mut content = load_state(name)?;
    let result = change(&mut content);
    write_private(
        &path,
        &serde_json::to_vec_pretty(&Versioned { version: STATE_VERSION, content })?,
    )
    .with_context(failure)?;
    Ok(result)
}

/// Atomically replaces a file that only the user can read.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
