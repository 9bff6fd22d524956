//! Finds the files whose values must be masked, and reads each again when it changes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::rules::Rules;
use crate::config::secrets::{self, FileKind};
use crate::config::{self, ancestry, dirs};
use crate::os::disk::{self, Stamp};
use crate::sandbox::git_folders;
use crate::tree::classify;
use crate::workspace::buffers::users_version;

/// A project may be as large as a home folder.
const MAX_FOLDERS: usize = 20_000;
/// Secret files lie near the top, so after each call only this many folders are looked at again.
const TOP_FOLDERS: usize = 256;
const MAX_FILE_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Everywhere,
    NearTheTop,
}

/// Owns what one chat knows of its project's secret files. Every method blocks.
#[derive(Default)]
pub struct SecretFiles {
    /// The roots and the rules on reading that the lists below were made for.
    made_for: (Vec<PathBuf>, Vec<String>),
    /// Outer ones first, each with its stamp when it was listed.
    folders: Vec<(PathBuf, Option<Stamp>)>,
    known_folders: HashSet<PathBuf>,
    /// The checkouts whose configuration files have been found in this turn.
    checkouts: HashSet<PathBuf>,
    files: HashMap<PathBuf, (FileKind, Option<Stamp>)>,
}

impl SecretFiles {
    pub fn learn(&mut self, rules: &Rules, reach: Reach) {
        let roots = rules.workspace.roots();
        let wanted =
            (roots, rules.policy.rules_on_reading().map(|rule| rule.text.clone()).collect());
        let is_first = self.made_for != wanted;
        if is_first {
            *self = Self { made_for: wanted, ..Self::default() };
            self.made_for.0.clone().into_iter().for_each(|root| self.add_folder(root));
        }
        if is_first || reach == Reach::Everywhere {
            self.checkouts.clear();
            self.add_files_around(rules);
        }
        for at in 0..if reach == Reach::Everywhere { MAX_FOLDERS } else { TOP_FOLDERS } {
            let Some((folder, listed)) = self.folders.get_mut(at) else { break };
            if has_changed(folder, listed) {
                let folder = folder.clone();
                self.list(&folder, true, rules);
            }
        }
        for (path, (kind, read)) in &mut self.files {
            if has_changed(path, read) && path.metadata().is_ok_and(|it| it.len() <= MAX_FILE_BYTES)
            {
                learn(path, config::read_text(path).ok().flatten(), *kind);
            }
        }
        learn_unsaved(rules);
    }

    /// Programs also look for their settings above the project, and in the home folder.
    fn add_files_around(&mut self, rules: &Rules) {
        for root in rules.workspace.roots().iter().chain(&rules.policy.places.former_roots) {
            ancestry::folders(root).into_iter().for_each(|folder| self.list(folder, false, rules));
            self.add_git_files(root);
        }
        for name in secrets::HOME_FILES {
            let kind =
                if secrets::has_secret_name(name) { FileKind::Secrets } else { FileKind::Settings };
            self.files.entry(dirs::home().join(name)).or_insert((kind, None));
        }
    }

    fn add_git_files(&mut self, checkout: &Path) {
        if !self.checkouts.insert(checkout.into()) {
            return;
        }
        for file in git_folders::config_files(checkout) {
            self.files.entry(file).or_insert((FileKind::Settings, None));
        }
    }

    fn add_folder(&mut self, folder: PathBuf) {
        if self.folders.len() < MAX_FOLDERS && self.known_folders.insert(folder.clone()) {
            self.folders.push((folder, None));
        }
    }

    fn list(&mut self, folder: &Path, goes_down: bool, rules: &Rules) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name();
            if name == ".git" {
                self.add_git_files(folder);
            } else if entry.file_type().is_ok_and(|it| it.is_dir()) {
                let inner = entry.path();
                if goes_down
                    && !self.known_folders.contains(&inner)
                    && !classify::is_cache_folder(&inner, Path::exists)
                {
                    self.add_folder(inner);
                }
            } else if let Some(kind) =
                FileKind::of(&name.to_string_lossy(), || rules.policy.is_guarded(&entry.path()))
            {
                self.files.entry(entry.path()).or_insert((kind, None));
            }
        }
    }
}

/// The secret files as the user's buffers and the draft have them.
fn learn_unsaved(rules: &Rules) {
    let workspace = &rules.workspace;
    let drafted = workspace.draft().into_iter().flat_map(|draft| draft.paths_below(Path::new("/")));
    for path in users_version::unsaved(&workspace.documents).into_iter().chain(drafted) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(kind) = FileKind::of(&name, || rules.policy.is_guarded(&path)) {
            let text = workspace.read(&path).ok().flatten();
            learn(&path, text.filter(|it| it.len() as u64 <= MAX_FILE_BYTES), kind);
        }
    }
}

fn learn(path: &Path, text: Option<String>, kind: FileKind) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    text.into_iter().for_each(|text| secrets::learn_file(&name, &text, kind));
}

/// Renews `known`. A stamp from this tick of the clock could stay the same through another change.
fn has_changed(path: &Path, known: &mut Option<Stamp>) -> bool {
    let now = disk::stamp(path);
    let is_settled = |stamp: &Stamp| stamp.changed_at() < disk::file_clock();
    std::mem::replace(known, now.filter(is_settled)) != now
}
