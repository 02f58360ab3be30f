//! Gets the API key from a command of the user's.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use reqwest::Request;
use reqwest::header::AUTHORIZATION;
use tokio::sync::Mutex;

use super::endpoint::{Credentials, KEY_HEADER, secret};
use crate::system::process::{Environment, Launch};
use crate::system::text::{KnownSecrets, Redaction, decode, one_line};
use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_LIFETIME: Duration = Duration::from_secs(300);

pub(crate) struct KeyHelper {
    command: String,
    env: Environment,
    folder: PathBuf,
    prints_token: bool,
    secrets: KnownSecrets,
    /// The last key, and when it was printed.
    last: Mutex<Option<(String, Instant)>>,
}

impl KeyHelper {
    pub(super) const NAME: &str = "the output of the key helper";

    pub(crate) fn new(command: &str, env: &Environment, folder: &Path, secrets: &KnownSecrets) -> Self {
        Self {
            secrets: secrets.clone(),
            command: command.to_owned(),
            env: env.clone(),
            folder: folder.to_owned(),
            prints_token: false,
            last: Mutex::default(),
        }
    }

    /// Its output then goes only into the header for tokens.
    pub(super) fn for_tokens(self) -> Self {
        Self { prints_token: true, ..self }
    }

    /// The key. The command runs again once the last one has grown old.
    #[tracing::instrument(name = "key_helper", level = "debug", skip_all)]
    async fn key(&self) -> Result<String> {
        let lifetime = self.env.get("CLAUDE_CODE_API_KEY_HELPER_TTL_MS").and_then(|text| text.parse().ok());
        let lifetime = lifetime.map_or(DEFAULT_LIFETIME, Duration::from_millis);
        let mut last = self.last.lock().await;
        if let Some((key, _)) = last.as_ref().filter(|(_, printed)| printed.elapsed() < lifetime) {
            return Ok(key.clone());
        }
        let failed = |cause: String| Error::no_credentials(format!("the helper for the API key {cause}"));
        let mut helper = Launch::new("/bin/sh", &self.env, &self.folder);
        helper.args(["-c", &self.command]);
        let output = helper
            .output(b"", TIMEOUT)
            .await
            .map_err(|error| failed(format!("gave none within {} s: {error}", TIMEOUT.as_secs())))?;
        let key = decode(&output.stdout).trim().to_owned();
        if !output.status.success() || key.is_empty() {
            let said = one_line(&Redaction::knowing(&self.secrets).apply(&decode(&output.stderr)), 300);
            return Err(failed(format!("gave none ({}): {said}", output.status)));
        }
        self.secrets.learn_credential(&key);
        Ok(last.insert((key, Instant::now())).0.clone())
    }
}

#[async_trait]
impl Credentials for KeyHelper {
    async fn authorise(&self, request: &mut Request) -> Result<()> {
        let key = self.key().await?;
        request.headers_mut().insert(AUTHORIZATION, secret(Self::NAME, &format!("Bearer {key}"))?);
        // Gateways that hand out such keys look in either header.
        if !self.prints_token {
            request.headers_mut().insert(KEY_HEADER, secret(Self::NAME, &key)?);
        }
        Ok(())
    }

    async fn forget(&self) {
        *self.last.lock().await = None;
    }
}

/// Shows neither the key nor the command, which may hold it.
impl std::fmt::Debug for KeyHelper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("KeyHelper")
    }
}
