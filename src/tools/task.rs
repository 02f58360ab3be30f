//! The `Task` tool. The engine runs it, since a subagent is a session.

use serde::Deserialize;

use super::Spec;

pub(super) const SPEC: Spec = Spec {
    name: "Task",
    description: "Have a subagent do a job in a context of its own, and get only its summary. Use it for searches that \
                  would fill yours. It sees nothing but prompt.",
    keywords: "subagent delegate agent investigate delegieren untersuchen",
    parameters: &[
        ("description", "string", "A few words"),
        ("prompt", "string", ""),
        ("subagent_type", "string", "One of the agents listed under Workspace"),
        ("model", "string", "Such as haiku, for a simple job"),
    ],
    required: &["prompt"],
};

#[derive(Debug, Deserialize)]
pub(crate) struct Input {
    pub description: Option<String>,
    pub prompt: String,
    pub subagent_type: Option<String>,
    pub model: Option<String>,
}
