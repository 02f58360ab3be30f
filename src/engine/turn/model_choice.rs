//! Changes a turn's model, and checks that the settings can be kept with it.

use super::parts::Turn;
use crate::Result;
use crate::engine::budget::unknown_price;
use crate::engine::compact::Window;
use crate::engine::state::Setup;
use crate::session::BackendKind;
use crate::session::models::Effort;

impl Turn<'_> {
    pub(super) fn effort(&self) -> Option<Effort> {
        self.setup.steering.get().effort.or(self.setup.config.effort)
    }

    /// Takes up a model that the host has chosen since the last request.
    pub(super) fn follow_chosen_model(&mut self) -> Result<()> {
        let chosen = self.setup.steering.get().model.clone();
        let Some(model) = chosen.filter(|model| *model != self.session_model) else { return Ok(()) };
        self.switch_model(&model)?;
        self.recorder.settings.model = Some(model.clone());
        self.session_model = model;
        Ok(())
    }

    /// Has another model carry on for the rest of this turn.
    pub(super) fn switch_model(&mut self, name: &str) -> Result<()> {
        let Setup { config, models, .. } = &self.setup;
        let model = models.resolve(name);
        config.guards.ensure_enforceable(self.backend, &model)?;
        self.compactor.set_window(Window::new(
            &model,
            models,
            &self.endpoint,
            config.context_window,
            &self.recorder.settings,
        ));
        self.model = model;
        self.check_model()
    }

    /// It is an error if the budget could not be kept with this model. An effort that it does not take is reported.
    pub(super) fn check_model(&mut self) -> Result<()> {
        let (Setup { config, models, .. }, model) = (&self.setup, &self.model);
        if self.backend != BackendKind::Api {
            return Ok(());
        } else if config.max_budget_usd.is_some() && !models.is_priced(model) {
            return Err(unknown_price(model));
        }
        if let Some(wanted) = self.effort().filter(|_| self.setup.parent.is_none()) {
            match models.effort(model, wanted) {
                Some(taken) if taken == wanted => {}
                Some(taken) => {
                    self.recorder.warn(format!("{model} does not take the effort {wanted}, so it gets {taken}"))
                }
                None => self.recorder.warn(format!("{model} takes no effort, so none is sent")),
            }
        }
        Ok(())
    }
}
