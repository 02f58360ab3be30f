//! Commands and skills from the user's and the project's `.claude` folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::entry::{Action, Entry};
use super::template::Template;
use crate::policy::permission::{Access, Rule};
use crate::system::text::{FrontMatter, one_line};
use crate::workspace::{SettingSource, Workspace, read_text};

const MAX_DEPTH: usize = 8;
const MAX_ENTRIES_WALKED: usize = 10_000;

pub(super) fn entries(workspace: &Workspace, warnings: &mut Vec<String>) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (folder, boundary) in claude_folders(workspace).filter(|_| !workspace.customisation.skips_commands) {
        for (name, path) in commands_in(&folder.join("commands")).chain(skills_in(&folder.join("skills"))) {
            match workspace.guarded.check_link(&path).and_then(|()| read_text(&path, boundary)) {
                Ok(_) if workspace.customisation.disabled_skills.contains(&name) => {}
                Ok(text) => entries.push(entry(&name, &text, path, boundary.is_some(), workspace)),
                Err(error) => warnings.push(format!("{} was not read: {error}", path.display())),
            }
        }
    }
    entries
}

/// The skills and commands that the model may load, by name. Of two with one name, the later counts.
fn offered(workspace: &Workspace) -> BTreeMap<String, Entry> {
    let mut by_name: BTreeMap<_, _> =
        entries(workspace, &mut Vec::new()).into_iter().map(|entry| (entry.name.clone(), entry)).collect();
    by_name.retain(|_, entry| !entry.is_manual);
    by_name
}

pub(crate) fn skill(workspace: &Workspace, name: &str) -> Option<Template> {
    if let Action::Template(template) = offered(workspace).remove(name)?.action { Some(template) } else { None }
}

/// A line for each skill. With many of them the descriptions shrink, so that the list takes a small share of the window.
pub(crate) fn skill_list(workspace: &Workspace, window: u64) -> String {
    const MAX_LIST_BYTES: u64 = 16_000;
    const MAX_DESCRIPTION_BYTES: usize = 1024;
    let skills = offered(workspace);
    let share = (window / 12).min(MAX_LIST_BYTES) as usize / skills.len().max(1);
    let line = |entry: &Entry| {
        format!("\nSkill {}: {}", entry.name, one_line(&entry.keywords, share.min(MAX_DESCRIPTION_BYTES)))
    };
    skills.values().map(line).collect()
}

/// One line for each of the project's commands that runs or allows something, or chooses a model.
pub(crate) fn command_requests(workspace: &Workspace) -> Vec<String> {
    let mut of_project = workspace.clone();
    of_project.sources = Some([SettingSource::Project].into_iter().filter(|source| workspace.reads(*source)).collect());
    let request = |entry: Entry| {
        if let Action::Template(template) = entry.action { trust_request(&template, workspace) } else { None }
    };
    entries(&of_project, &mut Vec::new()).into_iter().filter_map(request).collect()
}

/// Trust records hold this text, so rewording it would withdraw the user's trust.
fn trust_request(template: &Template, workspace: &Workspace) -> Option<String> {
    let name = workspace.name_of(template.path.as_ref()?);
    let commands = template.commands();
    let request = format!("{name}: runs {}, and allows {}", json!(commands), json!(template.allowed));
    match &template.model {
        Some(model) => Some(format!("{request}, with the model {model:?}")),
        None => (!commands.is_empty() || !template.allowed.is_empty()).then_some(request),
    }
}

/// The user's folder and the project's, each with the boundary that its files must lie within.
pub(super) fn claude_folders(workspace: &Workspace) -> impl Iterator<Item = (PathBuf, Option<&Path>)> {
    let of_user =
        workspace.env.claude_dir().map(|folder| (folder, None)).filter(|_| workspace.reads(SettingSource::User));
    let of_project = workspace.settings_folders().map(|folder| (folder.join(".claude"), Some(workspace.boundary())));
    // In the home folder, the project's files are the user's.
    let is_projects =
        |(folder, _): &(PathBuf, _)| workspace.env.claude_dir().is_none_or(|own| workspace.resolve(&own) != *folder);
    of_user
        .into_iter()
        .chain(of_project.filter(move |folder| workspace.reads(SettingSource::Project) && is_projects(folder)))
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

fn entry(name: &str, text: &str, path: PathBuf, is_from_project: bool, workspace: &Workspace) -> Entry {
    let (front, body) = FrontMatter::split(text);
    let first_line = || body.lines().next().unwrap_or_default().trim_start_matches('#').to_owned();
    let description = front.text("description").unwrap_or_else(first_line);
    let keywords = front.text("when_to_use").map_or(description.clone(), |when| format!("{description} {when}"));
    Entry {
        name: name.replace(char::is_whitespace, "-"),
        description: one_line(&description, 200),
        keywords,
        is_manual: workspace.customisation.manual_skills.iter().any(|manual| manual == name)
            || front
                .word("disable-model-invocation")
                .is_some_and(|value| !["false", "no", "off", "0"].contains(&value.to_lowercase().as_str())),
        action: Action::Template(template(&front, body, path, is_from_project, workspace)),
    }
}

/// What restricts a command or skill in a way that qport cannot, if anything does.
fn unenforceable_limit(front: &FrontMatter<'_>) -> Option<String> {
    let hooks = front.text("hooks").unwrap_or_default().to_lowercase();
    if let Some(event) = ["PreToolUse", "PermissionRequest"].iter().find(|event| hooks.contains(&event.to_lowercase()))
    {
        return Some(format!("it has a {event} hook, and qport runs no hook of a command or skill"));
    }
    let is_forked = front.word("context").is_some_and(|context| context.eq_ignore_ascii_case("fork"));
    let agent = front.word("agent").filter(|agent| is_forked && agent != Access::GENERAL_AGENT)?;
    Some(format!("it is to run within the limits of the agent {agent}, and qport cannot run a skill as an agent"))
}

fn template(
    front: &FrontMatter<'_>,
    body: &str,
    path: PathBuf,
    is_from_project: bool,
    workspace: &Workspace,
) -> Template {
    let disallowed = Rule::parse_list(&front.list("disallowed-tools").join(","));
    let mut template = Template {
        body: body.to_owned(),
        path: Some(path),
        model: front.word("model").filter(|model| model != "inherit"),
        argument_names: front
            .list("arguments")
            .iter()
            .flat_map(|names| names.split_whitespace())
            .map(str::to_owned)
            .collect(),
        // A rule that cannot be parsed allows nothing, and the call that it was meant for is then asked about.
        allowed: front.list("allowed-tools").iter().flat_map(|rules| Rule::parse_list(rules)).flatten().collect(),
        fault: disallowed.as_ref().err().map(ToString::to_string).or_else(|| unenforceable_limit(front)),
        disallowed: disallowed.unwrap_or_default(),
        is_trusted: true,
    };
    let is_trusted = |request: String| workspace.customisation.trusted.contains(&request);
    template.is_trusted = !is_from_project || trust_request(&template, workspace).is_none_or(is_trusted);
    template
}
