//! Finds a removal that no rule may allow: of the root or a folder in it, of the home folder, or of the workspace.

use std::path::{Path, PathBuf};

use super::expansion::Expander;
use super::named_files::expand;
use super::word::{Word, WordKind};

/// With one of these tests, `find` removes only some of what is below a folder.
#[rustfmt::skip]
const FIND_FILTERS: [&str; 13] = [
    "-empty", "-iname", "-ipath", "-iregex", "-mmin", "-mtime", "-name", "-newer", "-path", "-regex", "-size", "-wholename",
    "-xtype",
];

/// What a line may remove or empty, if that is one of the folders `kept`, a folder above one, or a folder in the root.
/// Relative names start from any of `folders`.
pub(super) fn critical_removal(shell: &Expander<'_>, folders: &[PathBuf], kept: &[PathBuf]) -> Option<String> {
    let is_critical = |path: &Path| {
        let is_top_folder = path.components().count() <= 2 && path.is_dir();
        is_top_folder || kept.iter().any(|folder| folder.starts_with(path))
    };
    let removals = shell
        .possible
        .commands
        .iter()
        .flat_map(|command| removed_by(command).into_iter().map(move |word| (command, word)));
    for (command, word) in removals {
        for folder in folders {
            let Some(spellings) = shell.spellings(word, folder) else {
                let filled = shell.with_variables(&word.text, folder).unwrap_or_default();
                if may_be_a_root(word) || (is_recursive(command) && is_all_from_a_program(&filled)) {
                    return Some(format!("anything, depending on what the shell makes of {}", word.text));
                }
                continue;
            };
            let names = spellings.iter().filter(|spelling| !spelling.text.is_empty());
            let mut removed = names.flat_map(|spelling| emptied_by(spelling, folder, shell));
            if let Some(path) = removed.find(|path| is_critical(path)) {
                return Some(format!("all of {}", path.display()));
            }
        }
    }
    None
}

/// The operands that a command removes with all that is in them.
fn removed_by(command: &[Word]) -> Vec<&Word> {
    let Some((name, arguments)) = command.split_first() else { return Vec::new() };
    let is_operand = |word: &&Word| !word.text.is_empty() && !word.text.starts_with('-');
    let has_any = |names: &[&str]| arguments.iter().any(|word| names.contains(&word.text.as_str()));
    match name.text.as_str() {
        "rm" | "rmdir" => arguments.iter().filter(is_operand).collect(),
        "find" if has_any(&["-delete", "rm"]) && !has_any(&FIND_FILTERS) => {
            let is_own_option = |word: &&Word| ["-H", "-L", "-P"].contains(&word.text.as_str());
            arguments.iter().skip_while(is_own_option).take_while(is_operand).collect()
        }
        _ => Vec::new(),
    }
}

/// The paths that are gone or empty once `word` is removed. A link is followed only if a slash comes after it.
fn emptied_by(word: &Word, folder: &Path, shell: &Expander<'_>) -> Vec<PathBuf> {
    let name = Path::new(&word.text).file_name().unwrap_or_default();
    let is_all_of_a_folder = !word.is_literal() && ["*", "**", ".*", "*.*"].iter().any(|all| name == *all);
    let mut word = word.clone();
    if is_all_of_a_folder {
        word.text.truncate(word.text.trim_end_matches('/').len() - name.len());
    }
    let follows_link = is_all_of_a_folder || word.text.ends_with('/') || word.text.ends_with("/.");
    let paths = expand(&word, folder, shell.workspace).into_iter();
    paths.filter(|path| follows_link || !path.is_symlink()).map(|path| shell.workspace.resolve(&path)).collect()
}

fn is_recursive(command: &[Word]) -> bool {
    let is_flag = |word: &Word| word.text == "--recursive" || word.has_short_option(&['r', 'R']);
    command.first().is_some_and(|name| name.text == "find") || command.iter().any(is_flag)
}

/// Whether an operand is nothing but what some program prints, which may be any folder. `mktemp` prints a new one.
fn is_all_from_a_program(operand: &str) -> bool {
    let operand = operand.trim_end_matches(['/', '*', '.']);
    let program = operand.strip_prefix("$(").or(operand.strip_prefix('`'));
    program.is_some_and(|program| !program.starts_with("mktemp")) && operand.ends_with([')', '`'])
}

/// `"$DIR"/` and `"$DIR"/*` are the root if the variable is empty, and `~name` is someone's home folder.
fn may_be_a_root(word: &Word) -> bool {
    let (folder, name) = word.text.rsplit_once('/').unwrap_or((&word.text, ""));
    let is_whole_folder = name.is_empty() || name.starts_with('*');
    let is_one_expansion = word.kind == WordKind::Expanded && folder.starts_with(['$', '`']) && folder != word.text;
    (is_one_expansion || folder.starts_with('~')) && is_whole_folder && !folder.contains('/')
}
