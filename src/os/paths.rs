//! Real paths: what a name points at after `..` and links.

use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

/// Resolves an absolute path as the kernel would, also where its end does not exist yet.
/// A link loop is returned unresolved, and fails when it is opened.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| real_with(path, &|path| path.read_link().ok()))
}

/// Like `real`, for files that are not the disk's. `read_link` says where a link points.
pub fn real_with(path: &Path, read_link: ReadLink) -> PathBuf {
    let mut resolved = PathBuf::new();
    walk(&mut resolved, path, read_link, &mut 0);
    resolved
}

/// Whether a folder above `path` is a link, so that writing there would land somewhere else.
pub fn is_behind_link(path: &Path) -> bool {
    path.parent().is_some_and(|folder| real(folder) != folder)
}

type ReadLink<'a> = &'a dyn Fn(&Path) -> Option<PathBuf>;

fn walk(resolved: &mut PathBuf, path: &Path, read_link: ReadLink, links: &mut usize) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            other => {
                resolved.push(other);
                if *links < MAX_LINKS
                    && let Some(target) = read_link(resolved)
                {
                    *links += 1;
                    resolved.pop();
                    walk(resolved, &target, read_link, links);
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

/// For `#[serde(with)]`: a path as a string, or as its bytes if it is not Unicode.
pub mod lossless {
    use std::ffi::OsString;
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(name) => serializer.serialize_str(name),
            None => serializer.collect_seq(path.as_os_str().as_bytes()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Name(PathBuf),
            Bytes(Vec<u8>),
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Name(path) => path,
            Stored::Bytes(bytes) => OsString::from_vec(bytes).into(),
        })
    }
}
