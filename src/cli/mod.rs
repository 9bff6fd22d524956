//! The command line.

mod cron;
mod demo;
mod doctor;
mod keyboard;
mod lists;
mod login;
mod logs;
mod mcp;
mod models;
mod run;
mod setup;
mod terminal;
mod working_copy;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use crate::log::{self, LogError};
use crate::os::paths;

const BAD_USAGE: u8 = 2;

/// A coding agent that is a language server.
#[derive(Parser)]
#[command(name = "bufmate", version)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

impl Arguments {
    /// An editor must be answered while a chat works. With no editor, a second worker only adds
    /// the time that it takes to hand each reply from one thread to the other.
    pub fn worker_threads(&self) -> usize {
        if matches!(self.command, Command::Lsp { .. }) { 2 } else { 1 }
    }
}

#[derive(Subcommand)]
enum Command {
    /// Serve an editor over stdio
    Lsp {
        /// Accepted because clients pass it
        #[arg(long)]
        stdio: bool,
    },
    /// Serve another agent over stdio, with the tools of the editor that has this project open
    Mcp(mcp::Arguments),
    /// Run one turn in the current folder, with no editor
    Run(run::Arguments),
    /// Watch the agent fix a failing test in a scratch project
    Demo(demo::Arguments),
    /// Configure an editor, or another agent
    Setup(setup::Arguments),
    /// Check the model, the editors and the sandbox
    Doctor,
    /// List the models that can be reached, with their context and price
    Models(models::Arguments),
    /// Describe the tools
    Tools {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List, replay, export, rename and delete chats
    Chats(lists::Chats),
    /// Show what tools were called, and who allowed it
    Audit(lists::Audit),
    /// Print the newest diagnostic log
    Logs(logs::Arguments),
    /// List or revoke what is always allowed in this project
    Grants(lists::Grants),
    /// Write shell completions and man pages into a folder
    #[command(hide = true)]
    Manuals { folder: PathBuf },
    /// Run, list and delete schedules
    #[command(subcommand)]
    Cron(cron::Action),
    /// Trust this project's settings, until they change
    Trust {
        /// Stop trusting them
        #[arg(long)]
        revoke: bool,
    },
    /// Sign in to an MCP server, or out
    Login(login::Arguments),
    /// The child process in which Read parses a PDF
    #[command(hide = true)]
    PdfText { first: usize, last: usize },

    /// Ends the children of a bufmate that was killed
    #[command(hide = true)]
    Reap {
        mark: String,
        #[arg(long)]
        running: Vec<i32>,
        #[arg(long)]
        left_behind: Vec<i32>,
    },
}

impl Command {
    /// Whether this command gets a log and a watchdog. The other commands only print, and their
    /// logs would hide the one that the user wants.
    fn runs_agent(&self) -> bool {
        matches!(
            self,
            Self::Lsp { .. }
                | Self::Run(_)
                | Self::Demo(_)
                | Self::Doctor
                | Self::Cron(cron::Action::Run)
        )
    }
}

/// Returns the exit code.
pub async fn main(arguments: Arguments) -> u8 {
    if arguments.command.runs_agent() {
        log::start();
        crate::os::watchdog::enable();
    }
    let succeeded = |()| 0;
    let result = match arguments.command {
        Command::Lsp { .. } => Ok(crate::lsp::serve(
            tokio::io::stdin(),
            tokio::io::stdout(),
            Vec::new(),
            interruption(),
        )
        .await),
        Command::Mcp(arguments) => mcp::main(&arguments).await.map(succeeded),
        Command::Run(arguments) => run::main(arguments).await,
        Command::Demo(arguments) => demo::main(arguments).await,
        Command::Setup(arguments) => setup::main(arguments).await,
        Command::Doctor => doctor::main().await,
        Command::Models(arguments) => models::main(&arguments).await.map(succeeded),
        Command::Tools { json } => lists::tools(json).await.map(succeeded),
        Command::Chats(arguments) => lists::chats(arguments).await.map(succeeded),
        Command::Audit(arguments) => lists::audit(&arguments).map(succeeded),
        Command::Logs(arguments) => logs::main(&arguments),
        Command::Grants(arguments) => lists::grants(arguments).map(succeeded),
        Command::Manuals { folder } => write_manuals(&folder).map(succeeded),
        Command::Cron(action) => cron::main(action).await,
        Command::Trust { revoke } => lists::trust(revoke).await.map(succeeded),
        Command::Login(arguments) => login::main(arguments).await.map(succeeded),
        Command::PdfText { first, last } => {
            crate::tools::extract_pdf_text(first, last).map(succeeded)
        }

        Command::Reap { mark, running, left_behind } => {
            crate::os::reap(&mark, &running, &left_behind);
            crate::os::watchdog::note_end(&mark);
            crate::os::scratch::remove_left_by(&mark);
            crate::sandbox::remove_abandoned_layers();
            crate::tree::snapshot::remove_backups_of(&mark);
            Ok(0)
        }
    };
    crate::process::end_all();
    crate::tree::snapshot::remove_backups_of(crate::os::process_mark());
    result.unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        let _ = writeln!(std::io::stderr(), "bufmate: {error:#}");
        BAD_USAGE
    })
}

/// Completes at SIGINT, SIGTERM or SIGHUP. It listens from the moment that it is called, and not
/// only once it is polled.
fn interruption() -> impl Future<Output = ()> {
    // With a handler, a write past `ulimit -f` fails like one to a full disk, and does not end bufmate.
    signal(SignalKind::from_raw(libc::SIGXFSZ)).or_log("cannot listen for a signal");
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals: Vec<_> = kinds
        .into_iter()
        .filter_map(|kind| signal(kind).or_log("cannot listen for a signal"))
        .collect();
    std::future::poll_fn(move |context| {
        match signals.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
            true => std::task::Poll::Ready(()),
            false => std::task::Poll::Pending,
        }
    })
}

fn write_manuals(folder: &std::path::Path) -> Result<()> {
    use clap_complete::Shell;
    let mut command = <Arguments as clap::CommandFactory>::command();
    let (completions, pages) = (folder.join("completions"), folder.join("man"));
    [&completions, &pages].into_iter().try_for_each(std::fs::create_dir_all)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut command, "bufmate", &completions)?;
    }
    Ok(clap_mangen::generate_to(command, pages)?)
}

fn current_folder() -> Result<PathBuf> {
    Ok(paths::real(&std::env::current_dir().context("cannot find the current folder")?))
}

/// Unlike `println!`, does not panic when the reader has gone, as with `| head`.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
