//! What a command seems to have done, and a draft cannot keep.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;

use super::layer::Layer;
use crate::os::disk::{self, Stamp};
use crate::sandbox::{Written, WrittenFolder};

/// Any command may write git's index, so only its words tell that it meant to.
static STAGES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\bgit +(add|stage|update-index|(rm|apply|restore) [^;&|]*--(cached|staged))\b")
        .expect("the pattern is valid")
});

/// Mercurial and jj write `.hg` and `.jj` on every call, so only a command's words tell that it commits.
static HG_OR_JJ_COMMITS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(hg|jj) +(add|amend|bookmark|branch|ci|commit|desc|describe|new|squash|tag)\b")
        .expect("the pattern is valid")
});

pub enum LostEffect {
    History,
    Staging,
    Outside(PathBuf),
}

impl LostEffect {
    pub fn is_gits(&self) -> bool {
        matches!(self, Self::History | Self::Staging)
    }

    pub fn why(&self) -> String {
        let what = match self {
            Self::History => "a commit, branch or tag",
            Self::Staging => "what git stages",

            Self::Outside(folder) => &format!("what is written to {}", folder.display()),
        };
        format!("{what} does not last in a draft")
    }
}

/// Finds what one command has done.
pub struct Effects {
    started: Timestamp,
}

impl Effects {
    pub fn before() -> Self {
        Self { started: disk::file_clock() }
    }

    /// Why the command would have to run again outside the draft.
    pub fn lost_effect(&self, layer: &Layer, line: &str, changed_refs: bool) -> Option<LostEffect> {
        if changed_refs {
            return Some(LostEffect::History);
        }
        if STAGES.is_match(line) {
            return Some(LostEffect::Staging);
        }
        if let Some(found) = HG_OR_JJ_COMMITS.captures(line) {
            return Some(LostEffect::Outside(format!(".{}", &found[1]).into()));
        }

        let classifier = layer.classifier();
        let outside = layer.private.folders().filter(|folder| {
            !layer.roots.iter().chain(layer.sandbox.git_folders()).any(|own| own == folder)
                && !classifier.is_cache_folder(folder)
        });
        let mut is_written = |path: &Path, file: &std::fs::Metadata| {
            Stamp::from(file).changed_at() >= self.started
                && !layer.roots.iter().any(|root| path.starts_with(root))
        };
        let mut written = outside.filter(|folder| layer.private.any_file(folder, &mut is_written));
        Some(LostEffect::Outside(written.next()?.to_owned()))
    }

    /// Whether more than a cache has been written into a folder of packages.
    pub fn has_changed_packages(&self, layer: &Layer) -> bool {
        let holds_packages = |folder: &&PathBuf| {
            let marker = folder.join("pyvenv.cfg");
            folder.ends_with("node_modules")
                || marker.exists()
                || layer.private.written(&marker).is_some()
        };
        let mut open =
            layer.caches.iter().filter(holds_packages).filter_map(|it| layer.private.open(it));
        open.any(|folder| self.has_changed_below(&folder))
    }

    fn has_changed_below(&self, folder: &WrittenFolder) -> bool {
        folder.entries().into_iter().any(|(path, written)| {
            let name = path.file_name().unwrap_or_default();
            let is_cache = name == "__pycache__"
                || name.as_encoded_bytes().starts_with(b".") && name != ".pnpm";
            !is_cache
                && match written {
                    Written::File(file) => Stamp::from(&file).changed_at() >= self.started,
                    Written::Folder(_) => {
                        folder.open(&path).is_some_and(|inner| self.has_changed_below(&inner))
                    }
                    Written::Removal => folder.changed_at(&path) >= Some(self.started),
                }
        })
    }
}

/// Whether the private layer holds packages of its own.
pub fn has_packages(layer: &Layer) -> bool {
    Effects { started: Timestamp::MIN }.has_changed_packages(layer)
}

/// A note for the model, if a command's output shows that it met a limit of the overlay.
pub fn limit_of_overlay(output: &str) -> Option<String> {
    let note = if output.contains("Invalid cross-device link") {
        "In a draft, a folder of the project cannot be renamed at once. Use the Move tool, or `mv`."
    } else if output.contains("Value too large for defined data type") {
        "In a draft, commands cannot change a file or folder of another user or group. Tell the user."
    } else {
        return None;
    };
    Some(format!("[{note}]"))
}
