//! The tools that a session has.

use std::sync::Arc;

use super::host::HostTool;
use super::mcp_tool::McpTool;
use super::structured_output::{STRUCTURED_OUTPUT, StructuredOutput};
use super::tool::{Call, Tool, Typed, TypedTool};
use super::tool_search::ToolSearch;
use super::web_search::WebSearch;
use super::{
    ask_user, edit, exit_plan_mode, glob, grep, notebook_edit, read, recall, shell, skill, task, todo_write, write,
};
use crate::error::Input;
use crate::policy::permission::Rule;
use crate::session::context::deferred::TOOL_SEARCH;
use crate::session::context::tokens::TokenEstimate;
use crate::session::{ToolDefinition, ToolUse};
use crate::tools::mcp::Servers;

/// qport's own tools, in the order in which the model is told of them.
const BUILT_IN: &[Typed] = &[
    Typed::of::<shell::Bash>(),
    Typed::of::<read::Read>(),
    Typed::of::<write::Write>(),
    Typed::of::<edit::Edit>(),
    Typed::of::<notebook_edit::NotebookEdit>(),
    Typed::of::<glob::Glob>(),
    Typed::of::<grep::Grep>(),
    Typed::of::<recall::Recall>(),
    Typed::of::<task::Task>(),
    Typed::of::<shell::TaskOutput>(),
    Typed::of::<shell::TaskStop>(),
    Typed::of::<todo_write::TodoWrite>(),
    #[cfg(feature = "web-fetch")]
    Typed::of::<super::web::WebFetch>(),
    Typed::of::<WebSearch>(),
    Typed::of::<ask_user::AskUserQuestion>(),
    Typed::of::<exit_plan_mode::ExitPlanMode>(),
    Typed::of::<skill::Skill>(),
];

/// From this many tokens on, a window has room for the definitions of all tools.
const ROOMY_WINDOW: u64 = 16_000;

/// Why a call cannot even be judged. The text is for the model.
#[derive(Debug, thiserror::Error)]
pub(crate) enum InvalidCall {
    #[error("There is no tool {name:?}. The tools are {}.", known.join(", "))]
    UnknownTool { name: String, known: Vec<String> },
    #[error("No server offers {0} any more.")]
    Withdrawn(String),
    #[error("This subagent has no tool {0}.")]
    NotOffered(String),
    #[error("Invalid input for {tool}: {source}")]
    Input { tool: String, source: serde_json::Error },
}

/// A set of tools. It grows when a tool is added, and when an MCP server lists more.
#[derive(Debug, Clone)]
pub(crate) struct ToolSet {
    tools: Vec<Arc<dyn Tool>>,
    servers: Servers,
    scope: Scope,
}

#[derive(Debug, Clone)]
enum Scope {
    All,
    /// A subagent starts no other, does not talk to the user, and lacks the `disallowed` tools.
    /// If `only` lists any, it has just those and `Recall`.
    Subagent {
        only: Option<Vec<Rule>>,
        disallowed: Vec<Rule>,
    },
}

impl ToolSet {
    /// The built-in tools, and those of `servers`.
    pub(crate) fn new(servers: Servers) -> Self {
        let mut set = Self { tools: Vec::new(), servers, scope: Scope::All };
        for tool in BUILT_IN {
            set.add(Arc::new(*tool));
        }
        set
    }

    /// Keeps only the built-in tools with these names. Returns the names that none has.
    pub(crate) fn keep_only(&mut self, names: &[String]) -> Vec<String> {
        let is_named = |tool: &Arc<dyn Tool>, name: &String| {
            tool.name().eq_ignore_ascii_case(name) || (tool.name() == "Task" && name.eq_ignore_ascii_case("Agent"))
        };
        let unknown =
            names.iter().filter(|name| !self.tools.iter().any(|tool| is_named(tool, name))).cloned().collect();
        self.tools.retain(|tool| names.iter().any(|name| is_named(tool, name)));
        unknown
    }

    /// For a server that has no search of its own.
    pub(crate) fn remove_web_search(&mut self) {
        self.tools.retain(|tool| tool.name() != WebSearch::NAME);
    }

    /// Adds the tool through which the model gives an answer in this shape.
    pub(crate) fn add_structured_output(&mut self, schema: &serde_json::Value) -> crate::Result<()> {
        StructuredOutput::of(schema).map(|tool| self.add(tool))
    }

    /// It is an error if another tool has its name, since rules for that one would then cover this.
    pub(crate) fn add_host_tool(&mut self, tool: &HostTool) -> crate::Result<()> {
        let name = tool.name();
        // A host may have a search of its own.
        self.tools.retain(|own| own.is_from_host() || own.name() != name || name != WebSearch::NAME);
        if self.has(name)
            || name.starts_with("mcp__")
            || name == "Agent"
            || BUILT_IN.iter().any(|own| own.name().eq_ignore_ascii_case(name) && name != WebSearch::NAME)
        {
            return Err(crate::Error::invalid(Input::Tool, format!("the name {name} is taken; give the tool another")));
        }
        tool.check().map(|()| self.add(Arc::new(tool.clone())))
    }

    /// The definitions of the tools that the host has brought.
    pub(crate) fn of_host(&self) -> Vec<ToolDefinition> {
        self.iter().filter(|tool| tool.is_from_host()).map(|tool| tool.definition()).collect()
    }

    /// The built-in tools alone, for calls that the user makes through a prompt.
    pub(crate) fn built_in() -> Self {
        Self::new(Servers::default())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.iter().any(|tool| tool.name() == name)
    }

    /// Adds a tool, in place of any other of its name. The model hears of it when its next context opens.
    fn add(&mut self, tool: Arc<dyn Tool>) {
        self.tools.retain(|other| other.name() != tool.name());
        self.tools.push(tool);
    }

    /// The same tools for a subagent, narrowed as its definition says.
    pub(crate) fn for_subagent(&self, only: Option<Vec<Rule>>, disallowed: Vec<Rule>) -> Self {
        Self { scope: Scope::Subagent { only, disallowed }, ..self.clone() }
    }

    pub(crate) fn servers(&self) -> &Servers {
        &self.servers
    }

    pub(crate) fn is_in_scope(&self, name: &str) -> bool {
        match &self.scope {
            Scope::All => true,
            Scope::Subagent { only, disallowed } => {
                let is_listed =
                    only.as_ref().is_none_or(|only| name == "Recall" || only.iter().any(|rule| rule.is_for(name)));
                is_listed
                    && !["Task", "AskUserQuestion", "ExitPlanMode", STRUCTURED_OUTPUT].contains(&name)
                    && !disallowed.iter().any(|rule| rule.is_whole_tool() && rule.may_be_for(name))
            }
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Arc<dyn Tool>> {
        let remote =
            self.servers.tools().map(|(server, tool)| Arc::new(McpTool { server, remote: tool }) as Arc<dyn Tool>);
        self.tools.iter().cloned().chain(remote).filter(|tool| self.is_in_scope(tool.name()))
    }

    /// What a model with a window of this size is told.
    pub(crate) fn definitions(&self, window: u64) -> Vec<ToolDefinition> {
        self.iter().filter(|tool| tool.is_essential() || window >= ROOMY_WINDOW).map(|tool| tool.definition()).collect()
    }

    /// If the servers' tools take over a tenth of the window, moves them out of `definitions` and adds the tool that finds them.
    pub(crate) fn defer_if_crowded(&self, definitions: &mut Vec<ToolDefinition>, window: u64) -> Vec<ToolDefinition> {
        let remote = self.remote_definitions();
        let size = TokenEstimate::default().with_text(&serde_json::json!(remote).to_string());
        if size.rough_tokens() <= window / 10 || self.has(TOOL_SEARCH) {
            return Vec::new();
        }
        definitions.retain(|definition| remote.iter().all(|tool| tool.name != definition.name));
        definitions.push(ToolSearch::definition(&remote));
        remote
    }

    fn remote_definitions(&self) -> Vec<ToolDefinition> {
        let all = self.servers.tools().map(|(_, tool)| tool.definition.clone());
        all.filter(|tool| self.is_in_scope(&tool.name)).collect()
    }

    /// Finds a call's tool, and has it check the input.
    pub(crate) fn prepare(&self, ToolUse { name, input, .. }: &ToolUse) -> Result<Box<dyn Call>, InvalidCall> {
        match self.iter().find(|tool| tool.name() == name) {
            Some(tool) => tool.prepare(input).map_err(|source| InvalidCall::Input { tool: name.clone(), source }),
            None if name == TOOL_SEARCH => ToolSearch::prepare(input, self.remote_definitions())
                .map_err(|source| InvalidCall::Input { tool: name.clone(), source }),
            None if !self.is_in_scope(name) => Err(InvalidCall::NotOffered(name.clone())),
            None if name.starts_with("mcp__") => Err(InvalidCall::Withdrawn(name.clone())),
            None => {
                let names = self.tools.iter().map(|tool| tool.name().to_owned());
                let known = names.filter(|name| self.is_in_scope(name)).collect();
                Err(InvalidCall::UnknownTool { name: name.clone(), known })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn call(name: &str) -> ToolUse {
        serde_json::from_value(json!({"id": "1", "name": name, "input": {"file_path": "a"}})).unwrap()
    }

    #[test]
    fn a_schema_follows_its_input_type() {
        let schema = Typed::of::<read::Read>().definition().input_schema;
        let properties = json!({
            "file_path": {"type": "string"},
            "offset": {"type": "integer", "description": "First line, from 1"},
            "limit": {"type": "integer", "description": "Number of lines"},
            "pages": {"type": "string", "description": "Of a PDF, such as 3-5"},
        });
        assert_eq!(schema, json!({"type": "object", "properties": properties, "required": ["file_path"]}));
    }

    #[test]
    #[cfg(feature = "web-fetch")]
    fn the_reference_of_inputs_is_up_to_date() {
        let mut table = String::from("| Tool | Inputs |\n|---|---|\n");
        for tool in BUILT_IN {
            let schema = tool.definition().input_schema;
            let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            let names = schema["properties"].as_object().unwrap().keys();
            let inputs: Vec<_> =
                names.map(|name| if is_required(name) { format!("`{name}`") } else { format!("[`{name}`]") }).collect();
            table += &format!("| `{}` | {} |\n", tool.name(), inputs.join(", "));
        }
        crate::reference::assert_generated("tools.md", "tool inputs", &table);
    }

    #[test]
    fn a_tool_that_is_added_can_be_called() {
        let mut set = ToolSet { tools: Vec::new(), servers: Servers::default(), scope: Scope::All };
        assert!(matches!(set.prepare(&call("Read")), Err(InvalidCall::UnknownTool { .. })));
        set.add(Arc::new(Typed::of::<read::Read>()));
        set.add(Arc::new(Typed::of::<read::Read>()));
        assert!(set.prepare(&call("Read")).is_ok());
        assert_eq!(set.definitions(u64::MAX).len(), 1);
    }

    #[test]
    fn a_subagent_has_only_its_listed_tools_and_never_task() {
        let set = ToolSet::new(Servers::default())
            .for_subagent(Rule::parse_list("Read Task Grep").ok(), Rule::parse_list("G*").unwrap());
        assert_eq!(set.iter().map(|tool| tool.name().to_owned()).collect::<Vec<_>>(), ["Read", "Recall"]);
        assert!(matches!(set.prepare(&call("Task")), Err(InvalidCall::NotOffered(_))));

        let set = ToolSet::new(Servers::default()).for_subagent(None, Vec::new());
        let Err(InvalidCall::UnknownTool { known, .. }) = set.prepare(&call("Fly")) else { panic!() };
        assert!(known.iter().any(|name| name == "Read") && known.iter().all(|name| name != "Task"));
    }
}
