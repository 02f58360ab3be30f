//! The commands that are about the stored session.

use std::path::Path;

use qport::changes::Rewind;
use qport::history::{ExportFormat, RankedQuery, TranscriptItem};
use qport::{QueryEnginePort, SessionId};

use super::conversation::Conversation;
use crate::cli::failure::Failure;
use crate::cli::render::{ranked_lines, rewind_preview};
use crate::cli::screen::{Candidate, Menu, candidates, pick_session, show_indexing};
use crate::cli::terminal::{Label, inert, inert_line};
use crate::cli::wording::counted;
use crate::cli::{export, lookup};

const PROMPT_LETTERS: usize = 30;

type Done = Result<(), Failure>;

impl Conversation {
    pub(super) fn copy(&mut self) -> Result<(), Failure> {
        let items = self.history.transcript(self.engine.session_id()).map(|all| all.items).unwrap_or_default();
        let answer = |item| if let TranscriptItem::Answer { text, .. } = item { Some(text) } else { None };
        let last =
            items.into_iter().rev().find_map(answer).ok_or_else(|| Failure::usage("there is no answer to copy yet"))?;
        self.ui.console.copy(&last);
        self.ui.tell(Label::Note, "the answer went to the terminal's clipboard; if that stays empty, use /export");
        Ok(())
    }

    /// The session's ID, once there is something in the store.
    fn stored_id(&self) -> Result<SessionId, Failure> {
        let id = self.engine.session_id().clone();
        self.store.has(&id).then_some(id).ok_or_else(|| Failure::usage("this session has no turn yet"))
    }

    pub(super) fn title(&mut self, title: &str) -> Done {
        if !title.is_empty() {
            self.engine.flush_transcript(Some(title))?;
        }
        match self.engine.overview().title {
            title if title.is_empty() => return Err(Failure::usage("there is no title yet; type one after /title")),
            title => self.ui.tell(Label::Note, &format!("the title is \"{title}\"")),
        }
        Ok(())
    }

    pub(super) async fn resume(&mut self, query: &str) -> Done {
        let id = if query.is_empty() {
            let others = candidates(&self.store, &self.ui.config)?
                .into_iter()
                .filter(|(other, _)| other.session_id != *self.engine.session_id());
            let others: Vec<_> = others.map(|row| Candidate { row, project: None }).collect();
            if others.is_empty() {
                return Err(Failure::usage("there is no other session here"));
            }
            pick_session(&mut self.ui.console, &others).await.map(|picked| picked.row.0.session_id.clone())
        } else {
            Some(match self.store.resolve(query) {
                Err(missing @ qport::Error::NoSuchSession { .. }) => {
                    lookup::fetch(&self.store, &self.ui.config, query, missing).await?.session_id
                }
                found => found?,
            })
        };
        if let Some(id) = id.filter(|id| id != self.engine.session_id()) {
            self.switch_to(&id)?;
            self.welcome();
        }
        Ok(())
    }

    pub(super) fn fork(&mut self, title: &str) -> Done {
        let parent = self.stored_id()?;
        let fork = self.history.fork(&parent, None, Some(title).filter(|title| !title.is_empty()))?.session_id;
        self.switch_to(&fork)?;
        self.ui.tell(Label::Note, &format!("this is now the fork {fork}; /resume {parent} goes back"));
        Ok(())
    }

    pub(super) fn search(&mut self, text: &str) -> Done {
        if text.is_empty() {
            return Err(Failure::usage("type what to find after /search"));
        }
        let found = self.store.search_ranked(&RankedQuery::new(text), show_indexing(&mut self.ui.console))?;
        for error in &found.errors {
            self.ui.tell(Label::Warning, &format!("not searched: {error}"));
        }
        self.ui.console.print(&found.hits.iter().map(ranked_lines).collect::<String>());
        if found.hits.is_empty() {
            self.ui.tell(Label::Note, "no session has any of these words");
        }
        Ok(())
    }

    pub(super) fn export(&mut self, name: &str) -> Done {
        let id = self.stored_id()?;
        let name = if name.is_empty() { format!("{id}.md") } else { name.to_owned() };
        let format = match Path::new(&name.to_lowercase()).extension().and_then(|extension| extension.to_str()) {
            Some("html") => ExportFormat::Html,
            Some("json") => ExportFormat::Json,
            _ => ExportFormat::Markdown,
        };
        let in_home = name.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let path = in_home.unwrap_or_else(|| self.ui.config.working_dir.join(&name));
        if path.symlink_metadata().is_ok() {
            return Err(Failure::usage(format!("{name} exists; name another file")));
        }
        export::save(&path, &self.history.export(&id, format)?, false)
            .map_err(|error| Failure::usage(format!("cannot write {name}: {error}")))?;
        self.ui.tell(Label::Note, &format!("wrote {name}"));
        Ok(())
    }

    pub(super) async fn rewind(&mut self, argument: &str) -> Done {
        let id = self.stored_id()?;
        let (request, prompt) = match argument {
            "undo" => (Rewind::undo(), None),
            "" => match self.pick_turn(&id).await? {
                Some((turn, prompt)) => (Rewind::before(turn), Some(prompt)),
                None => return Ok(()),
            },
            _ => return Err(Failure::usage("type /rewind to choose a turn, or /rewind undo")),
        };
        // A rewind is the session's writer, so the engine must let go of it for that time.
        self.engine = QueryEnginePort::from_workspace(self.ui.config.clone())?;
        let outcome = self.preview_and_rewind(&id, request).await;
        self.switch_to(&id)?;
        if outcome?.is_some_and(|done| done.conversation)
            && let Some(prompt) = &prompt
        {
            self.ui.draft.set(prompt);
        }
        Ok(())
    }

    /// The number and the prompt of the first turn to take back.
    async fn pick_turn(&mut self, id: &SessionId) -> Result<Option<(usize, String)>, Failure> {
        // The turns are worth listing even if their snapshots are gone; the plan then says so.
        let diffs = self.history.diff(id, None).unwrap_or_default().turns;
        let turns = self.history.transcript(id)?.items.into_iter().rev().filter_map(|item| match item {
            TranscriptItem::Prompt { turn, text, is_rewound: false, .. } => Some((turn, text)),
            _ => None,
        });
        let mut turns: Vec<_> = turns.collect();
        let row = |(turn, prompt): &(usize, String)| {
            let files = diffs.iter().find(|diff| diff.turn == *turn).map(|diff| diff.files.join(", "));
            let start = inert_line(&prompt.chars().take(PROMPT_LETTERS + 1).collect::<String>());
            let start = console::pad_str(&start, PROMPT_LETTERS, console::Alignment::Left, Some("…"));
            format!("{turn:>2}  {start}  {}", inert_line(files.as_deref().unwrap_or("(no files)")))
        };
        let title = match self.ui.controls.running_jobs().len() {
            0 => "Go back to before which turn?".to_owned(),
            jobs => format!("Go back to before which turn? That stops {}.", counted(jobs, "job")),
        };
        let picked = Menu::new(turns.iter().map(row).collect()).ask(&mut self.ui.console, &title).await;
        Ok(picked.map(|row| turns.swap_remove(row)))
    }

    /// Returns what was done, if anything.
    async fn preview_and_rewind(&mut self, id: &SessionId, mut request: Rewind) -> Result<Option<Rewind>, Failure> {
        let plan = self.history.plan_rewind(id, request)?;
        self.ui.console.print_line(inert(&rewind_preview(&plan)));
        let mut choices = vec![
            ("Files and conversation", true, true),
            ("Files only", true, false),
            ("Conversation only", false, true),
        ];
        choices.retain(|(_, files, _)| !files || plan.conflicts.is_empty());
        let rows = choices.iter().map(|(label, ..)| (*label).to_owned()).collect();
        let Some(row) = Menu::numbered(rows).ask(&mut self.ui.console, "Rewind?").await else {
            self.ui.tell(Label::Note, "nothing was rewound");
            return Ok(None);
        };
        (_, request.files, request.conversation) = choices[row];
        if request.files && request.conversation {
            plan.apply()?;
        } else {
            drop(plan);
            self.history.plan_rewind(id, request)?.apply()?;
        }
        self.ui.tell(Label::Note, "done; /rewind undo takes it back");
        Ok(Some(request))
    }
}
