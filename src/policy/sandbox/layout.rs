//! Works out which paths a command in the sandbox can write, and which it cannot even read.

use std::collections::BTreeSet;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use crate::policy::permission::{PROTECTED_NAMES, PathSet, Policy, Rule};
use crate::system::process::{Exposure, Mounts};
use crate::workspace::Workspace;

/// Outside the workspace, a glob is followed this many folders down.
const MAX_OUTSIDE_DEPTH: usize = 3;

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
    read_only: Vec<(PathBuf, String)>,
    hidden: Vec<(PathBuf, String)>,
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
        Ok(Self { settings, workspace: workspace.clone(), store, read_only, hidden })
    }

    /// It reads folders, since only what exists can be mounted.
    pub(super) fn mounts(&self, policy: &Policy) -> Mounts {
        let workspace = &self.workspace;
        let read_only = self.existing([policy.places_against(&["Edit", "Write"]), self.read_only.clone()].concat());
        let mut hidden = self.existing([policy.places_against(&["Read"]), self.hidden.clone()].concat());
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

    /// The paths that exist at these places. Globs are followed through the workspace, and one level into its ignored folders.
    fn existing(&self, places: Vec<(PathBuf, String)>) -> Vec<PathBuf> {
        let (fixed, globs): (Vec<_>, Vec<_>) =
            places.into_iter().partition(|(_, glob)| glob.is_empty() || glob == "**");
        let mut found: Vec<_> = fixed.into_iter().map(|(path, _)| path).collect();
        let root = self.workspace.root();
        let mut starts: Vec<_> = globs
            .iter()
            .flat_map(|(folder, _)| [Some(folder.clone()), root.starts_with(folder).then(|| root.to_owned())])
            .flatten()
            .collect();
        starts.sort();
        starts.dedup_by(|inner, outer| inner == outer || (inner.starts_with(&*outer) && outer.starts_with(root)));
        let set = PathSet::of(globs);
        for start in starts {
            let mut walk = ignore::WalkBuilder::new(&start);
            walk.hidden(false)
                .ignore(false)
                .require_git(false)
                .same_file_system(true)
                .filter_entry(|entry| entry.file_name() != ".git");
            walk.max_depth((!start.starts_with(root)).then_some(MAX_OUTSIDE_DEPTH - 1));
            let is_open = |entry: &ignore::DirEntry| {
                entry.file_type().is_some_and(|kind| kind.is_dir()) && !set.contains(entry.path())
            };
            let walked: BTreeSet<_> = walk.build().flatten().filter(is_open).map(ignore::DirEntry::into_path).collect();
            // The walk leaves out ignored names, and a secret often has one, or lies in a folder that has.
            for entry in walked.iter().flat_map(|folder| entries(folder)) {
                let path = entry.path();
                if set.contains(&path) {
                    found.push(path);
                } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !walked.contains(&path) {
                    found.extend(entries(&path).map(|entry| entry.path()).filter(|path| set.contains(path)));
                }
            }
        }
        found.iter().map(|path| self.workspace.resolve(path)).collect()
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
