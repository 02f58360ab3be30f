//! Tells one project's sessions from another's on a remote that several share, and names who writes.

use serde::{Deserialize, Serialize};

use super::address::without_user;
use crate::record::store::Store;
use crate::session::Digest;
use crate::workspace::Workspace;

const ROOT_COMMIT_CACHE: &str = "root-commit.json";

/// What two checkouts of a project have in common. A shallow clone lacks the root commit, and a fork has another origin.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Project {
    pub name: String,
    root_commit: Option<String>,
    /// A digest, since the address may be private.
    origin: Option<Digest>,
    commit: Option<String>,
}

impl Project {
    pub(super) fn of(workspace: &Workspace, store: &Store) -> Self {
        let name = workspace.main_root().file_name().unwrap_or_default().display().to_string();
        let Ok(repository) = git2::Repository::open(workspace.root()) else { return Self { name, ..Self::default() } };
        let head = repository.head().and_then(|head| head.peel_to_commit()).ok();
        let find_root = || {
            let commits = std::iter::successors(head.clone().filter(|_| !repository.is_shallow()), |commit| {
                commit.parent(0).ok()
            });
            let root = commits.last()?.id().to_string();
            store.write_cached(ROOT_COMMIT_CACHE, &root);
            Some(root)
        };
        let url = repository.config().and_then(|config| config.get_string("remote.origin.url")).ok();
        Self {
            name,
            root_commit: store.read_cached(ROOT_COMMIT_CACHE).or_else(find_root),
            origin: url.map(|url| Digest::of(place_of(&url).as_bytes())),
            commit: head.map(|head| head.id().to_string()),
        }
    }

    /// Whether `other` is this project, which lies in `workspace`. One of which git knows nothing may be any.
    pub(super) fn includes(&self, other: &Self, workspace: &Workspace) -> bool {
        let is_unknown = |project: &Self| project.commit.is_none() && project.origin.is_none();
        is_unknown(self)
            || is_unknown(other)
            || (self.root_commit.is_some() && self.root_commit == other.root_commit)
            || (self.origin.is_some() && self.origin == other.origin)
            || other.commit.as_ref().is_some_and(|commit| workspace.has_commit(commit))
    }
}

/// A repository's host and path, which are the same over SSH and HTTPS.
fn place_of(url: &str) -> String {
    let url = without_user(url).to_lowercase();
    let place = url.split_once("://").or_else(|| url.split_once('@')).map_or(url.as_str(), |(_, place)| place);
    place.replace(':', "/").trim_end_matches('/').trim_end_matches(".git").to_owned()
}

/// Whether the checkout fetches its code from `url`, or pushes it there.
pub(super) fn is_remote_of(workspace: &Workspace, store: &Store, url: &str) -> bool {
    let place = |url: &str| {
        let folder = workspace.root().join(url.strip_prefix("file://").unwrap_or(url)).canonicalize();
        let mut parsed = url.parse::<reqwest::Url>().ok().filter(reqwest::Url::has_host);
        // SSH and HTTPS have ports of their own.
        let portless = parsed.as_mut().and_then(|url| url.set_port(None).ok().map(|()| url.to_string()));
        let spelling = folder.ok().map(|folder| folder.display().to_string()).or(portless);
        place_of(spelling.as_deref().unwrap_or(url)).trim_end_matches('/').to_owned()
    };
    // The store may be another checkout's.
    let folders = [workspace.root()].into_iter().chain(store.directory().parent());
    let repositories = folders.filter_map(|folder| git2::Repository::discover(folder).ok());
    repositories.flat_map(|repository| urls_of(&repository)).any(|own| place(&own) == place(url))
}

fn urls_of(repository: &git2::Repository) -> Vec<String> {
    let Ok(names) = repository.remotes() else { return Vec::new() };
    let remotes = names.iter_bytes().filter_map(|name| repository.find_remote(str::from_utf8(name).ok()?).ok());
    let text = |url: &[u8]| String::from_utf8_lossy(url).into_owned();
    remotes
        .flat_map(|remote| [Some(remote.url_bytes()), remote.pushurl_bytes()].map(|url| url.map(text)))
        .flatten()
        .collect()
}

/// The user and the machine, as that machine names them.
pub(super) fn author(workspace: &Workspace) -> String {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    match workspace.env.get("USER").or_else(|| workspace.env.get("LOGNAME")) {
        Some(user) => format!("{user}@{host}"),
        None => host,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_remote_of_the_checkout_is_known_in_every_spelling() {
        let folder = tempfile::tempdir().unwrap();
        let repository = git2::Repository::init(folder.path()).unwrap();
        repository.remote("up", "git@example.com:Team/app.git").unwrap();
        repository.remote_set_pushurl("up", Some("https://mirror.example/app")).unwrap();
        let (workspace, store) = crate::Config::new(folder.path()).locate().unwrap();
        for url in
            ["ssh://git@example.com:2222/team/app", "https://x@example.com/team/app.git/", "git@mirror.example:app"]
        {
            assert!(super::is_remote_of(&workspace, &store, url), "{url}");
        }
        assert!(!super::is_remote_of(&workspace, &store, "git@example.com:team/app-sessions.git"));
    }

    #[test]
    fn an_origin_is_the_same_in_every_spelling() {
        for url in
            ["git@example.com:Team/app.git", "ssh://git@example.com/team/app", "https://x:token@example.com/team/app/"]
        {
            assert_eq!(super::place_of(url), "example.com/team/app");
        }
    }
}
