//! What outlasts a compaction word for word: the user's words, the reports of subagents, and the skills that are loaded.

use std::collections::{HashMap, HashSet};

use super::blocks::step_line;
use super::decisions;
use super::sentences::excerpt;
use super::tokens::estimate;
use crate::session::{Kind, Message, Session, Step, StepKind, ToolResult, ToolUse, handle};

/// How a skill's text ends, before the path.
pub(crate) const SKILL_FOLDER: &str = "\n\nThis skill's files are in ";
/// In Claude Code a skill's call gets this result, and the skill follows as a note.
const CLAUDE_LAUNCHING: &str = "Launching skill: ";
const CLAUDE_SKILL: &str = "Base directory for this skill: ";
const SUBAGENT: &str = "The subagent ";
const HAS_ENDED: &str = " has ended:\n";
/// A smaller piece of a report is of no use.
const MIN_REPORT_TOKENS: u64 = 100;

/// Goes through a conversation in order, and finds what lasts in each message.
#[derive(Default)]
pub(crate) struct Finder {
    /// The calls that await their results, by their IDs.
    calls: HashMap<String, ToolUse>,
}

impl Finder {
    pub(crate) fn find(&mut self, number: usize, message: &Message) -> Vec<Step> {
        match &message.kind {
            Kind::Prompt(prompt) => {
                let text = message.text();
                let typed = prompt.typed.as_ref().filter(|_| text.contains(SKILL_FOLDER));
                let name = typed.and_then(|typed| typed.trim().strip_prefix('/')?.split_whitespace().next());
                let skill = name.map(|name| skill(number, name, &text));
                [Step::new(number, message.typed())].into_iter().chain(skill).collect()
            }
            Kind::Note => {
                let text = message.text();
                if let Some((name, report)) = report_in_note(&text) {
                    let step =
                        Step { message: number, text: format!("Report of {name}:\n{report}"), kind: StepKind::Report };
                    return decisions::relayed(number, report).into_iter().chain([step]).collect();
                }
                let folder = text.strip_prefix(CLAUDE_SKILL).and_then(|rest| rest.lines().next());
                Vec::from_iter(
                    folder.and_then(|folder| folder.rsplit('/').next()).map(|name| skill(number, name, &text)),
                )
            }
            _ => {
                self.calls.extend(message.calls().map(|call| (call.id.clone(), call.clone())));
                let of_result = |result: &ToolResult| {
                    let call = self.calls.remove(&result.tool_use_id)?;
                    Some([decisions::in_result(number, &call, result), report_or_skill(number, &call, result)])
                };
                message.results().filter_map(of_result).flatten().flatten().collect()
            }
        }
    }
}

/// The text of the note with the report of a subagent whose result no call awaits.
pub(crate) fn subagent_report(name: &str, report: &str) -> String {
    format!("{SUBAGENT}{name}{HAS_ENDED}{report}")
}

fn report_in_note(note: &str) -> Option<(&str, &str)> {
    let text = note.strip_prefix("<qport-note topic=\"job\">\n")?.strip_suffix("\n</qport-note>")?;
    text.strip_prefix(SUBAGENT)?.split_once(HAS_ENDED)
}

/// What the user has decided in a session, in order.
pub(crate) fn decisions_in(session: &Session) -> Vec<String> {
    let mut finder = Finder::default();
    let steps = session.live().flat_map(|(number, message)| match &message.kind {
        Kind::Compaction(compaction) => compaction.prompts.clone(),
        _ => finder.find(number, message),
    });
    steps.filter(|step| step.kind.is_decision()).map(|step| step.text).collect()
}

fn report_or_skill(number: usize, call: &ToolUse, result: &ToolResult) -> Option<Step> {
    let input = |key| call.input.get(key)?.as_str();
    match call.name.as_str() {
        _ if result.is_error => None,
        _ if decisions::starts_subagent(call) => {
            let text = format!("Report on \"{}\":\n{}", input("description").unwrap_or("a job"), result.content.text());
            Some(Step { message: number, text, kind: StepKind::Report })
        }
        "Skill" => {
            let text = Some(result.content.text()).filter(|text| !text.starts_with(CLAUDE_LAUNCHING))?;
            Some(skill(number, input("skill")?.trim().trim_start_matches('/'), &text))
        }
        _ => None,
    }
}

/// Its first line tells it from other skills.
fn skill(number: usize, name: &str, text: &str) -> Step {
    Step { message: number, text: format!("The skill {name}:\n{text}"), kind: StepKind::Skill }
}

/// The step in about `bytes`, with the way to the rest.
pub(super) fn shortened(step: &Step, text: &str, bytes: usize) -> Step {
    let pointer = format!("\n[Shortened; Recall {} has it all.]", handle(step.message));
    let text = text.strip_suffix(&pointer).unwrap_or(text);
    let text = if text.len() > bytes { excerpt(text, bytes) } else { text.to_owned() };
    Step { text: text + &pointer, ..*step }
}

/// The step in at most about `limit` tokens.
pub(super) fn within(step: Step, limit: u64) -> Step {
    match size(&step) {
        tokens if tokens <= limit => step,
        tokens => shortened(&step, &step.text, (step.text.len() as u64 * limit / tokens) as usize / 10 * 9),
    }
}

pub(super) fn size(step: &Step) -> u64 {
    estimate(&step_line(step))
}

/// The latest reports, in `limit` tokens. Each of a batch of long ones keeps a part.
pub(super) fn fitted_reports(reports: &[Step], limit: u64) -> Vec<Step> {
    /// So many subagents often run together.
    const BATCH: usize = 3;
    let mut left = limit;
    let mut kept = Vec::new();
    for (age, report) in reports.iter().rev().enumerate() {
        let earlier = reports.iter().rev().take(BATCH).skip(age + 1);
        let reserved: u64 = earlier.map(|report| size(report).min(limit / BATCH as u64)).sum();
        let room = left.saturating_sub(reserved);
        if room < MIN_REPORT_TOKENS.min(size(report)) {
            break;
        }
        let report = within(report.clone(), room);
        left = left.saturating_sub(size(&report));
        kept.push(report);
    }
    kept.reverse();
    kept
}

/// Each skill once, in `limit` tokens. Half a skill would mislead, so one that does not fit is only named.
pub(super) fn fitted_skills(skills: &[Step], limit: u64) -> Vec<Step> {
    let mut left = limit;
    let mut headings = HashSet::new();
    let mut kept = Vec::new();
    for skill in skills.iter().rev() {
        let heading = skill.text.lines().next().unwrap_or_default();
        if !headings.insert(heading) {
            continue;
        }
        let advice =
            format!("It is no longer here. Before you follow it, load it again, or Recall {}.", handle(skill.message));
        let named = Step { text: format!("{heading}\n{advice}"), ..*skill };
        let step = if size(skill) <= left { skill.clone() } else { named };
        left = left.saturating_sub(size(&step));
        kept.push(step);
    }
    kept.reverse();
    kept
}
