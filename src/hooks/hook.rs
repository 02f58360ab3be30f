//! One hook: when it applies, and how it is run.

use std::io;
use std::process::Output;
use std::time::Duration;

use serde_json::Value;

use super::answer::HookOutcome;
use super::event::HookEvent;
use crate::process::Launch;
use crate::text::{decode, one_line};
use crate::workspace::Workspace;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// Names separated by `|`, or a regular expression. Empty or `*` is everything.
#[derive(Debug, Clone)]
pub(crate) struct Matcher {
    pub text: String,
    regex: Option<fancy_regex::Regex>,
}

impl Matcher {
    pub(crate) fn parse(text: String) -> Result<Self, Box<fancy_regex::Error>> {
        let is_plain = text == "*" || text.chars().all(|c| c.is_alphanumeric() || "_|".contains(c));
        Ok(Self { regex: (!is_plain).then(|| fancy_regex::Regex::new(&text).map_err(Box::new)).transpose()?, text })
    }

    fn matches(&self, subject: &str) -> bool {
        match (&self.regex, self.text.as_str()) {
            (Some(regex), _) => regex.is_match(subject).unwrap_or(false),
            (None, "" | "*") => true,
            (None, names) => names.split('|').any(|name| name == subject),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Hook {
    pub event: HookEvent,
    pub matcher: Matcher,
    pub command: String,
    pub timeout: Option<Duration>,
    /// The settings file, for the user to find it in.
    pub source: String,
    pub is_from_project: bool,
}

impl Hook {
    /// `subject` is a tool's name, or how a session or a compaction began.
    pub(crate) fn applies_to(&self, event: HookEvent, subject: Option<&str>) -> bool {
        self.event == event && subject.is_none_or(|subject| self.matcher.matches(subject))
    }

    /// Runs the hook, and adds what it says to `outcome`.
    pub(crate) async fn run(&self, input: &Value, workspace: &Workspace, outcome: &mut HookOutcome) {
        let limit = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let mut shell = Launch::new("bash", &workspace.env, workspace.cwd());
        shell.args(["-c", &self.command]).env("CLAUDE_PROJECT_DIR", workspace.root());
        let fault = match shell.output(format!("{input}\n").as_bytes(), limit).await {
            Ok(Output { status, stdout, stderr }) => outcome
                .take(self.event, status, decode(&stdout).trim(), decode(&stderr).trim())
                .err()
                .map(|fault| fault.to_string()),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                Some(format!("timed out after {} s", limit.as_secs_f64()))
            }
            Err(error) => Some(format!("could not be run: {error}")),
        };
        let command = one_line(&self.command, 80);
        outcome.warnings.extend(fault.map(|fault| format!("the {} hook `{command}` {fault}", self.event)));
    }
}
