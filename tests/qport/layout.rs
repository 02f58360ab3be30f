//! The rules that the source tree keeps to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

use crate::support::files_below;

/// A folder may use only those in later rows. All may use `error` and `warning`.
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

/// A source file without its comments and unit tests.
struct Source {
    /// Its module's path from the crate's root.
    module: Vec<String>,
    code: String,
}

impl Source {
    fn name(&self) -> String {
        self.module.join("::")
    }

    fn matches(&self, pattern: &str) -> Vec<String> {
        let regex = Regex::new(pattern).unwrap();
        regex.captures_iter(&self.code).map(|found| found[found.len() - 1].to_owned()).collect()
    }

    /// The paths within the crate that the code names, each from the root. Re-exports do not count as uses.
    fn uses(&self) -> Vec<Vec<String>> {
        let code = Regex::new(r"(?m)^pub(\([^)]*\))? use [^;]*;|pub\(in [^)]*\)").unwrap().replace_all(&self.code, "");
        let children = self.matches(r"(?m)^(?:pub\S* )?mod (\w+);").into_iter();
        let starts: Vec<_> = ["crate", "super", "self"].map(str::to_owned).into_iter().chain(children).collect();
        let path = Regex::new(&format!(r"(?:^|[^:\w])({})((?:::\w+)*)(?:::\{{([^;]*)\}})?", starts.join("|"))).unwrap();
        let mut paths = Vec::new();
        for found in path.captures_iter(&code).filter(|found| !found[2].is_empty() || found.get(3).is_some()) {
            let mut base = match &found[1] {
                "crate" => Vec::new(),
                "super" => self.module[..self.module.len() - 1].to_vec(),
                "self" => self.module.clone(),
                child => [&self.module[..], &[child.to_owned()]].concat(),
            };
            base.extend(found[2].split("::").skip(1).map(str::to_owned));
            let items = found.get(3).map_or("", |group| group.as_str()).split(',');
            paths.extend(
                items.map(|item| base.iter().cloned().chain(item.trim().split("::").map(str::to_owned)).collect()),
            );
        }
        paths
    }
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let names = files_below(&root).into_iter().map(|path| path.strip_prefix(&root).unwrap().display().to_string());
    let names = names
        .filter(|name| name.ends_with(".rs") && !name.contains("test") && !["lib.rs", "main.rs"].contains(&&**name));
    let source = |name: String| {
        let text = std::fs::read_to_string(root.join(&name)).unwrap();
        let lines =
            text.lines().take_while(|line| *line != "mod tests {").filter(|line| !line.trim_start().starts_with("//"));
        let module = name.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(str::to_owned).collect();
        Source { module, code: lines.collect::<Vec<_>>().join("\n") }
    };
    names.map(source).collect()
}

fn library() -> impl Iterator<Item = Source> {
    sources().into_iter().filter(|source| source.module[0] != "cli")
}

/// The module in which the item at `path` is defined, following re-exports.
fn home_of(path: &[String], sources: &[Source]) -> Option<Vec<String>> {
    let module =
        sources.iter().filter(|source| path.starts_with(&source.module)).max_by_key(|source| source.module.len())?;
    let Some(item) = path.get(module.module.len()).filter(|item| item.starts_with(char::is_alphabetic)) else {
        return Some(module.module.clone());
    };
    let item = item.trim_end_matches(|c: char| !c.is_alphanumeric());
    match module.matches(&format!(r"(?m)^pub(?:\([^)]*\))? use (\w+)::[^;]*\b{item}\b")).pop() {
        Some(child) => home_of(&[&module.module[..], &[child, item.to_owned()]].concat(), sources),
        None => Some(module.module.clone()),
    }
}

#[test]
fn a_folder_uses_only_those_below_it() {
    let row_of = |folder: &str| FOLDERS.iter().position(|row| row.contains(&folder));
    for source in library().filter(|source| !["error", "warning"].contains(&&*source.module[0])) {
        let own = row_of(&source.module[0]).unwrap_or_else(|| panic!("{} is in no folder", source.name()));
        for path in source.uses().into_iter().filter(|path| path[0] != source.module[0]) {
            assert!(row_of(&path[0]).is_none_or(|row| row > own), "{} uses {}", source.name(), path.join("::"));
        }
    }
}

#[test]
fn no_module_has_an_import_cycle_inside_it() {
    let sources = sources();
    // An edge joins the two files or folders at which the paths of the importer and the imported diverge.
    let mut edges = BTreeSet::new();
    for source in &sources {
        for target in source.uses().iter().filter_map(|path| home_of(path, &sources)) {
            let shared = source.module.iter().zip(&target).take_while(|(a, b)| a == b).count();
            let node = |path: &[String]| match path.get(..=shared) {
                Some(child) => child.join("::"),
                None => format!("{}::mod", path.join("::")),
            };
            edges.extend((shared > 0 && source.module != target).then(|| (node(&source.module), node(&target))));
        }
    }
    assert!(edges.contains(&("engine::turn".to_owned(), "engine::gate".to_owned())), "the imports were not understood");
    // What is left when no more ends can be cut off lies on a cycle.
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(user, target)| used.contains(user) && users.contains(target));
        if edges.len() == before {
            break;
        }
    }
    assert_eq!(edges, BTreeSet::new());
}

#[test]
fn no_type_has_its_methods_in_more_than_three_files() {
    let mut files = BTreeMap::<String, BTreeSet<String>>::new();
    for source in library() {
        for name in source.matches(r"(?m)^impl(?:<[^>]*>)? (?:[^{\n]* for )?(\w+)") {
            files.entry(name).or_default().insert(source.name());
        }
    }
    assert!(files.contains_key("Turn"));
    files.retain(|_, files| files.len() > 3);
    assert_eq!(files, BTreeMap::new());
}

#[test]
fn what_has_one_place_is_done_nowhere_else() {
    for (place, pattern) in
        [("system::process", r"\bCommand::new|CommandBuilder|CommandWrap"), ("system::text::decode", r"encoding_rs")]
    {
        let (inside, outside): (Vec<_>, Vec<_>) =
            sources().into_iter().partition(|source| source.name().starts_with(place));
        assert!(inside.iter().any(|source| !source.matches(pattern).is_empty()), "{place}");
        for source in outside {
            assert_eq!(source.matches(pattern), Vec::<String>::new(), "{} does the job of {place}", source.name());
        }
    }
}

#[test]
fn the_library_never_prints_exits_or_reads_the_environment() {
    for source in library() {
        let found =
            source.matches(r"env::(?:var|args|current_dir|home_dir)|process::exit|io::std(?:in|out|err)|print(?:ln)?!");
        assert_eq!(found, Vec::<String>::new(), "{}", source.name());
    }
}

#[test]
fn the_librarys_messages_name_no_command_line() {
    // These are about the flags of other programs.
    let about_others = ["claude_code::probe", "permission::expansion", "process::bubblewrap"];
    let is_about_others = |source: &Source| about_others.iter().any(|name| source.name().ends_with(name));
    for source in library().filter(|source| !is_about_others(source)) {
        assert_eq!(
            source.matches(r#""[^"\n]*(?:[a-z,;] `?--[a-z]|`qport [a-z])[^"\n]*""#),
            Vec::<String>::new(),
            "{}",
            source.name()
        );
    }
}

#[test]
fn no_test_file_is_left_out() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/qport")).unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().display().to_string();
        assert!(
            ["main", "snapshots"].contains(&name.as_str()) || include_str!("main.rs").contains(&format!("mod {name};")),
            "{name} is not declared"
        );
    }
}
