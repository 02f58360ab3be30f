//! Gives each error its hint and its exit code, and each warning its next step.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use qport::{Error, SessionId, TurnStatus, Warning, WarningKind};
use serde::Serialize;
use serde_json::json;

use super::projects;
use super::terminal::{self, Label};

/// How a command ends.
pub(super) type Outcome = Result<Exit, Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    Done,
    Failed,
    Usage,
    NoSession,
    Busy,
    Damaged,
    StoppedEarly,
    Interrupted,
    /// The code of a command that qport ran.
    Passed(u8),
}

impl Exit {
    pub(super) fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::NoSession => 3,
            Self::Busy => 4,
            Self::Damaged => 5,
            Self::StoppedEarly => 6,
            Self::Interrupted => 130,
            Self::Passed(code) => code,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}

/// A program's exit code as a shell reports it: a signal becomes 128 plus its number.
pub(super) fn code_of(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()) as u8
}

impl From<TurnStatus> for Exit {
    fn from(status: TurnStatus) -> Self {
        match status {
            TurnStatus::Success | TurnStatus::Offline => Self::Done,
            TurnStatus::Interrupted => Self::Interrupted,
            TurnStatus::Error => Self::Failed,
            _ => Self::StoppedEarly,
        }
    }
}

/// What scripts branch on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Usage,
    UnknownCommand,
    NoCredentials,
    TooLarge,
    NoSuchSession,
    AmbiguousSession,
    Busy,
    Damaged,
    NewerFormat,
    Conflict,
    Io,
    Authentication,
    Backend,
    Remote,
    Interrupted,
    StoppedEarly,
}

#[derive(Debug, Serialize)]
pub(super) struct Failure {
    pub kind: Kind,
    message: String,
    hint: String,
}

impl Failure {
    pub(super) fn new(kind: Kind, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: hint.into() }
    }

    pub(super) fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message, "see `qport --help`")
    }

    /// Names the session in a hint on how to go on, since the turn's session need not be the current one.
    pub(super) fn in_session(self, id: &SessionId) -> Self {
        Self { hint: self.hint.replace("qport send ", &format!("qport send --session {id} ")), ..self }
    }

    pub(super) fn of_arguments(error: &clap::Error) -> Self {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Self::usage(cause.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// Why a turn that did not fail still did not finish.
    pub(super) fn of_status(status: TurnStatus) -> Option<Self> {
        const GO_ON: &str = "everything so far is stored; `qport send Continue` goes on";
        let (kind, message, hint) = match status {
            TurnStatus::Success | TurnStatus::Offline => return None,
            TurnStatus::Interrupted => (Kind::Interrupted, "interrupted", GO_ON),
            TurnStatus::MaxTurns => (Kind::StoppedEarly, "stopped at the limit of --max-turns", GO_ON),
            TurnStatus::MaxBudget => (Kind::StoppedEarly, "stopped because the turn's budget is used up", GO_ON),
            TurnStatus::OutputLimit => (Kind::StoppedEarly, "the reply was cut off at its output limit", GO_ON),
            TurnStatus::Refusal => (
                Kind::StoppedEarly,
                "the model declined",
                "that prompt is not sent again; reword it, or start afresh with `qport send /clear`",
            ),
            _ => (Kind::StoppedEarly, "the turn stopped early", GO_ON),
        };
        Some(Self::new(kind, message, hint))
    }

    #[cfg(feature = "acp")]
    pub(super) fn lacks_credentials(&self) -> bool {
        matches!(self.kind, Kind::NoCredentials | Kind::Authentication)
    }

    pub(super) fn exit(&self) -> Exit {
        match self.kind {
            Kind::Io | Kind::Conflict | Kind::Authentication | Kind::Backend | Kind::Remote => Exit::Failed,
            Kind::Usage | Kind::UnknownCommand | Kind::NoCredentials | Kind::TooLarge => Exit::Usage,
            Kind::NoSuchSession | Kind::AmbiguousSession => Exit::NoSession,
            Kind::Busy => Exit::Busy,
            Kind::Damaged | Kind::NewerFormat => Exit::Damaged,
            Kind::StoppedEarly => Exit::StoppedEarly,
            Kind::Interrupted => Exit::Interrupted,
        }
    }

    pub(super) fn report(&self, as_json: bool) -> Exit {
        if as_json {
            // There is nowhere left to report a failure to print.
            let _ = terminal::print_json(&json!({"is_error": true, "error": self}));
        }
        self.explain();
        self.exit()
    }

    /// Tells the user, on standard error.
    pub(super) fn explain(&self) {
        self.explain_briefly();
        if self.is_about_going_on() {
            terminal::hint(&self.hint);
        }
    }

    /// The same for a chat, where nobody needs to be told how to go on.
    pub(super) fn explain_briefly(&self) {
        for line in self.brief_lines() {
            terminal::tell(&line);
        }
    }

    pub(super) fn brief_lines(&self) -> Vec<String> {
        let label = match self.kind {
            Kind::Interrupted | Kind::StoppedEarly => Label::Warning,
            _ => Label::Error,
        };
        let hint = (!self.is_about_going_on() && self.kind != Kind::Usage).then(|| Label::Hint.on(&self.hint));
        [label.on(&self.message)].into_iter().chain(hint).collect()
    }

    fn is_about_going_on(&self) -> bool {
        matches!(self.kind, Kind::Interrupted | Kind::StoppedEarly | Kind::Backend)
    }
}

/// For a client that shows one text.
impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.kind == Kind::Usage || self.is_about_going_on() {
            f.write_str(&self.message)
        } else {
            write!(f, "{}; {}", self.message, self.hint)
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::of(&error)
    }
}

impl Failure {
    pub(super) fn of(error: &Error) -> Self {
        let (kind, hint) = match error {
            Error::Conflict { .. } => (
                Kind::Conflict,
                "nothing was changed; take those lines back by hand, or pass --conversation-only".to_owned(),
            ),
            Error::Checkpoint { .. } => (
                Kind::Io,
                "nothing was changed; the conversation alone can be rewound with --conversation-only".to_owned(),
            ),
            Error::RewindStopped { id, .. } => (
                Kind::Io,
                format!(
                    "nothing is lost; once the cause is gone, `qport rewind-session {id} --undo` takes back what it did"
                ),
            ),
            // A remote's address is no absolute path.
            Error::NoSuchSession { directory, .. } if directory.is_relative() => {
                (Kind::NoSuchSession, "`qport list-sessions --remote` shows the sessions there".to_owned())
            }
            Error::NoSuchSession { query, directory, .. } => {
                let listing = || "`qport list-sessions` shows the sessions of this workspace".to_owned();
                (Kind::NoSuchSession, projects::way_to(query, directory).unwrap_or_else(listing))
            }
            Error::AmbiguousSession { .. } => (Kind::AmbiguousSession, "name one of them by its ID".to_owned()),
            Error::Busy { .. } => (
                Kind::Busy,
                "try again when it is done, or close the session there; a turn can queue behind it with --wait"
                    .to_owned(),
            ),
            Error::Damaged { id, .. } => (
                Kind::Damaged,
                format!(
                    "nothing was changed; `qport repair-session {id}` salvages what is intact and keeps the original"
                ),
            ),
            Error::Rewritten { .. } => (Kind::Conflict, "to put it in the session's place, pass --replace".to_owned()),
            Error::NewerFormat { .. } => {
                (Kind::NewerFormat, "nothing was changed; upgrade qport to open it".to_owned())
            }
            Error::Io { cause, .. } => (Kind::Io, io_hint(cause).to_owned()),
            Error::Invalid { .. }
            | Error::Forbidden { .. }
            | Error::RefusedByHook { .. }
            | Error::SessionFull { .. } => {
                return Self::usage(error.to_string());
            }
            Error::Untrusted { .. } => {
                return Self::usage(format!(
                    "{error}; see it with `qport trust`, or leave out that source of settings"
                ));
            }
            Error::NoSuchTurn { .. } => return Self::usage(format!("{error}; see `qport show-session`")),
            Error::RemovedFromRemote { id, .. } => (Kind::Remote, format!("`qport push-session {id}` puts it back")),
            Error::UnknownCommand { nearest, .. } => {
                let guess = nearest.as_ref().map(|name| format!("did you mean /{name}? ")).unwrap_or_default();
                (
                    Kind::UnknownCommand,
                    format!("{guess}/help lists the commands; to send this as a prompt, start with another word"),
                )
            }
            Error::NoCredentials { .. } => (
                Kind::NoCredentials,
                "set ANTHROPIC_API_KEY, or install Claude Code and sign in; `qport doctor` checks both".to_owned(),
            ),
            Error::TooLarge { .. } => (
                Kind::TooLarge,
                "shorten it, put the text in a file for Claude to read, or use a larger window; the session can go on"
                    .to_owned(),
            ),
            Error::Remote { .. } => {
                (Kind::Remote, "nothing here was harmed; try again once the cause is gone".to_owned())
            }
            Error::Unauthorized { .. } => (
                Kind::Authentication,
                "check the key, or sign in again to Claude Code or the cloud; the prompt is stored".to_owned(),
            ),
            _ => (
                Kind::Backend,
                "the prompt is stored; once the cause is gone, `qport send Continue` goes on".to_owned(),
            ),
        };
        Self::new(kind, error.to_string(), hint)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(Kind::Io, format!("input or output failed: {error}"), "the session is not affected")
    }
}

/// A warning of the library's, with the command that answers it.
pub(super) fn warning_text(warning: &Warning) -> String {
    match warning.kind() {
        WarningKind::Untrusted => format!("{warning}; see `qport trust`"),
        WarningKind::CopyRestored => format!("{warning}; only `qport delete-session` deletes a session"),
        WarningKind::NeedsLogin(name) => {
            format!("{warning}; run `qport mcp login {}`", shlex::try_quote(name).unwrap_or_default())
        }
        WarningKind::NotPushed(id) => format!("{warning}; `qport push-session {id}` sends it now"),
        WarningKind::FilesElsewhere(id) => format!("{warning}; `qport pull-session {id} --files` brings them here"),
        _ => warning.to_string(),
    }
}

/// Tells the user of the library's warnings.
pub(super) fn warn_of(warnings: &[Warning]) {
    for warning in warnings {
        terminal::warn(&warning_text(warning));
    }
}

fn io_hint(error: &io::Error) -> &'static str {
    use io::ErrorKind::{FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => "what was stored before is whole; free some space and try again",
        PermissionDenied | ReadOnlyFilesystem => {
            "what was stored before is whole; fix the permissions, or choose a store with --directory"
        }
        _ => "what was stored before is whole; fix that, or choose a store with --directory",
    }
}
