//! Timeouts, redirects, proxies and TLS.

use std::error::Error as _;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Url, redirect};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{CertificateError, ClientConfig};
use rustls_platform_verifier::Verifier;

use crate::error::Input;
use crate::system::disk::read_regular;
use crate::system::process::Environment;
use crate::system::text::decode;
use crate::{Error, Result};

/// Claude Code runs on Node, so users have named their company's authority there.
const EXTRA_AUTHORITIES: &str = "NODE_EXTRA_CA_CERTS";
const MAX_PEM_BYTES: u64 = 16 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Reading the system's certificates is slow, so all clients share them.
static TLS: LazyLock<Result<ClientConfig, rustls::Error>> = LazyLock::new(|| tls_trusting(Vec::new()));

/// It trusts the system's authorities too.
fn tls_trusting(authorities: Vec<CertificateDer<'static>>) -> Result<ClientConfig, rustls::Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Verifier::new_with_extra_roots(authorities, Arc::clone(&provider))?;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    // This is how rustls takes any verifier but its own.
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

fn authorities_in(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let unusable = |cause: &dyn std::fmt::Display| {
        let message = format!("{EXTRA_AUTHORITIES} names {}: {cause}; name a PEM file, or unset it", path.display());
        Error::invalid(Input::Setting, message)
    };
    let bytes = read_regular(path, MAX_PEM_BYTES).map_err(|error| unusable(&error))?;
    match CertificateDer::pem_slice_iter(decode(&bytes).as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(unusable(&"it holds no certificate")),
        found => found.map_err(|error| unusable(&error)),
    }
}

/// What is wrong with the server's certificate and what to do, if that is why a request failed.
pub(crate) fn certificate_fault(error: &reqwest::Error) -> Option<String> {
    let mut cause = error.source()?;
    loop {
        if let Some(rustls::Error::InvalidCertificate(fault)) = cause.downcast_ref() {
            return Some(match fault {
                CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                    format!("its authority is not trusted; name that one's file in {EXTRA_AUTHORITIES}")
                }
                CertificateError::Other(other) => {
                    format!("{other}; the server needs another, signed by a separate authority")
                }
                other => format!("{other}; check the address, or have the server get another"),
            });
        }
        // The source of an I/O error skips the error that it wraps.
        cause = match cause.downcast_ref().and_then(std::io::Error::get_ref) {
            Some(wrapped) => wrapped,
            None => cause.source()?,
        };
    }
}

/// Follows a redirect only to the same server, which has the request's credentials already.
pub(crate) fn within_origin() -> redirect::Policy {
    const MAX_REDIRECTS: usize = 5;
    redirect::Policy::custom(|attempt| {
        let is_within = attempt.previous().iter().all(|earlier| earlier.origin() == attempt.url().origin());
        if is_within && attempt.previous().len() <= MAX_REDIRECTS { attempt.follow() } else { attempt.stop() }
    })
}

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
    let extra = env.get(EXTRA_AUTHORITIES).map(|path| authorities_in(path.as_ref())).transpose()?;
    let tls = extra.map_or_else(|| TLS.clone(), tls_trusting);
    let tls = tls.map_err(|error| Error::backend_because("cannot set up TLS", error))?;
    Ok(builder.tls_backend_preconfigured(tls))
}
