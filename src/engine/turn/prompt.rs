//! What becomes of a prompt: it is checked, routed and stored, and then answered.

use tokio_util::sync::CancellationToken;

use super::forked::Fork;
use super::parts::Turn;
use super::storing::{Origin, Prompt, dequeue, may_not_fit, store_prompt};
use super::templates::{self, Expansion};
use super::{agent_loop, commands, model_loop};
use crate::engine::driver::Driver;
use crate::engine::event::{Event, TurnResult, TurnStart};
use crate::error::Input;
use crate::record::store::Change;
use crate::session::{Kind, Message, Note, Session, Topic, TurnStatus};
use crate::system::blocking::unblock;
use crate::tools::route::{Action, Catalogue, Entry, RouteMatch};
use crate::{Error, Result, WarningKind};

const OFFLINE_NOTICE: &str = "No model was called: this is the offline backend. The prompt is stored, and Claude will see it \
    in the next turn that has a model. To get one, set ANTHROPIC_API_KEY, or install Claude Code and sign in.";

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

/// Runs a turn to its end.
#[tracing::instrument(name = "turn", level = "debug", skip_all, fields(session = %turn.recorder.session().id()))]
pub(in crate::engine) async fn run(mut turn: Turn<'_>, driver: &mut Driver, prompt: Prompt) -> Result<TurnResult> {
    // These were queued before this prompt was given, so they go first.
    let earlier = turn.recorder.session().head.metadata.queued.len();
    let is_empty = prompt.text.trim().is_empty() && prompt.images.is_empty();
    let only_sends_queue = is_empty && earlier > 0;
    let only_wakes = is_empty && earlier == 0 && turn.setup.shell.has_job_news(&turn.recorder.settings.jobs);
    if is_empty && !only_sends_queue && !only_wakes {
        return Err(Error::invalid(Input::Prompt, "the prompt is empty; say what to do"));
    }
    if !is_empty && prompt.text.len() > Prompt::MAX_BYTES {
        return Err(Error::invalid(Input::Prompt, "the prompt is longer than 32 MiB; put it in a file and name that"));
    }
    turn.model.check(&mut turn.recorder)?;
    // A call that crashed has left its checkpoint open. Close it before this turn changes any file.
    turn.gate.checkpointer.close_unfinished(&mut turn.recorder).await;

    let Prompt { text, images, is_verbatim } = prompt;
    let workspace = turn.setup.workspace.clone();
    let tools = turn.setup.tools.clone();
    let redaction = turn.redaction.clone();
    // A subagent's prompt comes from a model, which cannot run the user's commands.
    let route_limit = (!is_verbatim && turn.setup.subagent.is_none()).then_some(turn.setup.config.route_limit);
    let abandon =
        if may_not_fit(&text, turn.compactor.plan()) { turn.cancel.clone() } else { CancellationToken::new() };
    let routing = unblock(move || {
        let mut warnings = Vec::new();
        let catalogue = Catalogue::load(&workspace, &tools, &mut warnings);
        (route(redaction.apply(&text), &catalogue, route_limit), catalogue, warnings)
    });
    let Some((routing, catalogue, warnings)) = abandon.run_until_cancelled(routing).await else {
        return turn.finish(Ok(TurnStatus::Interrupted)).await;
    };
    turn.recorder.warn_all(WarningKind::Instructions, warnings);
    let Routing { text, named, ranked, matches } = routing?;
    turn.matches = matches;

    let outcome = match named.as_ref().map(|(entry, arguments)| (&entry.action, &entry.name, arguments.as_str())) {
        Some((Action::Report(_) | Action::Control(_), name, _)) if !images.is_empty() => {
            return Err(Error::invalid(
                Input::Command,
                format!("/{name} takes no image; send the image with a prompt"),
            ));
        }
        Some((Action::Report(report), _, "")) => {
            store_command(&mut turn, &text, &catalogue).await?;
            let reporter = turn.reporter(&catalogue);
            match turn.cancel.run_until_cancelled(reporter.text(*report)).await {
                Some(text) => turn.recorder.answer_locally(text).map(|()| TurnStatus::Success),
                None => Ok(TurnStatus::Interrupted),
            }
        }
        Some((Action::Control(control), _, arguments)) => {
            let pins = turn.recorder.session().pins();
            let checked = commands::check_control(*control, arguments, pins, turn.compactor.plan()).await?;
            store_command(&mut turn, &text, &catalogue).await?;
            commands::run_control(&mut turn, checked).await
        }
        Some((Action::Template(template), name, arguments)) => {
            let Some(hook_notes) = turn.hooks.before_expansion(&mut turn.recorder, name, arguments, &text).await?
            else {
                return turn.finish(Ok(TurnStatus::Interrupted)).await;
            };
            let Expansion { text: expanded, own_words } =
                templates::expand(&mut turn, name, template, arguments).await?;
            let others = ranked.get(1..).unwrap_or_default();
            // A fork's text stays out of this context.
            let fork = Fork::of(name, template, &expanded, &turn);
            let (sent, own_words) = if fork.is_some() { (text.clone(), String::new()) } else { (expanded, own_words) };
            let prompt =
                (Prompt { text: sent, images, is_verbatim }, Origin::Template { typed: text, own_words, hook_notes });
            open_turn(&mut turn, earlier, Some(prompt), others, &catalogue).await?;
            match (fork, driver) {
                (Some(fork), Driver::Model(model)) if turn.has_prompt => Box::pin(fork.answer(&mut turn, model)).await,
                (_, driver) => answer(&mut turn, driver).await,
            }
        }
        // The last prompt's turn goes on, and the model's loop tells of the jobs.
        None if only_wakes => {
            turn.recorder.record(Change::Status(TurnStatus::Interrupted))?;
            turn.has_prompt = true;
            announce(&mut turn, &catalogue)?;
            answer(&mut turn, driver).await
        }
        // A report with a question after it goes to the model, with the report as the first match.
        Some((Action::Tool | Action::Report(_), ..)) | None => {
            open_turn(
                &mut turn,
                earlier,
                (!only_sends_queue).then_some((Prompt { text, images, is_verbatim }, Origin::Typed)),
                &ranked,
                &catalogue,
            )
            .await?;
            answer(&mut turn, driver).await
        }
    };
    turn.finish(outcome).await
}

/// Without a `limit`, the text is neither a command nor routed.
fn route(text: String, catalogue: &Catalogue, limit: Option<usize>) -> Result<Routing> {
    let Some(limit) = limit else {
        return Ok(Routing { text, named: None, ranked: Vec::new(), matches: Vec::new() });
    };
    let ranking = catalogue.rank(&text, limit)?;
    let (ranked, matches) = ranking.into_iter().map(|(entry, found)| (entry.clone(), found)).unzip();
    let named = catalogue.invocation(&text)?.map(|(entry, arguments)| (entry.clone(), arguments.to_owned()));
    Ok(Routing { text, named, ranked, matches })
}

async fn store_command(turn: &mut Turn<'_>, text: &str, catalogue: &Catalogue) -> Result<()> {
    let Turn { recorder, setup, model, .. } = turn;
    recorder.ensure_stored().await?;
    recorder.append(Message::of_text(Kind::Command, text))?;
    if model.is_explicit() {
        recorder.settings.model = Some(model.session_model.clone());
    }
    recorder.store_settings()?;
    let known = recorder.session().head.workspace_context.checkout.clone();
    if known.root.is_empty() {
        let workspace = setup.workspace.clone();
        let checkout = unblock(move || workspace.new_checkout(&known)).await;
        checkout.map_or(Ok(()), |checkout| recorder.record(Change::Checkout(checkout)))?;
    }
    announce(turn, catalogue)
}

/// Stores a prompt after the `earlier` messages of the queue, and says that the turn has started.
async fn open_turn(
    turn: &mut Turn<'_>,
    earlier: usize,
    prompt: Option<(Prompt, Origin)>,
    routed: &[Entry],
    catalogue: &Catalogue,
) -> Result<()> {
    let mut news = dequeue(turn, earlier).await?;
    if let Some((prompt, origin)) = prompt {
        news.extend(store_prompt(turn, prompt, origin, Some((routed, catalogue))).await?);
    }
    if turn.has_prompt {
        announce(turn, catalogue)?;
    }
    for event in news {
        turn.recorder.emit(event);
    }
    Ok(())
}

fn announce(turn: &mut Turn<'_>, catalogue: &Catalogue) -> Result<()> {
    if let Some(title) = turn.title.take() {
        turn.recorder.record(Change::Title(title))?;
    }
    let start = TurnStart {
        session_id: turn.recorder.session().id().clone(),
        backend: turn.backend,
        model: turn.model.id.clone(),
        tools: turn.setup.tools.iter().map(|tool| tool.name().to_owned()).collect(),
        commands: catalogue.commands().map(|entry| entry.name.clone()).collect(),
        servers: turn.setup.tools.servers().states(),
    };
    turn.recorder.emit(Event::Started(start));
    turn.recorder.report_redactions();
    Ok(())
}

async fn answer(turn: &mut Turn<'_>, driver: &mut Driver) -> Result<TurnStatus> {
    let status = match driver {
        _ if !turn.has_prompt => Ok(TurnStatus::Interrupted),
        // Their futures are large, and a subagent's loop is polled on the stack of its parent's.
        Driver::Model(model) => Box::pin(model_loop::run(turn, model)).await,
        Driver::Agent(agent) => Box::pin(agent_loop::run(turn, agent.as_mut())).await,
        Driver::Offline if turn.cancel.is_cancelled() => Ok(TurnStatus::Interrupted),
        Driver::Offline => {
            let text = offline_answer(&turn.recorder.session());
            turn.recorder.answer_locally(text).map(|()| TurnStatus::Offline)
        }
    }?;
    match turn.gate.structured_output.as_ref() {
        Some(answer) => turn.recorder.answer_locally(answer.to_string())?,
        None if status == TurnStatus::Success && turn.setup.config.json_schema.is_some() => {
            return Err(Error::backend("the model gave no answer in the shape of the schema".to_owned()));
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
