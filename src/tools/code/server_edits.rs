//! Turns a language server's `WorkspaceEdit` into steps that are judged like any others.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use lsp_types::{self as lsp, DocumentChangeOperation, DocumentChanges, OneOf, ResourceOp};
use ropey::Rope;
use serde_json::{Value, json};

use crate::changes::apply::batch::Step;
use crate::changes::apply::recording;
use crate::language::{FilePosition, Session, wire};
use crate::policy::{Action, Target};
use crate::text::edits::{self, Replacement};
use crate::text::endings::first_lone_cr;
use crate::tools::framework::context::ToolContext;
use crate::tools::framework::hooks::CallHooks;
use crate::tools::framework::tool::PlannedAction;
use crate::workspace::Edit;

const MAX_FILES: usize = 200;
const MAX_ATTEMPTS: usize = 5;

pub enum Request<'a> {
    Rename {
        at: FilePosition,
        old: &'a str,
        new: &'a str,
    },
    /// `file` is one of the files that move, and selects the language server.
    Move {
        file: &'a Path,
        from: &'a Path,
        to: &'a Path,
    },
}

#[derive(Default)]
pub struct Proposal {
    /// The edits, under the paths that the files have before any move.
    pub edits: Vec<Edit>,
    pub moves: Vec<(PathBuf, PathBuf)>,
}

#[derive(Default)]
struct ServerEdits {
    edits: BTreeMap<PathBuf, Vec<lsp::TextEdit>>,
    moves: Vec<(PathBuf, PathBuf)>,
}

/// Asks the server for its edits. Their positions fit only the text that it had, and we learn which
/// files those are only from its answer. So it is asked again until those files are unchanged
/// between two answers.
pub async fn ask(
    session: &mut Session<'_>,
    request: &Request<'_>,
    context: &ToolContext,
) -> Result<Proposal> {
    let mut before = BTreeMap::new();
    let anchor_line = match request {
        Request::Rename { at, .. } => Some((at, session.line(at))),
        Request::Move { .. } => None,
    };
    for _ in 0..MAX_ATTEMPTS {
        if let Some((at, line)) = &anchor_line {
            let name = context.workspace.display(&at.path);
            ensure!(
                session.line(at).trim_end() == line.trim_end(),
                "{name} was changed meanwhile. Try again"
            );
        }
        let answer = match request {
            Request::Rename { at, new, .. } => {
                session.ask_at(at, "textDocument/rename", json!({"newName": new})).await?
            }
            Request::Move { file, from, to } => session.edits_for_move(file, (from, to)).await?,
        };
        let sent = read(answer.unwrap_or_default(), context)
            .with_context(|| format!("the edits of {} were refused", session.server_name))?;
        if let Some(doubt) = session.caveats.first() {
            bail!("some uses could be missed, because {doubt}");
        }
        let mut after = BTreeMap::new();
        for path in sent.edits.keys() {
            // A file that may not be written is not opened either.
            context.caller.question_for(&write_action(path))?;
            let text = recording::text_for_edit(&context.caller, path).await?;
            let missing = || {
                format!(
                    "{} would edit {}, which does not exist",
                    session.server_name,
                    context.workspace.display(path)
                )
            };
            after.insert(path.clone(), text.with_context(missing)?);
        }
        if after == before {
            let edit = |(path, base): (PathBuf, String)| {
                let name = context.workspace.display(&path);
                let text =
                    apply(session, &base, &sent.edits[&path], request).with_context(|| {
                        format!("the edits of {} do not fit {name}", session.server_name)
                    })?;
                anyhow::Ok(Edit::towards(
                    path,
                    Some(base),
                    &crate::text::endings::file_to_lf(&text),
                ))
            };
            let mut edits: Vec<Edit> = after.into_iter().map(edit).collect::<Result<_>>()?;
            edits.retain(|edit| !edit.hunks.is_empty());
            return Ok(Proposal { edits, moves: sent.moves });
        }
        before = after;
        session.refresh();
    }
    bail!("the files kept changing while {} worked. Try again", session.server_name)
}

impl Proposal {
    /// The edits as steps. The edit of a file that moves is applied under its new name.
    pub fn into_edit_steps(self) -> Vec<Step> {
        let step = |edit: Edit| {
            let path = self
                .moves
                .iter()
                .fold(edit.path, |path, (from, to)| path_after_move(path, from, to));
            Step::Edit { action: write_action(&path), edit: Edit { path, ..edit } }
        };
        self.edits.into_iter().map(step).collect()
    }
}

/// Runs the `before_tool` hooks for the files that the server added. They have already seen the
/// files that the call `named`.
pub async fn pass_hooks(
    steps: &[Step],
    named: &[PathBuf],
    input: Value,
    context: &ToolContext,
) -> Result<()> {
    let others = steps
        .iter()
        .flat_map(Step::paths)
        .filter(|path| !named.iter().any(|named| path.starts_with(named)));
    let action = Action::WriteAll(others.map(target).collect());
    CallHooks::new(context, input, &PlannedAction { target: String::new(), action }).before().await
}

fn target(path: &Path) -> Target {
    Target { named: path.to_owned(), real: path.to_owned() }
}

fn write_action(path: &Path) -> Action {
    Action::Write { target: target(path), overwrites: false }
}

fn path_after_move(path: PathBuf, from: &Path, to: &Path) -> PathBuf {
    path.strip_prefix(from).map_or(path.clone(), |below| to.join(below).components().collect())
}

fn read(edit: lsp::WorkspaceEdit, context: &ToolContext) -> Result<ServerEdits> {
    let roots = context.workspace.roots();
    let inside = |uri: &lsp::Url| {
        let path =
            wire::real_path(uri).filter(|path| roots.iter().any(|root| path.starts_with(root)));
        path.with_context(|| format!("{} is outside the workspace", uri.path()))
    };
    let mut sent = ServerEdits::default();
    let operations = match edit.document_changes {
        Some(DocumentChanges::Operations(all)) => all,
        Some(DocumentChanges::Edits(all)) => {
            all.into_iter().map(DocumentChangeOperation::Edit).collect()
        }
        None => {
            for (uri, edits) in edit.changes.unwrap_or_default() {
                sent.edits.entry(inside(&uri)?).or_default().extend(edits);
            }
            Vec::new()
        }
    };
    for operation in operations {
        match operation {
            DocumentChangeOperation::Edit(document) => {
                let path = inside(&document.text_document.uri)?;
                let path = sent
                    .moves
                    .iter()
                    .rfold(path, |path, (from, to)| path_after_move(path, to, from));
                let plain = document.edits.into_iter().map(|edit| match edit {
                    OneOf::Left(edit) => edit,
                    OneOf::Right(annotated) => annotated.text_edit,
                });
                sent.edits.entry(path).or_default().extend(plain);
            }
            DocumentChangeOperation::Op(ResourceOp::Rename(file)) => {
                sent.moves.push((inside(&file.old_uri)?, inside(&file.new_uri)?));
            }
            DocumentChangeOperation::Op(_) => bail!("they create or delete a file"),
        }
    }
    sent.edits.retain(|_, edits| !edits.is_empty());
    ensure!(sent.edits.len() <= MAX_FILES, "they change more than {MAX_FILES} files");
    Ok(sent)
}

fn apply(
    session: &Session,
    base: &str,
    sent: &[lsp::TextEdit],
    request: &Request,
) -> Result<String> {
    let text = Rope::from_str(base);
    let byte = |at| text.char_to_byte(session.offset(&text, at));
    let replacement = |edit: &lsp::TextEdit| Replacement {
        range: byte(edit.range.start)..byte(edit.range.end),
        text: edit.new_text.clone(),
    };
    let mut all: Vec<Replacement> = sent.iter().map(replacement).collect();
    all.sort_by_key(|edit| (edit.range.start, edit.range.end));
    all.dedup_by(|a, b| a.range == b.range && a.text == b.text && !a.range.is_empty());
    let is_ordered = all.iter().all(|edit| edit.range.start <= edit.range.end)
        && all.windows(2).all(|pair| pair[0].range.end <= pair[1].range.start);
    ensure!(is_ordered, "they overlap");
    let reach = all.last().map_or(0, |edit| edit.range.end);
    if let Some(at) = first_lone_cr(base).filter(|at| *at < reach) {
        let line = text.byte_to_line(at) + 1;
        bail!("line {line} has a lone CR, and language servers differ on whether that ends it");
    }
    if let Request::Rename { old, new, .. } = request {
        // Check that each edit replaces the old name, because the server's index may be older than
        // the file.
        let misses = |edit: &&Replacement| {
            edit.text == *new
                && !base[edit.range.clone()].is_empty()
                && base[edit.range.clone()] != **old
        };
        if let Some(edit) = all.iter().find(misses) {
            bail!("line {} has no `{old}` there", text.byte_to_line(edit.range.start) + 1);
        }
        ensure!(base.contains(old), "it has no `{old}`");
    }
    Ok(edits::apply(base, &all))
}
