//! A program on a pseudo-terminal.

use std::io::{self, Read, Write};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};
use tokio::sync::mpsc;

use super::launch::Launch;
use super::watchdog::Watchdog;

/// A running program and its terminal. Dropping it kills the program, and waits until it is gone.
pub(crate) struct Pty {
    output: mpsc::Receiver<Vec<u8>>,
    keys: std::sync::mpsc::Sender<String>,
    watchdog: Option<Watchdog>,
    child: Box<dyn Child + Send + Sync>,
    _master: Box<dyn MasterPty + Send>,
}

impl Pty {
    pub(crate) fn start(launch: &Launch, rows: u16, cols: u16) -> io::Result<Self> {
        let command = launch.command();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        for (name, value) in command.get_envs() {
            builder.env(name, value.unwrap_or_default());
        }
        builder.env("TERM", "xterm-256color");
        if let Some(folder) = command.get_current_dir() {
            builder.cwd(folder);
        }

        let size = PtySize { rows, cols, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).map_err(io::Error::other)?;
        let mut reader = pair.master.try_clone_reader().map_err(io::Error::other)?;
        let mut writer = pair.master.take_writer().map_err(io::Error::other)?;
        let watchdog = Watchdog::start()?;
        let child = pair.slave.spawn_command(builder).map_err(io::Error::other)?;
        let watchdog = Some(watchdog.watch(child.process_id(), "")?);
        let (sender, output) = mpsc::channel(16);
        let (keys, typed) = std::sync::mpsc::channel::<String>();
        // Both ends of a terminal block, so each has a thread. They end with the terminal.
        std::thread::spawn(move || typed.iter().try_for_each(|keys| writer.write_all(keys.as_bytes())));
        std::thread::spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(len @ 1..) = reader.read(&mut buffer)
                && sender.blocking_send(buffer[..len].to_vec()).is_ok()
            {}
        });
        Ok(Self { output, keys, watchdog, child, _master: pair.master })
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
