//! Lands one change, in a buffer or on disk.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::change::{Change, Edit, Landed, Transition};
use super::delivery::{self, Attempt, Delivery, DeliveryOptions};
use super::misplaced::Misplaced;
use super::whole_file;
use crate::host::Editor;
use crate::os::disk;
use crate::text::edits;
use crate::text::endings::{self, is_blank, may_load_as};
use crate::workspace::{DiskState, Workspace};

/// How often an edit is recomputed because the user was typing elsewhere in the file.
const ATTEMPTS: usize = 8;
const DELETED: &str = "the file has been deleted";

/// The text to compute an edit against: the editor's own, wherever it will report it.
pub async fn text_for_edit(workspace: &Workspace, real: &Path) -> Result<Option<String>> {
    disk::ensure_writable(real)?;
    let documents = &workspace.documents;
    if let Some(editor) = workspace.editor_for(real)
        && !documents.is_open(real)
    {
        ensure_reported(workspace, real)?;
        let Some(file) = disk::read_text(real)? else { return Ok(None) };
        open(workspace, editor, real).await?;
        // Columns in a text that we decoded ourselves may not be the editor's.
        if !documents.is_open(real) && !file.charset.is_utf8() {
            let name = workspace.display(real);
            bail!("{name} is in {} and not open; ask the user to open it", file.charset.name());
        }
    }
    workspace.read(real)
}

/// Fails if the file has an edit in a buffer that bufmate cannot see.
pub fn ensure_reported(workspace: &Workspace, real: &Path) -> Result<()> {
    let has_unreported_edit =
        workspace.documents.unreported_edits().iter().any(|path| path == real);
    ensure!(!has_unreported_edit, delivery::unreported_message(workspace, real));
    Ok(())
}

pub async fn land(
    workspace: &Workspace,
    change: &Change,
    how: DeliveryOptions<'_>,
) -> Result<Landed> {
    let _file_lock = workspace.lock_file(change.path()).await;
    match change {
        Change::Edit(edit) => match editor_to_apply(workspace, edit, how) {
            Some(editor) if !how.editor_confirms && workspace.is_normalized(&edit.path) => {
                edit_beneath_buffer(workspace, editor, edit, how).await
            }
            Some(editor) => edit_buffer(workspace, editor, edit, how).await,
            None => edit_on_disk(edit, how),
        },
        Change::Put(put) => whole_file::put(workspace, put, how).await,
        Change::SetMode { path, mode } => whole_file::set_mode(path, *mode, how),
    }
}

/// `None` if the edit goes to the disk.
fn editor_to_apply<'a>(
    workspace: &'a Workspace,
    edit: &Edit,
    how: DeliveryOptions<'_>,
) -> Option<&'a dyn Editor> {
    let is_open = workspace.documents.is_open(&edit.path);
    // A buffer left over from a deleted file cannot be made to create that file again.
    if is_open && !workspace.exists(&edit.path) {
        return None;
    }
    // Nobody else asks the user, so the edit must not pass the editor by.
    if how.editor_confirms {
        return workspace.editor();
    }
    workspace.editor_for(&edit.path).filter(|_| !needs_disk(workspace, edit))
}

/// Whether the edit would not reach the file exactly by way of a buffer.
pub fn needs_disk(workspace: &Workspace, edit: &Edit) -> bool {
    let (path, before) = (&edit.path, edit.before());
    if workspace.documents.is_open(path) {
        // A buffer that an edit leaves as it is would never be saved.
        return edit.base.is_none()
            && workspace.read(path).is_ok_and(|text| text == Some(edit.after()));
    }
    let after = edit.after();
    // Plain Neovim loads the same buffer for a file that is absent, empty or one blank line.
    workspace.abilities().is_plain_neovim && is_blank(before) && is_blank(&after)
        || before.is_empty() && workspace.would_pick_other_endings(path, &after)
        || workspace.would_normalize(&after)
}

async fn edit_buffer(
    workspace: &Workspace,
    editor: &dyn Editor,
    edit: &Edit,
    how: DeliveryOptions<'_>,
) -> Result<Landed> {
    let path = &edit.path;
    let creates = edit.base.is_none();
    if creates {
        if workspace.read(path)?.is_some_and(|text| !is_blank(&text)) {
            return Ok(Landed::Conflict);
        }
        let after = Some(edit.after().into());
        (how.record_pending)(&Transition { after, in_buffer: true, ..Transition::default() })?;
        create_empty(workspace, editor, path).await?;
    } else if !workspace.exists(path) {
        return Ok(Landed::Refused(DELETED.to_owned()));
    }
    let delivery = Delivery { workspace, editor, path, creates, base: edit.base.as_ref(), how };
    let mut taken_back: Vec<Misplaced> = Vec::new();
    for _ in 0..ATTEMPTS {
        open(workspace, editor, path).await?;
        let stamp = disk::stamp(path);
        let is_back = |now: &str| taken_back.iter().any(|misplaced| misplaced.shows_in(now));
        match delivery.attempt(|now| edit.fit(now).filter(|_| !is_back(now))).await? {
            Attempt::Done(Landed::Conflict)
                if workspace.read(path)?.is_some_and(|now| is_back(&now)) =>
            {
                return Ok(in_wrong_place("an undo has brought that back. Tell the user"));
            }
            Attempt::Done(landed) => return Ok(landed),
            Attempt::Stale => {}
            Attempt::Misplaced(misplaced) => {
                if !take_back(&delivery, misplaced.clone()).await? {
                    return Ok(in_wrong_place("could not be taken back. Tell the user to undo it"));
                }
                let is_saved = |file: disk::TextFile| misplaced.shows_in(&file.text);
                if disk::stamp(path) != stamp && disk::read_text(path)?.is_some_and(is_saved) {
                    let rest =
                        "was saved. It is out of the buffer again; tell the user to save that";
                    return Ok(in_wrong_place(rest));
                }
                taken_back.push(misplaced);
            }
        }
    }
    Ok(Landed::Refused("the buffer kept changing while the edit was on its way".to_owned()))
}

fn in_wrong_place(outcome: &str) -> Landed {
    Landed::Unverified(format!(
        "the buffer was loaded again meanwhile, so it landed in the wrong place and {outcome}"
    ))
}

/// Returns `false` if the misplaced edit is still in the buffer.
async fn take_back(original: &Delivery<'_>, misplaced: Misplaced) -> Result<bool> {
    let how = DeliveryOptions::unrecorded("bufmate: take back a misplaced edit");
    let delivery = Delivery { how, ..*original };
    // A repair can be misplaced in its turn.
    let mut pending = vec![misplaced];
    for _ in 0..ATTEMPTS {
        let Some(latest) = pending.last() else { break };
        open(delivery.workspace, delivery.editor, delivery.path).await?;
        match delivery.attempt(|now| latest.repair(now)).await? {
            Attempt::Done(Landed::Applied(_)) => drop(pending.pop()),
            Attempt::Done(_) | Attempt::Stale => {}
            Attempt::Misplaced(misplaced) => pending.push(misplaced),
        }
    }
    Ok(pending.is_empty())
}

async fn create_empty(workspace: &Workspace, editor: &dyn Editor, path: &Path) -> Result<()> {
    disk::create_parent(path)?;
    match workspace.exists(path) {
        true => Ok(()),
        false if editor.abilities().creates => editor.create(&workspace.named(path)).await,
        false => disk::create(path, b"", disk::USUAL_MODE),
    }
}

/// Succeeds also when the editor opens the file and does not report it.
async fn open(workspace: &Workspace, editor: &dyn Editor, real: &Path) -> Result<()> {
    let documents = &workspace.documents;
    if editor.abilities().opens && !documents.is_open(real) {
        let opened = editor.open(&workspace.named(real)).await;
        opened.with_context(|| format!("cannot open {}", workspace.display(real)))?;
        if documents.within(delivery::QUIET, || documents.is_open(real)).await {
            documents.note_opened_for_agent(real);
        }
    }
    Ok(())
}

/// Makes an edit of a buffer's text in its file, which keeps the line endings that the buffer lacks.
async fn edit_beneath_buffer(
    workspace: &Workspace,
    editor: &dyn Editor,
    edit: &Edit,
    how: DeliveryOptions<'_>,
) -> Result<Landed> {
    let (path, documents) = (&edit.path, &workspace.documents);
    let Some(file) = disk::read_text(path)? else { return Ok(Landed::Refused(DELETED.to_owned())) };
    let of_file = may_load_as(&file.text, edit.before()).then(|| Edit {
        path: path.clone(),
        hunks: endings::edits_of_loaded(&file.text, &edit.after()),
        base: Some(file.text.into()),
    });
    let landed = edit_on_disk(of_file.as_ref().unwrap_or(edit), how)?;
    let written = disk::stamp(path);
    workspace.try_reload(path).await;
    // If the user began to type before the reload, their save would overwrite the edit.
    if matches!(landed, Landed::Applied(_))
        && documents.disk_state(path) == Some(DiskState::Outdated { clean: false })
        && workspace.read(path)?.is_some_and(|now| edit.fit(&now).is_some())
        && disk::stamp(path) == written
    {
        disk::write(path, &file.bytes)?;
        return edit_buffer(workspace, editor, edit, how).await;
    }
    Ok(landed)
}

fn edit_on_disk(edit: &Edit, how: DeliveryOptions<'_>) -> Result<Landed> {
    let (before, after, bytes) = match (disk::read_text(&edit.path)?, &edit.base) {
        (None, Some(_)) => return Ok(Landed::Refused(DELETED.to_owned())),
        (None, None) => (None, edit.after(), edit.after().into_bytes()),
        (Some(file), _) => {
            let Some(hunks) = edit.fit(&file.text) else { return Ok(Landed::Conflict) };
            let small = edits::tighten(&file.text, &hunks);
            let bytes = file.charset.splice(&file.bytes, &file.text, &small)?;
            let after = edits::apply(&file.text, &hunks);
            (Some(file.text.into()), after, bytes)
        }
    };
    let transition = Transition { before, after: Some(after.into()), ..Transition::default() };
    (how.record_pending)(&transition)?;
    disk::write(&edit.path, &bytes)?;
    Ok(Landed::Applied(transition))
}
