//! The mode and the model, which an editor offers as menus.

use agent_client_protocol_schema::v1::{
    ConfigOptionUpdate, CurrentModeUpdate, SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOption,
    SessionMode, SessionModeState, SessionUpdate,
};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use qport::{Controls, PermissionMode};

use super::rpc::Editor;
use crate::cli::failure::Failure;
use crate::cli::settings::MODELS;

const MODES: [(PermissionMode, &str); 5] = [
    (PermissionMode::Default, "Ask"),
    (PermissionMode::AcceptEdits, "Accept edits"),
    (PermissionMode::Plan, "Plan"),
    (PermissionMode::DontAsk, "Refuse without asking"),
    (PermissionMode::BypassPermissions, "Bypass permissions"),
];
pub(super) const MODE: &str = "mode";
const MODEL: &str = "model";

/// Clones share what the editor has been told.
#[derive(Clone)]
pub(super) struct Options {
    controls: Controls,
    shown: Arc<Mutex<(PermissionMode, String)>>,
}

impl Options {
    pub(super) fn new(controls: Controls, model: String) -> Self {
        Self { shown: Arc::new(Mutex::new((controls.mode(), model))), controls }
    }

    fn shown(&self) -> MutexGuard<'_, (PermissionMode, String)> {
        self.shown.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn modes(&self) -> SessionModeState {
        SessionModeState::new(
            self.controls.mode().to_string(),
            MODES.map(|(mode, name)| SessionMode::new(mode.to_string(), name)).into(),
        )
    }

    pub(super) fn menus(&self) -> Vec<SessionConfigOption> {
        let model = self.shown().1.clone();
        let modes = MODES.map(|(mode, name)| SessionConfigSelectOption::new(mode.to_string(), name));
        let names = MODELS.into_iter().chain((!MODELS.contains(&model.as_str())).then_some(model.as_str()));
        let models: Vec<_> = names.map(|name| SessionConfigSelectOption::new(name.to_owned(), name)).collect();
        vec![
            SessionConfigOption::select(MODE, "Mode", self.controls.mode().to_string(), modes.to_vec())
                .category(SessionConfigOptionCategory::Mode),
            SessionConfigOption::select(MODEL, "Model", model, models).category(SessionConfigOptionCategory::Model),
        ]
    }

    pub(super) fn set(&self, option: &str, value: &str) -> Result<(), Failure> {
        match (option, MODES.iter().find(|(mode, _)| mode.to_string() == value)) {
            (MODE, Some((mode, _))) => Ok(self.controls.set_mode(*mode)?),
            (MODEL, _) if !value.trim().is_empty() => {
                Ok(self.controls.set_model(value).map(|_| value.clone_into(&mut self.shown().1))?)
            }
            _ => Err(Failure::usage(format!("there is no option {option} with a value {value:?}"))),
        }
    }

    /// Tells the editor if the mode has changed, as it does when a plan is approved.
    pub(super) fn report_mode(&self, editor: &Editor) {
        let mode = self.controls.mode();
        if std::mem::replace(&mut self.shown().0, mode) != mode {
            editor.update(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(mode.to_string())));
            editor.update(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(self.menus())));
        }
    }
}
