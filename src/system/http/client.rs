//! Timeouts, redirects and proxies.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Url, redirect};

use super::tls;
use crate::system::process::Environment;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// An HTTP client for `url`, with the proxy that the variables name.
pub(crate) fn client_for(url: &Url, env: &Environment) -> Result<ClientBuilder> {
    let mut builder = Client::builder()
        .user_agent(concat!("qport/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect would take the transcript to a host that the user did not name.
        .redirect(redirect::Policy::none())
        .http1_only()
        .tls_backend_preconfigured(tls::settings()?)
        .no_proxy();

    let either_case = |name: &str| env.get(&name.to_lowercase()).or_else(|| env.get(&name.to_uppercase()));
    let proxy = either_case(&format!("{}_proxy", url.scheme())).or_else(|| either_case("all_proxy"));
    if let Some(proxy) = proxy {
        let invalid = |_| Error::Invalid("the proxy variable is not a URL; write it like http://proxy:3128".to_owned());
        builder = builder.proxy(
            Proxy::all(proxy).map_err(invalid)?.no_proxy(either_case("no_proxy").and_then(NoProxy::from_string)),
        );
    }
    Ok(builder)
}
