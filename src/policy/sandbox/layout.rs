//! Works out which paths a command in the sandbox can write, and which it cannot even read.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::search::{Glob, GlobSearch};
use crate::policy::permission::{PROTECTED_NAMES, Policy, Rule};
use crate::system::process::{Exposure, Mounts};
use crate::workspace::Workspace;

/// Below the home folder.
#[rustfmt::skip]
const CREDENTIALS: [&str; 24] = [
    ".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".config/gh", ".config/glab-cli", ".password-store",
    ".aws", ".azure", ".config/gcloud", ".kube", ".docker/config.json", ".okta", ".vault-token", ".terraform.d", ".terraformrc",
    ".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".local/share/keyrings",
    ".claude.json", ".config/qport",
];
/// In a folder of git's, these name programs, or lead to a folder that does.
const GIT_CONTROLS: [&str; 6] = ["config", "config.worktree", "hooks", "commondir", "gitdir", "qport"];

/// Paths are absolute, or start at `~/` or at the workspace's root.
#[derive(Debug, Clone, Default)]
pub(crate) struct SandboxSettings {
    pub has_network: bool,
    pub writable: Vec<String>,
    pub read_only: Vec<String>,
    pub hidden: Vec<String>,
    pub unset_variables: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Layout {
    pub settings: SandboxSettings,
    workspace: Workspace,
    store: Vec<PathBuf>,
    read_only: Vec<Glob>,
    hidden: Vec<Glob>,
    read_only_search: Mutex<GlobSearch>,
    hidden_search: Mutex<GlobSearch>,
}

impl Layout {
    /// It is an error if a path cannot be understood.
    pub(super) fn new(settings: SandboxSettings, workspace: &Workspace, store: Vec<PathBuf>) -> crate::Result<Self> {
        let places = |paths: &[String]| -> crate::Result<Vec<_>> {
            // In a rule, an absolute path has two slashes.
            let rule = |path: &String| {
                format!("Read({}{path})", if path.starts_with('/') && !path.starts_with("//") { "/" } else { "" })
                    .parse::<Rule>()
            };
            Ok(paths
                .iter()
                .map(rule)
                .collect::<crate::Result<Vec<_>>>()?
                .iter()
                .flat_map(|rule| rule.places(workspace))
                .collect())
        };
        let read_only = places(&settings.read_only)?;
        let hidden = places(&settings.hidden)?;
        Ok(Self {
            settings,
            workspace: workspace.clone(),
            store,
            read_only,
            hidden,
            read_only_search: Mutex::default(),
            hidden_search: Mutex::default(),
        })
    }

    /// It reads folders, since only what exists can be mounted.
    pub(super) fn mounts(&self, policy: &Policy) -> Mounts {
        let workspace = &self.workspace;
        let read_only = [policy.places_against(&["Edit", "Write"]), self.read_only.clone()].concat();
        let read_only = self.existing(read_only, &self.read_only_search);
        let hidden = [policy.places_against(&["Read"]), self.hidden.clone()].concat();
        let mut hidden = self.existing(hidden, &self.hidden_search);
        hidden.extend(self.credentials());
        hidden.extend(policy.restrictions.blocks_reads_outside.then(|| workspace.resolve(Path::new("~"))));
        let writable = [workspace.boundary().to_owned()]
            .into_iter()
            .chain(workspace.common_dir().map(Path::to_owned))
            .chain(self.added_folders());
        let writable = writable.filter(|path| !read_only.iter().any(|denied| path.starts_with(denied))).collect();
        // Skills bring scripts that commands run.
        let skills = workspace.env.claude_dir().map(|folder| folder.join("skills"));
        let protected = self.protected().into_iter().chain(skills).map(|path| workspace.resolve(&path));
        let is_denied = |path: &PathBuf| {
            hidden.iter().any(|denied| path.starts_with(denied) && denied.starts_with(workspace.boundary()))
        };
        let read_only = read_only.iter().cloned().chain(protected).filter(|path| !is_denied(path)).collect();

        let mut mounts = Mounts::new();
        for (exposure, paths) in
            [(Exposure::Writable, writable), (Exposure::ReadOnly, read_only), (Exposure::Hidden, hidden.clone())]
        {
            let paths: Vec<PathBuf> = paths;
            mounts.extend(
                paths
                    .into_iter()
                    .map(|path| workspace.resolve(&path))
                    .filter(|path| path.exists())
                    .map(|path| (path, exposure)),
            );
        }
        // Below a hidden folder only three things are mounted: what is writable, the skills and the workspace.
        let all = mounts.clone();
        let above = |path: &Path| path.ancestors().skip(1).find_map(|folder| all.get(folder).copied());
        let is_needed = |path: &Path| path.ends_with("skills") || path == workspace.boundary();
        mounts.retain(|path, exposure| {
            above(path) != Some(Exposure::Hidden)
                || *exposure == Exposure::Writable
                || (*exposure == Exposure::ReadOnly && is_needed(path))
        });
        mounts
    }

    /// What the settings make writable besides the workspace.
    fn added_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.settings.writable.iter().map(|path| self.workspace.resolve_from_root(path.trim_end_matches("/**")))
    }

    /// The names that decide what runs later, whether or not they exist.
    pub(super) fn protected(&self) -> Vec<PathBuf> {
        let workspace = &self.workspace;
        let folders: Vec<_> = workspace.settings_folders().map(Path::to_owned).chain(self.added_folders()).collect();
        let mut names: Vec<_> =
            folders.iter().flat_map(|folder| PROTECTED_NAMES.iter().map(|name| folder.join(name))).collect();
        // Git's own folder takes commits, so only parts of it are protected.
        names.retain(|name| Some(name.as_path()) != workspace.common_dir());
        let mut git_folders = Vec::from_iter(workspace.common_dir().map(Path::to_owned));
        while let Some(folder) = git_folders.pop() {
            names.extend(GIT_CONTROLS.map(|name| folder.join(name)));
            // A submodule's name may have slashes, and so its folder may lie deeper.
            let inner = if folder.join("HEAD").exists() {
                vec![folder.join("worktrees"), folder.join("modules")]
            } else {
                vec![folder]
            };
            let entries = inner.iter().flat_map(|folder| entries(folder));
            git_folders.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
        names.extend(self.store.iter().filter(|folder| *folder != workspace.root()).cloned());
        names
    }

    fn credentials(&self) -> Vec<PathBuf> {
        let workspace = &self.workspace;
        let of_qport = workspace.env.get("XDG_CONFIG_HOME").map(|folder| Path::new(folder).join("qport"));
        let paths =
            CREDENTIALS.iter().map(|name| Path::new("~").join(name)).chain(workspace.env.claude_dir()).chain(of_qport);
        paths.map(|path| workspace.resolve(&path)).collect()
    }

    /// The paths that exist at these places.
    fn existing(&self, places: Vec<Glob>, search: &Mutex<GlobSearch>) -> Vec<PathBuf> {
        let (fixed, globs): (Vec<_>, Vec<_>) =
            places.into_iter().partition(|(_, glob)| glob.is_empty() || glob == "**");
        let found = search.lock().unwrap_or_else(PoisonError::into_inner).find(globs, &self.workspace);
        fixed.into_iter().map(|(path, _)| path).chain(found).map(|path| self.workspace.resolve(&path)).collect()
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    folder.read_dir().into_iter().flatten().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::process::Environment;

    #[test]
    fn settings_and_what_would_run_later_are_protected_inside_the_workspace() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        git2::Repository::init(&root).unwrap();
        for name in [".claude", ".git/hooks"] {
            std::fs::create_dir_all(root.join(name)).unwrap();
        }
        let workspace = Workspace::discover(&root, Environment::new(Vec::new())).unwrap();
        let store = root.join(".port_sessions");
        let protected = Layout::new(SandboxSettings::default(), &workspace, vec![store.clone()]).unwrap().protected();
        let is_protected = |path: &Path| protected.iter().any(|folder| path.starts_with(folder));
        for name in [".claude/settings.json", ".git/config", ".git/hooks/pre-commit", ".port_sessions/a.json"] {
            assert!(is_protected(&root.join(name)), "{name} is not in {protected:?}");
        }
        assert!(!is_protected(&root.join("src/main.rs")));
    }
}
