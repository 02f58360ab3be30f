//! Finds out whether git, when it only reads a repository, would run a program that the repository itself names.

use std::path::{Path, PathBuf};

use git2::{ConfigLevel, Repository};

const MAX_SUBMODULE_DEPTH: usize = 4;

/// Keys that name a program, as their section and their last part.
#[rustfmt::skip]
const RUNNING_KEYS: [(&str, &str); 13] = [
    ("core", "fsmonitor"), ("core", "pager"), ("core", "alternaterefscommand"), ("pager", "*"), ("hook", "command"),
    ("diff", "external"), ("diff", "command"), ("diff", "textconv"), ("merge", "driver"), ("gpg", "program"),
    ("filter", "clean"), ("filter", "smudge"), ("filter", "process"),
];
/// These run only in a partial clone, which fetches what it lacks.
#[rustfmt::skip]
const FETCHING_KEYS: [(&str, &str); 7] = [
    ("core", "sshcommand"), ("core", "askpass"), ("core", "gitproxy"), ("credential", "helper"), ("protocol", "allow"),
    ("remote", "uploadpack"), ("remote", "vcs"),
];
const PARTIAL_CLONE_KEYS: [(&str, &str); 3] =
    [("remote", "promisor"), ("remote", "partialclonefilter"), ("extensions", "partialclone")];

/// A repository whose own configuration and hooks run nothing when it is read.
pub(crate) struct Inert {
    repository: Repository,
    root: PathBuf,
}

impl Inert {
    /// The top of its work tree.
    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The files in the index, and those that the index or the last commit has removed. `None` if git cannot say.
    pub(crate) fn recent_files(&self) -> Option<Vec<PathBuf>> {
        let index = self.repository.index().ok()?;
        let mut names: Vec<_> = index.iter().map(|entry| entry.path).collect();
        let head = self.repository.head().and_then(|head| head.peel_to_commit()).ok();
        for commit in head.iter().flat_map(|head| head.parents().chain([head.clone()])) {
            let diff = self.repository.diff_tree_to_index(Some(&commit.tree().ok()?), Some(&index), None).ok()?;
            names.extend(diff.deltas().filter_map(|delta| Some(delta.old_file().path_bytes()?.to_owned())));
        }
        Some(names.iter().map(|name| self.root.join(&*String::from_utf8_lossy(name))).collect())
    }

    pub(crate) fn names_object(&self, text: &str) -> bool {
        self.repository.revparse(text).is_ok()
    }

    /// Whether it names a commit, or a range of them.
    pub(crate) fn names_commits(&self, text: &str) -> bool {
        self.repository
            .revparse(text)
            .is_ok_and(|named| named.from().into_iter().chain(named.to()).all(|end| end.peel_to_commit().is_ok()))
    }
}

/// The repository that git finds from `folder`, if it is known to be inert.
pub(crate) fn inert_repository(folder: &Path) -> Option<Inert> {
    // A checkout cannot hold a `.git`, but it can hold a bare repository, with any configuration.
    let folder = folder.canonicalize().ok()?;
    let top = folder.ancestors().find(|folder| folder.join(".git").exists() || folder.join("HEAD").exists())?;
    let repository = Repository::open(top.join(".git")).ok()?;
    let root = repository.workdir()?.canonicalize().ok()?;
    is_inert(&repository, MAX_SUBMODULE_DEPTH)?.then_some(Inert { repository, root })
}

fn is_inert(repository: &Repository, depth_left: usize) -> Option<bool> {
    let config = repository.config().ok()?;
    let mut keys = Vec::new();
    let take = |entry: &git2::ConfigEntry<'_>| {
        let is_own = matches!(entry.level(), ConfigLevel::Local | ConfigLevel::Worktree);
        let is_switch = !entry.has_value() || [&b"true"[..], b"false"].contains(&entry.value_bytes());
        let key = String::from_utf8_lossy(entry.name_bytes()).to_lowercase();
        let is_harmless = is_switch && (key == "core.fsmonitor" || key.starts_with("pager."));
        keys.extend((is_own && !is_harmless).then_some(key));
    };
    config.entries(None).ok()?.for_each(take).ok()?;
    let has_any = |wanted: &[(&str, &str)]| {
        let is_wanted = |key: &String, (section, last): &(&str, &str)| {
            key.split('.').next() == Some(section) && (*last == "*" || key.rsplit('.').next() == Some(last))
        };
        keys.iter().any(|key| wanted.iter().any(|wanted| is_wanted(key, wanted)))
    };
    // libgit2 does not follow every condition of an include. That of `gitdir` it does.
    let has_unread_include =
        keys.iter().any(|key| key.starts_with("includeif.") && !key.starts_with("includeif.gitdir"));
    let hooks = config.get_path("core.hooksPath").map_or(repository.commondir().join("hooks"), |path| {
        repository.workdir().unwrap_or(repository.path()).join(path)
    });
    if has_any(&RUNNING_KEYS)
        || has_unread_include
        || (has_any(&PARTIAL_CLONE_KEYS) && has_any(&FETCHING_KEYS))
        || hooks.join("post-index-change").exists()
    {
        return Some(false);
    }
    // Git runs itself in each submodule that is checked out.
    const GITLINK_MODE: u32 = 0o160000;
    for entry in repository.index().ok()?.iter().filter(|entry| entry.mode == GITLINK_MODE) {
        let folder = repository.workdir()?.join(std::str::from_utf8(&entry.path).ok()?).join(".git");
        if folder.exists() && !is_inert(&Repository::open(folder).ok()?, depth_left.checked_sub(1)?)? {
            return Some(false);
        }
    }
    Some(true)
}
