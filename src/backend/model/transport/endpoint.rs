//! What differs from one provider to the next: the address, the credentials and the names of the models.

use async_trait::async_trait;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request, Url};

use crate::error::Input;
use crate::session::Provider;
use crate::session::models::names;
use crate::system::process::Environment;
use crate::{Error, Result};

pub(crate) const API_VERSION: &str = "2026-10-21";
pub(super) const KEY_HEADER: HeaderName = HeaderName::from_static("x-api-key");

/// Credentials that have to be fetched, or that sign each request.
#[async_trait]
pub(super) trait Credentials: Send + Sync + std::fmt::Debug {
    /// Comes last, so that a signature covers the whole request.
    async fn authorise(&self, request: &mut Request) -> Result<()>;

    /// The server has refused them, so the next request is to get new ones.
    async fn forget(&self);
}

#[derive(Debug)]
pub(crate) struct Transport {
    pub provider: Provider,
    /// What comes before `/v1/messages`, or before a model's name on Vertex.
    pub base: Url,
    /// Where the credentials come from. It never holds them.
    pub credential_source: String,
    /// The cloud's region, or nothing.
    pub(super) region: String,
    pub(super) headers: HeaderMap,
    pub(super) credentials: Option<Box<dyn Credentials>>,
}

impl Transport {
    /// Without credentials so far. `variable` can name another address than `default`.
    pub(super) fn new(provider: Provider, env: &Environment, variable: &str, default: &str) -> Result<Self> {
        let base = Url::parse(env.get(variable).unwrap_or(default))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Error::invalid(Input::Setting, format!("{variable} is not an http or https URL; write it like {default}"))
        })?;
        let mut headers = HeaderMap::new();
        // Vertex takes it in the body.
        if provider != Provider::Vertex {
            headers.insert("anthropic-version", HeaderValue::from_static(API_VERSION));
        }
        const CUSTOM: &str = "ANTHROPIC_CUSTOM_HEADERS";
        for line in env.get(CUSTOM).unwrap_or_default().lines().filter(|line| !line.trim().is_empty()) {
            let parsed = line
                .split_once(':')
                .and_then(|(name, value)| Some((name.trim().parse::<HeaderName>().ok()?, value.trim())));
            let (name, value) = parsed.ok_or_else(|| {
                Error::invalid(Input::Setting, format!("{CUSTOM} must hold one `Name: value` to a line"))
            })?;
            headers.insert(name, secret(CUSTOM, value)?);
        }
        Ok(Self {
            provider,
            base,
            credential_source: "nowhere".to_owned(),
            region: String::new(),
            headers,
            credentials: None,
        })
    }

    /// Sends the value of `variable` in this header, unless the user has set that or the header for keys.
    pub(super) fn with_key(mut self, header: HeaderName, variable: &str, key: &str) -> Result<Self> {
        let value =
            if header == AUTHORIZATION { secret(variable, &format!("Bearer {key}")) } else { secret(variable, key) }?;
        if !self.headers.contains_key(KEY_HEADER) {
            self.headers.entry(header).or_insert(value);
        }
        Ok(Self { credential_source: variable.to_owned(), ..self })
    }

    /// For a gateway that signs in to the cloud by itself, and may want a token of its own.
    pub(super) fn behind_gateway(self, env: &Environment) -> Result<Self> {
        const TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
        match env.get(TOKEN) {
            Some(token) => self.with_key(AUTHORIZATION, TOKEN, token),
            None => Ok(Self { credential_source: "the gateway".to_owned(), ..self }),
        }
    }

    pub(super) fn with_credentials(self, source: &str, credentials: impl Credentials + 'static) -> Self {
        Self { credential_source: source.to_owned(), credentials: Some(Box::new(credentials)), ..self }
    }

    pub(super) fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// What this provider calls a model.
    pub(crate) fn name_of(&self, model: &str) -> String {
        names::at(self.provider, &self.region, model)
    }

    /// Whether the model is named in the address, and the API's version in the body.
    pub(crate) fn has_model_in_url(&self) -> bool {
        self.provider == Provider::Vertex
    }

    /// The request that sends `body` to the model of this [name](Self::name_of).
    pub(crate) async fn messages(&self, model: &str, beta: Option<&'static str>, body: Vec<u8>) -> Result<Request> {
        let url = if self.has_model_in_url() {
            self.url(&[&format!("{model}:streamRawPredict")])
        } else {
            self.url(&["v1", "messages"])
        };
        let mut request = Request::new(Method::POST, url);
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        beta.map(|beta| request.headers_mut().append("anthropic-beta", HeaderValue::from_static(beta)));
        *request.body_mut() = Some(body.into());
        self.authorised(request).await
    }

    /// The request that asks for a model's limits. The clouds have none.
    pub(crate) async fn model_info(&self, model: &str) -> Option<Request> {
        let mut request = Request::new(Method::GET, self.url(&["v1", "models", model]));
        *request.headers_mut() = self.headers.clone();
        if self.provider == Provider::Anthropic { self.authorised(request).await.ok() } else { None }
    }

    async fn authorised(&self, mut request: Request) -> Result<Request> {
        if let Some(credentials) = &self.credentials {
            credentials.authorise(&mut request).await?;
        }
        Ok(request)
    }

    /// Drops credentials that the server has refused, and tells whether new ones can be had.
    pub(crate) async fn renew(&self) -> bool {
        let Some(credentials) = &self.credentials else { return false };
        credentials.forget().await;
        true
    }
}

pub(super) fn secret(source: &str, text: &str) -> Result<HeaderValue> {
    let invalid =
        |_| Error::invalid(Input::Setting, format!("{source} holds a character that a header cannot; set it again"));
    let mut value = HeaderValue::from_str(text).map_err(invalid)?;
    value.set_sensitive(true);
    Ok(value)
}

/// A name that becomes part of a host's name. With a dot or a slash, it could send the credentials elsewhere.
pub(super) fn label<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_plain.then_some(text).ok_or_else(|| {
        Error::invalid(Input::Setting, format!("{what} is {text:?}; give a name of letters, digits and `-`"))
    })
}

#[cfg(not(feature = "clouds"))]
pub(super) fn lacks_feature(provider: Provider) -> Error {
    Error::invalid(
        Input::Setting,
        format!("signing in to {provider} needs the feature `clouds`, which this build of qport lacks"),
    )
}
