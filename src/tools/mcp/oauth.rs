//! OAuth for servers on HTTP: where the tokens lie, and how rmcp reaches the server that issues them.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialRefreshGuard, CredentialStore, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRedirectPolicy, OAuthHttpRequest, StoredCredentials,
};

use crate::session::Digest;
use crate::system::blocking::unblock;
use crate::system::process::Environment;
use crate::system::{disk, http};
use crate::workspace::replace_file;

const MAX_BYTES: usize = 1 << 20;

/// The tokens for one server, in a file that only the user can read. It is named for the server's address, so
/// that a checkout cannot send them elsewhere.
#[derive(Debug, Clone)]
pub(super) struct TokenFile(PathBuf);

impl TokenFile {
    /// `None` if there is no home folder.
    pub(super) fn of(server: &Url, env: &Environment) -> Option<Self> {
        let name = format!("{}.json", Digest::of(server.as_str().as_bytes()).as_str());
        Some(Self(env.state_dir()?.join("mcp-tokens").join(name)))
    }

    pub(super) async fn exists(&self) -> bool {
        let path = self.0.clone();
        unblock(move || disk::exists(&path)).await
    }

    /// A manager that keeps its tokens here.
    pub(super) async fn manager(self, server: &Url, env: &Environment) -> Result<AuthorizationManager, AuthError> {
        let client = Arc::new(Client(env.clone()));
        let mut manager = AuthorizationManager::new_with_oauth_http_client(server.clone(), client).await?;
        manager.set_credential_store(self);
        Ok(manager)
    }

    async fn with_path<T: Send + 'static>(
        &self,
        work: impl FnOnce(&PathBuf) -> std::io::Result<T> + Send + 'static,
    ) -> Result<T, AuthError> {
        let path = self.0.clone();
        unblock(move || work(&path).map_err(|error| format!("{}: {error}", path.display())))
            .await
            .map_err(AuthError::CredentialStoreError)
    }
}

#[async_trait]
impl CredentialStore for TokenFile {
    /// A damaged file counts as none, so that the user signs in again.
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let bytes = self.with_path(|path| disk::read_regular(path, MAX_BYTES as u64)).await;
        Ok(bytes.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.with_path(move |path| replace_file(path, &serde_json::to_vec(&credentials)?, 0o600)).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.with_path(|path| disk::remove(path).map_err(std::io::Error::other)).await
    }

    /// A refresh token may work only once, so two processes must not use it together.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let lock = |path: &PathBuf| {
            let folder = File::open(path.parent().unwrap_or(path))?;
            folder.lock().map(|()| Some(CredentialRefreshGuard::new(folder)))
        };
        self.with_path(lock).await
    }
}

/// Takes its proxy and its certificates from the caller's variables alone.
struct Client(Environment);

impl OAuthHttpClient for Client {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(asked.request)?;
            *request.timeout_mut() = asked.timeout;
            let mut client = http::client_for(request.url(), &self.0)?;
            if asked.redirect_policy == OAuthHttpRedirectPolicy::Follow {
                client = client.redirect(http::within_origin());
            }
            let mut answer = client.build()?.execute(request).await?;
            let mut response = ::http::Response::new(Vec::new());
            *response.status_mut() = answer.status();
            *response.headers_mut() = answer.headers().clone();
            while let Some(chunk) = answer.chunk().await? {
                response.body_mut().extend(chunk);
                if response.body().len() > MAX_BYTES {
                    return Err("the answer is longer than 1 MiB".into());
                }
            }
            Ok(response)
        })
    }
}
