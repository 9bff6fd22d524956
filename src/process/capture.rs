//! Keeps the head and tail of any amount of output.

use std::collections::VecDeque;

use anstream::adapter::strip_str;

use crate::text::charset;

pub struct Capture {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    skipped: u64,
}

impl Capture {
    pub const USUAL_BYTES: usize = 24_000;

    pub fn new(limit: usize) -> Self {
        Self { half: limit / 2, head: Vec::new(), tail: VecDeque::new(), skipped: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.skipped += excess as u64;
    }

    /// Whether it holds at least one complete character.
    pub fn has_text(&self) -> bool {
        self.head.len() > unfinished_character(&self.head)
    }

    /// Whether the middle of the output has been left out.
    pub fn is_cut(&self) -> bool {
        self.skipped > 0
    }

    pub fn text(&self) -> String {
        let tail = Vec::from(self.tail.clone());
        if !self.is_cut() {
            return readable(&[&self.head[..], &tail].concat());
        }
        let head = &self.head[..self.head.len() - unfinished_character(&self.head)];
        let tail = &tail[tail.iter().take(3).take_while(|byte| is_continuation(**byte)).count()..];
        format!("{}\n[… {} bytes left out …]\n{}", readable(head), self.skipped, readable(tail))
    }

    /// Returns the text and empties the buffer, except for a final incomplete character.
    pub fn take_text(&mut self) -> String {
        let rest = if self.tail.is_empty() {
            self.head.split_off(self.head.len() - unfinished_character(&self.head))
        } else {
            let keep = self.tail.len() - unfinished_character(self.tail.make_contiguous());
            self.tail.split_off(keep).into()
        };
        let text = self.text();
        *self = Self::new(self.half * 2);
        self.push(&rest);
        text
    }
}

fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

fn unfinished_character(bytes: &[u8]) -> usize {
    let started = |length: &usize| {
        str::from_utf8(&bytes[bytes.len() - length..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(started).unwrap_or(0)
}

/// Output as text, without terminal escapes or the lines that a progress bar overwrote.
pub fn readable(bytes: &[u8]) -> String {
    let text = charset::decode_lossy(bytes).replace('\0', "␀");
    // Each line is stripped alone, so that an escape that never ends cannot hide the rest.
    text.split('\n').map(readable_line).collect::<Vec<_>>().join("\n")
}

fn readable_line(line: &str) -> String {
    let last_drawn = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
    strip_str(last_drawn).flat_map(str::chars).filter(|&c| c == '\t' || !c.is_control()).collect()
}
