//! A program on a pseudo-terminal.

use std::io::{self, Read, Write};
use std::process::Child;
use std::sync::Arc;

use pty_process::Size;
use pty_process::blocking::Command;
use tokio::sync::mpsc;

use super::launch::Launch;
use super::watchdog::Watchdog;

/// A running program and its terminal. Dropping it kills the program, and waits until it is gone.
pub(crate) struct Pty {
    output: mpsc::Receiver<Vec<u8>>,
    keys: std::sync::mpsc::Sender<String>,
    watchdog: Option<Watchdog>,
    child: Child,
}

impl Pty {
    pub(crate) fn start(launch: &Launch, rows: u16, cols: u16) -> io::Result<Self> {
        let launch = launch.command();
        let variables = launch.get_envs().map(|(name, value)| (name, value.unwrap_or_default()));
        let mut command = Command::new(launch.get_program()).args(launch.get_args());
        command = command.env_clear().envs(variables).env("TERM", "xterm-256color");
        if let Some(folder) = launch.get_current_dir() {
            command = command.current_dir(folder);
        }

        let (terminal, program_side) = pty_process::blocking::open().map_err(io::Error::other)?;
        terminal.resize(Size::new(rows, cols)).map_err(io::Error::other)?;
        let watchdog = Watchdog::start()?;
        let child = command.spawn(program_side).map_err(io::Error::other)?;
        let watchdog = Some(watchdog.watch(Some(child.id()), "")?);

        // Reading and writing both block, so each has a thread. They end with the terminal.
        let reader = Arc::new(terminal);
        let writer = Arc::clone(&reader);
        let (sender, output) = mpsc::channel(16);
        let (keys, typed) = std::sync::mpsc::channel::<String>();
        std::thread::spawn(move || typed.iter().try_for_each(|keys| writer.as_ref().write_all(keys.as_bytes())));
        std::thread::spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(len @ 1..) = reader.as_ref().read(&mut buffer)
                && sender.blocking_send(buffer[..len].to_vec()).is_ok()
            {}
        });
        Ok(Self { output, keys, watchdog, child })
    }

    /// The next output, or `None` once the program has ended.
    pub(crate) async fn read(&mut self) -> Option<Vec<u8>> {
        self.output.recv().await
    }

    /// A program that has ended takes no keys, and [`Self::read`] will say so.
    pub(crate) fn press(&self, keys: String) {
        let _ = self.keys.send(keys);
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        // This kills the program, so the wait is short.
        self.watchdog = None;
        let _ = self.child.wait();
    }
}
