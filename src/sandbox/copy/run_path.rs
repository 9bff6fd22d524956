//! Has a program in a copy look for its libraries there.
//!
//! The loader passes over a folder that it cannot read, so a run path that names the project would
//! silently load the system's library of the same name.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::abi::{DT_RPATH, DT_RUNPATH};
use elf::endian::AnyEndian;

pub enum Patch {
    /// Write these bytes at this offset.
    At(u64, Vec<u8>),
    /// The new run path is longer than the old one, so the program must be linked again.
    DoesNotFit,
}

/// Makes the run path relative to the program, which is at `path` in the project. `None` if it is no
/// ELF file, or names none of `folders`.
pub fn patch(program: impl Read + Seek, path: &Path, folders: &[PathBuf]) -> Option<Patch> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(program).ok()?;
    let is_run_path = |tag| [DT_RUNPATH, DT_RPATH].contains(&tag);
    let at = elf.dynamic().ok()??.iter().find(|entry| is_run_path(entry.d_tag))?.d_val();
    let strings = *elf.section_header_by_name(".dynstr").ok()??;
    let table = elf.section_data_as_strtab(&strings).ok()?;
    let old = table.get_raw(at.try_into().ok()?).ok()?;
    let relative = |entry: &[u8]| {
        let (entry, origin) = (Path::new(OsStr::from_bytes(entry)), path.parent().unwrap_or(path));
        if !folders.iter().any(|folder| entry.starts_with(folder)) {
            return entry.as_os_str().as_bytes().to_vec();
        }
        let shared = origin.iter().zip(entry).take_while(|(a, b)| a == b).count();
        let up = origin.iter().skip(shared).map(|_| OsStr::new(".."));
        let parts = [OsStr::new("$ORIGIN")].into_iter().chain(up).chain(entry.iter().skip(shared));
        parts.collect::<PathBuf>().as_os_str().as_bytes().to_vec()
    };
    let new = Vec::from_iter(old.split(|byte| *byte == b':').map(relative)).join(&b':');
    (new != old).then(|| match new.len() <= old.len() {
        true => Patch::At(strings.sh_offset + at, [&new[..], &[0]].concat()),
        false => Patch::DoesNotFit,
    })
}
