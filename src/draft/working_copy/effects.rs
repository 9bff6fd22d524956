//! What a command seems to have done, and a draft cannot keep.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;

use super::layer::Layer;
use crate::os::disk::{self, Stamp};
use crate::workspace::draft::File;

const PACKAGE_FOLDERS: &[&str] = &["node_modules", "vendor", "site-packages", ".venv", "venv"];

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

pub(super) enum Lost {
    History,
    Staging,
    Packages,
    Outside(PathBuf),
}

impl Lost {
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
pub(super) struct Effects {
    started: Timestamp,
    refs: BTreeMap<PathBuf, Vec<u8>>,
    package_folders: Vec<PathBuf>,
}

impl Effects {
    pub fn before(layer: &Layer) -> Self {
        Self {
            started: disk::file_clock(),
            refs: refs(layer),
            package_folders: package_folders(layer),
        }
    }

    /// Why the command would have to run again outside the draft.
    pub fn lost(&self, layer: &Layer, line: &str) -> Option<Lost> {
        if refs(layer) != self.refs {
            return Some(Lost::History);
        }
        if STAGES.is_match(line) {
            return Some(Lost::Staging);
        }
        let folders = package_folders(layer);
        if !folders.is_empty() && (folders != self.package_folders || INSTALLS.is_match(line)) {
            return Some(Lost::Packages);
        }
        let judge = layer.judge();
        let outside = layer.overlay.folders().filter(|folder| {
            !layer.roots.iter().chain(layer.sandbox.git_folders()).any(|own| own == folder)
                && !judge.is_cache(folder)
        });
        let mut is_written = |path: &std::path::Path, file: &std::fs::Metadata| {
            Stamp::from(file).changed_at() >= self.started
                && !layer.roots.iter().any(|root| path.starts_with(root))
        };
        let mut written = outside.filter(|folder| layer.overlay.any_file(folder, &mut is_written));
        Some(Lost::Outside(written.next()?.to_owned()))
    }
}

/// The branches and tags that differ from the project's. A stash is made to be taken back.
fn refs(layer: &Layer) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut paths = Vec::new();
    for folder in layer
        .sandbox
        .git_folders()
        .iter()
        .cloned()
        .chain(layer.roots.iter().map(|root| root.join(".git")))
    {
        paths.extend(["HEAD", "packed-refs"].map(|name| folder.join(name)));
        let mut add = |path: &std::path::Path, _: &std::fs::Metadata| {
            let has = |name: &str| {
                path.strip_prefix(&folder).is_ok_and(|below| below.iter().any(|part| part == name))
            };
            let is_ref = (has("refs") || path.ends_with("HEAD"))
                && !has("logs")
                && !path.ends_with("refs/stash");
            paths.extend(is_ref.then(|| path.to_owned()));
            false
        };
        for below in ["refs", "modules"] {
            layer.overlay.any_file(&folder.join(below), &mut add);
        }
    }
    let differing = |path: PathBuf| {
        let written = File::at(&layer.overlay.place(&path)?).ok()??.bytes.clone();
        (std::fs::read(&path).ok().as_ref() != Some(&written)).then_some((path, written))
    };
    paths.into_iter().filter_map(differing).collect()
}

/// Those in which more than a cache has been written.
fn package_folders(layer: &Layer) -> Vec<PathBuf> {
    let has_package = |folder: &&PathBuf| {
        let is_cache = |path: &std::path::Path| {
            let mut below = path.strip_prefix(folder).into_iter().flatten();
            below.any(|name| name == "__pycache__" || name.as_encoded_bytes().starts_with(b"."))
        };
        PACKAGE_FOLDERS.iter().any(|name| folder.ends_with(name))
            && layer.overlay.any_file(folder, &mut |path, _| !is_cache(path))
    };
    layer.outputs.iter().filter(has_package).cloned().collect()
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
