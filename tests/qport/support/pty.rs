//! Runs the binary on a pseudo-terminal.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

use super::{World, wait_until};

pub(crate) struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    output: Arc<Mutex<Vec<u8>>>,
    /// How much of the output [`Self::wait_for`] has passed.
    passed: usize,
    _master: Box<dyn MasterPty + Send>,
}

impl Terminal {
    pub(crate) fn start(world: &World, args: &[&str]) -> Self {
        let pair =
            portable_pty::native_pty_system().openpty(PtySize { rows: 40, cols: 100, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_qport"));
        command.env_clear();
        world.env.iter().for_each(|(name, value)| command.env(name, value));
        command.env("TERM", "xterm");
        command.args(args);
        command.cwd(&world.folder);

        let (output, mut reader) = (Arc::<Mutex<Vec<u8>>>::default(), pair.master.try_clone_reader().unwrap());
        let sink = Arc::clone(&output);
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = reader.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..len]);
            }
        });
        let (child, keyboard) = (pair.slave.spawn_command(command).unwrap(), pair.master.take_writer().unwrap());
        Self { child, keyboard, output, passed: 0, _master: pair.master }
    }

    pub(crate) fn output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into_owned()
    }

    /// Waits for `text` to appear after whatever was waited for last.
    #[track_caller]
    pub(crate) fn wait_for(&mut self, text: &str) {
        let find = || memchr::memmem::find(&self.output.lock().unwrap()[self.passed..], text.as_bytes());
        wait_until(|| find().is_some());
        self.passed += find().unwrap() + text.len();
    }

    pub(crate) fn type_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub(crate) fn exit_code(&mut self) -> u32 {
        self.child.wait().unwrap().exit_code()
    }
}
