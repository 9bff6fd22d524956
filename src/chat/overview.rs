//! The list of a project's chats, with what each is doing and what its draft holds.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::lifecycle::chats::Chats;
use super::lifecycle::handle::ChatHandle;
use super::transcript::{self, Activity, Listed};
use crate::config::Mode;
use crate::draft::accepted_tree::TreeReader;
use crate::draft::outline::DraftOutline;
use crate::draft::{Draft, checks};
use crate::host::{ChatId, CommandResult, DRAFT_TOOL};
use crate::log::LogError;
use crate::permissions::Rules;
use crate::text::display::{compact_number, counted, one_line};
use crate::workspace::{Documents, DraftFiles};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ChatState")]
pub enum State {
    Running,
    Waiting,
    Draft,
    Failed,
    Idle,
}

/// What the user can do with a chat from the list.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ChatAction")]
pub enum Action {
    Open,
    Stop,
    Accept,
    Discard,
    /// Hands a conflict with the project back to the chat's agent.
    Adapt,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "ChatSummary")]
pub struct Summary {
    pub chat_id: ChatId,
    pub title: String,
    #[schemars(with = "String")]
    pub updated: Timestamp,
    pub root: PathBuf,
    pub state: State,
    /// The state, the draft, its checks and conflicts, and the cost, on one line.
    pub summary: String,
    /// The files that its draft changes.
    pub files: Vec<String>,
    pub added: usize,
    pub removed: usize,
    pub checks: Vec<CommandResult>,
    /// The files in which the project has changed the same lines as the draft.
    pub conflicts: Vec<String>,
    /// The other chats whose drafts change the same lines.
    pub overlaps: Vec<ChatId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// All the tries of its task, if it is one.
    pub tries: Vec<ChatId>,
    pub actions: Vec<Action>,
    #[serde(skip)]
    pub activity: Activity,
}

/// Which drafts get their checks listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    /// Those whose review is open, and so has them at hand.
    OfOpenReviews,
    /// All of them, which reads every folder of the project.
    Judged,
}

struct Row {
    summary: Summary,
    draft: Option<(Arc<Draft>, DraftOutline)>,
}

/// The project's chats: those with work under way first, and otherwise the newest.
pub async fn list(chats: &Chats, which: Checks) -> Vec<Summary> {
    let (open, workspace) = (chats.open_chats(), chats.workspace.clone());
    let reading = move || rows(Some(&workspace.root()), &open, &workspace.documents);
    let rows = tokio::task::spawn_blocking(reading).await.or_log("cannot list the chats");
    let (mut rows, pending) = (rows.unwrap_or_default(), chats.approvals.pending());
    let trees = TreeReader::default();
    for Row { summary, draft } in &mut rows {
        let Some((draft, _)) = draft else { continue };
        let mut own = pending.iter().filter(|it| it.chat_id == summary.chat_id);
        if let Some(review) = own.find(|it| it.request.tool == DRAFT_TOOL) {
            summary.checks = review.remaining().results;
        } else if which == Checks::Judged && !summary.activity.is_in_turn {
            let judging = async {
                let rules = match chats.get(&summary.chat_id) {
                    Some(chat) => chat.permissions().rules(),
                    None => Arc::new(draft_rules(chats)?),
                };
                checks::read(draft, &trees, &rules).await
            };
            let judged = judging.await.or_log("cannot judge a draft's checks").unwrap_or_default();
            summary.checks = judged.into_iter().map(|check| check.result).collect();
        }
    }
    finish(rows)
}

/// Every project's chats, without their checks.
pub fn list_all() -> Vec<Summary> {
    finish(rows(None, &[], &Arc::default()))
}

fn draft_rules(chats: &Chats) -> anyhow::Result<Rules> {
    chats.rules_for(&crate::permissions::Choices { mode: Some(Mode::Draft), ..Default::default() })
}

fn rows(root: Option<&Path>, open: &[ChatHandle], documents: &Arc<Documents>) -> Vec<Row> {
    let live = open.iter().map(|chat| (chat.id().clone(), chat.transcript().activity()));
    let row = |Listed { chat_id, title, updated, root, mut activity }: Listed| {
        let chat = open.iter().find(|chat| *chat.id() == chat_id);
        let is_busy = activity.is_in_turn || !activity.questions.is_empty();
        if is_busy && chat.is_none() && !transcript::is_locked(&chat_id) {
            activity = activity.abandoned();
        }
        let stored = || Arc::new(Draft::open(&chat_id, documents.clone()));
        let draft = Some(chat.map_or_else(stored, |chat| chat.draft().clone()))
            .filter(|draft| draft.is_waiting() || draft.ensure_readable().is_err())
            .map(|draft| (draft.clone(), DraftOutline::of(&draft)));
        let state = match () {
            () if !activity.questions.is_empty() => State::Waiting,
            () if activity.is_in_turn => State::Running,
            () if activity.failure.is_some() => State::Failed,
            () if draft.is_some() => State::Draft,
            () => State::Idle,
        };
        let names = |paths: &[PathBuf]| {
            let name =
                |path: &PathBuf| path.strip_prefix(&root).unwrap_or(path).display().to_string();
            paths.iter().map(name).collect()
        };
        let outline = draft.as_ref().map(|(_, outline)| outline);
        let summary = Summary {
            state,
            summary: String::new(),
            files: outline.map(|it| names(&it.files)).unwrap_or_default(),
            added: outline.map_or(0, |it| it.added),
            removed: outline.map_or(0, |it| it.removed),
            checks: Vec::new(),
            conflicts: outline.map(|it| names(&it.conflicts)).unwrap_or_default(),
            overlaps: Vec::new(),
            model: activity.model.clone(),
            tokens: activity.usage.total(),
            cost_usd: activity.usage.cost_usd,
            tries: activity.tries.clone(),
            actions: vec![Action::Open],
            chat_id,
            title,
            updated,
            root,
            activity,
        };
        Row { summary, draft }
    };
    let mut rows =
        Vec::from_iter(transcript::list_with(root, &live.collect()).into_iter().map(row));
    let drafted = Vec::from_iter((0..rows.len()).filter(|at| rows[*at].draft.is_some()));
    for (one, other) in drafted.iter().flat_map(|a| drafted.iter().map(move |b| (*a, *b))) {
        let (a, b) = (&rows[one], &rows[other]);
        // Tries are alternatives, so their lines are meant to overlap.
        if one < other
            && !a.summary.tries.contains(&b.summary.chat_id)
            && a.draft.iter().zip(&b.draft).any(|((_, a), (_, b))| a.overlaps(b))
        {
            let ids = [a, b].map(|row| row.summary.chat_id.clone());
            rows[one].summary.overlaps.push(ids[1].clone());
            rows[other].summary.overlaps.push(ids[0].clone());
        }
    }
    rows
}

fn finish(rows: Vec<Row>) -> Vec<Summary> {
    let titles: HashMap<ChatId, String> =
        rows.iter().map(|row| (row.summary.chat_id.clone(), row.summary.name())).collect();
    let complete = |Row { mut summary, draft }: Row| {
        let is_checking = summary.checks.iter().any(|check| check.running);
        summary
            .actions
            .extend((summary.activity.is_in_turn || is_checking).then_some(Action::Stop));
        if let Some((draft, _)) = draft.as_ref().filter(|_| !summary.activity.is_in_turn) {
            let next = match summary.conflicts.is_empty() {
                true => draft.discarded_work().is_empty().then_some(Action::Accept),
                false => Some(Action::Adapt),
            };
            summary.actions.extend(next.into_iter().chain([Action::Discard]));
        }
        summary.summary = summary.describe(draft.as_ref().map(|(draft, _)| &**draft), &titles);
        summary
    };
    let mut chats: Vec<Summary> = rows.into_iter().map(complete).collect();
    chats.sort_by_cached_key(|chat| {
        // Work under way goes by when it began, so that its place holds still while it is written.
        let began =
            chat.is_under_way().then(|| chat.tries.first().unwrap_or(&chat.chat_id).clone());
        let rank = began.is_some().then(|| (chat.verdict(), chat.title.clone()));
        (Reverse(began), rank)
    });
    chats
}

/// For a draft whose checks have not been compared with the present files.
fn earlier_checks(draft: &Draft) -> Option<String> {
    let runs = draft.log().runs.into_iter().filter(|run| run.check.is_some());
    let has_passed = runs.map(|run| run.ok).reduce(|all, ok| all && ok)?;
    Some(if has_passed { "? checks passed earlier" } else { "✗ checks failed earlier" }.to_owned())
}

/// How a draft's checks stand, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passes,
    Unknown,
    Fails,
    NoDraft,
}

impl Summary {
    pub fn name(&self) -> String {
        super::lifecycle::handle::quoted_title(&self.title)
    }

    /// Whether it works, or holds something for the user to answer.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.state, State::Idle | State::Failed) || !self.files.is_empty()
    }

    pub fn verdict(&self) -> Verdict {
        let current = || self.checks.iter().filter(|check| check.outdated.is_none());
        match () {
            () if self.files.is_empty() => Verdict::NoDraft,
            () if current().any(|check| !check.ok) => Verdict::Fails,
            () if self.checks.is_empty() || current().count() < self.checks.len() => {
                Verdict::Unknown
            }
            () => Verdict::Passes,
        }
    }

    /// Such as `5 min ago`.
    pub fn age(&self) -> String {
        match Timestamp::now().duration_since(self.updated).as_mins() {
            ..1 => "just now".to_owned(),
            minutes @ ..60 => format!("{minutes} min ago"),
            minutes @ ..2880 => format!("{} h ago", minutes / 60),
            minutes => format!("{} days ago", minutes / 1440),
        }
    }

    fn describe(&self, draft: Option<&Draft>, names: &HashMap<ChatId, String>) -> String {
        let Activity { questions, failure, .. } = &self.activity;
        let mut parts = vec![match self.state {
            State::Running => "running".to_owned(),
            State::Waiting => format!("waiting for you: {}", one_line(&questions[0].1, 50)),
            State::Failed => {
                format!("failed: {}", one_line(failure.as_deref().unwrap_or_default(), 50))
            }
            State::Draft if draft.is_some_and(|it| it.log().unfinished.is_some()) => {
                "unfinished draft".to_owned()
            }
            State::Draft => "draft".to_owned(),
            State::Idle => "idle".to_owned(),
        }];
        if draft.is_some() {
            let files = match &self.files[..] {
                [only] => one_line(only, 40),
                files => counted(files.len(), "file"),
            };
            parts.push(format!("{files} +{} -{}", self.added, self.removed));
        }
        if draft.is_some_and(|it| !it.discarded_work().is_empty()) {
            parts.push("takes out your uncommitted work".to_owned());
        }
        parts.extend(match self.verdict() {
            _ if !self.conflicts.is_empty() => Some(format!(
                "conflicts with the project in {}",
                one_line(&self.conflicts.join(", "), 60)
            )),
            _ if self.checks.is_empty() => {
                draft.filter(|_| !self.activity.is_in_turn).and_then(earlier_checks)
            }
            _ if self.checks.iter().any(|check| check.running) => Some("? checks run".to_owned()),
            Verdict::Passes => Some("✓ checks pass".to_owned()),
            Verdict::Fails => Some("✗ checks fail".to_owned()),
            Verdict::Unknown | Verdict::NoDraft => Some("? checks are due".to_owned()),
        });
        if !self.overlaps.is_empty() {
            let others =
                Vec::from_iter(self.overlaps.iter().filter_map(|id| names.get(id).cloned()));
            parts.push(format!("same lines as {}", others.join(", ")));
        }
        parts.extend(match self.cost_usd {
            Some(cost) => Some(format!("${cost:.3}")),
            None => (self.tokens > 0).then(|| format!("{} tokens", compact_number(self.tokens))),
        });
        parts.join(" · ")
    }
}
