//! The catalogue of commands and tools, and which of them a prompt calls for.

mod builtin;
mod custom;
mod rank;
pub(crate) mod reports;

use std::path::{Path, PathBuf};

pub(crate) use builtin::{Control, Report};
pub(crate) use custom::agents;
use serde::Serialize;

use crate::tools::ToolSet;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// A command or tool that a prompt's words point to.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RouteMatch {
    /// Whether it is a command or a tool.
    pub kind: MatchKind,
    /// Its name, without a slash.
    pub name: String,
    /// Higher is better. Scores compare only within one ranking.
    pub score: f64,
    /// The words of the prompt that matched.
    pub matched_words: Vec<String>,
    /// What it does.
    pub description: String,
}

/// The two sorts of entry in the catalogue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum MatchKind {
    /// Something that a user can run as `/name`.
    Command,
    /// Something that the model can call.
    Tool,
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub name: String,
    pub description: String,
    /// The words that lead here, beside the name.
    keywords: String,
    pub action: Action,
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    /// Only reads, so a mere resemblance may run it.
    Report(Report),
    /// Changes the session, so it runs only by name.
    Control(Control),
    /// A prompt with `$ARGUMENTS`, and the file that it came from.
    Template {
        body: String,
        path: Option<PathBuf>,
    },
    Tool,
}

impl Entry {
    fn kind(&self) -> MatchKind {
        if matches!(self.action, Action::Tool) { MatchKind::Tool } else { MatchKind::Command }
    }
}

#[derive(Debug)]
pub(crate) struct Catalogue {
    entries: Vec<Entry>,
}

impl Catalogue {
    /// The built-in entries, then the user's and the project's. A later template replaces an earlier one.
    pub(crate) fn load(workspace: &Workspace, tools: &ToolSet, warnings: &mut Vec<String>) -> Self {
        let mut entries = builtin::entries();
        for entry in custom::entries(workspace, warnings) {
            match entries.iter_mut().find(|earlier| earlier.name.eq_ignore_ascii_case(&entry.name)) {
                Some(earlier) if matches!(earlier.action, Action::Template { .. }) => *earlier = entry,
                Some(earlier) => {
                    warnings.push(format!("/{} is built in, so the file of that name is not used", earlier.name))
                }
                None => entries.push(entry),
            }
        }
        entries.extend(tools.iter().map(|tool| Entry {
            name: tool.name().to_owned(),
            description: tool.summary(),
            keywords: tool.keywords(),
            action: Action::Tool,
        }));
        Self { entries }
    }

    pub(crate) fn commands(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.kind() == MatchKind::Command)
    }

    /// The command that a prompt names with a leading slash, and the arguments after it.
    pub(crate) fn invocation<'a>(&self, prompt: &'a str) -> Result<Option<(&Entry, &'a str)>> {
        let prompt = prompt.trim();
        let (word, arguments) = prompt.split_once(char::is_whitespace).unwrap_or((prompt, ""));
        let Some(name) = word.strip_prefix('/') else { return Ok(None) };
        let lower = name.to_lowercase();
        let by_name = self.commands().find(|entry| entry.name.to_lowercase() == lower);
        let in_folders: Vec<_> =
            self.commands().filter(|entry| entry.name.to_lowercase().ends_with(&format!(":{lower}"))).collect();
        if let Some(entry) = by_name.or_else(|| in_folders.first().copied().filter(|_| in_folders.len() == 1)) {
            return Ok(Some((entry, arguments.trim())));
        }
        let is_name =
            name.ends_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
        if !is_name || Path::new(word).exists() {
            return Ok(None);
        }
        let likeness = |entry: &&Entry| strsim::jaro_winkler(&entry.name, &lower);
        let nearest =
            self.commands().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).filter(|entry| likeness(entry) > 0.75);
        let nearest = in_folders.first().copied().or(nearest).map(|entry| entry.name.clone());
        Err(Error::UnknownCommand { name: name.to_owned(), nearest })
    }

    /// The best `limit` entries for a prompt. A command that it names comes first.
    pub(crate) fn rank(&self, prompt: &str, limit: usize) -> Result<Vec<(&Entry, RouteMatch)>> {
        const NAMED_SCORE: f64 = 100.0;
        let named = self.invocation(prompt)?;
        let mut ranked = rank::rank(&self.entries, named.map_or(prompt, |(_, arguments)| arguments));
        if let Some((entry, _)) = named {
            ranked.retain(|(other, _)| !std::ptr::eq(*other, entry));
            ranked.insert(0, (entry, rank::matched(entry, NAMED_SCORE, vec![format!("/{}", entry.name)])));
        }
        ranked.truncate(limit);
        Ok(ranked)
    }
}

/// Fills `$ARGUMENTS` and `$1` to `$9`. Arguments that the template has no place for are appended.
pub(crate) fn expand(template: &str, arguments: &str) -> String {
    let words = shlex::split(arguments).unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
    let mut pieces = template.split('$');
    let (mut prompt, mut is_placed) = (pieces.next().unwrap_or_default().to_owned(), false);
    for piece in pieces {
        let digits = piece.bytes().take_while(u8::is_ascii_digit).count();
        let word = piece[..digits]
            .parse::<usize>()
            .ok()
            .filter(|_| digits == 1)
            .and_then(|position| words.get(position.checked_sub(1)?));
        let filled =
            piece.strip_prefix("ARGUMENTS").map(|rest| (arguments, rest)).or_else(|| Some((word?, &piece[1..])));
        is_placed |= filled.is_some();
        let (value, rest) = filled.unwrap_or(("$", piece));
        prompt += value;
        prompt += rest;
    }
    if is_placed || arguments.is_empty() {
        prompt.trim().to_owned()
    } else {
        format!("{}\n\n{arguments}", prompt.trim())
    }
}
