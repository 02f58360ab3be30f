//! Talks to the binary in lines of JSON, as an editor or an SDK does.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::World;

pub(crate) struct Client {
    pub child: Child,
    input: Option<ChildStdin>,
    /// Each line, with the time at which it came.
    pub lines: Receiver<(Instant, Value)>,
    /// The lines that were passed over while waiting for others.
    pub seen: Vec<Value>,
    requests: u32,
}

impl Client {
    pub(crate) fn start(world: &World, args: &[&str]) -> Self {
        Self::of(world.command(args))
    }

    pub(crate) fn of(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            let parse = |line: String| serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send((Instant::now(), parse(line))).ok())
        });
        Self { input: child.stdin.take(), child, lines, seen: Vec::new(), requests: 0 }
    }

    pub(crate) fn send(&mut self, line: impl std::fmt::Display) {
        self.input.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// The next line that is wanted.
    #[track_caller]
    pub(crate) fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let Ok((_, line)) = self.lines.recv_timeout(Duration::from_secs(60)) else {
                panic!("waited in vain after {:#?}", self.seen)
            };
            if is_wanted(&line) {
                return line;
            }
            self.seen.push(line);
        }
    }

    /// Sends a request of JSON-RPC, and returns its ID.
    pub(crate) fn ask(&mut self, method: &str, params: Value) -> u32 {
        self.requests += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}));
        self.requests
    }

    #[track_caller]
    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        self.until(|line| line["id"] == id)
    }

    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    /// Closes the input, and returns the exit code.
    pub(crate) fn finish(&mut self) -> Option<i32> {
        self.close_input();
        self.child.wait().unwrap().code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
