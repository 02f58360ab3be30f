//! Settings: their declarations, their sources, and the trust that a checkout's share of them needs.

mod claude;
mod claude_guards;
mod claude_sandbox;
mod claude_state;
mod declaration;
mod enforce;
mod file;
mod guards;
mod keys;
mod layer;
mod load;
mod save;
mod settings;
mod sources;
mod trust;
mod values;

pub use declaration::{Flag, Form};
pub(crate) use enforce::{sandbox_of, within_guards};
pub use load::{IgnoredKey, LoadedSettings, Setting};
pub use settings::{Config, SETTINGS, SettingField};
