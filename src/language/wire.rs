//! LSP's URIs and diagnostics, as the core's types.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use lsp_types::{self as lsp, Url};

use crate::host::{Diagnostic, Severity};
use crate::os::paths;

/// `None` for schemes other than `file`.
pub fn path_of(uri: &Url) -> Option<PathBuf> {
    if uri.scheme() != "file" {
        return None;
    }
    // Some editors leave `#` and `?` in a file's name unescaped.
    let whole = Url::parse(&uri.as_str().replace('#', "%23").replace('?', "%3F")).ok()?;
    Some(whole.to_file_path().ok()?.components().collect())
}

pub fn real_path(uri: &Url) -> Option<PathBuf> {
    path_of(uri).map(|path| paths::real(&path))
}

pub fn uri(path: &Path) -> Result<Url> {
    Url::from_file_path(path).map_err(|()| anyhow!("{} has no URI", path.display()))
}

pub fn diagnostic(path: &Path, diagnostic: &lsp::Diagnostic) -> Diagnostic {
    let severity = match diagnostic.severity {
        Some(lsp::DiagnosticSeverity::WARNING) => Severity::Warning,
        Some(lsp::DiagnosticSeverity::INFORMATION) => Severity::Info,
        Some(lsp::DiagnosticSeverity::HINT) => Severity::Hint,
        _ => Severity::Error,
    };
    Diagnostic {
        path: path.to_owned(),
        line: diagnostic.range.start.line as usize + 1,
        severity,
        message: diagnostic.message.clone(),
    }
}

/// A server's error reply to one request. The server itself is still running.
#[derive(Debug)]
pub struct Refusal(pub String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}
