//! The setting `remote`, and the credentials that go with it.

use std::path::PathBuf;

use reqwest::Url;

use crate::error::Input;
use crate::session::Provider;
use crate::system::process::Environment;
use crate::{Error, Result};

const KEY_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
/// Before the name of an `AWS_` variable, it marks one that is for the remote alone.
const OWN_PREFIX: &str = "QPORT_REMOTE_";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Address {
    S3 { bucket: String, prefix: String },
    Folder(PathBuf),
    Git(String),
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let after = |scheme: &str| {
            text.split_at_checked(scheme.len())
                .filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
                .map(|(_, rest)| rest)
        };
        let is_bucket_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        };
        let address = if let Some(url) = after("git+") {
            (!url.is_empty()).then(|| Self::Git(url.to_owned()))
        } else if let Some(place) = after("s3://") {
            let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
            is_bucket_name(bucket)
                .then(|| Self::S3 { bucket: bucket.to_owned(), prefix: prefix.trim_matches('/').to_owned() })
        } else {
            // In a folder's name, these two are no query and no fragment.
            let url = after("file://").and_then(|_| Url::parse(&text.replace('?', "%3F").replace('#', "%23")).ok());
            url.and_then(|url| url.to_file_path().ok()).map(|folder| Self::Folder(folder.components().collect()))
        };
        address.ok_or_else(|| {
            let shown = without_user(text);
            Error::invalid(
                Input::Setting,
                format!("{shown:?} is no remote; write s3://BUCKET/PREFIX, file:///FOLDER or git+URL"),
            )
        })
    }
}

/// Without a password or a token, so that it can be shown and stored.
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
            Self::Folder(folder) => write!(f, "file://{}", folder.display()),
            Self::Git(url) => write!(f, "git+{}", without_user(url)),
        }
    }
}

/// A URL without what stands before its host.
pub(crate) fn without_user(url: &str) -> String {
    match url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1))) {
        Some((scheme, place)) if !scheme.ends_with("file") => format!("{scheme}://{place}"),
        _ => url.to_owned(),
    }
}

/// The variables with the remote's own in place of those that they are named for. The parts of a key come from one source.
#[cfg(feature = "buckets")]
pub(super) fn aws_variables(env: &Environment) -> Environment {
    let own =
        env.names().filter_map(|name| Some((name.strip_prefix(OWN_PREFIX)?.to_owned(), env.get(name)?.to_owned())));
    let own: Vec<_> = own.filter(|(name, _)| name.starts_with("AWS_")).collect();
    let has_own = |start: &str| own.iter().any(|(name, _)| name.starts_with(start));
    let has_own_role = has_own("AWS_CONTAINER_CREDENTIALS_") || has_own("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    let has_own_source = has_own_key(env) || has_own("AWS_PROFILE") || has_own_role;
    // The user's own sources would come first. The home folder has the profiles.
    let leads_to_users = |name: &str| {
        name == "HOME"
            || ["AWS_PROFILE", "AWS_CONFIG_", "AWS_SHARED_", "AWS_WEB_", "AWS_CONTAINER_"]
                .iter()
                .any(|start| name.starts_with(start))
    };
    env.without(|name| (has_own_source && KEY_VARIABLES.contains(&name)) || (has_own_role && leads_to_users(name)))
        .with(own)
}

fn has_own_key(env: &Environment) -> bool {
    env.get(&format!("{OWN_PREFIX}{}", KEY_VARIABLES[0])).is_some()
}

/// The variables for everything but the remote. The key that it uses is left out, unless Bedrock needs that too.
pub(crate) fn without_credentials(env: &Environment, remote: Option<&str>) -> Environment {
    let is_s3 = remote.is_some_and(|remote| matches!(Address::parse(remote), Ok(Address::S3 { .. })));
    let uses_bedrock = matches!(Provider::cloud_in(env), Some(Provider::Bedrock | Provider::Mantle));
    let has_taken_key = is_s3 && !has_own_key(env) && !uses_bedrock;
    env.without(|name| name.starts_with("QPORT_REMOTE") || (has_taken_key && KEY_VARIABLES.contains(&name)))
}
