//! Chooses a turn's model, and checks that the settings can be kept with it.

use std::sync::Arc;

use crate::config::Config;
use crate::engine::budget::unknown_price;
use crate::engine::compact::{Compactor, Window};
use crate::engine::driver::{Driver, provider};
use crate::engine::inbox::SharedSteering;
use crate::engine::recorder::Recorder;
use crate::engine::state::Setup;
use crate::session::models::{Effort, Models, table};
use crate::session::{Capabilities, Provider, Settings};
use crate::{Result, WarningKind};

/// The model that answers a turn, and its effort.
pub(in crate::engine) struct ModelChoice {
    /// The model's ID.
    pub id: String,
    /// The model that the session remembers. A command or a fallback changes the model for one turn only.
    pub session_model: String,
    pub models: Models,
    /// Tells this server from others that use the same model names.
    endpoint: String,
    backend: Capabilities,
    config: Arc<Config>,
    steering: SharedSteering,
    is_for_subagent: bool,
}

impl ModelChoice {
    /// Takes the host's choice, or else that of the settings, or else the session's last model.
    pub(super) fn new(setup: &Setup, driver: &Driver, settings: &mut Settings) -> Result<Self> {
        let Setup { config, models, steering, .. } = setup;
        let backend = driver.capabilities();
        let cloud = provider(config, &setup.workspace).filter(|provider| *provider != Provider::Anthropic);
        if backend.has_model && settings.provider != cloud {
            settings.provider = cloud;
            settings.model = settings.model.as_ref().and_then(|model| models.carried_over(model));
        }
        let chosen = steering.get().model.clone();
        let name = chosen.as_ref().or(config.model.as_ref()).or(settings.model.as_ref());
        let id = models.resolve(name.unwrap_or(&config.default_model));
        config.guards.ensure_enforceable(backend, &id)?;
        Ok(Self {
            session_model: id.clone(),
            id,
            models: models.clone(),
            endpoint: driver.endpoint().to_owned(),
            backend,
            config: Arc::clone(config),
            steering: steering.clone(),
            is_for_subagent: setup.subagent.is_some(),
        })
    }

    pub(super) fn window(&self, settings: &Settings) -> Window {
        let mut window = Window::new(&self.id, &self.models, &self.endpoint, self.config.context_window, settings);
        window.successors = self.successors();
        window
    }

    pub(super) fn effort(&self) -> Option<Effort> {
        self.steering.get().effort.or(self.config.effort)
    }

    /// Whether the host or the settings have named a model.
    pub(super) fn is_explicit(&self) -> bool {
        self.config.model.is_some() || self.steering.get().model.is_some()
    }

    /// Takes up a model that the host has chosen since the last request.
    pub(super) fn follow_host(&mut self, compactor: &mut Compactor, recorder: &mut Recorder<'_>) -> Result<()> {
        let chosen = self.steering.get().model.clone();
        let Some(model) = chosen.filter(|model| *model != self.session_model) else { return Ok(()) };
        self.replace(&model, compactor, recorder)
    }

    /// The older models that the settings allow, if nobody has named the present one.
    pub(super) fn successors(&self) -> Vec<&'static str> {
        let is_default =
            !self.is_explicit() && self.config.default_model == table::DEFAULT && self.id == self.session_model;
        let successors = self.models.successors_of_default(&self.id).iter().copied().filter(|_| is_default);
        successors.filter(|id| self.config.guards.ensure_enforceable(self.backend, id).is_ok()).collect()
    }

    /// Has another model carry on for the rest of the session.
    pub(super) fn replace(&mut self, id: &str, compactor: &mut Compactor, recorder: &mut Recorder<'_>) -> Result<()> {
        self.switch(id, compactor, recorder)?;
        recorder.settings.model = Some(id.to_owned());
        id.clone_into(&mut self.session_model);
        compactor.set_window(self.window(&recorder.settings));
        Ok(())
    }

    /// Has another model carry on for the rest of this turn.
    pub(super) fn switch(&mut self, name: &str, compactor: &mut Compactor, recorder: &mut Recorder<'_>) -> Result<()> {
        let id = self.models.resolve(name);
        self.config.guards.ensure_enforceable(self.backend, &id)?;
        self.id = id;
        compactor.set_window(self.window(&recorder.settings));
        self.check(recorder)
    }

    /// It is an error if the budget could not be kept with this model. An effort that it does not take is reported.
    pub(super) fn check(&self, recorder: &mut Recorder<'_>) -> Result<()> {
        let model = &self.id;
        if !self.backend.needs_requests() {
            return Ok(());
        } else if self.config.max_budget_usd.is_some() && !self.models.is_priced(model) {
            return Err(unknown_price(model));
        }
        if let Some(wanted) = self.effort().filter(|_| !self.is_for_subagent) {
            match self.models.effort(model, wanted) {
                Some(taken) if taken == wanted => {}
                Some(taken) => recorder
                    .warn(WarningKind::Model, format!("{model} does not take the effort {wanted}, so it gets {taken}")),
                None => recorder.warn(WarningKind::Model, format!("{model} takes no effort, so none is sent")),
            }
        }
        Ok(())
    }
}
