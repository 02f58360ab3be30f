//! The `cli` backend: Claude Code, driven over stream-json and its control protocol.
//!
//! Our transcript is the one authority. Claude Code's own copy is resumed while it is up to date,
//! and is written anew from ours when it is not, or is gone.

mod control;
mod driver;
pub(crate) mod probe;
mod process;
mod program;
pub(crate) mod protocol;
pub(crate) mod tools;
pub(crate) mod transcript;

use std::collections::BTreeMap;
use std::path::Path;

use async_trait::async_trait;
use serde_json::json;
use uuid::Uuid;

use self::driver::Driver;
use self::process::Process;
pub(crate) use self::program::Program;
use self::protocol::{Line, Request};
use super::{Agent, AgentHost, Assignment, Backend, Failure, Handback, Host, Query, Reply};
use crate::context::note_block;
use crate::hooks::Hook;
use crate::mcp::ServerConfig;
use crate::session::{BackendKind, Block, ReplyInfo, StopReason};
use crate::workspace::Workspace;
use crate::{Error, Result};

/// The first bytes of the ID of every copy that qport has Claude Code keep, so that an import can skip them.
const OWN_ID_MARK: [u8; 4] = *b"qpor";

/// Arguments that qport sets itself, or that would end the protocol or get around the permissions.
const RESERVED_ARGS: [&str; 31] = [
    "--",
    "-p",
    "--print",
    "-c",
    "--continue",
    "-r",
    "--resume",
    "--resume-session-at",
    "--session-id",
    "--fork-session",
    "--input-format",
    "--output-format",
    "--replay-user-messages",
    "--permission-prompt-tool",
    "--permission-prompts",
    "--permission-mode",
    "--dangerously-skip-permissions",
    "--allow-dangerously-skip-permissions",
    "--setting-sources",
    "--model",
    "--max-turns",
    "--bg",
    "--background",
    "--cloud",
    "--teleport",
    "-w",
    "--worktree",
    "-h",
    "--help",
    "-v",
    "--version",
];

#[derive(Debug)]
pub(crate) struct ClaudeCli {
    program: Program,
    extra_args: Vec<String>,
    trusted_args: Vec<String>,
    /// The running process, and the copy that it has open.
    live: Option<(Process, Uuid)>,
}

pub(crate) fn is_own_copy(id: Uuid) -> bool {
    id.as_bytes().starts_with(&OWN_ID_MARK)
}

pub(crate) fn random_uuid() -> Uuid {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid()
}

pub(super) fn own_uuid() -> Uuid {
    let mut id = random_uuid().into_bytes();
    id[..OWN_ID_MARK.len()].copy_from_slice(&OWN_ID_MARK);
    Uuid::from_bytes(id)
}

/// A private folder for what Claude Code reads as it starts.
pub(super) fn seed_folder() -> Result<tempfile::TempDir> {
    let folder = tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir();
    folder.map_err(Error::io("create", Path::new("a temporary folder")))
}

/// The user's further arguments, and `--bare` if they asked for it.
pub(crate) fn checked_args(extra_args: &[String], workspace: &Workspace) -> Result<Vec<String>> {
    let is_reserved = |arg: &&String| RESERVED_ARGS.contains(&arg.split('=').next().unwrap_or_default());
    if let Some(arg) = extra_args.iter().find(is_reserved) {
        return Err(Error::Invalid(format!(
            "{arg} cannot be passed to Claude Code, since qport controls that itself; leave it out"
        )));
    }
    let mut extra_args = extra_args.to_vec();
    extra_args.extend(workspace.is_bare.then(|| "--bare".to_owned()));
    Ok(extra_args)
}

impl ClaudeCli {
    pub(crate) fn new(
        workspace: &Workspace,
        named: Option<&Path>,
        extra_args: &[String],
        max_retries: u32,
    ) -> Result<Self> {
        let extra_args = checked_args(extra_args, workspace)?;
        Ok(Self {
            program: Program::find(workspace, named, max_retries)?,
            extra_args,
            trusted_args: Vec::new(),
            live: None,
        })
    }

    /// Passes on the project's hooks and servers that the user has trusted. The user's own it loads itself.
    pub(crate) fn with_trusted(mut self, hooks: &[Hook], servers: &[(String, ServerConfig)]) -> Self {
        let mut events = BTreeMap::<_, Vec<_>>::new();
        for Hook { event, matcher, command, timeout, .. } in hooks.iter().filter(|hook| hook.is_from_project) {
            let hook = json!({"type": "command", "command": command, "timeout": timeout.map_or(60.0, |limit| limit.as_secs_f64())});
            events.entry(event.to_string()).or_default().push(json!({"matcher": matcher.text, "hooks": [hook]}));
        }
        self.trusted_args.extend((!events.is_empty()).then(|| format!("--settings={}", json!({"hooks": events}))));
        let servers: BTreeMap<_, _> = servers.iter().cloned().collect();
        self.trusted_args
            .extend((!servers.is_empty()).then(|| format!("--mcp-config={}", json!({"mcpServers": servers}))));
        self
    }

    /// Asking Claude Code takes nearly as long as a short turn, so it is the last resort.
    pub(crate) async fn ensure_signed_in(&self) -> Result<()> {
        if self.program.has_token() { Ok(()) } else { self.program.sign_in_method().await.map(drop) }
    }

    /// Starts Claude Code on its own copy of the history, or on one made from ours.
    async fn start(&self, assignment: &Assignment, seed_folder: &Path) -> Result<Process> {
        let mut command = self.program.command();
        command.args([
            "-p",
            "--verbose",
            "--include-partial-messages",
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
        ]);
        // Without the project's settings, a checkout's hooks and servers do not start.
        command.args(["--permission-prompt-tool", "stdio", "--setting-sources", "user"]);
        command.args(["--permission-mode", if assignment.is_planning { "plan" } else { "default" }]);
        command.args(["--max-turns", &assignment.max_turns.to_string(), &format!("--model={}", assignment.model)]);
        command.args(assignment.effort.map(|effort| format!("--effort={effort}")));
        if let Some(native) = &assignment.native {
            command.args(["--resume", &native.id.to_string()]);
            // Whatever was added to the copy since, by a crashed turn or by hand, is not ours.
            command.args(native.last_line.iter().flat_map(|line| ["--resume-session-at".to_owned(), line.to_string()]));
        } else {
            command.args(["--session-id", &own_uuid().to_string()]);
            self.program.seed(&mut command, &assignment.history, seed_folder)?;
        }
        command.args(&self.trusted_args).args(&self.extra_args);
        let mut process = Process::start(command)?;
        process.request(&Request::initialize(&assignment.instructions)).await;
        Ok(process)
    }
}

#[async_trait]
impl Agent for ClaudeCli {
    async fn run_turn(&mut self, mut assignment: Assignment, host: &mut dyn AgentHost) -> Result<Handback> {
        // Claude Code runs a last block that starts with `/`, and inlines any `@path` in it unasked.
        if !assignment
            .input
            .last()
            .and_then(Block::as_text)
            .is_some_and(|text| !text.trim_start().starts_with('/') && !text.contains('@'))
        {
            assignment.input.push(note_block("prompt", "The user's prompt is above."));
        }
        let seed_folder = seed_folder()?;
        loop {
            let live =
                self.live.take().filter(|(_, id)| assignment.native.as_ref().is_some_and(|native| native.id == *id));
            let mut process = match live {
                Some((process, _)) => process,
                None => self.start(&assignment, seed_folder.path()).await?,
            };
            let (handback, has_begun) = Driver::new(&mut process, &assignment, host).run().await?;
            if has_begun || handback.status.is_ok() || assignment.native.take().is_none() {
                self.live = handback.native.as_ref().map(|native| (process, native.id));
                return Ok(handback);
            }
            host.warn(
                "Claude Code could not resume its copy of the session, so it gets a new one from the transcript"
                    .to_owned(),
            );
        }
    }
}

#[async_trait]
impl Backend for ClaudeCli {
    fn kind(&self) -> BackendKind {
        BackendKind::Cli
    }

    fn as_agent(&mut self) -> Option<&mut dyn Agent> {
        Some(self)
    }

    /// Answers a request of one message without tools, such as that for a summary.
    async fn respond(&mut self, query: &Query<'_>, _: &mut dyn Host) -> Result<Reply, Failure> {
        let mut command = self.program.command();
        command.args([
            "-p",
            "--verbose",
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
            "--no-session-persistence",
        ]);
        command.args([
            "--setting-sources",
            "user",
            "--strict-mcp-config",
            "--tools",
            "",
            &format!("--model={}", query.model),
        ]);
        command.args(["--system-prompt", &query.request.preamble.system]).args(&self.extra_args);
        let mut process = Process::start(command)?;
        let blocks = query.request.messages.iter().flat_map(|message| message.content.clone());
        process.prompt(&blocks.chain([note_block("prompt", "Reply now.")]).collect::<Vec<_>>()).await;
        while let Some(line) = process.next_line().await {
            if let Some(Line::Result(result)) = line {
                result.status()?;
                let (usage, cost_usd) = result.spent(0.0);
                let info =
                    ReplyInfo { stop_reason: Some(StopReason::EndTurn), usage, cost_usd, ..ReplyInfo::default() };
                return Ok(Reply {
                    content: result.result.into_iter().map(Block::text).collect(),
                    info,
                    remarks: Vec::new(),
                });
            }
        }
        Err(process.early_exit().await.into())
    }
}
