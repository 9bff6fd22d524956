//! Writes JSON the way that a file already does.

use serde_json::Value;

#[derive(Clone)]
pub struct Layout {
    /// The line ending, which is empty if the whole file is on one line.
    ending: &'static str,
    indent: String,
}

impl Layout {
    pub fn of(text: &str) -> Self {
        let before_first_key =
            text.split_once('{').and_then(|(_, rest)| rest.split('"').next()).unwrap_or_default();
        match before_first_key.rsplit_once('\n') {
            Some((line, indent)) => Self {
                ending: if line.ends_with('\r') { "\r\n" } else { "\n" },
                indent: indent.to_owned(),
            },
            None => Self { ending: "", indent: String::new() },
        }
    }

    pub fn line_break(&self, depth: usize) -> String {
        format!("{}{}", self.ending, self.indent.repeat(depth))
    }

    /// Formats a value that starts on a line that is indented `depth` levels.
    pub fn format(&self, value: &Value, depth: usize) -> String {
        if self.ending.is_empty() {
            return value.to_string();
        }
        let mut text = String::new();
        for line in format!("{value:#}").lines() {
            let content = line.trim_start_matches(' ');
            if !text.is_empty() {
                text += &self.line_break(depth + (line.len() - content.len()) / 2);
            }
            text += content;
        }
        text
    }
}
