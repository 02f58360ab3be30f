//! AWS credentials from the variables, a profile, SSO, a process, a web identity, or an endpoint that a variable names.

use futures_util::FutureExt;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, EnvCredentialProvider, RequestSigner, SharedConfig};
use reqsign_core::{Context, FileRead, ProvideCredential, Signer};

use super::machine::{INSTANCE_ENDPOINT, Renewable, context, read_text};
use crate::system::process::Environment;

/// The keys with which a profile says where its credentials come from.
const SOURCE_KEYS: [&str; 5] = ["aws_access_key_id", "credential_process", "role_arn", "sso_session", "sso_start_url"];
/// The usual keys of a profile that has no credentials of its own.
const SETTING_KEYS: [&str; 3] = ["endpoint_url", "output", "region"];

pub(crate) fn credentials(service: &str, region: &str, env: &Environment) -> Renewable<Credential> {
    let sources = DefaultCredentialProvider::builder();
    // Left to itself, the library would probe for an instance's metadata.
    let sources = if env.get(INSTANCE_ENDPOINT).is_some() { sources } else { sources.no_imds() };
    Renewable::new(Signer::new(context(env), Sources(sources.build()), RequestSigner::new(service, region)), env)
}

/// The library's search, which by itself would go on from a mistyped profile to the machine's role.
#[derive(Debug)]
struct Sources(DefaultCredentialProvider);

impl ProvideCredential for Sources {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> reqsign_core::Result<Option<Credential>> {
        if SharedConfig::new().load(context).await.is_ok_and(|profile| is_missing(&profile)) {
            // A key in the variables comes before any profile.
            return EnvCredentialProvider::new().provide_credential(context).await;
        }
        self.0.provide_credential(context).await
    }
}

/// Whether `AWS_PROFILE` names a profile that the files lack. The library loads such a one as empty, and lists no keys.
fn is_missing(profile: &reqsign_aws_v4::Profile) -> bool {
    profile.name() != "default" && SOURCE_KEYS.iter().chain(&SETTING_KEYS).all(|key| profile.get(key).is_none())
}

/// The variable that names a server with the machine's own credentials.
fn endpoint_variable(env: &Environment) -> Option<&'static str> {
    let names = ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", INSTANCE_ENDPOINT];
    names.into_iter().find(|name| env.get(name).is_some())
}

/// Whether anything says where credentials could come from.
#[cfg(feature = "buckets")]
pub(crate) fn has_source(env: &Environment, profile: &Profile) -> bool {
    let has_key = env.get("AWS_ACCESS_KEY_ID").and(env.get("AWS_SECRET_ACCESS_KEY")).is_some();
    let has_role = env.get("AWS_WEB_IDENTITY_TOKEN_FILE").or(endpoint_variable(env)).is_some();
    has_key || profile.has_source || (has_role && !profile.is_missing)
}

/// Why there may be no credentials. The library's search does not tell why it failed.
pub(crate) fn likely_lack(env: &Environment) -> String {
    let endpoint = endpoint_variable(env);
    match (env.get("AWS_ACCESS_KEY_ID"), env.get("AWS_SECRET_ACCESS_KEY"), env.get("AWS_PROFILE"), endpoint) {
        (Some(_), None, ..) | (None, Some(_), ..) => "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".to_owned(),
        (.., Some(profile), _) => format!(
            "the profile {profile:?} is not in ~/.aws, or its sign-in fails; `aws configure export-credentials` tells why"
        ),
        (.., Some(variable)) => format!("the endpoint in {variable} gave none; check its address and its role"),
        _ => {
            format!("set AWS_ACCESS_KEY_ID with its secret, AWS_PROFILE, or for an instance's role {INSTANCE_ENDPOINT}")
        }
    }
}

/// What the profile in use says of where to go.
#[derive(Debug, Default)]
pub(crate) struct Profile {
    pub region: Option<String>,
    #[cfg(feature = "buckets")]
    pub endpoint: Option<String>,
    #[cfg(feature = "buckets")]
    has_source: bool,
    #[cfg(feature = "buckets")]
    is_missing: bool,
}

impl Profile {
    /// It waits for the disk.
    pub(crate) fn read(env: &Environment) -> Self {
        let context = context(env).with_file_read(AtOnce);
        let Some(Ok(profile)) = SharedConfig::new().load(&context).now_or_never() else { return Self::default() };
        Self {
            region: profile.region().map(str::to_owned),
            #[cfg(feature = "buckets")]
            endpoint: profile.endpoint_url().map(str::to_owned),
            #[cfg(feature = "buckets")]
            has_source: SOURCE_KEYS.iter().any(|key| profile.get(key).is_some()),
            #[cfg(feature = "buckets")]
            is_missing: is_missing(&profile),
        }
    }
}

/// Reads a file on the calling thread, so that loading a profile needs no runtime.
#[derive(Debug)]
struct AtOnce;

impl FileRead for AtOnce {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        read_text(path.as_ref())
    }
}
