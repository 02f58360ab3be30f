//! Reads the keys of Claude Code's settings that restrict servers, models, skills and the other settings.

use std::collections::BTreeMap;

use globset::GlobBuilder;
use serde::Deserialize;
use serde_json::Value;

use super::file::SourceError;
use super::guards::{Guards, ModelList, ServerPattern};
use super::keys::Keys;
use super::layer::Layer;
use crate::session::models::{Effort, Models, table};

/// These tie a machine to an account, a provider or a policy that only Claude Code can check.
const LEFT_TO_CLAUDE_CODE: [&str; 8] = [
    "allowedProviders",
    "forceLoginGatewayUrl",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "forceRemoteSettingsRefresh",
    "inferenceIdpOidc",
    "modelOverrides",
    "policyHelper",
];

/// `layer` has the file's rules already.
pub(super) fn read(keys: &mut Keys<'_>, layer: &Layer, guards: &mut Guards) -> Result<(), SourceError> {
    if keys.peek("agent").is_some() {
        return Err(
            keys.invalid("agent", "qport cannot run a whole session as an agent, and so cannot enforce its limits")
        );
    }
    servers(keys, guards)?;
    models(keys, guards)?;
    for (skill, state) in keys.take::<BTreeMap<String, String>>("skillOverrides")?.unwrap_or_default() {
        match state.to_lowercase().as_str() {
            "on" => {}
            "name-only" | "user-invocable-only" => guards.customisation.manual_skills.push(skill),
            _ => guards.customisation.disabled_skills.push(skill),
        }
    }
    guards.customisation.skips_embedded_commands |= keys.is_on("disableSkillShellExecution")?;
    privacy(keys, guards)?;
    if keys.file.is_managed { managed(keys, layer, guards) } else { Ok(()) }
}

/// The keys that keep something from being sent or stored.
fn privacy(keys: &mut Keys<'_>, guards: &mut Guards) -> Result<(), SourceError> {
    for pattern in keys.list::<String>("claudeMdExcludes")? {
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
        let glob = glob.map_err(|error| keys.invalid("claudeMdExcludes", error))?;
        guards.customisation.excluded_instructions.push(glob.compile_matcher());
    }
    guards.skips_git_status |= keys.take("includeGitInstructions")? == Some(false);
    // The user's own period is about Claude Code's files. An administrator's is a policy, and 0 asks to keep nothing.
    if keys.peek("cleanupPeriodDays").is_some_and(|days| keys.file.is_managed || days == 0) {
        guards.limits_history = Some(keys.describe("cleanupPeriodDays"));
    }
    Ok(())
}

fn servers(keys: &mut Keys<'_>, guards: &mut Guards) -> Result<(), SourceError> {
    guards.servers.denied.extend(keys.list("disabledMcpjsonServers")?.into_iter().map(ServerPattern::Name));
    guards.servers.denied.extend(keys.list("deniedMcpServers")?);
    guards.servers.allowed.extend(keys.take("allowedMcpServers")?);
    // A server must be on every file's list, so on that of the managed settings too.
    keys.is_on("allowManagedMcpServersOnly").map(drop)
}

fn models(keys: &mut Keys<'_>, guards: &mut Guards) -> Result<(), SourceError> {
    let is_exact = keys.take::<String>("availableModelsMatch")?.is_some_and(|how| !how.eq_ignore_ascii_case("prefix"));
    for (key, forbids) in [("availableModels", false), ("deniedModels", true)] {
        let Some(mut names) = keys.take::<Vec<String>>(key)? else { continue };
        // An empty list allows only the default model.
        names.extend((names.is_empty() && !forbids).then(|| Models::default().resolve(table::DEFAULT)));
        guards.models.push(ModelList { source: keys.describe(key), names, forbids, is_exact: is_exact && !forbids });
    }
    keys.is_on("enforceAvailableModels")?;
    for key in ["maxEffortLevel", "lockedEffortLevel"] {
        guards.max_effort = keys.take::<Effort>(key)?.into_iter().chain(guards.max_effort).min();
    }
    // qport has one limit for all models, so the lowest holds.
    let by_model = keys.peek("modelSettings").and_then(Value::as_object).into_iter().flat_map(|models| models.values());
    for limit in by_model.filter_map(|settings| settings.get("maxEffortLevel")) {
        let limit = Effort::deserialize(limit).map_err(|error| keys.invalid("modelSettings", error))?;
        guards.max_effort = guards.max_effort.into_iter().chain([limit]).min();
    }
    Ok(())
}

/// The keys that count only in managed settings.
fn managed(keys: &mut Keys<'_>, layer: &Layer, guards: &mut Guards) -> Result<(), SourceError> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Surfaces {
        All(bool),
        Some(Vec<String>),
    }
    if keys.is_on("allowManagedPermissionRulesOnly")? || guards.only_allow_rules.is_some() {
        guards.only_allow_rules.get_or_insert_default().extend(layer.values.allow_rules());
    }
    let locked = keys.take("strictPluginOnlyCustomization")?.unwrap_or(Surfaces::All(false));
    let is_locked = |surface: &str| match &locked {
        Surfaces::All(is_locked) => *is_locked,
        Surfaces::Some(names) => names.iter().any(|name| name.eq_ignore_ascii_case(surface)),
    };
    guards.ignores_plugin_hooks |= keys.is_on("allowManagedHooksOnly")?;
    guards.ignores_own_hooks |= guards.ignores_plugin_hooks || is_locked("hooks");
    for key in ["allowedMarketplaces", "strictKnownMarketplaces"] {
        guards.marketplaces.allowed.extend(keys.take(key)?);
    }
    guards.marketplaces.blocked.extend(keys.list("blockedMarketplaces")?);
    if keys.is_on("disableSideloadFlags")? {
        guards.forbids_given_servers = Some(keys.describe("disableSideloadFlags"));
    }
    guards.customisation.managed_instructions.extend(keys.take("claudeMd")?);
    guards.customisation.skips_commands |= is_locked("skills");
    guards.customisation.skips_agents |= is_locked("agents");
    guards.servers.allowed.extend(is_locked("mcp").then(Vec::new));
    let unenforceable = LEFT_TO_CLAUDE_CODE.into_iter().filter(|key| keys.peek(key).is_some());
    guards.left_to_claude_code.extend(unenforceable.map(|key| keys.describe(key)));
    Ok(())
}
