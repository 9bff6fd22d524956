//! The MCP client, whose servers start on first need and are shared by all chats; and `serving`.

mod client;
mod connection;
mod content;
mod definition;
mod env_file;
mod handshake;
mod legacy_sse;
mod link;
mod names;
mod oauth;
mod pages;
mod process;
mod remote;
mod server;
pub mod serving;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::sync::watch;

pub use content::{Part, Prompt, Reply, Tool};
pub use names::PREFIX;
pub use server::Server;

use self::definition::Definition;
use crate::config::Settings;
use crate::log::LogError;
use crate::text::display::one_line;

/// How long servers get to end by themselves before they are killed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(300);
const MAX_MESSAGE_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Servers {
    known: Mutex<Vec<Arc<Server>>>,
    roots: watch::Sender<Vec<PathBuf>>,
}

impl Servers {
    /// The servers that the settings define, without starting any. One whose settings have changed
    /// or been removed ends when its last user drops it.
    pub fn configured(&self, settings: &Settings, root: &Path) -> Vec<Arc<Server>> {
        if self.roots.borrow().is_empty() {
            self.set_roots(&[root.to_owned()]);
        }
        let mut known = self.known.lock();
        let enabled = settings.mcp.iter().filter(|server| !server.value.disabled);
        let current = enabled.map(|server| {
            let wanted = Definition {
                name: server.name.clone(),
                settings: server.value.clone(),
                root: root.to_owned(),
            };
            let same = known.iter().find(|known| known.definition == wanted).cloned();
            same.unwrap_or_else(|| Arc::new(Server::new(wanted, self.roots.subscribe())))
        });
        *known = current.collect();
        known.clone()
    }

    /// Tells the servers the workspace's folders, if those have changed.
    pub fn set_roots(&self, roots: &[PathBuf]) {
        self.roots.send_if_modified(|told| std::mem::replace(told, roots.to_vec()) != roots);
    }

    pub async fn close(&self) {
        let servers = std::mem::take(&mut *self.known.lock());
        let closing = futures::future::join_all(servers.iter().map(|server| server.close()));
        tokio::time::timeout(SHUTDOWN_TIMEOUT, closing)
            .await
            .or_log("cannot close every MCP server");
    }
}

/// The one of `servers` that the user means by `name`.
pub fn named(servers: &[Arc<Server>], name: &str, settings: &Settings) -> Result<Arc<Server>> {
    servers.iter().find(|server| server.name == name).cloned().with_context(|| {
        let names: Vec<&str> = servers.iter().map(|server| server.name.as_str()).collect();
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let untrusted = match settings.untrusted_keys.is_empty() {
            true => "",
            false => " This project's servers count only after `bufmate trust`.",
        };
        format!("there is no MCP server `{}`. Configured: {known}.{untrusted}", one_line(name, 80))
    })
}
