//! The editor's side of `bufmate mcp`: gives each guest a chat, and passes its calls on.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::UnixStream;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::protocol::{Context, ShowParams};
use super::server::Server;
use crate::chat::guest::connection::{Guest, GuestCall, SELECTION};
use crate::chat::{Chat, ChatHandle, EditorContext};
use crate::git::Worktree;
use crate::guests::directory::{self, Registration};
use crate::guests::wire::{Connection, Greeting, Request, Response};
use crate::host::{ChatId, Event, Level};
use crate::log::LogError;
use crate::os::socket;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// The guests that are connected. A handle keeps its chat open.
type JoinedChats = Mutex<HashMap<ChatId, (Arc<Guest>, ChatHandle)>>;

/// Accepts connections from guests, unless they are turned off.
pub async fn serve(server: Arc<Server>) {
    // If the settings are broken, listen anyway, so that the guest gets the error at its call.
    if server.chats.settings().is_ok_and(|settings| !settings.guests.enabled) {
        return;
    }
    let opened = Registration::open(&server.editor.profile.name).or_log("cannot take guests");
    let Some((registration, listener)) = opened else { return };
    *server.registration.lock() = Some(registration);
    server.publish_roots();
    directory::remove_stale().await;
    let (joined_chats, mut connections) = (Arc::<JoinedChats>::default(), JoinSet::new());
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let Some((stream, _)) = accepted.or_log("cannot take guests") else { return };
                if let Some(stream) = socket::of_this_user(stream).or_log("refused a guest") {
                    connections.spawn(serve_connection(server.clone(), joined_chats.clone(), stream));
                }
            }
            Some(ended) = connections.join_next() => {
                ended.map_err(Into::into).flatten().or_log("a guest's connection failed");
            }
        }
    }
}

async fn serve_connection(
    server: Arc<Server>,
    joined_chats: Arc<JoinedChats>,
    stream: UnixStream,
) -> Result<()> {
    let mut connection = Connection::new(stream);
    let used_at = *server.used_at.lock();
    connection.send(&Greeting { used_at }).await?;
    // A guest connects to every editor of a project and then picks one, so a connection may close
    // without a request.
    let Ok(request) = connection.receive().await else { return Ok(()) };
    match request {
        Request::ChatsChanged => {
            server.presenter.chats_changed.notify_one();
            Ok(())
        }
        Request::Release { chat_id } => {
            server.chats.release(&chat_id).await;
            Ok(())
        }
        Request::Join { name, earlier, folder } => {
            let guest = Guest::new(&name);
            let earlier = earlier.filter(|id| !joined_chats.lock().contains_key(id));
            let chat = match chat_for(&server, &guest, earlier).await.and_then(|chat| {
                enter_own_checkout(&server, &chat, folder.as_deref()).map(|()| chat)
            }) {
                Ok(chat) => chat,
                Err(why) => {
                    return connection.send(&Response::Refused { why: format!("{why:#}") }).await;
                }
            };
            let chat_id = chat.id().clone();
            let root = Some(chat.permissions().rules().workspace.root());
            joined_chats.lock().insert(chat_id.clone(), (guest.clone(), chat));
            if connection.send(&Response::Joined { chat_id: chat_id.clone(), root }).await.is_ok() {
                connection.until_closed().await;
            }
            joined_chats.lock().remove(&chat_id);
            guest.leave();
            Ok(())
        }
        Request::Call { chat_id, tool, input } => {
            let joined = joined_chats.lock().get(&chat_id).cloned();
            match joined.filter(|(_, chat)| !chat.is_closed()) {
                Some((guest, chat)) => call(&server, guest, &chat, (tool, input), connection).await,
                None => connection.send(&Response::Unknown).await,
            }
        }
    }
}

/// Starts a chat for the guest, or resumes its `earlier` one after a restart of the editor.
async fn chat_for(server: &Server, guest: &Guest, earlier: Option<ChatId>) -> Result<ChatHandle> {
    let chats = &server.chats;
    ensure!(chats.settings()?.guests.enabled, "`guests.enabled` is off in bufmate's settings");
    // Resume only a chat that this guest started. One of the user's would give it their mode and
    // grants.
    let is_its_own = |events: Vec<Event>| {
        let mut guests = events.iter().filter_map(|event| match event {
            Event::TurnStarted { guest, .. } => Some(guest.as_ref()),
            _ => None,
        });
        guests.next() == Some(Some(&guest.name))
    };
    if let Some(id) = earlier
        && let Ok(chat) = Chat::open(chats, &id).await
        && chat.with_events(&chats.approvals, is_its_own)?
    {
        return Ok(chat);
    }
    let chat = Chat::start(chats)?;
    let mut taken = Vec::from_iter(server.active_chats.lock().iter().map(|it| it.title.clone()));
    taken.extend(chats.open_chats().iter().filter_map(|open| open.transcript().title()));
    let numbered = (2..).map(|number| format!("{} {number}", guest.name));
    let title = [guest.name.clone()].into_iter().chain(numbered).find(|it| !taken.contains(it));
    chat.transcript().rename(&title.unwrap_or_default())?;
    Ok(chat)
}

/// A guest that was started in a worktree below the project means that worktree's files.
fn enter_own_checkout(server: &Server, chat: &ChatHandle, folder: Option<&Path>) -> Result<()> {
    let project = server.chats.workspace.root();
    match folder.and_then(|folder| Worktree::holding(folder, &project)) {
        Some(worktree) => chat.permissions().choose(|choices| choices.worktree = Some(worktree)),
        None => Ok(()),
    }
}

async fn call(
    server: &Server,
    guest: Arc<Guest>,
    chat: &ChatHandle,
    (tool, input): (String, Value),
    mut connection: Connection,
) -> Result<()> {
    if !chat.is_running() {
        show(server, &guest, chat).await?;
    }
    let place = if tool == SELECTION { place(server).await } else { None };
    let (reply, mut answered) = oneshot::channel();
    chat.call_for(guest, GuestCall { tool, input, place, reply });
    let response = loop {
        tokio::select! {
            answer = &mut answered => break match answer {
                Ok((content, is_error)) => Response::Done { content, is_error },
                Err(_) => return Ok(()),
            },
            () = connection.until_closed() => return Ok(()),
            () = tokio::time::sleep(PROGRESS_INTERVAL) => {
                connection.send(&Response::Progress { message: progress_message(server, chat) }).await?;
            }
        }
    };
    connection.send(&response).await
}

fn progress_message(server: &Server, chat: &ChatHandle) -> String {
    let pending = server.chats.approvals.pending();
    match pending.iter().find(|question| question.chat_id == *chat.id()) {
        Some(question) => {
            let (editor, title) = (&server.editor.profile.name, &question.request.title);
            format!("Waiting for the user in {editor}: {title}")
        }
        None => "Working".to_owned(),
    }
}

/// Shows the guest's chat, unless the user is working in another.
async fn show(server: &Server, guest: &Guest, chat: &ChatHandle) -> Result<()> {
    let (name, chat_id) =
        (chat.transcript().title().unwrap_or(guest.name.clone()), chat.id().clone());
    if server.current().is_some_and(|current| *current.id() == chat_id) {
        return Ok(());
    }
    if server.is_chat_in_use() {
        server.chats.user.announce(Level::Info, &format!("{name} is working: /resume {chat_id}"));
        return Ok(());
    }
    server.chats.user.announce(Level::Info, &format!("{name} is working in this editor"));
    match server.editor.profile.glue.chat {
        true => server
            .outbox
            .notify("bufmate/chat/show", json!(ShowParams { chat_id, unless_writing: true })),
        false => drop(server.enter(Some(&chat_id)).await?),
    }
    Ok(())
}

async fn place(server: &Server) -> Option<EditorContext> {
    if !server.editor.profile.glue.context {
        return server.last_selection.lock().clone();
    }
    let given = server.editor.request("bufmate/editor/context", json!({})).await;
    let given = given.and_then(|given| Ok(Option::<Context>::deserialize(given)?));
    server.editor_context(given.or_log("cannot ask where the user is")??)
}
