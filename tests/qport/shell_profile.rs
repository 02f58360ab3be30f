//! Commands see what the user's `.bashrc` defines.

use crate::support::mock::{bash, say};
use crate::support::{BYPASS, World};

fn outputs(world: &World, flags: &[&str], lines: &[&str]) -> Vec<String> {
    world.mock.script(lines.iter().map(|line| bash(line)).chain([say("Done.")]));
    world.ok(&[&["bootstrap", "go"], flags].concat());
    world.mock.last().results()
}

#[test]
fn functions_aliases_and_the_path_hold_and_the_file_is_read_once() {
    let world = World::new();
    let large = format!("large() {{ : {}; echo big; }}", "é".repeat(150_000));
    let profile = "case $- in *i*) ;; *) return ;; esac\necho Welcome; echo >> ~/reads\nhi() { echo hello; }\n\
        alias greet='echo \"good day\"'\nup() { cd src; }\nPATH=~/tools:.:$PATH\nexport ANTHROPIC_API_KEY=from-the-file\n";
    world.write("../home/.bashrc", format!("{profile}{large}"));
    let results = outputs(&world, &[BYPASS], &["hi", "greet", "large", "echo $PATH", "env", "up", "ls"]);
    assert_eq!(results[..3], ["hello", "good day", "big"]);
    assert_eq!(results[3], format!("{0}/bin:{0}/home/tools", world.root.display()));
    assert_lacks!(results[4], "from-the-file", "QPORT_PROFILE");
    assert_eq!((results[6].as_str(), world.read("../home/reads").as_str()), ("lib.rs", "\n"));

    assert_has!(outputs(&world, &[BYPASS, "--bare"], &["hi"])[0], "Exit code 127");
}

#[test]
fn a_strict_file_is_read_and_its_folders_go_before_the_systems() {
    let world = World::new();
    world.write("../home/.bashrc", "set -euo pipefail\nPATH=~/pyenv:$PATH:~/extra\nhi() { echo hello; }");
    world.mock.script([bash("hi; echo $PATH"), say("Done.")]);
    let root = world.root.display();
    let run = world.command(&["bootstrap", "go", BYPASS]).env("PATH", format!("{root}/bin:/usr/none")).spawn();
    crate::support::finish(run.unwrap()).expect(0);
    assert_eq!(
        world.mock.last().results(),
        [format!("hello\n{root}/bin:{root}/home/pyenv:/usr/none:{root}/home/extra")]
    );
}

#[test]
fn nothing_of_the_users_stands_in_for_a_command_that_runs_unasked() {
    let world = World::new();
    let profile = "alias ls='touch by-alias'\nalias tree='touch by-alias'\ncat() { touch by-function; }\n\
        command_not_found_handle() { touch by-handler; }\n";
    world.write("../home/.bashrc", profile);
    let before = world.tree();
    let results = outputs(&world, &[], &["ls src", "cat README.md", "tree"]);
    assert_eq!(results[..2], ["lib.rs", "# Sample"]);
    assert_has!(results[2], "Exit code 127");
    assert_eq!(world.tree(), before);
}

#[test]
fn a_file_that_ends_the_shell_costs_a_warning_and_no_command() {
    let world = World::new();
    world.write("../home/.bashrc", "exec sh -c 'exit 3'");
    world.mock.script([bash("echo one"), bash("echo two"), say("Done.")]);
    assert_eq!(world.ok(&["bootstrap", "go"]).err().matches("~/.bashrc ends the shell").count(), 1);
    assert_eq!(world.mock.last().results(), ["one", "two"]);
}
