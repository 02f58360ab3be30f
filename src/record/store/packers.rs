//! Keeps the store out of the project's packages and images.
//!
//! Some packers do not read the `.gitignore` inside the store, and would ship every transcript.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use super::folders::Folders;
use crate::Result;
use crate::system::disk;
use crate::system::text::decode;
use crate::workspace::DEFAULT_DIRECTORY;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The ignore files of packers that read only their own. One is changed only if the project has it.
#[rustfmt::skip]
const IGNORE_FILES: [&str; 8] = [
    ".cfignore", ".containerignore", ".dockerignore", ".ebignore", ".gcloudignore", ".helmignore", ".vercelignore", ".vscodeignore",
];

fn read(path: &Path) -> Option<String> {
    disk::read_regular(path, MAX_FILE_BYTES).ok().map(|bytes| decode(&bytes).into_owned())
}

/// Whether a Dockerfile copies all of its context.
fn copies_everything(dockerfile: &str) -> bool {
    dockerfile.lines().any(|line| {
        let mut words = line.split_whitespace().filter(|word| !word.starts_with("--"));
        let is_copy = words.next().is_some_and(|word| ["ADD", "COPY"].contains(&word.to_uppercase().as_str()));
        is_copy && !line.contains("--from") && words.next().is_some_and(|source| [".", "./"].contains(&source))
    })
}

/// Adds the default store to each ignore file that needs it. A line that the user removes again stays away.
pub(super) fn exclude_store(folders: &Folders) -> Result<()> {
    let Some(root) = folders.directory().parent().filter(|_| folders.is_default()) else { return Ok(()) };
    let mut needed: Vec<_> = IGNORE_FILES.into_iter().filter(|name| root.join(name).is_file()).collect();
    if !needed.contains(&".dockerignore") && read(&root.join("Dockerfile")).is_some_and(|text| copies_everything(&text))
    {
        needed.push(".dockerignore");
    }
    // Hatchling reads only the `.gitignore` at the root.
    if read(&root.join("pyproject.toml")).is_some_and(|text| text.contains("hatchling")) {
        needed.push(".gitignore");
    }
    for name in needed {
        let done = folders.vault().join(format!("added-to{name}"));
        if !disk::exists(&done) {
            add_lines(folders, &root.join(name))?;
            disk::create(&done)?;
        }
    }
    Ok(())
}

fn add_lines(folders: &Folders, path: &Path) -> Result<()> {
    let text = read(path).unwrap_or_default();
    let has = |name: &str| {
        text.lines().any(|line| line.trim().trim_start_matches("**").trim_end_matches("**").trim_matches('/') == name)
    };
    let ships_git_folder = path.ends_with(".dockerignore") || path.ends_with(".containerignore");
    let mut lines = Vec::new();
    lines.extend((!has(DEFAULT_DIRECTORY)).then_some(DEFAULT_DIRECTORY));
    lines.extend((ships_git_folder && !has(".git") && !has(".git/qport")).then_some(".git/qport"));
    // A link could lead to any file of the user's.
    if lines.is_empty() || path.is_symlink() {
        return Ok(());
    }
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { ending };
    let addition = format!("{gap}{}{ending}", lines.join(ending));
    disk::change("write", path, || {
        OpenOptions::new().append(true).create(true).open(path)?.write_all(addition.as_bytes())
    })?;
    folders.notices.add(format!(
        "{} was added to {}, so that no package holds your sessions",
        lines.join(" and "),
        path.display()
    ));
    Ok(())
}
