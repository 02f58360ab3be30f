//! The catalogue of commands and tools, and which of them a prompt calls for.

use std::path::Path;

use super::entry::{Action, Entry, MatchKind, RouteMatch};
use super::{builtin, custom, rank};
use crate::tools::ToolSet;
use crate::workspace::Workspace;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Catalogue {
    entries: Vec<Entry>,
}

impl Catalogue {
    /// The built-in entries, then the user's and the project's. A later one replaces an earlier,
    /// unless that controls the session, as `/clear` does.
    pub(crate) fn load(workspace: &Workspace, tools: &ToolSet, warnings: &mut Vec<String>) -> Self {
        let mut entries = builtin::entries();
        for entry in custom::entries(workspace, warnings) {
            match entries.iter_mut().find(|earlier| earlier.name.eq_ignore_ascii_case(&entry.name)) {
                Some(earlier) if !matches!(earlier.action, Action::Control(_)) => *earlier = entry,
                Some(earlier) => {
                    warnings.push(format!("/{} is built in, so the file of that name is not used", earlier.name))
                }
                None => entries.push(entry),
            }
        }
        entries.extend(tools.iter().filter(|tool| !tool.keywords().is_empty()).map(|tool| Entry {
            name: tool.name().to_owned(),
            description: tool.summary(),
            keywords: tool.keywords(),
            is_manual: false,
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
        if !is_command_name(name) || Path::new(word).exists() {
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
        let text = named.map_or(prompt, |(_, arguments)| arguments);
        let mut ranked = rank::rank(&self.entries, text);
        ranked.retain(|(entry, _)| !entry.is_manual);
        ranked.sort_by(|(_, a), (_, b)| b.score.total_cmp(&a.score));
        if let Some((entry, _)) = named {
            ranked.retain(|(other, _)| !std::ptr::eq(*other, entry));
            let found = rank::matched(entry, NAMED_SCORE, vec![format!("/{}", entry.name)]);
            ranked.insert(0, (entry, RouteMatch { runs: true, is_hint: false, ..found }));
        }
        ranked.truncate(limit);
        Ok(ranked)
    }
}

/// Whether the word after a prompt's leading slash is meant as a command, even if there is no such one.
pub fn is_command_name(name: &str) -> bool {
    name.ends_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c))
}
