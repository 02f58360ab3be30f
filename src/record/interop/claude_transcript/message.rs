//! A message as Claude Code prints and stores it.

use serde::Deserialize;

use crate::session::{Content, StopReason, UsageUpdate};

/// A message of the API, or a part of one.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NativeMessage {
    pub id: Option<String>,
    pub model: Option<String>,
    pub content: Option<Content>,
    pub stop_reason: Option<StopReason>,
    pub usage: Option<UsageUpdate>,
}

impl NativeMessage {
    /// Claude Code reports its own errors as replies from a model of this name.
    pub(crate) fn is_synthetic(&self) -> bool {
        self.model.as_deref() == Some("<synthetic>")
    }
}
