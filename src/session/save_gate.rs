//! Keeps the buffers and the disk in step around a command: saves before it, and reloads after it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::timeout;

use super::Call;
use crate::host::{Approval, ApprovalKind, Choice, Decision, Level};
use crate::policy::{Action, Target};
use crate::workspace::buffers::DiskState;

/// How long a save or reload may take to be reported, once the editor has said that it is done.
const REPORT_DELAY: Duration = Duration::from_secs(2);
/// Nothing reports the save of a buffer that we are not attached to, so a wait looks at the disk.
const DISK_POLL: Duration = Duration::from_millis(250);

impl Call {
    /// Returns once everything that the agent changed is on disk, with a note on what is not.
    pub async fn pass_save_gate(&self) -> Result<Option<String>> {
        let workspace = &self.workspace;
        let Some(editor) = workspace.editor() else { return Ok(None) };
        if editor.abilities().saves {
            workspace.unseen_edits();
            for (path, state) in self.buffer_states() {
                let DiskState::Unsaved { by_agent: true, by_user } = state else { continue };
                if by_user {
                    let consent = self
                        .permit(&Action::Save(Target { named: path.clone(), real: path.clone() }))
                        .await;
                    consent.with_context(|| {
                        format!(
                            "The command did not run, because {} was not saved",
                            workspace.display(&path)
                        )
                    })?;
                }
                if let Err(error) = workspace.in_time(editor.save(&path)).await {
                    self.session.notice(
                        Level::Warning,
                        format!("Cannot save {}: {error:#}", workspace.display(&path)),
                    );
                    continue;
                }
                let _ = timeout(REPORT_DELAY, workspace.buffers.until(|| !self.awaits_save(&path)))
                    .await;
            }
        }
        let waiting = || {
            let mut waiting = workspace.unseen_edits();
            waiting.extend(
                workspace.buffers.paths().into_iter().filter(|path| self.awaits_save(path)),
            );
            waiting
        };
        let files = waiting();
        if !files.is_empty() {
            let names = self.names(&files);
            let detail = format!(
                "The command needs the agent's edits on disk. It starts when you have saved {names}."
            );
            if !self
                .wait_for_user(
                    format!("Save {names} to run the command"),
                    detail,
                    &files[0],
                    || waiting().is_empty(),
                )
                .await
            {
                anyhow::ensure!(
                    !self.cancel.is_cancelled(),
                    "Cancelled by the user; the command did not run."
                );
                workspace.forget_unseen_edits();
                bail!(
                    "The command did not run: the user did not save {names}, so it would have seen older text."
                );
            }
        }
        let unsaved = self.buffers_where(|state| matches!(state, DiskState::Unsaved { .. }));
        Ok((!unsaved.is_empty()).then(|| {
            format!(
                "[The command could not see the user's unsaved changes in {}.]",
                self.names(&unsaved)
            )
        }))
    }

    fn awaits_save(&self, path: &Path) -> bool {
        let buffers = &self.workspace.buffers;
        matches!(
            buffers.disk_state(path),
            Some(
                DiskState::Unsaved { by_agent: true, .. }
                    | DiskState::Outdated { by_agent: true, .. }
            )
        )
    }

    /// Brings open buffers up to date with the disk, or tells the user to. Returns a note for the model.
    pub async fn reload_changed_buffers(&self) -> Option<String> {
        let mut outdated = self.buffers_where(|state| matches!(state, DiskState::Outdated { .. }));
        for path in &outdated {
            self.try_reload(path).await;
        }
        outdated.retain(|path| self.is_outdated(path));
        let names = self.names(&outdated);
        if outdated.is_empty() {
            return None;
        }
        self.session.notice(
            Level::Warning,
            format!(
                "{names} changed on disk. Reload it in the editor; edits to it wait until then."
            ),
        );
        Some(format!(
            "[{names} changed on disk, and the editor still shows older text. Edits to it wait for a reload.]"
        ))
    }

    pub async fn hold_until_reloaded(&self, path: &Path) -> Result<()> {
        self.try_reload(path).await;
        if !self.is_outdated(path) {
            return Ok(());
        }
        let name = self.workspace.display(path);
        let detail = format!(
            "{name} changed on disk, and its buffer shows other text. The edit goes on when you have reloaded or saved it."
        );
        if !self
            .wait_for_user(format!("Reload {name} to go on"), detail, path, || {
                !self.is_outdated(path)
            })
            .await
        {
            bail!("Not applied: {name} changed on disk, and the user did not reload its buffer.");
        }
        Ok(())
    }

    /// Only a buffer with nothing unsaved is reloaded, since a reload discards.
    pub async fn try_reload(&self, path: &Path) {
        let workspace = &self.workspace;
        if let Some(editor) = workspace.editor().filter(|editor| editor.abilities().reloads)
            && matches!(
                workspace.buffers.disk_state(path),
                Some(DiskState::Outdated { clean: true, .. })
            )
            && workspace.in_time(editor.reload(path)).await.is_ok()
        {
            let _ =
                timeout(REPORT_DELAY, workspace.buffers.until(|| !self.is_outdated(path))).await;
        }
    }

    pub fn is_outdated(&self, path: &Path) -> bool {
        matches!(self.workspace.buffers.disk_state(path), Some(DiskState::Outdated { .. }))
    }

    /// `false` if the user gives up instead.
    async fn wait_for_user(
        &self,
        title: String,
        detail: String,
        path: &Path,
        done: impl Fn() -> bool + Sync,
    ) -> bool {
        let request = Approval {
            kind: ApprovalKind::Wait,
            title,
            detail,
            path: Some(path.to_owned()),
            choices: vec![Choice { decision: Decision::Deny, label: "Skip this step".to_owned() }],
            ..Approval::default()
        };
        let happened = async {
            while timeout(DISK_POLL, self.workspace.buffers.until(&done)).await.is_err() {}
        };
        tokio::select! {
            biased;
            () = happened => true,
            _ = self.ask(request) => false,
        }
    }

    fn buffer_states(&self) -> Vec<(PathBuf, DiskState)> {
        let buffers = &self.workspace.buffers;
        buffers
            .paths()
            .into_iter()
            .filter_map(|path| Some((path.clone(), buffers.disk_state(&path)?)))
            .collect()
    }

    fn buffers_where(&self, test: impl Fn(DiskState) -> bool) -> Vec<PathBuf> {
        self.buffer_states()
            .into_iter()
            .filter(|(_, state)| test(*state))
            .map(|(path, _)| path)
            .collect()
    }

    pub(super) fn names(&self, paths: &[PathBuf]) -> String {
        let mut names: Vec<String> =
            paths.iter().take(10).map(|path| self.workspace.display(path)).collect();
        if paths.len() > names.len() {
            names.push(format!("{} more", paths.len() - names.len()));
        }
        names.join(", ")
    }
}
