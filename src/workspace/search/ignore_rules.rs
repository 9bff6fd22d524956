//! The ignore files that hold in a folder, ranked as ripgrep ranks them.
//!
//! The `ignore` crate's own matcher cannot be shared among threads, and asks the file system for
//! each kind of ignore file in every folder. A walk already knows from its listing which are there.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// A kind of ignore file. An earlier kind overrides a later one, however far up its file is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Ignore,
    Gitignore,
    /// A repository's `info/exclude`.
    Exclude,
    /// The user's `core.excludesFile`.
    Global,
}

/// The entries of a folder that bring rules with them.
const NAMES: [(&str, Source); 3] =
    [(".ignore", Source::Ignore), (".gitignore", Source::Gitignore), (".git", Source::Exclude)];

impl Source {
    pub fn of_entry(name: &OsStr) -> Option<Self> {
        NAMES.iter().find(|(known, _)| name == *known).map(|(_, source)| *source)
    }

    /// The files that this kind's rules in `folder` depend on. The first is the one that holds the
    /// rules.
    pub fn files(self, folder: &Path) -> Vec<PathBuf> {
        match self {
            Self::Ignore => vec![folder.join(".ignore")],
            Self::Gitignore => vec![folder.join(".gitignore")],
            Self::Exclude => {
                let rules = common_git_folder(folder).map(|git| git.join("info/exclude"));
                rules
                    .into_iter()
                    .chain(Some(folder.join(".git")).filter(|git| git.is_file()))
                    .collect()
            }
            Self::Global => Vec::from_iter(ignore::gitignore::gitconfig_excludes_path()),
        }
    }

    /// `None` if the folder has no such file, or the file has no rules.
    fn load(self, folder: &Path) -> Option<Gitignore> {
        if self == Self::Global {
            return Some(Gitignore::global().0).filter(|rules| !rules.is_empty());
        }
        let file = self.files(folder).into_iter().next()?;
        if !file.is_file() {
            return None;
        }
        let mut builder = GitignoreBuilder::new(folder);
        // As in git, the other lines count even if one is not valid.
        if let Some(error) = builder.add(file) {
            tracing::debug!(%error, "cannot use all of an ignore file");
        }
        builder.build().ok().filter(|rules| !rules.is_empty())
    }
}

/// In a linked worktree, `.git` is a file that leads to the main checkout's folder.
fn common_git_folder(checkout: &Path) -> Option<PathBuf> {
    let git = checkout.join(".git");
    if !git.is_file() {
        return Some(git);
    }
    let own = checkout.join(fs::read_to_string(git).ok()?.strip_prefix("gitdir: ")?.trim_end());
    let common = fs::read_to_string(own.join("commondir")).ok()?;
    Some(own.join(common.trim_end()))
}

/// The ignore files for a folder, ordered so that the first with a rule for a path decides. It is
/// cheap to clone.
#[derive(Clone, Default)]
pub(super) struct IgnoreRules(Arc<Vec<(Source, Arc<Gitignore>)>>);

impl IgnoreRules {
    /// The user's own rules, and those of the folders above `start`, which is a real path.
    pub fn above(start: &Path) -> Self {
        let mut rules = Self::default();
        Self::sources_above(start).for_each(|(folder, source)| rules.add(folder, source));
        rules
    }

    pub fn sources_above(start: &Path) -> impl Iterator<Item = (&Path, Source)> {
        let folders: Vec<&Path> = start.ancestors().skip(1).collect();
        let each = folders.into_iter().rev().flat_map(|folder| NAMES.map(|(_, it)| (folder, it)));
        [(start, Source::Global)].into_iter().chain(each)
    }

    /// Adds a folder's ignore file. `folder` is below those that were added before, so it overrides
    /// their files of the same kind.
    pub fn add(&mut self, folder: &Path, source: Source) {
        if let Some(file) = source.load(folder) {
            let files = Arc::make_mut(&mut self.0);
            let rank = files.partition_point(|(other, _)| *other < source);
            files.insert(rank, (source, Arc::new(file)));
        }
    }

    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().map(|(_, file)| file.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_rank_by_their_kind_and_then_by_nearness() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (name, text) in [
            ("main/.git/info/exclude", "excluded\nshared\n"),
            ("main/.git/worktrees/linked/commondir", "../..\n"),
            ("linked/.git", "gitdir: ../main/.git/worktrees/linked\n"),
            ("linked/.ignore", "!forced\nhidden\n"),
            ("linked/.gitignore", "[z-a]\n*.log\n!shared\nout/\n/top\n"),
            ("linked/a/.gitignore", "forced\n!hidden\n!kept.log\n"),
        ] {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
        for (name, is_ignored) in [
            ("main/excluded", true),
            ("linked/a/excluded", true),
            ("linked/a/shared", false),
            ("linked/a/forced", false),
            ("linked/a/hidden", true),
            ("linked/a/kept.log", false),
            ("linked/a/other.log", true),
            ("linked/kept.log", true),
            ("linked/top", true),
            ("linked/a/top", false),
            ("linked/out", false),
            ("linked/out/", true),
        ] {
            let path = root.join(name.trim_end_matches('/'));
            let rules = IgnoreRules::above(&path);
            assert_eq!(rules.ignores(&path, name.ends_with('/')), is_ignored, "{name}");
        }
    }
}
