//! Stores a prompt, with all that the model is told beside it.

use super::parts::Turn;
use crate::engine::briefing::Brief;
use crate::engine::event::Event;
use crate::policy::hooks::StartSource;
use crate::record::store::Change;
use crate::session::context::{WindowPlan, compaction};
use crate::session::{Block, Image, Kind, Message, Note, PromptInfo, Session, Topic, TurnStatus};
use crate::system::blocking::unblock;
use crate::tools::route::{Catalogue, Entry};
use crate::{Error, Result, WarningKind};

/// What the user says in a turn. Any string converts into one.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// Free text, or a `/command` with its arguments.
    pub text: String,
    /// Images to send along.
    pub images: Vec<Image>,
    /// Whether the text is sent as it is, with no `/command`, `@file` or routing. That suits text that the user did not type.
    pub is_verbatim: bool,
}

impl Prompt {
    /// The size of the longest text. The API takes no larger request.
    pub const MAX_BYTES: usize = 32 << 20;
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// Where a prompt came from.
pub(super) enum Origin {
    Typed,
    /// `own_words` is the text without the output of the template's commands.
    Template {
        typed: String,
        own_words: String,
        hook_notes: Vec<Note>,
    },
    Queue,
}

/// Whether a prompt is so long that its tokens must be counted to know if it fits.
/// An interrupt during the count drops the prompt.
pub(super) fn may_not_fit(text: &str, plan: WindowPlan) -> bool {
    text.len() as u64 > plan.window / 2
}

/// Turns the first `count` queued messages into prompts. Returns the events for that.
pub(super) async fn dequeue(turn: &mut Turn<'_>, count: usize) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for _ in 0..count {
        let Some(text) = turn.recorder.session().head.metadata.queued.first().cloned() else { break };
        let turns_before = turn.recorder.session().head.metadata.turn_count;
        turn.setup.steering.get().is_dequeuing = true;
        let stored = store_prompt(turn, text.clone().into(), Origin::Queue, None).await;
        turn.setup.steering.get().is_dequeuing = false;
        match stored {
            Ok(_) if turn.recorder.session().head.metadata.turn_count == turns_before => break,
            Ok(drift) => events.extend([Event::Dequeued(text)].into_iter().chain(drift)),
            // It would block the queue for good. It stays in the transcript, unsent.
            Err(error @ (Error::Invalid { .. } | Error::RefusedByHook { .. } | Error::TooLarge { .. })) => {
                turn.recorder.append(Message::of_text(Kind::Command, text))?;
                let rest = turn.recorder.session().head.metadata.queued[1..].to_vec();
                turn.recorder.record(Change::Queue(rest))?;
                turn.recorder.warn(WarningKind::Prompt, format!("a queued message is not sent: {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(events)
}

/// Returns the event for the drift that the model is told of. `routing` has the entries that the prompt was routed to.
pub(super) async fn store_prompt(
    turn: &mut Turn<'_>,
    prompt: Prompt,
    origin: Origin,
    routing: Option<(&[Entry], &Catalogue)>,
) -> Result<Option<Event>> {
    let was_queued = matches!(origin, Origin::Queue);
    let (typed, own_words, earlier_notes) = match origin {
        Origin::Template { typed, own_words, hook_notes } => (Some(typed), Some(own_words), hook_notes),
        Origin::Typed | Origin::Queue => (None, None, Vec::new()),
    };
    turn.compactor.learn_window(&mut turn.recorder).await;
    let is_first = !*turn.has_prompted;
    if is_first {
        turn.prepare_servers().await;
    }
    let start = start_source(&turn.recorder.session(), is_first);
    let judged = turn.hooks.before_prompt(&mut turn.recorder, typed.as_ref().unwrap_or(&prompt.text), start).await?;
    // If it were stored, the next turn would send it past the hooks.
    let Some(hook_notes) = judged else { return Ok(None) };
    // A subagent's prompt comes from a model, which has tools to read files with.
    let own_words = own_words.as_ref().unwrap_or(&prompt.text);
    let attachments = if turn.setup.subagent.is_none() && !prompt.is_verbatim {
        turn.aside().attachments(own_words).await?
    } else {
        Vec::new()
    };
    let is_bulky = may_not_fit(&prompt.text, turn.compactor.plan());
    let caption = Some(prompt.text).filter(|text| !text.trim().is_empty()).map(Block::text);
    let content: Vec<_> = prompt.images.into_iter().map(Block::Image).chain(caption).collect();

    // After an interrupt the prompt is stored without a brief. The next turn then tells the model what it has missed.
    let cancel = turn.cancel.clone();
    let brief = cancel.run_until_cancelled(brief(turn, &content, routing)).await;
    if brief.is_none() && is_bulky {
        return Ok(None);
    }
    let Brief { preamble, mut notes, receipt, .. } = brief.transpose()?.unwrap_or_default();
    // A running turn counts as interrupted until it ends.
    notes.retain(|note| note.topic != Topic::Interruption || !turn.has_prompt);
    notes.extend(earlier_notes.into_iter().chain(hook_notes));

    let recorder = &mut turn.recorder;
    let last_status = recorder.session().head.metadata.last_status;
    let continues =
        !matches!(last_status, None | Some(TurnStatus::Success | TurnStatus::Offline | TurnStatus::Refusal));
    let message =
        Message::new(Kind::Prompt(PromptInfo { typed, continues, was_queued, notes }), content).with_preamble(preamble);
    recorder.with_writer(|writer| writer.append(message)).await?;
    turn.has_prompt = true;
    *turn.has_prompted = true;
    recorder.settings.model = Some(turn.model.session_model.clone());
    recorder.settings.backend = Some(turn.backend);
    if !attachments.is_empty() {
        recorder.append(Message::new(Kind::Note, attachments))?;
    }
    let drift = receipt.store(recorder)?;
    recorder.sync().await.map(|()| drift)
}

/// How the session starts, if this prompt starts it: the first since the engine was opened, or since a `/clear`.
fn start_source(session: &Session, is_first: bool) -> Option<StartSource> {
    let is_cleared = session.live().all(|(_, message)| !matches!(message.kind, Kind::Prompt(_) | Kind::Compaction(_)));
    if session.head.metadata.turn_count == 0 {
        Some(StartSource::Startup)
    } else if is_cleared {
        Some(StartSource::Clear)
    } else {
        is_first.then_some(StartSource::Resume)
    }
}

/// The brief with the notes of routing. It is an error if `content` would leave no room in the window.
async fn brief(turn: &mut Turn<'_>, content: &[Block], routing: Option<(&[Entry], &Catalogue)>) -> Result<Brief> {
    let (head, in_force, pins) = {
        let session = turn.recorder.session();
        (session.head.clone(), session.preamble().cloned(), session.pins())
    };
    let briefing = turn.briefing.clone();
    let plan = turn.compactor.plan();
    let content = content.to_vec();
    let (mut brief, fits) = unblock(move || {
        let brief = briefing.for_prompt(&head, in_force.as_ref(), plan.window);
        let preamble = brief.preamble.as_ref().or(in_force.as_ref()).filter(|_| briefing.backend.has_model);
        let fits = preamble.map(|preamble| compaction::ensure_fits(preamble, &pins, &content, plan)).transpose();
        (brief, fits)
    })
    .await;
    turn.recorder.report(std::mem::take(&mut brief.warnings));
    fits?;
    if let Some((routed, catalogue)) = routing {
        let reporter = turn.reporter(catalogue);
        brief.notes.extend(reporter.routing_notes(routed).await);
    }
    Ok(brief)
}
