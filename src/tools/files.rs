//! What the file tools share: bounded reads, guarded writes, and the walk.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::{CallResult, Context, Outcome, Touch};
use crate::session::Digest;
use crate::store::DEFAULT_DIRECTORY;
use crate::text::{contains_secret, placeholder_count};
use crate::workspace::replace_file;

const MAX_FILE_BYTES: u64 = 64 << 20;

pub(crate) const PLACEHOLDER_REFUSAL: &str = "Refused: a REDACTED placeholder only stands for a secret that you cannot \
    see, and must not take its place. Change the text around it with Edit, or leave this to the user.";

pub(super) fn working_folder() -> PathBuf {
    PathBuf::from(".")
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        Err(io::Error::other("it is a folder; list it with Glob"))
    } else if !metadata.is_file() {
        Err(io::Error::other("it is not a plain file"))
    } else if metadata.len() > MAX_FILE_BYTES {
        Err(io::Error::other("it is larger than 64 MiB; take a part of it with Bash"))
    } else {
        fs::read(path)
    }
}

/// A file that a call is about to change.
pub(super) struct Target {
    path: PathBuf,
    pub name: String,
    /// `None` if the file does not exist.
    pub text: Option<String>,
}

impl Target {
    pub(super) fn open(path: &Path, context: &Context) -> Result<Self, String> {
        let path = context.workspace.resolve(path);
        let name = context.workspace.name_of(&path);
        let text = match read(&path) {
            Ok(bytes) => {
                Some(String::from_utf8(bytes).map_err(|_| format!("{name} is not UTF-8 text; change it with Bash"))?)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(format!("Cannot read {name}: {error}")),
        };
        Ok(Self { path, name, text })
    }

    pub(super) fn ensure_unchanged(&self, seen: Option<&Digest>) -> Result<(), String> {
        match (&self.text, seen) {
            (Some(text), Some(seen)) if Digest::of(text.as_bytes()) != *seen => {
                Err(format!("{} has changed since you read it. Read it again first.", self.name))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn diff(&self, new: &str, context: &Context) -> String {
        let old = self.text.as_deref().unwrap_or_default();
        let [old, new] = [old, new].map(|text| context.redaction.stream().preview(text));
        let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&old, &new);
        diff.unified_diff().header(&self.name, &self.name).to_string()
    }

    pub(super) fn replace(self, new: &str, context: &Context) -> CallResult {
        let old = self.text.as_deref().unwrap_or_default();
        if placeholder_count(new) > placeholder_count(old) && (context.has_redacted || contains_secret(old)) {
            return Err(PLACEHOLDER_REFUSAL.to_owned());
        }
        write(&self.path, new).map_err(|error| format!("Cannot write {}: {error}", self.name))?;
        let verb = if self.text.is_some() { "Updated" } else { "Created" };
        let report = context.redaction.apply(&format!("{verb} {}", self.name));
        let touched = Touch { path: self.path, digest: Digest::of(new.as_bytes()), is_written: true };
        Ok(Outcome { touched: Some(touched), ..Outcome::text(report) })
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    // A rename would get around this.
    if path.metadata().is_ok_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("the file is read-only"));
    }
    replace_file(path, text.as_bytes(), 0o666)
}

/// Gives `text` the line endings of `model`'s first line.
pub(super) fn with_endings_of(model: &str, text: &str) -> String {
    match model.split_once('\n') {
        Some((line, _)) if line.ends_with('\r') => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        _ => text.to_owned(),
    }
}

/// A glob that, like one in `.gitignore`, matches at any depth unless it has a slash.
pub(super) fn glob(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    let pattern =
        if pattern.contains('/') { pattern.trim_start_matches("./").to_owned() } else { format!("**/{pattern}") };
    Ok(GlobBuilder::new(&pattern).literal_separator(true).build()?.compile_matcher())
}

/// The files below `start` that match `pattern`, and that neither git nor a rule hides.
/// Links are not followed, so the walk stays where it was allowed.
pub(super) fn walk<'a>(
    start: &Path,
    pattern: Option<&str>,
    file_type: Option<&str>,
    context: &'a Context,
) -> Result<impl Iterator<Item = PathBuf> + use<'a>, String> {
    let base = context.workspace.resolve(start);
    base.metadata().map_err(|error| format!("Cannot search {}: {error}", start.display()))?;
    let matcher = pattern.map(glob).transpose().map_err(|error| error.to_string())?;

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
    let is_wanted = move |path: &PathBuf| {
        let names = [Ok(path.as_path()), path.strip_prefix(&base), path.strip_prefix(context.workspace.cwd())];
        let matches = |matcher: &GlobMatcher| names.iter().flatten().any(|name| matcher.is_match(name));
        matcher.as_ref().is_none_or(matches) && !context.policy.hides(path)
    };
    let entries = walk.build().take_while(|_| !context.cancel.is_cancelled()).flatten();
    Ok(entries
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
        .filter(is_wanted))
}

/// How a result names a file: so that the name works in the next call.
pub(super) fn shown(path: &Path, context: &Context) -> String {
    path.strip_prefix(context.workspace.cwd()).unwrap_or(path).display().to_string()
}

/// Joins lines until `max_lines` or the output limit, and says if there were more.
pub(super) fn listing(lines: impl Iterator<Item = String>, max_lines: usize, context: &Context) -> Outcome {
    let mut text = String::new();
    for (count, line) in lines.enumerate() {
        if count == max_lines || text.len() + line.len() > context.output_bytes {
            return Outcome::text(format!("{text}[There are more than these {count} lines. Narrow the search.]"));
        }
        text += &line;
        text.push('\n');
    }
    if context.cancel.is_cancelled() {
        return Outcome::error(format!("Interrupted. Found until then:\n{text}"));
    }
    Outcome::text(if text.is_empty() { "No matches".to_owned() } else { text.trim_end().to_owned() })
}

/// Cuts a minified line, which would crowd out all others.
pub(super) fn shortened(line: &str, context: &Context) -> String {
    let limit = (context.output_bytes / 4).min(2000);
    match line.floor_char_boundary(limit) {
        end if end < line.len() => format!("{} [… {} more bytes]", &line[..end], line.len() - end),
        _ => line.to_owned(),
    }
}
