//! Connects to an S3 server.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientOptions, CredentialProvider, RetryConfig};
use reqwest::Url;

use super::address::aws_variables;
use crate::error::Input;
use crate::system::cloud::{Renewable, aws};
use crate::system::http;
use crate::system::process::Environment;
use crate::{Error, Result};

/// Gives the crate qport's own client, which takes its proxy from the caller's variables alone.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

/// Without these, the crate would probe the instance's metadata address for its own.
#[derive(Debug)]
struct Credentials {
    found: Renewable<reqsign_aws_v4::Credential>,
    /// What to say if there are none.
    lack: String,
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let failure = |cause: &str| object_store::Error::Generic { store: "S3", source: cause.into() };
        let found = self.found.signer().credential_for(None).await.map_err(|_| failure(&self.lack))?;
        if !fits_header(&found.access_key_id) || !found.session_token.as_deref().is_none_or(fits_header) {
            return Err(failure("the AWS key's ID or its token has a stray character; set it again"));
        }
        let (key_id, secret_key) = (found.access_key_id, found.secret_access_key);
        Ok(Arc::new(AwsCredential { key_id, secret_key, token: found.session_token }))
    }
}

/// The crate panics on what a header cannot hold.
fn fits_header(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Also returns the server's address. The same bucket on another server is another remote.
pub(super) fn connect(bucket: &str, env: &Environment) -> Result<(AmazonS3, String)> {
    let env = &aws_variables(env);
    // A profile's region belongs to its own key.
    let profile =
        if env.get("AWS_ACCESS_KEY_ID").is_none() { aws::Profile::read(env) } else { aws::Profile::default() };
    let region = env.get("AWS_REGION").or_else(|| env.get("AWS_DEFAULT_REGION"));
    let region = region.or(profile.region.as_deref()).unwrap_or("us-east-1");
    let lack = format!("there are no credentials: {}", aws::likely_lack(env));
    // A turn would only warn of these, and a job's session would be lost with its machine.
    if !aws::has_source(env, &profile) {
        return Err(Error::invalid(Input::Setting, format!("for the remote s3://{bucket} {lack}")));
    }
    if ![env.get("AWS_ACCESS_KEY_ID"), env.get("AWS_SESSION_TOKEN"), Some(region)]
        .into_iter()
        .flatten()
        .all(fits_header)
    {
        let message = "AWS_ACCESS_KEY_ID, AWS_SESSION_TOKEN or AWS_REGION has a stray character; set it again";
        return Err(Error::invalid(Input::Setting, message));
    }
    let named = env.get("AWS_ENDPOINT_URL_S3").or_else(|| env.get("AWS_ENDPOINT_URL")).or(profile.endpoint.as_deref());
    let endpoint =
        named.map_or_else(|| format!("https://s3.{region}.amazonaws.com"), |url| url.trim_end_matches('/').to_owned());
    let url = Url::parse(&endpoint).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or_else(|| {
        Error::invalid(Input::Setting, "AWS_ENDPOINT_URL is not a URL; write it like https://s3.example.com")
    })?;
    let client =
        http::client_for(&url, env)?.build().map_err(|error| Error::backend_because("cannot set up HTTP", error))?;
    AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region)
        .with_endpoint(url)
        .with_credentials(Arc::new(Credentials { found: aws::credentials("s3", region, env), lack }))
        .with_http_connector(Connector(client))
        .with_retry(RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() })
        .with_disable_bulk_delete(true)
        .build()
        .map(|server| (server, endpoint))
        .map_err(|error| Error::invalid(Input::Setting, format!("the remote s3://{bucket} cannot be used: {error}")))
}
