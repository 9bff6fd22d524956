//! The `bufmate mcp` process's side of the connection, which sends each call to the editor that was
//! used last.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use async_trait::async_trait;
use tokio::sync::{Mutex, watch};

use super::directory::{self, ConnectedEditor, EditorInfo};
use super::wire::{Connection, Request, Response};
use crate::host::ChatId;
use crate::mcp::serving::{Answer, Call, Tools};

const EDITOR_EXITED: &str = "The editor ended before this call finished. It may have run in part or \
    in full, so check before you rely on it.";

/// Owns the guest's chat in each editor that it has worked in.
pub struct Relay {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The chats that the guest has joined, by the editor's socket.
    joined_chats: HashMap<PathBuf, JoinedChat>,
    /// The socket of the last call's editor, and the chat there.
    latest: Option<(PathBuf, ChatId)>,
    /// A note about the current editor, which is added to the next result.
    introduction: Option<String>,
}

struct JoinedChat {
    chat_id: ChatId,
    root: Option<PathBuf>,
    _connection: Connection,
}

impl Relay {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, state: Mutex::default() }
    }

    /// Returns the connection on which the call has been sent, and its editor's socket.
    async fn send(&self, call: &Call) -> Result<(Connection, PathBuf)> {
        let state = &mut *self.state.lock().await;
        loop {
            let (ConnectedEditor { socket, editor_info, mut connection, .. }, editors) =
                directory::choose(&self.folder).await?;
            let Some(JoinedChat { chat_id, root, .. }) = state.joined_chats.get(&socket) else {
                let earlier = state.latest.clone().map(|(_, chat_id)| chat_id);
                let (name, folder) = (call.client.clone(), Some(self.folder.clone()));
                connection.send(&Request::Join { name, earlier, folder }).await?;
                match connection.receive().await? {
                    Response::Joined { chat_id, root } => {
                        state
                            .joined_chats
                            .insert(socket, JoinedChat { chat_id, root, _connection: connection });
                        continue;
                    }
                    Response::Refused { why } => bail!("{why}"),
                    _ => bail!("{editor_info} gave an answer that makes no sense"),
                }
            };
            let earlier = state.latest.replace((socket.clone(), chat_id.clone()));
            if earlier.as_ref().is_none_or(|(earlier, _)| *earlier != socket) {
                state.introduction =
                    Some(self.introduce(&editor_info, root.as_ref(), editors, earlier.is_some()));
            }
            let (chat_id, tool, input) = (chat_id.clone(), call.tool.clone(), call.input.clone());
            connection.send(&Request::Call { chat_id, tool, input }).await?;
            return Ok((connection, socket));
        }
    }

    fn introduce(
        &self,
        editor_info: &EditorInfo,
        root: Option<&PathBuf>,
        editors: usize,
        is_change: bool,
    ) -> String {
        let mut text = format!("You are working in {editor_info}");
        if editors > 1 {
            text +=
                &format!(", the one used last of {editors} editors that have this project open");
        }
        if let Some(root) = root.or(editor_info.roots.first()).filter(|root| **root != self.folder)
        {
            text += &format!(". Relative paths start at {}, not at your folder", root.display());
        }
        if is_change {
            text += ". That is not the editor of your last call, whose unsaved text it may lack, \
                so read files again before you rely on them";
        }
        format!("[{text}.]")
    }

    async fn relay(&self, call: &Call, progress: &watch::Sender<String>) -> Result<Answer> {
        // The user may have deleted the guest's chat, and then it gets a new one.
        for _ in 0..2 {
            let (mut connection, socket) = self.send(call).await?;
            loop {
                match connection.receive().await {
                    Ok(Response::Progress { message }) => drop(progress.send_replace(message)),
                    Ok(Response::Done { content, is_error }) => {
                        let mut answer = Answer::new(content.text, is_error);
                        let images = content.images.into_iter();
                        answer.images = images.map(|it| (it.media_type, it.data)).collect();
                        return Ok(answer);
                    }
                    Ok(Response::Refused { why }) => bail!("{why}"),
                    Ok(Response::Unknown) => break,
                    Ok(Response::Joined { .. }) | Err(_) => {
                        return Ok(Answer::new(EDITOR_EXITED.to_owned(), true));
                    }
                }
            }
            self.state.lock().await.joined_chats.remove(&socket);
        }
        bail!("the editor keeps closing this chat")
    }
}

#[async_trait]
impl Tools for Relay {
    async fn call(&self, call: Call, progress: &watch::Sender<String>) -> Answer {
        let mut answer = match self.relay(&call, progress).await {
            Ok(answer) => answer,
            Err(why) => return Answer::new(format!("Nothing was done: {why:#}."), true),
        };
        if let Some(introduction) = self.state.lock().await.introduction.take() {
            answer.text += &format!("\n\n{introduction}");
        }
        answer
    }
}
