//! Follows the chats that are out of view: lists them, tells the user when one wants attention, and
//! carries out what the user picks for one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::protocol::{ChatList, ShowParams};
use super::server::Server;
use crate::chat::Chat;
use crate::chat::overview::{self, Action, Checks, State, Summary, Verdict};
use crate::chat::slash::leaves_chat;
use crate::host::{ChatId, Level, Outcome};
use crate::text::display::{counted, one_line};

/// Events come in bursts, such as the end of a turn and then its review.
const PAUSE: Duration = Duration::from_millis(150);
/// After reading the chats, the list rests this many times as long as that took.
const PAUSE_FACTOR: u32 = 5;
/// By then the editor has reported its buffers, and resumed the chat that it had in view.
const FIRST_LOOK: Duration = Duration::from_secs(1);
/// Another process sends no events, and may be killed without a word.
const LOOK_ELSEWHERE: Duration = Duration::from_secs(1);
const IDLE_CHATS_OFFERED: usize = 4;
const ADAPT: &str = "Adapt the draft to the changes in the project.";

/// What the user has been told of one chat, or has seen in it.
#[derive(Default)]
struct Known {
    turns_ended: u64,
    told: HashSet<String>,
    /// It has ended a turn out of view, and stays in the list until the user has been there.
    is_unread: bool,
}

pub async fn keep_current(server: Arc<Server>) {
    tokio::time::sleep(FIRST_LOOK).await;
    let (mut known, mut sent) = (HashMap::<ChatId, Known>::new(), json!({"chats": []}));
    let mut is_first_look = true;
    loop {
        let start = tokio::time::Instant::now();
        let chats = overview::list(&server.chats, Checks::OfOpenReviews).await;
        let rest = PAUSE.max(start.elapsed() * PAUSE_FACTOR);
        let mut stored_drafts = Vec::new();
        for chat in &chats {
            let ended_here = server.presenter.has_worked_out_of_view(&chat.chat_id);
            let entry = known.entry(chat.chat_id.clone()).or_default();
            let has_ended_turn =
                std::mem::replace(&mut entry.turns_ended, chat.activity.turns_ended)
                    != chat.activity.turns_ended;
            if has_ended_turn {
                entry.told.clear();
            }
            let is_in_view = server.chats.user.shows(&chat.chat_id);
            let was_only_left = chat.activity.command.as_deref().is_some_and(leaves_chat);
            entry.is_unread = ended_here && !is_in_view && !was_only_left;
            let Some((level, news)) = news(chat) else { continue };
            let is_new = entry.told.insert(format!("{news} {:?}", chat.activity.questions.first()));
            let is_open = server.chats.get(&chat.chat_id).is_some();
            // What a review showed as the user left it is no news.
            let is_due =
                ended_here || is_open && (chat.state == State::Waiting || level == Level::Warning);
            match () {
                () if is_in_view || !is_new => {}
                () if is_due => {
                    let text = format!("{} {news}: /resume {}", chat.name(), chat.chat_id);
                    server.chats.user.announce(level, &text);
                }
                () if !is_open
                    && !chat.files.is_empty()
                    && (is_first_look || has_ended_turn && level == Level::Info) =>
                {
                    stored_drafts.push(chat)
                }
                () => {}
            }
        }
        announce_stored(&server, &stored_drafts);
        let runs_elsewhere = chats
            .iter()
            .any(|it| it.activity.is_in_turn && server.chats.get(&it.chat_id).is_none());
        let (chats, mut idle): (Vec<_>, Vec<_>) = chats
            .into_iter()
            .partition(|chat| chat.is_under_way() || known[&chat.chat_id].is_unread);
        idle.truncate(IDLE_CHATS_OFFERED);
        *server.idle_chats.lock() = idle;
        let list = json!(ChatList { chats: chats.clone() });
        if std::mem::replace(&mut sent, list.clone()) != list && server.presenter.is_subscribed() {
            server.outbox.notify("bufmate/chat/listChanged", list);
        }
        *server.active_chats.lock() = chats;
        server.chat_file.refresh();
        is_first_look = false;
        tokio::select! {
            () = server.presenter.chats_changed.notified() => {}
            () = tokio::time::sleep(LOOK_ELSEWHERE), if runs_elsewhere => {}
        }
        tokio::time::sleep(rest).await;
    }
}

/// What there is to tell of a chat, as the rest of a sentence that starts with its name.
fn news(chat: &Summary) -> Option<(Level, String)> {
    let activity = &chat.activity;
    let (level, news) = match (chat.state, &activity.ending, activity.command.as_deref()) {
        (State::Running, ..) => return None,
        (State::Waiting, ..) => (Level::Info, "needs an answer"),
        (_, Some((Outcome::Failed | Outcome::Limit, why)), _) => {
            let why = one_line(why.as_deref().unwrap_or_default(), 40);
            return Some((Level::Warning, format!("failed ({why})")));
        }
        _ if !chat.conflicts.is_empty() => (Level::Warning, "conflicts with the project"),
        _ if chat.verdict() == Verdict::Fails => (Level::Warning, "fails its checks"),
        (State::Draft, Some((Outcome::Cancelled, _)), None) => {
            (Level::Info, "has an unfinished draft")
        }
        (State::Draft, ..) => (Level::Info, "has a draft to review"),
        (_, Some((Outcome::Finished, _)), Some("/accept")) => (Level::Info, "has landed"),
        (_, Some((Outcome::Finished, _)), None | Some("/try")) => (Level::Info, "has finished"),
        _ => return None,
    };
    Some((level, news.to_owned()))
}

fn announce_stored(server: &Server, drafts: &[&Summary]) {
    let text = match drafts {
        [] => return,
        [only] => format!("{} has a draft to review: /resume {}", only.name(), only.chat_id),
        _ => format!("{} have a draft to review: /chats", counted(drafts.len(), "chat")),
    };
    server.chats.user.announce(Level::Info, &text);
}

/// Opening and accepting bring the chat into view, where its questions and `/undo` are.
pub async fn act(server: &Server, id: &ChatId, action: Action) -> Result<()> {
    let (chats, announce) =
        (&server.chats, |text: String| server.chats.user.announce(Level::Info, &text));
    if action == Action::Stop {
        return chats.stop_others(&ChatId::default(), Some(id)).map(announce);
    }
    let chat = Chat::open(chats, id).await?;
    match action {
        Action::Stop | Action::Open => {}
        // Only the review shows which of the user's lines would go.
        Action::Accept if !chat.draft().discarded_work().is_empty() => {}
        Action::Accept => drop(chat.send("/accept".into()).await?),
        Action::Adapt => {
            ensure!(!chat.is_running(), "{} is working; wait for it, or stop it", chat.name());
            chat.send(ADAPT.into()).await?;
            announce(format!("{} adapts its draft: /resume {id}", chat.name()));
        }
        Action::Discard => {
            let (sent, chats) = (chat.send("/discard".into()).await?, chats.clone());
            let text =
                format!("discarded {}; `/restore` there undoes that: /resume {id}", chat.name());
            tokio::spawn(async move {
                if sent.until_ended().await.outcome == Outcome::Finished {
                    chats.user.announce(Level::Info, &text);
                }
            });
        }
    }
    if matches!(action, Action::Open | Action::Accept) {
        match server.editor.profile.glue.chat {
            true => server.outbox.notify(
                "bufmate/chat/show",
                json!(ShowParams { chat_id: id.clone(), unless_writing: false }),
            ),
            false => server.enter(Some(id)).await?.offer_recovery(),
        }
    }
    Ok(())
}
