//! What differs from one provider to the next: the address, the credentials and the names of the models.

use async_trait::async_trait;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request, Url};

use crate::error::Input;
use crate::session::Provider;
use crate::session::models::names;
use crate::system::process::Environment;
use crate::{Error, Result};

/// The version that Claude Code asks for, and so the one that gateways know.
const API_VERSION: &str = "2023-06-01";
const BETA_HEADER: HeaderName = HeaderName::from_static("anthropic-beta");
pub(super) const KEY_HEADER: HeaderName = HeaderName::from_static("x-api-key");

/// The shape of a request's address and body.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Route {
    Messages,
    /// Vertex's, with the model in the address.
    RawPredict,
    /// Bedrock's, with the model in the address, and a reply in binary frames.
    InvokeModel,
}

/// A feature that a request has to ask for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Beta {
    LongWindow,
    InterleavedThinking,
    Effort,
    ToolSearch,
    WebSearch,
}

impl Route {
    /// The API's version, if that belongs in the body in place of the model.
    pub(crate) fn version_in_body(self) -> Option<&'static str> {
        match self {
            Self::Messages => None,
            Self::RawPredict => Some("vertex-2023-10-16"),
            Self::InvokeModel => Some("bedrock-2023-05-31"),
        }
    }

    /// Bedrock reads betas only from the body, where it refuses those that it does not know.
    fn takes_in_body(self, beta: Beta) -> bool {
        self == Self::InvokeModel && beta != Beta::Effort
    }
}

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
    pub route: Route,
    /// Whether the server can be asked to send a call's input as it is written. A gateway may refuse that field.
    pub streams_inputs: bool,
    /// What comes before the route's own path.
    pub base: Url,
    /// Where the credentials come from. It never holds them.
    pub credential_source: String,
    /// The part of the world that starts a model's name on Bedrock.
    pub(super) area: String,
    pub(super) headers: HeaderMap,
    pub(super) credentials: Option<Box<dyn Credentials>>,
}

impl Transport {
    /// The variables with Anthropic's credentials, and the header for each. Both are sent if both are set.
    pub(super) const KEYS: [(&str, HeaderName); 2] =
        [("ANTHROPIC_AUTH_TOKEN", AUTHORIZATION), ("ANTHROPIC_API_KEY", KEY_HEADER)];

    /// Without credentials so far. `variable` can name another address than `default`.
    pub(super) fn new(provider: Provider, env: &Environment, variable: &str, default: &str) -> Result<Self> {
        let base = Url::parse(env.get(variable).unwrap_or(default))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Error::invalid(Input::Setting, format!("{variable} is not an http or https URL; write it like {default}"))
        })?;
        let mut headers = HeaderMap::new();
        headers.insert("anthropic-version", HeaderValue::from_static(API_VERSION));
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
            route: Route::Messages,
            streams_inputs: env.is_on("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"),
            base,
            credential_source: "nowhere".to_owned(),
            area: String::new(),
            headers,
            credentials: None,
        })
    }

    /// Sends the value of `variable` in this header, unless the user has set that.
    pub(super) fn with_key(mut self, header: HeaderName, variable: &str, key: &str) -> Result<Self> {
        let value =
            if header == AUTHORIZATION { secret(variable, &format!("Bearer {key}")) } else { secret(variable, key) }?;
        self.headers.entry(header).or_insert(value);
        Ok(Self { credential_source: variable.to_owned(), ..self })
    }

    pub(super) fn with_keys_in(self, env: &Environment) -> Result<Self> {
        Self::KEYS.into_iter().try_fold(self, |transport, (variable, header)| match env.get(variable) {
            Some(key) => transport.with_key(header, variable, key),
            None => Ok(transport),
        })
    }

    /// For a gateway that signs in to the cloud by itself, and may want a token of its own.
    pub(super) fn behind_gateway(self, env: &Environment) -> Result<Self> {
        let [(variable, header), _] = Self::KEYS;
        match env.get(variable) {
            Some(token) => self.with_key(header, variable, token),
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
        names::at(self.provider, &self.area, model)
    }

    /// `None` if this provider has the feature without one.
    fn name_of_beta(&self, beta: Beta) -> Option<&'static str> {
        Some(match (beta, self.provider) {
            (Beta::LongWindow, _) => "context-1m-2025-08-07",
            (Beta::InterleavedThinking, _) => "interleaved-thinking-2025-05-14",
            (Beta::Effort, _) => "effort-2025-11-24",
            (Beta::ToolSearch, Provider::Anthropic | Provider::Foundry) => "advanced-tool-use-2025-11-20",
            (Beta::ToolSearch, _) => "tool-search-tool-2025-10-19",
            (Beta::WebSearch, Provider::Anthropic) => return None,
            (Beta::WebSearch, _) => "web-search-2025-03-05",
        })
    }

    /// The names of those `betas` that belong in the body.
    pub(crate) fn betas_in_body(&self, betas: &[Beta]) -> Vec<&'static str> {
        betas
            .iter()
            .filter(|beta| self.route.takes_in_body(**beta))
            .filter_map(|beta| self.name_of_beta(*beta))
            .collect()
    }

    /// The request that sends `body` to the model of this [name](Self::name_of).
    pub(crate) async fn messages(&self, model: &str, betas: &[Beta], body: Vec<u8>) -> Result<Request> {
        let url = match self.route {
            Route::Messages => self.url(&["v1", "messages"]),
            Route::RawPredict => self.url(&[&format!("{model}:streamRawPredict")]),
            Route::InvokeModel => self.url(&["model", model, "invoke-with-response-stream"]),
        };
        let mut request = Request::new(Method::POST, url);
        let headers = request.headers_mut();
        *headers = self.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // Gateways read only one header of a name, so the user's own betas share it.
        let users = self.headers.get(BETA_HEADER).and_then(|value| value.to_str().ok());
        let own =
            betas.iter().filter(|beta| !self.route.takes_in_body(**beta)).filter_map(|beta| self.name_of_beta(*beta));
        let names = users.into_iter().chain(own).collect::<Vec<_>>().join(",");
        headers.extend(
            HeaderValue::try_from(names).ok().filter(|names| !names.is_empty()).map(|names| (BETA_HEADER, names)),
        );
        *request.body_mut() = Some(body.into());
        self.authorised(request).await
    }

    /// The request that asks for a model's limits. `None` for the clouds, which have no such request.
    pub(crate) async fn model_info(&self, model: &str) -> Result<Option<Request>> {
        if self.provider != Provider::Anthropic {
            return Ok(None);
        }
        let mut request = Request::new(Method::GET, self.url(&["v1", "models", model]));
        *request.headers_mut() = self.headers.clone();
        self.authorised(request).await.map(Some)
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
