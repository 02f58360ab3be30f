//! The rules that the source tree keeps to.

use std::path::Path;

use regex::Regex;

use crate::support::files_below;

/// A module may use only those after it.
const LAYERS: [&str; 16] = [
    "engine",
    "config",
    "interop",
    "claude_code",
    "model",
    "context",
    "route",
    "tools",
    "mcp",
    "hooks",
    "permission",
    "store",
    "workspace",
    "process",
    "text",
    "session",
];

/// The code of each file in a module, without comments and unit tests.
fn sources(module: &str) -> impl Iterator<Item = (String, String)> {
    let files = files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module));
    assert!(!files.is_empty(), "there is no module {module}");
    let names = files.into_iter().map(|path| path.display().to_string());
    names.filter(|name| name.ends_with(".rs") && !name.ends_with("_tests.rs")).map(|name| {
        let text = std::fs::read_to_string(&name).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        (name, lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))
    })
}

#[test]
fn a_module_uses_only_those_below_it() {
    for (index, module) in LAYERS.iter().enumerate().skip(1) {
        let upward = Regex::new(&format!(r"crate::(\{{[^}}]*)?\b({})\b", LAYERS[..index].join("|"))).unwrap();
        for (name, code) in sources(module) {
            assert_eq!(upward.find(&code).map(|found| found.as_str()), None, "{name}");
        }
    }
}

#[test]
fn the_library_never_prints_exits_or_reads_the_environment() {
    let forbidden =
        Regex::new(r"env::(var|args|current_dir|home_dir)|process::exit|io::std(in|out|err)|print(ln)?!").unwrap();
    for (name, code) in LAYERS.into_iter().flat_map(sources) {
        assert_eq!(forbidden.find(&code).map(|found| found.as_str()), None, "{name}");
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
