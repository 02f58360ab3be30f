//! An MCP server that runs inside the host.

use std::io;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::system::callback::Callback;

/// A server for [`Config::host_servers`](crate::Config::host_servers). Its tools are named `mcp__NAME__TOOL`.
#[derive(Debug, Clone, PartialEq)]
pub struct HostServer {
    pub(crate) name: String,
    relay: Callback<Value, Value>,
}

impl HostServer {
    /// `relay` takes one JSON-RPC message and gives the response. What it gives for a notification is ignored.
    pub fn new<F>(name: &str, relay: impl Fn(Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Value, String>> + Send + 'static,
    {
        Self { name: name.to_owned(), relay: Callback::new(relay) }
    }

    pub(super) fn connect(&self) -> impl Transport<RoleClient> + use<> {
        let (sender, responses) = mpsc::unbounded_channel();
        Relay { relay: self.relay.clone(), sender, responses }
    }
}

struct Relay {
    relay: Callback<Value, Value>,
    sender: mpsc::UnboundedSender<ServerJsonRpcMessage>,
    responses: mpsc::UnboundedReceiver<ServerJsonRpcMessage>,
}

impl Transport<RoleClient> for Relay {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let response = self.relay.call(json!(message));
        let sender = self.sender.clone();
        async move {
            let JsonRpcMessage::Request(request) = message else {
                return response.await.map(drop).map_err(io::Error::other);
            };
            // A call may take long, and must not hold up a notice that cancels it.
            tokio::spawn(async move {
                let parsed =
                    response.await.and_then(|json| serde_json::from_value(json).map_err(|error| error.to_string()));
                let failure = |cause| JsonRpcMessage::error(ErrorData::internal_error(cause, None), Some(request.id));
                // The connection may have been closed meanwhile.
                let _ = sender.send(parsed.unwrap_or_else(failure));
            });
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.responses.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.responses.close();
        Ok(())
    }
}
