//! A message from the user.

use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::commands::findings;
use crate::host::{Diagnostic, Level};
use crate::permissions::Caller;
use crate::text::display::{fenced, head_and_tail, one_line};
use crate::tools::ToolContext;
use crate::workspace::Workspace;

const MAX_SELECTION_BYTES: usize = 32_000;
const IMAGE_LINE: &str = "[image: ";

/// Transcripts hold these, so that a message can be sent again as it was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Prompt {
    /// It is set when the message is stored.
    pub id: Option<u32>,
    pub text: String,
    pub context: Option<EditorContext>,
    pub images: Vec<Attachment>,
    /// Whether the user typed the text in an editor. Only then is an image path in it taken as an
    /// attachment.
    pub is_typed: bool,
}

/// An image that came with a message, and has no file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    /// In base64.
    pub data: Arc<str>,
}

impl Prompt {
    /// The message as the chat shows it: its text, and a line for each image.
    pub fn written(&self) -> String {
        let images =
            self.images.iter().map(|image| format!("\n{IMAGE_LINE}{}]", one_line(&image.name, 80)));
        let text = self.text.clone() + &images.collect::<String>();
        if self.text.is_empty() { text.trim_start().to_owned() } else { text }
    }
}

/// Removes the lines that `Prompt::written` adds for images.
pub fn without_attachments(written: &str) -> &str {
    let lines =
        written.rsplit('\n').take_while(|line| line.starts_with(IMAGE_LINE) && line.ends_with(']'));
    &written[..written.len().saturating_sub(lines.map(|line| line.len() + 1).sum())]
}

/// Where the user is in the editor.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EditorContext {
    pub path: PathBuf,
    /// The first and last line of the selection or cursor, from 1.
    pub lines: Option<(usize, usize)>,
    pub selected: String,
    pub diagnostics: Vec<Diagnostic>,
}

impl EditorContext {
    /// Whether the rules let the model see it. The user is told of a selection that is held back.
    pub fn may_be_sent(&self, caller: &Caller) -> bool {
        let is_allowed = caller.rules().policy.may_show(&self.path, true);
        if !is_allowed && !self.selected.is_empty() {
            let name = caller.workspace().display(&self.path);
            caller.notice(
                Level::Warning,
                format!("The selection was not sent: {name} is denied, or may hold secrets."),
            );
        }
        is_allowed
    }

    /// Describes the position and selection for the model. Returns `None` if the rules hide the file.
    pub fn describe(&self, context: &ToolContext) -> Option<String> {
        let name =
            self.may_be_sent(&context.caller).then(|| context.workspace.display(&self.path))?;
        let mut text = match self.lines {
            Some((first, last)) if !self.selected.is_empty() => {
                let selected =
                    head_and_tail(&self.selected, MAX_SELECTION_BYTES.min(context.output_room));
                let how = match first == last {
                    true => format!("points at line {first}"),
                    false => format!("has selected lines {first}-{last}"),
                };
                format!("The user {how} of {name}:\n{}", fenced("", &selected))
            }
            Some((line, _)) => format!("The user is at line {line} of {name}.\n"),
            None => format!("The user has {name} open.\n"),
        };
        if !self.diagnostics.is_empty() {
            let listed = findings::list(&context.workspace, self.diagnostics.iter().collect());
            let _ = writeln!(text, "Diagnostics there:\n{listed}");
        }
        Some(format!("<editor>\n{text}</editor>"))
    }

    /// The file and its lines, such as `src/a.py:3-4`.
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
