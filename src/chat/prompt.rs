//! A message from the user.

use std::path::PathBuf;

use crate::host::Diagnostic;

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub text: String,
    pub context: Option<EditorContext>,
}

/// Where the user is in the editor.
#[derive(Clone, Debug, Default)]
pub struct EditorContext {
    pub path: PathBuf,
    /// The first and last line of the selection or cursor, from 1.
    pub lines: Option<(usize, usize)>,
    pub selected: String,
    pub diagnostics: Vec<Diagnostic>,
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), context: None }
    }
}
