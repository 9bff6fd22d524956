//! Resolves a name that the model gives to exactly one symbol.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use lsp_types::{DocumentSymbol, DocumentSymbolResponse, GotoDefinitionResponse, SymbolKind};
use serde_json::json;

use super::session::{FilePosition, Session};
use super::wire;
use crate::policy::{Action, Target};
use crate::text::display::{clip, counted};

/// How many occurrences of a name are looked up. Each costs one request.
const MAX_OCCURRENCES: usize = 300;
const MAX_CANDIDATES: usize = 20;
const MAX_LINE_BYTES: usize = 200;
const SEPARATORS: &[&str] = &["::", "->", ".", "#", ":"];

/// A symbol's name, such as `total` or `Cart.total`.
pub struct Name {
    pub own: String,
    /// The class or module that the symbol belongs to.
    qualifier: Option<String>,
}

pub struct Symbol {
    pub occurrences: Vec<FilePosition>,
    /// Where the symbol is defined. Empty if the server knows no definition.
    pub definitions: BTreeSet<FilePosition>,
}

/// An entry of a file's outline.
pub struct SymbolEntry {
    pub spot: FilePosition,
    /// The names of the entries that it is in, outermost first.
    pub parents: Vec<String>,
    pub is_local: bool,
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl Name {
    pub fn parse(given: &str) -> Result<Self> {
        let given = given.trim().trim_matches('`').trim_end_matches("()");
        let dotted = SEPARATORS.iter().fold(given.to_owned(), |text, it| text.replace(it, " "));
        let mut parts = dotted.split_whitespace().rev().map(str::to_owned);
        let Some(own) = parts.next() else {
            bail!("`symbol` is empty; give a name, such as `total` or `Cart.total`")
        };
        // A preceding word with only a space after it is a keyword, as in `def total`, and not a
        // qualifier.
        let is_qualified = SEPARATORS.iter().any(|separator| given.contains(separator));
        Ok(Self { own, qualifier: parts.next().filter(|_| is_qualified) })
    }

    pub fn occurs_in(&self, text: &str) -> bool {
        text.lines().any(|line| !self.columns_in(line).is_empty())
    }

    fn columns_in(&self, line: &str) -> Vec<usize> {
        let stands_alone = |at: &usize| {
            !line[..*at].ends_with(is_word) && !line[at + self.own.len()..].starts_with(is_word)
        };
        let starts = line.match_indices(&self.own).map(|(at, _)| at);
        starts.filter(stands_alone).map(|at| line[..at].chars().count()).collect()
    }
}

impl Symbol {
    /// The best position for a request about the symbol, which is its definition if that is in the
    /// project. At an import, some servers would only rename that file's alias.
    pub fn anchor(&self, name: &Name, session: &mut Session) -> FilePosition {
        self.anchors(name, session).remove(0)
    }

    /// All such positions, at least one. An overriding method has several, and each has references
    /// of its own.
    pub fn anchors(&self, name: &Name, session: &mut Session) -> Vec<FilePosition> {
        let roots = session.workspace.roots();
        let is_own = |spot: &&FilePosition| {
            roots.iter().any(|root| spot.path.starts_with(root))
                && name.columns_in(&session.line(spot)).contains(&spot.column)
        };
        let own: Vec<FilePosition> = self.definitions.iter().filter(is_own).cloned().collect();
        if own.is_empty() { vec![self.occurrences[0].clone()] } else { own }
    }

    fn has(&self, spot: &FilePosition) -> bool {
        self.definitions.contains(spot) || self.occurrences.contains(spot)
    }
}

/// `line` counts from 1. If the name stands for several symbols in `files`, the error lists them.
pub async fn find(
    session: &mut Session<'_>,
    name: &Name,
    files: &[PathBuf],
    line: Option<usize>,
) -> Result<Symbol> {
    let occurrences = occurrences(session, name, files, line)?;
    let (mut symbols, mut unknown) = (Vec::<Symbol>::new(), Vec::new());
    for spot in occurrences {
        let definitions = definitions(session, &spot).await?;
        let mut symbol = Symbol { occurrences: vec![spot], definitions };
        if symbol.definitions.is_empty() {
            unknown.push(symbol);
            continue;
        }
        // clangd goes from a definition to its declaration and back, so merge symbols that share
        // any position.
        let mut at = 0;
        while let Some(other) = symbols.get(at) {
            match symbol.definitions.iter().chain(&symbol.occurrences).any(|spot| other.has(spot)) {
                true => {
                    let earlier = symbols.remove(at);
                    symbol.definitions.extend(earlier.definitions);
                    symbol.occurrences.splice(..0, earlier.occurrences);
                }
                false => at += 1,
            }
        }
        symbols.push(symbol);
    }
    // If some occurrences have a definition, those without one are only words in comments and
    // strings.
    if symbols.is_empty() {
        symbols = unknown;
        symbols.dedup_by_key(|it| (it.occurrences[0].path.clone(), it.occurrences[0].line));
    }
    choose(session, name, symbols).await
}

fn occurrences(
    session: &mut Session,
    name: &Name,
    files: &[PathBuf],
    line: Option<usize>,
) -> Result<Vec<FilePosition>> {
    let mut all = Vec::new();
    for path in files {
        let text = session.text(path).unwrap_or_default();
        let spots = text.lines().enumerate().flat_map(|(line, text)| {
            let columns = name.columns_in(&text.to_string()).into_iter();
            columns.map(move |column| FilePosition { path: path.clone(), line, column })
        });
        all.extend(spots.enumerate());
    }
    let (own, place) = (&name.own, session.workspace.display_all(files));
    ensure!(!all.is_empty(), "`{own}` does not occur in {place}");
    if let Some(line) = line {
        let mut lines: Vec<usize> = all.iter().map(|(_, spot)| spot.line + 1).collect();
        lines.sort_by_key(|other| other.abs_diff(line));
        all.retain(|(_, spot)| spot.line + 1 == line);
        ensure!(
            !all.is_empty(),
            "`{own}` is not on line {line} of {place}. The nearest line with it is {}",
            lines[0]
        );
    }
    if all.len() > MAX_OCCURRENCES {
        let doubt = format!(
            "only {MAX_OCCURRENCES} of its {} occurrences were told apart; give `file_path` and `line`",
            all.len()
        );
        session.caveats.insert(doubt);
        all.sort_by_key(|(rank, _)| *rank);
        all.truncate(MAX_OCCURRENCES);
    }
    Ok(all.into_iter().map(|(_, spot)| spot).collect())
}

async fn choose(session: &mut Session<'_>, name: &Name, symbols: Vec<Symbol>) -> Result<Symbol> {
    let (mut fitting, mut others) = (Vec::new(), Vec::new());
    for symbol in symbols {
        let fits = match &name.qualifier {
            Some(qualifier) => is_in(session, &symbol, qualifier).await,
            None => true,
        };
        if fits { &mut fitting } else { &mut others }.push(symbol);
    }
    if fitting.len() == 1 {
        return Ok(fitting.remove(0));
    }
    let own = &name.own;
    let (problem, candidates) = match &name.qualifier {
        Some(qualifier) if fitting.is_empty() => {
            (format!("No `{own}` here is known to be in `{qualifier}`"), others)
        }
        _ => (format!("`{own}` names {} here", counted(fitting.len(), "symbol")), fitting),
    };
    let anchors: BTreeSet<FilePosition> =
        candidates.iter().map(|it| it.anchor(name, session)).collect();
    let listed = list(session, anchors, MAX_CANDIDATES);
    bail!("{problem}. Choose one with `file_path` and `line`:\n{listed}")
}

async fn is_in(session: &mut Session<'_>, symbol: &Symbol, qualifier: &str) -> bool {
    for spot in &symbol.occurrences {
        let before: String = session.line(spot).chars().take(spot.column).collect();
        let before = before.replace(".prototype.", ".");
        let before = SEPARATORS.iter().find_map(|separator| before.strip_suffix(separator));
        let mut words = before.into_iter().flat_map(|it| it.rsplit(|c| !is_word(c)));
        if words.next() == Some(qualifier) {
            return true;
        }
    }
    for definition in &symbol.definitions {
        let entries = outline(session, &definition.path).await.unwrap_or_default();
        let entry = entries.iter().find(|entry| entry.spot == *definition);
        let is_inside = match entry.and_then(|entry| entry.parents.last()) {
            // Match by word, because Rust's outline names the parent `impl Cart`.
            Some(parent) => parent.split(|c: char| !is_word(c)).any(|word| word == qualifier),
            None => definition.path.file_stem().is_some_and(|stem| stem == qualifier),
        };
        if is_inside {
            return true;
        }
    }
    false
}

pub async fn definitions(
    session: &mut Session<'_>,
    spot: &FilePosition,
) -> Result<BTreeSet<FilePosition>> {
    let found = session.ask_at(spot, "textDocument/definition", json!({})).await;
    let places = match found {
        Ok(Some(GotoDefinitionResponse::Scalar(one))) => vec![(one.uri, one.range.start)],
        Ok(Some(GotoDefinitionResponse::Array(all))) => {
            all.into_iter().map(|one| (one.uri, one.range.start)).collect()
        }
        Ok(Some(GotoDefinitionResponse::Link(all))) => {
            all.into_iter().map(|one| (one.target_uri, one.target_selection_range.start)).collect()
        }
        Ok(None) => Vec::new(),
        // gopls answers with an error where there is no identifier.
        Err(error) if error.is::<wire::Refusal>() => Vec::new(),
        Err(error) => return Err(error),
    };
    Ok(places.iter().filter_map(|(uri, at)| session.spot(uri, *at)).collect())
}

/// The symbols that a file defines, in the order of the file.
pub async fn outline(session: &mut Session<'_>, file: &Path) -> Result<Vec<SymbolEntry>> {
    let (mut entries, uri) = (Vec::new(), wire::uri(file)?);
    match session.ask(file, "textDocument/documentSymbol", json!({})).await? {
        Some(DocumentSymbolResponse::Nested(top)) => {
            let mut left: Vec<(DocumentSymbol, Vec<String>, bool)> =
                top.into_iter().map(|symbol| (symbol, Vec::new(), false)).collect();
            while let Some((symbol, parents, is_local)) = left.pop() {
                let is_code = [SymbolKind::FUNCTION, SymbolKind::METHOD, SymbolKind::CONSTRUCTOR]
                    .contains(&symbol.kind);
                let around = [parents.clone(), vec![symbol.name.clone()]].concat();
                // gopls names a method `(*Cart).Total`, and clangd its definition `Cart::total`.
                let owner = SEPARATORS.iter().find_map(|it| symbol.name.rsplit_once(it));
                let parents =
                    [parents, Vec::from_iter(owner.map(|(owner, _)| owner.to_owned()))].concat();
                let children = symbol.children.into_iter().flatten();
                left.extend(children.map(|child| (child, around.clone(), is_local || is_code)));
                let spot = session.spot(&uri, symbol.selection_range.start);
                entries.extend(spot.map(|spot| SymbolEntry { spot, parents, is_local }));
            }
        }
        Some(DocumentSymbolResponse::Flat(all)) => {
            for symbol in all {
                let parents = Vec::from_iter(symbol.container_name.filter(|name| !name.is_empty()));
                let spot = session.spot(&uri, symbol.location.range.start);
                entries.extend(spot.map(|spot| SymbolEntry { spot, parents, is_local: false }));
            }
        }
        None => {}
    }
    entries.sort_by(|a, b| a.spot.cmp(&b.spot));
    Ok(entries)
}

/// `path:line: text` for each line, as far as the rules let the model see it.
pub fn list(
    session: &mut Session,
    spots: impl IntoIterator<Item = FilePosition>,
    limit: usize,
) -> String {
    let rules = session.caller.rules();
    let (mut lines, mut seen, mut hidden) = (Vec::new(), BTreeSet::new(), 0);
    for spot in spots.into_iter().filter(|spot| seen.insert((spot.path.clone(), spot.line))) {
        if !rules.policy.may_show(&spot.path, false) {
            hidden += 1;
            continue;
        }
        let place = format!("{}:{}", session.workspace.display(&spot.path), spot.line + 1);
        let target = Target { named: spot.path.clone(), real: spot.path.clone() };
        lines.push(match rules.policy.judge("Read", &Action::Read(target)).is_allow() {
            true => format!("{place}: {}", clip(session.line(&spot).trim(), MAX_LINE_BYTES)),
            false => format!("{place}: [reading it needs approval]"),
        });
    }
    let unlisted = lines.len().saturating_sub(limit);
    lines.truncate(limit);
    lines.extend((unlisted > 0).then(|| format!("[{unlisted} more are not listed.]")));
    lines.extend((hidden > 0).then(|| format!("[{hidden} more in files that a rule denies.]")));
    lines.join("\n")
}
