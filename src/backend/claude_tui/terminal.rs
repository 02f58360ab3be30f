//! A program on a pseudo-terminal, and the emulator that rebuilds its screen.

use std::io::{Read, Write};
use std::num::NonZeroU16;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use tokio::sync::mpsc;

use crate::tools::Guard;

const ROWS: NonZeroU16 = NonZeroU16::new(50).expect("not zero");
/// Wide, because the program breaks longer lines itself, and that cannot be undone.
const COLUMNS: NonZeroU16 = NonZeroU16::new(200).expect("not zero");
const SCROLLBACK_ROWS: usize = 20_000;

pub(super) struct Terminal {
    emulator: vt100::Parser,
    output: mpsc::Receiver<Vec<u8>>,
    keys: std::sync::mpsc::Sender<String>,
    guard: Option<Guard>,
    child: Box<dyn Child + Send + Sync>,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    pub(super) fn start(command: &std::process::Command) -> Result<Self, Box<dyn std::error::Error>> {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap_or_default()));
        builder.env("TERM", "xterm-256color");
        command.get_current_dir().inspect(|folder| builder.cwd(folder));

        let pair = portable_pty::native_pty_system().openpty(PtySize {
            rows: ROWS.get(),
            cols: COLUMNS.get(),
            ..PtySize::default()
        })?;
        let (mut reader, mut writer) = (pair.master.try_clone_reader()?, pair.master.take_writer()?);
        let child = pair.slave.spawn_command(builder)?;
        let guard = child.process_id().map(Guard::over).transpose()?;
        let ((sender, output), (keys, typed)) = (mpsc::channel(16), std::sync::mpsc::channel::<String>());
        // Both ends of a terminal block, so each has a thread. They end with the terminal.
        std::thread::spawn(move || typed.iter().try_for_each(|keys| writer.write_all(keys.as_bytes())));
        std::thread::spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(len @ 1..) = reader.read(&mut buffer)
                && sender.blocking_send(buffer[..len].to_vec()).is_ok()
            {}
        });
        Ok(Self {
            emulator: vt100::Parser::new(ROWS, COLUMNS, SCROLLBACK_ROWS),
            output,
            keys,
            guard,
            child,
            _master: pair.master,
        })
    }

    /// Takes in the next output. `false` means that the program has ended.
    pub(super) async fn advance(&mut self) -> bool {
        self.output.recv().await.inspect(|bytes| self.emulator.process(bytes)).is_some()
    }

    /// A program that has ended takes no keys, and its output will say so.
    pub(super) fn press(&self, keys: impl Into<String>) {
        let _ = self.keys.send(keys.into());
    }

    pub(super) fn takes_pastes(&self) -> bool {
        self.emulator.screen().bracketed_paste()
    }

    /// The scrollback and the screen, with the lines that the terminal wrapped joined again.
    pub(super) fn lines(&mut self) -> Vec<String> {
        let (screen, mut text) = (self.emulator.screen_mut(), String::new());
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

impl Drop for Terminal {
    fn drop(&mut self) {
        // The guard kills the program with all its descendants.
        if self.guard.take().is_some() {
            let _ = self.child.wait();
        }
    }
}
