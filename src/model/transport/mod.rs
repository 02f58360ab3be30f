//! The providers through which the Messages API can be reached. Each is one file, and one entry in `PROVIDERS`.

mod anthropic;
mod interface;
mod key_helper;

pub(crate) use interface::Transport;
pub(crate) use key_helper::KeyHelper;

use std::sync::Arc;

use crate::Result;
use crate::process::Environment;

/// Gives `None` unless the variables ask for this provider.
type Provider = fn(&Environment, Option<&Arc<KeyHelper>>) -> Option<Result<Box<dyn Transport>>>;

/// In the order in which they are tried.
const PROVIDERS: [Provider; 1] = [anthropic::from_env];

/// The transport that the variables ask for, if any. It is an error if they ask for it wrongly.
pub(crate) fn from_env(env: &Environment, helper: Option<&Arc<KeyHelper>>) -> Option<Result<Box<dyn Transport>>> {
    PROVIDERS.iter().find_map(|provider| provider(env, helper))
}
