//! Jupyter notebooks as cells over their JSON text, so that a change touches only one cell's bytes.

mod layout;
pub mod live;

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::endings::to_lf;
use layout::Layout;

const EMPTY: &str =
    "{\n \"cells\": [],\n \"metadata\": {},\n \"nbformat\": 4,\n \"nbformat_minor\": 5\n}\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Code,
    Markdown,
    Raw,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["code", "markdown", "raw"][self as usize]
    }
}

#[derive(Clone)]
pub struct Notebook {
    pub text: String,
    pub cells: Vec<Cell>,
    /// Where the list of cells is, with its brackets.
    list: Range<usize>,
    /// Ids are required from nbformat 4.5, and forbidden before.
    has_ids: bool,
    layout: Layout,
}

#[derive(Clone)]
pub struct Cell {
    /// Absent before nbformat 4.5.
    pub id: Option<String>,
    pub kind: Kind,
    pub source: String,
    range: Range<usize>,
    source_range: Range<usize>,
}

type RawFields<'a> = HashMap<String, &'a RawValue>;

impl Default for Notebook {
    fn default() -> Self {
        Self::parse(EMPTY).expect("the text is a constant")
    }
}

impl Notebook {
    /// A blank file is a notebook without cells, as it is to editors.
    pub fn parse(text: &str) -> Result<Self> {
        let text = if text.trim().is_empty() { EMPTY } else { text };
        let fields: RawFields = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .context("it is not a JSON object")?;
        let number = |name: &str| fields.get(name).and_then(|raw| raw.get().parse::<u64>().ok());
        match number("nbformat") {
            Some(4) => {}
            Some(other) => bail!(
                "it is in nbformat {other}; convert it with `jupyter nbconvert --to notebook`"
            ),
            None => bail!("it has no `nbformat` number"),
        }
        let list = fields.get("cells").context("it has no `cells`")?;
        let cells: Vec<&RawValue> =
            serde_json::from_str(list.get()).context("`cells` is not a list")?;
        let read = |(at, raw)| Cell::parse(text, raw).with_context(|| format!("cell {}", at + 1));
        Ok(Self {
            cells: cells.into_iter().enumerate().map(read).collect::<Result<_>>()?,
            list: range_in(text, list),
            has_ids: number("nbformat_minor") >= Some(5),
            layout: Layout::of(text),
            text: text.to_owned(),
        })
    }

    /// The cell's id, or a name made from its place.
    pub fn label(&self, at: usize) -> String {
        self.cells[at].id.clone().unwrap_or_else(|| format!("cell-{at}"))
    }

    pub fn find(&self, label: &str) -> Result<usize> {
        let found: Vec<usize> =
            (0..self.cells.len()).filter(|at| self.label(*at) == label).collect();
        ensure!(
            found.len() < 2,
            "{} cells have the id `{label}`; use Edit to tell them apart",
            found.len()
        );
        found
            .first()
            .copied()
            .with_context(|| format!("no cell has the id `{label}`. Read the notebook for its ids"))
    }

    pub fn fields(&self, cell: &Cell) -> Result<Map<String, Value>> {
        Ok(serde_json::from_str(self.raw(cell))?)
    }

    /// The notebook's text with that cell changed. Its id and metadata stay, and a code cell's outputs.
    pub fn replace(&self, at: usize, kind: Kind, source: &str) -> Result<String> {
        Ok(self.splice(at..at + 1, Some(self.rewritten(&self.cells[at], kind, source)?)))
    }

    pub fn insert(&self, at: usize, kind: Kind, source: &str) -> String {
        // The same insertion gets the same id, so that a rejected one is recognised when it comes
        // again.
        let mut ids =
            (0..).map(|round| super::digest(format!("{round}{source}").as_bytes())[..8].to_owned());
        let id = ids
            .find(|id| self.cells.iter().all(|cell| cell.id.as_ref() != Some(id)))
            .filter(|_| self.has_ids);
        self.splice(at..at, Some(self.new_cell(id.as_deref(), kind, source)))
    }

    pub fn delete(&self, at: usize) -> String {
        self.splice(at..at + 1, None)
    }

    fn raw(&self, cell: &Cell) -> &str {
        &self.text[cell.range.clone()]
    }

    fn rewritten(&self, cell: &Cell, kind: Kind, source: &str) -> Result<String> {
        if kind != cell.kind {
            return Ok(self.cell_from(self.fields(cell)?, kind, source));
        }
        if source == cell.source {
            return Ok(self.raw(cell).to_owned());
        }
        let is_one_string = self.text[cell.source_range.clone()].starts_with('"');
        let value = if is_one_string { source.into() } else { lines(source) };
        let (head, tail) =
            (cell.range.start..cell.source_range.start, cell.source_range.end..cell.range.end);
        Ok([&self.text[head], &self.layout.format(&value, 3), &self.text[tail]].concat())
    }

    fn new_cell(&self, id: Option<&str>, kind: Kind, source: &str) -> String {
        self.cell_from(
            id.map(|id| ("id".to_owned(), id.into())).into_iter().collect(),
            kind,
            source,
        )
    }

    /// Adds what nbformat requires of this kind of cell, and drops what it forbids.
    fn cell_from(&self, mut fields: Map<String, Value>, kind: Kind, source: &str) -> String {
        fields.insert("cell_type".into(), json!(kind));
        fields.insert("source".into(), lines(source));
        fields.entry("metadata").or_insert_with(|| json!({}));
        if kind == Kind::Code {
            fields.remove("attachments");
            fields.extend([("execution_count".into(), Value::Null), ("outputs".into(), json!([]))]);
        } else {
            fields.retain(|name, _| name != "execution_count" && name != "outputs");
        }
        fields.sort_keys();
        self.layout.format(&fields.into(), 2)
    }

    fn splice(&self, replaced: Range<usize>, cell: Option<String>) -> String {
        let mut cells: Vec<&str> = self.cells.iter().map(|cell| self.raw(cell)).collect();
        cells.splice(replaced, cell.as_deref());
        self.with_cells(&cells)
    }

    /// The notebook's text with these cells, separated by the file's own white space.
    fn with_cells(&self, cells: &[&str]) -> String {
        let (start, end) = (self.list.start + 1, self.list.end - 1);
        let (new_lead, new_trail) = (self.layout.line_break(2), self.layout.line_break(1));
        let lead =
            self.cells.first().map_or(&*new_lead, |first| &self.text[start..first.range.start]);
        let trail = self.cells.last().map_or(&*new_trail, |last| &self.text[last.range.end..end]);
        let gaps: Vec<&str> = self
            .cells
            .windows(2)
            .map(|two| &self.text[two[0].range.end..two[1].range.start])
            .collect();
        let new_gap = format!(",{lead}");
        let mut text = self.text[..start].to_owned();
        for (at, cell) in cells.iter().enumerate() {
            text += if at == 0 {
                lead
            } else {
                gaps.get(at - 1).or(gaps.last()).copied().unwrap_or(&new_gap)
            };
            text += cell;
        }
        text + if cells.is_empty() { "" } else { trail } + &self.text[end..]
    }
}

impl Cell {
    fn parse(text: &str, raw: &RawValue) -> Result<Self> {
        let fields: RawFields =
            serde_json::from_str(raw.get()).ok().context("it is not an object")?;
        let field =
            |name: &str| fields.get(name).copied().with_context(|| format!("it has no `{name}`"));
        let (kind, source) = (field("cell_type")?.get(), field("source")?);
        let content = serde_json::from_str(source.get()).ok().and_then(|value| multiline(&value));
        Ok(Self {
            id: fields.get("id").and_then(|id| serde_json::from_str(id.get()).ok()),
            kind: serde_json::from_str(kind)
                .ok()
                .context("its `cell_type` is not code, markdown or raw")?,
            source: to_lf(&content.context("its `source` is not text")?).into_owned(),
            range: range_in(text, raw),
            source_range: range_in(text, source),
        })
    }
}

/// nbformat stores text as one string, or as a list of lines.
pub fn multiline(value: &Value) -> Option<String> {
    match value {
        Value::Array(lines) => lines.iter().map(Value::as_str).collect(),
        other => other.as_str().map(str::to_owned),
    }
}

fn lines(source: &str) -> Value {
    source.split_inclusive('\n').collect()
}

/// `part` was parsed from `text`, and so borrows from it.
fn range_in(text: &str, part: &RawValue) -> Range<usize> {
    let start = part.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + part.get().len()
}
