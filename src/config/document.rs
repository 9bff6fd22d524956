//! A Markdown file with optional front matter: a custom command, a skill, a sub-agent or a rule.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::text::display::one_line;

pub struct Document {
    /// The top-level text fields, with lower-case names.
    pub fields: BTreeMap<String, String>,
    pub body: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let text = super::read_text(path)?
            .with_context(|| format!("{} does not exist", path.display()))?;
        let mut lines = text.lines().enumerate().skip_while(|(_, line)| line.trim().is_empty());
        let Some((opening, _)) = lines.next().filter(|(_, line)| line.trim_end() == "---") else {
            return Ok(Self { fields: BTreeMap::new(), body: text.trim().to_owned() });
        };
        // This is not a YAML parser, because people write descriptions that strict YAML refuses,
        // such as ones with a colon.
        let mut fields: Vec<(String, String)> = Vec::new();
        let mut margin = None;
        while let Some((at, line)) = lines.next() {
            if !line.trim().is_empty() {
                margin.get_or_insert(&line[..line.len() - line.trim_start().len()]);
            }
            let line = line.strip_prefix(margin.unwrap_or_default()).unwrap_or(line);
            match (line.split_once(':'), fields.last_mut()) {
                _ if line.trim_end() == "---" => {
                    let body = lines
                        .map(|(_, line)| line)
                        .collect::<Vec<_>>()
                        .join("\n")
                        .trim()
                        .to_owned();
                    return Ok(Self {
                        fields: fields
                            .into_iter()
                            .map(|(name, value)| (name, unquote(&value)))
                            .collect(),
                        body,
                    });
                }
                _ if line.trim().is_empty() || line.starts_with('#') => {}
                (_, Some((_, value))) if line.starts_with([' ', '\t', '-']) => {
                    value.extend([" ", line.trim()])
                }
                (Some((name, value)), _) => {
                    let opens_block =
                        value.trim().starts_with(['>', '|']) && value.trim().len() <= 2;
                    fields.push((
                        name.trim().to_lowercase(),
                        if opens_block { String::new() } else { value.to_owned() },
                    ));
                }
                (None, _) => {
                    bail!("{}:{}: expected `name: value` or `---`", path.display(), at + 1)
                }
            }
        }
        bail!("{}:{}: the front matter has no closing `---`", path.display(), opening + 1)
    }

    /// The items of a field, in any of the ways that people write a list. Brackets keep an item whole.
    pub fn list(&self, field: &str) -> Vec<String> {
        let mut depth = 0;
        let ends_item = |c: char| {
            depth += i32::from("{(".contains(c)) - i32::from("})".contains(c));
            depth <= 0 && (c.is_whitespace() || c == ',')
        };
        let items = self.fields.get(field).map_or("", String::as_str).split(ends_item);
        let items = items.map(|item| item.trim_matches(['[', ']', ',', '"', '\'']));
        items.filter(|item| !["", "-"].contains(item)).map(str::to_owned).collect()
    }

    pub fn description(&self) -> String {
        one_line(self.fields.get("description").unwrap_or(&self.body), 1024)
    }
}

fn unquote(value: &str) -> String {
    // In a sentence, `#` is more likely to start a number than a comment.
    let is_whole = |before: &&str| !before.contains(' ') || before.ends_with([']', '"', '\'']);
    let before_comment = value.trim().split_once(" #").map(|(before, _)| before.trim_end());
    let value = before_comment.filter(is_whole).unwrap_or(value.trim());
    let inside =
        ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    inside.unwrap_or(value).to_owned()
}
