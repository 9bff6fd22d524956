//! What a command has printed: the start and end of the unread part, and all of it in a file.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::output::Capture;
use super::screen::Screen;
use super::space::Space;
use crate::log::LogError;

const MAX_FILE_BYTES: usize = 32 << 20;

pub struct Printout {
    screen: Screen,
    unread: Capture,
    whole: Whole,
    total_bytes: usize,
}

enum Whole {
    /// Short output never needs a file.
    Held(Vec<u8>, Arc<Space>),
    InFile(File, PathBuf),
    NotKept,
}

impl Printout {
    /// Long output goes to a file in `space`.
    pub fn new(space: Option<Arc<Space>>) -> Self {
        let whole = space.map_or(Whole::NotKept, |space| Whole::Held(Vec::new(), space));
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
            Whole::InFile(_, path) => {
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

    /// As `take`, when nothing more will come.
    pub fn finish(&mut self) -> (String, Option<String>) {
        let (text, note) = self.take();
        (text + &self.unread.text(), note)
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.unread.push(bytes);
        let room = MAX_FILE_BYTES.saturating_sub(self.total_bytes);
        self.total_bytes += bytes.len();
        if let Whole::Held(held, space) = &mut self.whole {
            if self.total_bytes <= Capture::USUAL_BYTES {
                return held.extend_from_slice(bytes);
            }
            let created = space.new_output_file().and_then(|(mut file, path)| {
                file.write_all(held)?;
                Ok(Whole::InFile(file, path))
            });
            self.whole = created.or_log("cannot keep a command's output").unwrap_or(Whole::NotKept);
        }
        if let Whole::InFile(file, _) = &mut self.whole
            && file
                .write_all(&bytes[..bytes.len().min(room)])
                .or_log("cannot keep output")
                .is_none()
        {
            self.whole = Whole::NotKept;
        }
    }
}
