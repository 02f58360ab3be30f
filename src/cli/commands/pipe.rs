//! `qport pipe`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use qport::claude_code::{PipeOptions, PipeResult, ScreenRole, pipe};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::cli::failure::{Exit, Failure, Kind, Outcome};
use crate::cli::settings::Global;
use crate::cli::signals::Signals;
use crate::cli::{input, runtime, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// What to type; piped input is added to it
    #[arg(value_name = "PROMPT", conflicts_with = "prompt")]
    text: Option<String>,
    /// The same, as an option
    #[arg(long, allow_hyphen_values = true)]
    prompt: Option<String>,
    /// What to print
    #[arg(long, value_enum, default_value = "json", ignore_case = true)]
    format: Format,
    /// Print a JSON line for each piece of text, and then the result
    #[arg(long, conflicts_with = "format")]
    stream: bool,
    /// Start `claude` in this folder
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Use this `claude` program (or set CLAUDE_PATH)
    #[arg(long, value_name = "PATH")]
    bin: Option<PathBuf>,
    /// Wait at most this long for the input line [default: 4s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    warmup: Option<Duration>,
    /// Wait at most this long between typing and Enter [default: 600ms]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    step_delay: Option<Duration>,
    /// Take a screen that stands still this long as finished [default: 4s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    idle: Option<Duration>,
    /// Give up after this long [default: 120s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max: Option<Duration>,
    /// Look at the screen this often [default: 150ms]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    snapshot_interval: Option<Duration>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A result as `claude -p` prints it
    Json,
    /// The answer alone
    Text,
    /// The prompt, the calls and the answers, as a JSON array
    Turns,
    /// The screen with its scrollback
    Screen,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.to_lowercase().parse::<jiff::SignedDuration>().ok().and_then(|span| Duration::try_from(span).ok());
    span.filter(|span| (Duration::from_millis(1)..Duration::from_hours(24)).contains(span))
        .ok_or("write a time below a day, such as 600ms, 4s or 2m")
}

impl Args {
    fn options(&self) -> PipeOptions {
        let mut options = PipeOptions::default();
        options.warmup = self.warmup.unwrap_or(options.warmup);
        options.step_delay = self.step_delay.unwrap_or(options.step_delay);
        options.idle = self.idle.unwrap_or(options.idle);
        options.max = self.max.unwrap_or(options.max);
        options.snapshot_interval = self.snapshot_interval.unwrap_or(options.snapshot_interval);
        options
    }

    pub(super) fn run(self, global: &Global) -> Outcome {
        let options = self.options();
        let started = Instant::now();
        let mut config = global.config();
        // A relative program is meant from here, not from where it will run.
        let bin =
            self.bin
                .map(|bin| {
                    if bin.components().count() > 1 {
                        std::path::absolute(config.working_dir.join(bin))
                    } else {
                        Ok(bin)
                    }
                })
                .transpose()?;
        config.working_dir.push(self.cwd.unwrap_or_default());
        config.load_settings()?;
        config.claude_bin = bin.or(config.claude_bin);
        let prompt = input::with_piped_input(self.text.or(self.prompt).as_deref())?;

        let cancel = CancellationToken::new();
        let mut is_interrupted = false;
        let mut print_delta = |text: &str| {
            terminal::print_json(&json!({"type": "text_delta", "text": text})).unwrap_or_else(|_| cancel.cancel())
        };
        let result = runtime::block_on(async {
            let mut signals = Signals::listen()?;
            let listen = async {
                signals.next().await;
                is_interrupted = true;
                cancel.cancel();
                std::future::pending().await
            };
            tokio::select! {
                result = pipe(&config, &prompt, options, &cancel, self.stream.then_some(&mut print_delta)) => result.map_err(Failure::from),
                never = listen => never,
            }
        })??;

        let kind = if is_interrupted { Kind::Interrupted } else { Kind::Backend };
        let failure = result
            .failure
            .as_ref()
            .map(|cause| Failure::new(kind, cause, "if `claude -p` works for you, `qport -p` is the surer way"));
        match if global.json { Format::Json } else { self.format } {
            Format::Json => terminal::print_json(&as_json(&result, failure.as_ref(), started.elapsed())),
            Format::Text => terminal::print_answer(&result.answer),
            Format::Turns => terminal::print_json(&result.turns),
            Format::Screen => terminal::print(&result.screen),
        }?;
        Ok(failure.map_or(Exit::Done, |failure| failure.report(false)))
    }
}

fn as_json(result: &PipeResult, failure: Option<&Failure>, duration: Duration) -> Value {
    let (usage, cost) = result.usage.unzip();
    let source = match result {
        PipeResult { is_from_transcript: true, .. } => "transcript",
        PipeResult { is_from_hooks: true, .. } => "hooks",
        _ => "screen",
    };
    let mut json = json!({
        "type": "result",
        "subtype": if failure.is_some() { "error_during_execution" } else { "success" },
        "is_error": failure.is_some(),
        "result": result.answer,
        "session_id": result.session_id,
        "usage": usage,
        "total_cost_usd": cost,
        "duration_ms": duration.as_millis(),
        "num_turns": 1 + result.turns.iter().filter(|turn| turn.role == ScreenRole::ToolResult).count(),
        "permission_denials": [],
        "source": source,
        "turns": result.turns,
    });
    if let Some(failure) = failure {
        json["error"] = json!(failure);
    }
    json
}
