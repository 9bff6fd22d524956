//! What a call gives back.

use std::path::PathBuf;

use crate::model::{Content, Image};

#[derive(Clone, Debug, Default)]
pub struct Output {
    /// The result that the model gets.
    pub content: Content,
    /// A few words for the user.
    pub summary: String,
    /// Whether the tool ran but reports a failure, such as a command with a non-zero exit code.
    pub failed: bool,
    pub diff: Option<String>,
    pub path: Option<PathBuf>,
    /// The other files, if the call changed several.
    pub other_paths: Vec<PathBuf>,
    /// The size of the file, for the audit log.
    pub bytes: Option<usize>,
}

impl Output {
    pub fn new(text: impl Into<String>, summary: impl Into<String>) -> Self {
        Self { content: text.into().into(), summary: summary.into(), ..Self::default() }
    }

    pub fn with_images(mut self, images: Vec<Image>) -> Self {
        self.content.images = images;
        self
    }

    /// Adds a line for the model, if there is one.
    pub fn note(&mut self, line: impl Into<Option<String>>) {
        if let Some(line) = line.into() {
            let text = &mut self.content.text;
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(&line);
        }
    }
}
