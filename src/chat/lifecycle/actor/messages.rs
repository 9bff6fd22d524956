//! Stores and shows the user's messages, and finds those that are to be sent again.

use anyhow::{Context, Result, bail};

use super::Chat;
use crate::chat::context::mentions;
use crate::chat::context::prompt::{Prompt, without_attachments};
use crate::chat::context::rewind::{self, Turn};
use crate::chat::lifecycle::handle::Replacement;
use crate::chat::slash::{self, Input};
use crate::chat::transcript::Record;
use crate::host::{ApprovalKind, Attached, Decision, Event, Events, TurnId};
use crate::log::LogError;
use crate::permissions::Caller;

impl Chat {
    pub(super) fn show_command(&self, text: String) {
        self.context.transcript.emit(Event::UserMessage { text, attached: None });
    }

    /// Returns the prompt as it is stored, which is what the model is to get.
    pub(super) fn store(&self, written: String, mut prompt: Prompt, caller: &Caller) -> Prompt {
        let (transcript, caller) =
            (&self.context.transcript, &Caller { uses_draft: true, ..caller.clone() });
        let rules = caller.rules();
        let hidden = prompt.context.take_if(|it| !rules.policy.may_show(&it.path, true));
        let attached = Attached {
            context: prompt.context.as_ref().map(|it| it.name(&rules.workspace)),
            files: mentions::find(&prompt.text, caller)
                .files
                .iter()
                .map(ToString::to_string)
                .collect(),
            images: prompt.images.iter().map(|image| image.name.clone()).collect(),
        };
        prompt.id = Some(fastrand::u32(..));
        transcript.emit(Event::UserMessage { text: written.clone(), attached: Some(attached) });
        transcript.write(Record::Prompt { written, prompt: prompt.clone() });
        hidden.inspect(|it| _ = it.may_be_sent(caller));
        prompt
    }

    /// Gives the text to a question of the agent's that waits. Returns whether nothing is left to send.
    pub(super) fn answer_question(&self, prompt: &Prompt, caller: &Caller) -> bool {
        let (approvals, own) = (&self.context.chats.approvals, &self.context.id);
        let mut waiting = approvals.pending().into_iter();
        let question =
            waiting.find(|it| it.chat_id == *own && it.request.kind == ApprovalKind::Question);
        let answer = |id: &str| {
            approvals
                .answer(id, Decision::Once, Some(prompt.text.clone()))
                .or_log("an answer came too late")
        };
        question.filter(|_| !prompt.text.trim().is_empty()).and_then(|it| answer(&it.id)).is_some()
            && prompt.images.is_empty()
            && prompt.context.as_ref().is_none_or(|it| it.selected.is_empty())
            && mentions::find(&prompt.text, caller).files.is_empty()
    }

    /// `/retry`. Other text keeps the images of the turn's first message, and its selection unless
    /// `command` has one.
    pub(super) fn retry(&self, argument: &str, command: Prompt) -> Result<Input> {
        let (turn, text) = rewind::to_retry(&self.context.transcript, argument)?;
        if text.is_none() && !turn.prompts.is_empty() {
            return Ok(Input::Retry(turn.id, turn.prompts));
        }
        let first = first_prompt(&turn);
        let prompt = Prompt {
            text: without_attachments(text.unwrap_or(&turn.text)).to_owned(),
            context: command
                .context
                .filter(|it| text.is_some() && !it.selected.is_empty())
                .or(first.context),
            images: [first.images, command.images].concat(),
            ..command
        };
        self.in_place_of(turn.id, prompt)
    }

    pub(super) fn replace(&self, replacement: Replacement, mut prompt: Prompt) -> Result<Input> {
        let Replacement { turn_id, keeps_context, kept_images } = replacement;
        let turn = rewind::remembered_turns(&self.context.transcript)?
            .into_iter()
            .find(|it| it.id == turn_id);
        let first = first_prompt(
            &turn.with_context(|| format!("the model does not remember turn {turn_id}"))?,
        );
        let image = |at: &usize| {
            first
                .images
                .get(*at)
                .cloned()
                .context("that message's image is not stored; paste it again")
        };
        prompt.images.splice(..0, kept_images.iter().map(image).collect::<Result<Vec<_>>>()?);
        if keeps_context {
            prompt.context = first.context;
        }
        self.in_place_of(turn_id, prompt)
    }

    fn in_place_of(&self, turn_id: TurnId, prompt: Prompt) -> Result<Input> {
        super::ensure_sendable(&prompt)?;
        let written = prompt.written();
        match slash::parse(prompt, &self.context.chats.workspace.root())? {
            Input::Prompt(prompt) => Ok(Input::Retry(turn_id, vec![(written, prompt)])),
            _ => bail!("only a message for the model can be sent again"),
        }
    }
}

fn first_prompt(turn: &Turn) -> Prompt {
    turn.prompts.first().map(|(_, prompt)| prompt.clone()).unwrap_or_default()
}
