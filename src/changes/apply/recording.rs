//! Lands a change with the ledger looking on: it is stored as pending first, and settled afterwards.

use std::borrow::Cow;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use tracing::Instrument;

use crate::changes::ledger::Ledger;
use crate::changes::ledger::chat_ledger::ChatLedger;
use crate::changes::ledger::pending_change::{Cause, Origin, PendingChange};
use crate::config::dirs;
use crate::host::{Approval, ChatId};
use crate::log::LogError;
use crate::permissions::Caller;
use crate::tree::write_journal::{Listeners, Writer};
use crate::tree::{FileDiff, Node, Store, Version};
use crate::workspace::apply::landing;
use crate::workspace::{Change, DeliveryOptions, Edit, Landed, Move, Mover, Put, Transition};

const NO_COPY: &str = "it stays as it is, because `/undo` could not bring it back";

/// How a change comes about.
pub struct ApplyOptions<'a> {
    pub cause: Cause,
    /// Names the undo step.
    pub label: &'a str,
    pub editor_confirms: bool,
    /// The editor deletes or moves a file also if it is not open.
    pub prefers_editor: bool,
    /// The change is refused if it would destroy a file of which no copy can be stored. Only taking
    /// back a failed transaction does without.
    pub needs_copy: bool,
}

impl<'a> ApplyOptions<'a> {
    pub fn new(cause: Cause, label: &'a str) -> Self {
        Self { cause, label, editor_confirms: false, prefers_editor: true, needs_copy: true }
    }
}

/// If this future is dropped or fails, the change stays pending, and the ledger settles it from the file.
/// The ledger hears of a draft's changes only when they are accepted.
pub async fn land(
    ledger: &Ledger,
    caller: &Caller,
    change: &Change,
    options: ApplyOptions<'_>,
) -> Result<Landed> {
    let (workspace, path) = (caller.workspace(), change.path());
    if let Some(draft) = workspace.draft_for(path) {
        return draft.apply(change, workspace.version(path)?);
    }
    let ApplyOptions { cause, label, editor_confirms, prefers_editor, needs_copy } = options;
    let origin = Origin::new(caller, cause);
    let awaited = AwaitedChange { ledger, chat_id: &caller.chat_id, id: fastrand::u64(..) };
    let first_version = OnceLock::new();
    let record_pending = |planned: &Transition| {
        ledger.refresh_for(path);
        let on_disk = first_version.get_or_init(|| version_to_keep(ledger, caller, path, planned));
        let mut planned = Transition { on_disk: on_disk.clone(), ..planned.clone() };
        let kept = store_of(caller).keep(&mut planned.on_disk);
        if needs_copy && !planned.in_buffer {
            kept.context(NO_COPY)?;
        }
        awaited.store(origin.clone(), path, &planned, needs_copy)
    };
    let sending =
        DeliveryOptions { label, editor_confirms, prefers_editor, record_pending: &record_pending };

    if matches!(
        change,
        Change::Edit(Edit { base: None, .. })
            | Change::Put(Put { diff: FileDiff { before: None, .. }, .. })
    ) {
        create_folders_for(ledger, caller, path, &origin.cause).await?;
    }
    let existed = path.exists();
    let span = tracing::info_span!("edit", path = %path.display());
    let landed =
        Box::pin(landing::land(&workspace, change, sending)).instrument(span.clone()).await;
    span.in_scope(|| match &landed {
        Ok(landed) => tracing::info!("{}", landed.describe()),
        Err(error) => tracing::warn!("it failed: {error:#}"),
    });
    let landed = landed?;
    let result = match &landed {
        Landed::Unverified(_) => return Ok(landed),
        Landed::Applied(change) | Landed::Partly(change) => Some(change),
        // The empty file that was made for the edit is a change all the same.
        _ if matches!(change, Change::Edit(_))
            && !existed
            && path.metadata().is_ok_and(|file| file.len() == 0) =>
        {
            Some(&Transition { after: Some("".into()), ..Transition::default() })
        }
        Landed::Declined | Landed::DeclinedOrStale | Landed::Refused(_) | Landed::Conflict => None,
    };
    let result = result.map(|change| with_marks(change, &origin.cause));
    ledger.settle(&caller.chat_id, awaited.id, result.as_deref());
    Ok(landed)
}

/// Only text that the ledger follows gets review marks, so an unreviewed change is given its texts.
fn with_marks<'a>(change: &'a Transition, cause: &Cause) -> Cow<'a, Transition> {
    let is_unreviewed =
        matches!(cause, Cause::Tool { reviewed: false } | Cause::Move { reviewed: false, .. });
    is_unreviewed.then(|| change.with_texts()).flatten().unwrap_or(Cow::Borrowed(change))
}

/// The file on disk, if this is the turn's first edit of its text.
fn version_to_keep(ledger: &Ledger, caller: &Caller, path: &Path, planned: &Transition) -> Version {
    let is_known = |chat_ledger: &ChatLedger| {
        chat_ledger.entry(&caller.turn_id, path).is_some_and(|entry| !entry.only_changes_mode())
    };
    if planned.before.is_none() || ledger.read(&caller.chat_id, is_known) == Some(true) {
        return None;
    }
    Node::read(path).or_log("cannot keep a file's bytes")?
}

pub fn store_of(caller: &Caller) -> Store {
    Store::at(dirs::chat_files(&caller.chat_id))
}

/// Makes the missing folders above `path` as changes of their own, so that `/undo` removes them.
async fn create_folders_for(
    ledger: &Ledger,
    caller: &Caller,
    path: &Path,
    cause: &Cause,
) -> Result<()> {
    if !matches!(cause, Cause::Tool { .. } | Cause::Move { .. }) {
        return Ok(());
    }
    let missing = path.ancestors().skip(1).take_while(|folder| folder.symlink_metadata().is_err());
    for folder in Vec::from_iter(missing).into_iter().rev() {
        let diff = FileDiff { path: folder.into(), before: None, after: Some(Node::new_folder()) };
        let options = ApplyOptions::new(Cause::Tool { reviewed: true }, "");
        let created = Box::pin(land(ledger, caller, &Change::Put(diff.into()), options)).await;
        created.with_context(|| format!("cannot create the folder {}", folder.display()))?;
    }
    Ok(())
}

/// Records a move as a creation and a deletion. If it fails, the ledger settles both from the files.
pub async fn land_move(
    ledger: &Ledger,
    caller: &Caller,
    file: &Move,
    mover: Mover,
    [of_creation, of_deletion]: [Cause; 2],
) -> Result<()> {
    let workspace = caller.workspace();
    if let Some(draft) = workspace.draft_for(&file.from) {
        return draft.rename(&file.from, &file.to, workspace.version(&file.from)?);
    }
    create_folders_for(ledger, caller, &file.to, &of_creation).await?;
    ledger.refresh_for(&file.from);
    let [mut creation, mut deletion] = file.transitions(&workspace)?;
    // A large file is read where it is, so it must be stored before it moves.
    for change in [&mut creation, &mut deletion] {
        change.for_nodes(|node| store_of(caller).keep(node)).or_log("cannot store a moved file");
    }
    let creation = with_marks(&creation, &of_creation).into_owned();
    let deletion = with_marks(&deletion, &of_deletion).into_owned();
    let record_pending = |cause: Cause, path: &Path, planned: &Transition| {
        let awaited = AwaitedChange { ledger, chat_id: &caller.chat_id, id: fastrand::u64(..) };
        awaited.store(Origin::new(caller, cause), path, planned, false).map(|()| awaited)
    };
    let created = record_pending(of_creation, &file.to, &creation)?;
    let deleted = record_pending(of_deletion, &file.from, &deletion)?;

    let span = tracing::info_span!("edit", path = %file.from.display());
    let moved = file.land(&workspace, &deletion, mover).instrument(span.clone()).await;
    span.in_scope(|| match &moved {
        Ok(()) => tracing::info!("it was moved to {}", file.to.display()),
        Err(error) => tracing::warn!("the move failed: {error:#}"),
    });
    moved?;
    ledger.settle(&caller.chat_id, created.id, Some(&creation));
    ledger.settle(&caller.chat_id, deleted.id, Some(&deletion));
    Ok(())
}

/// The text to compute a change against, once buffer and disk agree. `None` if there is no file.
pub async fn text_for_edit(caller: &Caller, real: &Path) -> Result<Option<String>> {
    until_current(caller, real).await?;
    landing::text_for_edit(&caller.workspace(), real).await
}

/// As `text_for_edit`, for a write of the whole file. That creates one which only a blank buffer
/// stands for, so that `/undo` removes it again.
pub async fn text_to_replace(caller: &Caller, real: &Path) -> Result<Option<String>> {
    let (text, workspace) = (text_for_edit(caller, real).await?, caller.workspace());
    let is_new = workspace.editor_for(real).is_some() && workspace.documents.awaits_its_file(real);
    Ok(text.filter(|_| !is_new))
}

/// The current version of a file that is to be moved or deleted, once buffer and disk agree. The
/// file is not opened in the editor for this.
pub async fn version_for_removal(caller: &Caller, real: &Path) -> Result<Node> {
    let workspace = caller.workspace();
    ensure_current(caller, real).await?;
    workspace.version(real)?.with_context(|| format!("{} does not exist", workspace.display(real)))
}

/// Returns once the file's buffer, if it has one, is known and not behind the disk.
pub async fn ensure_current(caller: &Caller, real: &Path) -> Result<()> {
    until_current(caller, real).await?;
    landing::ensure_reported(&caller.workspace(), real)
}

async fn until_current(caller: &Caller, real: &Path) -> Result<()> {
    let workspace = caller.workspace();
    workspace.try_reload(real).await;
    let is_current = || !workspace.documents.is_outdated(real);
    if !is_current() && workspace.draft_for(real).is_none() {
        let name = workspace.display(real);
        let detail = format!(
            "{name} changed on disk, and its buffer shows other text. The edit goes on when you \
             have reloaded it."
        );
        let request = Approval::wait(format!("Reload {name} to go on"), detail, real);
        if caller.ask_until(request, is_current).await.is_some() {
            anyhow::bail!(
                "Not applied: {name} changed on disk, and the user did not reload its buffer."
            );
        }
    }
    Ok(())
}

struct AwaitedChange<'a> {
    ledger: &'a Ledger,
    chat_id: &'a ChatId,
    id: u64,
}

impl AwaitedChange<'_> {
    /// Stores the change as pending, and tells running commands that it is not theirs.
    fn store(
        &self,
        origin: Origin,
        path: &Path,
        planned: &Transition,
        needs_copy: bool,
    ) -> Result<()> {
        let pending = PendingChange::new(origin, path.to_owned(), planned.clone());
        self.ledger.update(self.chat_id, |chat_ledger| chat_ledger.set_pending(self.id, pending));
        let destroys_file = matches!(&planned.nodes, Some([Some(Node::File { .. }), _]));
        if needs_copy && destroys_file && !planned.only_changes_mode() {
            let stored = self.ledger.ensure_stored(self.chat_id).context(NO_COPY);
            stored.inspect_err(|_| self.ledger.settle(self.chat_id, self.id, None))?;
        }
        let listeners = Listeners::find();
        if !listeners.is_empty()
            && let Some(change) = change_on_disk(path, planned)
        {
            listeners.announce(Writer::Bufmate, &change);
        }
        Ok(())
    }
}

/// `None` if the change stays in a buffer. A new file is created empty for its buffer.
fn change_on_disk(path: &Path, planned: &Transition) -> Option<FileDiff> {
    let [before, after] = planned.nodes.clone().or_else(|| {
        let before = Node::read(path).ok()?;
        let text = match planned.in_buffer {
            true => before.is_none().then_some("")?,
            false => planned.text_after(),
        };
        let after = Node::from_text(&before, text).ok()?;
        Some([before, Some(after)])
    })?;
    Some(FileDiff { path: path.into(), before, after })
}

impl Drop for AwaitedChange<'_> {
    fn drop(&mut self) {
        self.ledger.update(self.chat_id, |chat_ledger| chat_ledger.stop_awaiting(self.id));
    }
}
