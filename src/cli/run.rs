//! `bufmate run`: one turn of the same core, with no editor.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use super::keyboard;
use super::terminal::{Style, Terminal};
use crate::chat::{Chat, Chats, SendOptions, transcript};
use crate::config::{Overrides, Setting};
use crate::guests::directory;
use crate::host::{Decision, Outcome};
use crate::log::LogError;
use crate::model::Model;
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to do; `-` reads it from stdin. What is piped in goes with any other prompt
    prompt: String,
    /// PROVIDER/NAME
    #[arg(long)]
    model: Option<String>,
    /// plan, ask, edit, draft, auto or yolo
    #[arg(long)]
    mode: Option<String>,
    /// Let a rule run unasked; repeatable
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Refuse what a rule matches; repeatable
    #[arg(long, value_name = "RULE")]
    deny: Vec<String>,
    /// Offer only these tools
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    tools: Option<Vec<String>>,
    /// full, small or chat
    #[arg(long)]
    profile: Option<String>,
    /// Go on with an earlier chat
    #[arg(long, value_name = "ID|last")]
    resume: Option<String>,
    /// Make several drafts of the task, with one model or with these, and land none
    #[arg(long = "try", value_name = "N|MODEL,MODEL")]
    tries: Option<String>,
    /// Stop after this many model requests
    #[arg(long, value_name = "N")]
    max_steps: Option<u64>,
    /// Print one event a line
    #[arg(long)]
    json: bool,
}

pub enum Answerer {
    Keyboard(std::fs::File),
    /// Approves each question once.
    Yes,
    Nobody,
}

pub struct Run {
    pub root: PathBuf,
    pub flags: Vec<Setting>,
    pub style: Style,
    pub answerer: Answerer,
    pub resume: Option<String>,
    pub prompt: String,
}

/// A message of 4 MiB takes twice that as UTF-16.
const MAX_PIPED_BYTES: u64 = 8 << 20;
const STDIN_WAIT_SECONDS: i64 = 3;

/// A program that starts bufmate may leave it a pipe to which nothing is ever written.
fn has_piped_input() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        return false;
    }
    let mut waiting = [PollFd::new(&stdin, PollFlags::IN)];
    if poll(&mut waiting, Some(&Timespec { tv_sec: STDIN_WAIT_SECONDS, tv_nsec: 0 })) == Ok(0) {
        eprintln!(
            "Warning: nothing came on stdin in {STDIN_WAIT_SECONDS} s, so it is not sent. With `-` as the prompt, bufmate waits for it."
        );
    }
    waiting[0].revents().contains(PollFlags::IN)
        && !rustix::fs::fstat(&stdin)
            .is_ok_and(|it| rustix::fs::FileType::from_raw_mode(it.st_mode).is_char_device())
}

pub async fn main(arguments: Arguments) -> Result<u8> {
    let Arguments {
        mut prompt,
        model,
        mode,
        allow,
        deny,
        tools,
        profile,
        resume,
        tries,
        max_steps,
        json,
    } = arguments;
    let piped = prompt == "-" || !prompt.starts_with('/') && has_piped_input();
    if piped {
        let mut bytes = Vec::new();
        let mut input = std::io::stdin().take(MAX_PIPED_BYTES + 1);
        input.read_to_end(&mut bytes).context("cannot read the prompt")?;
        anyhow::ensure!(bytes.len() as u64 <= MAX_PIPED_BYTES, "the message is larger than 4 MiB");
        let text =
            crate::text::charset::decode(&bytes).context("the prompt on stdin is not text")?;
        prompt = match prompt.as_str() {
            "-" => text,
            _ if text.trim().is_empty() => prompt,
            _ => format!("{prompt}\n\n{}", crate::text::display::fenced("", &text)),
        };
    }
    if let Some(tries) = &tries {
        let is_draft = mode.as_deref().is_none_or(|mode| mode == "draft");
        anyhow::ensure!(is_draft, "--try makes drafts, so it takes no other --mode");
        prompt = format!("/try {tries} {prompt}");
    }
    let mode = mode.or(tries.map(|_| "draft".to_owned()));
    let mut flags = vec![
        Setting::new("permissions.allow", allow, "--allow"),
        Setting::new("permissions.deny", deny, "--deny"),
    ];
    flags.extend(model.map(|model| Setting::new("model", model, "--model")));
    flags.extend(mode.map(|mode| Setting::new("mode", mode, "--mode")));
    flags.extend(tools.map(|tools| Setting::new("tools", tools, "--tools")));
    flags.extend(profile.map(|profile| Setting::new("profile", profile, "--profile")));
    flags.extend(max_steps.map(|steps| Setting::new("max_steps", steps, "--max-steps")));
    let answerer = keyboard::open(piped).map_or(Answerer::Nobody, Answerer::Keyboard);
    Run {
        root: super::current_folder()?,
        flags,
        style: if json { Style::Json } else { Style::Live },
        answerer,
        resume,
        prompt,
    }
    .perform()
    .await
}

impl Run {
    /// Runs the turn and returns the exit code. An `Err` is a mistake in the usage or the
    /// configuration.
    pub async fn perform(self) -> Result<u8> {
        let (questions, mut asked) = mpsc::unbounded_channel();
        let terminal = Arc::new(Terminal::new(
            self.style,
            Some(questions).filter(|_| !matches!(self.answerer, Answerer::Nobody)),
        ));
        let overrides_model = self.flags.iter().any(|flag| flag.path == ["model"]);
        let workspace = Arc::new(Workspace::new(self.root.clone(), None));
        let chats = Chats::new(
            workspace,
            terminal.clone(),
            Overrides { flags: self.flags, ..Overrides::default() },
            Vec::new(),
        );
        let chat = match &self.resume {
            Some(name) => Chat::open(&chats, &transcript::resolve(name, &self.root)?).await?,
            None => Chat::start(&chats)?,
        };
        terminal.follow(chat.id());
        let permissions = chat.permissions();
        if overrides_model {
            permissions.choose(|choices| choices.model = None)?;
        }
        let mut options = SendOptions::default();
        if !self.prompt.starts_with('/') {
            let (rules, chosen) = (permissions.rules(), permissions.choices().model);
            options.model = Some(Model::select(&rules.settings, chosen.as_deref()).await?);
        }

        let approvals = chats.approvals.clone();
        if !matches!(self.answerer, Answerer::Nobody) {
            std::thread::spawn(move || {
                while let Some((id, request)) = asked.blocking_recv() {
                    let (decision, reason) = match &self.answerer {
                        Answerer::Keyboard(keyboard) => keyboard::read_answer(keyboard, &request),
                        _ => {
                            super::say("  Approved for the tour.");
                            (Decision::Once, None)
                        }
                    };
                    approvals.answer(&id, decision, reason).or_log("an answer came too late");
                }
            });
        }
        let interruption = super::interruption();
        let sent = chat.send_with(self.prompt.as_str().into(), options).await?;
        let working =
            async { tokio::join!(sent.until_ended(), directory::report_chats(&self.root)).0 };
        let outcome = tokio::select! {
            ending = working => ending.outcome,
            () = interruption => Outcome::Cancelled,
        };
        chats.close_all().await;
        directory::report_chats(&self.root).await;
        Ok(match outcome {
            Outcome::Finished => 0,
            Outcome::Failed => 1,
            Outcome::Limit => 3,
            Outcome::Cancelled => 130,
        })
    }
}
