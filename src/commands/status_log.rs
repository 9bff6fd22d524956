//! Has a line report the status of each of its commands, and reads that back.

use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::os::chat_temp_dir::ChatTempDir;
use crate::os::programs::find_program;
use crate::policy::{Failure, LineResult, Outline, shell_quote};
use crate::process::{Exit, Launch};
use crate::text::display::one_line;

/// Linux refuses a longer argument.
const MAX_LINE_BYTES: usize = 127 << 10;
const SYNTAX_CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const FAILURES_NAMED: usize = 5;

pub struct StatusLog {
    outline: Outline,
    /// The line to run, and the file that it reports to. `None` if it runs as it was written.
    rewritten: Option<(String, NamedTempFile)>,
}

impl StatusLog {
    pub async fn new(outline: Outline, temp_dir: &ChatTempDir) -> Self {
        let rewritten = match outline.needs_reports() {
            true => rewrite(&outline, temp_dir)
                .await
                .inspect_err(|error| tracing::debug!("a line runs unwatched: {error:#}"))
                .ok(),
            false => None,
        };
        Self { outline, rewritten }
    }

    pub fn rewritten_line(&self) -> Option<&str> {
        self.rewritten.as_ref().map(|(line, _)| line.as_str())
    }

    /// `exit` is `None` for a line that was stopped.
    pub fn result(&self, exit: Option<Exit>) -> LineResult {
        // The open file is read, because a command could have put anything at its path.
        let read = |mut file: &std::fs::File| {
            let mut reports = String::new();
            file.metadata().ok().filter(|it| it.nlink() > 0)?;
            file.rewind().and_then(|()| file.read_to_string(&mut reports)).ok().map(|_| reports)
        };
        let reports = self.rewritten.as_ref().and_then(|(_, file)| read(file.as_file()));
        let code = if let Some(Exit::Code(code)) = exit { Some(code) } else { None };
        self.outline.result(reports.as_deref(), code)
    }
}

async fn rewrite(outline: &Outline, temp_dir: &ChatTempDir) -> Result<(String, NamedTempFile)> {
    let bash = find_program("bash").context("there is no bash")?;
    temp_dir.create()?;
    let file = NamedTempFile::new_in(temp_dir.statuses())?;
    let mut lines = outline.with_reports(&shell_quote(&file.path().to_string_lossy()));
    let rewritten = lines.join("\n");
    ensure!(rewritten.len() <= MAX_LINE_BYTES, "it is too long");
    // Our parser and bash may disagree, and then the line must still do what it says.
    let syntax_check =
        Launch::new([bash.as_os_str(), "-nc".as_ref(), rewritten.as_ref()], Path::new("/"));
    syntax_check.stdout(SYNTAX_CHECK_TIMEOUT).await?;
    Ok((lines.swap_remove(0), file))
}

/// A note for the model on the failures that a line's exit code does not show.
pub fn note_on(failures: &[Failure]) -> Option<String> {
    let describe = |it: &Failure| {
        format!("`{}` failed with exit code {}", one_line(&it.command, 160), it.code)
    };
    let named: Vec<String> = failures.iter().take(FAILURES_NAMED).map(describe).collect();
    (!named.is_empty()).then(|| format!("[The line's exit code hides this: {}.]", named.join("; ")))
}
