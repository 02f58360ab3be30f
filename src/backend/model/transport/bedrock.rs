//! Amazon Bedrock, through its two routes that take the Messages API as it is.

use reqwest::header::AUTHORIZATION;

use super::endpoint::{KEY_HEADER, Transport, label};
#[cfg(feature = "clouds")]
use super::sigv4;
use crate::Result;
use crate::session::Provider;
use crate::system::process::Environment;

const KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";

pub(super) async fn connect(provider: Provider, env: &Environment) -> Result<Transport> {
    let named = env.get("AWS_REGION").or_else(|| env.get("AWS_DEFAULT_REGION")).map(str::to_owned);
    #[cfg(feature = "clouds")]
    let named = if named.is_none() { sigv4::region_of_profile(env).await } else { named };
    let region = label("AWS_REGION", named.as_deref().unwrap_or("us-east-1"))?;
    let is_mantle = provider == Provider::Mantle;
    let mut transport = if is_mantle {
        Transport::new(
            provider,
            env,
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            &format!("https://bedrock-mantle.{region}.api.aws/anthropic"),
        )?
    } else {
        Transport::new(
            provider,
            env,
            "ANTHROPIC_BEDROCK_BASE_URL",
            &format!("https://bedrock-runtime.{region}.amazonaws.com"),
        )?
    };
    // Claude Code's variable names the host, since it takes another route from there.
    if !is_mantle && !transport.base.path().trim_end_matches('/').ends_with("/anthropic") {
        transport.base = transport.url(&["anthropic"]);
    }
    region.clone_into(&mut transport.region);
    match env.get(KEY) {
        Some(key) => transport.with_key(if is_mantle { AUTHORIZATION } else { KEY_HEADER }, KEY, key),
        None if env.is_on(if is_mantle { "CLAUDE_CODE_SKIP_MANTLE_AUTH" } else { "CLAUDE_CODE_SKIP_BEDROCK_AUTH" }) => {
            transport.behind_gateway(env)
        }
        #[cfg(feature = "clouds")]
        None => {
            let signer = sigv4::SigV4::new(if is_mantle { "bedrock-mantle" } else { "bedrock" }, region, env);
            Ok(transport.with_credentials("the AWS variables or profile", signer))
        }
        #[cfg(not(feature = "clouds"))]
        None => Err(super::endpoint::lacks_feature(provider)),
    }
}
