//! Notebooks that the editor holds as cells. Each is mirrored as a buffer of JSON text, so that reading,
//! verifying, review, revert and the save gate treat it like any other file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use ropey::Rope;
use serde::Deserialize;
use tower_lsp::lsp_types::Url;

use super::documents::path_of;
use crate::host::BufferEdit;
use crate::os::{disk, paths};
use crate::text::edits;
use crate::text::notebook::Notebook;
use crate::text::notebook::live::{CellEdit, LiveCell};
use crate::workspace::buffers::{Buffers, DiskState};

#[derive(Deserialize)]
pub struct Report {
    uri: Url,
    version: i32,
    /// `None` when it closes.
    cells: Option<Vec<LiveCell>>,
    #[serde(default)]
    saved: bool,
}

#[derive(Default)]
pub struct Notebooks {
    open: Mutex<HashMap<PathBuf, Mirror>>,
}

#[derive(Default)]
struct Mirror {
    stamp: Option<disk::Stamp>,
    on_disk: Option<Notebook>,
    /// The last text that the cells matched. It supplies layout, outputs and metadata.
    base: Notebook,
    /// What our latest edit should lead to.
    sent: Option<Notebook>,
    /// The same file as a text document, and its version. It counts again when the notebook closes.
    hidden_text: Option<(Rope, i32)>,
}

impl Notebooks {
    pub fn report(&self, report: Report, buffers: &Buffers) {
        let Some(named) = path_of(&report.uri) else { return };
        let (real, mut open) = (paths::real(&named), self.open.lock());
        let Some(cells) = &report.cells else {
            match open.remove(&named).map(|mirror| mirror.hidden_text) {
                Some(Some((text, version))) => buffers.open(named, &text.to_string(), version),
                Some(None) => buffers.close(&named),
                None => {}
            }
            return;
        };
        if let Some(mirror) = open.get_mut(&named) {
            let text = mirror.text_for(cells, &real, report.saved);
            buffers.change(&named, report.version, |mirrored| *mirrored = Rope::from_str(&text));
            if report.saved {
                buffers.saved(&named);
            }
        } else if !matches!(
            buffers.disk_state(&real),
            // Unsaved JSON text may hold edits that the save gate still has to see to.
            Some(DiskState::Unsaved { .. } | DiskState::Outdated { clean: false, .. })
        ) {
            let hidden_text = buffers
                .get(&real)
                .filter(|text| text.named == named)
                .map(|text| (text.text, text.version));
            let mut mirror = Mirror { hidden_text, ..Mirror::default() };
            buffers.open(named.clone(), &mirror.text_for(cells, &real, true), report.version);
            open.insert(named, mirror);
        }
    }

    /// Runs `update` on the text document that an open notebook hides. `false` if there is no such notebook.
    pub fn hides(&self, named: &Path, update: impl FnOnce(&mut Option<(Rope, i32)>)) -> bool {
        self.open.lock().get_mut(named).map(|mirror| update(&mut mirror.hidden_text)).is_some()
    }

    /// `edit` in terms of cells. `None` if the file is not open as a notebook.
    pub fn translate(&self, named: &Path, edit: &BufferEdit) -> Option<Result<Vec<CellEdit>>> {
        let mut open = self.open.lock();
        let mirror = open.get_mut(named)?;
        let target = Notebook::parse(&edits::apply(edit.base, edit.edits))
            .context("the result would not be a notebook");
        Some(
            target.and_then(|target| {
                Notebook::parse(edit.base)?.cell_edits(mirror.sent.insert(target))
            }),
        )
    }
}

impl Mirror {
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
