//! Runs the binary on a pseudo-terminal, and emulates its screen.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use pty_process::Size;
use pty_process::blocking::{Command, Pty};
use rustix::termios::LocalModes;

use super::{World, wait_until};

const TIMEOUT: Duration = Duration::from_secs(30);
const ROWS: u16 = 40;
const COLUMNS: u16 = 100;
const SCROLLBACK_ROWS: usize = 2_000;

fn nonzero(len: u16) -> std::num::NonZeroU16 {
    len.try_into().unwrap()
}

struct Shown {
    output: Vec<u8>,
    parser: vt100::Parser,
}

pub(crate) struct Terminal {
    child: std::process::Child,
    shown: Arc<(Mutex<Shown>, Condvar)>,
    /// How much of the output [`Self::wait_for`] has passed.
    passed: usize,
    master: Arc<Pty>,
}

impl Terminal {
    pub(crate) fn start(world: &World, args: &[&str]) -> Self {
        Self::of_program(world, env!("CARGO_BIN_EXE_qport").as_ref(), args)
    }

    pub(crate) fn of_program(world: &World, program: &std::path::Path, args: &[&str]) -> Self {
        let (master, slave) = pty_process::blocking::open().unwrap();
        master.resize(Size::new(ROWS, COLUMNS)).unwrap();
        let master = Arc::new(master);
        let command = Command::new(program).args(args).current_dir(&world.folder);
        let child = command.env_clear().env("TERM", "xterm").envs(world.env.clone()).spawn(slave).unwrap();

        let parser = vt100::Parser::new(nonzero(ROWS), nonzero(COLUMNS), SCROLLBACK_ROWS);
        let shown = Arc::new((Mutex::new(Shown { output: Vec::new(), parser }), Condvar::new()));
        let sink = Arc::clone(&shown);
        let reader = Arc::clone(&master);
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(len @ 1..) = reader.as_ref().read(&mut buffer) {
                let Ok(mut shown) = sink.0.lock() else { return };
                shown.output.extend_from_slice(&buffer[..len]);
                shown.parser.process(&buffer[..len]);
                sink.1.notify_all();
            }
        });
        Self { child, shown, passed: 0, master }
    }

    pub(crate) fn output(&self) -> String {
        String::from_utf8_lossy(&self.shown.0.lock().unwrap().output).into_owned()
    }

    /// Waits for `text` to be written after whatever was waited for last.
    #[track_caller]
    pub(crate) fn wait_for(&mut self, text: &str) {
        let find = || memchr::memmem::find(&self.shown.0.lock().unwrap().output[self.passed..], text.as_bytes());
        wait_until(|| find().is_some());
        self.passed += find().unwrap() + text.len();
    }

    /// Waits until the screen meets the condition.
    #[track_caller]
    pub(crate) fn until(&self, what: &str, condition: impl Fn(&vt100::Screen) -> bool) {
        let is_unmet = |shown: &mut Shown| !condition(shown.parser.screen());
        let (shown, wait) = self.shown.1.wait_timeout_while(self.shown.0.lock().unwrap(), TIMEOUT, is_unmet).unwrap();
        assert!(!wait.timed_out(), "waited for {what}, on this screen:\n{}", shown.parser.screen().contents());
    }

    /// Waits until the screen shows all these texts at once.
    #[track_caller]
    pub(crate) fn see(&self, texts: &[&str]) {
        self.until(&format!("{texts:?}"), |screen| texts.iter().all(|text| screen.contents().contains(text)));
    }

    pub(crate) fn screen(&self) -> vt100::Screen {
        self.shown.0.lock().unwrap().parser.screen().clone()
    }

    /// The cell in which `text` starts, where it stands last.
    #[track_caller]
    pub(crate) fn cell_of(&self, text: &str) -> vt100::Cell {
        self.see(&[text]);
        let screen = self.screen();
        let rows = (0..).zip(screen.rows(0, screen.size().1.get()));
        let (row, column) =
            rows.filter_map(|(row, line)| Some((row, line[..line.find(text)?].chars().count()))).last().unwrap();
        screen.cell(row, column.try_into().unwrap()).unwrap().clone()
    }

    pub(crate) fn type_keys(&mut self, keys: &str) {
        self.master.as_ref().write_all(keys.as_bytes()).unwrap();
    }

    pub(crate) fn resize(&self, cols: u16) {
        self.shown.0.lock().unwrap().parser.screen_mut().set_size(nonzero(ROWS), nonzero(cols));
        self.master.resize(Size::new(ROWS, cols)).unwrap();
    }

    pub(crate) fn signal(&self, signal: rustix::process::Signal) {
        let id = self.child.id().try_into().unwrap();
        rustix::process::kill_process(rustix::process::Pid::from_raw(id).unwrap(), signal).unwrap();
    }

    /// Whether keys are echoed and read by the line, as a shell leaves it.
    pub(crate) fn is_cooked(&self) -> bool {
        rustix::termios::tcgetattr(&*self.master).unwrap().local_modes.contains(LocalModes::ECHO | LocalModes::ICANON)
    }

    /// A signal counts as in a shell.
    pub(crate) fn exit_code(&mut self) -> i32 {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        status.code().unwrap_or_else(|| 128 + status.signal().unwrap())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = self.child.kill();
        }
    }
}
