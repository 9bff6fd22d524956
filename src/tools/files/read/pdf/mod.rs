//! The text of a PDF's pages. A child process parses it, since an odd file can take any time or
//! memory.

pub mod extract;
mod page_text;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::os::{self};
use crate::process::Launch;
use crate::text::display::{counted, one_line};
use crate::tools::Output;
use crate::workspace::Workspace;
use extract::{Extracted, Page};

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_PAGES: usize = 20;
const MAX_DOWNLOADED_PAGES: usize = 300;
const TIMEOUT: Duration = Duration::from_secs(30);

pub async fn read(
    workspace: &Workspace,
    path: &Path,
    pages: Option<&str>,
    room: usize,
) -> Result<Output> {
    let (first, last) =
        pages.filter(|pages| !pages.trim().is_empty()).map_or(Ok((1, usize::MAX)), page_range)?;
    let size = path.metadata().map_or(0, |file| file.len());
    ensure!(
        size <= MAX_FILE_BYTES,
        "it has {} MiB, over the limit of 64 MiB for a PDF; split it first",
        size >> 20
    );
    let bytes = workspace.read_bytes(path)?.context("it does not exist")?;
    let end = last.min(first.saturating_add(MAX_PAGES - 1));
    let (extracted, warning) = parse(bytes, first, end).await?;
    let total = extracted.total;

    let (mut shown, mut next) = (String::new(), first);
    for page in &extracted.pages {
        let block = page_with_heading(page, next, total);
        if next > first && shown.len() + block.len() > room {
            break;
        }
        shown += &block;
        next += 1;
    }
    let mut output =
        Output { bytes: Some(size as usize), ..Output::new(shown, counted(next - first, "page")) };
    output.note(
        (next <= last.min(total))
            .then(|| format!("[Go on with pages=\"{next}-{}\".]", last.min(total))),
    );
    output.note(warning);
    Ok(output)
}

/// The text of a downloaded PDF.
pub async fn whole_text(bytes: Vec<u8>) -> Result<String> {
    let (Extracted { pages, total }, warning) = parse(bytes, 1, MAX_DOWNLOADED_PAGES).await?;
    let unread = (total > pages.len())
        .then(|| format!("[Only the first {} of {total} pages are here.]", pages.len()));
    let notes = warning.into_iter().chain(unread).map(|note| note + "\n");
    Ok(notes
        .chain(pages.iter().zip(1..).map(|(page, at)| page_with_heading(page, at, total)))
        .collect())
}

/// The pages, and a warning if text may be missing from them.
async fn parse(bytes: Vec<u8>, first: usize, last: usize) -> Result<(Extracted, Option<String>)> {
    let holds = |part: &[u8], mark: &[u8; 5]| part.windows(5).any(|window| window == mark);
    ensure!(holds(&bytes[..bytes.len().min(1024)], b"%PDF-"), "its content is not PDF");
    let is_cut_off = !holds(&bytes[bytes.len().saturating_sub(4096)..], b"%%EOF");

    let extracted = in_child(bytes, first, last).await;
    let has_text = |extracted: &Extracted| extracted.pages.iter().any(|page| !page.text.is_empty());
    ensure!(
        !is_cut_off || extracted.as_ref().is_ok_and(has_text),
        "it is cut off; get a complete copy"
    );
    let extracted = extracted?;
    let total = extracted.total;
    ensure!(first <= total, "page {first} is past the end: it has {}", counted(total, "page"));
    if !has_text(&extracted) && extracted.pages.iter().any(|page| page.has_images) {
        let end = first + extracted.pages.len() - 1;
        bail!(
            "pages {first}-{end} of {total} hold images and no text, so they are probably scanned. Run OCR on the \
             file, or turn pages into PNG files and Read those"
        );
    }
    Ok((extracted, is_cut_off.then(|| "[The file is cut off, so text may be missing.]".to_owned())))
}

fn page_with_heading(page: &Page, number: usize, total: usize) -> String {
    format!("[Page {number} of {total}]\n{}\n", describe(page))
}

fn describe(page: &Page) -> String {
    match page.text.as_str() {
        "" if page.has_images => "[Images and no text: probably scanned.]".to_owned(),
        "" => "[No text.]".to_owned(),
        text if text.contains(char::REPLACEMENT_CHARACTER) => {
            format!("{text}\n[\u{fffd} stands for a character that its font does not name.]")
        }
        text => text.to_owned(),
    }
}

fn page_range(pages: &str) -> Result<(usize, usize)> {
    let (first, last) = pages.split_once(['-', '–']).unwrap_or((pages, pages));
    let last = if last.trim().is_empty() { Ok(usize::MAX) } else { last.trim().parse() };
    match (first.trim().parse(), last) {
        (Ok(first), Ok(last)) if 1 <= first && first <= last => Ok((first, last)),
        _ => bail!(
            "pages must be like \"3\", \"1-5\" or \"6-\", counted from 1, not \"{}\"",
            one_line(pages, 40)
        ),
    }
}

async fn in_child(bytes: Vec<u8>, first: usize, last: usize) -> Result<Extracted> {
    let argv = [
        os::own_program()?.into_os_string(),
        "pdf-text".into(),
        first.to_string().into(),
        last.to_string().into(),
    ];
    let answer =
        Launch { input: Some(bytes), ..Launch::new(argv, Path::new("/")) }.stdout(TIMEOUT).await;
    let answer = answer.map_err(|error| {
        let cause = one_line(&format!("{error:#}"), 200);
        anyhow!(
            "it is damaged, or needs more than 30 s or 1 GiB to read ({cause}). Try fewer pages"
        )
    })?;
    serde_json::from_slice::<Result<Extracted, String>>(&answer)?.map_err(anyhow::Error::msg)
}
