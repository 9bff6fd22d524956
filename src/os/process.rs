//! Child processes. Each has an owner that ends it, with everything that it started.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep_until};

use super::output::{Capture, readable};
use super::programs::{find_program, plain_command};
use super::sandbox::{self, Sandbox};
use super::scratch;
use super::tree::{self, Tree};
use crate::config::secrets;
use crate::log::LogError;

/// Live output goes out at most this often, and this much at a time.
const LIVE_INTERVAL: Duration = Duration::from_millis(100);
const LIVE_BYTES: usize = 4096;
/// How long output may trickle in after the shell has exited and left a child behind.
const DRAIN: Duration = Duration::from_millis(100);

/// Nothing may wait for a person, or colour its output.
const UNATTENDED: &[(&str, &str)] = &[
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "false"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
];

/// How to start one program.
pub struct Launch {
    pub argv: Vec<OsString>,
    pub folder: PathBuf,
    pub environment: Vec<(String, String)>,
    pub sandbox: Option<Sandbox>,
    /// Written to stdin, which is otherwise closed.
    pub input: Option<Vec<u8>>,
    /// How much of a burst of output is passed on live.
    pub live_bytes: usize,
}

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
    /// The middle of the output was left out.
    pub is_cut: bool,
    pub left_running: bool,
}

impl Launch {
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>, folder: &Path) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self {
            argv,
            folder: folder.to_owned(),
            environment: Vec::new(),
            sandbox: None,
            input: None,
            live_bytes: LIVE_BYTES,
        }
    }

    pub fn shell(command: &str, folder: &Path) -> Self {
        let shell = find_program("bash").unwrap_or_else(|| "/bin/sh".into());
        Self::new([shell.as_os_str(), "-c".as_ref(), command.as_ref()], folder)
    }

    /// Starts it in a session of its own, so that it has no terminal. `connect` sets stdout and
    /// stderr.
    pub fn spawn(self, connect: impl FnOnce(&mut Command)) -> Result<(Child, Tree)> {
        let mut command = match &self.sandbox {
            Some(sandbox) => sandbox.command(&self.argv, &self.folder)?,
            None => plain_command(&self.argv),
        };
        command.current_dir(&self.folder).env("PWD", &self.folder).envs(UNATTENDED.iter().copied());
        for variable in secrets::KEY_VARIABLES.iter().chain(&["CDPATH"]) {
            command.env_remove(variable);
        }
        command.envs(self.environment);
        command.stdin(if self.input.is_some() { Stdio::piped() } else { Stdio::null() });
        connect(&mut command);
        let (mut child, tree) = Tree::spawn(&mut command).with_context(|| {
            format!("cannot start {} in {}", self.argv[0].to_string_lossy(), self.folder.display())
        })?;
        if let Some(input) = self.input
            && let Some(mut stdin) = child.stdin.take()
        {
            tokio::spawn(async move { stdin.write_all(&input).await });
        }
        Ok((child, tree))
    }

    /// Runs it to its end. Dropping the future kills everything that it started.
    pub async fn run(self, timeout: Duration, mut live: impl FnMut(String)) -> Result<Finished> {
        let (reader, writer) = std::io::pipe()?;
        let (errors, live_bytes) = (writer.try_clone()?, self.live_bytes);
        let (mut child, tree) = self.spawn(|command| _ = command.stdout(writer).stderr(errors))?;
        let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;

        let (mut whole, mut recent) =
            (Capture::new(Capture::USUAL_BYTES), Capture::new(live_bytes));
        let mut chunk = vec![0; 16 << 10];
        let (mut deadline, mut next_live) = (Instant::now() + timeout, Instant::now());
        let (mut exit, mut open) = (None, true);
        while open || exit.is_none() {
            tokio::select! {
                read = reader.read(&mut chunk), if open => {
                    let bytes = &chunk[..read?];
                    open = !bytes.is_empty();
                    whole.push(bytes);
                    recent.push(bytes);
                }
                status = child.wait(), if exit.is_none() => {
                    let status = status?;
                    exit = Some(status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or(0)), Exit::Code));
                    deadline = Instant::now() + DRAIN;
                }
                () = sleep_until(next_live), if recent.has_text() => {
                    live(recent.take_text());
                    next_live = Instant::now() + LIVE_INTERVAL;
                }
                () = sleep_until(deadline) => break,
            }
        }
        if recent.has_text() {
            live(recent.take_text());
        }
        let Some(exit) = exit else {
            drop(tree);
            child.wait().await.or_log("cannot wait for a killed command");
            return Ok(Finished {
                exit: Exit::TimedOut,
                output: whole.text(),
                is_cut: whole.is_cut(),
                left_running: false,
            });
        };
        if open {
            // A background child must not die of a closed pipe.
            tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
        }
        tree.release();
        Ok(Finished { exit, output: whole.text(), is_cut: whole.is_cut(), left_running: open })
    }

    /// The stdout of a program that must succeed.
    pub async fn stdout(self, timeout: Duration) -> Result<Vec<u8>> {
        const MAX_BYTES: u64 = 64 << 20;
        let (mut child, tree) =
            self.spawn(|command| _ = command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let (out, err) =
            (child.stdout.take().context("no stdout")?, child.stderr.take().context("no stderr")?);
        let (mut out, mut err) = (out.take(MAX_BYTES + 1), err.take(MAX_BYTES));
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let all = async {
            let output = async {
                match out.read_to_end(&mut stdout).await? as u64 {
                    ..=MAX_BYTES => Ok(()),
                    _ => Err(std::io::Error::other("it printed more than 64 MiB")),
                }
            };
            tokio::try_join!(output, err.read_to_end(&mut stderr), child.wait())
        };
        let (.., status) = tokio::time::timeout(timeout, all).await.context("it timed out")??;
        tree.release();
        if !status.success() {
            bail!(
                "{}",
                crate::text::display::clip(format!("{status}: {}", readable(&stderr)).trim(), 2000)
            );
        }
        Ok(stdout)
    }
}

/// Ends every process that bufmate started, and removes their temporary folders.
pub fn end_all() {
    tree::end_all();
    sandbox::remove_temporary_folder();
    scratch::remove_all();
}
