//! One JSON line for each tool call, in a private file that rotates.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::config::{dirs, secrets};
use crate::permissions::Caller;
use crate::text::display::clip;

const MAX_FILE_BYTES: u64 = 8 << 20;
const OLD_FILES: usize = 4;
const MAX_TARGET_BYTES: usize = 8192;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEntry {
    pub version: u32,
    pub time: jiff::Timestamp,
    pub chat: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub tool: String,
    pub target: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<usize>,
    pub decision: Decision,
    pub decided_by: String,
    pub outcome: Outcome,
    pub duration_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Deny,
    /// The call was malformed, or cancelled before it was judged.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    Error,
    Refused,
    Cancelled,
}

impl AuditEntry {
    pub const VERSION: u32 = 1;

    pub fn new(
        caller: &Caller,
        target: String,
        bytes: Option<usize>,
        outcome: Outcome,
        duration: Duration,
    ) -> Self {
        let ruling = caller.ruling.lock().clone();
        Self {
            version: Self::VERSION,
            time: jiff::Timestamp::now(),
            chat: caller.chat_id.to_string(),
            agent: caller.agent.clone().or(caller.guest.clone()),
            tool: caller.tool.clone(),
            target,
            bytes,
            decision: match &ruling {
                None => Decision::None,
                Some(ruling) if ruling.allowed => Decision::Allow,
                Some(_) => Decision::Deny,
            },
            decided_by: ruling.map(|ruling| ruling.by.to_string()).unwrap_or_default(),
            outcome,
            duration_ms: duration.as_millis() as u64,
        }
    }
}

/// The path of the log that has been rotated `age` times. 0 is the current file.
fn log_path(age: usize) -> PathBuf {
    dirs::state().join(if age == 0 {
        "audit.jsonl".to_owned()
    } else {
        format!("audit.{age}.jsonl")
    })
}

pub fn append(mut entry: AuditEntry) -> Result<()> {
    entry.target = clip(&secrets::mask_credentials(&entry.target), MAX_TARGET_BYTES).into_owned();
    entry.decided_by = secrets::mask_credentials(&entry.decided_by);
    let line = serde_json::to_string(&entry)? + "\n";
    let written = || {
        let mut log = dirs::open_private_log(&log_path(0))?;
        log.write_all(line.as_bytes())?;
        let is_full = || log_path(0).metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES);
        // Another process may have rotated it while this one waited for the lock.
        if is_full() && log.lock().is_ok() && is_full() {
            for age in (0..OLD_FILES).rev().filter(|age| log_path(*age).exists()) {
                fs::rename(log_path(age), log_path(age + 1))?;
            }
        }
        std::io::Result::Ok(())
    };
    written().with_context(|| format!("cannot write {}", log_path(0).display()))
}

/// Reads all entries, oldest first, and skips damaged lines.
pub fn entries() -> impl Iterator<Item = AuditEntry> {
    let files = (0..=OLD_FILES).rev().filter_map(|age| File::open(log_path(age)).ok());
    files
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
        .filter_map(|line| serde_json::from_slice(&line).ok())
}
