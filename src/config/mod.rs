//! Settings: their declarations, their sources, and the trust that a checkout's share of them needs.

mod claude;
mod declaration;
mod file;
mod layer;
mod load;
mod settings;
mod trust;
mod values;

pub use claude::{HOOK_ARGUMENTS, is_own_hook};
pub use declaration::{Flag, Form};
pub use load::{LoadedSettings, Setting};
pub use settings::{Config, SETTINGS, SettingField};
