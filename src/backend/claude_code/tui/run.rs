//! Types one prompt, and watches the screen until the answer is finished.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::listener::{Heard, Listener};
use super::result::PipeResult;
use super::screen::{MODE_KEYS, ScreenRole, View};
use super::terminal::Terminal;
use crate::backend::claude_code::program::Program;
use crate::record::interop::claude_transcript::{Thread, places::transcripts_of, read_transcript};
use crate::session::{Kind, Message, StopReason};
use crate::system::blocking::unblock;
use crate::{Error, Result};

/// The timing of a run. All but the last are upper bounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct PipeOptions {
    /// How long to wait for the input line.
    pub warmup: Duration,
    /// How long to wait for the prompt to show before pressing Enter.
    pub step_delay: Duration,
    /// How long a screen must stand still to count as finished, if nothing else tells.
    pub idle: Duration,
    /// How long the whole run may take.
    pub max: Duration,
    /// How often the screen is looked at.
    pub snapshot_interval: Duration,
}

impl Default for PipeOptions {
    fn default() -> Self {
        let [warmup, step_delay, idle, max, snapshot_interval] =
            [4000, 600, 4000, 120_000, 150].map(Duration::from_millis);
        Self { warmup, step_delay, idle, max, snapshot_interval }
    }
}

/// How far a run has come.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Starting,
    Typed(Instant),
    Sent,
}

/// The keys that enter `prompt` as text, and do nothing else.
fn keystrokes(prompt: &str, as_paste: bool) -> String {
    let harmless = |c: char| if c.is_control() && !(as_paste && "\n\t".contains(c)) { ' ' } else { c };
    let text: String = prompt.trim().replace("\r\n", "\n").chars().map(harmless).collect();
    let lead = if text.trim_start().starts_with(MODE_KEYS) { "Prompt: " } else { "" };
    // After a backslash, or a path that is being completed, Enter would not send.
    if as_paste { format!("\x1b[200~{lead}{text} \x1b[201~") } else { format!("{lead}{text} ") }
}

#[derive(Debug)]
pub(crate) struct ClaudeTui {
    pub program: Program,
    pub options: PipeOptions,
    pub extra_args: Vec<String>,
    /// Where Claude Code keeps its transcripts.
    pub projects: Option<PathBuf>,
}

impl ClaudeTui {
    /// The messages from the first prompt on in Claude Code's transcript, if it has written one.
    async fn transcript(&self, id: Uuid) -> Vec<Message> {
        let projects = self.projects.clone();
        let mut messages = unblock(move || {
            let path = projects.iter().find_map(|folder| transcripts_of(folder, &id.to_string()).next());
            path.map(|path| read_transcript(&path, Thread::Main).draft.messages).unwrap_or_default()
        })
        .await;
        let prompt = messages.iter().position(|message| matches!(message.kind, Kind::Prompt(_)));
        messages.split_off(prompt.unwrap_or(0))
    }

    /// Runs one prompt. If there is an `on_text`, its pieces add up to the answer.
    pub(crate) async fn run(
        &self,
        prompt: &str,
        cancel: &CancellationToken,
        mut on_text: Option<&mut (dyn FnMut(&str) + Send)>,
    ) -> Result<PipeResult> {
        let listener = Listener::new().map_err(Error::io("create", Path::new("a temporary folder")))?;
        let id = Uuid::new_v4();
        let mut command = self.program.command();
        // The other renderer has no scrollback, and the screen's own default mode approves calls.
        let settings = json!({"tui": "default", "hooks": listener.hooks()});
        command.env("CLAUDE_CODE_NO_FLICKER", "0").arg(format!("--settings={settings}"));
        command.args(["--permission-mode", "default", "--session-id", &id.to_string()]).args(&self.extra_args);
        let mut terminal = Terminal::start(&command).map_err(|error| {
            Error::backend_because(&format!("cannot start {}", self.program.path().display()), error)
        })?;
        let options = self.options;
        let start = Instant::now();
        let mut stage = Stage::Starting;
        let mut lines = Vec::new();
        let mut view;
        let mut heard;
        let mut changed_at = start;
        let mut was_busy = false;
        let mut shown = String::new();

        let failure = loop {
            let next_look = Instant::now() + options.snapshot_interval.min(options.max);
            let read_output = async { while Instant::now() < next_look && terminal.advance().await {} };
            let read = cancel.run_until_cancelled(timeout_at(next_look, read_output)).await;
            let has_ended = matches!(read, Some(Ok(()))) && Instant::now() < next_look;
            let now = Instant::now();
            let earlier = std::mem::replace(&mut lines, terminal.lines());
            view = View::of(&lines);
            let folder = listener.folder();
            heard = unblock(move || Heard::read(&folder)).await;
            changed_at = if lines == earlier { changed_at } else { now };
            let ends_in_answer = view.turns.last().is_some_and(|turn| turn.role == ScreenRole::Assistant);
            let has_answer = stage == Stage::Sent && (heard.has_stopped || ends_in_answer);
            was_busy |= stage == Stage::Sent && view.is_busy;

            if let Some(on_text) = &mut on_text
                && let Some(new) = heard.text.strip_prefix(&shown).filter(|new| !new.is_empty())
            {
                on_text(new);
                shown += new;
            }
            let is_waiting = view.input.is_some() && !view.is_busy;
            let idle_time = if was_busy && is_waiting && heard.text.is_empty() {
                options.idle.min(3 * options.snapshot_interval)
            } else {
                options.idle
            };
            let is_final = |last: &Message| matches!(&last.kind, Kind::Reply(reply) if reply.stop_reason == Some(StopReason::EndTurn));
            // If the hooks speak at all, they tell whether more is to come.
            let may_be_over =
                has_answer && is_waiting && lines == earlier && (heard.has_stopped || heard.text.is_empty());
            let is_recorded = may_be_over && self.transcript(id).await.last().is_some_and(is_final);
            match stage {
                _ if let Some(error) = &heard.failure => break Some(format!("Claude Code has failed: {error}")),
                _ if view.has_dialog && (lines == earlier || stage != Stage::Sent) => {
                    break Some(
                        "Claude Code asks something that only you can answer; run `claude` there yourself".to_owned(),
                    );
                }
                _ if has_answer
                    && !view.is_busy
                    && (now - changed_at >= idle_time || (is_waiting && (has_ended || is_recorded))) =>
                {
                    break None;
                }
                _ if has_ended => break Some("Claude Code ended before it had answered".to_owned()),
                _ if cancel.is_cancelled() => break Some("interrupted".to_owned()),
                _ if now - start >= options.max => {
                    break Some(format!("the answer was not finished after {:?}", options.max));
                }
                // Keys could answer a dialog that was not recognised, so none is pressed blindly.
                Stage::Starting
                    if view.input.is_some()
                        || (now - start >= options.warmup && lines.iter().any(|line| line.starts_with(['>', '❯']))) =>
                {
                    terminal.press(keystrokes(prompt, terminal.takes_pastes()));
                    stage = Stage::Typed(now);
                }
                Stage::Starting if now - start >= options.warmup => {
                    break Some(format!("no input line appeared within {:?}", options.warmup));
                }
                Stage::Typed(at) if (changed_at > at && lines == earlier) || now - at >= options.step_delay => {
                    terminal.press("\r");
                    stage = Stage::Sent;
                }
                _ => {}
            }
        };
        let messages = if stage == Stage::Sent { self.transcript(id).await } else { Vec::new() };
        // Dropping it waits for the program to die.
        unblock(|| drop(terminal)).await;
        let turns = if stage == Stage::Sent { view } else { View::default() };
        let result = PipeResult::new(id, turns, &lines, &messages, heard, failure);
        if let Some((on_text, rest)) = on_text.zip(result.answer.strip_prefix(&shown).filter(|rest| !rest.is_empty())) {
            on_text(rest);
        }
        Ok(result)
    }
}
