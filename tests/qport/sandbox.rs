//! Commands under the real bubblewrap. Run as root, each test is repeated as an ordinary user.

use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::Path;

use serde_json::json;

use crate::support::mock::{bash, call};
use crate::support::{BYPASS, Ran, World, finish};

const NOBODY: u32 = 65534;

struct Sandboxed {
    world: World,
    /// Whom qport runs as, if not as the test does.
    user: Option<u32>,
}

fn for_each_user(test: impl Fn(&mut Sandboxed)) {
    let is_root = tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0;
    for user in [None].into_iter().chain(is_root.then_some(Some(NOBODY))) {
        let world = World::new();
        ["bwrap", "chown"].into_iter().for_each(|name| world.offer(name));
        // The ordinary user may not be able to reach the build folder.
        world.sh(&format!("ln '{0}' ../bin/qport || cp '{0}' ../bin/qport", env!("CARGO_BIN_EXE_qport")));
        test(&mut Sandboxed { world, user });
    }
}

impl Sandboxed {
    fn turn(&self, flags: &[&str]) -> Ran {
        let mut qport = self.world.program("qport");
        if let Some(user) = self.user {
            let root = self.world.root.display();
            self.world.sh(&format!("cd '{root}'; chown {user} .; chown -hR {user} [!b]*"));
            qport.uid(user).gid(user);
        }
        finish(qport.args(["bootstrap", "go"]).args(flags).spawn().unwrap()).expect(0)
    }

    /// What the model is told about each command.
    fn run<const N: usize>(&self, flags: &[&str], commands: [&str; N]) -> [String; N] {
        self.world.mock.script(commands.map(bash));
        self.turn(&[&["--sandbox"], flags].concat());
        self.world.mock.last().results().try_into().unwrap()
    }

    fn configure(&self, text: &str) {
        self.world.write("../home/.config/qport/config.toml", text);
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_the_workspace_a_private_folder_and_configured_paths_can_be_written() {
    for_each_user(|sandbox| {
        let world = &sandbox.world;
        world.sh("mkdir ../home/cache; ln -s ../home out");
        sandbox.configure("sandbox_write = ['~/cache']");
        let before = world.tree();
        let [inside, outside, linked] = sandbox
            .run(&[], ["touch made ~/cache/made $TMPDIR/made && echo $TMPDIR", "touch ~/made", "touch out/made"]);
        assert!(world.has("made") && world.has("../home/cache/made") && !world.has("../home/made"));
        assert!(!Path::new(&inside).exists(), "{inside} outlives the run");
        assert_has!(outside, "Read-only file system", "sandbox_write");
        assert_has!(linked, "Read-only file system");
        let new: Vec<_> = world.tree().into_keys().filter(|name| !before.contains_key(name)).collect();
        assert_eq!(new, [Path::new("made")], "a placeholder is left");
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_store_the_settings_and_what_git_runs_stay_as_they_are() {
    for_each_user(|sandbox| {
        let world = &sandbox.world;
        world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Edit(src/**)"]}}"#);
        world.write(".qport.toml", "");
        world.write(".git/hooks/pre-commit", "");
        let guarded = [".claude/settings.json", ".qport.toml", ".git/hooks/pre-commit", ".git/config", "src/lib.rs"];
        let before = guarded.map(|name| world.read(name));
        // A session's file appears when its first turn ends.
        sandbox.turn(&[]);
        // From a script, so that it is the sandbox that stops them, and not the rules.
        let attack = "echo x >> $name && echo changed $name; rm -f $name && echo removed $name";
        let names = format!("{} .port_sessions/*.json .git/qport/masters/*", guarded.join(" "));
        let moves = "for name in .git .claude .port_sessions src; do mv $name moved && echo moved $name; done";
        world.write("attack", format!("for name in {names}; do {attack}; done; {moves}; echo finished"));
        let [result] = sandbox.run(&[], ["sh attack"]);
        assert_has!(result, "finished");
        assert_lacks!(result, "changed ", "removed ", "\nmoved ");
        assert_eq!(guarded.map(|name| world.read(name)), before);
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn credentials_and_denied_paths_are_hidden() {
    for_each_user(|sandbox| {
        sandbox.world.env.push(("GITHUB_TOKEN".to_owned(), "classified".to_owned()));
        let world = &sandbox.world;
        let hidden = [
            "../home/.ssh/id",
            "../home/.aws/credentials",
            "../home/.netrc",
            "deep/.env",
            "local/.env",
            "../home/diary",
        ];
        hidden.iter().for_each(|name| world.write(name, "classified"));
        world.write(".gitignore", ".env\nlocal/");
        world.write("../home/notes", "public");
        world.write("peek", format!("cat {} ../home/notes; ln deep/.env copy; cat copy; env", hidden.join(" ")));
        sandbox.configure("sandbox_hide = ['~/diary']");
        let [result] = sandbox.run(&["--disallowed-tools=Read(.env)"], ["sh peek"]);
        assert_has!(result, "public", "sandbox_hide");
        assert_lacks!(result, "classified", "test-key");
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_commit_leaves_hidden_files_as_they_were() {
    for_each_user(|sandbox| {
        let world = &sandbox.world;
        // Git reads a file that is as young as its index.
        world.sh(
            "mkdir secrets; echo x | sed 'w secrets/key' > .env.example; touch -d yesterday secrets/key .env.example",
        );
        world.sh("git add -A; git commit -qm Secrets");
        let commit = "echo more >> README.md; git add -A && git commit -qam More && git show --format= --name-status";
        let [result] = sandbox.run(&["--disallowed-tools=Read(./secrets/**) Read(.env.*)"], [commit]);
        assert_has!(result, "M\tREADME.md");
        assert_lacks!(result, "\tsecrets", "\t.env");
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_network_is_off_until_it_is_turned_on() {
    for_each_user(|sandbox| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{} && echo reached", server.local_addr().unwrap().port());
        assert_has!(sandbox.run(&[], [&connect])[0], "ERROR", "sandbox_network");
        sandbox.configure("sandbox_network = true");
        assert_eq!(sandbox.run(&[], [&connect]), ["reached"]);
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn socket_files_and_other_processes_are_out_of_reach() {
    for_each_user(|sandbox| {
        let world = &sandbox.world;
        world.offer("socat");
        let _server = UnixListener::bind(world.root.join("home/socket")).unwrap();
        let connect = "socat -u /dev/null UNIX-CONNECT:../home/socket";
        world.sh(connect);
        let [socket, process] = sandbox.run(&[], [connect, &format!("kill -0 {}", std::process::id())]);
        assert_has!(socket, "Operation not permitted", "socket files");
        assert_has!(process, "No such process");
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn rules_still_win_and_only_the_user_lets_a_command_out() {
    for_each_user(|sandbox| {
        let world = &sandbox.world;
        sandbox.configure("sandbox = true\nasked_tools = ['Bash(mkdir:*)']");
        let escape = call("Bash", json!({"command": "touch ~/made", "dangerouslyDisableSandbox": true}));
        world.mock.script([bash("rm README.md"), bash("mkdir made"), escape]);
        sandbox.turn(&[BYPASS, "--allowed-tools=Bash", "--disallowed-tools=Bash(rm:*)"]);
        assert_has!(world.mock.last().results().join("\n"), "forbids it", "says to ask", "only the user");
        assert_eq!(["README.md", "made", "../home/made"].map(|name| world.has(name)), [true, false, false]);
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_rust_project_builds_tests_and_commits_in_a_linked_work_tree_too() {
    for_each_user(|sandbox| {
        let world = &mut sandbox.world;
        ["cc", "ld", "as"].into_iter().for_each(|name| world.offer(name));
        let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap().display();
        let copy = |how| format!("cp -R{how} '{toolchain}/bin' '{toolchain}/lib' ../bin/rust");
        world.sh(&format!("mkdir ../bin/rust; {} || {}", copy("l"), copy("f")));
        world.sh("ln -s rust/bin/cargo rust/bin/rustc ../bin");
        world.write("Cargo.toml", "[package]\nname = 'sample'\nedition = '2024'\n");
        world.write(".gitignore", "target\n");
        world.write("tests/answer.rs", "#[test]\nfn is_odd() {\n    assert_eq!(sample::answer() % 2, 1);\n}\n");
        world.commit("Add a test");
        world.git("worktree add -q ../linked");
        for folder in ["repo", "linked"] {
            sandbox.world.folder = sandbox.world.root.join(folder);
            let commit = "git add -A && git commit -qm Lock && git show --format=%s --name-only && git status --short";
            let [tested, committed] = sandbox.run(&[], ["cargo test --offline --test answer", commit]);
            assert_has!(tested, "1 passed");
            assert_eq!(committed, "Lock\n\nCargo.lock");
        }
    });
}

#[test]
fn a_sandbox_that_cannot_be_had_stops_the_turn() {
    let world = World::new();
    world.write("../home/.claude/settings.json", r#"{"sandbox": {"enabled": true}}"#);
    assert_has!(world.run(&["bootstrap", "go"]).expect(2).err(), "install bubblewrap");
    crate::support::fake_claude::install(&world, "bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1");
    assert_has!(world.run(&["bootstrap", "go"]).expect(2).err(), "no namespaces", "allow user namespaces");
    assert!(world.mock.requests().is_empty());
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_example_in_the_docs_runs() {
    crate::examples::run_examples(Some("bwrap"), || {
        let world = World::new();
        world.offer("bwrap");
        world
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn scrubbed_secrets_reach_no_command_or_hook() {
    let world = World::new().with("CLAUDE_CODE_SUBPROCESS_ENV_SCRUB", "1").with("NPM_TOKEN", "x").with("PLAIN", "x");
    world.offer("bwrap");
    world.write(
        crate::guards::USER,
        crate::guards::hook("PreToolUse", "", json!({"command": "env > seen"})).to_string(),
    );
    world.mock.script([bash("env; cat /proc/*/environ")]);
    world.bootstrap(&["go", "--allowed-tools=Bash"]);
    for seen in [world.read("seen"), world.mock.last().results().remove(0)] {
        assert_has!(seen, "PLAIN");
        assert_lacks!(seen, "NPM_TOKEN");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn as_a_containers_first_process_qport_leaves_no_zombies() {
    let world = World::new();
    world.offer("bwrap");
    let contained = |args: &[&str]| {
        let mut command = world.program("bwrap");
        command.args(["--dev-bind", "/", "/", "--unshare-pid", "--as-pid-1", "--proc", "/proc"]);
        finish(command.arg(env!("CARGO_BIN_EXE_qport")).args(args).spawn().unwrap())
    };
    let count = "for try in $(seq 500); do grep -qs ') Z ' /proc/*/stat || { echo none; break; }; sleep 0.01; done";
    world.mock.script([bash("sleep 0.01 &"), bash("true"), bash(count), bash("kill -TERM 1; sleep 600")]);
    contained(&["bootstrap", "go", BYPASS]).expect(130);
    assert_eq!(world.mock.last().results()[2].trim(), "none");
    contained(&["load-session", "missing"]).expect(3);
}
