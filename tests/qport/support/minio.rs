//! A real MinIO on loopback, with one bucket.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use super::{World, wait_until};

pub(crate) const USER: &str = "qporttest";
pub(crate) const PASSWORD: &str = "qporttestsecret";

pub(crate) struct Minio {
    pub address: String,
    server: Child,
    data: tempfile::TempDir,
}

impl Minio {
    pub(crate) fn start() -> Self {
        let program = std::env::var_os("QPORT_TEST_MINIO").expect("QPORT_TEST_MINIO names the minio program");
        let data = tempfile::tempdir().unwrap();
        // On a single disk, a folder is a bucket.
        std::fs::create_dir_all(data.path().join("data/team")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let quiet = ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off"));
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", data.path())
            .envs(quiet)
            .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)]);
        command.args(["server", "--quiet", "--address", &address]).arg(data.path().join("data"));
        let minio =
            Self { server: command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), address, data };
        wait_until(|| minio.is_ready().unwrap_or(false));
        minio
    }

    /// Where it keeps its objects.
    pub(crate) fn folder(&self) -> &std::path::Path {
        self.data.path()
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address)?, String::new());
        write!(stream, "GET /minio/health/cluster HTTP/1.0\r\nHost: {}\r\n\r\n", self.address)?;
        stream.read_to_string(&mut answer).map(|_| answer.contains(" 200 "))
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

/// The variables for the bucket of the server at `address`.
pub(crate) fn variables(address: &str) -> Vec<(&'static str, String)> {
    let plain =
        [("QPORT_REMOTE", "s3://team/sessions"), ("AWS_ACCESS_KEY_ID", USER), ("AWS_SECRET_ACCESS_KEY", PASSWORD)];
    let endpoint = ("AWS_ENDPOINT_URL", format!("http://{address}"));
    plain.into_iter().map(|(name, value)| (name, value.to_owned())).chain([endpoint]).collect()
}

pub(crate) fn connected(world: World, address: &str) -> World {
    variables(address).iter().fold(world, |world, (name, value)| world.with(name, value))
}
