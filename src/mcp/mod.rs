//! The MCP client. Servers start on first need, and are shared by all chats.

mod connection;
mod content;
mod names;
mod server;
mod variables;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use content::{Part, Prompt, Reply, Tool};
pub use names::PREFIX;
pub use server::Server;

use crate::config::Settings;
use crate::log::LogError;

/// How long servers get to end by themselves before they are killed.
const FAREWELL: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Servers(Mutex<Vec<Arc<Server>>>);

impl Servers {
    /// Starts nothing. A server whose settings have changed or gone ends with its last use.
    pub fn configured(&self, settings: &Settings, root: &Path) -> Vec<Arc<Server>> {
        let mut known = self.0.lock();
        let enabled = settings.mcp.iter().filter(|server| !server.value.disabled);
        let current = enabled.map(|server| {
            let wanted = Server::new(&server.name, &server.value, root);
            known
                .iter()
                .find(|known| known.is_same(&wanted))
                .cloned()
                .unwrap_or_else(|| Arc::new(wanted))
        });
        *known = current.collect();
        known.clone()
    }

    pub async fn close(&self) {
        let servers = std::mem::take(&mut *self.0.lock());
        let closing = futures::future::join_all(servers.iter().map(|server| server.close()));
        tokio::time::timeout(FAREWELL, closing).await.or_log("cannot close every MCP server");
    }
}
