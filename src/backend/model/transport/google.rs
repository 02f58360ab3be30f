//! Gets tokens for the account in a file of Google's: a service account, a user, or an external one.
//! Without a file, it is the machine's own account, if a variable names the server for that.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use reqsign_core::Signer;
use reqsign_google::{
    AuthorizedUserCredentialProvider, Credential, RequestSigner, ServiceAccountTokenCredentialProvider,
    StaticCredentialProvider, VmMetadataCredentialProvider,
};
use reqwest::Request;
use reqwest::header::AUTHORIZATION;
use serde::Deserialize;

use super::endpoint::{Credentials, secret};
use crate::error::Input;
use crate::system::cloud::{GOOGLE_ENDPOINT, Renewable, context, failure, read_file};
use crate::system::process::Environment;
use crate::system::text::decode;
use crate::{Error, Result};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const REMEDY: &str = "set GOOGLE_APPLICATION_CREDENTIALS, run `gcloud auth application-default login`, or for the machine's own account set GCE_METADATA_HOST";

#[derive(Debug)]
pub(super) struct Account {
    pub source: String,
    pub project: Option<String>,
    tokens: Renewable<Credential>,
}

#[derive(Deserialize)]
struct AccountFile {
    #[serde(rename = "type")]
    kind: String,
    token_uri: Option<String>,
    project_id: Option<String>,
    quota_project_id: Option<String>,
}

impl Account {
    pub(super) fn find(env: &Environment) -> Result<Self> {
        let gcloud = env
            .get("CLOUDSDK_CONFIG")
            .map(PathBuf::from)
            .or_else(|| Some(Path::new(env.get("HOME")?).join(".config/gcloud")));
        let named = env.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
        let of_gcloud = gcloud.map(|folder| folder.join("application_default_credentials.json"));
        if named.is_none() && env.get(GOOGLE_ENDPOINT).is_some() && of_gcloud.as_ref().is_none_or(|path| !path.exists())
        {
            let tokens = VmMetadataCredentialProvider::new().with_scope(SCOPE);
            let signer = Signer::new(context(env), tokens, RequestSigner::new("aiplatform"));
            return Ok(Self { source: GOOGLE_ENDPOINT.to_owned(), project: None, tokens: Renewable::new(signer, env) });
        }
        let path = named.or(of_gcloud);
        let path =
            path.ok_or_else(|| Error::invalid(Input::Setting, format!("Vertex has no credentials; {REMEDY}")))?;
        Self::read(&path, env).map_err(|cause| {
            Error::invalid(Input::Setting, format!("Vertex cannot use {}: {cause}; {REMEDY}", path.display()))
        })
    }

    fn read(path: &Path, env: &Environment) -> Result<Self, Box<dyn std::error::Error>> {
        let text = decode(&read_file(path)?).into_owned();
        let AccountFile { kind, token_uri, project_id, quota_project_id } = serde_json::from_str(&text)?;
        let context = context(env);
        let requests = RequestSigner::new("aiplatform");
        let token_url = token_uri.as_deref().unwrap_or(TOKEN_URL);
        let signer = match kind.as_str() {
            "service_account" => {
                let tokens = ServiceAccountTokenCredentialProvider::new(serde_json::from_str(&text)?);
                Signer::new(context, tokens.with_scope(SCOPE).with_token_uri(token_url)?, requests)
            }
            "authorized_user" => Signer::new(
                context,
                AuthorizedUserCredentialProvider::new(serde_json::from_str(&text)?).with_token_uri(token_url)?,
                requests,
            ),
            _ => Signer::new(context, StaticCredentialProvider::new(text).with_scope(SCOPE), requests),
        };
        Ok(Self {
            source: path.display().to_string(),
            project: project_id.or(quota_project_id),
            tokens: Renewable::new(signer, env),
        })
    }
}

#[async_trait]
impl Credentials for Account {
    async fn authorise(&self, request: &mut Request) -> Result<()> {
        let what = format!(
            "Google gave no token for {}; renew its key, or run `gcloud auth application-default login`",
            self.source
        );
        let credential = self.tokens.signer().credential_for(None).await.map_err(|error| failure(&what, &error))?;
        let token = credential.token.ok_or(Error::unauthorized(what))?.access_token;
        request.headers_mut().insert(AUTHORIZATION, secret("Google's token", &format!("Bearer {token}"))?);
        Ok(())
    }

    async fn forget(&self) {
        self.tokens.forget();
    }
}
