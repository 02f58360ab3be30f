//! How a server from `.mcp.json` is reached.

use std::collections::BTreeMap;

use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde::{Deserialize, Serialize};

use crate::process::{Child, Launch};
use crate::workspace::Workspace;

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
}

#[derive(Debug)]
pub(super) struct Connection {
    pub service: RunningService<RoleClient, ()>,
    _process: Option<Child>,
}

impl Connection {
    pub(super) async fn open(config: &ServerConfig, workspace: &Workspace) -> Result<Self, String> {
        let expand = |text: &String| expand(text, workspace);
        match config {
            ServerConfig::Stdio { command, args, env } => {
                let mut server = Launch::new(expand(command)?, &workspace.env, workspace.root());
                server.args(args.iter().map(expand).collect::<Result<Vec<_>, _>>()?);
                for (name, value) in env {
                    server.env(name, expand(value)?);
                }
                let (child, stdin, stdout) =
                    server.spawn().map_err(|error| format!("cannot start {command}: {error}"))?;
                let service = ().serve((stdout, stdin)).await.map_err(|error| error.to_string())?;
                Ok(Self { service, _process: Some(child) })
            }
            ServerConfig::Http { transport: Some(transport), .. } if transport == "sse" => {
                Err("the old sse transport is not supported; use http".to_owned())
            }
            ServerConfig::Http { url, headers, .. } => {
                let url = reqwest::Url::parse(&expand(url)?).map_err(|error| format!("its url is invalid: {error}"))?;
                let mut settings = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                let mut own_headers = reqwest::header::HeaderMap::new();
                for (name, value) in headers {
                    let parsed = name.parse::<reqwest::header::HeaderName>().ok().zip(expand(value)?.parse().ok());
                    own_headers.extend([parsed.ok_or_else(|| format!("its header {name} is invalid"))?]);
                }
                settings.allow_stateless = true;
                let client = crate::http::client_for(&url, &workspace.env).and_then(|builder| {
                    builder
                        .default_headers(own_headers)
                        .build()
                        .map_err(|error| crate::Error::backend(error.to_string()))
                });
                let transport =
                    StreamableHttpClientTransport::with_client(client.map_err(|error| error.to_string())?, settings);
                Ok(Self { service: ().serve(transport).await.map_err(|error| error.to_string())?, _process: None })
            }
        }
    }
}

/// Fills `${NAME}` and `${NAME:-default}` from the environment.
fn expand(text: &str, workspace: &Workspace) -> Result<String, String> {
    let Some((before, (variable, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(text.to_owned());
    };
    let (name, default) = variable.split_once(":-").map_or((variable, None), |(name, default)| (name, Some(default)));
    let value = workspace.env.get(name).or(default).ok_or_else(|| format!("the variable {name} is not set"))?;
    Ok(format!("{before}{value}{}", expand(after, workspace)?))
}
