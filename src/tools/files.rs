//! What the file tools share: bounded reads and guarded writes.

use std::io;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::context::Context;
use super::outcome::{CallError, CallResult, Outcome, Touch};
use super::path_lock::PathLock;
use crate::session::Digest;
use crate::system::disk::read_regular;
use crate::system::text::{FileEncoding, Redaction, unified_diff};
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
    /// The digest of its bytes, if it exists.
    digest: Option<Digest>,
    encoding: FileEncoding,
}

impl Target {
    pub(super) fn open(path: &Path, workspace: &Workspace) -> Result<Self, CallError> {
        let path = workspace.resolve(path);
        let _only_writer = PathLock::acquire(&path);
        let name = workspace.name_of(&path);
        let bytes = match read_file(&path) {
            Ok(bytes) => Some(bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(format!("Cannot read {name}: {error}").into()),
        };
        let encoding = bytes.as_deref().map_or(FileEncoding::UTF_8, FileEncoding::of);
        let text = bytes.as_deref().map(|bytes| encoding.decode(bytes));
        let is_binary = encoding != FileEncoding::UTF_8 && text.as_ref().is_some_and(|text| text.contains('\0'));
        // Every byte that the call does not mean must come out as it was.
        if is_binary || text.as_deref().and_then(|text| encoding.encode(text)) != bytes {
            return Err(format!("{name} is not valid text in any one encoding; change it with Bash").into());
        }
        Ok(Self { _only_writer, path, name, text, digest: bytes.as_deref().map(Digest::of), encoding })
    }

    /// Its text, for a call that cannot create the file.
    pub(super) fn existing_text(&self) -> Result<&str, CallError> {
        Ok(self.text.as_deref().ok_or_else(|| format!("{} does not exist. Create it with Write.", self.name))?)
    }

    /// Whether it has changed since the model last saw it.
    fn is_stale(&self, seen: Option<&Digest>) -> bool {
        self.digest.as_ref().zip(seen).is_some_and(|(now, seen)| now != seen)
    }

    /// Whether it holds text, of which the model has been shown none.
    fn is_unread(&self, seen: Option<&Digest>) -> bool {
        seen.is_none_or(|seen| *seen == Digest::of(b"")) && self.text.as_ref().is_some_and(|text| !text.is_empty())
    }

    /// For a call that replaces text which it does not quote.
    pub(super) fn ensure_seen(&self, seen: Option<&Digest>) -> Result<(), CallError> {
        if self.is_unread(seen) {
            Err(format!("{} exists. Read it before you replace it.", self.name).into())
        } else if self.is_stale(seen) {
            Err(format!("{} has changed since you read it. Read it again first.", self.name).into())
        } else {
            Ok(())
        }
    }

    /// A new text in the file's encoding.
    pub(super) fn encoded(&self, text: &str) -> Result<Vec<u8>, CallError> {
        let lacks =
            || format!("{} is in {}, which lacks a character of the new text.", self.name, self.encoding.name());
        Ok(self.encoding.encode(text).ok_or_else(lacks)?)
    }

    pub(super) fn diff(&self, new: &str, redaction: &Redaction) -> String {
        let old = self.text.as_deref().unwrap_or_default();
        let [old, new] = [old, new].map(|text| redaction.stream().preview(text));
        match unified_diff(&old, &new, 3) {
            hunks if hunks.is_empty() => hunks,
            hunks => format!("--- {0}\n+++ {0}\n{hunks}", self.name),
        }
    }

    pub(super) fn replace(self, new: &str, context: &Context) -> CallResult {
        let bytes = self.encoded(new)?;
        write(&self.path, &bytes).map_err(|error| format!("Cannot write {}: {error}", self.name))?;
        let verb = if self.text.is_some() { "Updated" } else { "Created" };
        let mut report = context.redaction.apply(&format!("{verb} {}", self.name));
        let touch = if self.is_unread(context.seen.as_ref()) {
            Touch::WrittenUnseen(self.path, Some(Digest::of(&bytes)))
        } else if self.is_stale(context.seen.as_ref()) {
            report += ". Other parts of it have changed since you read it.";
            Touch::WrittenUnseen(self.path, Some(Digest::of(&bytes)))
        } else {
            Touch::Written(self.path, Digest::of(&bytes))
        };
        Ok(Outcome { touched: vec![touch], ..Outcome::text(report) })
    }
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // The file is replaced by a rename, which would ignore its read-only bit.
    if path.metadata().is_ok_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("the file is read-only"));
    }
    replace_file(path, bytes, 0o666)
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
