//! A change to one file, and what became of it.

use std::path::PathBuf;

use crate::text::diff;
use crate::text::edits::{self, Replacement};
use crate::text::endings::{self, same_content};

#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    /// The text that the hunks refer to; `None` creates the file.
    pub base: Option<String>,
    /// Whole lines, ordered and disjoint.
    pub hunks: Vec<Replacement>,
}

impl Change {
    /// The change that makes the file read as `target`, keeping its line endings.
    pub fn towards(path: PathBuf, base: Option<String>, target: &str) -> Self {
        let hunks = match &base {
            Some(base) if !base.is_empty() => endings::edits_towards(base, target),
            _ => diff::lines("", target),
        };
        Self { path, base, hunks }
    }

    pub fn before(&self) -> &str {
        self.base.as_deref().unwrap_or_default()
    }

    pub fn after(&self) -> String {
        edits::apply(self.before(), &self.hunks)
    }

    /// Its hunks against the text that the file has now.
    pub(super) fn fit(&self, now: &str) -> Option<Vec<Replacement>> {
        match &self.base {
            Some(base) if base == now => Some(self.hunks.clone()),
            Some(base) if !same_content(base, now) => edits::rebase(&self.hunks, base, now),
            // Neovim shows an empty file as one blank line.
            _ => same_content(self.before(), now)
                .then(|| Self::towards(PathBuf::new(), Some(now.into()), &self.after()).hunks),
        }
    }
}

#[derive(Debug)]
pub enum Landed {
    /// The difference between the two texts is the agent's alone.
    Applied {
        before: String,
        after: String,
    },
    Partly {
        before: String,
        after: String,
    },
    /// The user said no in the editor's prompt.
    Declined,
    Refused(String),
    /// Someone changed the same lines first. Nothing was changed.
    Conflict,
    Unverified(String),
}

impl Landed {
    pub fn describe(&self) -> String {
        match self {
            Landed::Applied { .. } => "it landed".to_owned(),
            Landed::Partly { .. } => "only part of it landed".to_owned(),
            Landed::Declined => "it was declined".to_owned(),
            Landed::Conflict => "the same lines were changed meanwhile".to_owned(),
            Landed::Refused(reason) | Landed::Unverified(reason) => reason.clone(),
        }
    }
}
