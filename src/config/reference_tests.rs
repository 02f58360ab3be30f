//! Generates the table of all settings from their declarations.

use serde_json::Value;

use super::declaration::{Form, Trust, variable_of};
use super::settings::COMMENTS;
use super::{Config, SETTINGS, SettingField};
use crate::reference::assert_generated;

fn row(setting: &SettingField) -> Option<String> {
    let declaration = setting.declaration;
    let key = declaration.key?;
    let variables = [variable_of(key)].into_iter().chain(declaration.variable.map(str::to_owned));
    let variables: Vec<_> = variables.map(|name| format!("`{name}`")).collect();
    let default = match setting.value_in(&Config::new(".")) {
        Value::Null | Value::Array(_) | Value::Object(_) => String::new(),
        value => format!("`{value}`"),
    };
    let choices = match setting.form() {
        Form::Choice(names) => format!(" One of `{}`.", names.join("`, `")),
        _ => String::new(),
    };
    let trust = match declaration.trust {
        Trust::Needed => "Always",
        Trust::NeededUnless(_) => "If it allows more",
        Trust::NotNeeded => "Never",
    };
    let meaning = COMMENTS.iter().find(|(name, _)| *name == setting.name()).unwrap().1.trim();
    Some(format!("| `{key}` | {default} | {} | {meaning}{choices} | {trust} |\n", variables.join(", ")))
}

#[test]
fn the_reference_of_settings_is_up_to_date() {
    let rows: String = SETTINGS.iter().filter_map(row).collect();
    let table = format!("| Key | Default | Variable | Meaning | Needs trust |\n|---|---|---|---|---|\n{rows}");
    assert_generated("settings.md", "settings", &table);
}
