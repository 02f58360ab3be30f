//! Gets a URL, and follows the redirects that the rules allow.

use std::net::SocketAddr;

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, LOCATION};
use reqwest::{Response, StatusCode, Url};

use super::address::is_permitted;
use crate::Error;
use crate::policy::permission::{Access, Policy, Verdict};
use crate::session::{Extra, ToolUse};
use crate::system::http;

pub(super) const MAX_BYTES: usize = 8 << 20;
const MAX_REDIRECTS: usize = 10;

pub(super) struct Page {
    pub status: StatusCode,
    /// In lower case, without its parameters.
    pub media_type: String,
    /// Empty if the server names none.
    pub charset: String,
    pub body: Vec<u8>,
    pub is_cut: bool,
}

/// The error is for the model.
pub(super) async fn download(mut url: Url, policy: &Policy) -> Result<Page, String> {
    for _ in 0..=MAX_REDIRECTS {
        let response = get(&url, policy).await?;
        let Some(location) = header(&response, LOCATION).filter(|_| response.status().is_redirection()) else {
            return read(response).await;
        };
        let next = url.join(location).map_err(|error| format!("It redirects to an invalid URL: {error}"))?;
        if !may_follow(&url, &next, policy) {
            return Err(format!("It redirects to {next}, which no rule names. Fetch that yourself if you need it."));
        }
        url = next;
    }
    Err(format!("It redirects more than {MAX_REDIRECTS} times."))
}

fn may_follow(from: &Url, to: &Url, policy: &Policy) -> bool {
    let access = Access::of_url(to);
    let input = Extra::from_iter([("url".to_owned(), to.as_str().into())]);
    let call = ToolUse::new("", "WebFetch", input);
    match (policy.judge(&call, &access).verdict, &access) {
        (Verdict::Deny(_), _) => false,
        _ if access == Access::of_url(from) => true,
        (verdict, Access::Fetch(host)) => verdict == Verdict::Allow && policy.names_host(host),
        _ => false,
    }
}

async fn get(url: &Url, policy: &Policy) -> Result<Response, String> {
    let (Access::Fetch(host), "http" | "https") = (Access::of_url(url), url.scheme()) else {
        return Err("Only http and https URLs can be fetched.".to_owned());
    };
    let name = url.host_str().unwrap_or_default();
    let resolved = tokio::net::lookup_host((name.trim_matches(['[', ']']), 0)).await;
    // A proxy may know a name that this machine does not. Without one, the request then fails for want of an address.
    let addresses: Vec<SocketAddr> = resolved.into_iter().flatten().collect();
    let named_host = Some(host.as_str()).filter(|host| policy.names_host(host));
    if let Some(private) = addresses.iter().map(SocketAddr::ip).find(|address| !is_permitted(*address, named_host)) {
        let needed = if named_host.is_some() { private.to_string() } else { host };
        return Err(format!(
            "{private} is a private address. The user can allow it with the rule WebFetch(domain:{needed})."
        ));
    }
    // The connection goes to the addresses that were judged, whatever a second look-up would give.
    let builder = http::client_for(url, &policy.workspace.env).map_err(|error| error.to_string())?;
    let builder = builder.resolve_to_addrs(name, &addresses);
    let failed = |error: reqwest::Error| {
        Error::backend_because(&format!("Cannot reach {name}"), error.without_url()).to_string()
    };
    let client = builder.build().map_err(failed)?;
    client.get(url.clone()).header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8").send().await.map_err(failed)
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

async fn read(mut response: Response) -> Result<Page, String> {
    let content_type = header(&response, CONTENT_TYPE).unwrap_or_default().to_lowercase();
    let charset = content_type.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="));
    let charset = charset.unwrap_or_default().trim_matches('"').to_owned();
    let media_type = content_type.split(';').next().unwrap_or_default().trim().to_owned();
    let mut body = Vec::new();
    while body.len() <= MAX_BYTES
        && let Some(chunk) =
            response.chunk().await.map_err(|error| format!("The download broke: {}", error.without_url()))?
    {
        body.extend_from_slice(&chunk);
    }
    let is_cut = body.len() > MAX_BYTES;
    body.truncate(MAX_BYTES);
    Ok(Page { status: response.status(), media_type, charset, body, is_cut })
}
