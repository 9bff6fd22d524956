//! Notices when git takes the user's uncommitted work out of a draft, as `git checkout .` does.
//!
//! Accepting would then take it out of their files, and the diff alone does not say whose it is.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::runtime::Handle;

use super::layer::Layer;
use crate::git::{status, top_folder};
use crate::log::LogError;
use crate::sandbox::Mount;
use crate::workspace::Workspace;

/// Looks at the files that a command has `changed`. Returns a note for the model. Blocks.
pub(super) fn note(
    layer: &Layer,
    mount: &Arc<Mount>,
    changed: &[PathBuf],
    workspace: &Workspace,
) -> Result<Option<String>> {
    let (root, sandbox) = (workspace.root(), Some(&layer.sandbox));
    let Some(top) = top_folder(&root).filter(|_| !changed.is_empty()) else { return Ok(None) };
    let (users, drafts, users_head, drafts_head) = Handle::current().block_on(async {
        tokio::join!(
            status::uncommitted(top, sandbox, None),
            status::uncommitted(top, sandbox, Some(mount)),
            status::head(top, sandbox, None),
            status::head(top, sandbox, Some(mount))
        )
    });
    let both = users.and_then(|users| Ok((users, drafts?)));
    let Some((users, drafts)) = both.or_log("cannot ask git what is uncommitted") else {
        return Ok(None);
    };
    if drafts_head != users_head
        && drafts_head.is_some_and(|(_, time)| time >= layer.made_at.as_second())
    {
        // A commit of the draft's may hold the work.
        return Ok(None);
    }
    let is_discarded = |path: &PathBuf| {
        path.to_str().is_some() && users.get(path).is_some_and(|it| it.is_gone(drafts.get(path)))
    };
    let (discarded, kept): (Vec<_>, Vec<_>) = changed.iter().cloned().partition(is_discarded);
    layer.draft.update_log(|log| {
        kept.iter().for_each(|path| _ = log.discarded.remove(path));
        log.discarded.extend(discarded.clone());
    })?;
    Ok((!discarded.is_empty()).then(|| {
        format!(
            "[It took the user's uncommitted work out of {}, and so would accepting the draft. \
             Unless they want that, put it back.]",
            workspace.display_all(&discarded)
        )
    }))
}
