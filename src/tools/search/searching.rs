//! What Glob and Grep share: where they look, their pages, and what they say was left out.

use std::path::Path;

use anyhow::Result;

use crate::policy::Action;
use crate::text::display::counted;
use crate::tools::framework::context::ToolContext;
use crate::tools::framework::output::Output;
use crate::tools::framework::tool::{PlannedAction, judged_path};
use crate::workspace::search::{Found, Reason, Scope};

const MAX_LIMIT: usize = 1000;
const MAX_OFFSET: usize = 100_000;

/// `shown` is the call as the user sees it.
pub async fn plan_action(
    shown: (&str, Option<&str>),
    folder: Option<&str>,
    context: &ToolContext,
) -> Result<PlannedAction> {
    let target = context.existing(folder.unwrap_or(".")).await?;
    let place = shown.1.map(|name| context.workspace.display(&context.workspace.resolve(name)));
    let place = place.map(|name| format!(" in {name}")).unwrap_or_default();
    Ok(PlannedAction { target: format!("{}{place}", shown.0), action: Action::Read(target) })
}

/// The scope of a search: the given folder, or else every workspace folder.
pub fn scope(
    folder: Option<&str>,
    action: &Action,
    context: &ToolContext,
    content: bool,
) -> Result<Scope> {
    let starts = match folder {
        None => context.workspace.roots(),
        Some(_) => vec![judged_path(action)?.to_owned()],
    };
    context.scope(starts, content)
}

/// The path as the model sees it, with `/` after a folder.
pub fn entry_name(path: &Path, context: &ToolContext) -> String {
    context.workspace.display(path) + if context.workspace.is_folder(path) { "/" } else { "" }
}

/// Which results a call asks for.
#[derive(Clone, Copy)]
pub struct Page {
    offset: usize,
    limit: usize,
}

impl Page {
    pub fn new(offset: Option<usize>, limit: Option<usize>, usual_limit: usize) -> Result<Self> {
        let offset = offset.unwrap_or(0);
        anyhow::ensure!(
            offset <= MAX_OFFSET,
            "`offset` is at most {MAX_OFFSET}; narrow the search"
        );
        // Other agents take 0 for no limit.
        let limit = limit.map_or(usual_limit, |limit| if limit == 0 { MAX_LIMIT } else { limit });
        Ok(Self { offset, limit: limit.min(MAX_LIMIT) })
    }

    /// How many results the search has to find.
    pub fn end(self) -> usize {
        self.offset + self.limit
    }

    /// Renders this page. `results` holds every result from the very first. The page ends early if
    /// the output has no more room, so that nothing is cut from its middle.
    pub fn show<T>(
        self,
        results: Vec<String>,
        noun: &str,
        found: &Found<T>,
        context: &ToolContext,
    ) -> Output {
        let (total, room) = (results.len(), context.output_room * 3 / 4);
        let (mut output, mut count) = (Output::default(), 0);
        for result in results.into_iter().skip(self.offset).take(self.limit) {
            if count > 0 && output.content.text.len() + result.len() > room {
                break;
            }
            output.note(result);
            count += 1;
        }
        let (next, shown) = (self.offset + count, counted(count, noun));
        let is_cut = found.cut || next < total;
        output.note(match count {
            0 if total == 0 => Some("No matches.".to_owned()),
            0 => Some(format!("Nothing at offset {next}: there are {}.", counted(total, noun))),
            _ => is_cut.then(|| {
                format!(
                    "[Stopped at the limit of {shown}; there are more. Go on with offset={next}, \
                     or narrow the pattern or path.]"
                )
            }),
        });
        for (reason, count, paths) in found.left_out.reasons() {
            // Nearly every project has ignored and binary files, so mention those only to explain
            // an empty result.
            if total == 0 || matches!(reason, Reason::Unreadable | Reason::Guarded | Reason::Denied)
            {
                output.note(describe(reason, count, &paths, context));
            }
        }
        Output { summary: if is_cut { format!("first {shown}") } else { shown }, ..output }
    }
}

fn describe(reason: Reason, count: usize, paths: &[&Path], context: &ToolContext) -> String {
    let mut names: Vec<String> = paths.iter().map(|path| entry_name(path, context)).collect();
    names.extend((count > paths.len()).then(|| format!("{} more", count - paths.len())));
    let (names, count) = (names.join(", "), counted(count, "path"));
    match reason {
        Reason::Ignored => format!(
            "[Not searched without no_ignore=true, as .gitignore or the like excludes them: {names}]"
        ),
        Reason::Binary => format!("[Not searched, as binary: {names}]"),
        Reason::Link => format!("[Links are followed only when given as `path`: {names}]"),
        Reason::Special => format!("[Not searched, as pipes or devices: {names}]"),
        Reason::Unreadable => format!("[{count} could not be read: {names}]"),
        Reason::Guarded => {
            format!("[Not searched, since they may hold secrets or a rule asks first: {names}]")
        }
        Reason::Denied => format!("[A deny rule hides {count}.]"),
    }
}
