//! Reads a repository through the `git` program, for the layouts that libgit2 does not know.

use std::io;
use std::path::{Path, PathBuf};

use super::libgit;
use crate::system::process::{Environment, Launch};

/// Reading must run no program of the repository's, and leave its index alone. `git diff` would refresh that, and then run a hook.
const SETTINGS: [&str; 4] =
    ["core.fsmonitor=false", "core.hooksPath=/dev/null", "diff.autoRefreshIndex=false", "core.quotePath=false"];

/// The `git` program, for the repository that `folder` lies in.
pub(super) fn git_in(folder: &Path, env: &Environment) -> Launch {
    let mut git = Launch::new("git", env, folder);
    // Inside a git hook these point at the hook's repository, which need not be this one.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git
}

pub(super) struct GitProgram {
    root: PathBuf,
    env: Environment,
}

impl GitProgram {
    pub(super) fn new(root: &Path, env: &Environment) -> Self {
        Self { root: root.to_owned(), env: env.clone() }
    }

    fn run(&self, args: &[&str]) -> io::Result<String> {
        let mut git = git_in(&self.root, &self.env);
        git.arg("--no-optional-locks").args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        let output = git.output_blocking()?;
        // Queries exit with 1, and say nothing, to mean "none".
        if output.status.success() || (output.status.code() == Some(1) && output.stderr.is_empty()) {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        } else {
            Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
        }
    }

    /// The keys with which the repository's own configuration defines filters.
    fn filter_keys(&self) -> io::Result<Vec<String>> {
        let names = self.run(&["config", "--show-scope", "--name-only", "--get-regexp", r"^filter\."])?;
        let local =
            names.lines().filter_map(|line| line.strip_prefix("local\t").or_else(|| line.strip_prefix("worktree\t")));
        Ok(local.map(str::to_owned).collect())
    }

    /// The files among `modified` that may only have been touched. Without running their filter, git cannot tell.
    fn only_touched<'n>(&self, filter_keys: &[String], modified: &[&'n str]) -> Vec<&'n str> {
        let filters: Vec<_> =
            filter_keys.iter().filter_map(|key| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0)).collect();
        let found = (!filters.is_empty()).then(|| libgit::filtered_and_same_size(&self.root, &filters, modified));
        found.flatten().unwrap_or_default()
    }

    /// Runs a command that reads work-tree files, without the filter programs that the
    /// repository's own configuration names: a checkout cannot choose a binary.
    fn run_unfiltered(&self, filter_keys: &[String], command: &str, args: &[&str]) -> io::Result<String> {
        let overrides: Vec<_> = filter_keys.iter().map(|name| format!("{name}=")).collect();
        if overrides.iter().any(|setting| setting.matches('=').count() > 1) {
            return Err(io::Error::other("a filter's name contains `=`"));
        }
        let settings = overrides.iter().flat_map(|setting| ["-c", setting]);
        self.run(
            &settings
                .chain([command, "--ignore-submodules=dirty", "--no-renames"])
                .chain(args.iter().copied())
                .collect::<Vec<_>>(),
        )
    }

    fn line(&self, args: &[&str]) -> io::Result<Option<String>> {
        Ok(self.run(args)?.lines().next().map(str::to_owned))
    }

    fn head(&self) -> io::Result<Option<String>> {
        self.line(&["rev-parse", "--quiet", "--verify", "HEAD"])
    }

    pub(super) fn git_dirs(&self) -> io::Result<(PathBuf, PathBuf)> {
        let dir = |flag| self.root.join(self.line(&["rev-parse", flag])?.unwrap_or_default()).canonicalize();
        Ok((dir("--git-dir")?, dir("--git-common-dir")?))
    }

    pub(super) fn branch_and_head(&self) -> io::Result<(Option<String>, Option<String>)> {
        Ok((self.line(&["branch", "--show-current"])?, self.head()?))
    }

    pub(super) fn tracked_files(&self) -> io::Result<Vec<String>> {
        Ok(self.run(&["ls-files", "-z"])?.split_terminator('\0').map(str::to_owned).collect())
    }

    pub(super) fn staged_since(&self, commit: &str) -> io::Result<Vec<String>> {
        let names = self.run(&["diff-index", "--cached", "--name-only", "-z", commit, "--"])?;
        Ok(names.split_terminator('\0').map(str::to_owned).collect())
    }

    pub(super) fn has_commit(&self, id: &str) -> io::Result<bool> {
        Ok(self.line(&["rev-parse", "--quiet", "--verify", &format!("{id}^{{commit}}")])?.is_some())
    }

    pub(super) fn status(&self) -> io::Result<Vec<String>> {
        let filter_keys = self.filter_keys()?;
        let listing = self.run_unfiltered(&filter_keys, "status", &["--porcelain", "-z"])?;
        let modified: Vec<_> = listing.split_terminator('\0').filter_map(|line| line.strip_prefix(" M ")).collect();
        let touched = self.only_touched(&filter_keys, &modified);
        let changed = listing
            .split_terminator('\0')
            .filter(|line| line.strip_prefix(" M ").is_none_or(|name| !touched.contains(&name)));
        let notice =
            format!("(not compared, since that takes a filter of the repository's own: {} touched)", touched.len());
        Ok(changed.map(str::to_owned).chain((!touched.is_empty()).then_some(notice)).collect())
    }

    pub(super) fn diff(&self, is_left_out: &dyn Fn(&str) -> bool) -> io::Result<String> {
        let base = if self.head()?.is_some() { "HEAD" } else { "--cached" };
        let filter_keys = self.filter_keys()?;
        let names = self.run_unfiltered(&filter_keys, "diff", &[base, "--name-only", "-z"])?;
        let touched = self.only_touched(&filter_keys, &names.split_terminator('\0').collect::<Vec<_>>());
        let excluded: Vec<_> = names
            .split_terminator('\0')
            .filter(|name| is_left_out(name) || touched.contains(name))
            .map(|name| format!(":(exclude,literal){name}"))
            .collect();
        let args = [base, "--no-ext-diff", "--no-textconv", "--no-color", "--", "."]
            .into_iter()
            .chain(excluded.iter().map(String::as_str));
        self.run_unfiltered(&filter_keys, "diff", &args.collect::<Vec<_>>())
    }

    pub(super) fn log(&self, count: usize) -> io::Result<Vec<String>> {
        if self.head()?.is_none() {
            return Ok(Vec::new());
        }
        let log =
            self.run(&["log", "--first-parent", "--no-show-signature", "--format=%h %s", &format!("-{count}")])?;
        Ok(log.lines().map(str::to_owned).collect())
    }
}
