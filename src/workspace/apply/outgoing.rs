//! Puts an edit into the form in which an editor applies and reports it exactly.

use super::placement::Placement;
use crate::host::Abilities;
use crate::text::edits::{self, Replacement};
use crate::text::endings::{first_lone_cr, has_cr_lines, is_blank, without_final_newline};
use crate::text::shared_text::SharedText;

pub struct Outgoing {
    /// The text whose lines and columns the editor gets.
    pub base: SharedText,
    /// There are none if the text stays as it is.
    pub replacements: Vec<Replacement>,
    abilities: Abilities,
}

impl Outgoing {
    pub fn new(
        before: &SharedText,
        hunks: &[Replacement],
        after: &str,
        abilities: Abilities,
    ) -> Self {
        let involves_blank = before.is_empty() || is_blank(after);
        if !abilities.is_plain_neovim || **before == *after || !involves_blank {
            let mut replacements = edits::tighten(before, hunks);
            edits::keep_before_final_newline(before, &mut replacements);
            return Self { base: before.clone(), replacements, abilities };
        }
        // Neovim's buffer always has a line with a newline, which only a deletion that ends below it
        // removes. A change that leaves one blank line is misreported unless it takes all the text.
        let lines = without_final_newline(before);
        let base = SharedText::from(format!("{lines}\n"));
        let end = if after.is_empty() { base.len() } else { lines.len() };
        let whole = Replacement { range: 0..end, text: without_final_newline(after).to_owned() };
        Self { base, replacements: vec![whole], abilities }
    }

    pub fn placement(&self) -> Placement<'_> {
        Placement::new(&self.base, &self.replacements, self.abilities)
    }

    /// Why the editor would change a lone CR of this edit, if it would.
    pub fn lone_cr_refusal(&self, after: &str) -> Option<&'static str> {
        let adds_lone_cr = || self.replacements.iter().any(|it| first_lone_cr(&it.text).is_some());
        if self.abilities.is_plain_neovim && (has_cr_lines(&self.base) || adds_lone_cr()) {
            return Some("the editor needs bufmate's plugin to edit text with a lone CR");
        }
        (self.abilities.normalizes_endings && first_lone_cr(after).is_some()).then_some(
            "the editor would make a newline of its lone CR, so write that with a command",
        )
    }
}
