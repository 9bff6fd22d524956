//! A file's whole text, passed around and compared without copying it.

use std::ops::Deref;
use std::sync::Arc;

use ropey::{Rope, RopeSlice};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::diff;
use super::edits::Replacement;

/// A text that is cheap to clone. It is meant to last for one change; to keep it longer, store its
/// `rope`.
#[derive(Clone, Debug, Default)]
pub struct SharedText {
    text: Arc<String>,
    /// A buffer's rope with the same text, if there is one.
    buffer: Option<Rope>,
}

impl SharedText {
    pub fn of_buffer(buffer: &Rope) -> Self {
        Self { text: Arc::new(buffer.into()), buffer: Some(buffer.clone()) }
    }

    /// If `buffer` holds this text, returns a copy that shares the buffer's rope.
    pub fn shown_by(&self, buffer: &Rope) -> Option<Self> {
        (*buffer == *self.text).then(|| Self { buffer: Some(buffer.clone()), ..self.clone() })
    }

    /// The text as a rope. A buffer's rope is preferred, because it shares all but the changed
    /// parts with the buffer's other versions.
    pub fn rope(&self) -> Rope {
        self.buffer.clone().unwrap_or_else(|| Rope::from_str(self))
    }
}

impl Deref for SharedText {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl From<String> for SharedText {
    fn from(text: String) -> Self {
        Self { text: Arc::new(text), buffer: None }
    }
}

impl From<&str> for SharedText {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Serialize for SharedText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for SharedText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

/// A string or a rope, viewed as a `RopeSlice`.
pub trait AsText {
    fn as_text(&self) -> RopeSlice<'_>;
}

impl AsText for str {
    fn as_text(&self) -> RopeSlice<'_> {
        self.into()
    }
}

impl AsText for String {
    fn as_text(&self) -> RopeSlice<'_> {
        self.as_str().into()
    }
}

impl AsText for Rope {
    fn as_text(&self) -> RopeSlice<'_> {
        self.slice(..)
    }
}

/// For `#[serde(with)]`.
pub mod rope_as_string {
    use super::*;

    pub fn serialize<S: Serializer>(rope: &Rope, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(rope)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Rope, D::Error> {
        String::deserialize(deserializer).map(Rope::from)
    }
}

pub fn is_same(a: &Rope, b: &Rope) -> bool {
    a.len_bytes() == b.len_bytes() && same_start(a.slice(..), b.slice(..)) == a.len_bytes()
}

/// Like `diff::lines`, but it copies only the lines from the first difference to the last.
pub fn changed_lines(old: RopeSlice, new: RopeSlice) -> Vec<Replacement> {
    let same = same_start(old, new);
    if same == old.len_bytes() && same == new.len_bytes() {
        return Vec::new();
    }
    let head = same - old.bytes_at(same).reversed().take_while(|byte| *byte != b'\n').count();
    let (old, new) = (old.byte_slice(head..), new.byte_slice(head..));
    let same = same_end(old, new);
    let newline = old.bytes_at(old.len_bytes() - same).position(|byte| byte == b'\n');
    let tail = newline.map_or(0, |at| same - at - 1);
    let [old, new] =
        [old, new].map(|text| std::borrow::Cow::from(text.byte_slice(..text.len_bytes() - tail)));
    let mut edits = diff::lines(&old, &new);
    edits.iter_mut().for_each(|edit| edit.range = edit.range.start + head..edit.range.end + head);
    edits
}

pub fn apply(text: &mut Rope, edits: &[Replacement]) {
    for Replacement { range, text: new } in edits.iter().rev() {
        let start = text.byte_to_char(range.start);
        text.remove(start..text.byte_to_char(range.end));
        text.insert(start, new);
    }
}

fn same_start(a: RopeSlice, b: RopeSlice) -> usize {
    let count = |a: &[u8], b: &[u8]| a.iter().zip(b).take_while(|(a, b)| a == b).count();
    same_bytes([a.chunks(), b.chunks()], <[u8]>::split_at, count)
}

fn same_end(a: RopeSlice, b: RopeSlice) -> usize {
    fn split_off_end(bytes: &[u8], length: usize) -> (&[u8], &[u8]) {
        let (rest, end) = bytes.split_at(bytes.len() - length);
        (end, rest)
    }
    let count =
        |a: &[u8], b: &[u8]| a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count();
    let backwards = [a, b].map(|text| text.chunks_at_byte(text.len_bytes()).0.reversed());
    same_bytes(backwards, split_off_end, count)
}

/// Counts the equal bytes at one end of two ropes. `split` takes the next bytes off a chunk, and
/// `count` says how far two such parts agree.
fn same_bytes<'a>(
    [mut a_pieces, mut b_pieces]: [ropey::iter::Chunks<'a>; 2],
    split: impl Fn(&[u8], usize) -> (&[u8], &[u8]),
    count: impl Fn(&[u8], &[u8]) -> usize,
) -> usize {
    let (mut a, mut b, mut same): (&[u8], &[u8], _) = (&[], &[], 0);
    loop {
        for (piece, pieces) in [(&mut a, &mut a_pieces), (&mut b, &mut b_pieces)] {
            while piece.is_empty() {
                let Some(next) = pieces.next() else { return same };
                *piece = next.as_bytes();
            }
        }
        let length = a.len().min(b.len());
        let ((a_part, a_rest), (b_part, b_rest)) = (split(a, length), split(b, length));
        // Two versions of a buffer share most pieces, and those need not be read.
        if !std::ptr::eq(a_part, b_part) && a_part != b_part {
            return same + count(a_part, b_part);
        }
        (a, b, same) = (a_rest, b_rest, same + length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ropes_differ_where_their_strings_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut words = |count: usize| -> String {
            (0..count)
                .map(|_| ["a", "é", "è", "😀", "\n", "\r\n", "b\n"][random.usize(..7)])
                .collect()
        };
        for round in 0..400 {
            let old = Rope::from(words(round % 5 * round * 2));
            let mut new = old.clone();
            for step in 0..round % 4 {
                let at = (round * 7919 + step * 104_729) % (new.len_chars() + 1);
                new.remove(at..new.len_chars().min(at + round % 3));
                new.insert(at, &words(round % 7));
            }
            let new_string = new.to_string();
            let expected = diff::lines(&old.to_string(), &new_string);
            assert_eq!(changed_lines(old.as_text(), new.as_text()), expected);
            assert_eq!(changed_lines(old.as_text(), new_string.as_text()), expected);
            assert_eq!(is_same(&old, &new), expected.is_empty());
            let mut patched = old;
            apply(&mut patched, &expected);
            assert_eq!(patched, new);
        }
    }
}
