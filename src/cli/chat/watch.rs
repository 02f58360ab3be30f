//! Keeps the screen and the input alive while the engine works.

use qport::{Event, Interrupter};
use tokio::sync::mpsc::UnboundedReceiver;

use super::command::{Command, Line};
use super::steering;
use super::ui::{TICK, Ui, Wish};
use crate::cli::failure::Failure;
use crate::cli::terminal::Label;

pub(super) struct Watch<'a> {
    pub ui: &'a mut Ui,
    pub interrupter: Interrupter,
    pub engine_commands: &'a [String],
}

impl Watch<'_> {
    /// Runs until the events end. It is `true` if the user has sent a draft that no turn could take.
    pub(super) async fn run(mut self, mut events: UnboundedReceiver<Event>) -> bool {
        let (mut batch, mut waiting_draft) = (Vec::new(), None);
        self.ui.busy_since = Some(std::time::Instant::now());
        loop {
            self.ui.draw();
            tokio::select! {
                biased;
                input = self.ui.console.next() => match self.ui.press(&input).await {
                    Some(Wish::Send) => waiting_draft = self.send().await,
                    Some(Wish::Stop | Wish::Leave) => {
                        waiting_draft = None;
                        self.interrupter.interrupt();
                    }
                    None => {}
                },
                count = events.recv_many(&mut batch, usize::MAX) => match count {
                    0 => break,
                    _ => batch.drain(..).for_each(|event| self.ui.event(event)),
                },
                () = tokio::time::sleep(TICK) => {}
            }
        }
        self.ui.end_turn();
        waiting_draft.is_some_and(|text| text == self.ui.draft.text())
    }

    /// Returns the draft if it has to wait for the end of the turn.
    async fn send(&mut self) -> Option<String> {
        let (text, ui) = (self.ui.draft.text(), &mut *self.ui);
        let outcome = match Line::parse(&text, self.engine_commands) {
            _ if text.trim().is_empty() => return None,
            Line::Own(Command::Model, name) => steering::model(ui, name).await.map(|()| true),
            Line::Own(Command::Effort, name) => steering::effort(ui, name).await.map(|()| true),
            Line::Own(Command::Plan, "") => steering::plan(ui).map(|()| true),
            Line::Own(Command::Permissions, rules) => steering::permissions(ui, rules).map(|()| true),
            Line::Message => {
                let is_stored = ui.controls.send(&text).await.map_err(Failure::from);
                ui.queued.extend(matches!(is_stored, Ok(true)).then(|| text.clone()));
                is_stored
            }
            _ => {
                ui.tell(Label::Note, "that runs when the turn has ended, unless you change it");
                Ok(false)
            }
        };
        match outcome {
            Ok(true) => drop(ui.draft.take()),
            Ok(false) => return Some(text),
            Err(failure) => failure.brief_lines().iter().for_each(|line| ui.console.print_line(line)),
        }
        None
    }
}
