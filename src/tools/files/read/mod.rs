mod folder;
pub mod image;
mod notebook;
pub mod pdf;

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::permissions::Reach;
use crate::policy::Action;
use crate::text::display::counted;
use crate::text::endings::{file_to_lf, has_cr_lines};
use crate::tools::framework::arguments;
use crate::tools::{Output, ToolContext};
use crate::tools::{PlannedAction, Spec, Tool, judged_path};

const MAX_LINES: usize = 2000;
const MAX_LINE_CHARS: usize = 2000;
const MAX_BYTES: usize = 48_000;

pub struct Read;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    /// First line, from 1; negative counts from the end
    offset: Option<i64>,
    /// Number of lines
    limit: Option<usize>,
    /// First column, for very long lines
    column: Option<usize>,
    /// Of a PDF, like "1-5"
    pages: Option<String>,
    #[schemars(extend("unlisted" = true))]
    end_line: Option<usize>,
}

impl Input {
    /// The first of `total` lines or cells to show, from 1, and how many.
    fn span(&self, total: usize) -> Result<(usize, Option<usize>)> {
        let first = match self.offset.unwrap_or(1) {
            back @ ..0 => total.saturating_sub(back.unsigned_abs() as usize) + 1,
            first => (first as usize).max(1),
        };
        ensure!(self.end_line.is_none_or(|end| end >= first), "end_line is before line {first}");
        let up_to_end = self.end_line.map(|end| end + 1 - first);
        Ok((first, self.limit.filter(|limit| *limit > 0).into_iter().chain(up_to_end).min()))
    }

    /// A note that names the given arguments that do not apply to this kind of file.
    fn unused(&self, used: &[&str]) -> Option<String> {
        let given = [
            ("offset", self.offset.is_some()),
            ("limit", self.limit.or(self.end_line).is_some()),
            ("column", self.column.is_some()),
            ("pages", self.pages.as_ref().is_some_and(|pages| !pages.is_empty())),
        ];
        let unused = given.into_iter().filter(|(name, is_given)| *is_given && !used.contains(name));
        let names: Vec<&str> = unused.map(|(name, _)| name).collect();
        (!names.is_empty())
            .then(|| format!("[Ignored for this kind of file: {}.]", names.join(", ")))
    }
}

#[async_trait]
impl Tool for Read {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Read".into(),
            description: "Read a file as numbered lines, with the editor's unsaved changes. Also shows folders, images, PDFs and notebook cells.".into(),
            boundary: "Runs inside the workspace; secrets ask, and so do other paths, except in the sandbox of `auto` mode. Files up to 64 MiB; 2,000 lines or 48 kB a call; 2,000 characters a line. PNG, JPEG, GIF and WebP up to 32 MiB, scaled to 1,568 pixels a side. PDFs up to 64 MiB, 20 pages a call, parsed in a child process with 30 s and 1 GiB. In a notebook, `offset` and `limit` count cells; 4 images a call, and 3 kB of output a cell unless `limit` is 1.",
            failure: "A missing file names the likely one. Pipes, devices and binary files are refused. So are corrupt images, PDFs and notebooks, and scanned or password-protected PDFs, each with its cause.",
            audit: "the file, and its size",
            read_only: true,
        }
    }

    fn translate(&self, input: &mut Map<String, Value>) {
        if let Some(range) = arguments::take(input, "view_range") {
            input.insert("start_line".into(), range.get(0).unwrap_or(&range).clone());
            input.extend(range[1].as_u64().map(|end| ("end_line".into(), end.into())));
        }
    }

    async fn plan_action(&self, input: &Input, context: &ToolContext) -> Result<PlannedAction> {
        let target = context.existing(&input.file_path).await?;
        Ok(PlannedAction {
            target: context.workspace.display(&target.real),
            action: Action::Read(target),
        })
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        read(judged_path(action)?, &input, context).await
    }
}

/// A file as Read shows it: the `lines` from first to last, or else its start. The caller has
/// judged the path.
pub async fn read_file(
    path: &Path,
    lines: Option<(usize, usize)>,
    context: &ToolContext,
) -> Result<Output> {
    let (offset, end_line) = lines.map(|(first, last)| (first as i64, last)).unzip();
    read(path, &Input { offset, end_line, ..Input::default() }, context).await
}

async fn read(path: &Path, input: &Input, context: &ToolContext) -> Result<Output> {
    let name = context.workspace.display(path);
    let missing = || format!("{name} does not exist");
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let room = MAX_BYTES.min(context.output_room * 3 / 4);
    let (mut output, used): (_, &[&str]) = if context.workspace.is_folder(path) {
        let (first, limit) = input.span(context.workspace.entries(path)?.len())?;
        (folder::list(path, first, limit, room, context)?, &["offset", "limit"])
    } else if image::EXTENSIONS.contains(&extension.as_str()) {
        let bytes = context.workspace.read_bytes(path)?.with_context(missing)?;
        let size = bytes.len();
        let picture = tokio::task::spawn_blocking(move || image::prepare(&bytes))
            .await?
            .with_context(|| format!("{name} is not a usable image"))?;
        let output = Output::new(format!("{name}: {}", picture.description), picture.description);
        (Output { bytes: Some(size), ..output.with_images(vec![picture.image]) }, &[])
    } else if extension == "pdf" {
        let pages = pdf::read(&context.workspace, path, input.pages.as_deref(), room).await;
        (pages.with_context(|| format!("Cannot read {name}"))?, &["pages"])
    } else if extension == "ipynb" {
        let cells = read_notebook(path, input, room, context).await;
        (cells.with_context(|| format!("Cannot read {name}"))?, &["offset", "limit"])
    } else {
        context.workspace.try_reload(path).await;
        let text = context.workspace.shared_text(path)?.with_context(missing)?;
        let (output, lines) = match has_cr_lines(&text) {
            true => page(&file_to_lf(&text), input, room)?,
            false => page(&text, input, room)?,
        };
        context.seen.lock().read(
            path,
            &text,
            lines,
            context.workspace.documents.get(path).is_some(),
        );
        (output, &["offset", "limit", "column"])
    };
    // Such a file is read only after a question, or by a rule or a mode that names what it allows.
    let policy = &context.rules().policy;
    if policy.is_secret(path) || policy.is_guarded(path) {
        context.caller.learn_secrets(Reach::Everywhere).await;
        context.seen.lock().revealed.add_all_in(&output.content.text);
    }
    output.note(input.unused(used));
    if context.workspace.documents.is_outdated(path) && context.workspace.editor_for(path).is_some()
    {
        output.note(
            "[This is the editor's buffer. The file on disk has changed since it was loaded.]"
                .to_owned(),
        );
    } else if context.workspace.documents.unreported_edits().iter().any(|unseen| unseen == path) {
        output.note(
            "[This is the file on disk. The editor has unsaved changes to it that bufmate cannot see.]".to_owned(),
        );
    }
    Ok(Output { path: Some(path.to_owned()), ..output })
}

async fn read_notebook(
    path: &Path,
    input: &Input,
    room: usize,
    context: &ToolContext,
) -> Result<Output> {
    context.workspace.try_reload(path).await;
    let text = context.workspace.read(path)?.context("it does not exist")?;
    ensure!(input.offset.is_none_or(|first| first >= 0), "`offset` counts cells, from 1");
    let (first, limit) = input.span(0)?;
    let offset = Some(first);
    let (page, text) =
        tokio::task::spawn_blocking(move || (notebook::page(&text, offset, limit, room), text))
            .await?;
    let ((mut output, is_whole), is_open) =
        (page?, context.workspace.documents.get(path).is_some());
    output.note(is_open.then(|| "[Outputs are as last saved.]".to_owned()));
    context.seen.lock().read(path, &text.into(), 0..if is_whole { usize::MAX } else { 0 }, is_open);
    Ok(output)
}

/// Renders the requested lines, and also returns the zero-based range of those that were not cut.
fn page(text: &str, input: &Input, room: usize) -> Result<(Output, std::ops::Range<usize>)> {
    let total = text.lines().count();
    let (first, limit) = input.span(total)?;
    let first = first - 1;
    if total == 0 {
        return Ok((Output::new("[The file is empty.]", "empty"), 0..0));
    }
    if first >= total {
        bail!("offset {} is past the end: the file has {}", first + 1, counted(total, "line"));
    }
    let skipped_chars = input.column.unwrap_or(1).saturating_sub(1);
    let limit = limit.unwrap_or(MAX_LINES).min(MAX_LINES);
    let width = (room / 4).min(if limit == 1 { usize::MAX } else { MAX_LINE_CHARS });
    let (mut shown, mut end, mut first_cut) =
        (String::new(), first, (skipped_chars > 0).then_some(first));
    for line in text.lines().skip(first).take(limit) {
        if end > first && shown.len() + line.len().min(4 * width) > room {
            break;
        }
        let after = |text: &'_ str, chars: usize| {
            text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at)
        };
        let rest = &line[after(line, skipped_chars)..];
        let part = &rest[..after(rest, width)];
        end += 1;
        let _ = write!(shown, "{end}\t{part}");
        if part.len() < rest.len() {
            first_cut.get_or_insert(end - 1);
            let (length, next) = (line.chars().count(), skipped_chars + width + 1);
            let _ = write!(
                shown,
                " [line cut: it has {length} characters; go on with offset={end}, limit=1, column={next}]"
            );
        }
        shown.push('\n');
    }
    let mut output =
        Output { bytes: Some(text.len()), ..Output::new(shown, counted(end - first, "line")) };
    output.note((end < total).then(|| {
        format!("[Lines {}-{end} of {total}. Go on with offset={}.]", first + 1, end + 1)
    }));
    Ok((output, first..first_cut.unwrap_or(end)))
}
