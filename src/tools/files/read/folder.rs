//! A folder's entries.

use std::path::Path;

use anyhow::Result;

use crate::text::display::counted;
use crate::tools::{Output, ToolContext};

const DEFAULT_LIMIT: usize = 500;

/// `first` counts from 1, as lines do. Ignored files are listed too.
pub fn list(
    folder: &Path,
    first: usize,
    limit: Option<usize>,
    room: usize,
    context: &ToolContext,
) -> Result<Output> {
    let workspace = &context.workspace;
    let all = workspace.entries(folder)?;
    let rules = context.rules();
    let visible: Vec<_> = all.iter().filter(|path| rules.policy.may_show(path, false)).collect();

    let (mut output, start) = (Output::default(), first.saturating_sub(1));
    let mut end = start;
    for path in visible.iter().skip(start).take(limit.unwrap_or(DEFAULT_LIMIT)) {
        if output.content.text.len() > room {
            break;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let link = path.read_link().map(|target| format!(" -> {}", target.display()));
        let mark = if workspace.is_folder(path) { "/" } else { "" };
        output.note(format!("{name}{mark}{}", link.unwrap_or_default()));
        end += 1;
    }
    let (total, hidden) = (visible.len(), all.len() - visible.len());
    output.note(match total {
        _ if all.is_empty() => Some("[The folder is empty.]".to_owned()),
        1.. if start >= total => Some(format!("[The folder has only {}.]", counted(total, "name"))),
        _ => (end < total).then(|| {
            format!("[Names {}-{end} of {total}. Go on with offset={}.]", start + 1, end + 1)
        }),
    });
    output.note((hidden > 0).then(|| format!("[A deny rule hides {}.]", counted(hidden, "path"))));
    Ok(Output { summary: counted(end - start, "name"), ..output })
}
