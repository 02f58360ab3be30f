//! Adds the rules that the user has granted to the project's local settings.

use serde_json::{Value, json};

use super::file::File;
use super::guards::Guards;
use super::settings::Config;
use super::{claude, trust};
use crate::error::Input;
use crate::policy::permission::Rule;
use crate::workspace::{SettingSource, Workspace, replace_file};
use crate::{Error, Result};

const LOCAL_SETTINGS: &str = ".claude/settings.local.json";

pub(super) fn allow_rules(config: &Config, rules: &[Rule]) -> Result<bool> {
    let (mut workspace, _) = config.locate()?;
    if workspace.is_session_tree() {
        workspace = Workspace::discover(workspace.main_root(), workspace.env.clone())?;
    }
    workspace.is_bare = false;
    workspace.sources = None;
    let path = workspace.resolve(&workspace.root().join(LOCAL_SETTINGS));
    if !path.starts_with(workspace.root()) {
        return Err(Error::invalid(
            Input::Setting,
            format!("{LOCAL_SETTINGS} leads outside the workspace; add the rule yourself"),
        ));
    }
    let read = || File::read(Some(workspace.root().join(LOCAL_SETTINGS)), &workspace, SettingSource::Local);
    let request_of = |file: Option<&File>| {
        Ok::<_, Error>(
            file.map(|file| claude::settings(file, &mut Guards::default()))
                .transpose()?
                .and_then(|layer| layer.allow_request()),
        )
    };
    let before = read()?;
    let mut trusted = trust::recorded(&workspace);
    let was_trusted = request_of(before.as_ref())?.is_none_or(|request| trusted.contains(&request));

    // The file has just been parsed as settings, so these keys hold what they should.
    let mut settings: Value =
        before.and_then(|file| serde_json::from_str(&file.text).ok()).unwrap_or_else(|| json!({}));
    let allowed = entry(entry(&mut settings, "permissions"), "allow");
    let mut all = allowed.as_array().cloned().unwrap_or_default();
    all.extend(rules.iter().map(|rule| json!(rule)).filter(|rule| !all.contains(rule)).collect::<Vec<_>>());
    *allowed = all.into();
    replace_file(&path, format!("{settings:#}\n").as_bytes(), 0o600).map_err(Error::io("write", &path))?;
    workspace.exclude_from_git(LOCAL_SETTINGS)?;
    if was_trusted {
        trusted.extend(request_of(read()?.as_ref())?);
        trust::record(&workspace, &trusted)?;
    }
    Ok(was_trusted)
}

/// The value of a key, in whatever letter case the file has it.
fn entry<'v>(object: &'v mut Value, key: &str) -> &'v mut Value {
    let written =
        object.as_object().and_then(|fields| fields.keys().find(|name| name.eq_ignore_ascii_case(key)).cloned());
    &mut object[written.as_deref().unwrap_or(key)]
}
