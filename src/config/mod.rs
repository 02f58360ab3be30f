//! Settings: their declarations, their sources, and the trust that a checkout's share of them needs.

mod claude;
mod claude_guards;
mod claude_sandbox;
mod claude_state;
mod claude_variables;
mod declaration;
mod enforce;
mod file;
mod guards;
mod implicit;
mod keys;
mod layer;
mod load;
mod plugin_layers;
mod plugins;
mod recording;
#[cfg(test)]
mod reference_tests;
mod save;
mod secrets;
mod settings;
mod sources;
mod trust;
mod values;

pub use declaration::{Flag, Form};
pub(crate) use enforce::{sandbox_of, within_guards};
pub(crate) use implicit::{redaction_at_hand, with_settings};
pub use load::{IgnoredKey, LoadedSettings, Setting};
pub(crate) use recording::OWN_PLUGIN;
pub(crate) use secrets::{Search, Secrets};
pub use settings::{Config, SETTINGS, SettingField};
