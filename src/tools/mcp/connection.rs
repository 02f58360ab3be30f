//! How a server from `.mcp.json` is reached.

use std::time::Duration;

use reqwest::Url;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName};
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};
use tokio::sync::Mutex;

use super::config::{ServerConfig, expand};
use super::error::ServerError;
use super::inbound::{MendingClient, mended_lines};
use super::listing::SharedListing;
use super::oauth::TokenFile;
use crate::system::http;
use crate::system::process::{Child, Launch};
use crate::workspace::Workspace;

/// Claude Code's switch that gives a server only the variables in its own settings, beside these basic ones.
pub(crate) const ALLOWLIST_ENV: &str = "CLAUDE_CODE_MCP_ALLOWLIST_ENV";
const BASIC_VARIABLES: [&str; 6] = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];

#[derive(Debug)]
pub(super) struct Connection {
    pub service: RunningService<RoleClient, SharedListing>,
    process: Option<Mutex<Child>>,
}

impl Connection {
    /// Tries `initialize` first, since some older servers stay silent when they are asked anything else.
    pub(super) async fn open(
        config: &ServerConfig,
        workspace: &Workspace,
        listing: &SharedListing,
    ) -> Result<Self, ServerError> {
        let may_be_newer = |error: &ClientInitializeError| {
            matches!(error, ClientInitializeError::JsonRpcError(_)) || matches!(config, ServerConfig::Http { .. })
        };
        match Self::open_with(ClientLifecycleMode::Initialize, config, workspace, listing.clone()).await {
            Err(ServerError::Handshake(error)) if may_be_newer(&error) => {
                let discover =
                    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
                Self::open_with(discover, config, workspace, listing.clone())
                    .await
                    .map_err(|_| ServerError::Handshake(error))
            }
            opened => opened,
        }
    }

    /// The error, with what the server wrote on standard error if it has ended.
    pub(super) async fn with_last_words(&self, error: ServerError) -> ServerError {
        match &self.process {
            Some(process)
                if matches!(
                    error,
                    ServerError::Protocol(ServiceError::TransportClosed | ServiceError::TransportSend(_))
                ) =>
            {
                with_last_words(error, &mut *process.lock().await).await
            }
            _ => error,
        }
    }

    async fn open_with(
        mode: ClientLifecycleMode,
        config: &ServerConfig,
        workspace: &Workspace,
        listing: SharedListing,
    ) -> Result<Self, ServerError> {
        let env = &workspace.env;
        match config {
            ServerConfig::Stdio { command, args, env: variables } => {
                let is_limited = env.is_on(ALLOWLIST_ENV);
                let inherited = env.for_tools().without(|name| is_limited && !BASIC_VARIABLES.contains(&name));
                let mut server = Launch::new(expand(command, env), &inherited, workspace.root());
                for arg in args {
                    server.arg(expand(arg, env));
                }
                for (name, value) in variables {
                    server.env(name, expand(value, env));
                }
                let (mut child, stdin, stdout) =
                    server.spawn().map_err(|source| ServerError::Start { command: command.clone(), source })?;
                match listing.serve_with_lifecycle((mended_lines(stdout), stdin), mode).await {
                    Ok(service) => Ok(Self { service, process: Some(Mutex::new(child)) }),
                    Err(error @ ClientInitializeError::JsonRpcError(_)) => Err(error.into()),
                    Err(error) => Err(with_last_words(error.into(), &mut child).await),
                }
            }
            ServerConfig::Host(server) => {
                Ok(Self { service: listing.serve_with_lifecycle(server.connect(), mode).await?, process: None })
            }
            ServerConfig::Http { transport: Some(transport), .. } if transport == "sse" => {
                Err(ServerError::SseTransport)
            }
            ServerConfig::Http { url, headers, .. } => {
                let url = Url::parse(&expand(url, env)).map_err(ServerError::Url)?;
                let mut own_headers = HeaderMap::new();
                for (name, value) in headers {
                    let parsed = name.parse::<HeaderName>().ok().zip(expand(value, env).parse().ok());
                    own_headers.extend([parsed.ok_or_else(|| ServerError::Header(name.clone()))?]);
                }
                let tokens = TokenFile::of(&url, env).filter(|_| !own_headers.contains_key(AUTHORIZATION));
                let builder = http::client_for(&url, env)?.redirect(http::within_origin()).default_headers(own_headers);
                let client = MendingClient(builder.build()?);
                let mut settings = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                settings.allow_stateless = true;
                let service = match tokens {
                    Some(tokens) if tokens.exists().await => {
                        let mut manager = tokens.manager(&url, env).await?;
                        manager.initialize_from_store().await?;
                        let transport =
                            StreamableHttpClientTransport::with_client(AuthClient::new(client, manager), settings);
                        listing.serve_with_lifecycle(transport, mode).await?
                    }
                    _ => {
                        listing
                            .serve_with_lifecycle(StreamableHttpClientTransport::with_client(client, settings), mode)
                            .await?
                    }
                };
                Ok(Self { service, process: None })
            }
        }
    }
}

async fn with_last_words(error: ServerError, process: &mut Child) -> ServerError {
    /// What the server has started may keep its standard error open.
    const TIMEOUT: Duration = Duration::from_millis(500);
    match tokio::time::timeout(TIMEOUT, process.take_stderr()).await {
        Ok(said) if !said.is_empty() => ServerError::Ended { said, source: Box::new(error) },
        Ok(_) => ServerError::Ended { said: "nothing".to_owned(), source: Box::new(error) },
        Err(_) => error,
    }
}
