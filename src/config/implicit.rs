//! Loads the settings for a host that has not done so itself.

use super::secrets::Search;
use super::settings::Config;
use super::values::Values;
use crate::error::Input;
use crate::system::text::Redaction;
use crate::{Error, Result};

/// `config` with the settings files, unless they are loaded or not wanted. What the host has set wins over them.
pub(crate) fn with_settings(mut config: Config) -> Result<Config> {
    let has_sources = !config.env.is_empty() || !config.extra_settings.is_empty() || !config.mcp_configs.is_empty();
    if config.loads_settings && config.load_warnings.is_none() && has_sources {
        let set_by_host = Values::of(&config).replacing(&Values::of(&Config::new("")));
        config.load_settings()?;
        set_by_host.store_in(&mut config).map_err(|error| Error::invalid(Input::Setting, error.to_string()))?;
    }
    Ok(config)
}

/// The redaction for work outside a turn, with all the secrets that can be found now.
pub(crate) fn redaction_at_hand(config: &Config, search: Search) -> Redaction {
    if config.redact {
        // Settings that cannot be loaded stop a turn, but not an export. They only add variables here.
        let loaded = with_settings(config.clone());
        let loaded = loaded.as_ref().unwrap_or(config);
        if let Ok((workspace, _)) = loaded.locate() {
            loaded.learn_secrets(&workspace, search);
        }
    }
    config.redaction()
}
