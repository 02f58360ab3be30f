//! Turns an engine's events into output: results on stdout, progress on stderr.

mod answer;
mod calls;
mod code;
mod hits;
pub(super) mod json;
mod markdown;
mod notices;
mod progress;
mod questions;
mod rewind;
mod table;
mod view;
pub(super) mod wrap;

use std::io::{self, IsTerminal};

use qport::turn::MatchKind;
use qport::{Config, Event, TurnResult, TurnStatus};

use self::answer::Answer;
#[cfg(feature = "acp")]
pub(super) use self::calls::todos_of;
pub(super) use self::calls::{FinishedCall, diff_lines, todo_lines};
pub(super) use self::hits::{hit_lines, ranked_lines};
use self::json::Stream;
pub(super) use self::markdown::Markdown;
pub(super) use self::notices::notice;
use self::progress::Progress;
pub(super) use self::questions::{joined, permission_heading, previews_diff};
pub(super) use self::rewind::{files_preview, rewind_file_lines, rewind_preview};
pub(super) use self::view::View;
use super::failure::Failure;
use super::settings::{Global, OutputFormat, TurnFlags};
use super::terminal;

/// Whose habits the output follows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// The answer streams, and a report follows it.
    Report,
    /// The answer streams with its Markdown styled.
    Chat,
    /// As `claude -p`: the final answer alone.
    Print { is_verbose: bool },
}

enum Output {
    Text(Answer),
    Styled(Markdown),
    Watched(View),
    FinalAnswer,
    Json,
    Stream(Stream),
    /// The lines of a stream, to be printed as one array.
    Collected(Stream, Vec<serde_json::Value>),
}

pub(super) struct Renderer {
    output: Output,
    progress: Progress,
    result: Option<TurnResult>,
}

impl Renderer {
    pub(super) fn new(flags: &TurnFlags, global: &Global, config: &Config, style: Style) -> Self {
        let stream = || Stream::new(flags.include_partial_messages, config);
        let output = match (flags.format(global), style) {
            (OutputFormat::Text, Style::Report) if is_watched() => Output::Watched(View::default()),
            (OutputFormat::Text, Style::Report) => Output::Text(Answer::new()),
            (OutputFormat::Text, Style::Chat) => Output::Styled(Markdown::default()),
            (OutputFormat::Text, Style::Print { .. }) => Output::FinalAnswer,
            (OutputFormat::Json, Style::Print { is_verbose: true }) => Output::Collected(stream(), Vec::new()),
            (OutputFormat::Json, _) => Output::Json,
            (OutputFormat::StreamJson, _) => Output::Stream(stream()),
        };
        Self { output, progress: Progress::new(), result: None }
    }

    /// Whether diffs and the output of running commands would be shown.
    pub(super) fn shows_details(&self) -> bool {
        matches!(self.output, Output::Watched(_))
    }

    /// Whether the turn got far enough to have a result.
    pub(super) fn has_started(&self) -> bool {
        self.result.is_some()
    }

    pub(super) fn event(&mut self, event: Event) -> io::Result<()> {
        let is_stream = matches!(self.output, Output::Stream(_) | Output::Collected(..));
        if matches!(event, Event::Subagent { .. }) && !is_stream {
            if notice(&event).is_some() {
                self.progress.event(event);
            }
            return Ok(());
        }
        if let Event::Finished(result) = &event {
            self.result = Some(result.clone());
        }
        match (&mut self.output, &event) {
            (Output::Watched(view), _) => {
                self.progress.make_way_for(&answer::without_labels(&view.event(&event)))?;
                self.progress.watch(view, event);
                return Ok(());
            }
            (Output::Text(answer), Event::Text(text)) => {
                self.progress.pause();
                return answer.push(text);
            }
            (Output::Styled(markdown), Event::Text(text)) => {
                self.progress.make_way_for(&markdown.push(&terminal::inert(text)))?
            }
            (Output::Styled(_), Event::Thinking(_) | Event::Retrying { .. }) => {}
            (Output::Styled(_) | Output::Text(_), Event::Message(reply)) if reply.is_cut_off() => {}
            (Output::Styled(markdown), _) => self.progress.make_way_for(&markdown.finish())?,
            (Output::Text(_), Event::Thinking(_)) | (Output::Json | Output::FinalAnswer, _) => {}
            // On a shared terminal, progress must not land in the middle of the answer's line.
            (Output::Text(answer), Event::Retrying { .. }) => answer.make_room()?,
            (Output::Text(answer), _) => answer.end_paragraph()?,
            (Output::Stream(stream), _) => stream.line(&event).iter().try_for_each(terminal::print_json)?,
            (Output::Collected(stream, lines), _) => lines.extend(stream.line(&event)),
        }
        self.progress.event(event);
        Ok(())
    }

    /// Prints the result, and the reason if the turn did not succeed.
    pub(super) fn finish(self, failure: Option<&Failure>) -> io::Result<()> {
        let Some(mut result) = self.result else { return Ok(()) };
        if let Some(failure) = failure {
            failure.explain();
            if Failure::of_status(result.status).is_none() {
                result.status = TurnStatus::Error;
            }
        }
        let printed = match self.output {
            Output::Text(answer) => {
                answer.finish()?;
                terminal::print_fields(&report(&result))
            }
            Output::Watched(_) => terminal::write("\n").and_then(|()| terminal::print_fields(&report(&result))),
            Output::Styled(_) => Ok(()),
            Output::FinalAnswer if result.text.is_empty() => Ok(()),
            Output::FinalAnswer => terminal::print_answer(&result.text),
            Output::Json => terminal::print_json(&json::Result::new(&result, failure)),
            Output::Stream(stream) => terminal::print_json(&stream.result(&result, failure)),
            Output::Collected(stream, mut lines) => {
                lines.push(stream.result(&result, failure));
                terminal::print_json(&lines)
            }
        };
        progress::sum_up_denials(&result.permission_denials);
        printed
    }
}

fn is_watched() -> bool {
    io::stdout().is_terminal() && io::stderr().is_terminal()
}

fn report(result: &TurnResult) -> Vec<(&'static str, String)> {
    let matched = |kind| result.matches.iter().filter(|found| found.kind == kind).count().to_string();
    let [session, commands, tools, status, duration] = answer::LABELS;
    let mut fields = vec![
        (session, result.session_id.to_string()),
        (commands, matched(MatchKind::Command)),
        (tools, matched(MatchKind::Tool)),
        (status, result.status.to_string()),
        (duration, format!("{:.1}s", result.duration.as_secs_f64())),
    ];
    let usage = result.usage;
    if usage.total_tokens() > 0 {
        let tokens = format!(
            "{} in ({} from the cache), {} out",
            usage.prompt_tokens(),
            usage.cache_read_input_tokens,
            usage.output_tokens
        );
        fields.extend([("Tokens", tokens), ("Cost", result.cost.to_string())]);
    }
    fields
}
