//! What differs from one provider to the next: addresses and credentials.

use async_trait::async_trait;
use reqwest::{Client, RequestBuilder, Url};

use crate::Result;

#[async_trait]
pub(crate) trait Transport: Send + Sync + std::fmt::Debug {
    fn base_url(&self) -> &Url;

    /// Where the credentials come from. It never holds them.
    fn credential_source(&self) -> &str;

    /// The request that sends `body` to the Messages API.
    async fn messages(&self, client: &Client, body: Vec<u8>) -> Result<RequestBuilder>;

    /// The request that asks for a model's limits, if the provider has one.
    async fn model_info(&self, client: &Client, model: &str) -> Option<RequestBuilder>;
}
