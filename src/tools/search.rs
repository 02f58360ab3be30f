//! What the searching tools share: the walk over the files, and the list of results.

use std::path::{Path, PathBuf};

use globset::GlobMatcher;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::outcome::{CallError, Outcome};
use crate::policy::permission::path_glob;
use crate::workspace::DEFAULT_DIRECTORY;

pub(super) fn working_folder() -> PathBuf {
    PathBuf::from(".")
}

/// The files below `start` that match `pattern`, and that neither git nor a rule hides.
/// Links are not followed, so the walk stays where it was allowed.
pub(super) fn walk<'a>(
    start: &Path,
    pattern: Option<&str>,
    file_type: Option<&str>,
    context: &'a Context,
) -> Result<impl Iterator<Item = PathBuf> + use<'a>, CallError> {
    let base = context.workspace.resolve(start);
    base.metadata().map_err(|error| format!("Cannot search {}: {error}", start.display()))?;
    let matcher = pattern.map(path_glob).transpose().map_err(|error| error.to_string())?;

    let mut walk = ignore::WalkBuilder::new(&base);
    walk.hidden(false).require_git(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != DEFAULT_DIRECTORY);
    if let Some(name) = file_type {
        walk.types(
            ignore::types::TypesBuilder::new()
                .add_defaults()
                .select(name)
                .build()
                .map_err(|error| error.to_string())?,
        );
    }
    let hidden = context.policy.hidden_files(Some(&base));
    let is_wanted = move |path: &PathBuf| {
        let names = [Ok(path.as_path()), path.strip_prefix(&base), path.strip_prefix(&context.folder)];
        let matches = |matcher: &GlobMatcher| names.iter().flatten().any(|name| matcher.is_match(name));
        matcher.as_ref().is_none_or(matches) && !hidden.contains(path)
    };
    let entries = walk.build().take_while(|_| !context.cancel.is_cancelled()).flatten();
    Ok(entries
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
        .filter(is_wanted))
}

/// The name of a file in a result. It is relative to the working folder, so that the next call can use it.
pub(super) fn shown(path: &Path, context: &Context) -> String {
    path.strip_prefix(&context.folder).unwrap_or(path).display().to_string()
}

/// Joins lines until `max_lines` or the output limit, and says if there were more.
pub(super) fn listing(
    lines: impl Iterator<Item = String>,
    max_lines: usize,
    max_bytes: usize,
    cancel: &CancellationToken,
) -> Outcome {
    let mut text = String::new();
    for (count, line) in lines.enumerate() {
        if count == max_lines || text.len() + line.len() > max_bytes {
            return Outcome::text(format!("{text}[There are more than these {count} lines. Narrow the search.]"));
        }
        text += &line;
        text.push('\n');
    }
    if cancel.is_cancelled() {
        return Outcome::error(format!("Interrupted. Found until then:\n{text}"));
    }
    Outcome::text(if text.is_empty() { "No matches".to_owned() } else { text.trim_end().to_owned() })
}
