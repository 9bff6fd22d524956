//! Converts between the cells that an editor holds and the JSON text that the rest of bufmate works
//! on.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use similar::{Algorithm, capture_diff_slices};

use super::{Cell, Kind, Notebook};

#[derive(Deserialize, schemars::JsonSchema)]
pub struct LiveCell {
    pub id: Option<String>,
    pub kind: Kind,
    pub source: String,
}

#[derive(Serialize, schemars::JsonSchema)]
#[serde(untagged)]
pub enum CellEdit {
    /// Leaves the cell in place, with whatever only the editor knows of it.
    Source {
        index: usize,
        source: String,
    },
    Splice {
        index: usize,
        remove: usize,
        cells: Vec<Map<String, Value>>,
    },
}

impl Cell {
    fn shows(&self, id: &Option<String>, kind: Kind, source: &str) -> bool {
        (self.id.is_none() || self.id == *id) && self.kind == kind && self.source == source
    }

    /// The key by which cells are matched in a diff: the id, or else the source.
    fn identity(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.source)
    }
}

impl Notebook {
    pub fn shows(&self, live: &[LiveCell]) -> bool {
        self.cells.len() == live.len()
            && self
                .cells
                .iter()
                .zip(live)
                .all(|(cell, live)| cell.shows(&live.id, live.kind, &live.source))
    }

    /// This notebook's text with the editor's cells. Each keeps the outputs and metadata that it has here.
    pub fn with_live_cells(&self, live: &[LiveCell]) -> String {
        let mut counterparts: Vec<Option<&Cell>> = vec![None; live.len()];
        let known: Vec<&str> = self.cells.iter().map(Cell::identity).collect();
        let current: Vec<&str> = live
            .iter()
            .map(|cell| cell.id.as_deref().filter(|_| self.has_ids).unwrap_or(&cell.source))
            .collect();
        for run in capture_diff_slices(Algorithm::Myers, &known, &current) {
            run.old_range()
                .zip(run.new_range())
                .for_each(|(old, new)| counterparts[new] = Some(&self.cells[old]));
        }
        let text_of = |(live, by_place): (&LiveCell, Option<&Cell>)| {
            let by_id = self.cells.iter().find(|cell| cell.id.is_some() && cell.id == live.id);
            let counterpart = by_id.or(by_place.filter(|cell| cell.id.is_none()));
            let rewritten =
                counterpart.and_then(|cell| self.rewritten(cell, live.kind, &live.source).ok());
            rewritten.unwrap_or_else(|| self.new_cell(live.id.as_deref(), live.kind, &live.source))
        };
        let cells: Vec<String> = live.iter().zip(counterparts).map(text_of).collect();
        self.with_cells(&cells.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// The edits that lead to `target`. The last cell comes first, so that no edit shifts the index
    /// of a later one.
    pub fn cell_edits(&self, target: &Notebook) -> Result<Vec<CellEdit>> {
        let frame =
            |notebook: &Notebook| serde_json::from_str::<Value>(&notebook.with_cells(&[])).ok();
        ensure!(frame(self) == frame(target), "it changes more than cells");
        let pairs = || self.cells.iter().zip(&target.cells);
        ensure!(
            self.cells.len() != target.cells.len()
                || !pairs().all(|(a, b)| a.shows(&b.id, b.kind, &b.source)),
            "it changes no cell's text"
        );
        let [before, after] =
            [self, target].map(|side| side.cells.iter().map(Cell::identity).collect::<Vec<_>>());
        let mut edits = Vec::new();
        for run in capture_diff_slices(Algorithm::Myers, &before, &after) {
            let (old, new) = (run.old_range(), run.new_range());
            for (index, wanted) in old.clone().zip(&target.cells[new.clone()]) {
                edits.extend(self.cell_edit(index, target, wanted)?);
            }
            if old.len() != new.len() {
                let paired = old.len().min(new.len());
                let added = target.cells[new.start + paired..new.end]
                    .iter()
                    .map(|cell| target.fields(cell));
                let cells = added.collect::<Result<_>>()?;
                edits.push(CellEdit::Splice {
                    index: old.start + paired,
                    remove: old.len() - paired,
                    cells,
                });
            }
        }
        edits.reverse();
        Ok(edits)
    }

    fn cell_edit(
        &self,
        index: usize,
        target: &Notebook,
        wanted: &Cell,
    ) -> Result<Option<CellEdit>> {
        let cell = &self.cells[index];
        if self.raw(cell) == target.raw(wanted) {
            return Ok(None);
        }
        let (mut old, new) = (self.fields(cell)?, target.fields(wanted)?);
        old.extend(new.get("source").map(|source| ("source".to_owned(), source.clone())));
        Ok(match old == new {
            true if cell.source == wanted.source => None,
            true => Some(CellEdit::Source { index, source: wanted.source.clone() }),
            false => Some(CellEdit::Splice { index, remove: 1, cells: vec![new] }),
        })
    }
}
