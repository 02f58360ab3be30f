//! How a server is described in `.mcp.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::host::HostServer;
use crate::system::process::Environment;

/// How the name of a plugin's server starts.
pub(crate) const PLUGIN_SERVER_PREFIX: &str = "plugin:";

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
        #[serde(default, skip_serializing_if = "OAuthSettings::is_empty")]
        oauth: OAuthSettings,
    },
    #[serde(skip)]
    Host(HostServer),
}

/// For a server at which a client cannot register by itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OAuthSettings {
    pub client_id: Option<String>,
    pub callback_port: Option<u16>,
}

impl OAuthSettings {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl ServerConfig {
    /// The variables that it names without a default, and that are not set.
    pub(super) fn unset_variables(&self, env: &Environment) -> BTreeSet<&str> {
        let texts: Vec<_> = match self {
            Self::Stdio { command, args, env } => args.iter().chain(env.values()).chain([command]).collect(),
            Self::Http { url, headers, .. } => headers.values().chain([url]).collect(),
            Self::Host(_) => Vec::new(),
        };
        let found = texts.into_iter().flat_map(|text| VARIABLE.captures_iter(text));
        found.filter(|found| value_of(found, env).is_none()).filter_map(|found| Some(found.get(1)?.as_str())).collect()
    }

    pub(crate) fn has_variable_in_address(&self) -> bool {
        match self {
            Self::Stdio { command, args, .. } => args.iter().chain([command]).any(|word| word.contains("${")),
            Self::Http { url, .. } => url.contains("${"),
            Self::Host(_) => false,
        }
    }
}

/// `${NAME}` or `${NAME:-default}`.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}]*?)(?::-([^}]*))?\}").expect("the pattern is fixed"));

fn value_of<'a>(found: &Captures<'a>, env: &'a Environment) -> Option<&'a str> {
    env.get(&found[1]).or_else(|| Some(found.get(2)?.as_str()))
}

/// Fills in the variables. As in Claude Code, one that is not set stays as it is, and so does a bare `$NAME`.
pub(super) fn expand(text: &str, env: &Environment) -> String {
    VARIABLE.replace_all(text, |found: &Captures<'_>| value_of(found, env).unwrap_or(&found[0]).to_owned()).into_owned()
}
