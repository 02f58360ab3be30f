//! What stands in the parentheses of a rule for `WebFetch`: `domain:example.com` or `domain:*.example.com`.

use reqwest::Url;

use super::wildcard::fits_wildcard;

/// A host in its one spelling: lower case, ASCII, and without a closing dot.
pub(super) fn host_of(url: &Url) -> String {
    url.host_str().unwrap_or_default().trim_end_matches('.').to_owned()
}

#[derive(Debug, Clone)]
pub(super) struct DomainPattern(String);

impl DomainPattern {
    /// `None` if the specifier names no domain.
    pub(super) fn parse(specifier: &str) -> Option<Self> {
        let (_, name) = specifier.split_once(':').filter(|(key, _)| key.trim().eq_ignore_ascii_case("domain"))?;
        let url = Url::parse(&format!("http://{}", name.trim())).ok();
        url.filter(|url| url.port().is_none() && url.path() == "/" && url.username().is_empty())
            .map(|url| Self(host_of(&url)))
    }

    pub(super) fn is(&self, host: &str) -> bool {
        self.0 == host
    }

    /// A star inside a name would let `example.*` allow `example.evil.com`, so it counts only at the start.
    pub(super) fn allows(&self, host: &str) -> bool {
        self.is(host)
            || self.0 == "*"
            || self.0.strip_prefix('*').is_some_and(|end| end.starts_with('.') && host.ends_with(end))
    }

    /// To forbid a domain is to forbid those below it.
    pub(super) fn may_mean(&self, host: &str) -> bool {
        fits_wildcard(&self.0, host) || fits_wildcard(&format!("*.{}", self.0), host)
    }
}
