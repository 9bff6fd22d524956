//! `bufmate setup`: configures an editor or another agent, and takes that back.

pub mod agents;
mod files;
pub mod helix;
mod json_text;
pub mod neovim;
mod toml_text;
pub mod vscode;

use std::ffi::OsStr;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::agents::Agent;
use super::say;
use crate::config::{Mode, Overrides, Settings, settings_file};
use crate::os::find_program;
use crate::process::Launch;

const DECLINED: u8 = 1;
const EDITOR_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "PROGRAM")]
    target: Target,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Print the files as they would become, and change nothing
    #[arg(long)]
    print: bool,
    /// Take out what setup added
    #[arg(long)]
    undo: bool,
    /// Helix and Neovim: add no key bindings
    #[arg(long)]
    no_keys: bool,
    /// Helix: also turn on auto-save, so that commands need not wait for you to save
    #[arg(long)]
    auto_save: bool,
    /// Another agent: also turn off its own tools for writing files
    #[arg(long)]
    no_own_edits: bool,
    /// VS Code: the packaged extension
    #[arg(long, value_name = "FILE")]
    vsix: Option<PathBuf>,
    /// Helix and VS Code: the editor's program, if it is not the one on PATH
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    #[value(alias = "hx")]
    Helix,
    #[value(alias = "nvim")]
    Neovim,
    #[value(alias = "code")]
    Vscode,
    Claude,
    Codex,
    Opencode,
    Crush,
}

/// What `doctor` finds of an installed editor.
pub enum Health {
    Ready(String),
    /// The editor works, but running `setup` again would update something.
    Outdated(String),
    NotSetUp,
}

enum Outcome {
    /// The changes were made. This holds the advice to show the user.
    Done(String),
    Printed,
    Unchanged,
    Declined,
}

pub async fn main(arguments: Arguments) -> Result<u8> {
    let outcome = match arguments.target {
        Target::Helix => helix::run(&arguments).await?,
        Target::Neovim => neovim::run(&arguments)?,
        Target::Vscode => vscode::run(&arguments).await?,
        Target::Claude => agents::run(Agent::Claude, &arguments)?,
        Target::Codex => agents::run(Agent::Codex, &arguments)?,
        Target::Opencode => agents::run(Agent::Opencode, &arguments)?,
        Target::Crush => agents::run(Agent::Crush, &arguments)?,
    };
    let is_editor = matches!(arguments.target, Target::Helix | Target::Neovim | Target::Vscode);
    let program = if is_editor { "editor" } else { "agent" };
    match outcome {
        Outcome::Printed => {}
        Outcome::Unchanged if arguments.undo => say("Nothing to undo."),
        Outcome::Unchanged => say("Already set up; nothing changed."),
        Outcome::Declined => {
            say("Nothing changed.");
            return Ok(DECLINED);
        }
        Outcome::Done(_) if arguments.undo => say(format!("Undone. Restart the {program}.")),
        Outcome::Done(advice) => {
            say(format!("\n{advice}\n`bufmate doctor` checks the model and the {program}."));
            if find_program("bufmate").is_none() {
                say(format!(
                    "bufmate is not on PATH. Put it there, so that the {program} can find it."
                ));
            }
            if is_editor {
                offer_drafts(&arguments)?;
            }
        }
    }
    Ok(0)
}

fn offer_drafts(arguments: &Arguments) -> Result<()> {
    if settings_file::has_mode() {
        return Ok(());
    }
    say(
        "\nIn `draft` mode the agent edits and tests a private copy, and you review the result once.",
    );
    let root = super::current_folder()?;
    // The folder in which setup runs may be no project, and a mistake in the settings is `doctor`'s to name.
    let settings = Settings::load(&root, &Overrides::default()).unwrap_or_default();
    let scratch = tempfile::tempdir()?;
    if let (false, finding) =
        super::working_copy::describe_drafts(&settings, &scratch.path().canonicalize()?)
    {
        say(format!("How drafts work on this machine:\n{finding}"));
    }
    if arguments.offer("Start every chat in it?", false)? {
        let path = settings_file::add_mode(Mode::Draft.name())?;
        say(format!("Added `mode = \"draft\"` to {}.", path.display()));
    } else {
        say("`/mode draft` tries it in one chat.");
    }
    Ok(())
}

impl Arguments {
    fn confirm(&self, question: &str) -> Result<bool> {
        if self.yes {
            return Ok(true);
        }
        ensure!(
            std::io::stdin().is_terminal(),
            "nothing changed: there is no terminal to ask on, so pass --yes"
        );
        ask(question, false)
    }

    /// Asks about an optional step. Returns `usual` if nobody can be asked.
    fn offer(&self, question: &str, usual: bool) -> Result<bool> {
        if self.yes || self.print || !std::io::stdin().is_terminal() {
            Ok(usual)
        } else {
            ask(question, usual)
        }
    }

    fn program(&self, find: fn() -> Option<PathBuf>) -> Option<PathBuf> {
        let given = self.program.clone();
        given
            .map(|given| {
                given
                    .to_str()
                    .filter(|name| !name.contains('/'))
                    .and_then(find_program)
                    .unwrap_or(given)
            })
            .or_else(find)
    }
}

fn ask(question: &str, usual: bool) -> Result<bool> {
    let mut out = std::io::stdout();
    write!(out, "{question} {} ", if usual { "[Y/n]" } else { "[y/N]" })?;
    out.flush()?;
    let mut answer = String::new();
    let answered = std::io::stdin().read_line(&mut answer)? > 0;
    let answer = answer.trim().to_lowercase();
    Ok(answered && if answer.is_empty() { usual } else { answer == "y" || answer == "yes" })
}

async fn output_of(program: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
    let argv = [program.as_os_str()].into_iter().chain(arguments.iter().map(AsRef::as_ref));
    let output = Launch::new(argv, &super::current_folder()?).stdout(EDITOR_TIMEOUT).await;
    Ok(String::from_utf8_lossy(&output.with_context(|| format!("{} failed", program.display()))?)
        .into_owned())
}

/// The first two numbers in what `--version` prints.
async fn version_of(program: &Path) -> Result<Option<(u32, u32)>> {
    let printed = output_of(program, &["--version"]).await?;
    let mut numbers =
        printed.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    Ok(numbers.next().zip(numbers.next()))
}
