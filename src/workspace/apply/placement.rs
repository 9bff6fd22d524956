//! What an editor makes of edits at given lines and columns, also in a text that lacks those places.

use ropey::Rope;

use crate::host::Abilities;
use crate::text::edits::Replacement;
use crate::text::endings::newline_of;
use crate::text::position::{self, Position};

#[derive(Clone, Copy)]
struct PlacedEdit<'a> {
    start: Position,
    end: Position,
    text: &'a str,
}

/// Edits as an editor gets them.
pub struct Placement<'a> {
    /// Last first, so that none moves the place of the next.
    edits: Vec<PlacedEdit<'a>>,
    abilities: Abilities,
}

impl<'a> Placement<'a> {
    pub fn new(base: &str, sent: &'a [Replacement], abilities: Abilities) -> Self {
        let lines = abilities.counting.lines_of(&Rope::from_str(base));
        let at = |byte| position::from_byte(&lines, byte, abilities.counting.unit);
        let place = |edit: &'a Replacement| PlacedEdit {
            start: at(edit.range.start),
            end: at(edit.range.end),
            text: &edit.text,
        };
        Self { edits: sent.iter().rev().map(place).collect(), abilities }
    }

    pub fn each_alone(&self) -> impl Iterator<Item = Self> {
        self.edits.iter().map(|edit| Self { edits: vec![*edit], abilities: self.abilities })
    }

    /// The texts that a buffer goes through while the edits land on `text`, one or more for each.
    pub fn stages(&self, text: &Rope) -> Vec<Rope> {
        if self.abilities.is_plain_neovim {
            return self.stages_in_neovim(text);
        }
        let mut text = text.clone();
        let land = |edit: &PlacedEdit| {
            self.replace(&mut text, edit);
            text.clone()
        };
        self.edits.iter().map(land).collect()
    }

    /// Follows Neovim's `apply_text_edits`.
    fn stages_in_neovim(&self, text: &Rope) -> Vec<Rope> {
        let newline = newline_of(&text.line(0).to_string());
        let mut lines = if text.len_bytes() == 0 { newline.into() } else { text.clone() };
        let final_newline = split_final_newline(&mut lines, newline);
        let shown = |lines: &Rope| {
            let mut text = lines.clone();
            text.append(final_newline.clone());
            text
        };
        let (mut stages, mut reaches_end) = (Vec::new(), false);
        for mut edit in self.edits.iter().copied() {
            if edit.start.line >= lines.len_lines() {
                lines.insert(lines.len_chars(), &format!("{newline}{}", edit.text));
            } else {
                match lines.get_line(edit.end.line).map(String::from) {
                    None => reaches_end = true,
                    // An end beyond its line is taken to include that line's newline.
                    Some(line) if edit.end.column > line.trim_end_matches(newline).len() => {
                        edit.text = edit.text.strip_suffix(newline).unwrap_or(edit.text);
                    }
                    Some(_) => {}
                }
                self.replace(&mut lines, &edit);
            }
            stages.push(shown(&lines));
        }
        // After an edit that ran past the last line, a blank last line is removed.
        if reaches_end && split_final_newline(&mut lines, newline).len_chars() > 0 {
            stages.push(shown(&lines));
        }
        stages
    }

    fn replace(&self, text: &mut Rope, edit: &PlacedEdit) {
        let counting = self.abilities.counting;
        let lines = counting.lines_of(text);
        let [start, end] =
            [edit.start, edit.end].map(|at| position::to_char(&lines, at, counting.unit));
        text.remove(start..end);
        text.insert(start, edit.text);
    }
}

/// Takes the final newline off `text`. The result is empty if it has none.
fn split_final_newline(text: &mut Rope, newline: &str) -> Rope {
    let start = text.len_chars().saturating_sub(newline.len());
    if text.slice(start..) == newline { text.split_off(start) } else { Rope::new() }
}
