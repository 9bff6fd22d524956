//! Real paths: what a name points at after `..` and links.

use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

/// Resolves an absolute path as the kernel would, also where its end does not exist yet.
/// A link loop is returned unresolved, and fails when it is opened.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let mut resolved = PathBuf::new();
        walk(&mut resolved, path, &mut 0);
        resolved
    })
}

fn walk(resolved: &mut PathBuf, path: &Path, links: &mut usize) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            other => {
                resolved.push(other);
                if *links < MAX_LINKS
                    && let Ok(target) = resolved.read_link()
                {
                    *links += 1;
                    resolved.pop();
                    walk(resolved, &target, links);
                }
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Root {
    /// As the editor spells it.
    pub named: PathBuf,
    pub real: PathBuf,
}

impl Root {
    pub fn new(named: PathBuf) -> Self {
        Self { real: real(&named), named }
    }
}
