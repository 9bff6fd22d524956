//! The content of a file, named by its digest.

use std::borrow::Cow;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text;

/// The JSON field that holds a blob's digest. Whoever stores JSON finds its blobs by this name.
pub const BLOB_FIELD: &str = "$blob";

/// Cheap to clone. Two blobs are equal if their content is, wherever each is kept.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blob {
    #[serde(rename = "$blob")]
    pub(super) digest: Arc<str>,
    pub(super) size: u64,
    #[serde(skip)]
    pub(super) location: Location,
}

#[derive(Clone, Default)]
pub(super) enum Location {
    Memory(Arc<Vec<u8>>),
    /// A file in a `Store`, which never changes.
    Stored(Arc<Path>),
    /// A file in the project, which may change at any time.
    Project(Arc<Path>),
    /// The blob was just deserialized, and no `Store` has found its content yet.
    #[default]
    Unknown,
}

impl Blob {
    pub fn new(bytes: Vec<u8>) -> Self {
        let (digest, size) = (text::digest(&bytes).into(), bytes.len() as u64);
        Self { digest, size, location: Location::Memory(Arc::new(bytes)) }
    }

    /// A blob whose content a `Store` has yet to find.
    pub fn named(digest: &str, size: u64) -> Self {
        Self { digest: digest.into(), size, location: Location::Unknown }
    }

    /// Hashes a large file without holding it in memory.
    pub fn of_project_file(path: &Path) -> io::Result<Self> {
        let blob = Self::copy(open(path)?, io::sink())?;
        Ok(Self { location: Location::Project(path.into()), ..blob })
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fails, and never gives other bytes, if the file that holds them has changed or gone.
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        if let Location::Memory(bytes) = &self.location {
            return Ok(Cow::Borrowed(bytes));
        }
        let mut bytes = Vec::with_capacity(self.size as usize);
        self.write_to(&mut bytes).map(|()| Cow::Owned(bytes))
    }

    /// The first bytes, which are enough to tell what kind of file it is.
    pub(super) fn head(&self, length: usize) -> Vec<u8> {
        let mut head = Vec::new();
        match &self.location {
            Location::Memory(bytes) => head.extend(bytes.iter().take(length)),
            Location::Stored(path) | Location::Project(path) => {
                _ = open(path).and_then(|file| file.take(length as u64).read_to_end(&mut head));
            }
            Location::Unknown => {}
        }
        head
    }

    /// After an error, whatever was written must be thrown away.
    pub(super) fn write_to(&self, mut output: impl Write) -> Result<()> {
        let (path, problem) = match &self.location {
            Location::Memory(bytes) => return Ok(output.write_all(bytes)?),
            Location::Stored(path) => (path, "its stored copy is damaged"),
            Location::Project(path) => (path, "it changed while it was being read"),
            Location::Unknown => bail!("its stored copy is lost"),
        };
        let copied = Self::copy(open(path).context(problem)?, output)?;
        ensure!(copied == *self, problem);
        Ok(())
    }

    /// Copies `input` to `output`, and returns the name of what went through.
    pub(super) fn copy(mut input: impl Read, mut output: impl Write) -> io::Result<Self> {
        let (mut hasher, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 64 << 10]);
        loop {
            let length = input.read(&mut buffer)?;
            if length == 0 {
                return Ok(Self::named(&text::finish_digest(hasher), size));
            }
            hasher.update(&buffer[..length]);
            output.write_all(&buffer[..length])?;
            size += length as u64;
        }
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl std::fmt::Debug for Blob {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} ({} bytes)", self.digest, self.size)
    }
}

/// Follows no link and waits for no pipe, either of which a command could have put there.
pub(super) fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)
}
