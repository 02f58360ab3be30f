//! The project's subagents, for a Claude Code that loads only the user's files.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Result;
use crate::policy::permission::{PermissionMode, Rule};
use crate::tools::route::{AgentDefinition, agents};
use crate::workspace::Workspace;

/// By name.
pub(crate) type ProjectAgents = BTreeMap<String, ProjectAgent>;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProjectAgent {
    description: String,
    prompt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<Vec<Rule>>,
    disallowed_tools: Vec<Rule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_turns: Option<u32>,
}

/// An agent that hooks or a mode restrict is left out, since it would run without them.
pub(crate) fn project_agents(workspace: &Workspace) -> Result<ProjectAgents> {
    let keeps_its_limits = |agent: &AgentDefinition| {
        agent.hooks.is_empty() && !matches!(agent.limits.mode, Some(PermissionMode::Plan | PermissionMode::DontAsk))
    };
    let entry = |agent: AgentDefinition| {
        let AgentDefinition { name, description, instructions, limits, model, max_turns, .. } = agent;
        // Claude Code refuses an empty description or prompt.
        let [description, prompt] =
            [description, instructions].map(|text| if text.trim().is_empty() { name.clone() } else { text });
        (
            name,
            ProjectAgent {
                description,
                prompt,
                tools: limits.tools,
                disallowed_tools: limits.disallowed,
                model,
                max_turns,
            },
        )
    };
    Ok(agents(workspace)?
        .into_iter()
        .filter(|agent| agent.is_from_project && keeps_its_limits(agent))
        .map(entry)
        .collect())
}
