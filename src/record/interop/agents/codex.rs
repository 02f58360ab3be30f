//! Reads a rollout file of the Codex CLI. Its `response_item` lines are the conversation, and the events repeat them.

use serde::Deserialize;
use serde_json::Value;

use super::builder::{Builder, COMPACTION, INJECTED, REASONING, Words};
use crate::record::interop::claude_transcript::Draft;

/// How the messages start that Codex sends in the user's name.
const NOT_TYPED: [&str; 7] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<skill>",
    "<subagent_notification>",
    "<user_shell_command>",
];

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    timestamp: Option<String>,
    #[serde(default)]
    payload: Payload,
}

/// The fields that any line's payload may have. Some have another shape in lines that are not read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    cwd: Option<String>,
    model: Option<String>,
    role: String,
    content: Option<Words>,
    name: String,
    call_id: Option<String>,
    #[serde(alias = "input")]
    arguments: Value,
    action: Value,
    output: Value,
    num_turns: usize,
}

/// The first line of a file from before October 2025, whose items have no envelope.
#[derive(Deserialize)]
struct BareHeader {
    id: String,
    timestamp: jiff::Timestamp,
    #[serde(rename = "instructions")]
    _instructions: serde::de::IgnoredAny,
}

/// How Codex then wrapped a command's output.
#[derive(Deserialize)]
struct WrappedOutput {
    output: String,
    metadata: Exit,
}

#[derive(Deserialize)]
struct Exit {
    exit_code: i32,
}

fn bare_header(text: &str) -> Option<BareHeader> {
    serde_json::from_str(text.trim_start().lines().next()?).ok()
}

pub(super) fn is_bare(text: &str) -> bool {
    bare_header(text).is_some()
}

fn parse_bare(text: &str, header: BareHeader) -> Draft {
    let mut builder = Builder::default();
    builder.draft.id = header.id;
    builder.at = Some(header.timestamp);
    // The header and the lines of state have no type.
    for (number, item) in builder.lines::<Payload>(text).into_iter().filter(|(_, item)| !item.kind.is_empty()) {
        builder.position = number;
        take_item(&mut builder, item);
    }
    builder.finish()
}

/// The folder that Codex names to the model.
fn folder_in(context: &str) -> Option<&str> {
    let context = context.trim_start().strip_prefix("<environment_context>")?;
    let tagged = || Some(context.split_once("<cwd>")?.1.split_once("</cwd>")?.0);
    tagged().or_else(|| context.split_once("Current working directory: ")?.1.lines().next())
}

pub(super) fn parse(text: &str) -> Draft {
    if let Some(header) = bare_header(text) {
        return parse_bare(text, header);
    }
    let mut builder = Builder::default();
    for (number, Line { kind, timestamp, payload }) in builder.lines(text) {
        builder.position = number;
        builder.at = timestamp.and_then(|text| text.parse().ok());
        match kind.as_str() {
            // A fork has its parent's header after its own.
            "session_meta" if builder.draft.id.is_empty() => {
                builder.draft.id = payload.id.unwrap_or_default();
                builder.draft.folder = payload.cwd.unwrap_or_default();
            }
            "turn_context" => builder.model = payload.model,
            "response_item" => take_item(&mut builder, payload),
            "event_msg" if payload.kind == "thread_rolled_back" => builder.take_back(payload.num_turns),
            "compacted" => builder.remark(COMPACTION),
            "session_meta" | "event_msg" | "token_usage_record" | "world_state" => {}
            unknown => builder.skip_unknown(unknown),
        }
    }
    builder.finish()
}

fn take_item(
    builder: &mut Builder,
    Payload { kind, role, content, name, call_id, arguments, action, output, .. }: Payload,
) {
    let id = call_id.unwrap_or_default();
    match (kind.as_str(), role.as_str()) {
        ("message", "assistant") => {
            for text in builder.texts(content) {
                builder.say(text);
            }
        }
        ("message", "user") => {
            let mut texts = builder.texts(content);
            if builder.draft.folder.is_empty() {
                builder.draft.folder = texts.iter().find_map(|text| folder_in(text)).unwrap_or_default().to_owned();
            }
            if texts.extract_if(.., |text| NOT_TYPED.iter().any(|start| text.trim_start().starts_with(start))).count()
                > 0
            {
                builder.remark(INJECTED);
            }
            builder.prompt(&texts);
        }
        ("message", _) => builder.remark(INJECTED),
        ("reasoning", _) => builder.remark(REASONING),
        ("compaction", _) => builder.remark(COMPACTION),
        ("function_call" | "custom_tool_call" | "local_shell_call", _) => {
            let parsed = arguments.as_str().and_then(|text| serde_json::from_str(text).ok());
            let input = if action.is_null() { parsed.unwrap_or(arguments) } else { action };
            let is_shell = ["", "exec_command", "shell", "shell_command"].contains(&name.as_str());
            match command_in(&input).filter(|_| is_shell) {
                Some(command) => builder.run(id, command),
                None => builder.call(id, name, &input),
            }
        }
        ("function_call_output" | "custom_tool_call_output", _) => {
            let text = Words::deserialize(&output)
                .map_or_else(|_| output.to_string(), |words| builder.texts(Some(words)).join("\n"));
            let exit_code = text
                .lines()
                .take(5)
                .find_map(|line| line.strip_prefix("Process exited with code ").or(line.strip_prefix("Exit code: ")));
            let is_error = exit_code.is_some_and(|code| code != "0");
            match serde_json::from_str(&text) {
                Ok(WrappedOutput { output, metadata }) => builder.result(&id, output, metadata.exit_code != 0),
                Err(_) => builder.result(&id, text, is_error),
            }
        }
        (unknown, _) => builder.skip_unknown(unknown),
    }
}

/// Older releases give a program and its arguments, which are mostly `bash -lc LINE`.
fn command_in(input: &Value) -> Option<String> {
    match input.get("cmd").or_else(|| input.get("command"))? {
        Value::String(line) => Some(line.clone()),
        words => match Vec::<&str>::deserialize(words).ok()?[..] {
            [_, "-c" | "-lc", line] => Some(line.to_owned()),
            ref words => shlex::try_join(words.iter().copied()).ok(),
        },
    }
}
