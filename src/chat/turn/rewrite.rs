//! Rewrites some lines in place, with one small request and no tools.

use std::fmt::Write;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::dispatch;
use super::ending::Ending;
use super::setup::TurnSetup;
use crate::chat::context::agent_history::AgentHistory;
use crate::chat::context::prompt::EditorContext;
use crate::commands::findings;
use crate::config::secrets::{self, Revealed};
use crate::host::Events;
use crate::log::LogError;
use crate::model::{Message, Prefix, Progress, Request, Stop};
use crate::policy::Action;
use crate::text::diff;
use crate::text::endings::to_lf;
use crate::text::rewriting::{CLOSE, OPEN, Passage};
use crate::tools::RewriteEdit;
use crate::workspace::{Edit, Workspace};

const SYSTEM: &str = "You rewrite a passage of a file as the user says. Reply with the whole new \
    text of the passage between <new> and </new>, and nothing else. Keep its indentation and style. \
    Do not repeat the lines around it.";
const LINES_CHANGED: &str = "Nothing was changed: you have changed those lines meanwhile";
const MAX_PASSAGE_BYTES: usize = 32_000;
const LINES_AROUND: usize = 60;
const MAX_AROUND_BYTES: usize = 4000;

/// A rewrite request, with the file's text at the time of the request. Later typing is not part of
/// it.
#[derive(Clone, Debug)]
pub struct Rewrite {
    instruction: String,
    place: EditorContext,
    text: String,
    /// The lines to rewrite, counted from 0.
    lines: Range<usize>,
}

/// The previous rewrite. Another rewrite of the same lines is treated as a follow-up to it.
#[derive(Default)]
pub struct Earlier {
    path: PathBuf,
    lines: Range<usize>,
    instructions: Vec<String>,
    proposal: Option<String>,
    /// What came of the proposal, with the user's reason.
    refusal: Option<String>,
    /// The file's text in which `lines` count.
    text: String,
}

impl Earlier {
    /// Where its lines are in the file's text as it is `now`.
    fn lines_in(&self, now: &str) -> Range<usize> {
        let count = |text: &str| text.matches('\n').count() as isize;
        let changes = diff::lines(&self.text, now);
        let above = changes
            .iter()
            .filter(|it| count(&self.text[..it.range.end]) <= self.lines.start as isize);
        let shift: isize =
            above.map(|it| count(&it.text) - count(&self.text[it.range.clone()])).sum();
        self.lines.start.saturating_add_signed(shift)..self.lines.end.saturating_add_signed(shift)
    }
}

impl Rewrite {
    pub fn new(instruction: &str, place: EditorContext, workspace: &Workspace) -> Result<Self> {
        ensure!(!instruction.trim().is_empty(), "say how to rewrite it");
        let (first, last) = place.lines.context("select some lines, or stand on one")?;
        let name = workspace.display(&place.path);
        ensure!(
            !workspace.documents.is_outdated(&place.path),
            "{name} changed on disk; reload it first"
        );
        let text =
            workspace.read(&place.path)?.with_context(|| format!("{name} does not exist"))?;
        let rewrite = Self {
            instruction: instruction.trim().to_owned(),
            place,
            text,
            lines: first - 1..last,
        };
        ensure!(
            rewrite.span(&rewrite.text).len() <= MAX_PASSAGE_BYTES,
            "the selection is longer than 32 kB; ask in the chat instead"
        );
        Ok(rewrite)
    }

    /// Describes the request, to be shown as the user's message in the chat.
    pub fn describe(&self, workspace: &Workspace) -> String {
        format!("Rewrite {}: {}", self.place.name(workspace), self.instruction)
    }

    fn span(&self, text: &str) -> Range<usize> {
        let start = |line: usize| text.split_inclusive('\n').take(line).map(str::len).sum();
        start(self.lines.start)..start(self.lines.end)
    }

    fn request(&self, passage: &Passage, earlier: &Earlier, workspace: &Workspace) -> String {
        let nearest = |lines: &mut dyn Iterator<Item = &str>| -> usize {
            let sums = lines
                .take(LINES_AROUND)
                .scan(0, |sum, line| Some(*sum + line.len()).inspect(|next| *sum = *next));
            sums.take_while(|sum| *sum <= MAX_AROUND_BYTES).last().unwrap_or(0)
        };
        let before = &passage.before
            [passage.before.len() - nearest(&mut passage.before.split_inclusive('\n').rev())..];
        let after = &passage.after[..nearest(&mut passage.after.split_inclusive('\n'))];
        let mut text = format!(
            "{}\n<before>\n{before}</before>\n<passage>\n{}\n</passage>\n<after>\n{after}</after>\n",
            self.place.name(workspace),
            passage.text.strip_suffix('\n').unwrap_or(passage.text)
        );
        if !self.place.diagnostics.is_empty() {
            let _ = writeln!(
                text,
                "Diagnostics there:\n{}",
                findings::list(workspace, self.place.diagnostics.iter().collect())
            );
        }
        for instruction in &earlier.instructions {
            let _ = writeln!(text, "Earlier, the user asked: {instruction}");
        }
        if let Some(proposal) = &earlier.proposal {
            let _ = writeln!(
                text,
                "You answered this, which is not in the file:\n{OPEN}\n{proposal}{CLOSE}"
            );
        }
        text.extend(earlier.refusal.iter().map(|refusal| format!("{refusal}\n")));
        text + "Instruction: " + &self.instruction
    }
}

pub async fn run(
    turn: &TurnSetup,
    agent_history: &AgentHistory,
    rewrite: Rewrite,
    latest: &mut Option<Earlier>,
) -> Result<Ending> {
    let (workspace, path) = (turn.caller.workspace(), &rewrite.place.path);
    let target = turn.caller.target(&path.to_string_lossy())?;
    turn.caller
        .using("Edit")
        .question_for(&Action::Write { target: target.clone(), overwrites: false })?;
    turn.caller.using("Read").permit(&Action::Read(target)).await?;

    let flat = to_lf(&rewrite.text);
    let span = rewrite.span(&flat);
    let passage = Passage {
        before: &flat[..span.start],
        text: &flat[span.clone()],
        after: &flat[span.end..],
        is_markdown: path
            .extension()
            .is_some_and(|end| ["md", "mdx", "markdown"].iter().any(|it| end == *it)),
    };
    let is_same_place = |earlier: &Earlier| {
        let lines = (earlier.path == *path).then(|| earlier.lines_in(&flat));
        lines.is_some_and(|it| it.start < rewrite.lines.end && rewrite.lines.start < it.end)
    };
    let fresh = Earlier { path: path.clone(), ..Earlier::default() };
    let earlier = latest.take().filter(is_same_place).unwrap_or(fresh);
    let mut request = rewrite.request(&passage, &earlier, &workspace);
    let earlier = latest.insert(Earlier {
        lines: rewrite.lines.clone(),
        text: flat.to_string(),
        refusal: None,
        ..earlier
    });
    earlier.instructions.push(rewrite.instruction.clone());

    let mut revealed = Revealed::default();
    earlier.instructions.iter().for_each(|it| revealed.add_unknown_in(it));
    revealed.mask_others(&mut request);
    let reply = ask_model(turn, request).await?;
    let reply = secrets::restore(&reply, std::slice::from_ref(&rewrite.text))?;
    let keeps_level = !["indent", "dedent", "tabs", "spaces"]
        .iter()
        .any(|word| rewrite.instruction.to_lowercase().contains(word));
    let new = passage.replacement(&to_lf(&reply), keeps_level).context("Nothing was changed")?;
    if new == passage.text {
        bail!("the model left it as it is");
    }
    earlier.proposal = Some(new.clone());
    let edit = Edit::towards(
        path.clone(),
        Some(rewrite.text.clone()),
        &[passage.before, &new, passage.after].concat(),
    );
    let lines_have_changed = || {
        let now = workspace.read(path).or_log("cannot read the rewritten file").flatten();
        now.is_some_and(|now| edit.fit(&now).is_none())
    };
    ensure!(!lines_have_changed(), LINES_CHANGED);
    // Use an empty record of seen files, so that the chat's model, which did not make this edit, is
    // told about it.
    let call_state = dispatch::SharedCallState::new(&agent_history.transcript, Default::default());
    let (tool, call) = RewriteEdit::call(edit.clone(), passage.text, &new);
    let done =
        dispatch::Call::start_with(turn.handles(), &call_state, Ok(tool), &call, &call, None)
            .await
            .finish()
            .await;
    agent_history.transcript.emit(done.finished);
    if done.result.is_error {
        return Ok(if done.was_declined {
            earlier.refusal = Some(done.result.content.text);
            Ending::CANCELLED
        } else if lines_have_changed() && done.result.content.text.starts_with("Not applied") {
            Ending::failed(LINES_CHANGED.to_owned())
        } else {
            Ending::failed(done.result.content.text)
        });
    }
    earlier.proposal = None;
    earlier.text = [passage.before, &new, passage.after].concat();
    earlier.lines.end = earlier.lines.start + new.lines().count().max(1);
    Ok(Ending::FINISHED)
}

async fn ask_model(turn: &TurnSetup, text: String) -> Result<String> {
    let prefix = Prefix { system: SYSTEM.to_owned(), ..Prefix::default() };
    let messages = [Message::User(text.into())];
    let request = Request { cache_key: &turn.chat.id, prefix: &prefix, messages: &messages };
    let mut report = |progress: Progress| {
        progress.without_reply().into_iter().for_each(|it| turn.caller.events.emit(it))
    };
    let completing = turn.model.complete(&request, &mut report);
    let reply = turn.caller.cancel.run_until_cancelled(completing).await.context("cancelled")?;
    let reply = reply.map_err(|failure| anyhow::anyhow!("{failure}"))?;
    turn.meter.add(reply.usage, None);
    match reply.stop {
        Stop::Done if reply.message.calls.is_empty() => Ok(reply.message.text),
        Stop::Done => bail!("Nothing was changed: the model called a tool instead"),
        Stop::Length | Stop::Paused => {
            bail!("Nothing was changed: the model's reply was cut short")
        }
        other => bail!("Nothing was changed: {}", other.fault().unwrap_or_default()),
    }
}
