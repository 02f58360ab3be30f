//! Connects to an S3 server with the credentials in the variables, and never with any others.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientOptions, RetryConfig, StaticCredentialProvider};
use reqwest::Url;

use super::address::aws_variable;
use crate::error::Input;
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

/// The server's address. The same bucket on another server is another remote.
pub(super) fn endpoint(env: &Environment) -> String {
    let chosen = aws_variable(env, "AWS_ENDPOINT_URL_S3").or_else(|| aws_variable(env, "AWS_ENDPOINT_URL"));
    chosen
        .map_or_else(|| format!("https://s3.{}.amazonaws.com", region(env)), |url| url.trim_end_matches('/').to_owned())
}

fn region(env: &Environment) -> &str {
    aws_variable(env, "AWS_REGION").or_else(|| aws_variable(env, "AWS_DEFAULT_REGION")).unwrap_or("us-east-1")
}

pub(super) fn connect(bucket: &str, env: &Environment) -> Result<AmazonS3> {
    let variable = |name| aws_variable(env, name).map(str::to_owned);
    let Some((key_id, secret_key)) = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY")) else {
        return Err(Error::invalid(
            Input::Setting,
            format!(
                "the remote s3://{bucket} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; \
             for a profile or a role, `aws configure export-credentials --format env` prints them"
            ),
        ));
    };
    let credential = AwsCredential { key_id, secret_key, token: variable("AWS_SESSION_TOKEN") };
    // These go into headers, and the crate panics on what a header cannot hold.
    let in_headers = [credential.key_id.as_str(), credential.token.as_deref().unwrap_or_default(), region(env)];
    if !in_headers.iter().all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(Error::invalid(
            Input::Setting,
            "AWS_ACCESS_KEY_ID, AWS_SESSION_TOKEN or AWS_REGION has a stray character; set it again",
        ));
    }
    let url = Url::parse(&endpoint(env)).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or_else(|| {
        Error::invalid(Input::Setting, "AWS_ENDPOINT_URL is not a URL; write it like https://s3.example.com")
    })?;
    let client =
        http::client_for(&url, env)?.build().map_err(|error| Error::backend_because("cannot set up HTTP", error))?;
    AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region(env))
        .with_endpoint(url)
        // Without these, the crate would ask the instance's metadata address for some.
        .with_credentials(Arc::new(StaticCredentialProvider::new(credential)))
        .with_http_connector(Connector(client))
        .with_retry(RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() })
        .with_disable_bulk_delete(true)
        .build()
        .map_err(|error| Error::invalid(Input::Setting, format!("the remote s3://{bucket} cannot be used: {error}")))
}
