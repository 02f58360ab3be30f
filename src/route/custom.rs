//! Commands and skills from the user's and the project's `.claude` folders.
//!
//! They are only ever text. Front matter grants no permission, and nothing in a body is executed.

use std::path::{Path, PathBuf};

use yaml_rust2::YamlLoader;

use super::entry::{Action, Entry};
use crate::text::one_line;
use crate::workspace::{Workspace, read_text};

const MAX_DEPTH: usize = 8;
const MAX_ENTRIES_WALKED: usize = 10_000;

pub(super) fn entries(workspace: &Workspace, warnings: &mut Vec<String>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (folder, boundary) in claude_folders(workspace) {
        for (name, path) in commands_in(&folder.join("commands")).chain(skills_in(&folder.join("skills"))) {
            match read_text(&path, boundary) {
                Ok(text) => entries.push(entry(&name, &text, path)),
                Err(error) => warnings.push(format!("{} was not read: {error}", path.display())),
            }
        }
    }
    entries
}

/// The user's folder and the project's, each with the boundary that its files must lie within.
fn claude_folders(workspace: &Workspace) -> impl Iterator<Item = (PathBuf, Option<&Path>)> {
    let of_user = workspace.env.claude_dir().map(|folder| (folder, None));
    let of_project = (workspace.root().join(".claude"), Some(workspace.root()));
    of_user.into_iter().chain([of_project]).filter(|_| !workspace.is_bare)
}

/// A subagent from `agents/*.md`.
#[derive(Debug)]
pub(crate) struct AgentDefinition {
    pub name: String,
    pub description: String,
    pub model: Option<String>,
    /// It narrows the tools; it allows nothing.
    pub tools: Option<Vec<String>>,
    pub instructions: String,
}

/// The user's agents, then the project's.
pub(crate) fn agents(workspace: &Workspace) -> Vec<AgentDefinition> {
    let files = claude_folders(workspace)
        .flat_map(|(folder, boundary)| commands_in(&folder.join("agents")).map(move |file| (file, boundary)));
    let agent = |((name, path), boundary): ((String, PathBuf), Option<&Path>)| {
        let text = read_text(&path, boundary).ok()?;
        let (front, body) = split_front_matter(&text);
        let value =
            |key| front_matter_value(front, key).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let names = |list: String| {
            list.split(|c: char| c.is_whitespace() || ",[]\"'".contains(c))
                .filter(|name| name.len() > 1)
                .map(str::to_owned)
                .collect()
        };
        let (name, description) =
            (value("name").unwrap_or(name), one_line(&value("description").unwrap_or_default(), 300));
        Some(AgentDefinition {
            name,
            description,
            model: value("model"),
            tools: value("tools").map(names),
            instructions: body.to_owned(),
        })
    };
    files.filter_map(agent).collect()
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
fn commands_in(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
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

fn entry(name: &str, text: &str, path: PathBuf) -> Entry {
    let (front, body) = split_front_matter(text);
    let first_line = || body.lines().next().unwrap_or_default().trim_start_matches('#').to_owned();
    let keywords = front_matter_value(front, "description").unwrap_or_else(first_line);
    Entry {
        name: name.replace(char::is_whitespace, "-"),
        description: one_line(&keywords, 200),
        keywords,
        action: Action::Template { body: body.to_owned(), path: Some(path) },
    }
}

fn split_front_matter(text: &str) -> (&str, &str) {
    let parts = text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
    parts.map_or(("", text), |(front, body)| (front, body.trim()))
}

/// Parses one key alone, because real files are seldom valid YAML as a whole: `argument-hint: [a] [b]`.
fn front_matter_value(front: &str, key: &str) -> Option<String> {
    let names_key =
        |line: &str| line.split_once(':').is_some_and(|(name, _)| name.trim_end().eq_ignore_ascii_case(key));
    let mut lines = front.lines().skip_while(|line| !names_key(line));
    let (_, first) = lines.next()?.split_once(':')?;
    let more = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let value = [first.trim()].into_iter().chain(more).collect::<Vec<_>>().join("\n");
    // Only a scalar is worth parsing, and a collection's aliases could expand without bound.
    let is_marked_scalar = value.starts_with(['"', '\'', '>', '|']);
    let parsed = is_marked_scalar.then(|| YamlLoader::load_from_str(&value).ok()?.pop()?.into_string()).flatten();
    Some(parsed.unwrap_or(value))
}
