//! The order of the folders in `src/`. Visibility holds the other walls.

use std::path::Path;

use regex::Regex;

use crate::support::files_below;

/// A folder may use only those in later rows.
const FOLDERS: [&[&str]; 8] = [
    &["engine"],
    &["config"],
    &["backend"],
    &["tools"],
    &["policy", "record"],
    &["workspace"],
    &["session"],
    &["system"],
];
const FOR_ALL: [&str; 5] = ["error", "Error", "Result", "Warning", "WarningKind"];

/// Each file of a folder, without its comments and unit tests.
fn sources_in(folder: &str) -> Vec<(String, String)> {
    let mut paths = files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder));
    paths.retain(|path| path.extension().is_some_and(|kind| kind == "rs"));
    let sources = paths.iter().map(|path| {
        let text = std::fs::read_to_string(path).unwrap();
        let code = text.lines().take_while(|line| *line != "mod tests {");
        let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
        (path.display().to_string(), code.join("\n"))
    });
    sources.filter(|(name, _)| !name.ends_with("tests.rs")).collect()
}

pub(crate) fn library_sources() -> Vec<(String, String)> {
    FOLDERS.concat().into_iter().flat_map(sources_in).collect()
}

#[test]
fn a_folder_uses_only_those_below_it() {
    let from_root = Regex::new(r"\bcrate::(?:(\w+)|\{([^}]*)\})").unwrap();
    for (row, folders) in FOLDERS.iter().enumerate() {
        for folder in *folders {
            let allowed = [&FOLDERS[row + 1..].concat()[..], &FOR_ALL, &[folder]].concat();
            let sources = sources_in(folder);
            assert!(sources.iter().any(|(_, code)| from_root.is_match(code)), "{folder}");
            for (file, code) in sources {
                for (_, [names]) in from_root.captures_iter(&code).map(|found| found.extract()) {
                    for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
                        assert!(allowed.contains(&name), "{file} uses {name}");
                    }
                }
            }
        }
    }
}
