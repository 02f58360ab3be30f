//! What a server last said of itself. It is cached, so that a turn need not start the server.

use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation};
use rmcp::service::NotificationContext;
use rmcp::{ClientHandler, Peer, RoleClient};
use serde::{Deserialize, Serialize};

use super::definition::RemoteTool;
use super::error::ServerError;
use crate::record::store::Store;
use crate::system::blocking::unblock;
use crate::system::text::cap;

const MAX_INSTRUCTIONS_BYTES: usize = 2000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Listing {
    pub at: Timestamp,
    pub tools: Vec<Arc<RemoteTool>>,
    pub instructions: Option<String>,
    /// Each tool that the API would refuse, with the reason.
    pub left_out: Vec<String>,
    /// Why the server could not be asked.
    pub failure: Option<String>,
    /// Whether that failure kept a turn waiting.
    pub was_slow: bool,
    /// Whether signing in would mend it.
    #[serde(default)]
    pub needs_login: bool,
}

/// One server's listing. Clones share it. As the client's handler, it follows the server's notices of a change.
#[derive(Debug, Clone)]
pub(super) struct SharedListing(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    server: String,
    store: Store,
    cache_name: Option<String>,
    current: Mutex<Option<Arc<Listing>>>,
    renewal: tokio::sync::Mutex<()>,
}

impl SharedListing {
    pub(super) fn load(server: &str, store: &Store, cache_name: Option<String>) -> Self {
        let current = Mutex::new(cache_name.as_ref().and_then(|name| store.read_cached(name)));
        Self(Arc::new(Shared {
            server: server.to_owned(),
            store: store.clone(),
            cache_name,
            current,
            renewal: Default::default(),
        }))
    }

    /// `None` if the server was never asked.
    pub(super) fn get(&self) -> Option<Arc<Listing>> {
        self.0.current.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) async fn set(&self, listing: Listing) {
        let listing = Arc::new(listing);
        let shared = Arc::clone(&self.0);
        *shared.current.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&listing));
        unblock(move || {
            if let Some(name) = &shared.cache_name {
                shared.store.write_cached(name, &listing);
            }
        })
        .await;
    }

    /// Asks the server for its tools.
    pub(super) async fn renew(&self, peer: &Peer<RoleClient>) -> Result<(), ServerError> {
        let _renewing = self.0.renewal.lock().await;
        let offered = peer.list_all_tools().await?;
        let server = self.0.server.clone();
        let instructions =
            peer.peer_info().and_then(|info| Some(cap(info.instructions.as_ref()?, MAX_INSTRUCTIONS_BYTES)));
        let checked = unblock(move || {
            let mut listing = Listing { at: Timestamp::now(), instructions, ..Listing::default() };
            for tool in offered {
                let is_doubled = listing.tools.iter().any(|earlier| earlier.name_on_server == tool.name);
                match if is_doubled { Err("it is listed twice".to_owned()) } else { RemoteTool::of(&server, &tool) } {
                    Ok(tool) => listing.tools.push(Arc::new(tool)),
                    Err(cause) => listing.left_out.push(format!("{:.80} ({cause})", tool.name)),
                }
            }
            listing
        });
        self.set(checked.await).await;
        Ok(())
    }

    /// Waits for a renewal that the server has asked for, since qport may exit right after a call.
    pub(super) async fn settle(&self) {
        tokio::task::yield_now().await;
        drop(self.0.renewal.lock().await);
    }
}

impl ClientHandler for SharedListing {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("qport", env!("CARGO_PKG_VERSION")))
    }

    async fn on_tool_list_changed(&self, context: NotificationContext<RoleClient>) {
        // If it fails, the tools that are known stay so.
        let _ = self.renew(&context.peer).await;
    }
}
