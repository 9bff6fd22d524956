//! Notebooks that the editor holds as cells. Each is mirrored as a buffer of JSON text, so that
//! reading, verifying, review, revert and the save gate treat it like any other file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use ropey::Rope;

use super::convert::path_of;
use super::protocol::NotebookReport;
use crate::host::BufferEdit;
use crate::os::{disk, paths};
use crate::text::edits;
use crate::text::notebook::Notebook;
use crate::text::notebook::live::{CellEdit, LiveCell};
use crate::workspace::{BufferName, DiskState, Documents};

/// Converts each open notebook's cells into JSON text, and edits of that text into cell edits.
#[derive(Default)]
pub struct Notebooks {
    open: Mutex<HashMap<PathBuf, OpenNotebook>>,
}

#[derive(Default)]
struct OpenNotebook {
    stamp: Option<disk::Stamp>,
    on_disk: Option<Notebook>,
    /// The last text that the cells matched. It supplies layout, outputs and metadata.
    base: Notebook,
    /// The notebook that our latest edit should produce.
    sent: Option<Notebook>,
}

impl Notebooks {
    pub fn report(&self, report: NotebookReport, documents: &Documents) {
        let Some(named) = path_of(&report.uri) else { return };
        let (real, name) = (paths::real(&named), BufferName::cells(&named));
        let mut open = self.open.lock();
        let Some(cells) = &report.cells else {
            open.remove(&named);
            return documents.mirror.close(name);
        };
        if let Some(notebook) = open.get_mut(&named) {
            let text = Rope::from_str(&notebook.text_for(cells, &real, report.saved));
            documents.mirror.change(name.clone(), report.version, [text], |old, new| *old = new);
            if report.saved {
                documents.mirror.save(name, None);
            }
            return;
        }
        // Do not replace a JSON buffer with unsaved text, which may hold edits that must be saved
        // before a command runs.
        let state = documents.disk_state(&real);
        if !matches!(state, Some(DiskState::Unsaved | DiskState::Outdated { clean: false })) {
            let mut notebook = OpenNotebook::default();
            documents.mirror.open(name, &notebook.text_for(cells, &real, true), report.version);
            open.insert(named, notebook);
        }
    }

    /// `edit` in terms of cells. `None` if the file is not open as a notebook.
    pub fn translate(&self, edit: &BufferEdit) -> Option<Result<Vec<CellEdit>>> {
        let mut open = self.open.lock();
        let notebook = open.get_mut(edit.path)?;
        let target = Notebook::parse(&edits::apply(edit.base, edit.edits));
        Some(target.context("the result would not be a notebook").and_then(|target| {
            Notebook::parse(edit.base)?.cell_edits(notebook.sent.insert(target))
        }))
    }
}

impl OpenNotebook {
    fn text_for(&mut self, cells: &[LiveCell], real: &Path, from_disk: bool) -> String {
        let stamp = disk::stamp(real);
        if stamp != self.stamp {
            self.stamp = stamp;
            self.on_disk = disk::read_text(real)
                .ok()
                .flatten()
                .and_then(|file| Notebook::parse(&file.text).ok());
        }
        if let Some(on_disk) =
            self.on_disk.as_ref().filter(|on_disk| from_disk || on_disk.shows(cells))
        {
            self.base = on_disk.clone();
        }
        if let Some(sent) = self.sent.take_if(|sent| sent.shows(cells) && !self.base.shows(cells)) {
            self.base = sent;
        }
        if self.base.shows(cells) {
            self.base.text.clone()
        } else {
            self.base.with_live_cells(cells)
        }
    }
}
