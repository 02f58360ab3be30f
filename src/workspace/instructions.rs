//! The instructions that the user and the project give to every session.

use std::io;
use std::path::{Path, PathBuf};

use super::Workspace;
use crate::disk::read_regular;
use crate::text::decode;

const NAMES: [&str; 4] = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", "CLAUDE.local.md"];
const MAX_TEXT_BYTES: u64 = 1024 * 1024;

impl Workspace {
    /// The user's instruction file, then those from the root down to the current folder.
    pub(crate) fn instructions(&self, warnings: &mut Vec<String>) -> String {
        let mut folders: Vec<_> = self.cwd.ancestors().take_while(|dir| dir.starts_with(&self.root)).collect();
        folders.reverse();
        let of_user = self.env.claude_dir().map(|dir| (dir.join("CLAUDE.md"), None));
        let of_project = folders.iter().flat_map(|dir| NAMES.map(|name| (dir.join(name), Some(self.root()))));

        let mut found: Vec<(PathBuf, String)> = Vec::new();
        for (path, boundary) in of_user.into_iter().chain(of_project).filter(|_| !self.is_bare) {
            match read_text(&path, boundary) {
                // One file is often a link to, or a copy of, another.
                Ok(text) if text.is_empty() || found.iter().any(|(_, earlier)| *earlier == text) => {}
                Ok(text) => found.push((path, text)),
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
                Err(error) => warnings.push(format!("{} was not read: {error}", path.display())),
            }
        }
        let sections: Vec<_> =
            found.iter().map(|(path, text)| format!("## {}\n\n{text}", self.name_of(path))).collect();
        sections.join("\n\n")
    }
}

/// Reads a text that will be sent unasked. A checkout's file must really lie within `boundary`,
/// or a link in it could send any file of the user's.
pub(crate) fn read_text(path: &Path, boundary: Option<&Path>) -> io::Result<String> {
    let real = path.canonicalize()?;
    if boundary.is_some_and(|boundary| !real.starts_with(boundary)) {
        return Err(io::Error::other("it links to a file outside the workspace"));
    }
    Ok(decode(&read_regular(&real, MAX_TEXT_BYTES)?).replace("\r\n", "\n").replace('\r', "\n").trim().to_owned())
}
