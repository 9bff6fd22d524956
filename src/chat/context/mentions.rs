//! The files that a message names with `@`.

use crate::config::{dirs, languages};
use crate::host::Level;
use crate::os::paths;
use crate::permissions::Caller;
use crate::policy::Target;
use crate::text::display::{clip, one_line};
use crate::tools::{ToolContext, image};

pub const MAX_IMAGES: usize = 8;
const DATA_EXTENSIONS: [&str; 14] = [
    "md", "txt", "json", "toml", "yaml", "yml", "html", "css", "csv", "log", "sh", "sql", "png",
    "pdf",
];
const MAX_MENTIONS: usize = 20;
const MAX_MENTION_SIGNS: usize = 200;

#[derive(PartialEq)]
pub struct Mention {
    pub name: String,
    /// The first and last line, from 1.
    pub lines: Option<(usize, usize)>,
}

#[derive(Default)]
pub struct Mentions {
    pub files: Vec<Mention>,
    /// About what looks like a mention, and is left out.
    pub warnings: Vec<String>,
}

impl std::fmt::Display for Mention {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.lines {
            Some((first, last)) => write!(f, "{}:{first}-{last}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// The `@path` and `@"a path"` words of `text`.
pub fn find(text: &str, caller: &Caller) -> Mentions {
    let (workspace, mut warnings) = (caller.workspace(), Vec::new());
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
            caller.target(name).is_ok_and(|target| {
                workspace.exists(&target.real) && !workspace.is_folder(&target.real)
            })
        };
        let mention = ends.rev().map(|end| &written[..end]).find(is_file).map(|name| {
            let after = rest.trim_start_matches('"').get(name.len()..).unwrap_or_default();
            Mention { name: name.to_owned(), lines: line_range(after) }
        });
        let is_in_code = text[..at].matches('`').count() % 2 == 1;
        if mention.is_none() && !is_in_code {
            warnings.extend(why_not_attached(&written, caller));
        }
        names.extend(mention.filter(|mention| !names.contains(mention)));
    }
    if names.len() > MAX_MENTIONS {
        names.truncate(MAX_MENTIONS);
        warnings.push(format!("Only the first {MAX_MENTIONS} mentioned files were attached."));
    } else if starts.next().is_some() {
        warnings
            .push(format!("Only the first {MAX_MENTION_SIGNS} `@` signs were read as mentions."));
    }
    warnings.truncate(MAX_MENTIONS);
    Mentions { files: names, warnings }
}

/// `None` for a word that is not meant as a path, such as a decorator, a package or a person.
fn why_not_attached(word: &str, caller: &Caller) -> Option<String> {
    let name = word.split([':', '#']).next()?.trim_end_matches(['.', ',', ';', '?', '!', ')']);
    let is_folder =
        |name: &str| caller.target(name).is_ok_and(|it| caller.workspace().is_folder(&it.real));
    let has_extension = name
        .rsplit_once('.')
        .is_some_and(|(_, end)| languages::of(end).is_some() || DATA_EXTENSIONS.contains(&end));
    let why = match () {
        () if is_folder(name) => "it is a folder",
        () if has_extension
            || name.rsplit_once('/').is_some_and(|(folder, _)| is_folder(folder)) =>
        {
            "there is no such file"
        }
        () => return None,
    };
    Some(format!("@{} was not attached: {why}.", one_line(name, 160)))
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
