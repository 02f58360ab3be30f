//! Signs requests with AWS credentials.

use async_trait::async_trait;
use reqsign_aws_v4::Credential;
use reqwest::Request;
use reqwest::header::HeaderValue;

use super::endpoint::Credentials;
use crate::system::cloud::{Renewable, aws, failure};
use crate::system::process::Environment;
use crate::system::text::sha256;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct SigV4 {
    credentials: Renewable<Credential>,
    /// What to say if there are none.
    lack: String,
}

impl SigV4 {
    pub(super) fn new(service: &str, region: &str, env: &Environment) -> Self {
        let lack =
            format!("Bedrock has no AWS_BEARER_TOKEN_BEDROCK, and no other credentials: {}", aws::likely_lack(env));
        Self { credentials: aws::credentials(service, region, env), lack }
    }
}

#[async_trait]
impl Credentials for SigV4 {
    async fn authorise(&self, request: &mut Request) -> Result<()> {
        let (mut parts, ()) = http::Request::new(()).into_parts();
        parts.method = request.method().clone();
        // Every service but S3 signs a path that is escaped twice, and the library unescapes it first.
        let address = request.url().as_str().replace('%', "%25");
        parts.uri = address.parse().map_err(|error| Error::backend_because("cannot sign the address", error))?;
        parts.headers = request.headers().clone();
        // Without this header the body would go unsigned, which only S3 accepts.
        let hash = sha256(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
        parts.headers.extend(
            HeaderValue::try_from(hash).map(|hash| (http::HeaderName::from_static("x-amz-content-sha256"), hash)),
        );
        self.credentials.signer().sign(&mut parts, None).await.map_err(|error| failure(&self.lack, &error))?;
        *request.headers_mut() = parts.headers;
        Ok(())
    }

    async fn forget(&self) {
        self.credentials.forget();
    }
}
