//! Walks the folders of a scope on several threads, leaving out ignored files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use ignore::{DirEntry, WalkBuilder, WalkState};

use super::Scope;

/// Is given a file, and whether it is a regular one.
type Visitor<'s> = Box<dyn FnMut(&Path, bool) -> WalkState + Send + 's>;

impl Scope {
    /// Visits the files whose path below the start is `wanted`. Returns how many entries could not
    /// be read.
    pub(super) fn walk<'s>(
        &'s self,
        wanted: impl Fn(&Path) -> bool + Send + Sync + 'static,
        mut visitor: impl FnMut() -> Visitor<'s>,
    ) -> usize {
        let (folders, files): (Vec<PathBuf>, Vec<PathBuf>) =
            self.starts.iter().cloned().partition(|start| start.is_dir());
        let starts = folders.clone();
        let is_wanted = move |path: &Path| {
            wanted(place(&starts, path).map_or(name_of(path), |(_, relative)| relative))
        };

        let mut visit = visitor();
        let never_saved = self.buffers.keys().filter(|path| !path.exists());
        for path in never_saved
            .chain(files.iter().filter(|path| path.exists()))
            .filter(|path| is_wanted(path))
        {
            if visit(path, path.is_file() || !path.exists()) == WalkState::Quit {
                return 0;
            }
        }

        let Some((first, others)) = folders.split_first() else { return 0 };
        let mut builder = WalkBuilder::new(first);
        others.iter().for_each(|folder| _ = builder.add(folder));
        // Ignore rules cost far more than a name, and the walker would apply them first.
        let rules = builder.hidden(false).require_git(false).build_matchers();
        builder.standard_filters(false).filter_entry(move |entry| {
            !entry.path().as_os_str().as_bytes().ends_with(b"/.git")
                && (is_folder(entry) || is_wanted(entry.path()))
        });
        let (unreadable, folders) = (&AtomicUsize::new(0), &folders);
        builder.build_parallel().run(|| {
            let (mut visit, mut rules) = (visitor(), rules.clone());
            let mut is_ignored = move |entry: &DirEntry| {
                place(folders, entry.path()).is_some_and(|(start, relative)| {
                    rules[start].matched(relative, is_folder(entry)).is_ignore()
                })
            };
            Box::new(move |entry| match entry {
                _ if self.cancel.is_cancelled() => WalkState::Quit,
                Ok(entry) if is_ignored(&entry) => WalkState::Skip,
                Ok(entry) if is_folder(&entry) => WalkState::Continue,
                Ok(entry) => {
                    visit(entry.path(), entry.file_type().is_some_and(|kind| kind.is_file()))
                }
                Err(error) => {
                    unreadable.fetch_add(usize::from(error.is_io()), Ordering::Relaxed);
                    WalkState::Continue
                }
            })
        });
        unreadable.load(Ordering::Relaxed)
    }
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn name_of(path: &Path) -> &Path {
    path.file_name().map_or(path, Path::new)
}

/// Which of the `folders` holds `path`, and its path below that one.
fn place<'a>(folders: &[PathBuf], path: &'a Path) -> Option<(usize, &'a Path)> {
    // Comparing bytes is several times faster than `strip_prefix`, and this runs for every file.
    folders.iter().enumerate().find_map(|(at, folder)| {
        let folder = folder.as_os_str().as_bytes();
        let rest = path
            .as_os_str()
            .as_bytes()
            .strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder))?;
        Some((at, Path::new(OsStr::from_bytes(rest.strip_prefix(b"/")?))))
    })
}
