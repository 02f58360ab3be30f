//! Applies a client's `initialize` to the settings.

use std::time::Duration;

use qport::claude_code::wire::{Control, FromCli, HookMatcher, Initialize};
use qport::{Config, HookAnswer, HookEvent, HostHook, HostServer};
use serde_json::{Value, json};

use crate::cli::serve::peer::Peer;

/// These only describe the client, save it a request, or ask for what qport does anyway.
const INFORMATIVE: [&str; 7] = [
    "agentSdkVersion",
    "forwardSubagentText",
    "perTaskStopAffordance",
    "rapidFollowupPreempt",
    "sdkMcpServerManifests",
    "sdkMcpServerManifestsOrigin",
    "supportedDialogKinds",
];

pub(super) async fn ask(peer: &Peer, request: FromCli<Value>) -> Result<Value, String> {
    peer.ask(|request_id| Control::Request { request_id, request }).await
}

/// Adds the client's settings, hooks and servers. `servers` are its own, as its flags have named them.
/// The error names the option that qport lacks.
pub(super) fn before_loading(
    request: &Initialize,
    servers: &[String],
    config: &mut Config,
    peer: &Peer,
) -> Result<(), String> {
    let is_set = |value: &Value| {
        !value.is_null() && *value != false && value.as_object().is_none_or(|fields| !fields.is_empty())
    };
    if let Some((name, _)) =
        request.other.iter().find(|(name, value)| is_set(value) && !INFORMATIVE.contains(&name.as_str()))
    {
        return Err(format!("qport does not support the option {name}"));
    }
    config.extra_settings.extend(request.settings.iter().map(Value::to_string));
    config.mcp_configs.extend(request.mcp_servers.iter().map(|servers| json!({"mcpServers": servers}).to_string()));
    for (name, matchers) in request.hooks.iter().flatten().filter(|(_, matchers)| !matchers.is_empty()) {
        let event = name.parse().map_err(|_| format!("qport does not run {name} hooks"))?;
        config.host_hooks.extend(
            matchers
                .iter()
                .flat_map(|matcher| matcher.hook_callback_ids.iter().map(|id| hook(event, matcher, id, peer))),
        );
    }
    let servers = servers.iter().chain(request.sdk_mcp_servers.iter().flatten());
    config.host_servers.extend(servers.map(|name| server(name, peer)));
    Ok(())
}

/// Applies what wins over the flags.
pub(super) fn after_loading(request: Initialize, config: &mut Config) {
    config.system_prompt = request.system_prompt.map(|parts| parts.join("\n\n")).or(config.system_prompt.take());
    config.append_system_prompt = request.append_system_prompt.or(config.append_system_prompt.take());
    config.json_schema = request.json_schema.or(config.json_schema.take());
}

fn hook(event: HookEvent, matcher: &HookMatcher, callback_id: &str, peer: &Peer) -> HostHook {
    let peer = peer.clone();
    let callback_id = callback_id.to_owned();
    let mut hook = HostHook::new(event, move |asked| {
        let peer = peer.clone();
        let tool_use_id = asked.json["tool_use_id"].as_str().map(str::to_owned);
        let request = FromCli::HookCallback { callback_id: callback_id.clone(), input: asked.json, tool_use_id };
        async move {
            ask(&peer, request)
                .await
                .map(|answer| if answer.is_null() { HookAnswer::Pass } else { HookAnswer::Json(answer) })
        }
    });
    hook.matcher = matcher.matcher.clone().unwrap_or_default();
    hook.timeout = matcher.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    hook.blocks_on_failure = matcher.on_failure.as_deref() != Some("continue");
    hook
}

fn server(name: &str, peer: &Peer) -> HostServer {
    let peer = peer.clone();
    let server_name = name.to_owned();
    HostServer::new(name, move |message| {
        let peer = peer.clone();
        let request = FromCli::McpMessage { server_name: server_name.clone(), message };
        async move { ask(&peer, request).await.map(|answer| answer["mcp_response"].clone()) }
    })
}
