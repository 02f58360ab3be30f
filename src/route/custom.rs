//! Commands and skills from the user's and the project's `.claude` folders.
//!
//! They are only ever text. Front matter grants no permission, and nothing in a body is executed.

use std::path::{Path, PathBuf};

use super::entry::{Action, Entry};
use super::front_matter::FrontMatter;
use crate::text::one_line;
use crate::workspace::{Workspace, read_text};

const MAX_DEPTH: usize = 8;
const MAX_ENTRIES_WALKED: usize = 10_000;

pub(super) fn entries(workspace: &Workspace, warnings: &mut Vec<String>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (folder, boundary) in claude_folders(workspace).filter(|_| !workspace.customisation.skips_commands) {
        for (name, path) in commands_in(&folder.join("commands")).chain(skills_in(&folder.join("skills"))) {
            match read_text(&path, boundary) {
                Ok(_) if workspace.customisation.disabled_skills.contains(&name) => {}
                Ok(text) => entries.push(entry(&name, &text, path, workspace)),
                Err(error) => warnings.push(format!("{} was not read: {error}", path.display())),
            }
        }
    }
    entries
}

/// The user's folder and the project's, each with the boundary that its files must lie within.
pub(super) fn claude_folders(workspace: &Workspace) -> impl Iterator<Item = (PathBuf, Option<&Path>)> {
    let of_user = workspace.env.claude_dir().map(|folder| (folder, None));
    let of_project = workspace.settings_folders().map(|folder| (folder.join(".claude"), Some(workspace.root())));
    of_user.into_iter().chain(of_project).filter(|_| !workspace.is_bare)
}

/// The files below `folder`, and their paths from there.
fn files_in(folder: &Path, depth: usize) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
    let walk = folder.is_dir().then(|| {
        ignore::WalkBuilder::new(folder)
            .standard_filters(false)
            .follow_links(true)
            .max_depth(Some(depth))
            .sort_by_file_name(Ord::cmp)
            .build()
    });
    let folder = folder.to_owned();
    let paths = walk.into_iter().flatten().take(MAX_ENTRIES_WALKED).flatten().map(ignore::DirEntry::into_path);
    paths
        .filter(|path| path.is_file())
        .filter_map(move |path| Some((path.strip_prefix(&folder).ok()?.to_owned(), path)))
}

/// `frontend/component.md` is `/frontend:component`.
pub(super) fn commands_in(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    files_in(folder, MAX_DEPTH)
        .filter(|(relative, _)| relative.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")))
        .map(|(relative, path)| (relative.with_extension("").display().to_string().replace('/', ":"), path))
}

/// `deploy/SKILL.md` is `/deploy`.
fn skills_in(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    files_in(folder, 2)
        .filter(|(relative, _)| relative.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md")))
        .filter_map(|(relative, path)| Some((relative.parent()?.file_name()?.display().to_string(), path)))
}

fn entry(name: &str, text: &str, path: PathBuf, workspace: &Workspace) -> Entry {
    let (front, body) = FrontMatter::split(text);
    let first_line = || body.lines().next().unwrap_or_default().trim_start_matches('#').to_owned();
    let keywords = front.text("description").unwrap_or_else(first_line);
    Entry {
        name: name.replace(char::is_whitespace, "-"),
        description: one_line(&keywords, 200),
        keywords,
        is_manual: workspace.customisation.manual_skills.iter().any(|manual| manual == name)
            || front
                .text("disable-model-invocation")
                .is_some_and(|value| !["false", "no", "off", "0"].contains(&value.to_lowercase().as_str())),
        action: Action::Template { body: body.to_owned(), path: Some(path) },
    }
}
