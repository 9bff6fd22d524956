//! Tells three kinds of file apart. A cache is outside undo and drafts. A generated file is kept like
//! any other, but never gets a new time, so that no build takes it for fresh. All else is source.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::config::ancestry;
use crate::log::LogError;
use crate::os::disk;

/// Tools rebuild these in moments, so they go with the folder that holds them.
const DISPOSABLE_CACHES: &[&str] = &["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
const CACHE_NAMES: &[&str] = &["node_modules", ".venv", ".tox", ".gradle", ".next", ".jj", ".hg"];
/// A folder that holds one of these is a cache or a Python environment.
const CACHE_MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];
/// Beside one of these, `target` is a build's cache.
const TARGET_OWNERS: &[&str] = &["Cargo.toml", "pom.xml", "build.sbt"];
/// These are generated even where no `.gitignore` says so.
const USUALLY_IGNORED: &str = "*.egg-info\n.coverage\n.coverage.*\n*.pyc\n*.class\n*.o\n*.swp\n*~";

/// `exists` says whether a file is there, on the disk or in an overlay.
pub fn is_cache_folder(folder: &Path, exists: impl Fn(&Path) -> bool) -> bool {
    let has_owner = || TARGET_OWNERS.iter().any(|name| exists(&folder.with_file_name(name)));
    is_disposable_cache(folder)
        || CACHE_NAMES.iter().any(|name| folder.ends_with(name))
        || folder.ends_with("target") && has_owner()
        || CACHE_MARKERS.iter().any(|name| exists(&folder.join(name)))
}

pub fn is_disposable_cache(folder: &Path) -> bool {
    DISPOSABLE_CACHES.iter().any(|name| folder.ends_with(name))
}

pub fn is_usually_ignored(path: &Path) -> bool {
    static USUAL: LazyLock<Gitignore> = LazyLock::new(|| parse("/".as_ref(), USUALLY_IGNORED));
    USUAL.matched(path, false).is_ignore()
}

/// Whether the file on disk is a program, a library or an object file.
pub fn is_compiled(path: &Path) -> bool {
    let mut head = Vec::new();
    super::blob::open(path).and_then(|file| file.take(8).read_to_end(&mut head)).is_ok()
        && starts_like_program(&head)
}

pub(super) fn starts_like_program(head: &[u8]) -> bool {
    [&b"\x7fELF"[..], b"!<arch>\n"].iter().any(|start| head.starts_with(start))
}

/// The files that git tracks, and the folders above them. A tracked file is always source.
///
/// It holds hashes, because the paths of a large repository would take ten times the memory. A
/// collision only makes a file count as source, which loses nothing.
#[derive(Default)]
pub struct TrackedFiles(HashSet<u64>);

impl TrackedFiles {
    pub fn add(&mut self, file: &Path) {
        file.ancestors().take_while(|path| self.0.insert(hash(path))).for_each(drop);
    }

    pub fn contains(&self, path: &Path) -> bool {
        self.0.contains(&hash(path))
    }
}

fn hash(path: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.as_os_str().as_bytes().hash(&mut hasher);
    hasher.finish()
}

/// The `.git` that `path` is, or lies in.
pub fn git_folder_of(path: &Path) -> Option<&Path> {
    path.ancestors().filter(|folder| folder.ends_with(".git")).last()
}

type ReadText<'a> = Box<dyn Fn(&Path) -> Option<String> + 'a>;

/// Git's ignore rules for the paths below some roots. It reads each ignore file once.
pub struct GitIgnoreRules<'a> {
    read: ReadText<'a>,
    by_folder: HashMap<PathBuf, Gitignore>,
    /// For the top of each repository, the rules that hold throughout it.
    by_repository: HashMap<PathBuf, [Gitignore; 2]>,
    /// For each folder, the top of its repository and whether the folder is ignored there.
    folders: HashMap<PathBuf, (PathBuf, bool)>,
}

impl<'a> GitIgnoreRules<'a> {
    /// `read` gives the text of a `.gitignore`, from the disk or from an overlay.
    pub fn new(roots: &[PathBuf], read: impl Fn(&Path) -> Option<String> + 'a) -> Self {
        let folders = roots.iter().map(|root| (root.clone(), (ancestry::top(root).into(), false)));
        Self {
            read: Box::new(read),
            by_folder: HashMap::new(),
            by_repository: HashMap::new(),
            folders: folders.collect(),
        }
    }

    pub fn on_disk(roots: &[PathBuf]) -> Self {
        Self::new(roots, text_on_disk)
    }

    pub fn ignores(&mut self, path: &Path, is_folder: bool) -> bool {
        let Some((top, is_ignored)) = path.parent().map(|folder| self.folder(folder)) else {
            return false;
        };
        if is_ignored || is_usually_ignored(path) {
            return true;
        }
        for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(&top)) {
            let read =
                || parse(folder, &(self.read)(&folder.join(".gitignore")).unwrap_or_default());
            let found =
                self.by_folder.entry(folder.into()).or_insert_with(read).matched(path, is_folder);
            if !found.is_none() {
                return found.is_ignore();
            }
        }
        let throughout = self.by_repository.entry(top).or_insert_with_key(|top| {
            let excluded = text_on_disk(&top.join(".git/info/exclude")).unwrap_or_default();
            [parse(top, &excluded), GitignoreBuilder::new(top).build_global().0]
        });
        let mut found = throughout.iter().map(|rules| rules.matched(path, is_folder));
        found.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
    }

    fn folder(&mut self, folder: &Path) -> (PathBuf, bool) {
        if let Some(known) = self.folders.get(folder) {
            return known.clone();
        }
        // The outer repository's rules end where a nested one begins.
        let found = match folder.parent().filter(|_| !folder.join(".git").exists()) {
            Some(parent) => (self.folder(parent).0, self.ignores(folder, true)),
            None => (folder.to_owned(), false),
        };
        self.folders.insert(folder.to_owned(), found.clone());
        found
    }
}

pub fn text_on_disk(path: &Path) -> Option<String> {
    Some(disk::read_text(path).ok()??.text)
}

fn parse(folder: &Path, text: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for line in text.lines() {
        builder.add_line(None, line).or_log("an ignore rule is left out");
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
