//! Turns a model's reply into the lines that replace a passage. All text here has `\n` endings.

use anyhow::{Context, Result, bail, ensure};

use super::display::one_line;

pub const OPEN: &str = "<new>";
pub const CLOSE: &str = "</new>";
const FENCE: &str = "```";
/// Phrases that a model writes in place of code that it has left out.
const ELISIONS: &[&str] = &["rest of", "remaining", "unchanged", "existing code", "same as before"];
/// Openings that show that the model is talking to the user, and not writing the new text.
const CHAT_OPENINGS: &[&str] = &[
    "I ",
    "I'",
    "I’",
    "Sure",
    "Sorry",
    "Here is",
    "Here's",
    "Certainly",
    "Unfortunately",
    "Could you",
];
/// If a reply holds this many of the neighbouring lines, it has repeated them, even if their
/// indentation differs.
const ECHO_LINES: usize = 2;

/// The lines to replace, and those around them.
pub struct Passage<'a> {
    pub before: &'a str,
    pub text: &'a str,
    pub after: &'a str,
    /// The file is Markdown, so a fence or a question can be a part of it.
    pub is_markdown: bool,
}

impl Passage<'_> {
    /// Extracts the new text from a reply, and fails if the reply is not clearly all of it. With
    /// `keeps_level`, the text is shifted to the passage's indentation.
    pub fn replacement(&self, reply: &str, keeps_level: bool) -> Result<String> {
        let reply = &self.normalize(reply)?;
        let mut lines = self.unwrapped(reply)?;
        let is_blank = |line: &&str| line.trim().is_empty();
        lines.drain(..lines.iter().take_while(|line| is_blank(line)).count());
        lines.truncate(lines.len() - lines.iter().rev().take_while(|line| is_blank(line)).count());
        if lines.is_empty() {
            ensure!(reply.contains(CLOSE), "the model's reply was empty");
            return Ok(String::new());
        }
        let elides = |line: &&&str| {
            let has_dots = line.contains("...") || line.contains('…');
            has_dots
                && ELISIONS.iter().any(|words| line.to_lowercase().contains(words))
                && !self.text.contains(line.trim())
        };
        if let Some(line) = lines.iter().find(elides) {
            bail!("the model left part of it out (`{}`)", line.trim());
        }
        self.drop_echoes(&mut lines);
        let lines = if keeps_level {
            self.indented(&lines)
        } else {
            lines.iter().map(|line| (*line).to_owned()).collect()
        };
        // Keep the blank lines at the edges of the selection, which separate it from its
        // neighbours.
        let start = self.text.len() - self.text.trim_start_matches('\n').len();
        let end = self.text.trim_end_matches('\n').len().max(start);
        let (lead, tail) = if self.text.trim().is_empty() {
            ("", self.text)
        } else {
            (&self.text[..start], &self.text[end..])
        };
        Ok(format!("{lead}{}{tail}", lines.join("\n")))
    }

    /// Removes the model's thinking, and turns other wrappers into the tags that it was asked for.
    fn normalize(&self, reply: &str) -> Result<String> {
        let thought =
            reply.trim_start().strip_prefix("<think>").filter(|_| !self.text.contains("<think>"));
        let reply = match thought {
            Some(rest) => rest.split_once("</think>").context("the model's reply was cut short")?.1,
            None => reply,
        };
        let bare = reply.trim();
        let inside = |open: &str, close: &str| {
            bare.strip_prefix(open)?.strip_suffix(close).filter(|_| !self.text.contains(open))
        };
        let quoted = inside("`", "`").filter(|code| !code.contains('`'));
        if let Some(inner) = inside("<passage>", "</passage>").or(quoted) {
            return Ok(format!("{OPEN}{inner}{CLOSE}"));
        }
        let is_new = |part: &str| reply.contains(part) && !self.text.contains(part);
        ensure!(
            !is_new("```diff") || self.text.starts_with(['+', '-', '@']),
            "the model sent a diff"
        );
        let talks =
            |text: &str| CHAT_OPENINGS.iter().any(|start| text.trim_start().starts_with(start));
        let is_marked = reply.contains(OPEN) || reply.contains(FENCE);
        let asks = |text: &str| {
            let last_sentence =
                text.trim().rsplit(['\n', '.']).next().unwrap_or_default().trim_start();
            last_sentence.ends_with('?')
                && last_sentence.starts_with(char::is_uppercase)
                && last_sentence.contains(' ')
        };
        let said = inside(OPEN, CLOSE).filter(|_| !self.is_markdown).unwrap_or(bare);
        let is_question =
            asks(said) && !said.contains(OPEN) && !said.contains(FENCE) && !self.text.contains('?');
        ensure!(
            !is_question && (is_marked || !talks(bare) || talks(self.text)),
            "the model answered “{}”",
            one_line(said.trim(), 600)
        );
        Ok(reply.to_owned())
    }

    fn unwrapped<'r>(&self, reply: &'r str) -> Result<Vec<&'r str>> {
        let is_tagged = reply.contains(OPEN)
            && (!self.text.contains(OPEN) || reply.trim_start().starts_with(OPEN));
        let inner = match reply.split_once(OPEN).filter(|_| is_tagged) {
            Some((_, rest)) => match rest.rsplit_once(CLOSE) {
                Some((inner, _)) => inner,
                None => bail!("the model's reply was cut short"),
            },
            None => reply,
        };
        let lines: Vec<&str> = inner.lines().collect();
        let is_fence = |line: &str| line.trim_start().starts_with(FENCE);
        let fences: Vec<usize> = (0..lines.len()).filter(|at| is_fence(lines[*at])).collect();
        let own = self.text.lines().filter(|line| is_fence(line)).count();
        let is_bare = |lines: &[&str]| lines.iter().all(|line| line.trim().is_empty());
        match fences[..] {
            [] => Ok(lines),
            _ if fences.len() % 2 != own % 2 => bail!("the model's reply was cut short"),
            [first, .., last] if fences.len() == own + 2 => {
                let names_markdown =
                    ["md", "markdown"].contains(&lines[first].trim().trim_start_matches('`'));
                let is_content = is_tagged && self.is_markdown && !names_markdown;
                let is_wrapper =
                    !is_content && is_bare(&lines[..first]) && is_bare(&lines[last + 1..]);
                // Between the tags, a block with text around it is part of the new text.
                Ok(if is_wrapper || !is_tagged && own == 0 {
                    lines[first + 1..last].to_vec()
                } else {
                    lines
                })
            }
            _ if is_tagged || own > 0 => Ok(lines),
            _ => bail!("the model's reply holds several blocks of code"),
        }
    }

    /// Removes any lines around the passage that the model has repeated, which would otherwise
    /// appear twice.
    fn drop_echoes(&self, lines: &mut Vec<&str>) {
        let is_echo = |echo: &[&str], own: &[&str]| {
            let worded = echo.iter().filter(|line| line.contains(char::is_alphanumeric));
            let telling = worded.filter(|line| !self.text.contains(line.trim())).count();
            let is_alike =
                echo.iter().map(|line| line.trim()).eq(own.iter().map(|line| line.trim()));
            is_alike && telling >= if echo == own { 1 } else { ECHO_LINES }
        };
        let before: Vec<&str> = self.before.lines().collect();
        let mut counts = (1..lines.len().min(before.len() + 1)).rev();
        let count = counts.find(|&count| is_echo(&lines[..count], &before[before.len() - count..]));
        lines.drain(..count.unwrap_or(0));
        let after: Vec<&str> = self.after.lines().collect();
        let mut counts = (1..lines.len().min(after.len() + 1)).rev();
        let count = counts.find(|&count| is_echo(&lines[lines.len() - count..], &after[..count]));
        lines.truncate(lines.len() - count.unwrap_or(0));
    }

    fn indented(&self, lines: &[&str]) -> Vec<String> {
        let old: Vec<&str> = self.text.lines().filter(|line| !line.trim().is_empty()).collect();
        let mut lines = self.match_indent_style(lines);
        let Some(first) = old.first().map(|line| indentation(line)) else { return lines };
        let level = old
            .iter()
            .map(|line| indentation(line))
            .min_by_key(|level| level.len())
            .unwrap_or_default();
        // A reply that was trimmed has lost only its first line's indentation.
        if let [head, rest @ ..] = &lines[..]
            && indentation(head).is_empty()
            && let Some(next) = rest.iter().find(|line| !line.trim().is_empty())
            && indentation(next).len()
                >= first.len() + usize::from(head.trim_end().ends_with([':', '{', '(', '[']))
            && min_indentation(rest) >= level.len()
        {
            lines[0].insert_str(0, first);
        }
        let given = min_indentation(&lines);
        // A model that loses the indentation goes to the margin. One that changes nothing else, or
        // goes out to the level of an enclosing line, means it.
        let is_only_change = lines
            .iter()
            .map(|it| it.trim())
            .filter(|it| !it.is_empty())
            .eq(old.iter().map(|it| it.trim()));
        let is_enclosing = (1..level.len()).contains(&given)
            && self.before.lines().any(|line| indentation(line).len() == given);
        if given == level.len() || indentation(&lines[0]) == first || is_only_change || is_enclosing
        {
            return lines;
        }
        let shift = |line: &String| {
            if line.trim().is_empty() {
                String::new()
            } else {
                format!("{level}{}", &line[given..])
            }
        };
        lines.iter().map(shift).collect()
    }

    /// Converts the indentation to tabs or spaces, whichever the file uses.
    fn match_indent_style(&self, lines: &[&str]) -> Vec<String> {
        let nearby =
            || self.text.lines().chain(self.before.lines().rev()).chain(self.after.lines());
        let (own, given) = (indent_unit(nearby()), indent_unit(lines.iter().copied()));
        let convert = |line: &&str| match (own, given) {
            (Some(own), Some(given)) if own.starts_with('\t') != given.starts_with('\t') => {
                let rest = line.trim_start_matches(given);
                own.repeat((line.len() - rest.len()) / given.len()) + rest
            }
            _ => (*line).to_owned(),
        };
        lines.iter().map(convert).collect()
    }
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn min_indentation(lines: &[String]) -> usize {
    let filled = lines.iter().filter(|line| !line.trim().is_empty());
    filled.map(|line| indentation(line).len()).min().unwrap_or(0)
}

/// One level of indentation, of the kind that the first indented line has.
fn indent_unit<'a>(lines: impl Iterator<Item = &'a str>) -> Option<&'static str> {
    let filled = lines.filter(|line| !line.trim().is_empty()).map(indentation);
    let levels: Vec<&str> = filled.filter(|level| !["", " "].contains(level)).collect();
    Some(match levels.first()? {
        first if first.starts_with('\t') => "\t",
        _ if levels.iter().any(|level| level.len() % 4 == 2) => "  ",
        _ => "    ",
    })
}
