//! Other systems' watchers report late, so silence from them proves nothing.

use std::path::{Path, PathBuf};

/// No watch is ever made here, so callers poll.
pub struct Watch(());

pub struct WatchEvent {
    pub folder: PathBuf,
    pub path: PathBuf,
    pub is_metadata: bool,
}

impl Watch {
    pub fn new(_: &Path) -> Option<Self> {
        None
    }

    pub fn add(&mut self, _: &Path) -> bool {
        false
    }

    pub fn add_if_new(&mut self, _: &Path) -> Option<bool> {
        None
    }

    pub fn touched(&mut self) -> Option<Vec<WatchEvent>> {
        None
    }
}

pub fn is_local(_: &Path) -> bool {
    false
}
