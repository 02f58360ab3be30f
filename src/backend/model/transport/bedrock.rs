//! Amazon Bedrock: InvokeModel, which Claude Code uses, and the two routes that take the Messages API as it is.

use reqwest::header::AUTHORIZATION;

use super::endpoint::{KEY_HEADER, Route, Transport, label};
#[cfg(feature = "clouds")]
use super::sigv4;
use crate::Result;
use crate::session::Provider;
use crate::session::models::names;
use crate::system::process::Environment;
#[cfg(feature = "clouds")]
use crate::system::{blocking::unblock, cloud::aws};

const KEY: &str = "AWS_BEARER_TOKEN_BEDROCK";

pub(super) async fn connect(provider: Provider, env: &Environment) -> Result<Transport> {
    let named = env.get("AWS_REGION").or_else(|| env.get("AWS_DEFAULT_REGION")).map(str::to_owned);
    #[cfg(feature = "clouds")]
    let named = match (named, env.clone()) {
        (None, env) => unblock(move || aws::Profile::read(&env)).await.region,
        (named, _) => named,
    };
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
    let takes_messages = is_mantle || transport.base.path().trim_end_matches('/').ends_with("/anthropic");
    if !takes_messages && cfg!(feature = "clouds") {
        transport.route = Route::InvokeModel;
    } else if !takes_messages {
        transport.base = transport.url(&["anthropic"]);
    }
    transport.area = names::bedrock_area(region, env).to_owned();
    let key_header = if is_mantle || transport.route == Route::InvokeModel { AUTHORIZATION } else { KEY_HEADER };
    match env.get(KEY) {
        Some(key) => transport.with_key(key_header, KEY, key),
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
