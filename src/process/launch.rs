//! Child processes. Each has an owner that ends it, with everything that it started.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::capture::readable;
use super::printout::Printout;
use super::running::{Finished, Running};
use crate::config::secrets;
use crate::os::process_tree::{self, ProcessTree};
use crate::os::programs::{find_program, plain_command};
use crate::os::scratch;
use crate::sandbox::{Confined, Mount, RelocatedOutput, Relocation, Sandbox};

/// The environment that keeps a program from waiting for a person or colouring its output.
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
    /// The overlays or the copy through which it sees the files, in the sandbox or outside.
    pub mount: Option<Arc<Mount>>,
    /// Written to stdin, which is otherwise closed.
    pub input: Option<Vec<u8>>,
}

impl Launch {
    pub fn new(argv: impl IntoIterator<Item = impl Into<OsString>>, folder: &Path) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self {
            argv,
            folder: folder.to_owned(),
            environment: Vec::new(),
            sandbox: None,
            mount: None,
            input: None,
        }
    }

    pub fn shell(command: &str, folder: &Path) -> Self {
        let shell = find_program("bash").unwrap_or_else(|| "/bin/sh".into());
        Self::new([shell.as_os_str(), "-c".as_ref(), command.as_ref()], folder)
    }

    /// Starts it in a session of its own, so that it has no terminal. `connect` sets stdout and
    /// stderr.
    pub fn spawn(mut self, connect: impl FnOnce(&mut Command)) -> Result<(Child, ProcessTree)> {
        self.relocation().inspect(|relocation| self.relocate(relocation));
        let (argv, folder) = (&self.argv, &self.folder);
        let Confined { mut command, on_start } = match (&self.sandbox, &self.mount) {
            (Some(sandbox), Some(mount)) => {
                sandbox.behind_mount(mount.clone()).command(argv, folder, &self.environment)?
            }
            (Some(sandbox), None) => sandbox.command(argv, folder, &self.environment)?,
            (None, Some(mount)) => mount.command(argv, folder)?.into(),
            (None, None) => plain_command(argv).into(),
        };
        command.current_dir(folder);
        if self.mount.is_some() && self.relocation().is_none() {
            // The folder may exist only in the draft, and its repository may begin above that.
            command.current_dir("/").env("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
        }
        command.env("PWD", folder).envs(UNATTENDED.iter().copied());
        for variable in secrets::key_variables().iter().map(String::as_str).chain(["CDPATH"]) {
            command.env_remove(variable);
        }
        command.envs(self.environment);
        command.stdin(if self.input.is_some() { Stdio::piped() } else { Stdio::null() });
        connect(&mut command);
        let (mut child, tree) = ProcessTree::spawn(&mut command).with_context(|| {
            format!("cannot start {} in {}", self.argv[0].to_string_lossy(), self.folder.display())
        })?;
        on_start();
        if let Some(input) = self.input
            && let Some(mut stdin) = child.stdin.take()
        {
            tokio::spawn(async move { stdin.write_all(&input).await });
        }
        Ok((child, tree))
    }

    fn relocation(&self) -> Option<Relocation> {
        self.mount.as_ref()?.relocation().cloned()
    }

    /// Has all that names the project name the copy, such as an activated environment on `PATH`.
    fn relocate(&mut self, relocation: &Relocation) {
        let moved = |text: &str| relocation.word(text.as_ref()).to_string_lossy().into_owned();
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let inherited = inherited.filter(|(name, value)| name != "PWD" && moved(value) != *value);
        let all = inherited.chain(std::mem::take(&mut self.environment));
        self.environment = all.map(|(name, value)| (name, moved(&value))).collect();
        self.argv.iter_mut().for_each(|word| *word = relocation.word(word));
        self.folder = relocation.path(&self.folder);
        self.input = self.input.as_ref().map(|input| relocation.to_copy(input));
    }

    /// Starts it with stdout and stderr together in `printout`.
    pub fn start(self, printout: Printout) -> Result<Running> {
        let (reader, writer) = std::io::pipe()?;
        let (errors, relocated) =
            (writer.try_clone()?, self.relocation().map(RelocatedOutput::new));
        let (child, tree) = self.spawn(|command| _ = command.stdout(writer).stderr(errors))?;
        Ok(Running::new(
            child,
            tree,
            pipe::Receiver::from_owned_fd(reader.into())?,
            printout,
            relocated,
        ))
    }

    /// Runs it to its end. Dropping the future kills everything that it started.
    pub async fn run(self, timeout: Duration, live: impl FnMut(String)) -> Result<Finished> {
        let mut running = self.start(Printout::unmasked())?;
        running.wait(timeout, live).await?;
        Ok(running.finish().await)
    }

    /// The stdout of a program that must succeed.
    pub async fn stdout(self, timeout: Duration) -> Result<Vec<u8>> {
        const MAX_BYTES: u64 = 64 << 20;
        let relocation = self.relocation();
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
        Ok(relocation.map(|it| it.to_project(&stdout)).unwrap_or(stdout))
    }
}

/// Ends every process that bufmate started, and removes their temporary folders.
pub fn end_all() {
    process_tree::end_all();
    scratch::remove_all();
}

pub fn is_alive(pid: u32) -> bool {
    // SAFETY: signal 0 is not sent, and only asks whether it could be.
    unsafe { libc::kill(pid as libc::pid_t, 0) == 0 }
}
