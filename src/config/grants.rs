//! Rules that the user granted "always", kept for each project outside its repository.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::dirs;

const STORE: &str = "grants.json";

#[derive(Default, Serialize, Deserialize)]
struct Store {
    projects: BTreeMap<PathBuf, BTreeSet<String>>,
}

pub fn list(root: &Path) -> Result<Vec<String>> {
    Ok(dirs::load_state::<Store>(STORE)?
        .projects
        .remove(root)
        .unwrap_or_default()
        .into_iter()
        .collect())
}

pub fn add(root: &Path, rules: &[String]) -> Result<()> {
    dirs::update_state(STORE, |store: &mut Store| {
        store.projects.entry(root.to_owned()).or_default().extend(rules.to_vec())
    })
}

/// Revokes one rule, or all of them. Returns how many were removed.
pub fn revoke(root: &Path, rule: Option<&str>) -> Result<usize> {
    dirs::update_state(STORE, |store: &mut Store| {
        let rules = store.projects.entry(root.to_owned()).or_default();
        let before = rules.len();
        rules.retain(|kept| rule.is_some_and(|rule| rule != kept));
        before - rules.len()
    })
}
