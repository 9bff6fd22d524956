//! The client side of an MCP connection: our capabilities, and the handlers for a server's
//! messages.

// Revision 2026-07-28 deprecates roots, but servers of every revision still ask for them.
#![allow(deprecated)]

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientConfig, Implementation, ListRootsResult, ProtocolVersion, Root,
    SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient};
use tokio::sync::watch;

use crate::log::LogError;

/// Keeps a server that ends every subscription at once from being asked without pause.
const RESUBSCRIBE_DELAY: Duration = Duration::from_secs(5);

/// The workspace's folders, as they change.
pub type Roots = watch::Receiver<Vec<PathBuf>>;

#[derive(Clone)]
pub struct Client {
    /// `None` if this server is not told the workspace's folders.
    pub roots: Option<Roots>,
    pub tools_changed: Arc<AtomicBool>,
}

impl Client {
    /// Runs for as long as the connection does. With the older revisions it announces changes of
    /// our roots, and with the newer it subscribes to changes of the server's tools.
    pub async fn follow_changes(self, peer: Peer<RoleClient>) {
        let Some(info) = peer.peer_info() else { return };
        let tools = info.capabilities.tools.as_ref();
        if info.protocol_version.has_initialize() {
            self.announce_roots(&peer).await;
        } else if tools.is_some_and(|tools| tools.list_changed == Some(true)) {
            self.subscribe_to_tools(&peer).await;
        }
    }

    async fn announce_roots(self, peer: &Peer<RoleClient>) {
        let Some(mut roots) = self.roots else { return };
        while roots.changed().await.is_ok() {
            peer.notify_roots_list_changed().await.or_log("cannot announce new MCP roots");
        }
    }

    async fn subscribe_to_tools(&self, peer: &Peer<RoleClient>) {
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        while let Some(mut changes) =
            peer.listen(filter.clone()).await.or_log("cannot subscribe to an MCP server's tools")
        {
            // The tools may have changed while there was no subscription.
            self.tools_changed.store(true, Ordering::SeqCst);
            while let Ok(Some(_)) = changes.next().await {
                self.tools_changed.store(true, Ordering::SeqCst);
            }
            tokio::time::sleep(RESUBSCRIBE_DELAY).await;
        }
    }
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        if self.roots.is_some() {
            capabilities.roots.get_or_insert_default().list_changed = Some(true);
        }
        ClientConfig::new(capabilities, Implementation::new("bufmate", env!("CARGO_PKG_VERSION")))
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        let folders = self.roots.as_ref().map(|roots| roots.borrow().clone()).unwrap_or_default();
        let root = |folder: PathBuf| {
            let mut root = Root::new(url::Url::from_file_path(&folder).ok()?);
            root.name = folder.file_name().map(|name| name.to_string_lossy().into_owned());
            Some(root)
        };
        Ok(ListRootsResult::new(folders.into_iter().filter_map(root).collect()))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::SeqCst);
    }
}
