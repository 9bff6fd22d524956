//! What a command has printed: the start and end of the unread part, and all of it in a file.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::capture::Capture;
use super::screen::Screen;
use crate::log::LogError;
use crate::os::chat_temp_dir::ChatTempDir;

const MAX_FILE_BYTES: usize = 32 << 20;

pub struct Printout {
    screen: Screen,
    unread: Capture,
    whole: CompleteOutput,
    total_bytes: usize,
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
        Self { screen: Screen::default(), unread, whole, total_bytes: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let settled = self.screen.push(bytes);
        self.keep(&settled);
    }

    /// The output since the last call, and a note on where the rest is if its middle is left out.
    pub fn take(&mut self) -> (String, Option<String>) {
        let shown = self.screen.take();
        self.keep(&shown);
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
        let shown = self.screen.take();
        self.keep(&shown);
        match &self.whole {
            CompleteOutput::Held(bytes, _) => bytes.clone(),
            CompleteOutput::InFile(_, path) => std::fs::read(path).unwrap_or_default(),
            CompleteOutput::NotKept => Vec::new(),
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.unread.push(bytes);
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
