//! The help, the completions and the man pages.

use crate::support::{World, finish};

#[test]
fn the_help_fits_one_screen_and_starts_with_the_core_commands() {
    let world = World::plain();
    let help = world.ok(&["--help"]).out();
    assert!(help.lines().count() <= 24 && help.lines().all(|line| line.len() <= 80), "{help}");
    let listed: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert_eq!(listed[..4], ["bootstrap", "flush-transcript", "load-session", "list-sessions"]);
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/cli/commands")).unwrap() {
        let name = file.unwrap().path().file_stem().unwrap().display().to_string().replace('_', "-");
        assert!(
            ["mod", "print"].contains(&name.as_str()) || help.split([' ', ',', '\n']).any(|word| word == name),
            "{name}"
        );
    }
}

#[test]
fn bash_completes_commands_flags_and_values() {
    let world = World::plain();
    world.write("completions", world.ok(&["completions", "bash"]).out());
    for (typed, expected) in
        [("flu", "flush-transcript"), ("send --perm", "--permission-mode"), ("send --effort x", "xhigh")]
    {
        let script = format!(
            "source ./completions; COMP_WORDS=(qport {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _qport qport \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        assert_eq!(finish(world.program("bash").args(["-c", &script]).spawn().unwrap()).out().trim(), expected);
    }
    for shell in ["zsh", "Fish"] {
        assert_has!(world.ok(&["completions", shell]).out(), "load-session", "max-budget-usd");
    }
}

#[test]
fn every_page_that_the_man_page_names_is_written() {
    let world = World::plain();
    world.ok(&["man", "share/man1"]);
    let main = world.ok(&["man"]).out();
    assert_eq!(main.trim_end(), world.read("share/man1/qport.1").trim_end());
    let names: Vec<_> = main.lines().filter_map(|line| line.strip_suffix("(1)")).collect();
    assert!(names.len() > 20, "{main}");
    for name in names {
        assert_has!(world.read(&format!("share/man1/{}.1", name.replace('\\', ""))), ".SH SYNOPSIS");
    }
    assert_has!(world.run(&["man", "share/man1/qport.1"]).expect(2).err(), "name another folder");
}
