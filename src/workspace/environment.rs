//! The variables that stand in for the process's own, which the library never reads.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Url, redirect};

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Environment variables, as the caller handed them over.
#[derive(Clone, Default)]
pub(crate) struct Environment(Arc<[(OsString, OsString)]>);

impl Environment {
    pub(crate) fn new(vars: Vec<(OsString, OsString)>) -> Self {
        Self(vars.into())
    }

    /// The value of a variable. Empty means unset.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().rev().find(|(key, _)| key == name)?;
        value.to_str().map(str::trim).filter(|value| !value.is_empty())
    }

    /// The variables for a child process, which has no use for qport's own credentials.
    pub(crate) fn without_credentials(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        const CREDENTIALS: [&str; 4] =
            ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN"];
        self.vars().filter(|(key, _)| !CREDENTIALS.iter().any(|name| key == name))
    }

    pub(crate) fn vars(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// An HTTP client for `url`, with the proxy that these variables name.
    pub(crate) fn http_client(&self, url: &Url) -> Result<ClientBuilder> {
        let mut builder = Client::builder()
            .user_agent(concat!("qport/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would take the transcript to a host that the user did not name.
            .redirect(redirect::Policy::none())
            .no_proxy();

        let either_case = |name: &str| self.get(&name.to_lowercase()).or_else(|| self.get(&name.to_uppercase()));
        let proxy = either_case(&format!("{}_proxy", url.scheme())).or_else(|| either_case("all_proxy"));
        if let Some(proxy) = proxy {
            let invalid =
                |_| Error::Invalid("the proxy variable is not a URL; write it like http://proxy:3128".to_owned());
            builder = builder.proxy(
                Proxy::all(proxy).map_err(invalid)?.no_proxy(either_case("no_proxy").and_then(NoProxy::from_string)),
            );
        }
        if url.scheme() == "http" && !proxy.is_some_and(|proxy| proxy.starts_with("https:")) {
            // Loading the system's certificates takes longer than all the rest of a start.
            builder = builder.tls_certs_only([]);
        }
        Ok(builder)
    }

    /// Where the user keeps their Claude Code commands and instructions.
    pub(crate) fn claude_dir(&self) -> Option<PathBuf> {
        self.get("CLAUDE_CONFIG_DIR").map(PathBuf::from).or_else(|| Some(Path::new(self.get("HOME")?).join(".claude")))
    }
}

/// Shows the names only: some values are credentials.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}
