//! A notebook as cells with their outputs.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::image;
use crate::model::Image;
use crate::process::readable;
use crate::text::display::{counted, head_and_tail};
use crate::text::notebook::{Notebook, multiline};
use crate::tools::Output;

const MAX_IMAGES: usize = 4;
const MAX_OUTPUT_BYTES: usize = 3000;
const IMAGE_TYPES: &[&str] = &["image/png", "image/jpeg", "image/gif", "image/webp"];
const TEXT_TYPES: &[&str] =
    &["text/markdown", "text/plain", "text/latex", "application/json", "text/html"];

/// `offset` and `limit` count cells. Also returns whether every cell's source was shown.
pub fn page(
    text: &str,
    offset: Option<usize>,
    limit: Option<usize>,
    room: usize,
) -> Result<(Output, bool)> {
    let notebook = Notebook::parse(text)
        .context("it is not a usable notebook (Grep and Edit work on its raw text)")?;
    let (total, first) = (notebook.cells.len(), offset.unwrap_or(1).saturating_sub(1));
    if total == 0 {
        return Ok((Output::new("[The notebook has no cells.]", "empty"), true));
    }
    ensure!(
        first < total,
        "offset {} is past the end: the notebook has {}",
        first + 1,
        counted(total, "cell")
    );
    let limit = limit.filter(|limit| *limit > 0).unwrap_or(total);
    let output_room = if limit == 1 { room / 2 } else { MAX_OUTPUT_BYTES };
    let (mut shown, mut images, mut end, mut is_cut) = (String::new(), Vec::new(), first, false);
    for cell in notebook.cells.iter().skip(first).take(limit) {
        let source = head_and_tail(&cell.source, room);
        let mut block = format!(
            "<cell id=\"{}\" type=\"{}\">\n{source}\n",
            notebook.label(end),
            cell.kind.name()
        );
        let (fields, earlier_images) = (notebook.fields(cell)?, images.len());
        let outputs = fields.get("outputs").and_then(Value::as_array).into_iter().flatten();
        let outputs: Vec<String> =
            outputs.map(|output| describe(output, &mut images).trim_end().to_owned()).collect();
        if !outputs.is_empty() {
            block += &format!(
                "<output>\n{}\n</output>\n",
                head_and_tail(&outputs.join("\n"), output_room)
            );
        }
        if end > first && shown.len() + block.len() > room {
            images.truncate(earlier_images);
            break;
        }
        shown += &(block + "</cell>\n");
        is_cut |= cell.source.len() > room;
        end += 1;
    }
    let mut output = Output::new(shown, counted(end - first, "cell")).with_images(images);
    output.note((end < total).then(|| {
        format!("[Cells {}-{end} of {total}. Go on with offset={}.]", first + 1, end + 1)
    }));
    Ok((Output { bytes: Some(text.len()), ..output }, first == 0 && end == total && !is_cut))
}

fn describe(output: &Value, images: &mut Vec<Image>) -> String {
    let plain = |value: &Value| {
        readable(multiline(value).unwrap_or_else(|| value.to_string()).as_bytes()).to_string()
    };
    match output["output_type"].as_str() {
        Some("stream") => plain(&output["text"]),
        Some("error") => {
            let traceback = output["traceback"].as_array().into_iter().flatten().map(plain);
            let headline = format!("{}: {}", plain(&output["ename"]), plain(&output["evalue"]));
            [headline].into_iter().chain(traceback).collect::<Vec<_>>().join("\n")
        }
        _ => {
            let data = &output["data"];
            let first_of = |types: &[&str]| types.iter().find_map(|name| data.get(name));
            let picture = first_of(IMAGE_TYPES).map(|encoded| attach(encoded, images));
            picture.or_else(|| first_of(TEXT_TYPES).map(plain)).unwrap_or_else(|| {
                let types: Vec<&str> =
                    data.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
                format!("[Output that cannot be shown: {}]", types.join(", "))
            })
        }
    }
}

fn attach(encoded: &Value, images: &mut Vec<Image>) -> String {
    if images.len() == MAX_IMAGES {
        return format!(
            "[Image left out: a call shows {MAX_IMAGES}. Read from this cell with offset.]"
        );
    }
    let encoded: String = multiline(encoded).unwrap_or_default().split_whitespace().collect();
    match BASE64_STANDARD
        .decode(encoded)
        .context("it is not base64")
        .and_then(|bytes| image::prepare(&bytes))
    {
        Ok(picture) => {
            images.push(picture.image);
            format!("[Image {}: {}]", images.len(), picture.description)
        }
        Err(error) => format!("[An image that is not usable: {error:#}]"),
    }
}
