//! Has git take a copy's files for unchanged wherever it takes the project's so.
//!
//! Git knows a file by its inode and change time, which no copy keeps. Without this, `git status` would
//! read every file, and `git checkout .` would write each one again and so lose its mode.

use std::collections::HashMap;

use crate::os::disk::Stamp;

const HEADER_BYTES: usize = 12;
const STAT_BYTES: usize = 40;
/// Where an entry has its change time, in seconds and nanoseconds, and its inode.
const CHANGED: usize = 0;
const INODE: usize = 20;
const OWNER: usize = 28;
const EXTENDED_FLAG: u8 = 0x40;

/// The stamp of each copy, by what git has recorded of its source.
pub type Copies = HashMap<(u32, u32), Stamp>;

pub fn key_of(source: &Stamp) -> (u32, u32) {
    (source.inode() as u32, source.changed_at().as_second() as u32)
}

/// `hash_bytes` is the length of an object's id. `None` if the index is of an unknown form.
pub fn adjust(index: &mut [u8], hash_bytes: usize, copies: &Copies) -> Option<()> {
    let number =
        |bytes: &[u8], at: usize| Some(u32::from_be_bytes(bytes.get(at..at + 4)?.try_into().ok()?));
    let (version, count) = (number(index, 4).filter(|it| (2..=4).contains(it))?, number(index, 8)?);
    // SAFETY: neither call can fail.
    let owner = unsafe { [libc::geteuid(), libc::getegid()] };
    let mut start = index.starts_with(b"DIRC").then_some(HEADER_BYTES)?;
    for _ in 0..count {
        let flags = start + STAT_BYTES + hash_bytes;
        let mut name = flags + if index.get(flags)? & EXTENDED_FLAG == 0 { 2 } else { 4 };
        if let Some(copy) =
            copies.get(&(number(index, start + INODE)?, number(index, start + CHANGED)?))
        {
            let time = copy.changed_at();
            let fields = [
                (CHANGED, time.as_second() as u32),
                (CHANGED + 4, time.subsec_nanosecond() as u32),
                (INODE, copy.inode() as u32),
                (OWNER, owner[0]),
                (OWNER + 4, owner[1]),
            ];
            fields.into_iter().for_each(|(at, value)| {
                index[start + at..][..4].copy_from_slice(&value.to_be_bytes())
            });
        }
        // Version 4 starts a name with a number of variable length, and does not pad an entry.
        if version == 4 {
            name += index.get(name..)?.iter().position(|byte| byte & 0x80 == 0)? + 1;
        }
        let end = name + memchr::memchr(0, index.get(name..)?)? + 1;
        start = if version == 4 { end } else { start + (end - start).next_multiple_of(8) };
    }
    // Git takes zeros for a checksum that was not computed.
    let checksum = index.len().checked_sub(hash_bytes).filter(|at| *at >= start)?;
    index[checksum..].fill(0);
    Some(())
}
