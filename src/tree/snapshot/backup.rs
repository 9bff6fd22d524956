//! The file in which a snapshot keeps what each path holds, for when a command changes it.
//!
//! It is only ever appended to: a header, then records, each a length and a `Record` in postcard,
//! followed by the file's bytes if it is a copy. So any length that it once had is a complete
//! snapshot, which the next process can read after a crash.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::{BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::config::dirs;
use crate::log::LogError;
use crate::os;

const HEADER: &[u8] = b"bufmate snapshot 1\n";
const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// What `lstat` says of a path. Of a folder it holds only what does not change with its entries.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stat {
    pub inode: u64,
    pub size: u64,
    /// Nanoseconds since the epoch.
    pub modified: i64,
    pub changed: i64,
    /// The mode, including the bits for the file's type.
    pub mode: u32,
}

impl Stat {
    pub fn of(found: &Metadata) -> Self {
        let own = Self { inode: found.ino(), mode: found.mode(), ..Self::default() };
        if found.is_dir() {
            return own;
        }
        let time = |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        Self {
            size: found.len(),
            modified: time(found.mtime(), found.mtime_nsec()),
            changed: time(found.ctime(), found.ctime_nsec()),
            ..own
        }
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170000 == 0o040000
    }

    pub fn is_file(&self) -> bool {
        self.mode & 0o170000 == 0o100000
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    path: Vec<u8>,
    /// `None` if the path has been removed.
    pub entry: Option<(Stat, Content)>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Content {
    /// This many bytes follow the record.
    Copy(u64),
    InGit {
        git_folder: Vec<u8>,
        id: String,
    },
    NotCopied,
    Link(Vec<u8>),
    Folder,
    Cache,
}

impl Record {
    pub fn new(path: &Path, entry: Option<(Stat, Content)>) -> Self {
        Self { path: path.as_os_str().as_bytes().into(), entry }
    }

    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }
}

pub(super) struct BackupFile {
    file: File,
    pub path: PathBuf,
    /// It is removed when this is dropped. One that was found after a crash belongs to its chat.
    is_own: bool,
}

impl BackupFile {
    /// Opens the file of an earlier process, and gives `take` each record up to `length`.
    pub fn replay(path: &Path, length: u64, mut take: impl FnMut(u64, Record)) -> Result<Self> {
        let file = File::open(path)?;
        let (mut input, mut bytes) = (BufReader::new(&file), vec![0; HEADER.len()]);
        input.read_exact(&mut bytes)?;
        ensure!(bytes == HEADER, "its snapshot was written by a newer bufmate");
        let mut offset = HEADER.len() as u64;
        while offset < length {
            let mut size = [0; 4];
            input.read_exact(&mut size)?;
            bytes.clear();
            (&mut input).take(u32::from_le_bytes(size).into()).read_to_end(&mut bytes)?;
            let record: Record = postcard::from_bytes(&bytes)?;
            let copied = if let Some((_, Content::Copy(size))) = record.entry { size } else { 0 };
            take(offset, record);
            input.seek_relative(copied as i64)?;
            offset += 4 + bytes.len() as u64 + copied;
        }
        Ok(Self { file, path: path.into(), is_own: false })
    }

    /// The record at `offset`, and the bytes that follow it if it is a copy.
    pub fn read(&self, offset: u64) -> Result<(Record, Vec<u8>)> {
        let read = |at: u64, length: usize| {
            let mut bytes = vec![0; length];
            self.file.read_exact_at(&mut bytes, at).map(|()| bytes)
        };
        let size = u32::from_le_bytes(read(offset, 4)?[..].try_into()?);
        let record: Record = postcard::from_bytes(&read(offset + 4, size as usize)?)?;
        let copied = if let Some((_, Content::Copy(size))) = record.entry { size } else { 0 };
        Ok((record, read(offset + 4 + u64::from(size), copied as usize)?))
    }
}

impl Drop for BackupFile {
    fn drop(&mut self) {
        if self.is_own {
            _ = fs::remove_file(&self.path);
        }
    }
}

pub(super) struct BackupWriter {
    pub file: Arc<BackupFile>,
    written: u64,
    buffer: Vec<u8>,
}

impl BackupWriter {
    pub fn create() -> Result<Self> {
        // The lock tells a live process's file from one that a crash left.
        remove_backups(|path| File::open(path).is_ok_and(|file| file.try_lock().is_ok()));
        let create = || {
            dirs::create_private(&folder())?;
            let new = tempfile::Builder::new().prefix(".").tempfile_in(folder())?;
            new.as_file().lock()?;
            let path = folder().join(format!("{}-{:08x}", os::process_mark(), fastrand::u32(..)));
            anyhow::Ok(BackupFile { file: new.persist(&path)?, path, is_own: true })
        };
        let file = Arc::new(create().with_context(cannot_write)?);
        Ok(Self { file, written: 0, buffer: HEADER.into() })
    }

    /// Returns the record's offset. It can be read after the next `flush`.
    pub fn append(&mut self, record: &Record, copy: &[u8]) -> Result<u64> {
        if self.buffer.len() > WRITE_BUFFER_BYTES {
            self.write_buffer()?;
        }
        let (offset, bytes) = (self.length(), postcard::to_stdvec(record)?);
        self.buffer.extend((bytes.len() as u32).to_le_bytes());
        self.buffer.extend_from_slice(&bytes);
        self.buffer.extend_from_slice(copy);
        Ok(offset)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.write_buffer().map(|()| self.buffer = Vec::new())
    }

    /// After a failure the buffer stays, so the offsets that were handed out hold once there is room.
    fn write_buffer(&mut self) -> Result<()> {
        self.file.file.write_all_at(&self.buffer, self.written).with_context(cannot_write)?;
        self.written = self.length();
        self.buffer.clear();
        Ok(())
    }

    pub fn length(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }
}

/// Removes the backups of a process that is ending, or was killed. A chat that still needs one has
/// a hard link to it.
pub fn remove_backups_of(process_mark: &str) {
    remove_backups(|path| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(process_mark.as_bytes()))
    });
}

fn remove_backups(is_unused: impl Fn(&Path) -> bool) {
    let files = fs::read_dir(folder()).into_iter().flatten().flatten();
    let named = files.filter(|file| !file.file_name().as_bytes().starts_with(b"."));
    for path in named.map(|file| file.path()).filter(|path| is_unused(path)) {
        fs::remove_file(path).or_log("cannot remove a snapshot");
    }
}

fn folder() -> PathBuf {
    dirs::state().join("snapshots")
}

fn cannot_write() -> String {
    format!("no copies can be written to {}", folder().display())
}
