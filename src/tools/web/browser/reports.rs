//! Events that happened during or between actions, kept for the next result.

use parking_lot::Mutex;

use crate::text::display::one_line;
use crate::tools::Output;

const MAX_NOTES: usize = 12;

#[derive(Default)]
pub struct Reports(Mutex<Pending>);

#[derive(Default)]
struct Pending {
    notes: Vec<String>,
    failure: Option<String>,
}

impl Reports {
    pub fn note(&self, line: String) {
        let (line, notes) = (one_line(&line, 500), &mut self.0.lock().notes);
        if notes.len() <= MAX_NOTES && !notes.contains(&line) {
            let is_full = notes.len() == MAX_NOTES;
            notes.push(if is_full { "More happened, and is left out.".to_owned() } else { line });
        }
    }

    /// Makes the next result an error. Later failures become notes, since the first is their likely
    /// cause.
    pub fn fail(&self, line: String) {
        let mut pending = self.0.lock();
        if pending.failure.is_none() {
            pending.failure = Some(one_line(&line, 700));
        } else {
            drop(pending);
            self.note(line);
        }
    }

    pub fn has_failure(&self) -> bool {
        self.0.lock().failure.is_some()
    }

    pub fn add_to(&self, outcome: anyhow::Result<Output>) -> anyhow::Result<Output> {
        let Pending { notes, failure } = std::mem::take(&mut *self.0.lock());
        let is_failure = failure.is_some();
        let lines: String =
            failure.into_iter().chain(notes).map(|line| format!("[{line}]\n")).collect();
        let mut output = outcome.map_err(|error| anyhow::anyhow!("{lines}{error:#}"))?;
        output.content.text.insert_str(0, &lines);
        output.failed |= is_failure;
        Ok(output)
    }
}
