//! Reads Claude Code's `settings.json` and `.mcp.json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::file::{File, SourceError};
use super::guards::Guards;
use super::keys::Keys;
use super::layer::Layer;
use super::settings::MAX_TURNS;
use super::{claude_guards, claude_sandbox};
use crate::policy::hooks::parse_hooks;
use crate::policy::permission::Rule;
use crate::session::Extra;
use crate::tools::mcp::ServerConfig;

/// What only restricts goes straight into `guards`.
pub(super) fn settings(file: &File, guards: &mut Guards) -> Result<Layer, SourceError> {
    let mut keys = Keys::of(file)?;
    let mut layer = Layer::of(file);
    permissions(keys.inner("permissions")?, &mut layer, guards)?;
    claude_sandbox::read(keys.inner("sandbox")?, &mut layer, guards)?;
    hooks(&mut keys, &mut layer)?;
    layer.model = keys.take("model")?;
    variables(&mut keys, &mut layer)?;
    let helper = json!(keys.take::<String>("apiKeyHelper")?.filter(|command| !command.trim().is_empty()));
    layer.values.set("api_key_helper", helper).map_err(|error| keys.invalid("apiKeyHelper", error))?;
    claude_guards::read(&mut keys, &layer, guards)?;
    plugins(&mut keys, &mut layer)?;
    layer.ignored_keys.extend(keys.rest());
    Ok(layer)
}

fn plugins(keys: &mut Keys<'_>, layer: &mut Layer) -> Result<(), SourceError> {
    #[derive(Deserialize)]
    struct PluginConfig {
        #[serde(default)]
        options: Extra,
    }
    let enabled = keys.take::<Extra>("enabledPlugins")?.unwrap_or_default();
    layer.plugins = enabled.into_iter().map(|(id, state)| (id, state == true)).collect();
    let configs = keys.take::<BTreeMap<String, PluginConfig>>("pluginConfigs")?.unwrap_or_default();
    layer.plugin_options = configs.into_iter().map(|(id, config)| (id, config.options)).collect();
    for key in ["additionalMarketplaces", "extraKnownMarketplaces"] {
        layer.marketplaces.extend(keys.take::<BTreeMap<_, _>>(key)?.unwrap_or_default());
    }
    Ok(())
}

fn permissions(mut keys: Keys<'_>, layer: &mut Layer, guards: &mut Guards) -> Result<(), SourceError> {
    let name = &keys.file.name;
    let mut allowed = Vec::new();
    for text in keys.list::<Value>("allow")? {
        match Rule::deserialize(text) {
            Ok(rule) => allowed.push(rule),
            Err(error) => layer.warnings.push(format!("{name}: skipped: {error}")),
        }
    }
    layer.values.set("allowed_tools", json!(allowed)).map_err(|error| keys.invalid("allow", error))?;
    for (key, setting) in
        [("ask", "asked_tools"), ("deny", "disallowed_tools"), ("additionalDirectories", "additional_directories")]
    {
        let list = keys.list::<String>(key)?;
        layer.values.set(setting, json!(list)).map_err(|error| keys.invalid(key, error))?;
    }
    if let Some(mut mode) = keys.take::<String>("defaultMode")? {
        if mode.eq_ignore_ascii_case("auto") {
            layer.warnings.push(format!("{name}: qport has no permission mode \"auto\", so the mode is default"));
            mode = "default".to_owned();
        }
        layer
            .values
            .set("permission_mode", json!(mode.to_lowercase()))
            .map_err(|error| keys.invalid("defaultMode", error))?;
    }

    if keys.take::<Value>("disableBypassPermissionsMode")?.is_some_and(|value| value != false) {
        guards.bypass_disabled_in = Some(name.clone());
    }
    guards.calls.never_asks |= keys.is_on("denyInsteadOfPrompting")?;
    guards.calls.blocks_reads_outside |= keys.is_on("blockReadsOutsideWorkingDirectories")?;
    guards.calls.blocks_reads_outside |= keys.is_on("blockFileToolReadsOutsideWorkingDirectories")?;
    guards.calls.blocks_writes_outside |= keys.is_on("blockWritesOutsideWorkingDirectories")?;
    // qport has no such mode to disable.
    keys.take::<Value>("disableAutoMode")?;

    let sounds_restricting = |key: &&String| {
        let key = key.to_lowercase();
        (["block", "deny", "disable", "restrict"].iter().any(|verb| key.starts_with(verb))
            && key != "blockreadsexemptpaths")
            || ["deny", "ask"].iter().any(|known| strsim::damerau_levenshtein(known, &key) == 1)
    };
    if let Some(key) = keys.names().filter(sounds_restricting).find(|key| keys.peek(key).is_some()) {
        return Err(keys.invalid(key, "qport does not know this restriction, and so cannot enforce it"));
    }
    layer.ignored_keys.extend(keys.rest());
    Ok(())
}

fn variables(keys: &mut Keys<'_>, layer: &mut Layer) -> Result<(), SourceError> {
    for (name, value) in keys.take::<Extra>("env")?.unwrap_or_default() {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        if name.is_empty() || name.contains(['=', '\0']) || text.contains('\0') {
            return Err(keys.invalid("env", format!("{name:?} cannot be a variable, or has a NUL in its value")));
        }
        // These say where the settings are, so the settings cannot change them.
        if ["HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR"].contains(&name.as_str()) || name.starts_with("QPORT_") {
            layer.ignored_keys.push(format!("env.{name}"));
        } else if !value.is_null() {
            if name == MAX_TURNS {
                let limit = text.trim().parse::<u32>().map_err(|error| keys.invalid(&format!("env.{name}"), error))?;
                layer.values.set("max_turns", json!(limit)).map_err(|error| keys.invalid("env", error))?;
            }
            layer.model = (name == "ANTHROPIC_MODEL").then(|| text.clone()).or(layer.model.take());
            layer.variables.push((name, text));
        }
    }
    Ok(())
}

fn hooks(keys: &mut Keys<'_>, layer: &mut Layer) -> Result<(), SourceError> {
    layer.disables_hooks = keys.is_on("disableAllHooks")?;
    let File { name, is_from_project, .. } = keys.file;
    let Some(hooks) = keys.take("hooks")? else { return Ok(()) };
    let defined = parse_hooks(hooks, name, *is_from_project).map_err(|error| keys.invalid("hooks", error))?;
    layer.warnings.extend(defined.all_warnings(name));
    layer.unknown_events = defined.unknown_events;
    layer.hooks = defined.hooks;
    for hook in &mut layer.hooks {
        hook.is_given = keys.file.is_given;
    }
    Ok(())
}

pub(super) fn servers(file: &File) -> Result<Layer, SourceError> {
    #[derive(Deserialize)]
    struct Servers {
        #[serde(default, rename = "mcpServers")]
        servers: BTreeMap<String, ServerConfig>,
    }
    let Servers { servers } = serde_json::from_str(&file.text).map_err(|error| file.invalid(error))?;
    Ok(Layer { servers: servers.into_iter().collect(), ..Layer::of(file) })
}
