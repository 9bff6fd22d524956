//! Translates between the project's paths and those of a copy that cannot stand at the same place.
//!
//! The copy of `/home/a/p` is `PREFIX/home/a/p`, so relative paths between its folders still hold.

use std::ffi::{OsStr, OsString};
use std::io::Cursor;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::run_path::{self, Patch};

#[derive(Clone)]
pub struct Relocation {
    pub(in crate::sandbox) prefix: PathBuf,
    /// The folders that are copied.
    pub(in crate::sandbox) folders: Vec<PathBuf>,
}

impl Relocation {
    /// Where the copy has `path`. A path outside the project stays as it is.
    pub fn path(&self, path: &Path) -> PathBuf {
        match self.folders.iter().any(|folder| path.starts_with(folder)) {
            true => below(&self.prefix, path),
            false => path.to_owned(),
        }
    }

    pub fn word(&self, word: &OsStr) -> OsString {
        OsString::from_vec(self.to_copy(word.as_bytes()))
    }

    /// Has each of the project's paths in `text` name the copy.
    pub fn to_copy(&self, text: &[u8]) -> Vec<u8> {
        let starts_in = |folder: &PathBuf| {
            let folder = folder.as_os_str().as_bytes();
            let is_whole = |at: &usize| {
                starts_path(&text[..*at]) && !text.get(at + folder.len()).is_some_and(is_in_name)
            };
            memmem::find_iter(text, folder).filter(is_whole).collect::<Vec<_>>()
        };
        let mut starts: Vec<usize> = self.folders.iter().flat_map(starts_in).collect();
        starts.sort_unstable();
        let (mut moved, mut copied) = (Vec::with_capacity(text.len()), 0);
        for start in starts {
            moved.extend([&text[copied..start], self.prefix.as_os_str().as_bytes()].concat());
            copied = start;
        }
        [&moved, &text[copied..]].concat()
    }

    /// Has each of the copy's paths in `text` name the project.
    pub fn to_project(&self, text: &[u8]) -> Vec<u8> {
        let (prefix, mut moved, mut copied) = (self.prefix.as_os_str().as_bytes(), Vec::new(), 0);
        for start in memmem::find_iter(text, prefix) {
            moved.extend(&text[copied..start]);
            copied = start + prefix.len();
        }
        [&moved, &text[copied..]].concat()
    }

    /// Like `to_project` for a compiled file, whose length must stay. Slashes fill the gap, and mean
    /// the same as one.
    pub fn program_to_project(&self, program: &[u8]) -> Vec<u8> {
        let (prefix, mut moved) = (self.prefix.as_os_str().as_bytes(), program.to_vec());
        memmem::find_iter(program, prefix).for_each(|at| moved[at..at + prefix.len()].fill(b'/'));
        moved
    }

    /// Has the program at `path` find its libraries in the copy.
    pub fn program_to_copy(&self, program: &[u8], path: &Path) -> Vec<u8> {
        let mut moved = program.to_vec();
        if let Some(Patch::At(offset, bytes)) =
            run_path::patch(Cursor::new(program), path, &self.folders)
        {
            moved[offset as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        moved
    }
}

/// Has output name the project, wherever the reads of a pipe split a path.
pub struct RelocatedOutput {
    relocation: Relocation,
    held: Vec<u8>,
}

impl RelocatedOutput {
    pub fn new(relocation: Relocation) -> Self {
        Self { relocation, held: Vec::new() }
    }

    /// With no `bytes`, it gives out all that it has held back.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend(bytes);
        let mut output = self.relocation.to_project(&self.held);
        let prefix = self.relocation.prefix.as_os_str().as_bytes();
        let begun = (1..prefix.len())
            .rfind(|length| !bytes.is_empty() && output.ends_with(&prefix[..*length]));
        self.held = output.split_off(output.len() - begun.unwrap_or(0));
        output
    }
}

/// `path` is absolute.
pub(in crate::sandbox) fn below(prefix: &Path, path: &Path) -> PathBuf {
    prefix.join(path.strip_prefix("/").unwrap_or(path))
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._-+".contains(byte)
}

/// Whether a path can begin after `before`. Otherwise it would be the end of another path, or of an address.
fn starts_path(before: &[u8]) -> bool {
    let length =
        before.iter().rev().take_while(|byte| is_in_name(byte) || b"/~$})*".contains(byte)).count();
    match before.split_at(before.len() - length) {
        (_, []) => true,
        (_, [b'-', option @ ..]) => option.iter().all(u8::is_ascii_alphabetic),
        (scheme, word) => {
            word == b"//" && (scheme.ends_with(b"file:") || scheme.ends_with(b"sqlite:"))
                || word == b"///" && scheme.ends_with(b"sqlite:")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relocation() -> Relocation {
        Relocation { prefix: "/state/copy".into(), folders: vec!["/app".into()] }
    }

    #[test]
    fn only_whole_paths_move_and_all_move_back() {
        let text = "cd /app; cc -I/app/include A=/app:/app/b '/app/c' file:///app/d; ls src/app /apple /x/app ~/app http://h/app";
        let moved = relocation().to_copy(text.as_bytes());
        assert_eq!(memmem::find_iter(&moved, "/state/copy/app").count(), 6);
        assert_eq!(relocation().to_copy(&moved), moved);
        assert_eq!(relocation().to_project(&moved), text.as_bytes());
    }

    #[test]
    fn output_moves_back_wherever_it_is_split() {
        let text = b"at /state/copy/app/a.py, not /state/cop";
        for size in 1..text.len() {
            let mut output = RelocatedOutput::new(relocation());
            let shown: Vec<u8> =
                text.chunks(size).chain([&[][..]]).flat_map(|it| output.push(it)).collect();
            assert_eq!(shown, b"at /app/a.py, not /state/cop");
        }
    }
}
