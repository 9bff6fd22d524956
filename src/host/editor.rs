//! What the core needs from an editor.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::edits::Replacement;
use crate::text::position::{Counting, Unit};

#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    /// Whether edits should be confirmed in the editor's own prompt.
    pub confirms_edits: bool,
    /// Whether the editor's reply to an edit reliably says if it was applied.
    pub answers_truthfully: bool,
    /// Whether the editor refuses every edit that was made for an older text.
    pub checks_versions: bool,
    pub creates: bool,
    pub deletes: bool,
    pub renames: bool,
    pub opens: bool,
    pub saves: bool,
    pub reloads: bool,
    pub forwards_diagnostics: bool,
    /// Whether the editor forwards our requests to its other language servers.
    pub asks_servers: bool,
    /// Whether the editor has its other servers update the imports when it moves a file for us.
    pub updates_imports: bool,
    /// Saving all buffers can leave one out that the editor takes for unchanged.
    pub may_skip_saves: bool,
    /// Whether the editor reports the cursor and selection on request.
    pub reports_cursor: bool,
    /// Edits and reports go through Neovim's own LSP client. That keeps the final newline out of
    /// edits, makes a newline of a lone CR in one, and reports an empty buffer as one blank line.
    pub is_plain_neovim: bool,
    /// The editor gives all of a buffer's lines one ending, and takes a lone CR for one.
    pub normalizes_endings: bool,
    pub counting: Counting,
}

pub struct BufferEdit<'a> {
    pub path: &'a Path,
    /// The text that the byte ranges refer to.
    pub base: &'a str,
    /// `None` for a document that the editor has not reported.
    pub version: Option<i32>,
    pub edits: &'a [Replacement],
    /// Names the undo step.
    pub label: Option<&'a str>,
    /// What to show while the editor asks the user; `None` to apply at once.
    pub confirmation: Option<&'a str>,
}

pub enum EditReply {
    /// The editor says that it applied the edit. Only the buffer shows whether that is true.
    Applied,
    Refused(Option<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub path: PathBuf,
    /// One-based.
    pub line: usize,
    pub severity: Severity,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Severity {
    Error,
    Warning,
    Info,
    Hint,
}

impl Severity {
    pub fn name(self) -> &'static str {
        ["error", "warning", "info", "hint"][self as usize]
    }
}

pub struct Diagnostics {
    pub items: Vec<Diagnostic>,
    /// Whether they were computed from the latest text.
    pub fresh: bool,
}

/// The diagnostics for the files that were checked, and for any others that the servers have
/// reported on.
#[derive(Default)]
pub struct Findings {
    pub items: Vec<Diagnostic>,
    /// The files whose latest text no server has reported on.
    pub unheard: Vec<PathBuf>,
    /// The files for which there is no server.
    pub unserved: Vec<PathBuf>,
    pub left_out: Vec<LeftOut>,
    /// Why the code may have errors that are not among these.
    pub doubt: Option<String>,
}

/// Code that the build leaves out, so that the compiler has not seen it.
#[derive(Clone)]
pub struct LeftOut {
    pub path: PathBuf,
    /// One-based. `None` stands for the whole file.
    pub lines: Option<std::ops::RangeInclusive<usize>>,
    pub cause: &'static str,
}

impl Findings {
    pub fn leaves_out_all_of(&self, file: &Path) -> bool {
        self.left_out.iter().any(|it| it.path == file && it.lines.is_none())
    }
}

/// An LSP request for the language server of one file. Its positions count UTF-16.
pub struct ServerRequest<'a> {
    pub file: &'a Path,
    pub method: &'a str,
    pub params: Value,
    /// Other files that the answer may concern.
    pub related: &'a [PathBuf],
}

pub struct ServerAnswer {
    pub server: String,
    pub result: Value,
    /// The unit in which the result's columns are counted.
    pub unit: Unit,
    /// The server's unfinished work, such as indexing, which may make the result incomplete.
    pub busy: Option<String>,
}

/// Whether a check runs before or after a reply's edits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    BeforeEdits,
    AfterEdits,
}

/// Every call has a deadline. Paths are spelt as the editor spells them.
#[async_trait]
pub trait Editor: Send + Sync {
    fn abilities(&self) -> Abilities;
    /// Sets how long the editor gets to answer a request that does not wait for the user.
    fn set_timeout(&self, timeout: Duration);
    /// Loads a file into a buffer, without showing it.
    async fn open(&self, path: &Path) -> Result<()>;
    /// Loads a file into a buffer, and shows it if that can be done without taking the focus.
    async fn show(&self, path: &Path) -> Result<()>;
    async fn create(&self, path: &Path) -> Result<()>;
    async fn delete(&self, path: &Path) -> Result<()>;
    async fn rename(&self, path: &Path, new_path: &Path) -> Result<()>;
    async fn apply(&self, edit: BufferEdit<'_>) -> Result<EditReply>;
    async fn save(&self, path: &Path) -> Result<()>;
    async fn reload(&self, path: &Path) -> Result<()>;
    /// The other language servers' diagnostics for one file or all, waiting up to `max_wait` for
    /// fresh ones.
    async fn diagnostics(&self, path: Option<&Path>, max_wait: Duration) -> Result<Diagnostics>;
    /// The diagnostics for the files that a reply edits. The result has real paths.
    async fn check(&self, paths: &[PathBuf], stage: Stage, max_wait: Duration) -> Result<Findings>;
    /// Forwards a request to the editor's language server for a file. Returns `None` if it has
    /// none.
    async fn ask_server(&self, request: ServerRequest<'_>) -> Result<Option<ServerAnswer>>;
}
