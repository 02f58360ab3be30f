//! Signs requests with AWS credentials from the variables, a profile, SSO, a process or a web identity.

use async_trait::async_trait;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, RequestSigner, SharedConfig};
use reqsign_core::Signer;
use reqwest::Request;
use reqwest::header::HeaderValue;

use super::cloud::{Renewable, context, failure};
use super::endpoint::Credentials;
use crate::process::Environment;
use crate::text::sha256;
use crate::{Error, Result};

const NO_CREDENTIALS: &str = "Bedrock has no usable credentials. It takes AWS_BEARER_TOKEN_BEDROCK, AWS_ACCESS_KEY_ID with its secret, \
    or AWS_PROFILE, and never asks a metadata address";

#[derive(Debug)]
pub(super) struct SigV4(Renewable<Credential>);

pub(super) async fn region_of_profile(env: &Environment) -> Option<String> {
    SharedConfig::new().load(&context(env)).await.ok()?.region().map(str::to_owned)
}

impl SigV4 {
    pub(super) fn new(service: &str, region: &str, env: &Environment) -> Self {
        let sources = DefaultCredentialProvider::builder().no_imds().no_ecs().build();
        Self(Renewable::new(Signer::new(context(env), sources, RequestSigner::new(service, region)), env))
    }
}

#[async_trait]
impl Credentials for SigV4 {
    async fn authorise(&self, request: &mut Request) -> Result<()> {
        let (mut parts, ()) = http::Request::new(()).into_parts();
        parts.method = request.method().clone();
        parts.uri =
            request.url().as_str().parse().map_err(|error| Error::backend_because("cannot sign the address", error))?;
        parts.headers = request.headers().clone();
        // Without this header the body would go unsigned, which only S3 accepts.
        let hash = sha256(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
        parts.headers.extend(
            HeaderValue::try_from(hash).map(|hash| (http::HeaderName::from_static("x-amz-content-sha256"), hash)),
        );
        self.0.signer().sign(&mut parts, None).await.map_err(|error| failure(NO_CREDENTIALS, &error))?;
        *request.headers_mut() = parts.headers;
        Ok(())
    }

    async fn forget(&self) {
        self.0.forget();
    }
}
