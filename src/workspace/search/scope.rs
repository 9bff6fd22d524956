//! Where a search looks, and what it finds.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use ropey::Rope;
use tokio_util::sync::CancellationToken;

use super::left_out::{LeftOut, Reason};
use super::repeat::Evidence;
use crate::tree::Node;
use crate::tree::classify::GitIgnoreRules;
use crate::workspace::{Cover, Workspace};

/// A search holds these files in memory.
const MAX_BUILT_BYTES: u64 = 64 << 20;

/// Gives the reason why a file may not be shown, if there is one.
type Guard = Box<dyn Fn(&Path) -> Option<Reason> + Send + Sync>;

/// What is searched in place of a file on disk.
pub(super) enum SearchedInstead {
    Buffer(Rope),
    /// It is read only if the search gets to it.
    Drafted(Node),
}

impl SearchedInstead {
    /// The error says why it is not searched.
    pub fn text(&self) -> Result<String, Reason> {
        match self {
            Self::Buffer(text) => Ok(text.into()),
            Self::Drafted(Node::Link { .. }) => Err(Reason::Link),
            Self::Drafted(node) => {
                node.text().map_err(|_| Reason::Unreadable)?.ok_or(Reason::Binary)
            }
        }
    }
}

/// Where to look. It owns its data, so that a search can run on its own threads.
pub struct Scope {
    pub(super) starts: Vec<PathBuf>,
    pub(super) buffers: HashMap<PathBuf, SearchedInstead>,
    /// On disk, and deleted in the draft.
    pub(super) removed: HashSet<PathBuf>,
    /// Only in the draft, and ignored by git.
    pub(super) ignored: HashSet<PathBuf>,
    pub(super) guard: Guard,
    pub(super) cancel: CancellationToken,
    /// Set while a walk is to be remembered.
    pub(super) evidence: Option<Mutex<Evidence>>,
    /// What `.gitignore` and the like exclude is searched too.
    pub includes_ignored: bool,
}

/// The first results in the order of their paths. None before the last one is missing.
#[derive(Clone)]
pub struct Found<T> {
    pub items: Vec<T>,
    /// More was there than the limit.
    pub cut: bool,
    pub left_out: LeftOut,
    /// No file passed the filter on names.
    pub had_no_files: bool,
}

impl Scope {
    pub fn new(
        workspace: &Workspace,
        starts: Vec<PathBuf>,
        guard: impl Fn(&Path) -> Option<Reason> + Send + Sync + 'static,
        cancel: CancellationToken,
    ) -> Result<Self> {
        for start in &starts {
            ensure!(workspace.exists(start), "{} does not exist", workspace.display(start));
        }
        let nested = |start: &&PathBuf| {
            starts.iter().any(|other| other != *start && start.starts_with(other))
        };
        let starts: Vec<PathBuf> = starts.iter().filter(|start| !nested(start)).cloned().collect();
        let (mut buffers, mut removed, mut ignored) =
            (HashMap::new(), HashSet::new(), HashSet::new());
        let mut rules = None;
        for start in &starts {
            let covered = workspace.covered_below(start).into_iter();
            for path in covered.chain(built_below(workspace, start)) {
                match workspace.cover(&path) {
                    Ok(Cover::Buffer(text)) => {
                        _ = buffers.insert(path, SearchedInstead::Buffer(text))
                    }
                    Ok(Cover::Draft(Some(node))) if !node.is_folder() => {
                        removed.extend(path.is_dir().then(|| path.clone()));
                        let rules = rules.get_or_insert_with(|| {
                            GitIgnoreRules::new(&workspace.roots(), |path| {
                                workspace.read(path).ok()?
                            })
                        });
                        if rules.ignores(&path, false) && !rules.ignores(start, *start != path) {
                            ignored.insert(path.clone());
                        }
                        buffers.insert(path, SearchedInstead::Drafted(node));
                    }
                    Ok(Cover::Draft(_)) if !path.is_dir() || path.is_symlink() => {
                        removed.insert(path);
                    }
                    Ok(_) | Err(_) => {}
                }
            }
        }
        let guard = Box::new(guard);
        Ok(Self {
            starts,
            buffers,
            removed,
            ignored,
            guard,
            cancel,
            evidence: None,
            includes_ignored: false,
        })
    }

    pub(super) fn note(&self, add: impl FnOnce(&mut Evidence)) {
        let evidence = self.evidence.as_ref().map(Mutex::lock);
        if let Some(mut evidence) = evidence.filter(|it| !it.is_too_large()) {
            add(&mut evidence);
        }
    }

    /// Why the path may not be shown, if there is a reason.
    pub(super) fn judge(&self, path: &Path) -> Option<Reason> {
        let verdict = (self.guard)(path);
        self.note(|evidence| evidence.verdicts.push((path.to_owned(), verdict)));
        verdict
    }
}

/// What the draft's commands have built there, if the search starts in their output.
fn built_below(workspace: &Workspace, start: &Path) -> Vec<PathBuf> {
    let output = workspace.draft_for(start).and_then(|draft| draft.command_output());
    let Some(output) = output.filter(|output| output.holds(start)) else { return Vec::new() };
    let (mut paths, mut bytes) = (vec![start.to_owned()], 0);
    output.private.any_file(start, &mut |path, file| {
        if bytes + file.len() <= MAX_BUILT_BYTES {
            bytes += file.len();
            paths.push(path.to_owned());
        }
        false
    });
    paths
}
