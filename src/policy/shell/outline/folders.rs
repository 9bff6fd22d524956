//! Where a line's commands run, as far as its words tell.

use std::path::{Component, Path, PathBuf};

use super::check_programs::is_among;
use super::step::Step;

/// The folder in which a line starts, and the tops of the project's repositories or folders.
#[derive(Clone, Copy)]
pub struct Folders<'a> {
    pub start: &'a Path,
    pub roots: &'a [PathBuf],
}

impl Folders<'_> {
    /// The folder of `step`, among the line's `steps`. `None` if that is computed.
    pub fn of(&self, step: &Step, steps: &[Step]) -> Option<PathBuf> {
        let mut changes =
            step.setup.iter().map(|at| &steps[*at]).filter(|it| is_among(it.program(), "cd pushd"));
        changes.try_fold(self.start.to_owned(), |folder, change| {
            match change.words[1..].last()?.as_str() {
                "-" => Some(self.start.into()),
                target if target.contains("--show-toplevel") => Some(self.start.into()),
                target => resolve(&folder, target),
            }
        })
    }

    pub fn is_in_project(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
    }

    /// Whether `word` names a device, or a temporary file outside the project.
    pub fn is_temporary(&self, word: &str) -> bool {
        ["/dev/", "/tmp/", "$TMPDIR/", "${TMPDIR}/"].iter().any(|start| word.starts_with(start))
            && !self.is_in_project(word.as_ref())
    }
}

/// `None` for a path that is computed.
pub fn resolve(folder: &Path, word: &str) -> Option<PathBuf> {
    let word = word.strip_prefix("$PWD/").unwrap_or(word);
    let mut path = folder.to_owned();
    for part in Some(Path::new(word))
        .filter(|_| !word.contains(['$', '`']) && !word.starts_with('~'))?
        .components()
    {
        match part {
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            part => path.push(part),
        }
    }
    Some(path)
}
