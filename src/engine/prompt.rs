//! What becomes of a prompt: it is checked, routed and stored, and then answered.

use super::turn::Turn;
use super::{Event, TurnResult, TurnStart};
use crate::context::compaction;
use crate::model::table;
use crate::route::{Action, Catalogue, Entry, expand};
use crate::session::{BackendKind, Block, Image, Kind, Message, PromptInfo, TurnStatus};
use crate::{Error, Result};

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

impl Turn<'_> {
    pub(super) async fn run(mut self, prompt: Prompt) -> Result<TurnResult> {
        self.check(&prompt)?;
        // A crashed turn may have left one open.
        self.close_checkpoint();
        let mut warnings = self.engine.writer.take_warnings();
        warnings.extend(self.engine.config.load_warnings.take().unwrap_or_default());
        let catalogue = Catalogue::load(&self.engine.workspace, &self.engine.tools, &mut warnings);
        warnings.into_iter().for_each(|warning| self.warn(warning));

        let text = self.redaction.apply(&prompt.text);
        if self.engine.subagent.is_some() {
            // A model's prompt names no command.
            self.store_prompt(text.into(), None, &[], &catalogue).await?;
            let outcome = self.answer().await;
            return self.finish(outcome);
        }
        let (routed, matches): (Vec<_>, _) = catalogue.rank(&text, self.engine.config.route_limit)?.into_iter().unzip();
        self.result.matches = matches;
        let named = catalogue.invocation(&text)?;
        let outcome = match named {
            Some((Entry { action: Action::Report(_) | Action::Control(_), name, .. }, _))
                if !prompt.images.is_empty() =>
            {
                return Err(Error::Invalid(format!("/{name} takes no image; send the image with a prompt")));
            }
            Some((Entry { action: Action::Report(report), .. }, "")) => {
                self.store_command(&text, &catalogue)?;
                let output = self.report(*report, &catalogue);
                self.answer_locally(output).map(|()| TurnStatus::Success)
            }
            Some((Entry { action: Action::Control(control), .. }, arguments)) => {
                let change = self.prepare_control(*control, arguments)?;
                self.store_command(&text, &catalogue)?;
                self.control(change).await
            }
            Some((Entry { action: Action::Template { body, path }, .. }, arguments)) => {
                let mut expanded = expand(&self.redaction.apply(body), arguments);
                if let Some(folder) =
                    path.as_ref().filter(|path| path.ends_with("SKILL.md")).and_then(|path| path.parent())
                {
                    expanded += &format!("\n\nThis skill's files are in {}.", folder.display());
                }
                let prompt = Prompt { text: expanded, ..prompt };
                self.store_prompt(prompt, Some(text.clone()), routed.get(1..).unwrap_or_default(), &catalogue).await?;
                self.answer().await
            }
            // A report with a question after it goes to the model, as the first match.
            Some((Entry { action: Action::Tool | Action::Report(_), .. }, _)) | None => {
                self.store_prompt(Prompt { text: text.clone(), ..prompt }, None, &routed, &catalogue).await?;
                self.answer().await
            }
        };
        self.finish(outcome)
    }

    /// Refuses what cannot work, before anything is stored.
    fn check(&self, prompt: &Prompt) -> Result<()> {
        let fault = if prompt.text.trim().is_empty() && prompt.images.is_empty() {
            "the prompt is empty; say what to do".to_owned()
        } else if prompt.text.len() > Prompt::MAX_BYTES {
            "the prompt is longer than 32 MiB; put it in a file and name that".to_owned()
        } else if self.engine.config.max_budget_usd.is_some()
            && self.result.backend == BackendKind::Api
            && !table::is_priced(&self.model)
        {
            format!("the price of {} is unknown, so a budget in dollars cannot be kept; give one in tokens", self.model)
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault))
    }

    fn store_command(&mut self, text: &str, catalogue: &Catalogue) -> Result<()> {
        self.engine.writer.append(Message::of_text(Kind::Command, text))?;
        if self.engine.config.model.is_some() {
            self.settings.model = Some(self.model.clone());
        }
        self.store_settings()?;
        if self.session().head.workspace_context.checkout.root.is_empty() {
            self.engine.record_checkout()?;
        }
        self.announce(catalogue);
        Ok(())
    }

    async fn store_prompt(
        &mut self,
        prompt: Prompt,
        typed: Option<String>,
        routed: &[&Entry],
        catalogue: &Catalogue,
    ) -> Result<()> {
        self.learn_limits().await;
        if self.result.backend == BackendKind::Api && !self.engine.has_started && self.engine.subagent.is_none() {
            self.engine
                .tools
                .servers()
                .refresh_in_background()
                .await
                .into_iter()
                .for_each(|trouble| self.warn(trouble));
        }
        let hook_notes = self.prompt_hooks(typed.as_ref().unwrap_or(&prompt.text)).await?;
        let caption = Some(prompt.text).filter(|text| !text.trim().is_empty()).map(Block::text);
        let content: Vec<_> = prompt.images.into_iter().map(Block::Image).chain(caption).collect();
        let mut briefing = self.brief();
        briefing.notes.extend(self.route_notes(routed, catalogue).into_iter().chain(hook_notes));
        if let Some(preamble) = briefing
            .preamble
            .as_ref()
            .or(self.session().preamble())
            .filter(|_| self.result.backend != BackendKind::Offline)
        {
            compaction::ensure_fits(preamble, &self.session().pins(), &content, self.budget())?;
        }

        let last_status = self.session().head.metadata.last_status;
        let continues =
            !matches!(last_status, None | Some(TurnStatus::Success | TurnStatus::Offline | TurnStatus::Refusal));
        let kind = Kind::Prompt(PromptInfo { typed, continues, notes: briefing.notes });
        self.engine.writer.append(Message::new(kind, content).with_preamble(briefing.preamble))?;
        self.has_prompt = true;
        // Only now that the note is stored may the drift be forgotten.
        briefing.changes.into_iter().try_for_each(|change| self.engine.writer.record(change))?;
        self.engine.record_checkout()?;
        (self.settings.model, self.settings.backend) = (Some(self.model.clone()), Some(self.result.backend));
        self.store_settings()?;
        self.engine.writer.sync()?;

        self.announce(catalogue);
        if let Some(drift) = briefing.drift {
            (self.emit)(Event::Drift(drift));
        }
        Ok(())
    }

    fn announce(&mut self, catalogue: &Catalogue) {
        let start = TurnStart {
            session_id: self.result.session_id.clone(),
            backend: self.result.backend,
            model: self.model.clone(),
            tools: self.engine.tools.iter().map(|tool| tool.name().to_owned()).collect(),
            commands: catalogue.commands().map(|entry| entry.name.clone()).collect(),
        };
        (self.emit)(Event::Started(start));
        self.report_redactions();
    }
}
