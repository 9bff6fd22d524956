//! A draft's review, which stays true while the user types, leaves hunks out and edits the draft.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::checks as running;
use crate::chat::lifecycle::services::ChatServices;
use crate::chat::slash::Kind;
use crate::draft::checks::{self, Check};
use crate::draft::discarded_work;
use crate::draft::editable_files::HandEdits;
use crate::draft::review::Review;
use crate::draft::working_copy::{ProjectWrites, SourceChanges};
use crate::host::approvals::{Answer, Pending};
use crate::host::{Approval, DRAFT_TOOL, Decision, Event, Level};
use crate::log::LogError;
use crate::permissions::Caller;
use crate::text::display::{fenced, one_line};
use crate::workspace::DraftFiles;

/// How often the review looks for changes.
const PAUSE: Duration = Duration::from_millis(200);
/// After reading the project, the review rests this many times as long as that took.
const PAUSE_FACTOR: u32 = 5;

/// What the user made of a review.
pub enum Verdict {
    Command(Kind),
    Reply(String),
}

/// Whether the review can wait as a question.
pub fn can_ask(caller: &Caller) -> bool {
    caller.can_answer && caller.permissions.project().editor().is_some()
}

/// Asks until the user answers, or `withdrawn` is cancelled. Unless they discard the draft, what they
/// have left out leaves it.
pub async fn ask(
    chat: Arc<ChatServices>,
    caller: Caller,
    withdrawn: CancellationToken,
) -> Option<Verdict> {
    let asked = try_to_ask(&chat, &caller.using(DRAFT_TOOL), &withdrawn).await;
    asked
        .inspect_err(|error| {
            caller.notice(Level::Warning, format!("The draft stays as it was: {error:#}"))
        })
        .ok()?
}

async fn try_to_ask(
    chat: &ChatServices,
    caller: &Caller,
    withdrawn: &CancellationToken,
) -> Result<Option<Verdict>> {
    let (ledger, draft) = (&chat.chats.ledger, &chat.draft);
    draft.mark_as_shown().or_log("cannot store a draft");
    let was_edited = chat.editable_files.synchronise(HandEdits::Saved).await?;
    let Some(mut checks) =
        withdrawn.run_until_cancelled(read_findings(chat, caller)).await.transpose()?
    else {
        return Ok(None);
    };
    let review = Review::new(ledger, draft, caller);
    if !review.has_changes() {
        return Ok(None);
    }
    doubt_if_unsaved(chat, &mut checks).await;
    running::mark_as_seen(chat, &checks).or_log("cannot store a draft");
    let request = review.request(draft, caller, &checks);
    let open = OpenReview { chat, caller, review: Mutex::new(review.into()) };
    let left_open = async {
        withdrawn.run_until_cancelled(open.keep_current(checks, was_edited)).await;
        open.pending().map(|pending| pending.answer(Decision::Once, None))
    };
    let (answer, is_answered) = tokio::select! {
        biased;
        answer = caller.ask(request) => (Some(answer), true),
        so_far = left_open => (so_far, false),
    };
    chat.runner.until_recorded().await;
    let (Some(answer), review) = (answer, open.review.into_inner()) else { return Ok(None) };
    let is_discarded = !answer.is_yes() && answer.reason.is_none();
    if !is_discarded {
        review.leave_out(ledger, draft, caller, &answer)?;
    }
    if is_answered && (is_discarded || answer.is_yes() && !draft.is_waiting()) {
        if !is_discarded {
            caller.notice(Level::Info, "You left all of the draft out, so nothing has landed.");
        }
        if !answer.keeps_all() {
            review.put_back(draft)?;
        }
        return Ok(Some(Verdict::Command(Kind::Discard)));
    }
    Ok(is_answered.then(|| verdict(answer)))
}

/// Finds all that a new review needs from the project, and returns its checks.
async fn read_findings(chat: &ChatServices, caller: &Caller) -> Result<Vec<Check>> {
    discarded_work::look_for(&chat.draft, &caller.rules()).await;
    running::read(chat, caller).await
}

/// Accepting takes in what the user has typed in a copy, even if they have not saved it.
async fn doubt_if_unsaved(chat: &ChatServices, checks: &mut [Check]) {
    let Some(path) = chat.editable_files.unsaved_file().await else { return };
    let why = format!(
        "before your unsaved edit of the draft's {}",
        one_line(&chat.chats.workspace.display(&path), 160)
    );
    checks.iter_mut().for_each(|check| _ = check.result.outdated.get_or_insert(why.clone()));
}

fn verdict(answer: Answer) -> Verdict {
    match answer.reason {
        Some(reply) if !answer.is_yes() => Verdict::Reply(reply),
        _ => Verdict::Command(Kind::Accept),
    }
}

struct OpenReview<'a> {
    chat: &'a ChatServices,
    caller: &'a Caller,
    /// The files and hunks that the question has. An edit by hand replaces it.
    review: Mutex<Arc<Review>>,
}

impl OpenReview<'_> {
    fn pending(&self) -> Option<Pending> {
        let is_own =
            |open: &Pending| open.chat_id == self.chat.id && open.request.tool == DRAFT_TOOL;
        self.chat.chats.approvals.pending().into_iter().find(is_own)
    }

    /// Never returns. `is_edited` says that the user has changed the draft since its checks ran.
    async fn keep_current(&self, checks: Vec<Check>, is_edited: bool) {
        if let Err(error) = self.follow(checks, is_edited).await {
            self.caller.notice(
                Level::Warning,
                format!("The review no longer follows your changes: {error:#}"),
            );
            let doubt = |request: &mut Approval| {
                request
                    .results
                    .iter_mut()
                    .for_each(|it| it.outdated = Some("that may no longer hold".to_owned()))
            };
            self.pending().inspect(|pending| self.chat.chats.approvals.revise(pending, doubt));
        }
        std::future::pending().await
    }

    async fn follow(&self, mut checks: Vec<Check>, mut is_edited: bool) -> Result<()> {
        let Self { chat, caller, .. } = *self;
        let (draft, trees, rules) = (&chat.draft, &chat.runner.working_copy.trees, caller.rules());
        let mut buffers = chat.chats.workspace.documents.mirror.subscribe();
        let roots = rules.workspace.roots();
        let watch = || spawn_blocking(move || ProjectWrites::new(roots.iter().map(|it| &**it)));
        let mut disk = OptionFuture::from((!checks.is_empty()).then(watch)).await.transpose()?;
        // The disk may have changed before the watch began.
        let (mut is_disk_behind, mut is_behind, mut left_out) = (disk.is_some(), true, 0);
        // Dropping the future stops the checks.
        let mut rerun = None;
        let mut looks_in_view = 0;
        loop {
            let Some(mut pending) = self.pending() else { return Ok(()) };
            let start = tokio::time::Instant::now();
            is_behind |= buffers.has_changed().unwrap_or_default();
            buffers.mark_unchanged();
            let review = self.review.lock().clone();
            if std::mem::replace(&mut left_out, pending.left_out()) != pending.left_out() {
                review.leave_out(
                    &chat.chats.ledger,
                    draft,
                    caller,
                    &pending.answer(Decision::Once, None),
                )?;
                (is_edited, is_behind) = (true, true);
            }
            is_behind |=
                review.lacks_hand_edits(draft) || chat.editable_files.has_saved_edits().await;
            if is_behind && self.take_hand_edits(&mut pending, &checks).await? {
                (is_edited, left_out) = (true, 0);
            }
            if chat.take_news_of_landing() {
                if self.renew(&mut pending, &checks, "before another draft landed") {
                    left_out = 0;
                }
                (is_edited, is_disk_behind) = (true, true);
            }
            // An accept from the list of chats comes at once, with no time to read the review.
            looks_in_view = if chat.chats.user.shows(&chat.id) { looks_in_view + 1 } else { 0 };
            is_behind |= looks_in_view == 2;
            if is_edited && rerun.take().is_some() {
                chat.runner.until_recorded().await;
            }
            is_disk_behind |= disk.as_mut().is_some_and(|watch| !watch.take().is_empty());
            if is_behind || is_disk_behind {
                let tree = match std::mem::take(&mut is_disk_behind) {
                    _ if checks.is_empty() => None,
                    true => Some(trees.read(draft, &rules).await?),
                    false => Some(trees.with_same_disk(draft, &rules)),
                };
                checks = checks::list(draft, trees, &rules, tree.as_deref());
                if std::mem::take(&mut is_edited)
                    && !draft.changes().is_empty()
                    && checks::overlapping(draft).is_empty()
                {
                    let due = running::due(&checks, caller);
                    rerun = (!due.is_empty()).then(|| self.run_again(due).boxed());
                }
                self.show(&pending, checks.clone(), rerun.is_some()).await;
                is_behind = false;
            }
            tokio::select! {
                Some(()) = OptionFuture::from(rerun.as_mut()) => (rerun, is_disk_behind) = (None, true),
                () = tokio::time::sleep(PAUSE.max(start.elapsed() * PAUSE_FACTOR)) => {}
            }
        }
    }

    /// Gives the question the files as the user has edited them. Returns whether there were edits.
    async fn take_hand_edits(&self, pending: &mut Pending, checks: &[Check]) -> Result<bool> {
        let chat = self.chat;
        if !chat.editable_files.synchronise(HandEdits::Saved).await?
            && !self.review.lock().lacks_hand_edits(&chat.draft)
        {
            return Ok(false);
        }
        Ok(self.renew(pending, checks, "before your edit"))
    }

    /// Gives the question the draft's present files, and `doubt` to its checks. Returns whether it could.
    fn renew(&self, pending: &mut Pending, checks: &[Check], doubt: &str) -> bool {
        let Self { chat, caller, .. } = *self;
        let mut doubted = checks.to_vec();
        doubted.iter_mut().for_each(|check| check.result.outdated = Some(doubt.to_owned()));
        let review = Review::new(&chat.chats.ledger, &chat.draft, caller);
        let is_replaced =
            chat.chats.approvals.replace(pending, review.request(&chat.draft, caller, &doubted));
        if is_replaced {
            *self.review.lock() = review.into();
            *pending = self.pending().unwrap_or(pending.clone());
        }
        is_replaced
    }

    async fn run_again(&self, due: Vec<Check>) {
        let cancel = self.chat.stop_checks.lock().insert(self.caller.cancel.child_token()).clone();
        let caller = &Caller { cancel, ..self.caller.clone() };
        running::run(self.chat, caller, &due, SourceChanges::AreDropped, false).await;
        self.chat.stop_checks.lock().take();
    }

    async fn show(&self, pending: &Pending, mut checks: Vec<Check>, is_running: bool) {
        for check in checks.iter_mut() {
            check.result.running = is_running && !check.is_current() && check.command.is_some();
        }
        doubt_if_unsaved(self.chat, &mut checks).await;
        let (draft, review, mut remarks) =
            (&self.chat.draft, self.review.lock().clone(), Approval::default());
        running::mark_as_seen(self.chat, &checks).or_log("cannot store a draft");
        review.write_remarks(&mut remarks, draft, self.caller, &checks);
        self.chat.chats.approvals.revise(pending, |request| {
            (request.results, request.notes) = (remarks.results, remarks.notes);
            (request.other_commands, request.can_keep_checks) =
                (remarks.other_commands, remarks.can_keep_checks);
        });
    }
}

/// Shows the review where it cannot wait as a question.
pub async fn show_unless_asked(chat: &ChatServices, caller: &Caller) -> Result<()> {
    if can_ask(caller) {
        return Ok(());
    }
    let checks = read_findings(chat, caller).await?;
    running::mark_as_seen(chat, &checks).or_log("cannot store a draft");
    let mut review =
        Review::new(&chat.chats.ledger, &chat.draft, caller).request(&chat.draft, caller, &checks);
    review.forget_texts();
    match caller.permissions.project().editor() {
        None => caller.events.emit(Event::DraftWaits { review: Box::new(review) }),
        Some(_) => caller.notice(Level::Info, in_words(&review)),
    }
    Ok(())
}

fn in_words(review: &Approval) -> String {
    let (remarks, diff) = (review.remarks_as_markdown(), fenced("diff", &review.detail));
    format!("{}\n\n{remarks}\n{diff}\n`/accept` lands it, and `/discard` ends it.", review.title)
}
