//! The flags that only the SDKs pass.

use serde_json::Value;

#[derive(Debug, Clone, clap::Args)]
pub(in crate::cli) struct SdkFlags {
    /// With stream-json, take messages and control requests on standard input, as for the Agent SDK
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "stream-json"])]
    pub input_format: Option<String>,
    /// With stream-json input, ask the client for permissions
    #[arg(long, value_name = "TOOL", value_parser = ["stdio"], requires = "input_format")]
    pub permission_prompt_tool: Option<String>,
    /// With stream-json input, print each message when its turn starts
    #[arg(long, requires = "input_format")]
    pub replay_user_messages: bool,
    /// Let the client switch to bypassPermissions later
    #[arg(long)]
    pub allow_dangerously_skip_permissions: bool,
    // These two announce options in `initialize`, which qport waits for anyway and checks then.
    #[arg(long, hide = true)]
    await_initialize: bool,
    #[arg(long, hide = true)]
    initialize_fields: Option<String>,
    // These two take only what qport does anyway.
    #[arg(long, value_parser = ["adaptive"], hide = true)]
    thinking: Option<String>,
    #[arg(long, value_parser = ["summarized"], hide = true)]
    thinking_display: Option<String>,
}

impl SdkFlags {
    pub(in crate::cli) fn is_on(&self) -> bool {
        self.input_format.as_deref() == Some("stream-json")
    }
}

/// Takes the servers that run inside the client out of the values of `--mcp-config`, and returns their names.
pub(in crate::cli) fn take_own_servers(configs: &mut [String]) -> Vec<String> {
    let mut names = Vec::new();
    for config in configs {
        let Ok(mut json) = serde_json::from_str::<Value>(config) else { continue };
        let Some(servers) = json.get_mut("mcpServers").and_then(Value::as_object_mut) else { continue };
        names.extend(servers.iter().filter(|(_, server)| server["type"] == "sdk").map(|(name, _)| name.clone()));
        servers.retain(|_, server| server["type"] != "sdk");
        *config = json.to_string();
    }
    names
}
