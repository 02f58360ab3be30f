//! `qport -p`: a stand-in for `claude -p`.

use std::io::{self, BufRead, IsTerminal};
use std::sync::mpsc;
use std::time::Duration;

use qport::PermissionMode;

use crate::cli::failure::Outcome;
use crate::cli::render::{Renderer, Style};
use crate::cli::settings::{Global, TurnFlags};
use crate::cli::terminal;
use crate::cli::turn::{self, Role, Target};

/// How long an open but silent standard input is waited for when there is a prompt already.
const STDIN_PATIENCE: Duration = Duration::from_secs(3);

/// Run one turn as `claude -p` does; typed as `qport -p`
#[derive(Debug, clap::Parser)]
#[command(name = "qport", override_usage = "qport -p [OPTIONS] [PROMPT]")]
#[command(mut_arg("allowed_tools", |arg| arg.num_args(1..)), mut_arg("disallowed_tools", |arg| arg.num_args(1..)))]
pub(in crate::cli) struct Args {
    /// What to do; piped input is added to it
    prompt: Option<String>,
    /// Print the answer alone
    #[arg(short, long, required = true)]
    print: bool,
    /// Continue this session
    #[arg(short, long, value_name = "ID", conflicts_with_all = ["session", "continues"])]
    resume: Option<String>,
    /// Continue the session of the last turn here, or else the latest
    #[arg(short, long = "continue")]
    continues: bool,
    /// With json, print every message, as an array
    #[arg(long)]
    verbose: bool,
    /// The same as --permission-mode bypassPermissions
    #[arg(long, conflicts_with = "permission_mode")]
    dangerously_skip_permissions: bool,
    #[command(flatten)]
    turn: TurnFlags,
    #[command(flatten)]
    global: Global,
}

impl Args {
    pub(in crate::cli) fn run(self) -> Outcome {
        let mut config = self.turn.config(&self.global)?;
        config.allow_offline = false;
        if self.dangerously_skip_permissions {
            config.permission_mode = PermissionMode::BypassPermissions;
        }
        let store = self.global.store()?;
        let session = match self.resume.as_ref().or(self.turn.target.session.as_ref()) {
            Some(query) => Some(store.resolve(query)?),
            None if self.continues => store.last_used().or_else(|| store.resolve("latest").ok()),
            None => None,
        };

        let typed = self.prompt.filter(|prompt| prompt != "-");
        let piped = if typed.is_none() || has_piped_input() { turn::read_stdin()? } else { String::new() };
        let text = typed.into_iter().chain(Some(piped).filter(|text| !text.is_empty())).collect::<Vec<_>>().join("\n");
        let prompt = turn::with_images(text, &self.turn, &config)?;
        let renderer = Renderer::new(&self.turn, &self.global, &config, Style::Print { is_verbose: self.verbose });
        turn::run_with(prompt, config, Target { session, role: Role::OneOff }, renderer)
    }
}

fn has_piped_input() -> bool {
    if io::stdin().is_terminal() {
        return false;
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(io::stdin().lock().fill_buf().is_ok_and(|bytes| !bytes.is_empty())));
    receiver.recv_timeout(STDIN_PATIENCE).unwrap_or_else(|_| {
        terminal::warn("nothing came from standard input, so the turn runs without it; redirect it from /dev/null to skip the wait");
        false
    })
}
