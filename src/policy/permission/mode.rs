//! The permission modes.

use serde::{Deserialize, Serialize};

/// What may run without a rule. The names are Claude Code's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
#[non_exhaustive]
pub enum PermissionMode {
    /// Reads inside the workspace, with tools and with commands.
    #[default]
    #[serde(alias = "manual")]
    Default,
    /// Reads and edits inside the workspace, also with commands such as `mkdir` and `rm`.
    /// Files that later run code, such as those in `.git`, are the exception.
    #[serde(alias = "acceptedits")]
    AcceptEdits,
    /// Reads inside the workspace. Edits and other commands are refused, whatever the rules allow.
    Plan,
    /// Everything that no rule forbids.
    #[serde(alias = "bypasspermissions")]
    BypassPermissions,
    /// Like the default, but what would need the user's approval is refused.
    #[serde(alias = "dontask")]
    DontAsk,
}

impl PermissionMode {
    /// A mode with a higher number lets less run.
    pub(crate) fn strictness(self) -> u8 {
        match self {
            Self::BypassPermissions => 0,
            Self::AcceptEdits => 1,
            Self::Default => 2,
            Self::DontAsk => 3,
            Self::Plan => 4,
        }
    }
}
