//! Fills in the placeholders of a plugin's hooks and servers.

use std::collections::BTreeMap;

const OPTION_PREFIX: &str = "CLAUDE_PLUGIN_OPTION_";

/// The name of the variable that holds the option with this key.
pub(crate) fn option_variable(key: &str) -> String {
    format!("{OPTION_PREFIX}{}", key.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

pub(crate) fn is_option_variable(name: &str) -> bool {
    name.starts_with(OPTION_PREFIX)
}

/// Replaces each `${user_config.KEY}` whose option has a value.
pub(crate) fn fill_options(text: &mut String, variables: &BTreeMap<String, String>) {
    let written = text.clone();
    for (key, _) in written.split("${user_config.").skip(1).filter_map(|rest| rest.split_once('}')) {
        if let Some(value) = variables.get(&option_variable(key)) {
            *text = text.replace(&format!("${{user_config.{key}}}"), value);
        }
    }
}

/// Replaces each `${NAME}` of a variable that is no option.
pub(crate) fn fill_variables(text: &mut String, variables: &BTreeMap<String, String>) {
    for (name, value) in variables.iter().filter(|(name, _)| !is_option_variable(name)) {
        *text = text.replace(&format!("${{{name}}}"), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_filled_in_however_its_key_is_spelled() {
        for key in ["api_key", "apiKey", "API_KEY", "api-key"] {
            let variables = BTreeMap::from([(option_variable(key), "7".to_owned())]);
            let mut text = format!("${{user_config.{key}}} ${{user_config.other}}");
            fill_options(&mut text, &variables);
            assert_eq!(text, "7 ${user_config.other}");
        }
    }
}
