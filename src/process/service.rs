//! A child that serves requests on stdio, such as an MCP or a language server.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::watch;
use tokio::time::timeout;

use super::capture::Capture;
use super::launch::Launch;
use crate::log::LogError;

const KEPT_STDERR_BYTES: usize = 2000;
/// How long a process that has closed its output gets to exit, so that the error can say how.
const EXIT_DELAY: Duration = Duration::from_secs(1);

/// A server's process. Dropping this kills it, with everything that it started.
pub struct Service {
    stderr: Arc<Mutex<Capture>>,
    /// A description of how the process ended, or `None` while it runs.
    exit: watch::Receiver<Option<String>>,
}

impl Service {
    pub fn start(launch: Launch) -> Result<(Self, ChildStdout, ChildStdin)> {
        let (mut child, tree) = launch.spawn(|command| {
            _ = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped())
        })?;
        let (output, input) =
            (child.stdout.take().context("no stdout")?, child.stdin.take().context("no stdin")?);
        let mut errors = child.stderr.take().context("no stderr")?;

        let stderr = Arc::new(Mutex::new(Capture::new(KEPT_STDERR_BYTES)));
        let kept = stderr.clone();
        // A server blocks once a pipe that nobody reads is full.
        let draining = tokio::spawn(async move {
            let mut chunk = vec![0; 16 << 10];
            while let Ok(count @ 1..) = errors.read(&mut chunk).await {
                kept.lock().push(&chunk[..count]);
            }
        });
        let (report, exit) = watch::channel(None);
        tokio::spawn(async move {
            let status = tokio::select! {
                status = child.wait() => status.or_log("cannot wait for a server"),
                () = report.closed() => None,
            };
            drop(tree);
            let _ = timeout(EXIT_DELAY / 2, draining).await;
            let _ = report.send(Some(
                status.map_or("it ended".to_owned(), |status| format!("it ended ({status})")),
            ));
            child.wait().await.or_log("cannot reap a server");
        });
        Ok((Self { stderr, exit }, output, input))
    }

    pub fn has_exited(&self) -> bool {
        self.exit.borrow().is_some()
    }

    /// The start and end of what the process has written to stderr.
    pub fn stderr(&self) -> String {
        self.stderr.lock().text()
    }

    /// How it ended, unless it is still running after a moment.
    pub async fn ending(&self) -> Option<String> {
        timeout(EXIT_DELAY, self.exit.clone().wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }
}
