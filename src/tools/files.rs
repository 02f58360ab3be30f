//! What the file tools share: bounded reads and guarded writes.

use std::io;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::context::Context;
use super::outcome::{CallError, CallResult, Outcome, Touch};
use super::path_lock::PathLock;
use crate::session::Digest;
use crate::system::disk::read_regular;
use crate::system::text::Redaction;
use crate::workspace::{Workspace, replace_file};

const MAX_FILE_BYTES: u64 = 64 << 20;

pub(crate) const PLACEHOLDER_REFUSAL: &str = "Refused: a REDACTED placeholder only stands for a secret that you cannot \
    see, and must not take its place. Change the text around it with Edit, or leave this to the user.";

pub(crate) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    read_regular(path, MAX_FILE_BYTES).map_err(|error| match error.kind() {
        _ if path.is_dir() => io::Error::other("it is a folder; list it with Glob"),
        io::ErrorKind::FileTooLarge => io::Error::other(format!("{error}; take a part of it with Bash")),
        _ => error,
    })
}

/// For a path that does not exist: a sentence that offers the name on disk, if one differs only in how it is encoded.
pub(super) fn real_name_hint(path: &Path, context: &Context) -> String {
    let folded = |name: &std::ffi::OsStr| -> String {
        let spaced = name.display().to_string().to_lowercase().replace(char::is_whitespace, " ").replace('’', "'");
        spaced.nfc().collect()
    };
    let step = |folder: PathBuf, part: &std::ffi::OsStr| match folder.join(part) {
        exact if exact.exists() => Some(exact),
        _ => Some(folder.read_dir().ok()?.flatten().find(|entry| folded(&entry.file_name()) == folded(part))?.path()),
    };
    let real = path
        .iter()
        .try_fold(PathBuf::new(), step)
        .filter(|real| real != path && !context.policy.hidden_files(None).contains(real));
    let hint = |real: PathBuf| {
        let name = context.redaction.apply(&real.display().to_string());
        format!(" Did you mean {name}? With escapes, that is \"{}\".", name.escape_default())
    };
    real.map(hint).unwrap_or_default()
}

/// A file that a call is about to change.
pub(super) struct Target {
    /// Subagents run together, and one's change must not fall between another's reading and writing.
    _only_writer: PathLock,
    path: PathBuf,
    pub name: String,
    /// `None` if the file does not exist.
    pub text: Option<String>,
}

impl Target {
    pub(super) fn open(path: &Path, workspace: &Workspace) -> Result<Self, CallError> {
        let path = workspace.resolve(path);
        let _only_writer = PathLock::acquire(&path);
        let name = workspace.name_of(&path);
        let text = match read_file(&path) {
            Ok(bytes) => {
                Some(String::from_utf8(bytes).map_err(|_| format!("{name} is not UTF-8 text; change it with Bash"))?)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(format!("Cannot read {name}: {error}").into()),
        };
        Ok(Self { _only_writer, path, name, text })
    }

    pub(super) fn ensure_unchanged(&self, context: &Context) -> Result<(), CallError> {
        match (&self.text, &context.seen) {
            (Some(text), Some(seen)) if Digest::of(text.as_bytes()) != *seen => {
                Err(format!("{} has changed since you read it. Read it again first.", self.name).into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn diff(&self, new: &str, redaction: &Redaction) -> String {
        let old = self.text.as_deref().unwrap_or_default();
        let [old, new] = [old, new].map(|text| redaction.stream().preview(text));
        let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&old, &new);
        diff.unified_diff().header(&self.name, &self.name).to_string()
    }

    pub(super) fn replace(self, new: &str, context: &Context) -> CallResult {
        write(&self.path, new).map_err(|error| format!("Cannot write {}: {error}", self.name))?;
        let verb = if self.text.is_some() { "Updated" } else { "Created" };
        let report = context.redaction.apply(&format!("{verb} {}", self.name));
        let touched = vec![Touch::Written(self.path, Digest::of(new.as_bytes()))];
        Ok(Outcome { touched, ..Outcome::text(report) })
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    // The file is replaced by a rename, which would ignore its read-only bit.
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

/// Cuts a minified line, which would crowd out all others.
pub(super) fn shortened(line: &str, context: &Context) -> String {
    const MAX_CHARS: usize = 2000;
    let end = line.char_indices().nth(MAX_CHARS).map_or(line.len(), |(end, _)| end);
    match line.split_at(line.floor_char_boundary(end.min(context.output_bytes / 4))) {
        (whole, "") => whole.to_owned(),
        (start, rest) => format!("{start} [… {} more characters; Read this line with limit 1]", rest.chars().count()),
    }
}
