//! The text of the built-in reports on the workspace.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;

use crate::policy::permission::Policy;
use crate::workspace::{GitError, Workspace};

const LISTED: usize = 20;

pub(crate) fn overview(workspace: &Workspace) -> String {
    let files = workspace.files();
    let folder = |name: &str| {
        let folders = name.rsplit_once('/').map(|(folders, _)| folders);
        Some(folders.map_or_else(
            || name.to_owned(),
            |folders| folders.split('/').take(2).map(|part| format!("{part}/")).collect(),
        ))
    };
    let kind = |name: &str| Some(format!(".{}", Path::new(name).extension()?.display()));
    let contents = tally(&files, folder, 2 * LISTED);
    let kinds = tally(&files, kind, LISTED / 2);
    format!(
        "Root: {}\n{}\nFiles: {}\nContents: {contents}\nKinds: {kinds}",
        workspace.root().display(),
        position(workspace),
        files.len()
    )
}

/// The largest groups of files, each with its size.
fn tally(files: &[String], group: impl Fn(&str) -> Option<String>, limit: usize) -> String {
    let mut counts = BTreeMap::new();
    for group in files.iter().filter_map(|name| group(name)) {
        *counts.entry(group).or_insert(0_usize) += 1;
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut shown: Vec<_> = counts
        .iter()
        .take(limit)
        .map(|(name, count)| if *count > 1 { format!("{name} ({count})") } else { name.clone() })
        .collect();
    shown.extend((counts.len() > limit).then(|| format!("and {} more", counts.len() - limit)));
    if shown.is_empty() { "none".to_owned() } else { shown.join(", ") }
}

/// The branch and the commit, in a sentence.
pub(crate) fn position(workspace: &Workspace) -> String {
    match workspace.checkout().map(|checkout| (checkout.branch, checkout.head)) {
        Some((Some(branch), Some(head))) => format!("On branch {branch} at {head:.10}"),
        Some((Some(branch), None)) => format!("On branch {branch}, with no commits yet"),
        Some((None, Some(head))) => format!("HEAD is detached at {head:.10}"),
        Some((None, None)) => "Not a git repository".to_owned(),
        None => "The repository cannot be read".to_owned(),
    }
}

/// The position, and at most `limit` of the `changes` that [`Workspace::status`] found.
pub(crate) fn status(workspace: &Workspace, changes: &Result<Vec<String>, GitError>, limit: usize) -> String {
    let position = position(workspace);
    match changes {
        Ok(changes) if changes.is_empty() => format!("{position}\nNo uncommitted changes"),
        Ok(changes) if changes.len() <= limit => format!("{position}\n{}", changes.join("\n")),
        Ok(changes) => format!("{position}\n{}\nand {} more", changes[..limit].join("\n"), changes.len() - limit),
        Err(GitError::NoRepository) => position,
        Err(error) => format!("{position}\nThe changes are unknown: {error}"),
    }
}

pub(crate) fn diff(workspace: &Workspace, policy: &Policy) -> String {
    let hidden = policy.hidden_files(None);
    let has_hidden = Cell::new(false);
    let patch = workspace.diff(&|name| {
        let path = workspace.root().join(name);
        let is_hidden = hidden.contains(&path) || !path.starts_with(workspace.boundary());
        has_hidden.set(has_hidden.get() || is_hidden);
        is_hidden
    });
    match patch {
        Ok(patch) if has_hidden.get() => format!("{patch}[Files that you may not read unasked are left out.]"),
        Ok(patch) if patch.is_empty() => "No uncommitted changes in tracked files".to_owned(),
        Ok(patch) => patch.trim_end_matches('\n').to_owned(),
        Err(error) => format!("No diff: {error}"),
    }
}

pub(crate) fn log(workspace: &Workspace) -> String {
    match workspace.log(LISTED) {
        Ok(commits) if commits.is_empty() => "No commits yet".to_owned(),
        Ok(commits) => commits.join("\n"),
        Err(error) => format!("No log: {error}"),
    }
}
