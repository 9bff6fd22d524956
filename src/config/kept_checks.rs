//! The checks that the user has kept for a project from a draft's review.
//!
//! They are stored outside the repository, because writing its settings would take its trust away.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::dirs;

const STORE: &str = "checks.json";

#[derive(Default, Serialize, Deserialize)]
struct Store {
    projects: BTreeMap<PathBuf, Vec<String>>,
}

pub fn list(root: &Path) -> Result<Vec<String>> {
    Ok(dirs::load_state::<Store>(STORE)?.projects.remove(root).unwrap_or_default())
}

pub fn replace(root: &Path, lines: Vec<String>) -> Result<()> {
    dirs::update_state(STORE, |store: &mut Store| {
        store.projects.insert(root.to_owned(), lines);
        store.projects.retain(|_, lines| !lines.is_empty());
    })
}
