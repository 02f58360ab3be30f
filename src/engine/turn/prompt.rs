//! What becomes of a prompt: it is checked, routed and stored, and then answered.

use tokio_util::sync::CancellationToken;

use super::parts::Turn;
use super::templates::{self, Expansion};
use super::{agent_loop, aside, commands, model_loop};
use crate::blocking::unblock;
use crate::context::compaction;
use crate::engine::briefing::Brief;
use crate::engine::driver::Driver;
use crate::engine::event::{Event, TurnResult, TurnStart};
use crate::engine::state::Setup;
use crate::hooks::StartSource;
use crate::route::{Action, Catalogue, Entry, RouteMatch};
use crate::session::{BackendKind, Block, Image, Kind, Message, Note, PromptInfo, Session, Topic, TurnStatus};
use crate::store::Change;
use crate::text::Redaction;
use crate::{Error, Result};

const OFFLINE_NOTICE: &str = "No model was called: this is the offline backend. The prompt is stored, and Claude will see it \
    in the next turn that has a model. To get one, set ANTHROPIC_API_KEY, or install Claude Code and sign in.";

/// What the user says in a turn. Any string converts into one.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// Free text, or a `/command` with its arguments.
    pub text: String,
    /// Images to send along.
    pub images: Vec<Image>,
}

impl Prompt {
    /// The size of the longest text. The API takes no larger request.
    pub const MAX_BYTES: usize = 32 << 20;
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }
}

/// What the catalogue makes of a prompt.
struct Routing {
    /// The prompt without its secrets.
    text: String,
    /// The command that the prompt starts with, and the arguments after it.
    named: Option<(Entry, String)>,
    /// The entries that its words point to, best first. A command that it names is the first.
    ranked: Vec<Entry>,
    matches: Vec<RouteMatch>,
}

/// Where a prompt came from, if a template made it.
struct Origin {
    typed: String,
    /// See [`Expansion::own_words`].
    own_words: String,
}

/// Runs a turn to its end. An error before the prompt is stored leaves the session as it was.
pub(in crate::engine) async fn run(mut turn: Turn<'_>, driver: &mut Driver, prompt: Prompt) -> Result<TurnResult> {
    check(&prompt)?;
    turn.check_model()?;
    // A call that crashed has left its checkpoint open. Close it before this turn changes any file.
    turn.gate.checkpointer.close_unfinished(&mut turn.recorder).await;

    let Prompt { text, images } = prompt;
    let (setup, redaction) = (turn.setup.clone(), turn.redaction.clone());
    let abandon = if may_not_fit(&turn, &text) { turn.cancel.clone() } else { CancellationToken::new() };
    let routing = unblock(move || {
        let mut warnings = Vec::new();
        let catalogue = Catalogue::load(&setup.workspace, &setup.tools, &mut warnings);
        (route(&text, &catalogue, &setup, &redaction), catalogue, warnings)
    });
    let Some((routing, catalogue, warnings)) = abandon.run_until_cancelled(routing).await else {
        return turn.finish(Ok(TurnStatus::Interrupted)).await;
    };
    warnings.into_iter().for_each(|warning| turn.recorder.warn(warning));
    let Routing { text, named, ranked, matches } = routing?;
    turn.matches = matches;

    let outcome = match named.as_ref().map(|(entry, arguments)| (&entry.action, &entry.name, arguments.as_str())) {
        Some((Action::Report(_) | Action::Control(_), name, _)) if !images.is_empty() => {
            return Err(Error::Invalid(format!("/{name} takes no image; send the image with a prompt")));
        }
        Some((Action::Report(report), _, "")) => {
            store_command(&mut turn, &text, &catalogue).await?;
            commands::answer_with_report(&mut turn, *report, &catalogue).await
        }
        Some((Action::Control(control), _, arguments)) => {
            let checked = commands::check_control(&mut turn, *control, arguments).await?;
            store_command(&mut turn, &text, &catalogue).await?;
            commands::run_control(&mut turn, checked).await
        }
        Some((Action::Template(template), name, arguments)) => {
            turn.hooks.before_expansion(&mut turn.recorder, name, arguments, &text).await?;
            let Expansion { text: expanded, own_words } =
                templates::expand(&mut turn, name, template, arguments).await?;
            let others = ranked.get(1..).unwrap_or_default();
            store_prompt(
                &mut turn,
                Prompt { text: expanded, images },
                Some(Origin { typed: text, own_words }),
                others,
                &catalogue,
            )
            .await?;
            answer(&mut turn, driver).await
        }
        // A report with a question after it goes to the model, with the report as the first match.
        Some((Action::Tool | Action::Report(_), ..)) | None => {
            store_prompt(&mut turn, Prompt { text, images }, None, &ranked, &catalogue).await?;
            answer(&mut turn, driver).await
        }
    };
    turn.finish(outcome).await
}

/// Refuses what cannot work, before anything is stored.
fn check(prompt: &Prompt) -> Result<()> {
    let fault = if prompt.text.trim().is_empty() && prompt.images.is_empty() {
        "the prompt is empty; say what to do".to_owned()
    } else if prompt.text.len() > Prompt::MAX_BYTES {
        "the prompt is longer than 32 MiB; put it in a file and name that".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::Invalid(fault))
}

/// Whether only counting its tokens can tell if a prompt fits. An interrupt does not wait for that, and drops the prompt.
fn may_not_fit(turn: &Turn<'_>, text: &str) -> bool {
    text.len() as u64 > turn.compactor.plan().window / 2
}

fn route(prompt: &str, catalogue: &Catalogue, setup: &Setup, redaction: &Redaction) -> Result<Routing> {
    let text = redaction.apply(prompt);
    // A subagent's prompt comes from a model, which cannot run the user's commands.
    if setup.parent.is_some() {
        return Ok(Routing { text, named: None, ranked: Vec::new(), matches: Vec::new() });
    }
    let ranking = catalogue.rank(&text, setup.config.route_limit)?;
    let (ranked, matches) = ranking.into_iter().map(|(entry, found)| (entry.clone(), found)).unzip();
    let named = catalogue.invocation(&text)?.map(|(entry, arguments)| (entry.clone(), arguments.to_owned()));
    Ok(Routing { text, named, ranked, matches })
}

async fn store_command(turn: &mut Turn<'_>, text: &str, catalogue: &Catalogue) -> Result<()> {
    let Turn { recorder, setup, .. } = turn;
    recorder.open_journal().await?;
    recorder.append(Message::of_text(Kind::Command, text))?;
    if setup.config.model.is_some() {
        recorder.settings.model = Some(turn.session_model.clone());
    }
    recorder.store_settings()?;
    let known = recorder.session().head.workspace_context.checkout.clone();
    if known.root.is_empty() {
        let workspace = setup.workspace.clone();
        let checkout = unblock(move || workspace.new_checkout(&known)).await;
        checkout.map_or(Ok(()), |checkout| recorder.record(Change::Checkout(checkout)))?;
    }
    announce(turn, catalogue);
    Ok(())
}

/// Stores a prompt with all that the model is told beside it.
async fn store_prompt(
    turn: &mut Turn<'_>,
    prompt: Prompt,
    origin: Option<Origin>,
    routed: &[Entry],
    catalogue: &Catalogue,
) -> Result<()> {
    turn.compactor.learn_window(&mut turn.recorder).await;
    let is_first = !std::mem::replace(turn.has_prompted, true);
    if is_first && turn.backend == BackendKind::Api && turn.setup.parent.is_none() {
        let warnings = turn.cancel.run_until_cancelled(turn.setup.tools.servers().prepare()).await;
        warnings.into_iter().flatten().for_each(|warning| turn.recorder.warn(warning));
    }
    let start = start_source(&turn.recorder.session(), is_first);
    let hook_notes = turn
        .hooks
        .before_prompt(&mut turn.recorder, origin.as_ref().map_or(&prompt.text, |origin| &origin.typed), start)
        .await?;
    // A subagent's prompt comes from a model, which has tools to read files with.
    let own_words = origin.as_ref().map_or(&prompt.text, |origin| &origin.own_words);
    let attachments = if turn.setup.parent.is_none() { aside::attachments(turn, own_words).await? } else { Vec::new() };
    let typed = origin.map(|origin| origin.typed);
    let is_bulky = may_not_fit(turn, &prompt.text);
    let caption = Some(prompt.text).filter(|text| !text.trim().is_empty()).map(Block::text);
    let content: Vec<_> = prompt.images.into_iter().map(Block::Image).chain(caption).collect();

    // After an interrupt the prompt is stored without a brief. The next turn then tells the model what it has missed.
    let cancel = turn.cancel.clone();
    let brief = cancel.run_until_cancelled(brief(turn, &content, routed, catalogue)).await;
    if brief.is_none() && is_bulky {
        return Ok(());
    }
    let Brief { preamble, mut notes, receipt, .. } = brief.transpose()?.unwrap_or_default();
    notes.extend(hook_notes);

    let recorder = &mut turn.recorder;
    let last_status = recorder.session().head.metadata.last_status;
    let continues =
        !matches!(last_status, None | Some(TurnStatus::Success | TurnStatus::Offline | TurnStatus::Refusal));
    let message = Message::new(Kind::Prompt(PromptInfo { typed, continues, notes }), content).with_preamble(preamble);
    recorder.with_writer(|writer| writer.append(message)).await?;
    turn.has_prompt = true;
    recorder.settings.model = Some(turn.session_model.clone());
    recorder.settings.backend = Some(turn.backend);
    if !attachments.is_empty() {
        recorder.append(Message::new(Kind::Note, attachments))?;
    }
    let drift = receipt.store(recorder)?;
    recorder.sync().await?;

    announce(turn, catalogue);
    if let Some(drift) = drift {
        turn.recorder.emit(drift);
    }
    Ok(())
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
async fn brief(turn: &mut Turn<'_>, content: &[Block], routed: &[Entry], catalogue: &Catalogue) -> Result<Brief> {
    let (head, in_force, pins) = {
        let session = turn.recorder.session();
        (session.head.clone(), session.preamble().cloned(), session.pins())
    };
    let (briefing, plan, content) = (turn.briefing.clone(), turn.compactor.plan(), content.to_vec());
    let (mut brief, fits) = unblock(move || {
        let brief = briefing.for_prompt(&head, in_force.as_ref(), plan.window);
        let preamble =
            brief.preamble.as_ref().or(in_force.as_ref()).filter(|_| briefing.backend != BackendKind::Offline);
        let fits = preamble.map(|preamble| compaction::ensure_fits(preamble, &pins, &content, plan)).transpose();
        (brief, fits)
    })
    .await;
    brief.warnings.drain(..).for_each(|warning| turn.recorder.warn(warning));
    fits?;
    brief.notes.extend(commands::routing_notes(turn, routed, catalogue).await);
    Ok(brief)
}

fn announce(turn: &mut Turn<'_>, catalogue: &Catalogue) {
    let start = TurnStart {
        session_id: turn.recorder.session().id().clone(),
        backend: turn.backend,
        model: turn.model.clone(),
        tools: turn.setup.tools.iter().map(|tool| tool.name().to_owned()).collect(),
        commands: catalogue.commands().map(|entry| entry.name.clone()).collect(),
    };
    turn.recorder.emit(Event::Started(start));
    turn.recorder.report_redactions();
}

async fn answer(turn: &mut Turn<'_>, driver: &mut Driver) -> Result<TurnStatus> {
    let status = match driver {
        _ if !turn.has_prompt => Ok(TurnStatus::Interrupted),
        Driver::Model(model) => model_loop::run(turn, model).await,
        Driver::Agent(agent) => agent_loop::run(turn, agent.as_mut()).await,
        Driver::Offline if turn.cancel.is_cancelled() => Ok(TurnStatus::Interrupted),
        Driver::Offline => {
            let text = offline_answer(&turn.recorder.session());
            turn.recorder.answer_locally(text).map(|()| TurnStatus::Offline)
        }
    }?;
    match turn.gate.structured_output.as_ref() {
        Some(answer) => turn.recorder.answer_locally(answer.to_string())?,
        None if status == TurnStatus::Success && turn.setup.config.json_schema.is_some() => {
            turn.recorder.warn("the model gave no answer in the shape of the schema")
        }
        None => {}
    }
    Ok(status)
}

/// The reports that the last prompt was routed to, and a notice that no model was called.
fn offline_answer(session: &Session) -> String {
    let notes = match session.messages.iter().map(|message| &message.kind).rfind(|kind| **kind != Kind::Note) {
        Some(Kind::Prompt(prompt)) => prompt.notes.as_slice(),
        _ => &[],
    };
    let reports = notes.iter().filter(|note| note.topic == Topic::Report).map(|Note { text, .. }| text.as_str());
    reports.chain([OFFLINE_NOTICE]).collect::<Vec<_>>().join("\n\n")
}
