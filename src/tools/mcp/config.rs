//! How a server is described in `.mcp.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::error::ServerError;
use super::host::HostServer;
use crate::system::process::Environment;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a server needs a command or a url")]
pub(crate) enum ServerConfig {
    Stdio {
        command: String,
        #[serde(default)]
        args: Vec<String>,
        #[serde(default)]
        env: BTreeMap<String, String>,
    },
    Http {
        #[serde(rename = "type")]
        transport: Option<String>,
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
    },
    #[serde(skip)]
    Host(HostServer),
}

impl ServerConfig {
    pub(crate) fn has_variable_in_address(&self) -> bool {
        match self {
            Self::Stdio { command, args, .. } => args.iter().chain([command]).any(|word| word.contains("${")),
            Self::Http { url, .. } => url.contains("${"),
            Self::Host(_) => false,
        }
    }
}

/// Fills `${NAME}` and `${NAME:-default}` from the environment. A bare `$NAME` stays, as in Claude Code.
pub(super) fn expand(text: &str, env: &Environment) -> Result<String, ServerError> {
    let Some((before, (variable, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(text.to_owned());
    };
    let (name, default) = variable.split_once(":-").map_or((variable, None), |(name, default)| (name, Some(default)));
    let value = env.get(name).or(default).ok_or_else(|| ServerError::UnsetVariable(name.to_owned()))?;
    Ok(format!("{before}{value}{}", expand(after, env)?))
}
