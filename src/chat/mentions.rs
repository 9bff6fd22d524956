//! The files that a message names with `@`.

use crate::host::Level;
use crate::text::display::clip;
use crate::tools::ToolContext;

const MAX_MENTIONS: usize = 20;
const MAX_MENTION_SIGNS: usize = 200;

#[derive(PartialEq)]
pub(super) struct Mention {
    pub name: String,
    /// The first and last line, from 1.
    pub lines: Option<(usize, usize)>,
}

/// The `@path` and `@"a path"` words of `text` that name a file.
pub(super) fn find(text: &str, context: &ToolContext) -> Vec<Mention> {
    let mut starts = text
        .match_indices('@')
        .filter(|(at, _)| !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric()));
    let mut names = Vec::new();
    for (at, _) in starts.by_ref().take(MAX_MENTION_SIGNS) {
        let rest = &text[at + 1..];
        let written = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => rest.split(char::is_whitespace).next(),
        };
        let written = clip(written.unwrap_or_default(), 1024);
        // Punctuation may follow the name, and in Chinese so may the next word.
        let ends = written
            .char_indices()
            .filter(|(_, c)| !c.is_ascii_alphanumeric())
            .map(|(at, _)| at)
            .chain([written.len()]);
        let is_file = |name: &&str| {
            context
                .caller
                .target(name)
                .is_ok_and(|target| context.workspace.exists(&target.real) && !target.real.is_dir())
        };
        let mention = ends.rev().map(|end| &written[..end]).find(is_file).map(|name| {
            let after = rest.trim_start_matches('"').get(name.len()..).unwrap_or_default();
            Mention { name: name.to_owned(), lines: line_range(after) }
        });
        names.extend(mention.filter(|mention| !names.contains(mention)));
    }
    if names.len() > MAX_MENTIONS {
        names.truncate(MAX_MENTIONS);
        let text = format!("Only the first {MAX_MENTIONS} mentioned files were attached.");
        context.caller.notice(Level::Warning, text);
    } else if starts.next().is_some() {
        let text = format!("Only the first {MAX_MENTION_SIGNS} `@` signs were read as mentions.");
        context.caller.notice(Level::Warning, text);
    }
    names
}

/// The range that `text` starts with: `#L10-L20`, `#10-20`, `:10-20`, or one such line.
fn line_range(text: &str) -> Option<(usize, usize)> {
    fn number(text: &str) -> Option<(usize, &str)> {
        let text = text.strip_prefix(['L', 'l']).unwrap_or(text);
        let (digits, rest) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        Some((digits.parse().ok()?, rest))
    }
    let (first, rest) = number(text.trim_start_matches('"').strip_prefix(['#', ':'])?)?;
    let last = rest.strip_prefix(['-', '–']).and_then(number).map_or(first, |(last, _)| last);
    Some((first.min(last).max(1), first.max(last).max(1)))
}
