//! Signs in to a server through the user's browser.

use std::net::Ipv4Addr;
use std::time::Duration;

use reqwest::Url;
use rmcp::transport::auth::{AuthError, AuthorizationRequest, AuthorizationSession, CredentialStore};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::config::{OAuthSettings, ServerConfig, expand};
use super::oauth::TokenFile;
use crate::error::Input;
use crate::system::process::Environment;
use crate::system::text::one_line;
use crate::{Error, Result};

const CALLBACK: &str = "/callback";
const MAX_REQUEST_BYTES: u64 = 64 << 10;
/// A browser opens spare connections, on which it sends nothing.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// A sign-in to an MCP server that waits for the user.
pub struct McpLogin {
    name: String,
    session: AuthorizationSession,
    listener: TcpListener,
}

fn failure(name: &str, cause: &str) -> Error {
    Error::invalid(Input::Setting, format!("cannot sign in to the MCP server {name}: {}", one_line(cause, 400)))
}

/// The library's own messages may quote the server's address, which can hold a key.
fn explained(name: &str, error: &AuthError) -> Error {
    match error {
        AuthError::DiscoveryRequestFailed { .. } => failure(name, "it cannot be reached; check its url"),
        AuthError::RegistrationFailed(_) | AuthError::NoAuthorizationSupport => {
            failure(name, "it lets no client register; give it an `oauth.clientId`, or a key in `headers`")
        }
        other => failure(name, &format!("{}; try again", other.to_string().split('?').next().unwrap_or_default())),
    }
}

fn parameter(address: &str, name: &str) -> Option<String> {
    Url::parse(address).ok()?.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn tokens_of<'a>(
    name: &str,
    config: &'a ServerConfig,
    env: &Environment,
) -> Result<(Url, TokenFile, &'a OAuthSettings)> {
    let invalid = |cause: &str| Error::invalid(Input::Setting, format!("the MCP server {name} {cause}"));
    let ServerConfig::Http { url, oauth, .. } = config else {
        return Err(invalid("is a program, and has no sign-in; give it its key in `env`"));
    };
    let url = Url::parse(&expand(url, env)).map_err(|_| invalid("has an invalid url; mend it in its settings"))?;
    let file = TokenFile::of(&url, env).ok_or_else(|| invalid("has no place for its tokens; set HOME"))?;
    Ok((url, file, oauth))
}

/// Removes the server's tokens, and tells whether there were any.
pub(crate) async fn log_out(name: &str, config: &ServerConfig, env: &Environment) -> Result<bool> {
    let (_, file, _) = tokens_of(name, config, env)?;
    let had_tokens = file.exists().await;
    file.clear()
        .await
        .map(|()| had_tokens)
        .map_err(|error| Error::invalid(Input::File, format!("cannot sign out: {error}")))
}

impl McpLogin {
    pub(crate) async fn begin(name: &str, config: &ServerConfig, env: &Environment) -> Result<Self> {
        let (url, file, settings) = tokens_of(name, config, env)?;
        let port = settings.callback_port.unwrap_or(0);
        let cannot_listen = |error| failure(name, &format!("port {port} cannot be opened for the browser: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(cannot_listen)?;
        // A client that was registered for Claude Code has this very address.
        let redirect = format!("http://localhost:{}{CALLBACK}", listener.local_addr().map_err(cannot_listen)?.port());
        let mut request = AuthorizationRequest::new(redirect).with_client_name("qport");
        if let Some(id) = &settings.client_id {
            request = request.with_preregistered_client(id);
        }
        let mut manager = file.manager(&url, env).await.map_err(|error| explained(name, &error))?;
        manager.set_metadata(manager.resolve_metadata().await.map_err(|error| explained(name, &error))?.metadata);
        let session =
            AuthorizationSession::new(manager, request).await.map_err(|(_, error)| explained(name, &error))?;
        Ok(Self { name: name.to_owned(), session, listener })
    }

    /// The address for the user to open.
    pub fn url(&self) -> &str {
        &self.session.auth_url
    }

    /// Waits until the browser comes back, however long that takes. Returns the address that it has asked for.
    pub async fn wait_for_browser(&self) -> Result<String> {
        loop {
            let (stream, _) = self.listener.accept().await.map_err(|error| failure(&self.name, &error.to_string()))?;
            let Ok(Some(query)) = tokio::time::timeout(REQUEST_TIMEOUT, answer(stream)).await else { continue };
            let address = format!("{}?{query}", self.session.redirect_uri);
            // The tab of an earlier attempt has another state.
            if parameter(&address, "state") == parameter(self.url(), "state") {
                return Ok(address);
            }
        }
    }

    /// Gets the tokens for the address at which the browser has ended, and stores them.
    pub async fn finish(self, address: &str) -> Result<()> {
        if let Some(error) = parameter(address, "error") {
            let reason = parameter(address, "error_description").unwrap_or_default();
            return Err(failure(&self.name, &format!("it has answered {error} {reason}")));
        }
        self.session.handle_callback_url(address.trim()).await.map(drop).map_err(|error| explained(&self.name, &error))
    }
}

/// Returns the query, if the request is the callback.
async fn answer(mut stream: TcpStream) -> Option<String> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let query = first.split(' ').nth(1)?.strip_prefix(CALLBACK)?.strip_prefix('?')?;
    let page =
        "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\nYou can go back to qport now.\n";
    stream.write_all(page.as_bytes()).await.ok().map(|()| query.to_owned())
}

impl std::fmt::Debug for McpLogin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("McpLogin").field("name", &self.name).finish_non_exhaustive()
    }
}
