//! Timeouts, redirects, proxies and TLS.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Url, redirect};
use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;

use crate::error::Input;
use crate::system::process::Environment;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Reading the system's certificates is slow, so all clients share them.
static TLS: LazyLock<Result<ClientConfig, rustls::Error>> = LazyLock::new(|| {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.with_platform_verifier()?.with_no_client_auth())
});

/// An HTTP client for `url`, with the proxy that the variables name.
pub(crate) fn client_for(url: &Url, env: &Environment) -> Result<ClientBuilder> {
    let mut builder = Client::builder()
        .user_agent(concat!("qport/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect would take the transcript to a host that the user did not name.
        .redirect(redirect::Policy::none())
        .http1_only()
        .no_proxy();

    let either_case = |name: &str| env.get(&name.to_lowercase()).or_else(|| env.get(&name.to_uppercase()));
    let proxy = either_case(&format!("{}_proxy", url.scheme())).or_else(|| either_case("all_proxy"));
    if let Some(proxy) = proxy {
        let invalid =
            |_| Error::invalid(Input::Setting, "the proxy variable is not a URL; write it like http://proxy:3128");
        let exceptions = either_case("no_proxy").and_then(NoProxy::from_string);
        builder = builder.proxy(Proxy::all(proxy).map_err(invalid)?.no_proxy(exceptions));
    }

    let is_proxy_encrypted = proxy.and_then(|proxy| Url::parse(proxy).ok()).is_some_and(|url| url.scheme() == "https");
    if url.scheme() != "https" && !is_proxy_encrypted {
        // Plain HTTP works on a system without certificates.
        return Ok(builder.tls_certs_only([]));
    }
    let tls = TLS.clone().map_err(|error| Error::backend_because("cannot set up TLS", error))?;
    Ok(builder.tls_backend_preconfigured(tls))
}
