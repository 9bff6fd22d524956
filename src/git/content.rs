//! A file's bytes, where they are few enough to keep.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::log::LogError;
use crate::os::disk;
use crate::text::charset;

pub(super) const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    Absent,
    Bytes(#[serde(serialize_with = "to_base64", deserialize_with = "from_base64")] Arc<[u8]>),
    /// Too large, or not a regular file.
    NotKept,
}

impl Content {
    /// `None` for an absent file.
    pub fn text(&self) -> Result<Option<String>> {
        match self {
            Content::Absent => Ok(None),
            Content::Bytes(bytes) => charset::decode(bytes).map(Some).context("it is binary"),
            Content::NotKept => bail!("it is over 1 MiB, or not a regular file"),
        }
    }

    pub(super) fn size(&self) -> u64 {
        if let Content::Bytes(bytes) = self { bytes.len() as u64 } else { 0 }
    }
}

pub fn on_disk(path: &Path) -> Content {
    on_disk_within(path, MAX_FILE_BYTES)
}

pub(super) fn on_disk_within(path: &Path, room: u64) -> Content {
    match path.symlink_metadata() {
        Err(_) => Content::Absent,
        Ok(file) if file.is_file() && file.len() <= room.min(MAX_FILE_BYTES) => {
            let bytes = disk::read(path).or_log("cannot keep a copy of a file").flatten();
            bytes.map_or(Content::NotKept, |bytes| Content::Bytes(bytes.into()))
        }
        Ok(_) => Content::NotKept,
    }
}

fn to_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
    bytes.map(Arc::from).map_err(serde::de::Error::custom)
}
