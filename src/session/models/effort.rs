//! The levels of effort.

use serde::{Deserialize, Serialize};

/// How hard the model should work on a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are the API's levels")]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}
