//! Reading and writing files without hanging, tearing or losing anything.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::text::charset::Charset;

pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// The mode of a new file, before the umask is applied.
pub const USUAL_MODE: u32 = 0o666;

/// The permission bits that a new file or folder does not get.
pub fn umask() -> u32 {
    // Reading it means setting it for a moment, so it is read once.
    static UMASK: LazyLock<u32> = LazyLock::new(|| {
        // SAFETY: `umask` takes a plain integer, and cannot fail.
        let mask = unsafe { libc::umask(0o022) };
        // SAFETY: as above.
        unsafe { libc::umask(mask) };
        mask as _
    });
    *UMASK
}

/// Changes whenever the file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn inode(&self) -> u64 {
        self.inode
    }

    pub fn modified_at(&self) -> jiff::Timestamp {
        jiff::Timestamp::new(self.modified.0, self.modified.1 as i32).unwrap_or_default()
    }
    /// When the file was last written, moved or created. Unlike its mtime, no program can set this.
    pub fn changed_at(&self) -> jiff::Timestamp {
        jiff::Timestamp::new(self.changed.0, self.changed.1 as i32).unwrap_or_default()
    }
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let (modified, changed) =
            ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { inode: file.ino(), size: file.len(), modified, changed }
    }
}

/// Like `stamp`, but of a link itself and not of what it points to.
pub fn own_stamp(path: &Path) -> Option<Stamp> {
    path.symlink_metadata().ok().as_ref().map(Stamp::from)
}

pub fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().as_ref().map(Stamp::from)
}

/// No later than the time that a file gets if it is written now. The kernel's clock for files lags.
pub fn file_clock() -> jiff::Timestamp {
    const LONGEST_TICK: Duration = Duration::from_millis(10);
    jiff::Timestamp::try_from(SystemTime::now() - LONGEST_TICK).unwrap_or_default()
}

/// Python compares only a file's size and whole second with those in its cache.
pub fn is_cached_by_second(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "py")
}

/// The modification time for new content of `path`, so that no build takes it for the `earlier`.
pub fn next_time(path: &Path, earlier: Option<SystemTime>) -> SystemTime {
    let now = SystemTime::now();
    let earlier = earlier.filter(|_| is_cached_by_second(path));
    let second = earlier.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    second.map_or(now, |second| now.max(UNIX_EPOCH + Duration::from_secs(second.as_secs() + 1)))
}

/// A time that the system cannot express counts as now.
pub fn system_time(time: jiff::Timestamp) -> SystemTime {
    time.try_into().unwrap_or_else(|_| SystemTime::now())
}

pub fn touch(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    file.set_modified(next_time(path, file.metadata()?.modified().ok()))
}

/// `None` if nothing is there.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let failure = || format!("cannot read {}", path.display());
    let metadata = match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        metadata => metadata.with_context(failure)?,
    };
    ensure!(!metadata.is_dir(), "{} is a folder", path.display());
    ensure!(
        metadata.is_file(),
        "{} is a pipe, socket or device, not a regular file",
        path.display()
    );
    if metadata.len() > MAX_FILE_BYTES {
        bail!(
            "{} has {} MiB, over the limit of 64 MiB; use Grep, or Bash with sed",
            path.display(),
            metadata.len() >> 20
        );
    }
    // Not blocking, in case a pipe has just taken the file's place.
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
        .with_context(failure)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).with_context(failure)?;
    Ok(Some(bytes))
}

pub struct TextFile {
    pub bytes: Vec<u8>,
    pub charset: Charset,
    pub text: String,
}

pub fn read_text(path: &Path) -> Result<Option<TextFile>> {
    let Some(bytes) = read(path)? else { return Ok(None) };
    let charset =
        Charset::detect(&bytes).with_context(|| format!("{} is a binary file", path.display()))?;
    Ok(Some(TextFile { text: charset.decode(&bytes), charset, bytes }))
}

pub fn create_parent(path: &Path) -> Result<()> {
    let folder = path.parent().context("the path has no folder")?;
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot create the folder {}", folder.display()))
}

/// Root may write any file, so the mode is judged here and not left to the kernel.
pub fn ensure_writable(path: &Path) -> Result<()> {
    let read_only = path.metadata().is_ok_and(|file| file.permissions().readonly());
    ensure!(!read_only, "{} is read-only", path.display());
    Ok(())
}

/// Writes a file that is not there, all at once. The umask applies to `mode`.
pub fn create(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    create_parent(path)?;
    let created = temporary_beside(path, bytes, mode)
        .and_then(|file| Ok(file.persist_noclobber(path).map(drop)?));
    created.with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces the file at the real `path`, keeping its mode, owner and links. On failure it is as it
/// was.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    ensure_writable(path)?;
    let written = match path.metadata() {
        // A rename would cut the other names loose.
        Ok(old) if old.nlink() > 1 => write_in_place(path, bytes),
        Ok(old) => match write_by_rename(path, bytes, &old) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ResourceBusy
                ) =>
            {
                write_in_place(path, bytes)
            }
            written => written,
        },
        Err(_) => return create(path, bytes, USUAL_MODE),
    };
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn write_by_rename(path: &Path, bytes: &[u8], old: &Metadata) -> io::Result<()> {
    let file = temporary_beside(path, bytes, 0o600)?;
    fchown(file.as_file(), Some(old.uid()), Some(old.gid()))?;
    file.as_file().set_permissions(old.permissions())?;
    file.as_file().set_modified(next_time(path, old.modified().ok()))?;
    file.persist(path)?;
    Ok(())
}

/// The start of the name of every temporary file that bufmate makes in a project.
pub const TEMPORARY_PREFIX: &str = ".bufmate-";

/// The start of the names of one process's temporary files, so that they can be found after a crash.
pub fn temporary_prefix(process_mark: &str) -> String {
    format!("{TEMPORARY_PREFIX}{process_mark:.8}-")
}

fn temporary_beside(path: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let folder = path.parent().ok_or(ErrorKind::InvalidInput)?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(TEMPORARY_PREFIX).permissions(Permissions::from_mode(mode));
    let mut file = builder.tempfile_in(folder)?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

/// Grows the file before overwriting any of it, so that a full disk fails with the old bytes
/// intact.
pub fn write_in_place(path: &Path, bytes: &[u8]) -> io::Result<()> {
    use std::os::unix::fs::FileExt;
    let file: File = OpenOptions::new().write(true).open(path)?;
    let old_length = file.metadata()?.len();
    let (head, growth) = bytes.split_at(bytes.len().min(old_length as usize));
    if let Err(error) = file.write_all_at(growth, old_length) {
        file.set_len(old_length)?;
        return Err(error);
    }
    file.write_all_at(head, 0)?;
    file.set_len(bytes.len() as u64)
}
