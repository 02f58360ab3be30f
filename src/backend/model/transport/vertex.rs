//! Google's Vertex AI.

use super::endpoint::{Route, Transport, label};
#[cfg(feature = "clouds")]
use super::google::Account;
use crate::error::Input;
use crate::session::Provider;
use crate::system::process::Environment;
use crate::{Error, Result};

pub(super) fn connect(env: &Environment) -> Result<Transport> {
    let region = label("CLOUD_ML_REGION", env.get("CLOUD_ML_REGION").unwrap_or("us-east5"))?;
    let host = match region {
        "global" => "aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("aiplatform.{region}.rep.googleapis.com"),
        _ => format!("{region}-aiplatform.googleapis.com"),
    };
    let transport = Transport::new(Provider::Vertex, env, "ANTHROPIC_VERTEX_BASE_URL", &format!("https://{host}/v1"))?;
    let (mut transport, of_account) = if env.is_on("CLAUDE_CODE_SKIP_VERTEX_AUTH") {
        (transport.behind_gateway(env)?, None)
    } else {
        sign_in(transport, env)?
    };
    let named = ["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"]
        .into_iter()
        .find_map(|name| env.get(name));
    let project = named
        .or(of_account.as_deref())
        .ok_or_else(|| Error::invalid(Input::Setting, "Vertex needs a project; set ANTHROPIC_VERTEX_PROJECT_ID"))?;
    transport.route = Route::RawPredict;
    transport.base = transport.url(&["projects", project, "locations", region, "publishers", "anthropic", "models"]);
    Ok(transport)
}

/// Returns the project that the credentials name too.
#[cfg(feature = "clouds")]
fn sign_in(transport: Transport, env: &Environment) -> Result<(Transport, Option<String>)> {
    let account = Account::find(env)?;
    let source = account.source.clone();
    let project = account.project.clone();
    Ok((transport.with_credentials(&source, account), project))
}

#[cfg(not(feature = "clouds"))]
fn sign_in(transport: Transport, _: &Environment) -> Result<(Transport, Option<String>)> {
    Err(super::endpoint::lacks_feature(transport.provider))
}
