//! Turns the policy's verdicts into questions, and the user's answers into grants.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::chat_permissions::ChatPermissions;
use super::choices;
use super::rules::Rules;
use super::ruling::{Decider, Ruling};
use super::secret_files::Reach;
use crate::config::{Mode, dirs, grants};
use crate::host::approvals::{Answer, Approvals};
use crate::host::{Approval, ApprovalKind, ChatId, Decision, Events, Level, TurnId};
use crate::log::LogError;
use crate::policy::{Action, Question, Target, Verdict};
use crate::text::display::{escape, one_line};
use crate::workspace::Workspace;

const MAX_PATH_BYTES: usize = 4096;
const MAX_TITLE_BYTES: usize = 200;
/// Nothing reports the save of a buffer that we are not attached to, so a wait looks at the disk.
const DISK_POLL: Duration = Duration::from_millis(250);

/// On whose behalf something is done. It is judged by that chat's rules, asks under that name,
/// and stops with that turn.
#[derive(Clone)]
pub struct Caller {
    pub chat_id: ChatId,
    pub turn_id: TurnId,
    pub tool: String,
    /// The name of the sub-agent that calls, if one does.
    pub agent: Option<String>,
    /// The name of the other program that calls, if one does.
    pub guest: Option<String>,
    /// It is an explorer, which runs only commands that provably change nothing.
    pub reads_only: bool,
    /// In `draft` mode it works in the draft, as the model does and a revert does not.
    pub uses_draft: bool,
    pub cancel: CancellationToken,
    /// With nobody to ask, every answer is no.
    pub can_answer: bool,
    /// Its questions are shown whichever chat is in view, because the user looks for them in none.
    pub asks_in_any_chat: bool,
    pub events: Arc<dyn Events>,
    pub permissions: Arc<ChatPermissions>,
    pub approvals: Arc<Approvals>,
    /// The weightiest decision so far.
    pub ruling: Arc<Mutex<Option<Ruling>>>,
}

impl Caller {
    /// The same caller, for a new call.
    pub fn using(&self, tool: &str) -> Self {
        Self { tool: tool.to_owned(), ruling: Arc::default(), ..self.clone() }
    }

    pub fn rules(&self) -> Arc<Rules> {
        let rules = self.permissions.rules();
        rules.drafted.clone().filter(|_| self.uses_draft).unwrap_or(rules)
    }

    /// The same caller, at work on the user's own files.
    pub fn outside_draft(&self) -> Self {
        Self { uses_draft: false, ..self.clone() }
    }

    /// The project, or the worktree that the agent is in.
    pub fn workspace(&self) -> Arc<Workspace> {
        self.rules().workspace.clone()
    }

    pub fn notice(&self, level: Level, text: impl AsRef<str>) {
        self.events.notice(level, text.as_ref());
    }

    /// `ChatPermissions::learn_secrets`, without blocking.
    pub async fn learn_secrets(&self, reach: Reach) {
        // That look follows every call, and takes less time than handing it to another thread.
        if reach == Reach::NearTheTop {
            return self.permissions.learn_secrets(reach);
        }
        let permissions = self.permissions.clone();
        let learning = tokio::task::spawn_blocking(move || permissions.learn_secrets(reach));
        learning.await.or_log("cannot read the secret files");
    }

    /// A path from the model or the user, in the form that rules are matched against.
    pub fn target(&self, name: &str) -> Result<Target> {
        if name.is_empty() || name.contains('\0') || name.len() > MAX_PATH_BYTES {
            bail!("the path is empty, longer than {MAX_PATH_BYTES} bytes or holds a NUL");
        }
        let rules = self.rules();
        // The model means the file that its commands see.
        if let Some(named) =
            rules.sandbox.as_ref().and_then(|sandbox| sandbox.behind(Path::new(name)))
        {
            return Ok(Target { real: crate::os::paths::real(&named), named });
        }
        let workspace = &rules.workspace;
        let named = workspace.root().join(dirs::expand_home(name));
        Ok(Target { named, real: workspace.resolve(name) })
    }

    /// Goes on only if `action` is allowed, asking if need be.
    pub async fn permit(&self, action: &Action) -> Result<()> {
        if self.question_for(action)?.is_none() {
            return Ok(());
        }
        let _turn = self.permissions.turn_to_ask().await;
        match self.question_for(action)? {
            Some(question) => self.ask_permission(self.describe(action), &question).await.map(drop),
            None => Ok(()),
        }
    }

    /// What must be asked before `action`; an error if it is denied.
    pub fn question_for(&self, action: &Action) -> Result<Option<Question>> {
        let policy = &self.rules().policy;
        if let Action::Shell(shell) = action
            && self.reads_only
            && !policy.is_read_only(&shell.line)
        {
            self.record_ruling(false, Decider::Rule("explorer".to_owned()));
            let why =
                policy.why_not_read_only(&shell.line).unwrap_or("it may change things".to_owned());
            bail!(
                "Denied: an explorer runs only commands that provably change nothing, and {why}. \
                 Use Read, Grep or Glob, or plain commands without loops, variables or substitutions."
            );
        }
        match policy.judge(&self.tool, action) {
            Verdict::Allow { by } => {
                self.record_ruling(true, Decider::Rule(by));
                Ok(None)
            }
            Verdict::Ask(question) => Ok(Some(question)),
            Verdict::Deny { by, reason } => {
                self.record_ruling(false, Decider::Rule(by));
                bail!("Denied: {reason}. Do not try to get around this.")
            }
        }
    }

    pub fn record_ruling(&self, allowed: bool, by: Decider) {
        let ruling = Ruling { allowed, by };
        let mut recorded = self.ruling.lock();
        if recorded.as_ref().is_none_or(|earlier| ruling.outweighs(earlier)) {
            *recorded = Some(ruling);
        }
    }

    pub fn was_refused(&self) -> bool {
        self.ruling.lock().as_ref().is_some_and(|ruling| !ruling.allowed)
    }

    /// Asks the policy's `question`, and keeps the grant that the answer gives. A no is an error.
    pub async fn ask_permission(&self, request: Approval, question: &Question) -> Result<Answer> {
        if !self.can_answer {
            self.record_ruling(false, Decider::Nobody);
            let allowed = self
                .rules()
                .policy
                .allowed_commands()
                .filter(|_| request.kind == ApprovalKind::Command);
            bail!(
                "Refused: this needs the user's approval ({}), and there is no terminal to ask on. {}",
                question.reason,
                allowed.unwrap_or("Go on without it, and say so at the end.".to_owned())
            );
        }
        let reason = escape(&question.reason).into_owned();
        let request = Approval {
            choices: choices::of(question, request.kind, &self.rules()),
            title: request.title.clone() + &self.permissions.asking.position(),
            risk: question.risk,
            reason,
            ..request
        };

        let earlier = self.ruling.lock().replace(Ruling { allowed: false, by: Decider::NoAnswer });
        let answer = self.ask(request).await;
        ensure!(
            !self.cancel.is_cancelled(),
            "Cancelled by the user before it was approved, so nothing was done."
        );
        *self.ruling.lock() = earlier;
        let scope = match answer.decision {
            Decision::Deny => {
                self.record_ruling(false, Decider::User(None));
                return Err(declined(&answer));
            }
            Decision::Once => "once",
            Decision::Chat => "for this chat",
            Decision::Always => "always",
            Decision::All => "everything in this chat",
            Decision::Edits => "all edits in this chat",
        };
        self.record_ruling(true, Decider::User(Some(scope)));
        if let Err(error) = self.grant(answer.decision, &question.grants) {
            self.notice(Level::Warning, format!("Allowed once only: {error:#}"));
        }
        Ok(answer)
    }

    /// Asks a question that no rule can answer, and goes on only at a yes.
    pub async fn confirm(&self, request: Approval) -> Result<()> {
        if !self.can_answer {
            self.record_ruling(false, Decider::Nobody);
            bail!("Refused: this needs the user's approval, and there is nobody to ask.");
        }
        let answer = self.ask(request).await;
        self.record_ruling(answer.is_yes(), Decider::User(None));
        if answer.is_yes() { Ok(()) } else { Err(declined(&answer)) }
    }

    /// Puts a request in the queue, under the name of whoever asks.
    pub async fn ask(&self, mut request: Approval) -> Answer {
        if !self.can_answer {
            return Answer::no(None);
        }
        request.tool.clone_from(&self.tool);
        request.in_any_chat = self.asks_in_any_chat;
        request.detail = escape(&request.detail).into_owned();
        if let Some(agent) = self.agent.as_ref().or(self.guest.as_ref()) {
            request.title = format!("{agent}: {}", request.title);
        }
        request.title = one_line(&request.title, MAX_TITLE_BYTES);
        let emit = |event| self.events.emit(event);
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Answer::no(None),
            answer = self.approvals.ask(&self.chat_id, request, &emit) => answer,
        }
    }

    /// Shows `request` until the files meet `condition`. Returns the answer, if one comes first.
    pub async fn ask_until(
        &self,
        request: Approval,
        condition: impl Fn() -> bool + Sync,
    ) -> Option<Answer> {
        let workspace = self.workspace();
        let is_met = async { while !workspace.documents.within(DISK_POLL, &condition).await {} };
        tokio::select! {
            biased;
            () = is_met => None,
            answer = self.ask(request) => Some(answer),
        }
    }

    fn grant(&self, decision: Decision, rules: &[String]) -> Result<()> {
        let permissions = &self.permissions;
        match decision {
            Decision::Chat => permissions.choose(|choices| choices.grants.extend(rules.to_vec())),
            Decision::All => permissions.choose(|choices| choices.approve_all = true),
            Decision::Edits => permissions.choose(|choices| choices.mode = Some(Mode::Edit)),
            Decision::Always => {
                grants::add(&permissions.project().root(), rules)?;
                permissions.choose(|_| {})
            }
            Decision::Once | Decision::Deny => Ok(()),
        }
    }

    fn describe(&self, action: &Action) -> Approval {
        let about_file = |verb: &str, real: &Path| Approval {
            title: format!("{verb} {}", self.workspace().display(real)),
            detail: real.display().to_string(),
            path: Some(real.to_owned()),
            ..Approval::default()
        };
        let other = |title: String, detail: &str| Approval {
            title,
            detail: detail.to_owned(),
            ..Approval::default()
        };
        let command = |verb: &str, line: &str| Approval {
            kind: ApprovalKind::Command,
            ..other(format!("{verb} {}", one_line(line, 80)), line)
        };
        match action {
            Action::Free => other(format!("Use {}", self.tool), ""),
            Action::Read(target) => about_file("Read", &target.real),
            Action::Write { target, .. } => about_file("Write", &target.real),
            Action::WriteAll(_) => other(format!("Change files with {}", self.tool), ""),
            Action::Save(target) => about_file("Save", &target.real),
            Action::Desktop(using) => {
                other(format!("Use your desktop: {}", using.subject), &using.detail)
            }
            Action::Shell(shell) => command("Run", &shell.shown()),
            Action::Unconfined(line) => command("Run outside the sandbox:", line),
            Action::Connect(connection) => Approval {
                kind: ApprovalKind::Command,
                ..other(
                    format!("Let a command connect to {}", connection.name()),
                    &connection.command,
                )
            },
            Action::Fetch { url, host }
            | Action::Inside { url, host }
            | Action::Private { url, host, .. } => other(format!("Fetch from {host}"), url),
            Action::Program(using) | Action::Other(using) => {
                let title = format!("Use {} {}", self.tool, using.subject);
                other(title.trim().to_owned(), &using.detail)
            }
        }
    }
}

/// What the model is told of a no.
pub fn declined(answer: &Answer) -> anyhow::Error {
    match &answer.reason {
        Some(reason) => anyhow!("The user declined, so nothing was done. They said: {reason}"),
        None => anyhow!(
            "The user declined, so nothing was done. Do not repeat it; ask what they want instead."
        ),
    }
}
