//! Rebuilds the screen of a program from its output.

use std::io;
use std::num::NonZeroU16;

use crate::system::process::{Launch, Pty};

const ROWS: NonZeroU16 = NonZeroU16::new(50).expect("not zero");
/// Wide, because the program breaks longer lines itself, and that cannot be undone.
const COLUMNS: NonZeroU16 = NonZeroU16::new(200).expect("not zero");
const SCROLLBACK_ROWS: usize = 20_000;

pub(super) struct Terminal {
    pty: Pty,
    emulator: vt100::Parser,
}

impl Terminal {
    pub(super) fn start(launch: &Launch) -> io::Result<Self> {
        let pty = Pty::start(launch, ROWS.get(), COLUMNS.get())?;
        Ok(Self { pty, emulator: vt100::Parser::new(ROWS, COLUMNS, SCROLLBACK_ROWS) })
    }

    /// Takes in the next output. `false` means that the program has ended.
    pub(super) async fn advance(&mut self) -> bool {
        let Some(bytes) = self.pty.read().await else { return false };
        self.emulator.process(&bytes);
        true
    }

    pub(super) fn press(&self, keys: impl Into<String>) {
        self.pty.press(keys.into());
    }

    pub(super) fn takes_pastes(&self) -> bool {
        self.emulator.screen().bracketed_paste()
    }

    /// The scrollback and the screen, with the lines that the terminal wrapped joined again.
    pub(super) fn lines(&mut self) -> Vec<String> {
        let screen = self.emulator.screen_mut();
        let mut text = String::new();
        screen.set_scrollback(usize::MAX);
        loop {
            let above = screen.scrollback();
            let count = if above == 0 { ROWS.get().into() } else { above.min(ROWS.get().into()) };
            for (row, content) in (0..).zip(screen.rows(0, COLUMNS.get()).take(count)) {
                text += &content;
                text += if screen.row_wrapped(row) { "" } else { "\n" };
            }
            if above == 0 {
                return text.trim_end().lines().map(|line| line.replace('\u{a0}', " ").trim_end().to_owned()).collect();
            }
            screen.set_scrollback(above - count);
        }
    }
}
