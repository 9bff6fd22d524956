//! The child process: a PDF on stdin, and its pages' text as JSON on stdout.

use std::io::Read;

use anyhow::{Result, anyhow, ensure};
use hayro_interpret::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use hayro_interpret::kurbo::{Affine, Rect};
use hayro_interpret::{Context, InterpreterCache, InterpreterSettings, interpret_page};
use serde::{Deserialize, Serialize};

use super::page_text::PageText;

const MAX_MEMORY_BYTES: libc::rlim_t = 1 << 30;
/// This limit ends a child whose parent was killed before it could enforce the timeout.
const MAX_CPU_SECONDS: libc::rlim_t = 2 * super::TIMEOUT.as_secs();

#[derive(Deserialize, Serialize)]
pub struct Extracted {
    pub total: usize,
    pub pages: Vec<Page>,
}

#[derive(Deserialize, Serialize)]
pub struct Page {
    pub text: String,
    pub has_images: bool,
}

pub fn main(first: usize, last: usize) -> Result<()> {
    let limits = [
        (libc::RLIMIT_DATA, MAX_MEMORY_BYTES),
        (libc::RLIMIT_CPU, MAX_CPU_SECONDS),
        (libc::RLIMIT_CORE, 0),
    ];
    for (resource, limit) in limits {
        // SAFETY: the pointer is to a live value. A limit that is already lower makes the call
        // fail, and stays.
        unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: limit, rlim_max: limit }) };
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let answer = extract(bytes, first, last).map_err(|error| error.to_string());
    let mut stdout = std::io::stdout();
    serde_json::to_writer(&mut stdout, &answer)?;
    Ok(std::io::Write::flush(&mut stdout)?)
}

fn extract(bytes: Vec<u8>, first: usize, last: usize) -> Result<Extracted> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
            anyhow!("it is encrypted with a password; ask the user for a decrypted copy")
        }
        LoadPdfError::Decryption(_) => {
            anyhow!("it is encrypted in an unknown way; ask the user for a decrypted copy")
        }
        LoadPdfError::Invalid => anyhow!("it is damaged: its structure cannot be parsed"),
    })?;
    ensure!(!pdf.pages().is_empty(), "it is damaged: no page can be found");
    let (cache, mut pages) = (InterpreterCache::new(), Vec::new());
    for page in pdf.pages().iter().take(last).skip(first.saturating_sub(1)) {
        let (width, height) = page.base_dimensions();
        let area = Rect::new(0.0, 0.0, width.into(), height.into());
        let mut context = Context::new(
            Affine::IDENTITY,
            area,
            &cache,
            pdf.xref(),
            InterpreterSettings::default(),
        );
        let mut text = PageText::default();
        interpret_page(page, &mut context, &mut text);
        pages.push(text.finish());
    }
    Ok(Extracted { total: pdf.pages().len(), pages })
}
