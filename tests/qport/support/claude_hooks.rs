//! Plays Claude Code for the plugin: it runs the installed hooks, and writes a transcript as Claude Code would.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use uuid::Uuid;

use super::{World, finish, wait_until};

pub(crate) fn with_plugin(world: World) -> World {
    world.ok(&["plugin", "install", "--yes"]);
    world
}

/// A session as the store has it, which needs no file in the work tree.
pub(crate) fn recorded(world: &World, id: &str) -> Value {
    world.ok(&["export-session", id, "--format=json"]).json()
}

/// Waits until the processes that the hooks have left behind are done with the sessions that have ended.
pub(crate) fn wait_for_sync(world: &World) {
    wait_until(|| world.folder.join(".git/qport/recordings").read_dir().map_or(true, |mut left| left.next().is_none()));
}

pub(crate) struct Claude<'w> {
    world: &'w World,
    pub id: String,
    pub transcript: PathBuf,
    pub cwd: PathBuf,
    /// Whether lines reach the transcript. If not, they wait in `unwritten`.
    pub writes: bool,
    unwritten: String,
    /// The line that the next one follows.
    pub leaf: Option<String>,
    /// The subagent in which the next things happen.
    pub agent: Option<&'static str>,
    prompt_id: Option<String>,
    /// It stands for Claude Code's process.
    process: Child,
}

impl<'w> Claude<'w> {
    pub(crate) fn start(world: &'w World) -> Self {
        let claude = Self::silent(world, &Uuid::new_v4().to_string());
        claude.hook("SessionStart", json!({"source": "startup"}));
        claude
    }

    /// One that has run no hook yet.
    pub(crate) fn silent(world: &'w World, id: &str) -> Self {
        let slug = world.folder.display().to_string().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let transcript = world.root.join(format!("home/.claude/projects/{slug}/{id}.jsonl"));
        let lines = fs::read_to_string(&transcript).unwrap_or_default();
        let uuid_of = |line: &str| Some(serde_json::from_str::<Value>(line).ok()?["uuid"].as_str()?.to_owned());
        Self {
            world,
            id: id.to_owned(),
            leaf: lines.lines().rev().find_map(uuid_of),
            transcript,
            cwd: world.folder.clone(),
            writes: true,
            unwritten: String::new(),
            agent: None,
            prompt_id: None,
            process: world.program("sleep").arg("600").spawn().unwrap(),
        }
    }

    /// Also returns what Claude is told.
    pub(crate) fn resume(world: &'w World, id: &str) -> (Self, String) {
        let claude = Self::silent(world, id);
        let told = claude.told_at("resume");
        (claude, told)
    }

    pub(crate) fn told_at(&self, source: &str) -> String {
        let output = self.hook("SessionStart", json!({"source": source}));
        output["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().to_owned()
    }

    /// Goes on under another ID in the same process.
    pub(crate) fn switch(&mut self, reason: &str) {
        self.hook("SessionEnd", json!({"reason": reason}));
        self.id = Uuid::new_v4().to_string();
        self.transcript.set_file_name(format!("{}.jsonl", self.id));
    }

    /// Runs a hook, which must succeed in silence, and returns its JSON.
    #[track_caller]
    pub(crate) fn hook(&self, event: &str, input: Value) -> Value {
        self.raw_hook(self.input(event, input).to_string().as_bytes())
    }

    /// The input with the fields that every hook gets.
    pub(crate) fn input(&self, event: &str, mut input: Value) -> Value {
        input["hook_event_name"] = json!(event);
        input["session_id"] = json!(self.id);
        input["transcript_path"] = json!(self.transcript);
        input["cwd"] = json!(self.cwd);
        input["prompt_id"] = json!(self.prompt_id);
        if let Some(agent) = self.agent {
            input["agent_id"] = json!(agent);
            input["agent_type"] = json!("general-purpose");
        }
        input
    }

    #[track_caller]
    pub(crate) fn raw_hook(&self, input: &[u8]) -> Value {
        let mut child = self.hook_command().spawn().unwrap();
        // A script without its binary reads nothing.
        let _ = child.stdin.take().unwrap().write_all(input);
        let ran = finish(child).expect(0);
        assert_eq!(ran.err(), "");
        if ran.out().is_empty() { json!({}) } else { ran.json() }
    }

    pub(crate) fn hook_command(&self) -> std::process::Command {
        let script = self.world.root.join("home/.claude/skills/qport/qport.sh");
        let mut command = self.world.program("/bin/sh");
        command.arg(script).args(["plugin", "hook"]).stdin(Stdio::piped());
        command.env("CLAUDE_PID", self.process.id().to_string()).env("CLAUDE_PROJECT_DIR", &self.world.folder);
        command.env("CLAUDE_CODE_SESSION_ID", &self.id);
        command
    }

    /// Adds a line to the conversation, and returns its ID.
    pub(crate) fn line(&mut self, mut line: Value) -> String {
        let uuid = Uuid::new_v4().to_string();
        line["uuid"] = json!(uuid);
        line["timestamp"] = json!(jiff::Timestamp::now());
        line["cwd"] = json!(self.cwd);
        line["isSidechain"] = json!(self.agent.is_some());
        if line["type"] == "user" {
            line["promptId"] = json!(self.prompt_id);
        }
        if self.agent.is_none() {
            let parent = if line["subtype"] == "compact_boundary" { "logicalParentUuid" } else { "parentUuid" };
            line[parent] = json!(self.leaf.replace(uuid.clone()));
        }
        self.bookkeeping(line);
        uuid
    }

    pub(crate) fn bookkeeping(&mut self, mut line: Value) {
        line["sessionId"] = json!(self.id);
        self.unwritten += &format!("{line}\n");
        if self.writes {
            self.flush();
        }
    }

    pub(crate) fn flush(&mut self) {
        let of_agent = |agent| self.transcript.with_extension("").join(format!("subagents/agent-{agent}.jsonl"));
        let path = self.agent.map_or(self.transcript.clone(), of_agent);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = fs::OpenOptions::new().append(true).create(true).open(path).unwrap();
        file.write_all(std::mem::take(&mut self.unwritten).as_bytes()).unwrap();
    }

    pub(crate) fn user_line(&mut self, content: impl Into<Value>) -> String {
        self.line(json!({"type": "user", "message": {"role": "user", "content": content.into()}}))
    }

    pub(crate) fn reply(&mut self, block: Value) {
        let id = format!("msg_{}", Uuid::new_v4().simple());
        for block in [json!({"type": "thinking", "thinking": "Hm.", "signature": "theirs"}), block] {
            let message =
                json!({"id": id, "model": "claude-opus-5-6", "content": [block], "usage": {"output_tokens": 7}});
            self.line(json!({"type": "assistant", "message": message}));
        }
    }

    /// Returns the prompt's line.
    pub(crate) fn prompt(&mut self, text: &str) -> String {
        self.prompt_id = Some(Uuid::new_v4().to_string());
        self.hook("UserPromptSubmit", json!({"prompt": text}));
        self.user_line(text)
    }

    pub(crate) fn answer(&mut self, text: &str) -> Value {
        self.reply(json!({"type": "text", "text": text}));
        self.hook(if self.agent.is_some() { "SubagentStop" } else { "Stop" }, json!({"last_assistant_message": text}))
    }

    /// A whole turn with one command for each of `commands`. Returns the prompt's line.
    pub(crate) fn turn(&mut self, prompt: &str, commands: &[&str]) -> String {
        let line = self.prompt(prompt);
        for command in commands {
            self.bash(command);
        }
        self.answer(&format!("Done with {prompt}"));
        line
    }

    /// The reply with a call, and the hook before it. Returns the input for the later hooks.
    pub(crate) fn begin(&mut self, tool: &str, input: Value) -> Value {
        let id = format!("toolu_{}", Uuid::new_v4().simple());
        self.reply(json!({"type": "tool_use", "id": id, "name": tool, "input": input}));
        let call = json!({"tool_name": tool, "tool_input": input, "tool_use_id": id});
        self.hook("PreToolUse", call.clone());
        call
    }

    /// Runs the command of a call that has begun, with the hook after it. Returns its output.
    pub(crate) fn run(&self, call: &Value) -> String {
        let start = std::time::Instant::now();
        let command = call["tool_input"]["command"].as_str().unwrap();
        let output =
            finish(self.world.program("bash").args(["-c", command]).current_dir(&self.cwd).spawn().unwrap()).out();
        let mut input = call.clone();
        input["tool_response"] = json!({"stdout": output, "stderr": ""});
        input["duration_ms"] = json!(start.elapsed().as_millis());
        self.hook("PostToolUse", input);
        output
    }

    /// Hands the result to the model.
    pub(crate) fn finish(&mut self, call: &Value, result: &str) {
        let mut input = call.clone();
        input["tool_response"] = json!(result);
        self.hook("PostToolBatch", json!({"tool_calls": [input]}));
        self.user_line(json!([{"type": "tool_result", "tool_use_id": call["tool_use_id"], "content": result}]));
    }

    pub(crate) fn bash(&mut self, command: &str) {
        let call = self.begin("Bash", json!({"command": command}));
        let output = self.run(&call);
        self.finish(&call, &output);
    }

    /// Claude Code's own compaction. Returns what Claude is told after it.
    pub(crate) fn compact(&mut self, summary: &str) -> String {
        let told = self.told_at("compact");
        self.hook("PostCompact", json!({"compact_summary": summary}));
        self.line(json!({"type": "system", "subtype": "compact_boundary", "compactMetadata": {"preTokens": 9}}));
        self.line(json!({"type": "user", "isCompactSummary": true, "message": {"content": summary}}));
        told
    }

    /// Returns the session's ID.
    pub(crate) fn exit(self) -> String {
        self.hook("SessionEnd", json!({"reason": "other"}));
        self.kill()
    }

    pub(crate) fn kill(self) -> String {
        self.id.clone()
    }
}

impl Drop for Claude<'_> {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
