//! Everything in a folder that the laws speak of.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Clone, PartialEq)]
pub enum Entry {
    File { mode: u32, bytes: Vec<u8> },
    Link(PathBuf),
    Folder { mode: u32 },
}

#[derive(Clone, Default, PartialEq)]
pub struct Listing(pub BTreeMap<String, Entry>);

impl Listing {
    /// Leaves out the top `.git` and `.bufmate`.
    pub fn of(root: &Path) -> Self {
        let (mut listing, mut folders) = (Self::default(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                let name = path.strip_prefix(root).unwrap().to_string_lossy().into_owned();
                if [".git", ".bufmate"].contains(&name.as_str()) {
                    continue;
                }
                let metadata = path.symlink_metadata().unwrap();
                let mode = metadata.permissions().mode() & 0o7777;
                let entry = if metadata.is_symlink() {
                    Entry::Link(path.read_link().unwrap())
                } else if metadata.is_dir() {
                    folders.push(path);
                    Entry::Folder { mode }
                } else if name.ends_with("/.git/index") {
                    // An index holds inode numbers, and git renews it whenever it likes.
                    Entry::File { mode, bytes: Vec::new() }
                } else {
                    Entry::File { mode, bytes: std::fs::read(path).unwrap() }
                };
                listing.0.insert(name, entry);
            }
        }
        listing
    }

    pub fn bytes(&self, name: &str) -> Option<&[u8]> {
        match self.0.get(name) {
            Some(Entry::File { bytes, .. }) => Some(bytes),
            _ => None,
        }
    }

    /// A file that is there already keeps its mode.
    pub fn set_bytes(&mut self, name: &str, bytes: Vec<u8>) {
        let mode = match self.0.get(name) {
            Some(Entry::File { mode, .. }) => *mode,
            _ => 0o644,
        };
        self.0.insert(name.to_owned(), Entry::File { mode, bytes });
    }

    pub fn differing_names(&self, other: &Self) -> Vec<String> {
        let names: BTreeSet<&String> = self.0.keys().chain(other.0.keys()).collect();
        names.into_iter().filter(|name| self.0.get(*name) != other.0.get(*name)).cloned().collect()
    }

    #[track_caller]
    pub fn assert_is(&self, wanted: &Self, when: &str) {
        let names = self.differing_names(wanted);
        let lines = names.iter().take(20).map(|name| {
            let [found, wanted] = [self, wanted].map(|listing| describe(listing.0.get(name)));
            format!("\n  {name:?}\n    is     {found}\n    wanted {wanted}")
        });
        assert!(names.is_empty(), "{when}, these differ:{}", lines.collect::<String>());
    }
}

fn describe(entry: Option<&Entry>) -> String {
    match entry {
        None => "nothing".to_owned(),
        Some(Entry::Link(target)) => format!("a link to {target:?}"),
        Some(Entry::Folder { mode }) => format!("a folder of mode {mode:o}"),
        Some(Entry::File { mode, bytes }) => {
            let start = bytes[..bytes.len().min(160)].escape_ascii();
            format!("mode {mode:o}, {} bytes: {start}", bytes.len())
        }
    }
}
