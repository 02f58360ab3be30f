//! The process that Claude Code starts for each hook. It never fails.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use qport::changes::RewindPlan;
use qport::plugin::{HookReply, SyncRequest, answer_hook};
use serde::Serialize;

use crate::cli::render::rewind_file_lines;
use crate::cli::settings::Global;
use crate::cli::terminal;

/// A result holds the file before and after an edit, or an image.
const MAX_INPUT_BYTES: u64 = 256 << 20;
/// Claude Code gives the last hook of a session little more than a second.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// A dialog has no room for more.
const MAX_PLAN_LINES: usize = 15;

#[derive(Serialize)]
struct Output<'a> {
    #[serde(flatten)]
    reply: &'a HookReply,
    #[serde(flatten)]
    rewind: Option<ShownPlan>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ShownPlan {
    plan: String,
    can_apply: bool,
}

pub(in crate::cli) fn answer(global: &Global) {
    let mut input = Vec::new();
    // What could not be read does not parse, and is reported as that.
    let _ = std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut input);
    let mut reply = answer_hook(&global.config(), input);
    let rewind = reply.rewind.take().and_then(|plan| shown(&plan));
    if let Some(line) = terminal::json_line(&Output { reply: &reply, rewind }).ok().filter(|line| line.trim() != "{}") {
        // Claude Code may have gone.
        let _ = terminal::write_bytes(line.as_bytes());
    }
    // If it cannot start, the next command of qport's does its work.
    if let Some((request, Ok(child))) = reply.sync.as_ref().map(|request| (request, start_sync(request)))
        && request.is_urgent
    {
        wait_briefly(child);
    }
}

/// `None` if no file is concerned.
fn shown(plan: &RewindPlan) -> Option<ShownPlan> {
    let has_changes = !plan.restored.is_empty() || !plan.removed.is_empty();
    if !has_changes && plan.conflicts.is_empty() && plan.left.is_empty() {
        return None;
    }
    let mut lines = rewind_file_lines(plan);
    if lines.len() > MAX_PLAN_LINES {
        let more = lines.split_off(MAX_PLAN_LINES - 1).len();
        lines.push(format!("and {more} more lines"));
    }
    Some(ShownPlan { plan: lines.join("\n"), can_apply: has_changes && plan.conflicts.is_empty() })
}

/// In a process group of its own, it outlives Claude Code and its terminal.
fn start_sync(request: &SyncRequest) -> std::io::Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("-C").arg(&request.folder).args(["plugin", "sync"]).args(request.sweeps.then_some("--sweep"));
    command.args(["--", &request.session]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()
}

fn wait_briefly(mut child: Child) {
    let start = Instant::now();
    while start.elapsed() < MAX_WAIT && child.try_wait().is_ok_and(|status| status.is_none()) {
        std::thread::sleep(Duration::from_millis(5));
    }
}
