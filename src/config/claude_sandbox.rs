//! Reads the `sandbox` of Claude Code's settings. A key that would only widen it, and that qport lacks, is left.

use serde::Deserialize;
use serde_json::{Value, json};

use super::file::SourceError;
use super::guards::Guards;
use super::keys::Keys;
use super::layer::Layer;

/// A path, or an object with one or more.
#[derive(Deserialize)]
#[serde(untagged, expecting = "an entry is a path, or an object with a `path`")]
enum Entry {
    Path(String),
    One { path: String, access: Option<String> },
    Several { path: Vec<String>, access: Option<String> },
}

impl Entry {
    /// Its paths, and whether it is about writing alone.
    fn into_parts(self) -> (Vec<String>, bool) {
        match self {
            Self::Path(path) => (vec![path], false),
            Self::One { path, access } => (vec![path], access.as_deref() == Some("write")),
            Self::Several { path, access } => (path, access.as_deref() == Some("write")),
        }
    }
}

pub(super) fn read(mut keys: Keys<'_>, layer: &mut Layer, guards: &mut Guards) -> Result<(), SourceError> {
    #[derive(Deserialize)]
    struct Variable {
        name: String,
    }
    for (key, setting) in [("enabled", "sandbox"), ("autoAllowBashIfSandboxed", "sandbox_auto_allow")] {
        let value = json!(keys.take::<bool>(key)?);
        layer.values.set(setting, value).map_err(|error| keys.invalid(key, error))?;
    }
    // qport always fails if there is no sandbox.
    keys.is_on("failIfUnavailable")?;
    guards.calls.blocks_leaving_sandbox |= keys.take("allowUnsandboxedCommands")? == Some(false);
    guards.sandbox.excludes_commands |= keys.peek("excludedCommands").is_some();

    let mut files = keys.inner("filesystem")?;
    let mut credentials = keys.inner("credentials")?;
    let network = keys.inner("network")?;
    let lists = [
        ("sandbox_write", files.list::<Entry>("allowWrite")?),
        ("sandbox_write", files.list("allow")?),
        ("sandbox_read_only", files.list("denyWrite")?),
        ("sandbox_hide", files.list("denyRead")?),
        ("sandbox_hide", files.list("deny")?),
        ("sandbox_hide", files.list("ask")?),
        ("sandbox_hide", credentials.list("files")?),
    ];
    for (setting, entries) in lists {
        for (paths, is_about_writing) in entries.into_iter().map(Entry::into_parts) {
            let setting = if is_about_writing && setting == "sandbox_hide" { "sandbox_read_only" } else { setting };
            layer.values.set(setting, Value::from(paths)).map_err(|error| keys.invalid("filesystem", error))?;
        }
    }
    guards
        .sandbox
        .unset_variables
        .extend(credentials.list::<Variable>("envVars")?.into_iter().map(|variable| variable.name));
    let host_keys =
        ["allowedDomains", "deniedDomains", "allow", "ask", "deny", "strictAllowlist", "allowManagedDomainsOnly"];
    if let Some(key) = host_keys.into_iter().find(|key| network.peek(key).is_some()) {
        guards.sandbox.limits_hosts = Some(network.describe(key));
    }
    layer.ignored_keys.extend([keys, files, credentials, network].into_iter().flat_map(Keys::rest));
    Ok(())
}
