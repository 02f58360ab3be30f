//! Makes of a server's tool a definition that the API takes.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::session::{Digest, Extra, ToolDefinition};
use crate::system::text::{cap, is_valid_schema};

const MAX_NAME_LEN: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 2000;
const MAX_BRANCH_DEPTH: usize = 4;
const MAX_BRANCHES: usize = 256;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RemoteTool {
    pub name_on_server: String,
    pub definition: ToolDefinition,
    /// Whether the server wants the user to approve each call.
    pub needs_user: bool,
}

impl RemoteTool {
    /// The error says why the API would refuse it.
    pub(super) fn of(server: &str, tool: &rmcp::model::Tool) -> Result<Self, String> {
        let exact = format!("mcp__{server}__{}", tool.name);
        let mut name = exact.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        // The API takes only short, plain names, and no two alike.
        if name.len() > MAX_NAME_LEN || !name.ends_with(&*tool.name) {
            name = format!("{name:.55}_{:.8}", Digest::of(exact.as_bytes()).as_str());
        }
        let description = cap(tool.description.as_deref().unwrap_or_default(), MAX_DESCRIPTION_BYTES);
        let definition = ToolDefinition { name, description, input_schema: flattened(&tool.input_schema).into() };
        let needs_user = tool
            .meta
            .as_ref()
            .and_then(|meta| meta.0.get("anthropic/requiresUserInteraction"))
            .is_some_and(|value| value == true);
        match definition.fault() {
            None if is_valid_schema(&definition.input_schema) => {
                Ok(Self { name_on_server: tool.name.to_string(), definition, needs_user })
            }
            fault => Err(fault.unwrap_or_else(|| "its schema is not valid JSON Schema".to_owned())),
        }
    }
}

/// The schema with the properties of its branches at its root, all optional. The server still checks the input.
fn flattened(schema: &Extra) -> Extra {
    let root = Value::from(schema.clone());
    let mut flat = schema.clone();
    let mut pending = vec![(&root, 0)];
    for _ in 0..MAX_BRANCHES {
        let Some((branch, depth)) = pending.pop() else { break };
        let target = branch["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
        let inner = ToolDefinition::COMBINATORS.iter().filter_map(|key| branch[key].as_array()).flatten().chain(target);
        pending.extend(
            inner
                .map(|inner| (inner, depth + 1))
                .filter(|_| depth < MAX_BRANCH_DEPTH)
                .collect::<Vec<_>>()
                .into_iter()
                .rev(),
        );
        for (key, property) in branch["properties"].as_object().into_iter().flatten().filter(|_| depth > 0) {
            let Some(properties) = flat.entry("properties").or_insert_with(|| Extra::new().into()).as_object_mut()
            else {
                break;
            };
            // Branches often differ in the value of one key.
            let known = properties.entry(key).or_insert_with(|| property.clone());
            if let Some(choices) =
                known.get_mut("anyOf").and_then(Value::as_array_mut).filter(|_| property.get("anyOf").is_none())
            {
                choices.push(property.clone());
            } else if known != property {
                *known = serde_json::json!({"anyOf": [known.take(), property]});
            }
        }
    }
    flat.retain(|key, _| !ToolDefinition::COMBINATORS.contains(&key.as_str()));
    flat.insert("type".to_owned(), "object".into());
    flat
}
