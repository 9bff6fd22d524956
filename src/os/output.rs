//! Keeps the head and tail of any amount of output.

use std::collections::VecDeque;

use crate::text::charset::Charset;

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

    /// Whether there is more than the start of one character.
    pub fn has_text(&self) -> bool {
        self.head.len() > unfinished_character(&self.head)
    }

    pub fn text(&self) -> String {
        let tail = Vec::from(self.tail.clone());
        if self.skipped == 0 {
            return readable(&[&self.head[..], &tail].concat());
        }
        let head = &self.head[..self.head.len() - unfinished_character(&self.head)];
        let tail = &tail[tail.iter().take(3).take_while(|byte| is_continuation(**byte)).count()..];
        format!("{}\n[… {} bytes left out …]\n{}", readable(head), self.skipped, readable(tail))
    }

    /// Empties it, apart from a character whose end has yet to come.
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
    let text = Charset::detect(bytes).map_or_else(
        || String::from_utf8_lossy(bytes).into_owned(),
        |charset| charset.decode(bytes),
    );
    let mut plain = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => match chars.next() {
                Some('[') => drop(chars.find(|c| ('@'..='~').contains(c))),
                Some(']') => drop(chars.find(|c| matches!(c, '\x07' | '\\' | '\n'))),
                _ => {}
            },
            '\r' if chars.peek().is_some_and(|next| *next != '\n') => {
                plain.truncate(plain.rfind('\n').map_or(0, |at| at + 1))
            }
            '\n' | '\t' => plain.push(c),
            '\0' => plain.push('␀'),
            _ if c.is_control() => {}
            _ => plain.push(c),
        }
    }
    plain
}
