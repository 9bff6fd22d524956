//! Turns the policy's verdicts into questions, and the user's answers into grants.

use anyhow::{Result, anyhow, bail};

use super::{Call, Ruling};
use crate::config::grants;
use crate::host::approvals::Answer;
use crate::host::{Approval, ApprovalKind, Choice, Decision, Level};
use crate::policy::{Action, Question, Verdict};
use crate::text::display::{escape, one_line};

impl Call {
    /// Goes on only if `action` is allowed, asking if need be.
    pub async fn permit(&self, action: &Action) -> Result<()> {
        if self.question_for(action)?.is_none() {
            return Ok(());
        }
        let _turn = self.session.asking.lock().await;
        match self.question_for(action)? {
            Some(question) => self.ask_permission(self.describe(action), &question).await.map(drop),
            None => Ok(()),
        }
    }

    /// What must be asked before `action`; an error if it is denied.
    pub fn question_for(&self, action: &Action) -> Result<Option<Question>> {
        match self.session.rules().policy.judge(&self.tool, action) {
            Verdict::Allow { by } => {
                self.rule(true, by);
                Ok(None)
            }
            Verdict::Ask(question) => Ok(Some(question)),
            Verdict::Deny { by, reason } => {
                self.rule(false, by);
                bail!("Denied: {reason}. Do not try to get around this.")
            }
        }
    }

    /// The user's word outweighs a rule's in the audit log, and a refusal outweighs both.
    pub(super) fn rule(&self, allowed: bool, by: String) {
        let mut ruling = self.ruling.lock();
        if !allowed
            || by.starts_with("user")
            || ruling.as_ref().is_none_or(|earlier| !earlier.by.starts_with("user"))
        {
            *ruling = Some(Ruling { allowed, by });
        }
    }

    pub(super) async fn ask_permission(
        &self,
        mut request: Approval,
        question: &Question,
    ) -> Result<Answer> {
        if !self.session.can_answer() {
            self.rule(false, "nobody to ask".to_owned());
            bail!(
                "Refused: this needs the user's approval ({}), and there is no terminal to ask on.",
                question.reason
            );
        }
        let rules = one_line(&question.grants.join(", "), 120);
        let choices = [
            (Decision::Once, true, "Allow once".to_owned()),
            (Decision::Chat, !rules.is_empty(), format!("Allow {rules} in this chat")),
            (
                Decision::Always,
                question.offers_lasting_grant(),
                format!("Always allow {rules} in this project"),
            ),
            (Decision::All, !question.insistent, "Allow everything in this chat".to_owned()),
            (Decision::Deny, true, "Reject".to_owned()),
        ];
        request.choices = choices
            .into_iter()
            .filter(|(_, offered, _)| *offered)
            .map(|(decision, _, label)| Choice { decision, label })
            .collect();
        request.risk = question.risk;
        request.reason = escape(&question.reason).into_owned();

        let earlier =
            self.ruling.lock().replace(Ruling { allowed: false, by: "no answer".to_owned() });
        let answer = self.ask(request).await;
        anyhow::ensure!(
            !self.cancel.is_cancelled(),
            "Cancelled by the user before it was approved, so nothing was done."
        );
        *self.ruling.lock() = earlier;
        let scope = match answer.decision {
            Decision::Deny => {
                self.rule(false, "user".to_owned());
                return Err(declined(&answer));
            }
            Decision::Once => "once",
            Decision::Chat => "for this chat",
            Decision::Always => "always",
            Decision::All => "everything in this chat",
        };
        self.rule(true, format!("user: {scope}"));
        if let Err(error) = self.remember(answer.decision, &question.grants) {
            self.session.notice(Level::Warning, format!("Allowed once only: {error:#}"));
        }
        Ok(answer)
    }

    /// Asks a question that no rule can answer, and goes on only at a yes.
    pub async fn decide(&self, request: Approval) -> Result<()> {
        let answer = self.ask(request).await;
        self.rule(
            answer.is_yes(),
            if self.session.can_answer() { "user" } else { "nobody to ask" }.to_owned(),
        );
        anyhow::ensure!(
            self.session.can_answer(),
            "Refused: this needs the user's approval, and there is nobody to ask."
        );
        if answer.is_yes() { Ok(()) } else { Err(declined(&answer)) }
    }

    /// Puts a request in the queue, under the name of whoever asks.
    pub async fn ask(&self, mut request: Approval) -> Answer {
        request.tool.clone_from(&self.tool);
        request.detail = escape(&request.detail).into_owned();
        if let Some(asker) = &self.asker {
            request.title = format!("{asker}: {}", request.title);
        }
        request.title = one_line(&request.title, 200);
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Answer::no(None),
            answer = self.session.ask(request) => answer,
        }
    }

    fn remember(&self, decision: Decision, rules: &[String]) -> Result<()> {
        match decision {
            Decision::Chat => self.session.choose(|choices| choices.grants.extend(rules.to_vec())),
            Decision::All => self.session.choose(|choices| choices.approve_all = true),
            Decision::Always => grants::add(&self.session.project().root(), rules)
                .and_then(|()| self.session.choose(|_| {})),
            Decision::Once | Decision::Deny => Ok(()),
        }
    }

    fn describe(&self, action: &Action) -> Approval {
        let about_file = |verb: &str, real: &std::path::Path| Approval {
            title: format!("{verb} {}", self.workspace.display(real)),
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
            Action::Save(target) => about_file("Save", &target.real),
            Action::Desktop(using) => {
                other(format!("Use your desktop: {}", using.subject), &using.detail)
            }
            Action::Shell(line) => command("Run", line),
            Action::Unconfined(line) => command("Run outside the sandbox:", line),
            Action::Fetch { url, host } | Action::Private { url, host, .. } => {
                other(format!("Fetch from {host}"), url)
            }
            Action::Program(using) | Action::Other(using) => other(
                format!("Use {} {}", self.tool, using.subject).trim().to_owned(),
                &using.detail,
            ),
        }
    }
}

pub(super) fn declined(answer: &Answer) -> anyhow::Error {
    match &answer.reason {
        Some(reason) => anyhow!("The user declined, so nothing was done. They said: {reason}"),
        None => anyhow!(
            "The user declined, so nothing was done. Do not repeat it; ask what they want instead."
        ),
    }
}
