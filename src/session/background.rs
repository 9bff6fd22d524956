//! Commands that run on while the model does other things.

use std::time::Duration;

use anyhow::Result;

use super::{Call, Output};
use crate::host::Level;
use crate::os::{Capture, Exit, Launch};
use crate::tasks::{Kind, Status};

const LONGEST_RUN: Duration = Duration::from_secs(24 * 3600);

impl Call {
    /// The command has been permitted. It outlives a turn that finishes, and not one that is cancelled.
    pub async fn start_in_background(
        &self,
        command: &str,
        timeout: Option<Duration>,
    ) -> Result<Output> {
        let unsaved = self.pass_save_gate().await?;
        let (session, rules, stop) =
            (self.session.clone(), self.session.rules(), self.cancel.child_token());
        let id = session.tasks.add(Kind::Command, command, stop.clone())?;
        if !rules.policy.is_read_only(command) {
            session.record_gap(&self.turn_id, "whatever background commands changed".to_owned());
        }
        session.save_state();
        let launch = Launch {
            sandbox: rules.sandbox.clone(),
            live_bytes: Capture::USUAL_BYTES,
            ..Launch::shell(command, &self.workspace.root())
        };
        tokio::spawn(async move {
            let running =
                launch.run(timeout.unwrap_or(LONGEST_RUN), |text| session.tasks.write(id, &text));
            let (status, report) = match stop.run_until_cancelled(running).await {
                None => (Status::Stopped, "stopped".to_owned()),
                Some(Ok(finished)) if finished.exit == Exit::Code(0) => {
                    (Status::Completed, finished.exit.to_string())
                }
                Some(Ok(finished)) => (Status::Failed, finished.exit.to_string()),
                Some(Err(error)) => (Status::Failed, format!("{error:#}")),
            };
            session.notice(Level::Info, format!("Background task {id} ended: {report}."));
            session.tasks.end(id, status, &format!("{report}. TaskGet has its output."));
            session.save_state();
        });
        let mut output = Output::new(
            format!("Started task {id}. You will hear when it ends; TaskGet reads its output."),
            format!("task {id}"),
        );
        output.note(unsaved);
        Ok(output)
    }
}
