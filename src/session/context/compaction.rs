//! Builds the one message that stands for everything before it.
//!
//! No assistant turn is replayed after a compaction: its thinking was signed over messages that
//! are gone, and a tool loop cannot go on without its thinking. So the past is retold as text in a
//! single user message, which is valid at any point, in the middle of a tool loop too.

use std::collections::HashSet;

use super::blocks::{USER, compaction_blocks, history_text, note_block, step_line};
use super::declined::without_declined;
use super::lasting::{self, Finder};
use super::plan::WindowPlan;
use super::prompts;
use super::retell::{self, Detail};
use super::summary;
use super::tokens::{TokenEstimate, estimate, fit};
use super::visuals::Visuals;
use crate::session::{Block, Compaction, CompactionMethod, Kind, Message, Preamble, Session, Step, StepKind, handle};
use crate::{Error, Result};

// Shares of the room that the fixed parts leave, in percent. Together they stay near half, so
// that many requests extend each other before the next compaction breaks the cache.
const FILES_SHARE: u64 = 8;
const FRESH_SHARE: u64 = 25;
const HISTORY_SHARE: u64 = 30;
const PROMPTS_SHARE: u64 = 20;
const REPORTS_SHARE: u64 = 6;
const SKILLS_SHARE: u64 = 6;
const SUMMARY_SHARE: u64 = 15;
const TAIL_SHARE: u64 = 5;
/// Of the whole request. It bounds what is stored, so that one huge prompt does not push the others out for good.
const STORED_PROMPTS_PERCENT: u64 = 15;
/// Beyond this, no tool result would fit beside the prompt.
const MAX_VERBATIM_PERCENT: u64 = 80;
const MAX_SUMMARY_TOKENS: u64 = 6000;
const MAX_FRESH_BLOCKS: usize = 100;

/// A compaction in the making. As it stands it is stage one: stubs in place of old output.
#[derive(Debug)]
pub(crate) struct Draft {
    pub compaction: Compaction,
    /// The tokens left beside what is carried verbatim.
    room: u64,
    /// The messages that the compaction has whole already, so that they are no recent output.
    kept_whole: HashSet<usize>,
}

impl Draft {
    /// `overflows` counts the server's refusals so far: each shows that estimates are too low.
    pub(crate) fn new(
        session: &Session,
        preamble: &Preamble,
        plan: WindowPlan,
        overflows: u32,
        is_in_turn: bool,
    ) -> Result<Self> {
        let mut compaction = Compaction { pins: session.pins(), ..Compaction::default() };
        let mut finder = Finder::default();
        let mut found = Vec::new();
        for (number, message) in without_declined(session) {
            match &message.kind {
                Kind::Compaction(earlier) => {
                    compaction = Compaction {
                        pins: compaction.pins,
                        fresh: Vec::new(),
                        // They are counted with the compaction that made them.
                        summary_requests: None,
                        ..(**earlier).clone()
                    };
                    if earlier.prompts.is_empty() {
                        // Format 1 kept them only among the steps.
                        let typed =
                            |step: &Step| Some(Step { text: step.text.strip_prefix(USER)?.to_owned(), ..*step });
                        compaction.prompts = earlier.history.iter().filter_map(typed).collect();
                    }
                }
                Kind::Clear { .. } => compaction.cleared_at = number,
                Kind::Prompt(prompt) => {
                    let joined = [compaction.task.as_slice(), &message.content].concat();
                    let is_joined = prompt.continues && ensure_fits(preamble, &compaction.pins, &joined, plan).is_ok();
                    compaction.task = if is_joined { joined } else { message.content.clone() };
                    compaction.task_message = number;
                }
                _ => {}
            }
            let lasting = finder.find(number, &message);
            compaction.history.extend(told(number, &message, &lasting));
            found.extend(lasting);
        }
        for step in &found {
            compaction.keep(step.clone());
        }
        // A finished task that no longer fits must not block the session: it is in the history too.
        let fixed = match ensure_fits(preamble, &compaction.pins, &compaction.task, plan) {
            Err(_) if !is_in_turn => {
                compaction.task = Vec::new();
                compaction.task_message = 0;
                ensure_fits(preamble, &compaction.pins, &[], plan)?
            }
            other => other?,
        };
        let room = plan.prompt_tokens.saturating_sub(fixed.tokens()) >> overflows.saturating_sub(1);

        compaction.method = CompactionMethod::Stubs;
        compaction.todos = session.todos();
        let mut draft = Self { compaction, room, kept_whole: HashSet::new() };
        draft.fit_what_lasts(plan);
        let Compaction { reports, skills, .. } = &draft.compaction;
        let is_whole = |step: &&Step| step.kind.is_decision() || reports.contains(step) || skills.contains(step);
        draft.kept_whole = found.iter().filter(is_whole).map(|step| step.message).collect();
        draft.compaction.files_read = draft.file_list(session, false);
        draft.compaction.files_changed = draft.file_list(session, true);
        if is_in_turn {
            draft.trim_recent_output(session, u64::MAX);
        }
        Ok(draft)
    }

    /// Keeps only `limit` tokens of the output that the model has seen already.
    pub(crate) fn trim_recent_output(&mut self, session: &Session, limit: u64) {
        // Reports and skills are output too, and come first.
        let lasting = self.compaction.reports.iter().chain(&self.compaction.skills).map(lasting::size).sum();
        let limit = limit.min(self.share(FRESH_SHARE).saturating_sub(lasting));
        self.compaction.fresh = fresh(session, self.share(FRESH_SHARE), limit, &self.kept_whole);
    }

    fn fit_what_lasts(&mut self, plan: WindowPlan) {
        let prompts = std::mem::take(&mut self.compaction.prompts);
        self.compaction.prompts = prompts::fitted(prompts, plan.prompt_tokens / 100 * STORED_PROMPTS_PERCENT);
        self.compaction.reports = lasting::fitted_reports(&self.compaction.reports, self.share(REPORTS_SHARE));
        self.compaction.skills = lasting::fitted_skills(&self.compaction.skills, self.share(SKILLS_SHARE));
        self.show_earlier_prompts();
    }

    fn show_earlier_prompts(&mut self) {
        let Compaction { prompts, history, task_message, .. } = &self.compaction;
        let told = history.iter().filter(|step| step.text.starts_with(USER)).map(|step| step.message);
        let shown_elsewhere: HashSet<_> = told.chain([*task_message]).collect();
        let earlier = prompts.iter().filter(|prompt| !shown_elsewhere.contains(&prompt.message));
        let shown = prompts::fitted(earlier.cloned().collect(), self.share(PROMPTS_SHARE));
        self.compaction.earlier_prompts = shown.iter().map(step_line).collect();
    }

    fn share(&self, percent: u64) -> u64 {
        self.room / 100 * percent
    }

    pub(crate) fn summary_tokens(&self) -> u64 {
        self.share(SUMMARY_SHARE).min(MAX_SUMMARY_TOKENS)
    }

    /// The files that were written, or only read; the latest first, as many as fit.
    fn file_list(&self, session: &Session, written: bool) -> Vec<String> {
        let mut files: Vec<_> = session
            .head
            .workspace_context
            .files
            .iter()
            .filter(|(_, mark)| mark.written == written && mark.message > self.compaction.cleared_at)
            .collect();
        files.sort_by_key(|(_, mark)| std::cmp::Reverse(mark.message));
        let kept = count_fitting(files.iter().map(|(name, _)| estimate(name) + 1), self.share(FILES_SHARE) / 2);
        let more = (kept < files.len()).then(|| format!("and {} more", files.len() - kept));
        files[..kept].iter().map(|(name, _)| (*name).clone()).chain(more).collect()
    }

    /// Takes the summary that Claude Code wrote in place of the history.
    pub(crate) fn adopt_summary(&mut self, summary: String) {
        self.take_old_steps(true);
        self.compaction.method = CompactionMethod::ClaudeCode;
        self.compaction.summary = summary;
    }

    /// Whether stubs alone made enough room.
    pub(crate) fn is_small_enough(&self) -> bool {
        let size =
            TokenEstimate::default().with_text(&self.compaction.summary).with_text(&history_text(&self.compaction));
        size.tokens_over(self.share(HISTORY_SHARE)).is_none()
    }

    /// Removes all but the last few steps, and returns them for the summary.
    pub(crate) fn take_old_steps(&mut self, keeps_tail: bool) -> Vec<Step> {
        let limit = if keeps_tail { self.share(TAIL_SHARE) } else { 0 };
        let Compaction { history, task_message, .. } = &mut self.compaction;
        let size = |step: &Step| if step.message == *task_message { 0 } else { estimate(&step_line(step)) };
        let kept = count_fitting(history.iter().rev().map(size), limit);
        let old = history.drain(..history.len() - kept).collect();
        self.show_earlier_prompts();
        old
    }
}

/// A message as a step of the history. `lasting` are the parts of it that a compaction keeps word for word.
fn told(number: usize, message: &Message, lasting: &[Step]) -> Option<Step> {
    let decisions: Vec<_> = lasting.iter().filter(|step| step.kind.is_decision()).collect();
    if let Some(first) = decisions.first() {
        let lines: Vec<_> = decisions.iter().map(|step| format!("{USER}{}", step.text)).collect();
        return Some(Step { text: lines.join("\n"), ..**first });
    }
    match message.kind {
        // The skill's text is kept apart.
        Kind::Prompt(_) if lasting.iter().any(|step| step.kind == StepKind::Skill) => {
            Some(Step::new(number, format!("{USER}{}", message.typed())))
        }
        _ => retell::step(number, message, Detail::Stubs),
    }
}

/// What qport's own compaction would keep word for word of the session's context. It has no summary and no history.
pub(crate) fn what_lasts(session: &Session) -> Compaction {
    let plan = WindowPlan::new(crate::session::models::table::ASSUMED_LIMITS);
    let mut compaction = Compaction { pins: session.pins(), todos: session.todos(), ..Compaction::default() };
    let mut finder = Finder::default();
    for (number, message) in session.live() {
        if let Kind::Compaction(earlier) = &message.kind {
            compaction.prompts.clone_from(&earlier.prompts);
            compaction.reports.clone_from(&earlier.reports);
            compaction.skills.clone_from(&earlier.skills);
        }
        for step in finder.find(number, message) {
            compaction.keep(step);
        }
    }
    let mut draft = Draft { compaction, room: plan.prompt_tokens, kept_whole: HashSet::new() };
    draft.fit_what_lasts(plan);
    draft.compaction
}

/// Compacts without a model, as qport does when no summary can be had.
pub(crate) fn without_model(session: &Session, plan: WindowPlan, is_in_turn: bool) -> Result<Compaction> {
    let mut draft = Draft::new(session, &Preamble::default(), plan, 0, is_in_turn)?;
    draft.compaction.tokens_before = TokenEstimate::of_context(session).tokens();
    if !draft.is_small_enough() {
        let steps = draft.take_old_steps(is_in_turn);
        draft.compaction.summary = summary::digest(&draft.compaction.summary, &steps, draft.summary_tokens());
        draft.compaction.method = CompactionMethod::Digest;
    }
    draft.compaction.tokens_after =
        TokenEstimate::default().with_blocks(&compaction_blocks(&draft.compaction)).tokens();
    Ok(draft.compaction)
}

/// How many of `sizes`, from the first on, fit into `limit`.
pub(super) fn count_fitting(sizes: impl Iterator<Item = u64>, limit: u64) -> usize {
    let mut total = 0;
    sizes
        .take_while(|size| {
            total += size;
            total <= limit
        })
        .count()
}

/// Checks that what is carried verbatim leaves room to work in, and returns it.
pub(crate) fn ensure_fits(
    preamble: &Preamble,
    pins: &[String],
    task: &[Block],
    plan: WindowPlan,
) -> Result<TokenEstimate> {
    let standing = || {
        TokenEstimate::default()
            .with_preamble(preamble)
            .with_text(&pins.concat())
            .with_text(include_str!("templates/compacted.md"))
    };
    let most = plan.prompt_tokens / 100 * MAX_VERBATIM_PERCENT;
    let all = standing().with_blocks(task);
    let Some(total) = all.tokens_over(most) else { return Ok(all) };
    let standing = standing().tokens();
    let window = plan.window;
    Err(match most.checked_sub(standing) {
        Some(limit) => Error::TooLarge { what: "the prompt", tokens: total.saturating_sub(standing), limit, window },
        None => Error::TooLarge {
            what: "the system prompt with instructions, tools and pins",
            tokens: standing,
            limit: most,
            window,
        },
    })
}

/// Checks that pins, which every request carries, leave most of the window for the work.
pub(crate) fn ensure_pins_fit(pins: &[String], plan: WindowPlan) -> Result<()> {
    let limit = plan.prompt_tokens / 4;
    match TokenEstimate::default().with_text(&pins.concat()).tokens_over(limit) {
        Some(tokens) => Err(Error::TooLarge { what: "all that is pinned", tokens, limit, window: plan.window }),
        None => Ok(()),
    }
}

/// What the model has not seen yet, cut to fit if need be, after as much recent output as fits whole.
fn fresh(session: &Session, limit: u64, recent_limit: u64, kept_whole: &HashSet<usize>) -> Vec<Block> {
    let last_reply = session.live().rfind(|(_, message)| message.is_reply()).map_or(0, |(number, _)| number);
    let mut sent = without_declined(session);
    sent.retain(|(number, message)| !kept_whole.contains(number) || message.is_prompt());
    let items = |is_unseen: bool| {
        let messages = sent.iter().rev().filter(move |(number, _)| (*number > last_reply) == is_unseen);
        messages.flat_map(move |(number, message)| output_of(*number, message, is_unseen).into_iter().rev())
    };
    let size = |block: &Block| TokenEstimate::default().with_blocks(std::slice::from_ref(block)).tokens();

    let unseen: Vec<_> = items(true).collect();
    let each = limit / unseen.len().max(1) as u64;
    let is_crowded = unseen.iter().map(size).sum::<u64>() > limit;
    let cut = |block: Block| match block {
        Block::Text { text, .. } if is_crowded => Some(Block::text(fit(&text, each))),
        image => Some(image).filter(|image| !is_crowded || size(image) <= each),
    };
    let mut visuals = Visuals::default();
    let within_limits = |block: Block| match visuals.admit(&block) {
        true => block,
        false => note_block("output", "An image or a PDF is left out here, since a request cannot hold so many."),
    };
    let mut kept: Vec<_> = unseen.into_iter().take(MAX_FRESH_BLOCKS).filter_map(cut).map(within_limits).collect();
    let left = limit.saturating_sub(kept.iter().map(size).sum()).min(recent_limit);
    let recent = || items(false).filter(|block| block.as_text().is_some());
    kept.extend(recent().take(count_fitting(recent().map(|block| size(&block)), left)));
    kept.reverse();
    kept
}

fn output_of(number: usize, message: &Message, is_unseen: bool) -> Vec<Block> {
    match &message.kind {
        Kind::Prompt(prompt) if is_unseen => {
            prompt.notes.iter().map(|note| note_block(note.topic, &note.text)).collect()
        }
        Kind::Note if is_unseen => message.content.clone(),
        Kind::Compaction(earlier) if is_unseen => earlier.fresh.clone(),
        _ => {
            let of_result = |result: &crate::session::ToolResult| {
                let text = note_block("output", &format!("[{}] {}", handle(number), result.content.text()));
                let images = result.content.blocks().iter().filter(|block| block.is_visual());
                [text].into_iter().chain(images.cloned()).collect::<Vec<_>>()
            };
            message.results().flat_map(of_result).collect()
        }
    }
}
