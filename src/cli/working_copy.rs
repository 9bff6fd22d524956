//! Says which kind of working copy drafts get on this machine, for `doctor` and `setup`.

use std::path::Path;

use crate::config::Settings;
use crate::sandbox::{Sandbox, WorkingCopyKind, remedy};

/// The flag says whether that is the best kind.
pub fn describe_drafts(settings: &Settings, root: &Path) -> (bool, String) {
    let sandbox = Sandbox::new(&settings.sandbox, vec![root.to_owned()])
        .map_err(|error| format!("{error:#}"));
    let servers = "Language servers get the draft's text, but do not see its new or deleted files.";
    let kind = match sandbox.as_ref().map(Sandbox::working_copy) {
        Ok(Ok(WorkingCopyKind::Overlay)) => {
            return (true, "overlay: commands run on the draft".to_owned());
        }
        Ok(Ok(WorkingCopyKind::BoundCopy)) => {
            format!("copy: commands run in a private copy, at the project's own path.\n{servers}")
        }
        Ok(Ok(WorkingCopyKind::RelocatedCopy)) => format!(
            "copy: commands run in a private copy at another path, and cannot read the project.\n{servers}"
        ),
        _ => "edits only: a command that may write first asks to land the draft.".to_owned(),
    };
    let why = sandbox.map_or_else(Some, |it| it.why_no_overlay());
    let why = why.unwrap_or("`draft.working_copy` is `copy`".to_owned());
    let remedy = remedy(&why).map(|step| format!("\n{step}")).unwrap_or_default();
    (false, format!("{kind}\nThere is no overlay, because {why}.{remedy}"))
}
