//! What a command has printed: the start and end of the unread part, and all of it in a file.
//! Secrets are masked in both.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::capture::Capture;
use super::screen::Screen;
use crate::config::secrets::MaskedStream;
use crate::log::LogError;
use crate::os::chat_temp_dir::ChatTempDir;

const MAX_FILE_BYTES: usize = 32 << 20;

pub struct Printout {
    screen: Screen,
    masking: Option<MaskedStream>,
    unread: Capture,
    whole: CompleteOutput,
    total_bytes: usize,
    is_mid_line: bool,
}

enum CompleteOutput {
    /// The output is still in memory, because short output never needs a file.
    Held(Vec<u8>, Arc<ChatTempDir>),
    InFile(File, PathBuf),
    NotKept,
}

impl Printout {
    /// Long output goes to a file in `temp_dir`.
    pub fn new(temp_dir: Option<Arc<ChatTempDir>>) -> Self {
        let whole = temp_dir
            .map_or(CompleteOutput::NotKept, |temp_dir| CompleteOutput::Held(Vec::new(), temp_dir));
        let unread = Capture::new(Capture::USUAL_BYTES);
        Self {
            screen: Screen::default(),
            masking: Some(MaskedStream::default()),
            unread,
            whole,
            total_bytes: 0,
            is_mid_line: false,
        }
    }

    /// For output that bufmate itself reads.
    pub fn unmasked() -> Self {
        Self { masking: None, ..Self::new(None) }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let settled = self.screen.push(bytes);
        let masked = self.masking.as_mut().map(|masking| masking.push(&settled));
        self.keep(&masked.unwrap_or(settled));
    }

    /// Adds a line of bufmate's own after what has been printed so far.
    pub fn add_line(&mut self, line: &str) {
        self.settle_all();
        let start = if self.is_mid_line { "\n" } else { "" };
        self.keep(format!("{start}{line}\n").as_bytes());
    }

    /// The output since the last call, and a note on where the rest is if its middle is left out.
    pub fn take(&mut self) -> (String, Option<String>) {
        self.settle_all();
        let note = match &self.whole {
            _ if !self.unread.is_cut() => None,
            CompleteOutput::InFile(_, path) => {
                let part =
                    if self.total_bytes > MAX_FILE_BYTES { "first 32 MiB of the" } else { "whole" };
                Some(format!(
                    "[The {part} output is in {}. Use Read or Grep on it.]",
                    path.display()
                ))
            }
            _ => Some("[To see all of it, redirect it to a file and use Read or Grep.]".to_owned()),
        };
        (self.unread.take_text(), note)
    }

    /// Like `take`, but also returns a final incomplete character, since no more output will come.
    pub fn finish(&mut self) -> (String, Option<String>) {
        let (text, note) = self.take();
        (text + &self.unread.text(), note)
    }

    /// All of the output so far, whether it has been read or not. It is empty unless it is kept.
    pub fn whole(&mut self) -> Vec<u8> {
        self.settle_all();
        match &self.whole {
            CompleteOutput::Held(bytes, _) => bytes.clone(),
            CompleteOutput::InFile(_, path) => std::fs::read(path).unwrap_or_default(),
            CompleteOutput::NotKept => Vec::new(),
        }
    }

    fn settle_all(&mut self) {
        let rest = self.screen.take();
        let masked =
            self.masking.as_mut().map(|masking| [masking.push(&rest), masking.flush()].concat());
        self.keep(&masked.unwrap_or(rest));
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.unread.push(bytes);
        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |last| *last != b'\n');
        let room = MAX_FILE_BYTES.saturating_sub(self.total_bytes);
        self.total_bytes += bytes.len();
        if let CompleteOutput::Held(held, temp_dir) = &mut self.whole {
            if self.total_bytes <= Capture::USUAL_BYTES {
                return held.extend_from_slice(bytes);
            }
            let created = temp_dir.new_output_file().and_then(|(mut file, path)| {
                file.write_all(held)?;
                Ok(CompleteOutput::InFile(file, path))
            });
            self.whole =
                created.or_log("cannot keep a command's output").unwrap_or(CompleteOutput::NotKept);
        }
        if let CompleteOutput::InFile(file, _) = &mut self.whole
            && file
                .write_all(&bytes[..bytes.len().min(room)])
                .or_log("cannot keep output")
                .is_none()
        {
            self.whole = CompleteOutput::NotKept;
        }
    }
}
