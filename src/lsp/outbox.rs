//! The ordered queue of all messages to the client. Sending never waits.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

/// Owns the order in which messages reach the client.
#[derive(Clone)]
pub struct Outbox {
    /// `None` asks the writer to finish.
    sender: mpsc::UnboundedSender<Option<Value>>,
    held: Arc<Mutex<Option<Vec<Value>>>>,
}

impl Outbox {
    pub fn start(
        mut output: impl AsyncWrite + Unpin + Send + 'static,
    ) -> (Self, tokio::task::JoinHandle<std::io::Result<()>>) {
        let (sender, mut receiver) = mpsc::unbounded_channel::<Option<Value>>();
        let writer = tokio::spawn(async move {
            let mut batch = Vec::new();
            while receiver.recv_many(&mut batch, 64).await > 0 {
                let last = batch.contains(&None);
                // Live output comes in pieces that may split a secret, and the call's result repeats it.
                let is_traced = |message: &&Value| message["params"]["type"] != "toolOutput";
                for message in batch.iter().flatten().filter(is_traced) {
                    tracing::trace!(target: "bufmate::lsp", "-> {message}");
                }
                let bodies = batch.drain(..).flatten().map(|message| message.to_string());
                let frames: String = bodies
                    .map(|body| format!("Content-Length: {}\r\n\r\n{body}", body.len()))
                    .collect();
                output.write_all(frames.as_bytes()).await?;
                output.flush().await?;
                if last {
                    break;
                }
            }
            Ok(())
        });
        (Self { sender, held: Arc::default() }, writer)
    }

    pub fn send(&self, message: Value) {
        match &mut *self.held.lock() {
            Some(held) => held.push(message),
            None => _ = self.sender.send(Some(message)),
        }
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Keeps messages back until `release`, so that a response can precede the events that it
    /// explains.
    pub fn hold(&self) {
        self.held.lock().get_or_insert_default();
    }

    /// Drops a chat's held events, because the coming response includes them.
    pub fn drop_held_events(&self, chat_id: &str) {
        self.held
            .lock()
            .iter_mut()
            .for_each(|held| held.retain(|message| message["params"]["chatId"] != chat_id));
    }

    pub fn release(&self, first: Option<Value>) {
        let mut held = self.held.lock();
        first
            .into_iter()
            .chain(held.take().unwrap_or_default())
            .for_each(|message| _ = self.sender.send(Some(message)));
    }

    pub fn close(&self) {
        let _ = self.sender.send(None);
    }
}
