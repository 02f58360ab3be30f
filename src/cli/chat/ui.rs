//! The chat's screen: it takes keys and a turn's events, and draws what follows from them.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use console::style;
use crossterm::event::KeyCode::{BackTab, Char, Down, Enter, Esc, Up};
use qport::{Config, Controls, Event, PermissionMode};

use super::dialog::Dialog;
use super::draft::Draft;
use super::footer::Footer;
use super::outputs::Outputs;
use super::pasted_images::PastedImages;
use crate::cli::failure::Failure;
use crate::cli::render::wrap::wrapped;
use crate::cli::render::{View, notice};
use crate::cli::screen::Input::{self, Ctrl, Key};
use crate::cli::screen::{Console, Frame};
use crate::cli::terminal::{Label, inert, inert_line};
use crate::cli::wording::counted;

pub(super) const TICK: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
/// A key that comes sooner after a question was meant for something else.
const REACTION_TIME: Duration = Duration::from_millis(300);
const ECHOED_LINES: usize = 12;
const ECHOED_BYTES: usize = 4_000;

/// What a key asks of the chat.
#[derive(Debug, PartialEq)]
pub(super) enum Wish {
    Send,
    Stop,
    Leave,
    /// To have the last queued message back in the draft.
    Withdraw,
}

struct OpenDialog {
    dialog: Dialog,
    since: Instant,
    focus: Focus,
}

#[derive(Clone, Copy, PartialEq)]
enum Focus {
    /// No key has come since the question.
    Undecided,
    Draft,
    /// With the digit that was typed last, which may turn out to start a sentence.
    Menu(Option<char>),
}

pub(super) struct Ui {
    pub console: Console,
    pub config: Config,
    pub controls: Controls,
    pub view: View,
    pub draft: Draft,
    pub footer: Footer,
    pub queued: VecDeque<String>,
    /// What was sent during a turn, and can only run after it.
    pub waiting: VecDeque<String>,
    /// How many of the queued messages are on the screen as sent already.
    echoed_ahead: usize,
    /// What `/model` has set.
    pub chosen_model: Option<String>,
    /// When the running turn began.
    pub busy_since: Option<Instant>,
    pub pasted_images: PastedImages,
    outputs: Outputs,
    dialogs: VecDeque<OpenDialog>,
}

impl Ui {
    pub(super) fn open(config: Config, controls: Controls, footer: Footer) -> io::Result<Self> {
        Ok(Self {
            console: Console::open()?,
            config,
            controls,
            view: View::default(),
            draft: Draft::default(),
            footer,
            queued: VecDeque::new(),
            waiting: VecDeque::new(),
            echoed_ahead: 0,
            chosen_model: None,
            busy_since: None,
            pasted_images: PastedImages::default(),
            outputs: Outputs::default(),
            dialogs: VecDeque::new(),
        })
    }

    pub(super) fn tell(&mut self, label: Label, text: &str) {
        self.console.print_line(label.on(text));
    }

    /// Shows what the user has sent.
    pub(super) fn echo(&mut self, text: &str) {
        let start = inert(&text[..text.floor_char_boundary(ECHOED_BYTES)]);
        let width = self.console.size().1 - 3;
        let rows: Vec<_> = start.lines().take(ECHOED_LINES).flat_map(|line| wrapped(line, "", width)).collect();
        let rows: Vec<_> = rows.iter().map(|row| style(row).bold().to_string()).collect();
        let is_cut = text.len() > ECHOED_BYTES || text.lines().count() > ECHOED_LINES;
        let rest = is_cut.then(|| format!("\n  … {} in all", counted(text.lines().count(), "line")));
        let prompt = style(">").cyan().bold();
        let rest = style(rest.unwrap_or_default()).dim();
        self.console.print(&format!("\n{prompt} {}{rest}\n\n", rows.join("\n  ")));
    }

    /// Shows the queue as sent, since it goes ahead of the next prompt.
    pub(super) fn echo_queue(&mut self) {
        self.echoed_ahead = self.queued.len();
        for text in &self.queued.clone() {
            self.echo(text);
        }
    }

    pub(super) fn event(&mut self, event: Event) {
        self.console.print(&self.view.event(&event));
        self.footer.event(&event);
        self.outputs.event(&event);
        if let Some(line) = notice(&event) {
            self.console.print_line(line);
        }
        let dialog = match event {
            Event::Permission(request) => Some(Dialog::permission(request, self.controls.mode(), &mut self.console)),
            Event::Questions(request) => Dialog::questions(request),
            Event::Dequeued(text) => {
                self.queued.pop_front();
                self.console.print(&self.view.end());
                match self.echoed_ahead.checked_sub(1) {
                    Some(left) => self.echoed_ahead = left,
                    None => self.echo(&text),
                }
                None
            }
            _ => None,
        };
        self.dialogs.extend(dialog.map(|dialog| OpenDialog { dialog, since: Instant::now(), focus: Focus::Undecided }));
    }

    pub(super) fn end_turn(&mut self) {
        self.console.print(&self.view.end());
        self.draft.completion.forget_files();
        self.dialogs.clear();
        self.busy_since = None;
        self.echoed_ahead = 0;
    }

    pub(super) async fn press(&mut self, input: &Input) -> Option<Wish> {
        let is_busy = self.busy_since.is_some();
        match input {
            Input::Closed => return Some(Wish::Leave),
            Input::Interrupt if is_busy => return Some(Wish::Stop),
            Input::Interrupt if self.draft.is_empty() => self.tell(Label::Hint, "Ctrl-D or /exit leaves"),
            Input::Interrupt => self.draft.discard(),
            Ctrl(Char('o')) => match self.outputs.next() {
                Some(lines) => self.console.print(&lines),
                None => self.tell(Label::Note, "no call has ended in this chat yet"),
            },
            _ if self.press_in_dialog(input) => {}
            Key(Up)
                if self.draft.is_empty()
                    && let Some(text) = self.waiting.pop_back() =>
            {
                self.draft.set(&text)
            }
            Key(Up) if self.draft.is_empty() && !self.queued.is_empty() => return Some(Wish::Withdraw),
            Key(Esc) if is_busy && !self.draft.has_popup() => return Some(Wish::Stop),
            Ctrl(Char('d')) if self.draft.is_empty() && !is_busy => return Some(Wish::Leave),
            Ctrl(Char('g')) => {
                if let Err(error) = self.edit_outside().await {
                    self.tell(Label::Error, &format!("the draft is unchanged: {error}; check $VISUAL or $EDITOR"));
                }
            }
            Key(BackTab) => self.cycle_mode(),
            _ => {
                if let Input::Paste(text) = input {
                    self.attach_image(text);
                }
                return self.draft.press(input, self.console.size().1).then_some(Wish::Send);
            }
        }
        None
    }

    fn attach_image(&mut self, pasted: &str) {
        match self.pasted_images.take_in(pasted, &self.config.working_dir) {
            Some(Ok(name)) => self.tell(Label::Note, &format!("the image {name} goes with this message")),
            Some(Err(failure)) => self.explain(&failure),
            None => {}
        }
    }

    /// Puts a message that was withdrawn from the queue into the draft.
    pub(super) fn take_back(&mut self, withdrawn: qport::Result<Option<String>>) {
        match withdrawn {
            Ok(Some(text)) => {
                // What was typed may hold a secret that the stored message has lost.
                self.draft.set(&self.queued.pop_back().unwrap_or(text));
            }
            Ok(None) => self.tell(Label::Note, "that message is on its way already"),
            Err(error) => self.explain(&error.into()),
        }
    }

    pub(super) fn explain(&mut self, failure: &Failure) {
        for line in failure.brief_lines() {
            self.console.print_line(line);
        }
    }

    /// Someone in the middle of a sentence must not answer a question by going on with it.
    fn dialog_has_focus(&self) -> bool {
        self.dialogs.front().is_some_and(|open| match open.focus {
            Focus::Undecided => self.draft.is_empty() && open.since.elapsed() > REACTION_TIME,
            Focus::Draft => false,
            Focus::Menu(_) => true,
        })
    }

    fn press_in_dialog(&mut self, input: &Input) -> bool {
        let has_focus = self.dialog_has_focus();
        let Some(mut open) = self.dialogs.pop_front_if(|_| *input != Input::Redraw) else { return false };
        let starts_words = open.dialog.offers_words() && matches!(input, Key(Char(_)) | Input::Paste(_));
        let ticks = open.dialog.offers_tick() && *input == Key(Char(' '));
        let is_answer =
            has_focus && (starts_words || ticks || matches!(input, Key(Up | Down | Enter | Char('1'..='9'))));
        if !is_answer && !open.dialog.is_taking_words() {
            if let (Focus::Menu(Some(digit)), Key(Char(_))) = (open.focus, input) {
                self.draft.press(&Key(Char(digit)), self.console.size().1);
            }
            let turns_to_menu = *input == Key(Down) && self.draft.is_at_end();
            open.focus = if turns_to_menu { Focus::Menu(None) } else { Focus::Draft };
            open.dialog.select_first();
            self.dialogs.push_front(open);
            return turns_to_menu;
        }
        let focus = Focus::Menu(if let Key(Char(digit @ '1'..='9')) = input { Some(*digit) } else { None });
        if let Some(dialog) = open.dialog.press(input, (&self.controls, &self.config), &mut self.console) {
            self.dialogs.push_front(OpenDialog { dialog, focus, ..open });
        }
        true
    }

    fn cycle_mode(&mut self) {
        use PermissionMode::{AcceptEdits, Default, Plan};
        // Any other mode is in the cycle only if the chat began in it.
        let first = Some(self.config.permission_mode).filter(|mode| ![Default, AcceptEdits, Plan].contains(mode));
        let next = match self.controls.mode() {
            Default => AcceptEdits,
            AcceptEdits => Plan,
            Plan => first.unwrap_or(Default),
            _ => Default,
        };
        if let Err(error) = self.controls.set_mode(next) {
            self.tell(Label::Error, &error.to_string());
        }
    }

    async fn edit_outside(&mut self) -> io::Result<()> {
        let file = tempfile::Builder::new().prefix("qport-").suffix(".md").tempfile()?;
        std::fs::write(&file, self.draft.text())?;
        self.console.hand_back();
        let status = self.editor_for(file.path()).kill_on_drop(true).status().await;
        self.console.take_over()?;
        if !status?.success() {
            return Err(io::Error::other("the editor failed"));
        }
        self.draft.set(qport::io::decode(&std::fs::read(&file)?).replace("\r\n", "\n").trim_end());
        Ok(())
    }

    /// The user's editor. Its variable may hold arguments too, so a shell starts it.
    fn editor_for(&self, file: &Path) -> tokio::process::Command {
        let mut shell = self.config.command("/bin/sh");
        shell.args(["-c", r#"eval "${VISUAL:-${EDITOR:-vi}}" '"$1"'"#, "sh"]).arg(file);
        shell.into()
    }

    pub(super) fn draw(&mut self) {
        let size @ (rows, columns) = self.console.size();
        let mut lines = self.view.live_lines();
        lines.drain(..lines.len().saturating_sub(rows / 3));
        lines.push(String::new());
        let dialog = self.dialogs.front().map(|open| open.dialog.frame(self.dialog_has_focus(), size));
        lines.extend(self.busy_since.filter(|_| dialog.is_none()).map(|since| self.status(since.elapsed())));
        let queued = self.queued.iter().map(|text| ("queued:", text));
        let queued = queued.chain(self.waiting.iter().map(|text| ("after this turn:", text))).map(|(label, text)| {
            format!("{} {}", style(label).cyan(), inert_line(&text[..text.floor_char_boundary(ECHOED_BYTES)]))
        });
        // Below the cursor, it does not matter whether a terminal that gets narrower wraps the rule.
        let rule = style("─".repeat(columns - 1)).dim().to_string();
        let gap = (self.busy_since.is_some() || !self.queued.is_empty()).then(String::new);
        let mut draft = self.draft.frame(size);
        draft.cursor.take_if(|_| self.dialog_has_focus());
        let frame = Frame { lines, cursor: None }
            .above(dialog.unwrap_or_default())
            .above(Frame { lines: queued.chain(gap).collect(), cursor: None })
            .above(draft)
            .above(Frame { lines: [vec![rule], self.footer.lines(&self.controls, columns)].concat(), cursor: None });
        self.console.draw(frame);
    }

    fn status(&self, elapsed: Duration) -> String {
        let spinner = SPINNER[elapsed.div_duration_f64(TICK) as usize % SPINNER.len()];
        let has_queue = !self.queued.is_empty() || !self.waiting.is_empty();
        let rest =
            format!("{}s · Esc stops{}", elapsed.as_secs(), if has_queue { " · ↑ takes a message back" } else { "" });
        format!("{} {} {}", style(spinner).cyan(), self.view.activity(), style(rest).dim())
    }
}
