//! Keeps the screen and the input alive while the engine works.

use qport::Event;
use tokio::sync::mpsc::UnboundedReceiver;

use super::command::{Command, Line};
use super::steering;
use super::ui::{TICK, Ui, Wish};
use crate::cli::failure::Failure;

pub(super) struct Watch<'a> {
    pub ui: &'a mut Ui,
    pub engine_commands: &'a [String],
}

impl Watch<'_> {
    /// Runs until the events end.
    pub(super) async fn run(mut self, mut events: UnboundedReceiver<Event>) {
        let mut batch = Vec::new();
        self.ui.busy_since = Some(std::time::Instant::now());
        loop {
            self.ui.draw();
            tokio::select! {
                biased;
                input = self.ui.console.next() => match self.ui.press(&input).await {
                    Some(Wish::Send) => self.send().await,
                    Some(Wish::Stop | Wish::Leave) => {
                        // They are still in the history.
                        self.ui.waiting.clear();
                        self.ui.controls.interrupt();
                    }
                    Some(Wish::Withdraw) => {
                        let withdrawn = self.ui.controls.withdraw().await;
                        self.ui.take_back(withdrawn);
                    }
                    None => {}
                },
                count = events.recv_many(&mut batch, usize::MAX) => match count {
                    0 => break,
                    _ => {
                        for event in batch.drain(..) {
                            self.ui.event(event);
                        }
                    }
                },
                () = tokio::time::sleep(TICK) => {}
            }
        }
        self.ui.end_turn();
    }

    async fn send(&mut self) {
        let text = self.ui.draft.text();
        let ui = &mut *self.ui;
        let outcome = match Line::parse(&text, self.engine_commands) {
            _ if text.trim().is_empty() => return,
            Line::Own(Command::Model, name) => steering::model(ui, name).await.map(|()| true),
            Line::Own(Command::Effort, name) => steering::effort(ui, name).await.map(|()| true),
            Line::Own(Command::Plan, "") => steering::plan(ui).map(|()| true),
            Line::Own(Command::Permissions, rules) => steering::permissions(ui, rules).map(|()| true),
            Line::Own(Command::AddDir, folder) => steering::add_folder(ui, folder).map(|()| true),
            Line::Own(Command::Jobs, argument) => steering::jobs(ui, argument).map(|()| true),
            // The queue holds only text.
            Line::Message if !is_command_like(&text) && !ui.pasted_images.are_in(&text) => {
                let is_stored = ui.controls.send(&text).await.map_err(Failure::from);
                ui.queued.extend(matches!(is_stored, Ok(true)).then(|| text.clone()));
                is_stored
            }
            _ => Ok(false),
        };
        match outcome {
            Ok(true) => drop(ui.draft.take()),
            Ok(false) => ui.waiting.push_back(ui.draft.take()),
            Err(failure) => ui.explain(&failure),
        }
    }
}

/// A mistyped command is for the engine to refuse, not for the model to read.
fn is_command_like(text: &str) -> bool {
    let name = text.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    name.is_some_and(qport::turn::is_command_name)
}
