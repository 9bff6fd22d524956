pub mod image;
mod notebook;
pub mod pdf;

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Intent, Spec, Tool, judged_path};
use crate::os::disk;
use crate::policy::Action;
use crate::text::display::counted;
use crate::tools::{Output, ToolContext};

const MAX_LINES: usize = 2000;
const MAX_LINE_CHARS: usize = 2000;
const MAX_BYTES: usize = 48_000;

pub struct Read;

#[derive(Default, Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// First column, for very long lines
    column: Option<usize>,
    /// Of a PDF, like "1-5"
    pages: Option<String>,
}

#[async_trait]
impl Tool for Read {
    type Input = Input;

    fn spec(&self) -> Spec {
        Spec {
            name: "Read".into(),
            description: "Read a file as numbered lines, with the editor's unsaved changes. Also shows images, PDFs and notebook cells.".into(),
            boundary: "Runs inside the workspace; other paths and secrets ask. Files up to 64 MiB; 2,000 lines or 48 kB a call; 2,000 characters a line. PNG, JPEG, GIF and WebP up to 32 MiB, scaled to 1,568 pixels a side. PDFs up to 64 MiB, 20 pages a call, parsed in a child process with 30 s and 1 GiB. In a notebook, `offset` and `limit` count cells; 4 images a call, and 3 kB of output a cell unless `limit` is 1.",
            failure: "A missing file names the likely one. Folders, pipes, devices and binary files are refused. So are corrupt images, PDFs and notebooks, and scanned or password-protected PDFs, each with its cause.",
            audit: "the file, and its size",
            read_only: true,
        }
    }

    async fn intent(&self, input: &Input, context: &ToolContext) -> Result<Intent> {
        let target = context.existing(&input.file_path).await?;
        Ok(Intent { target: context.workspace.display(&target.real), action: Action::Read(target) })
    }

    async fn run(&self, input: Input, action: &Action, context: &ToolContext) -> Result<Output> {
        read(judged_path(action)?, &input, context).await
    }
}

/// The start of a file, as Read shows it. The caller has judged the path.
pub async fn read_file(path: &Path, context: &ToolContext) -> Result<Output> {
    read(path, &Input::default(), context).await
}

async fn read(path: &Path, input: &Input, context: &ToolContext) -> Result<Output> {
    let name = context.workspace.display(path);
    let missing = || format!("{name} does not exist");
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let room = MAX_BYTES.min(context.output_room * 3 / 4);
    let mut output = if image::EXTENSIONS.contains(&extension.as_str()) {
        let bytes = disk::read(path)?.with_context(missing)?;
        let size = bytes.len();
        let picture = tokio::task::spawn_blocking(move || image::prepare(&bytes))
            .await?
            .with_context(|| format!("{name} is not a usable image"))?;
        let output = Output::new(format!("{name}: {}", picture.description), picture.description);
        Output { bytes: Some(size), ..output.with_images(vec![picture.image]) }
    } else if extension == "pdf" {
        pdf::read(path, input.pages.as_deref(), room)
            .await
            .with_context(|| format!("Cannot read {name}"))?
    } else if extension == "ipynb" {
        read_notebook(path, input, room, context)
            .await
            .with_context(|| format!("Cannot read {name}"))?
    } else {
        context.workspace.try_reload(path).await;
        let text = context.workspace.read(path)?.with_context(missing)?;
        let (output, lines) = page(&text, input, room)?;
        context.seen.lock().read(
            path,
            text,
            lines,
            context.workspace.documents.get(path).is_some(),
        );
        output
    };
    if context.workspace.documents.is_outdated(path) {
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
    let (text, offset, limit) =
        (context.workspace.read(path)?.context("it does not exist")?, input.offset, input.limit);
    let (page, text) =
        tokio::task::spawn_blocking(move || (notebook::page(&text, offset, limit, room), text))
            .await?;
    let ((mut output, is_whole), is_open) =
        (page?, context.workspace.documents.get(path).is_some());
    output.note(is_open.then(|| "[Outputs are as last saved.]".to_owned()));
    context.seen.lock().read(path, text, 0..if is_whole { usize::MAX } else { 0 }, is_open);
    Ok(output)
}

/// Also returns the zero-based lines that were shown whole.
fn page(text: &str, input: &Input, room: usize) -> Result<(Output, std::ops::Range<usize>)> {
    let total = text.lines().count();
    let first = input.offset.unwrap_or(1).saturating_sub(1);
    if total == 0 {
        return Ok((Output::new("[The file is empty.]", "empty"), 0..0));
    }
    if first >= total {
        bail!("offset {} is past the end: the file has {}", first + 1, counted(total, "line"));
    }
    let skipped_chars = input.column.unwrap_or(1).saturating_sub(1);
    let limit = input.limit.filter(|limit| *limit > 0).unwrap_or(MAX_LINES).min(MAX_LINES);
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
