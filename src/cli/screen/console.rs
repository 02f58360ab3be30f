//! Takes the terminal over, and gives it back however qport ends.

use std::io::{self, Write};
use std::sync::Once;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crossterm::cursor::Show;
use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, Event, EventStream, KeyCode, KeyEvent, KeyModifiers,
};
use crossterm::execute;
use futures_util::StreamExt;
use rustix::process::{Signal, kill_current_process_group};

use super::region::{Frame, Region};
use crate::cli::signals::Signals;

const MIN_COLUMNS: usize = 8;

#[derive(Debug, Clone, PartialEq)]
pub(in crate::cli) enum Input {
    Key(KeyCode),
    Ctrl(KeyCode),
    Alt(KeyCode),
    Paste(String),
    /// Ctrl-C, or its signal.
    Interrupt,
    /// Nothing was typed, but the screen must be drawn again.
    Redraw,
    /// The terminal has gone, or qport was told to end. It comes once.
    Closed,
}

pub(in crate::cli) struct Console {
    /// `None` while another program has the keyboard.
    events: Option<EventStream>,
    signals: Signals,
    region: Region,
    /// The lines that go into the scrollback with the next frame.
    finished: String,
    is_closed: bool,
}

impl Console {
    pub(in crate::cli) fn open() -> io::Result<Self> {
        static PANIC_HOOK: Once = Once::new();
        PANIC_HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        let signals = Signals::listen()?;
        let region = Region::default();
        let finished = String::new();
        let mut console = Self { events: None, signals, region, finished, is_closed: false };
        console.take_over().map(|()| console)
    }

    pub(in crate::cli) fn take_over(&mut self) -> io::Result<()> {
        crossterm::terminal::enable_raw_mode()?;
        execute!(io::stderr(), EnableBracketedPaste)?;
        self.events = Some(EventStream::new());
        Ok(())
    }

    pub(in crate::cli) fn hand_back(&mut self) {
        // After a panic, its message stands where the changing lines were.
        if self.events.take().is_some() && !std::thread::panicking() {
            self.draw(Frame::default());
            restore();
        }
    }

    pub(in crate::cli) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Rows and columns.
    pub(in crate::cli) fn size(&self) -> (usize, usize) {
        let (rows, columns) = console::Term::stderr().size();
        (usize::from(rows).max(1), usize::from(columns).max(MIN_COLUMNS))
    }

    /// Takes whole lines that are inert, but for their style.
    pub(in crate::cli) fn print(&mut self, lines: &str) {
        self.finished += lines;
    }

    pub(in crate::cli) fn print_line(&mut self, line: impl std::fmt::Display) {
        self.print(&format!("{line}\n"));
    }

    /// Asks the terminal to put a text on the clipboard, which works through SSH too.
    pub(in crate::cli) fn copy(&self, text: &str) {
        write(&format!("\x1b]52;c;{}\x07", STANDARD.encode(text)));
    }

    pub(in crate::cli) fn draw(&mut self, frame: Frame) {
        let size = self.size();
        write(&self.region.update(&std::mem::take(&mut self.finished), frame, size));
    }

    /// Nothing is lost if the future is dropped.
    pub(in crate::cli) async fn next(&mut self) -> Input {
        let Some(events) = self.events.as_mut().filter(|_| !self.is_closed) else {
            return std::future::pending().await;
        };
        let input = tokio::select! {
            event = events.next() => event.and_then(Result::ok).map_or(Input::Closed, Input::of),
            () = self.signals.next() => if self.signals.is_terminated() { Input::Closed } else { Input::Interrupt },
        };
        let input = if input == Input::Ctrl(KeyCode::Char('z')) { self.suspend() } else { input };
        self.is_closed = input == Input::Closed;
        input
    }

    fn suspend(&mut self) -> Input {
        self.hand_back();
        // If it cannot be stopped, it just goes on.
        let _ = kill_current_process_group(Signal::TSTP);
        self.take_over().map_or(Input::Closed, |()| Input::Redraw)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.hand_back();
    }
}

impl Input {
    fn of(event: Event) -> Self {
        match event {
            // A terminal that tells Shift-Enter or Ctrl-Enter from Enter means a new line by it.
            Event::Key(KeyEvent { code: KeyCode::Enter, modifiers, .. }) if !modifiers.is_empty() => {
                Self::Alt(KeyCode::Enter)
            }
            Event::Key(KeyEvent { code, modifiers, .. }) if modifiers.contains(KeyModifiers::CONTROL) => {
                if code == KeyCode::Char('c') { Self::Interrupt } else { Self::Ctrl(code) }
            }
            Event::Key(KeyEvent { code, modifiers, .. }) if modifiers.contains(KeyModifiers::ALT) => Self::Alt(code),
            Event::Key(key) => Self::Key(key.code),
            Event::Paste(text) => Self::Paste(text.replace("\r\n", "\n").replace('\r', "\n")),
            _ => Self::Redraw,
        }
    }
}

/// Errors are ignored: a closed terminal shows up as `Input::Closed`.
fn write(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn restore() {
    if crossterm::terminal::is_raw_mode_enabled().unwrap_or(false) {
        let _ = execute!(io::stderr(), DisableBracketedPaste, Show);
        let _ = crossterm::terminal::disable_raw_mode();
    }
}
