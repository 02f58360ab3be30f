//! One file for each command.

#[cfg(feature = "acp")]
mod acp;
mod blame;
mod bootstrap;
mod chat;
mod completions;
mod config;
mod copy_remote;
mod delete_session;
mod diff_session;
mod doctor;
mod export_session;
mod flush_transcript;
mod fork_session;
mod hook;
mod import_session;
mod list_sessions;
mod load_session;
mod man;
mod mcp;
mod pipe;
mod plugin;
pub(super) mod print;
mod pull_session;
mod push_session;
mod redact_session;
mod remote_key;
mod repair_session;
mod restore_session;
mod rewind_session;
mod route;
mod search_sessions;
mod send;
mod show_session;
mod trim;
mod trust;
mod usage;
#[cfg(feature = "web")]
mod web;

use clap::{CommandFactory, Parser};

pub(super) use self::chat::WithoutCommand;
pub(super) use self::plugin::answer_hook;
use super::failure::Outcome;
use super::logging;
use super::settings::Global;

/// A session engine for Claude: stop at any moment, carry on with nothing lost
#[derive(Debug, Parser)]
#[command(version, help_template = include_str!("../help.txt"))]
pub(super) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

// Only the command that was typed has its arguments built.
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Start a session with a prompt, or continue the one just loaded
    Bootstrap(bootstrap::Args),
    /// Write the session to its file, under a title
    FlushTranscript(flush_transcript::Args),
    /// Make a session the current one, and show what has changed since
    LoadSession(load_session::Args),
    /// List the sessions, newest first
    ListSessions(list_sessions::Args),
    /// Send a prompt or a /command to the current session
    Send(send::Args),
    /// Talk to a session interactively
    Chat(chat::Args),
    /// Serve an editor over the Agent Client Protocol
    #[cfg(feature = "acp")]
    Acp(acp::Args),
    /// Show a session turn by turn
    ShowSession(show_session::Args),
    /// Find text in all sessions
    SearchSessions(search_sessions::Args),
    /// Show what a session changed in the files
    DiffSession(diff_session::Args),
    /// Show which session and turn wrote each line of a file
    Blame(blame::Args),
    /// Show tokens and cost by day, model or session
    Usage(usage::Args),
    /// Read and search all projects' sessions in a browser
    #[cfg(feature = "web")]
    Web(web::Args),
    /// Copy a session, whole or up to a turn
    ForkSession(fork_session::Args),
    /// Take files and conversation back to an earlier turn
    RewindSession(rewind_session::Args),
    /// Show which commands and tools a prompt matches, and why
    Route(route::Args),
    /// Send a session to the remote
    PushSession(push_session::Args),
    /// Fetch a session from the remote, and its files if wanted
    PullSession(pull_session::Args),
    /// Print a new key, which makes a remote private
    RemoteKey,
    /// Copy all sessions of another remote to the one that is set, as from a plain to a private one
    CopyRemote(copy_remote::Args),
    /// Import sessions from Claude Code, Codex, pi or opencode, or a JSON export
    ImportSession(import_session::Args),
    /// Write a session in another format
    ExportSession(export_session::Args),
    /// Record Claude Code's own sessions, with a plugin
    Plugin(plugin::Args),
    /// Sign in to an MCP server, or let any MCP client search the sessions
    Mcp(mcp::Args),
    /// Run a command and condense its output, keeping the full log
    Trim(trim::Args),
    /// Have Claude Code condense the output of tests and builds, with a hook
    Hook(hook::Args),
    /// Review this checkout's hooks, servers and permissions, and allow them
    Trust(trust::Args),
    /// Show each setting and where it comes from
    Config,
    /// Get an answer through Claude Code's interactive screen
    Pipe(pipe::Args),
    /// Check the store, git, credentials and backends
    Doctor(doctor::Args),
    /// Salvage a damaged session, keeping the original
    RepairSession(repair_session::Args),
    /// Take a secret out of a stored session
    RedactSession(redact_session::Args),
    /// Move a session to the trash
    DeleteSession(delete_session::Args),
    /// Bring a session back from the trash
    RestoreSession(restore_session::Args),
    /// Print a script that completes qport's arguments in a shell
    Completions(completions::Args),
    /// Print the man page, or write all of them
    Man(man::Args),
}

/// Every command for the manuals, in which `-p` is listed among the others.
pub(super) fn documented_commands() -> clap::Command {
    let print = print::Args::command().name("print").bin_name("qport -p");
    Cli::command().disable_help_subcommand(true).subcommand(print)
}

impl Cli {
    pub(super) fn run(self) -> Outcome {
        let global = &self.global;
        logging::start(global.debug);
        match self.command {
            Command::Bootstrap(args) => args.run(global),
            Command::FlushTranscript(args) => args.run(global),
            Command::LoadSession(args) => args.run(global),
            Command::ListSessions(args) => args.run(global),
            Command::Send(args) => args.run(global),
            Command::Chat(args) => args.run(global),
            #[cfg(feature = "acp")]
            Command::Acp(args) => args.run(global),
            Command::ShowSession(args) => args.run(global),
            Command::SearchSessions(args) => args.run(global),
            Command::DiffSession(args) => args.run(global),
            Command::Blame(args) => args.run(global),
            Command::Usage(args) => args.run(global),
            #[cfg(feature = "web")]
            Command::Web(args) => args.run(global),
            Command::ForkSession(args) => args.run(global),
            Command::RewindSession(args) => args.run(global),
            Command::Route(args) => args.run(global),
            Command::PushSession(args) => args.run(global),
            Command::PullSession(args) => args.run(global),
            Command::RemoteKey => remote_key::run(global),
            Command::CopyRemote(args) => args.run(global),
            Command::ImportSession(args) => args.run(global),
            Command::ExportSession(args) => args.run(global),
            Command::Plugin(args) => args.run(global),
            Command::Mcp(args) => args.run(global),
            Command::Trim(args) => args.run(global),
            Command::Hook(args) => args.run(global),
            Command::Trust(args) => args.run(global),
            Command::Config => config::run(global),
            Command::Pipe(args) => args.run(global),
            Command::Doctor(args) => args.run(global),
            Command::RedactSession(args) => args.run(global),
            Command::RepairSession(args) => args.run(global),
            Command::DeleteSession(args) => args.run(global),
            Command::RestoreSession(args) => args.run(global),
            Command::Completions(args) => args.run(Self::command(), global),
            Command::Man(args) => args.run(documented_commands(), global),
        }
    }
}
