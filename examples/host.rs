//! Gives Claude a tool of the host's own, and decides a hook and the permissions in code.
//!
//!     cargo run --example host -- "What is the state of ticket 7?"

use std::io::{self, Write};

use qport::{Config, Event, HookAnswer, HookEvent, HostHook, HostTool, QueryEnginePort, ToolAccess};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Ticket {
    /// The ticket's number
    number: u32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut config = Config::new(".").with_env(std::env::vars_os());
    let look_up = |Ticket { number }| async move { Ok(format!("Ticket {number} is open.")) };
    config.host_tools.push(HostTool::new("Ticket", "Look up a ticket.", |_| ToolAccess::Harmless, look_up));
    config.host_hooks.push(HostHook::new(HookEvent::PreToolUse, |call| async move {
        let is_web = call.tool_name.as_deref() == Some("WebFetch");
        Ok(if is_web { HookAnswer::Deny("this program stays offline".to_owned()) } else { HookAnswer::Pass })
    }));

    // Another task could steer the turn through `engine.controls()`, or take its time over a request.
    let decide = |event| match event {
        Event::Permission(request) if request.call.tool_name == "Edit" => request.allow(),
        Event::Permission(request) => request.deny_because("only edits are allowed here"),
        _ => {}
    };
    let prompt = std::env::args().nth(1).unwrap_or_else(|| "What is the state of ticket 7?".to_owned());
    let turn = QueryEnginePort::from_workspace(config)?.stream_submit_message(prompt, decide).await?;
    Ok(writeln!(io::stdout(), "{}", turn.text.escape_debug())?)
}
