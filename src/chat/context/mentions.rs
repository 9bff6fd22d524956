//! The files that a message names with `@`.

use crate::config::dirs;
use crate::host::Level;
use crate::os::paths;
use crate::policy::Target;
use crate::text::display::clip;
use crate::tools::{ToolContext, image};

pub const MAX_IMAGES: usize = 8;
const MAX_MENTIONS: usize = 20;
const MAX_MENTION_SIGNS: usize = 200;

#[derive(PartialEq)]
pub struct Mention {
    pub name: String,
    /// The first and last line, from 1.
    pub lines: Option<(usize, usize)>,
}

/// The `@path` and `@"a path"` words of `text` that name a file.
pub fn find(text: &str, context: &ToolContext) -> Vec<Mention> {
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
            context.caller.target(name).is_ok_and(|target| {
                context.workspace.exists(&target.real) && !context.workspace.is_folder(&target.real)
            })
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

/// The images whose whole paths stand in `text`, as terminals and file managers paste them.
pub fn images(text: &str, context: &ToolContext) -> impl Iterator<Item = Target> + use<> {
    let starts_path = |at: &usize| {
        let is_word_start =
            text[..*at].chars().next_back().is_none_or(|c| c.is_whitespace() || "'\"(".contains(c));
        is_word_start
            && !text[..*at].ends_with("@\"")
            && ["/", "~/", "file://"].iter().any(|start| text[*at..].starts_with(start))
    };
    let image_at = |at: usize| {
        let line = clip(text[at..].lines().next().unwrap_or_default(), 1024);
        // A name may hold spaces, so each possible end is tried.
        let ends = line.match_indices('.').filter_map(|(dot, _)| {
            let extension = line[dot + 1..].split(|c: char| !c.is_ascii_alphanumeric()).next()?;
            image::EXTENSIONS
                .contains(&&*extension.to_lowercase())
                .then_some(dot + 1 + extension.len())
        });
        let spellings = ends.flat_map(|end| {
            let written = &line[..end];
            let from_uri = url::Url::parse(written).ok().and_then(|uri| uri.to_file_path().ok());
            from_uri.into_iter().chain(
                [written.to_owned(), written.replace('\\', "")]
                    .map(|name| dirs::expand_home(&name)),
            )
        });
        let named = spellings.into_iter().find(|path| path.is_absolute() && path.is_file())?;
        Some(Target { real: paths::real(&named), named })
    };
    let starts = text.char_indices().map(|(at, _)| at).filter(starts_path).take(MAX_MENTION_SIGNS);
    let mut found: Vec<Target> = starts.filter_map(image_at).collect();
    found.dedup_by(|a, b| a.real == b.real);
    if found.len() > MAX_IMAGES {
        context
            .caller
            .notice(Level::Warning, format!("Only the first {MAX_IMAGES} images were attached."));
    }
    found.into_iter().take(MAX_IMAGES)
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
