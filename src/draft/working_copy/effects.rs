//! What a command seems to have done, and a draft cannot keep.

use std::path::PathBuf;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;

use super::layer::Layer;
use crate::os::disk::{self, Stamp};

const PACKAGE_FOLDERS: &[&str] = &["node_modules", ".venv", "venv"];

static INSTALLS: LazyLock<Regex> = LazyLock::new(|| {
    let managers = "npm|pnpm|yarn|bun|pip3?|uv|poetry|pdm|bundle|composer|gem";
    Regex::new(&format!(
        r"\b({managers}) +(pip +)?(install|i|ci|add|sync|uninstall|remove)\b|-m +venv\b"
    ))
    .expect("the pattern is valid")
});

/// Any command may write git's index, so only its words tell that it meant to.
static STAGES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\bgit +(add|stage|update-index|(rm|apply|restore) [^;&|]*--(cached|staged))\b")
        .expect("the pattern is valid")
});

pub enum LostEffect {
    History,
    Staging,
    Packages,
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
            Self::Packages => "what is installed into an ignored folder",
            Self::Outside(folder) => &format!("what is written to {}", folder.display()),
        };
        format!("{what} does not last in a draft")
    }
}

/// The overlay before a command.
pub struct Effects {
    started: Timestamp,

    package_folders: Vec<PathBuf>,
}

impl Effects {
    pub fn before(layer: &Layer) -> Self {
        Self { started: disk::file_clock(), package_folders: package_folders(layer) }
    }

    /// Why the command would have to run again outside the draft.
    pub fn lost_effect(&self, layer: &Layer, line: &str, changed_refs: bool) -> Option<LostEffect> {
        if changed_refs {
            return Some(LostEffect::History);
        }
        if STAGES.is_match(line) {
            return Some(LostEffect::Staging);
        }
        let folders = package_folders(layer);
        if !folders.is_empty() && (folders != self.package_folders || INSTALLS.is_match(line)) {
            return Some(LostEffect::Packages);
        }
        let classifier = layer.classifier();
        let outside = layer.overlay.folders().filter(|folder| {
            !layer.roots.iter().chain(layer.sandbox.git_folders()).any(|own| own == folder)
                && !classifier.is_cache_folder(folder)
        });
        let mut is_written = |path: &std::path::Path, file: &std::fs::Metadata| {
            Stamp::from(file).changed_at() >= self.started
                && !layer.roots.iter().any(|root| path.starts_with(root))
        };
        let mut written = outside.filter(|folder| layer.overlay.any_file(folder, &mut is_written));
        Some(LostEffect::Outside(written.next()?.to_owned()))
    }
}

/// The package folders in which commands have written more than a cache.
fn package_folders(layer: &Layer) -> Vec<PathBuf> {
    let has_package = |folder: &&PathBuf| {
        let is_cache = |path: &std::path::Path| {
            let mut below = path.strip_prefix(folder).into_iter().flatten();
            below.any(|name| name == "__pycache__" || name.as_encoded_bytes().starts_with(b"."))
        };
        PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name))
            && layer.overlay.any_file(folder, &mut |path, _| !is_cache(path))
    };
    layer.caches.iter().filter(has_package).cloned().collect()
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
