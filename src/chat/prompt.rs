//! A message from the user.

use std::path::PathBuf;
use std::sync::Arc;

use crate::host::Diagnostic;
use crate::text::display::one_line;
use crate::workspace::Workspace;

const IMAGE_LINE: &str = "[image: ";

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub text: String,
    pub context: Option<EditorContext>,
    pub images: Vec<Attachment>,
    /// The user wrote it in an editor, so the path of an image in it was pasted on purpose.
    pub is_typed: bool,
}

/// An image that came with a message, and has no file.
#[derive(Clone, Debug)]
pub struct Attachment {
    pub name: String,
    pub bytes: Arc<[u8]>,
}

impl Prompt {
    /// As the chat shows it.
    pub(super) fn written(&self) -> String {
        let images =
            self.images.iter().map(|image| format!("\n{IMAGE_LINE}{}]", one_line(&image.name, 80)));
        let text = self.text.clone() + &images.collect::<String>();
        if self.text.is_empty() { text.trim_start().to_owned() } else { text }
    }
}

/// The words of a message that the chat has shown.
pub(super) fn without_attachments(written: &str) -> &str {
    let lines =
        written.rsplit('\n').take_while(|line| line.starts_with(IMAGE_LINE) && line.ends_with(']'));
    &written[..written.len().saturating_sub(lines.map(|line| line.len() + 1).sum())]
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

impl EditorContext {
    /// `src/a.py:3-4`.
    pub fn name(&self, workspace: &Workspace) -> String {
        workspace.display(&self.path)
            + &match self.lines {
                Some((first, last)) if first == last => format!(":{first}"),
                Some((first, last)) => format!(":{first}-{last}"),
                None => String::new(),
            }
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }
}
