//! A command that has started, and its output.

use std::borrow::Cow;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::time::{Instant, sleep, sleep_until};

use super::capture::Capture;
use super::printout::Printout;
use crate::log::LogError;
use crate::os::process_tree::ProcessTree;
use crate::sandbox::RelocatedOutput;

/// Live output goes out at most this often, and this much at a time.
const LIVE_INTERVAL: Duration = Duration::from_millis(100);
const LIVE_BYTES: usize = 4096;
const CHUNK_BYTES: usize = 16 << 10;
/// How long a child that the shell has left behind gets to end too.
const DRAIN: Duration = Duration::from_millis(100);
const DRAIN_POLL: Duration = Duration::from_millis(2);
/// How often to check for background processes. Nothing notifies us when one ends, if it is not our
/// child and has closed the pipe.
const LEFTOVER_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    TimedOut,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Exit::Code(code) => write!(f, "exit code {code}"),
            Exit::Signal(signal) => write!(f, "killed by signal {signal}"),
            Exit::TimedOut => write!(f, "timed out"),
        }
    }
}

pub struct Finished {
    pub exit: Exit,
    /// Stdout and stderr together: the head and tail, if long.
    pub output: String,
    /// Where to find the middle of the output, if that was left out.
    pub rest: Option<String>,
}

/// A running command. Dropping it kills everything that the command started.
pub struct Running {
    pub printout: Arc<Mutex<Printout>>,
    child: Child,
    tree: ProcessTree,
    /// The read end of the output pipe. `None` once every process has closed the other end.
    output: Option<pipe::Receiver>,
    relocated: Option<RelocatedOutput>,
    exit: Option<Exit>,
}

impl Running {
    pub fn new(
        child: Child,
        tree: ProcessTree,
        output: pipe::Receiver,
        printout: Printout,
        relocated: Option<RelocatedOutput>,
    ) -> Self {
        let printout = Arc::new(Mutex::new(printout));
        Self { printout, child, tree, output: Some(output), relocated, exit: None }
    }

    /// Waits for the command itself. After a timeout it still runs, and can be waited for again.
    pub async fn wait(
        &mut self,
        timeout: Duration,
        mut live: impl FnMut(String),
    ) -> io::Result<Exit> {
        let (mut recent, mut chunk) = (Capture::new(LIVE_BYTES), vec![0; CHUNK_BYTES]);
        let (mut deadline, mut next_live) = (Instant::now() + timeout, Instant::now());
        if let Some(exit) = self.exit {
            return Ok(exit);
        }
        while self.output.is_some() || self.exit.is_none() {
            tokio::select! {
                Some(read) = async { Some(self.output.as_mut()?.read(&mut chunk).await) } => {
                    let bytes = &chunk[..read?];
                    recent.push(&self.keep(bytes));
                }
                status = self.child.wait(), if self.exit.is_none() => {
                    let status = status?;
                    let signal = || Exit::Signal(status.signal().unwrap_or(0));
                    self.exit = Some(status.code().map_or_else(signal, Exit::Code));
                    deadline = Instant::now() + DRAIN;
                }
                () = sleep_until(next_live), if recent.has_text() => {
                    live(recent.take_text());
                    next_live = Instant::now() + LIVE_INTERVAL;
                }
                () = sleep_until(deadline) => break,
            }
        }
        if let Some(held) = self.relocated.as_mut().map(|output| output.push(&[])) {
            self.printout.lock().push(&held);
            recent.push(&held);
        }
        if recent.has_text() {
            live(recent.take_text());
        }
        while self.exit.is_some() && Instant::now() < deadline && self.tree.has_group() {
            sleep(DRAIN_POLL).await;
        }
        Ok(self.exit.unwrap_or(Exit::TimedOut))
    }

    /// Takes what one read has given, and returns it as it is shown.
    fn keep<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.output.take_if(|_| bytes.is_empty());
        let shown = self
            .relocated
            .as_mut()
            .map_or(Cow::Borrowed(bytes), |output| output.push(bytes).into());
        self.printout.lock().push(&shown);
        shown
    }

    /// Whether the command still runs, or something that it put in the background does.
    pub fn has_live_processes(&self) -> bool {
        self.exit.is_none() || self.output.is_some() || self.tree.has_group()
    }

    /// For a command that has exited: waits for what it left in the background.
    pub async fn wait_for_leftovers(&mut self) -> io::Result<()> {
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Some(output) = &mut self.output {
            let length = output.read(&mut chunk).await?;
            self.keep(&chunk[..length]);
        }
        while self.tree.has_group() {
            sleep(LEFTOVER_POLL).await;
        }
        Ok(())
    }

    /// Kills the command if it has not exited. If it has, its background processes keep running
    /// until bufmate ends.
    pub async fn finish(mut self) -> Finished {
        if self.exit.is_none() {
            drop(self.tree);
            self.child.wait().await.or_log("cannot wait for a killed command");
        } else {
            self.tree.release();
            // Keep draining the pipe, so that a background child does not die of SIGPIPE.
            if let Some(mut output) = self.output {
                tokio::spawn(
                    async move { tokio::io::copy(&mut output, &mut tokio::io::sink()).await },
                );
            }
        }
        let (output, rest) = self.printout.lock().finish();
        Finished { exit: self.exit.unwrap_or(Exit::TimedOut), output, rest }
    }

    /// Leaves a job's background processes running, and its output available to read.
    pub fn release(self) {
        self.tree.release();
    }
}
