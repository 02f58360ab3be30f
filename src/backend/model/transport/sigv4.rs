//! Signs requests with AWS credentials from the variables, a profile, SSO, a process or a web identity.

use async_trait::async_trait;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, RequestSigner, SharedConfig};
use reqsign_core::Signer;
use reqwest::Request;
use reqwest::header::HeaderValue;

use super::cloud::{Renewable, context, failure};
use super::endpoint::Credentials;
use crate::system::process::Environment;
use crate::system::text::sha256;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct SigV4 {
    credentials: Renewable<Credential>,
    /// What to say if there are none. The library's search does not tell why it failed.
    lack: String,
}

fn likely_lack(env: &Environment) -> String {
    let cause = match (env.get("AWS_ACCESS_KEY_ID"), env.get("AWS_SECRET_ACCESS_KEY"), env.get("AWS_PROFILE")) {
        (Some(_), None, _) | (None, Some(_), _) => "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".to_owned(),
        (.., Some(profile)) => format!(
            "the profile {profile:?} is not in ~/.aws, or its sign-in fails; `aws configure export-credentials` tells why"
        ),
        _ => "set AWS_BEARER_TOKEN_BEDROCK, AWS_ACCESS_KEY_ID with its secret, or AWS_PROFILE. No metadata address is asked".to_owned(),
    };
    format!("Bedrock has no usable credentials: {cause}")
}

pub(super) async fn region_of_profile(env: &Environment) -> Option<String> {
    SharedConfig::new().load(&context(env)).await.ok()?.region().map(str::to_owned)
}

impl SigV4 {
    pub(super) fn new(service: &str, region: &str, env: &Environment) -> Self {
        let sources = DefaultCredentialProvider::builder().no_imds().no_ecs().build();
        let signer = Signer::new(context(env), sources, RequestSigner::new(service, region));
        Self { credentials: Renewable::new(signer, env), lack: likely_lack(env) }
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
        self.credentials.signer().sign(&mut parts, None).await.map_err(|error| failure(&self.lack, &error))?;
        *request.headers_mut() = parts.headers;
        Ok(())
    }

    async fn forget(&self) {
        self.credentials.forget();
    }
}
