//! One file for each command.

mod blame;
mod bootstrap;
mod chat;
mod completions;
mod config;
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
mod pipe;
pub(super) mod print;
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

use super::Outcome;
use super::settings::Global;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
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
    /// Copy a session, whole or up to a turn
    ForkSession(fork_session::Args),
    /// Take files and conversation back to an earlier turn
    RewindSession(rewind_session::Args),
    /// Show which commands and tools a prompt matches, and why
    Route(route::Args),
    /// Import sessions from Claude Code, or a JSON export
    ImportSession(import_session::Args),
    /// Write a session in another format
    ExportSession(export_session::Args),
    /// Run a command and condense its output, keeping the full log
    Trim(trim::Args),
    /// Have Claude Code condense the output of tests and builds, with a hook
    Hook(hook::Args),
    /// Review this checkout's hooks, servers and permissions, and allow them
    Trust(trust::Args),
    /// Show each setting and where it comes from
    Config,
    /// Get an answer through Claude Code's interactive screen (experimental: not verified against a signed-in CLI)
    Pipe(pipe::Args),
    /// Check the store, git, credentials and backends
    Doctor(doctor::Args),
    /// Salvage a damaged session, keeping the original
    RepairSession(repair_session::Args),
    /// Move a session to the trash
    DeleteSession(delete_session::Args),
    /// Bring a session back from the trash
    RestoreSession(restore_session::Args),
    /// Print a script that completes qport's arguments in a shell
    Completions(completions::Args),
    /// Print the man page, or write all of them
    Man(man::Args),
}

impl Command {
    pub(super) fn run(self, global: &Global) -> Outcome {
        match self {
            Self::Bootstrap(args) => args.run(global),
            Self::FlushTranscript(args) => args.run(global),
            Self::LoadSession(args) => args.run(global),
            Self::ListSessions(args) => args.run(global),
            Self::Send(args) => args.run(global),
            Self::Chat(args) => args.run(global),
            Self::ShowSession(args) => args.run(global),
            Self::SearchSessions(args) => args.run(global),
            Self::DiffSession(args) => args.run(global),
            Self::Blame(args) => args.run(global),
            Self::Usage(args) => args.run(global),
            Self::ForkSession(args) => args.run(global),
            Self::RewindSession(args) => args.run(global),
            Self::Route(args) => args.run(global),
            Self::ImportSession(args) => args.run(global),
            Self::ExportSession(args) => args.run(global),
            Self::Trim(args) => args.run(global),
            Self::Hook(args) => args.run(global),
            Self::Trust(args) => args.run(global),
            Self::Config => config::run(global),
            Self::Pipe(args) => args.run(global),
            Self::Doctor(args) => args.run(global),
            Self::RepairSession(args) => args.run(global),
            Self::DeleteSession(args) => args.run(global),
            Self::RestoreSession(args) => args.run(global),
            Self::Completions(args) => args.run(global),
            Self::Man(args) => args.run(global),
        }
    }
}
