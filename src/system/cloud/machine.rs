//! What reqsign may use to find credentials: the caller's variables, files, programs, and servers.
//! A metadata address is asked only if a variable names it.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::{CommandExecute, CommandOutput, Context, Env, FileRead, HttpSend, Signer, SigningCredential};
use reqwest::Url;

use super::crypto::AwsLc;
use crate::Error;
use crate::system::blocking::unblock;
use crate::system::disk;
use crate::system::http::AddressScope;
use crate::system::process::{Environment, Launch};
use crate::system::text::{Redaction, decode, one_line};

pub(super) const INSTANCE_ENDPOINT: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
pub(crate) const GOOGLE_ENDPOINT: &str = "GCE_METADATA_HOST";
/// ECS sets only a path, which AWS defines as one on this host.
const ECS_HOST: &str = "http://169.254.170.2";
const MAX_FILE_BYTES: u64 = 16 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Such a program may wait for the user to sign in.
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(120);

/// A signer fetches credentials again before they expire. This can also make it do so earlier.
#[derive(Debug)]
pub(crate) struct Renewable<C: SigningCredential>(Mutex<Signer<C>>, Environment);

impl<C: SigningCredential> Renewable<C> {
    pub(crate) fn new(signer: Signer<C>, env: &Environment) -> Self {
        Self(Mutex::new(signer), env.clone())
    }

    pub(crate) fn signer(&self) -> Signer<C> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn forget(&self) {
        let fresh = self.signer().with_context(context(&self.1));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = fresh;
    }
}

pub(crate) fn context(env: &Environment) -> Context {
    let machine = Machine(env.clone());
    let context = Context::new().with_env(machine.clone()).with_file_read(machine.clone());
    context.with_http_send(machine.clone()).with_command_execute(machine).with_crypto(AwsLc)
}

pub(crate) fn failure(what: &str, error: &reqsign_core::Error) -> Error {
    let innermost = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
    let cause = innermost.map(ToString::to_string).unwrap_or_default();
    let message = format!("{what} ({})", one_line(&Redaction::new(true).apply(&cause), 400));
    if error.is_retryable() { Error::backend(message) } else { Error::unauthorized(message) }
}

pub(crate) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    disk::read_regular(path, MAX_FILE_BYTES)
}

/// A byte order mark would hide the first profile.
pub(super) fn read_text(path: &Path) -> reqsign_core::Result<Vec<u8>> {
    Ok(decode(&read_file(path).map_err(unexpected)?).into_owned().into_bytes())
}

/// Whether the variables name this server as the one with the machine's own credentials.
fn is_named_endpoint(url: &Url, env: &Environment) -> bool {
    let named = [
        env.get("AWS_CONTAINER_CREDENTIALS_FULL_URI").map(str::to_owned),
        env.get("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|_| ECS_HOST.to_owned()),
        env.get(INSTANCE_ENDPOINT).map(str::to_owned),
        env.get(GOOGLE_ENDPOINT).map(|host| format!("http://{host}")),
    ];
    named.iter().flatten().any(|named| Url::parse(named).is_ok_and(|named| named.origin() == url.origin()))
}

/// A file of credentials can name any address to fetch a token from.
fn is_metadata_address(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        // No token service has such an address, and more clouds use them than qport knows.
        Ok(IpAddr::V6(address)) if address.is_unique_local() => true,
        Ok(address) => AddressScope::of(address) == AddressScope::Metadata,
        Err(_) => ["metadata", "metadata.google.internal", "metadata.goog", "instance-data"].contains(&host),
    }
}

fn unexpected(error: impl std::error::Error + Send + Sync + 'static) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(error.to_string()).with_source(error)
}

#[derive(Debug, Clone)]
struct Machine(Environment);

impl Env for Machine {
    fn var(&self, name: &str) -> Option<String> {
        self.0.get(name).map(str::to_owned)
    }

    fn vars(&self) -> HashMap<String, String> {
        self.0.names().filter_map(|name| Some((name.to_owned(), self.var(name)?))).collect()
    }

    fn home_dir(&self) -> Option<PathBuf> {
        self.0.get("HOME").map(PathBuf::from)
    }
}

impl FileRead for Machine {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        let path = PathBuf::from(path);
        unblock(move || read_text(&path)).await
    }
}

impl HttpSend for Machine {
    async fn http_send(&self, request: http::Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        let request = reqwest::Request::try_from(request).map_err(unexpected)?;
        let is_named = is_named_endpoint(request.url(), &self.0);
        if is_metadata_address(request.url()) && !is_named {
            return Err(reqsign_core::Error::config_invalid(
                "the credentials name a metadata address that no variable does",
            ));
        }
        let client =
            crate::system::http::client_for(request.url(), &self.0).map_err(unexpected)?.timeout(REQUEST_TIMEOUT);
        // A proxy would see the credentials, and reach another machine's.
        let client = if is_named { client.no_proxy() } else { client };
        let sent = async { client.build()?.execute(request).await };
        let answer = sent.await.map_err(|error| unexpected(error.without_url()).set_retryable(true))?;
        let mut response = http::Response::new(Bytes::new());
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        *response.body_mut() = answer.bytes().await.map_err(unexpected)?;
        Ok(response)
    }
}

impl CommandExecute for Machine {
    async fn command_execute(&self, program: &str, args: &[&str]) -> reqsign_core::Result<CommandOutput> {
        // It does not start in the checkout, which could otherwise supply the program.
        let mut launch = Launch::new(program, &self.0, Path::new("/"));
        launch.args(args);
        let output = launch.output(b"", PROGRAM_TIMEOUT).await.map_err(unexpected)?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_metadata_address_is_known_in_every_spelling() {
        let is_one = |host: &str| super::is_metadata_address(&format!("http://{host}/token").parse().unwrap());
        for host in [
            "169.254.169.254",
            "169.254.170.2:80",
            "0xa9fea9fe",
            "[fd00:ec2::254]",
            "[::ffff:169.254.169.254]",
            "Metadata.Google.Internal.",
        ] {
            assert!(is_one(host), "{host}");
        }
        assert!(!is_one("oauth2.googleapis.com") && !is_one("127.0.0.1"));
    }

    #[test]
    fn a_variable_opens_only_the_address_that_it_names() {
        let env = super::Environment::default().with([("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI".into(), "/v2".into())]);
        let is_named = |host: &str| super::is_named_endpoint(&format!("http://{host}/v2").parse().unwrap(), &env);
        assert!(is_named("169.254.170.2") && !is_named("169.254.169.254") && !is_named("169.254.170.2:81"));
    }
}
