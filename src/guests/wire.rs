//! The JSON lines on an editor's socket.
//!
//! The editor greets each connection, and takes one request on it. Closing the connection cancels
//! that request. No request can answer a question or change a mode.

use std::path::PathBuf;

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};

use crate::host::ChatId;
use crate::model::Content;

const MAX_LINE_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Greeting {
    pub used_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Request {
    /// Asks for a chat, which the guest keeps for as long as this connection is open. `earlier` is
    /// a chat that it had before, and wants to resume.
    Join {
        name: String,
        earlier: Option<ChatId>,
        /// Where the guest was started.
        #[serde(default)]
        folder: Option<PathBuf>,
    },
    /// Tells the editor that a chat of another process has changed, so that it lists the chats again.
    ChatsChanged,
    /// Asks the editor to close a chat that is idle and out of view, so that the sender can open it.
    /// The editor then closes the connection.
    Release {
        chat_id: ChatId,
    },
    Call {
        chat_id: ChatId,
        tool: String,
        input: Value,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Response {
    Joined {
        chat_id: ChatId,
        /// Where relative paths start in that chat.
        #[serde(default)]
        root: Option<PathBuf>,
    },
    /// Any number of these may come before a call's result.
    Progress {
        message: String,
    },
    Done {
        content: Content,
        is_error: bool,
    },
    Refused {
        why: String,
    },
    /// The guest has no open chat here, and may join again.
    Unknown,
}

pub struct Connection(Framed<UnixStream, LinesCodec>);

impl Connection {
    pub fn new(stream: UnixStream) -> Self {
        Self(Framed::new(stream, LinesCodec::new_with_max_length(MAX_LINE_BYTES)))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        Ok(self.0.send(serde_json::to_string(message)?).await?)
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(&self.0.next().await.context("the connection closed")??)?)
    }

    pub async fn until_closed(&mut self) {
        while let Some(Ok(_)) = self.0.next().await {}
    }
}
