//! Puts one command into the sandbox, and looks at what came of it.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::layout::{Layout, SandboxSettings};
use crate::policy::permission::Policy;
use crate::system::process::{Bubblewrap, CREDENTIALS, Exposure, Mounts};
use crate::workspace::Workspace;
use crate::{Error, Result};

/// Those of other services than the model.
#[rustfmt::skip]
const CREDENTIAL_VARIABLES: [&str; 16] = [
    "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_CLIENT_SECRET", "GOOGLE_APPLICATION_CREDENTIALS",
    "GH_TOKEN", "GITHUB_TOKEN", "GITLAB_TOKEN", "CI_JOB_TOKEN", "NPM_TOKEN", "NODE_AUTH_TOKEN", "CARGO_REGISTRY_TOKEN",
    "HF_TOKEN", "VAULT_TOKEN", "OPENAI_API_KEY", "SSH_AUTH_SOCK",
];
/// What programs print when a mount or a missing network stops them, in lower case.
const WRITE_SIGNS: [&str; 2] = ["read-only file system", "erofs"];
#[rustfmt::skip]
const NETWORK_SIGNS: [&str; 9] = [
    "network is unreachable", "could not resolve", "couldn't resolve", "name resolution", "getaddrinfo", "connection refused",
    "econnrefused", "couldn't connect", "could not connect",
];

#[derive(Debug)]
pub(crate) struct Sandbox {
    bubblewrap: Bubblewrap,
    layout: Layout,
}

/// The sandbox as it is set up for one command.
pub(crate) struct Confined {
    /// What goes before the command's words.
    pub wrapper: Vec<OsString>,
    pub has_network: bool,
    hidden: Vec<PathBuf>,
    /// The protected names with their inodes. A mount cannot guard a name that is absent, or a link.
    protected: Vec<(Option<u64>, PathBuf)>,
}

impl Sandbox {
    /// It is an error if this machine cannot confine a command.
    /// `store` are the folders of the sessions, which commands must not change.
    pub(crate) fn new(mut settings: SandboxSettings, workspace: &Workspace, store: Vec<PathBuf>) -> Result<Self> {
        settings.unset_variables.extend(CREDENTIALS.into_iter().chain(CREDENTIAL_VARIABLES).map(str::to_owned));
        let layout = Layout::new(settings, workspace, store)?;
        let bubblewrap = Bubblewrap::new(&workspace.env)
            .map_err(|cause| Error::forbidden(format!("a sandbox is asked for, but {cause}")))?;
        Ok(Self { bubblewrap, layout })
    }

    pub(crate) fn settings(&self) -> &SandboxSettings {
        &self.layout.settings
    }

    /// The paths that are read-only, and those that are hidden, for another program's sandbox.
    pub(crate) fn guarded_paths(&self, policy: &Policy) -> [Vec<PathBuf>; 2] {
        let mounts = self.layout.mounts(policy);
        [Exposure::ReadOnly, Exposure::Hidden].map(|exposure| paths_with(exposure, &mounts))
    }

    pub(crate) fn confine(&self, policy: &Policy) -> std::io::Result<Confined> {
        let mounts = self.layout.mounts(policy);
        let settings = self.settings();
        let with_inode = |name: PathBuf| (inode(&name), name);
        Ok(Confined {
            hidden: paths_with(Exposure::Hidden, &mounts),
            protected: self.layout.protected().into_iter().map(with_inode).collect(),
            has_network: settings.has_network,
            wrapper: self.bubblewrap.command(mounts, settings.has_network, &settings.unset_variables)?,
        })
    }
}

fn paths_with(wanted: Exposure, mounts: &Mounts) -> Vec<PathBuf> {
    mounts.iter().filter(|(_, exposure)| **exposure == wanted).map(|(path, _)| path.clone()).collect()
}

fn inode(path: &std::path::Path) -> Option<u64> {
    path.symlink_metadata().ok().map(|metadata| metadata.ino())
}

impl Confined {
    /// If the output looks as if the sandbox has stopped the command: what would let it through.
    pub(crate) fn explain(&self, output: &str) -> Option<String> {
        let text = output.to_lowercase();
        let has_any = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        let names_hidden =
            || self.hidden.iter().filter_map(|path| path.file_name()?.to_str()).any(|name| output.contains(name));
        let causes = [
            (
                has_any(&WRITE_SIGNS),
                "commands can write only to the workspace, to $TMPDIR, and to those paths in the setting sandbox_write that exist already. Settings files and git's hooks and config stay read-only",
            ),
            (
                has_any(&["device or resource busy", "invalid cross-device link"]),
                "settings, git's hooks and config, hidden files and the folders above them cannot be replaced or moved. Only sandbox = false would allow it",
            ),
            (
                !self.has_network && has_any(&NETWORK_SIGNS),
                "the network is off, and so are this machine's own ports. The setting sandbox_network turns it on",
            ),
            (
                has_any(&["permission denied", "no such file"]) && names_hidden(),
                "credentials are hidden, and so is what the setting sandbox_hide or a rule against Read names",
            ),
            (
                text.contains("operation not permitted") && has_any(&["sock", "connect"]),
                "socket files cannot be used. Only sandbox = false would allow it",
            ),
        ];
        let found = causes.into_iter().filter(|(is_likely, _)| *is_likely);
        let sentences: Vec<_> = found.map(|(_, cause)| format!("In the sandbox, {cause}.")).collect();
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }

    /// The protected names that the command has made or replaced.
    pub(crate) fn new_protected_names(&self) -> Vec<&PathBuf> {
        self.protected
            .iter()
            .filter(|(before, name)| inode(name).is_some_and(|now| Some(now) != *before))
            .map(|(_, name)| name)
            .collect()
    }
}
