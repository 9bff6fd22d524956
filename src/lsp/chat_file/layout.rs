//! The chat file's two parts: the user's prompt above a divider, and ours below it.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

const DIVIDER_START: &str = "<!-- bufmate:";
pub const DIVIDER: &str = "<!-- bufmate: write above -->";

/// Splits the file into the user's part and ours. If the divider has been deleted, all of it is
/// returned as the user's.
pub fn split(text: &str) -> (&str, &str) {
    let at = text.match_indices(DIVIDER_START).map(|(at, _)| at).next();
    text.split_at(at.unwrap_or(text.len()))
}

/// Remembers the lines that we drew, to tell them from the user's wherever they are, so that
/// redrawing loses no typing.
#[derive(Default)]
pub struct DrawnLines {
    lines: HashSet<u64>,
    /// Each whole text that we drew.
    drawings: HashSet<u64>,
    hasher: RandomState,
}

impl DrawnLines {
    pub fn remember(&mut self, ours: &str) {
        self.drawings.insert(self.hash_of_drawing(ours));
        self.lines.extend(ours.lines().map(|line| self.hasher.hash_one(line.trim_end())));
    }

    /// Whether the user has changed or deleted any line of our part. Each edit is told of once.
    pub fn take_edit(&mut self, text: &str) -> bool {
        self.drawings.insert(self.hash_of_drawing(split(text).1))
    }

    fn hash_of_drawing(&self, ours: &str) -> u64 {
        self.hasher
            .hash_one(Vec::from_iter(ours.lines().map(str::trim_end).filter(|it| !it.is_empty())))
    }

    /// Ignores trailing whitespace, which an editor may trim when it saves.
    fn is_ours(&self, line: &str) -> bool {
        line.trim().is_empty() || self.lines.contains(&self.hasher.hash_one(line.trim_end()))
    }

    /// What the user has written: above the divider, and anything that they added below it.
    pub fn prompt(&self, text: &str) -> String {
        let (mut above, mut below) = split(text);
        if below.is_empty() {
            let own = above
                .split_inclusive('\n')
                .take_while(|line| line.trim().is_empty() || !self.is_ours(line))
                .map(str::len)
                .sum();
            (above, below) = text.split_at(own);
        }
        let strays: String = below
            .lines()
            .filter(|line| !self.is_ours(line))
            .map(|line| line.replace(DIVIDER, "").replace(DIVIDER_START, "") + "\n")
            .collect();
        let newline = if above.is_empty() || above.ends_with('\n') { "" } else { "\n" };
        format!("{above}{newline}{strays}")
    }

    /// The whole file, with `body` below the divider and `sent` taken out of the prompt.
    pub fn redraw(&mut self, text: &str, sent: Option<&str>, body: &str) -> String {
        let mut prompt = self.prompt(text);
        if let Some(rest) = sent.and_then(|sent| prompt.trim_start().strip_prefix(sent)) {
            prompt = rest.trim_start().to_owned();
        }
        if prompt.is_empty() {
            prompt.push_str("\n\n");
        }
        let ours = format!("{DIVIDER}\n\n{}\n", body.trim_end());
        self.remember(&ours);
        prompt + &ours
    }
}
