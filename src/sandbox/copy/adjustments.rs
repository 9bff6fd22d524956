//! The well-known places that hold the project's path, which a copy at another path must change.
//!
//! Whatever else holds it fails loudly, because commands cannot read the project itself.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const MAX_ADJUSTED_BYTES: u64 = 16 << 20;
const IN_VIRTUAL_ENVIRONMENT: &[&str] = &["pth", "egg-link", "cfg"];
const IN_GIT_FOLDER: &[&str] = &["gitdir", "commondir", "config", "config.worktree"];
const IN_NODE_MODULES: &[&str] =
    &[".modules.yaml", ".pnpm-workspace-state.json", ".pnpm-workspace-state-v1.json"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Adjustment {
    None,
    /// The paths in its text change, and its time stays.
    Paths,
    /// It also gets a new time, so that the program that it describes is linked again.
    PathsAndTime,
    /// A tool makes it again, with the copy's path.
    LeftOut,
}

/// Remembers what it has learnt of each folder, for one pass over the project.
#[derive(Default)]
pub struct Adjustments {
    tools: HashMap<PathBuf, Option<Tool>>,
    /// For each cargo `target`, the packages that are built from the project's own files.
    own_crates: HashMap<PathBuf, Vec<String>>,
}

#[derive(Clone, Copy)]
enum Tool {
    Python,
    CMake,
}

impl Adjustments {
    pub fn of(&mut self, path: &Path, is_folder: bool, size: u64) -> Adjustment {
        let (name, folder) =
            (path.file_name().unwrap_or_default().to_string_lossy(), path.parent().unwrap_or(path));
        let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
        if is_folder {
            // pytest's cached code names the files that it was compiled from.
            let is_own_bytecode = name == "__pycache__" && self.tool_of(folder).is_none();
            return if is_own_bytecode || self.is_own_crates_fingerprint(path) {
                Adjustment::LeftOut
            } else {
                Adjustment::None
            };
        }
        let holds_path = match self.tool_of(folder) {
            _ if size > MAX_ADJUSTED_BYTES => false,
            Some(Tool::CMake) if name == "link.txt" => return Adjustment::PathsAndTime,
            Some(Tool::CMake) => is_named_like_cmakes(path),
            Some(Tool::Python) => {
                folder.ends_with("bin")
                    || IN_VIRTUAL_ENVIRONMENT.contains(&extension)
                    || name == "direct_url.json"
                    || folder.ends_with("site-packages") && name.contains("editable")
            }
            None => {
                name == ".git"
                    || IN_GIT_FOLDER.contains(&&*name) && folder.iter().any(|it| it == ".git")
                    || folder.ends_with("node_modules/.bin")
                    || folder.ends_with("node_modules") && IN_NODE_MODULES.contains(&&*name)
            }
        };
        if holds_path { Adjustment::Paths } else { Adjustment::None }
    }

    fn tool_of(&mut self, folder: &Path) -> Option<Tool> {
        if let Some(known) = self.tools.get(folder) {
            return *known;
        }
        let markers = [("pyvenv.cfg", Tool::Python), ("CMakeCache.txt", Tool::CMake)];
        let own = markers
            .into_iter()
            .find(|(marker, _)| folder.join(marker).exists())
            .map(|(_, tool)| tool);
        let tool = own.or_else(|| self.tool_of(folder.parent()?));
        *self.tools.entry(folder.into()).or_insert(tool)
    }

    /// A crate may have its folder compiled in, as for its fixtures, and cargo does not notice a move.
    fn is_own_crates_fingerprint(&mut self, path: &Path) -> bool {
        let Some(fingerprints) = path.parent().filter(|it| it.ends_with(".fingerprint")) else {
            return false;
        };
        let names = self.own_crates.entry(fingerprints.into()).or_insert_with(|| {
            let lock = fingerprints
                .ancestors()
                .find_map(|above| std::fs::read_to_string(above.join("Cargo.lock")).ok());
            let own_name = |package: &str| {
                let name = package
                    .lines()
                    .find_map(|line| line.strip_prefix("name = "))?
                    .trim()
                    .trim_matches('"');
                (!package.contains("\nsource = ")).then(|| name.to_owned())
            };
            lock.unwrap_or_default().split("[[package]]").filter_map(own_name).collect()
        });
        let name = path.file_name().and_then(OsStr::to_str).and_then(|it| it.rsplit_once('-'));
        name.is_some_and(|(name, _hash)| names.iter().any(|own| own == name))
    }
}

/// Whether CMake would have written such a file, and the paths of the project into it.
pub fn is_named_like_cmakes(path: &Path) -> bool {
    let is_among =
        |part: Option<&OsStr>, names: &[&str]| names.iter().any(|name| part == Some(name.as_ref()));
    path.iter().any(|it| it == "CMakeFiles")
        || is_among(path.extension(), &["cmake", "ninja", "pc", "tcl"])
        || is_among(path.file_name(), &["CMakeCache.txt", "Makefile", "compile_commands.json"])
}
