//! Commands and skills of plugins, the user and the project.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::entry::{Action, Entry};
use super::sources::sources;
use super::template::Template;
use crate::policy::permission::{Access, Rule};
use crate::system::text::{FrontMatter, one_line};
use crate::workspace::{Component, SettingSource, Workspace};

pub(super) fn entries(workspace: &Workspace, warnings: &mut Vec<String>) -> Vec<Entry> {
    let mut entries = Vec::new();
    let sources = sources(workspace, &[Component::Commands, Component::Skills]);
    for source in sources.into_iter().filter(|_| !workspace.customisation.skips_commands) {
        match source.read(workspace) {
            Ok(_) if workspace.customisation.disabled_skills.contains(&source.name) => {}
            Ok(text) => entries.push(entry(&source.name, &text, source.path, source.boundary.is_some(), workspace)),
            Err(error) => warnings.push(format!("{} was not read: {error}", source.path.display())),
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
    of_project.customisation.plugins.retain(|plugin| plugin.request.is_some());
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
    let event = ["PreToolUse", "PermissionRequest"].into_iter().find(|event| hooks.contains(&event.to_lowercase()))?;
    Some(format!("it has a {event} hook, and qport runs no hook of a command or skill"))
}

fn template(
    front: &FrontMatter<'_>,
    body: &str,
    path: PathBuf,
    is_from_project: bool,
    workspace: &Workspace,
) -> Template {
    let disallowed = Rule::parse_list(&front.list("disallowed-tools").join(","));
    let is_forked = front.word("context").is_some_and(|context| context.eq_ignore_ascii_case("fork"));
    let mut template = Template {
        agent: is_forked.then(|| front.word("agent").unwrap_or_else(|| Access::GENERAL_AGENT.to_owned())),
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
