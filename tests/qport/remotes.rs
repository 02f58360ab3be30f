//! Sessions that travel between machines: through a folder, a git repository and MinIO.

use std::fs;

use serde_json::{Value, json};

use crate::support::minio::{self, Minio};
use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World, files_below, finish, kinds, strings_in, wait_until};

/// A project, and the remote that its machines share.
pub(crate) struct Team {
    pub origin: World,
    pub variables: Vec<(&'static str, String)>,
    pub server: Option<Minio>,
}

impl Team {
    pub(crate) fn on_folder() -> Self {
        let origin = World::new();
        Self {
            variables: vec![("QPORT_REMOTE", format!("file://{}/the remote", origin.root.display()))],
            origin,
            server: None,
        }
    }

    pub(crate) fn on_git() -> Self {
        let origin = World::new();
        origin.git("init -q --bare ../remote.git");
        Self {
            variables: vec![("QPORT_REMOTE", format!("git+file://{}/remote.git", origin.root.display()))],
            origin,
            server: None,
        }
    }

    pub(crate) fn on_minio() -> Self {
        let server = Minio::start();
        Self { variables: minio::variables(&server.address), origin: World::new(), server: Some(server) }
    }

    /// A new machine with a clone of the project.
    pub(crate) fn machine(&self) -> World {
        let world = World::plain().with("QPORT_REMOTE_FILES", "1");
        world.git(&format!("clone -q {} .", self.origin.folder.display()));
        self.variables.iter().fold(world, |world, (name, value)| world.with(name, value))
    }

    /// A file of a session on a remote in a folder.
    pub(crate) fn file(&self, id: &str, name: &str) -> std::path::PathBuf {
        self.origin.root.join(format!("the remote/v1/sessions/{id}/{name}"))
    }
}

pub(crate) fn prompts(session: &Value) -> Vec<String> {
    let prompts = session["messages"].as_array().unwrap().iter().filter(|message| message["kind"] == "prompt");
    prompts.map(|prompt| prompt["content"][0]["text"].as_str().unwrap().to_owned()).collect()
}

pub(crate) fn runs(world: &World, id: &str, command: &str) {
    world.mock.script([bash(command)]);
    assert_lacks!(world.ok(&["send", "--session", id, BYPASS, command]).err(), "remote");
}

fn goes_there_and_back(team: Team) {
    let (a, b) = (team.machine().with("USER", "first"), team.machine().with("USER", "second"));
    a.mock.script([bash("seq 100000; echo one > notes.txt; rm README.md")]);
    let id = a.bootstrap(&["start", BYPASS]);
    a.ok(&["flush-transcript", "Travelling"]);
    assert_eq!(b.json(&["list-sessions", "--remote"])[0]["title"], "Travelling");

    assert_has!(b.ok(&["load-session", "Travelling"]).err(), "pulled", "--files");
    assert_eq!(b.session(&id)["messages"], a.session(&id)["messages"]);
    assert_has!(b.ok(&["search-sessions", "54321"]).out(), id);
    assert_has!(b.ok(&["pull-session", &id, "--files"]).out(), "write    notes.txt", "remove   README.md", "--yes");
    assert!(!b.has("notes.txt"));
    b.ok(&["pull-session", &id, "--files", "--yes"]);
    assert_eq!(b.tree(), a.tree());
    runs(&b, &id, "echo two >> notes.txt");
    assert!(b.mock.requests()[0].extends(&a.mock.last()));
    assert_has!(a.ok(&["list-sessions", "--remote"]).out(), "second@");

    assert_has!(a.ok(&["send", "back"]).err(), "files were changed elsewhere");
    assert!(a.mock.last().extends(&b.mock.last()));
    assert_eq!(prompts(&a.session(&id)), ["start", "echo two >> notes.txt", "back"]);
    assert_eq!(a.json(&["pull-session", &id, "--files", "--yes"])["files"]["written"], json!(["notes.txt"]));
    assert_eq!(a.json(&["blame", "notes.txt"])[1]["turn"], 2);
    assert_has!(b.ok(&["diff-session", &id]).out(), "+one", "+two");
    b.ok(&["rewind-session", &id, "--to=0", "--files-only", "--yes"]);
    assert_eq!(b.tree(), team.machine().tree());

    a.ok(&["delete-session", &id, "--purge", "--remote"]);
    assert_eq!(b.json(&["list-sessions", "--remote"]), json!([]));
    assert_has!(a.ok(&["send", "still here"]).err(), "has been removed there");
    team.machine().run(&["pull-session", &id]).expect(3);
    a.ok(&["push-session", "--all"]);
    let c = team.machine();
    c.ok(&["pull-session", "--all"]);
    assert_eq!(c.session(&id)["messages"], a.session(&id)["messages"]);
}

fn outlives_its_runner(team: Team) {
    let (runner, laptop) = (team.machine(), team.machine());
    runner.mock.script([
        call("Write", json!({"file_path": "new/work.txt", "content": "half done"})),
        bash("touch started; sleep 60"),
    ]);
    let mut child = runner.spawn(&["-p", "work", "--session-id=job", "--push=call", BYPASS]);
    wait_until(|| runner.has("started"));
    child.kill().unwrap();
    child.wait().unwrap();
    drop(runner);

    laptop.ok(&["pull-session", "job", "--files", "--yes"]);
    assert_eq!(laptop.read("new/work.txt"), "half done");
    assert_eq!(laptop.json(&["send", "--session=job", "go on"])["session_id"], "job");
    assert_has!(laptop.mock.last().results()[1], "Interrupted");
    laptop.ok(&["rewind-session", "job", "--to=0", "--yes"]);
    assert!(!laptop.has("new"));
}

fn keeps_all_rivals(team: Team) {
    let id = team.machine().bootstrap(&["start"]);
    let rivals: Vec<_> = (0..16).map(|_| team.machine()).collect();
    for rival in &rivals {
        rival.ok(&["pull-session", &id]);
        rival.mock.script([bash(&format!(
            "touch ready; until [ -e {}/go ]; do sleep 0.05; done",
            team.origin.root.display()
        ))]);
    }
    let start = |(number, rival): (usize, &World)| {
        rival.spawn(&["--json", "send", "--session", &id, BYPASS, &format!("turn {number:02}")])
    };
    let children: Vec<_> = rivals.iter().enumerate().map(start).collect();
    wait_until(|| rivals.iter().all(|rival| rival.has("ready")));
    team.origin.write("../go", "");
    children.into_iter().for_each(|child| drop(finish(child).expect(0)));
    // A busy machine may have run out of patience.
    rivals.iter().for_each(|rival| drop(rival.ok(&["push-session", "--all"])));

    let reader = team.machine();
    let pulled = reader.json(&["pull-session", "--all"]);
    let sessions = pulled["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|pulled| reader.session(pulled["session_id"].as_str().unwrap()));
    let mut histories: Vec<_> = sessions.map(|session| prompts(&session)).collect();
    histories.sort();
    assert_eq!(
        histories,
        (0..16).map(|number| vec!["start".to_owned(), format!("turn {number:02}")]).collect::<Vec<_>>()
    );
}

macro_rules! on_each_remote {
    ($($scene:ident),*) => {$(
        mod $scene {
            use super::Team;

            #[test]
            fn in_a_folder() {
                super::$scene(Team::on_folder());
            }

            #[test]
            fn in_git() {
                super::$scene(Team::on_git());
            }

            #[test]
            #[ignore = "needs MinIO"]
            pub(crate) fn on_minio() {
                super::$scene(Team::on_minio());
            }
        }
    )*};
}

on_each_remote!(goes_there_and_back, outlives_its_runner, keeps_all_rivals);

#[test]
fn the_second_machine_to_go_on_continues_in_a_fork() {
    for push in ["--push=turn", "--push=call"] {
        let team = Team::on_folder();
        let (a, b) = (team.machine(), team.machine());
        let id = a.bootstrap(&["start"]);
        b.ok(&["load-session", &id]);
        b.mock.script([bash("touch ready; until [ -e go ]; do sleep 0.01; done; seq 50000"), bash("echo later")]);
        let slow = b.spawn(&["--json", "send", "slow", BYPASS, push]);
        wait_until(|| b.has("ready"));
        a.ok(&["send", "quick"]);
        b.write("go", "");
        let slow = finish(slow).expect(0);
        let fork = slow.json()["session_id"].as_str().unwrap().to_owned();
        assert_has!(
            slow.err(),
            format!("{id} has gone on elsewhere too, so this machine continues as its fork {fork}")
        );
        assert_eq!(b.session(&id)["messages"], a.session(&id)["messages"]);
        assert_eq!(b.session(&fork)["metadata"]["parent"]["session_id"], id);
        assert_eq!(b.json(&["send", "next"])["session_id"], fork);
        assert_has!(a.ok(&["show-session", &fork]).out(), "slow", "next");
        assert_has!(a.ok(&["search-sessions", "31415"]).out(), fork);
    }
}

#[test]
fn looking_at_a_turn_that_runs_elsewhere_does_not_end_it() {
    let team = Team::on_folder();
    let (runner, laptop) = (team.machine(), team.machine());
    runner.mock.script([bash("touch ready; until [ -e go ]; do sleep 0.01; done"), say("finished")]);
    let running = runner.spawn(&["-p", "work", "--session-id=job", "--push=call", BYPASS]);
    wait_until(|| runner.has("ready"));
    for command in
        [&["load-session", "job"][..], &["pull-session", "job"], &["push-session", "--all"], &["pull-session", "job"]]
    {
        laptop.ok(command);
    }
    assert_has!(laptop.ok(&["rewind-session", "job", "--to=0"]).out(), "Nothing was changed");
    runner.write("go", "");
    assert_lacks!(finish(running).expect(0).err(), "fork");
    assert_eq!(laptop.json(&["send", "and?"])["session_id"], "job");
    assert_eq!(kinds(&laptop.session("job")), ["prompt", "reply", "tool_result", "reply", "prompt", "reply"]);
}

#[test]
fn a_subagent_that_is_cut_off_leaves_its_files_too() {
    let team = Team::on_folder();
    let (runner, laptop) = (team.machine(), team.machine());
    runner.mock.script([
        call("Task", json!({"prompt": "do it"})),
        bash("echo done > work.txt"),
        bash("touch started; sleep 60"),
    ]);
    let mut child = runner.spawn(&["-p", "work", "--session-id=job", "--push=call", BYPASS]);
    wait_until(|| runner.has("started"));
    child.kill().unwrap();
    child.wait().unwrap();
    laptop.ok(&["pull-session", "job", "--files", "--yes"]);
    assert_eq!(laptop.read("work.txt"), "done\n");
}

#[test]
fn files_are_merged_with_this_checkouts_own_changes_or_not_touched() {
    let team = Team::on_folder();
    let (a, b) = (team.machine(), team.machine());
    let id = a.bootstrap(&["start"]);
    runs(&a, &id, "echo '// end' >> src/lib.rs; echo new > new.txt");
    let lib = b.read("src/lib.rs");
    b.write("src/lib.rs", format!("{lib}// mine\n"));
    let before = b.tree();
    assert_has!(b.run(&["pull-session", &id, "--files", "--yes"]).expect(1).err(), "src/lib.rs", "--markers");
    assert_eq!(b.tree(), before);
    assert_eq!(b.json(&["pull-session", &id, "--files", "--markers"])["files"]["marked"], json!(["src/lib.rs"]));
    assert_has!(b.ok(&["pull-session", &id, "--files", "--markers", "--yes"]).out(), "resolve  src/lib.rs");
    assert_has!(b.read("src/lib.rs"), "<<<<<<< here\n// mine\n=======\n// end\n>>>>>>> session");

    b.write("src/lib.rs", format!("// mine\n{lib}"));
    b.ok(&["pull-session", &id, "--files", "--again", "--yes"]);
    assert_eq!((b.read("src/lib.rs"), b.read("new.txt")), (format!("// mine\n{lib}// end\n"), "new\n".to_owned()));
    runs(&a, &id, "echo newer > new.txt; printf '%s\\n' \"$(sed s/end/END/ src/lib.rs)\" > src/lib.rs");
    b.ok(&["pull-session", &id, "--files", "--yes"]);
    assert_eq!((b.read("src/lib.rs"), b.read("new.txt")), (format!("// mine\n{lib}// END\n"), "newer\n".to_owned()));
    assert_has!(b.ok(&["pull-session", &id, "--files"]).out(), "no files to bring");
}

#[test]
fn every_calls_change_arrives_and_nothing_that_happened_between_calls() {
    let team = Team::on_folder();
    team.origin.sh("seq 30 > f; echo true > run; git add .; git commit -qm more");
    let (a, b, c) = (team.machine(), team.machine(), team.machine());
    let set = |line: u32, text: &str| format!("sed {line}s/.*/{text}/ f > g; cat g > f; rm g");
    let id = a.bootstrap(&["start"]);
    runs(&a, &id, &set(1, "first"));
    a.sh(&set(10, "HAND"));
    runs(&a, &id, &(set(15, "second") + "; chmod +x run"));
    b.ok(&["pull-session", &id]);
    assert_has!(b.run(&["rewind-session", &id, "--to=1", "--yes"]).expect(2).err(), "pull its files");
    runs(&b, &id, &set(25, "third"));

    team.origin.sh(&[set(1, "first"), set(15, "second"), set(25, "third"), "chmod +x run".to_owned()].join(";"));
    for machine in [&b, &c] {
        machine.ok(&["pull-session", &id, "--files", "--yes"]);
        assert_eq!(machine.tree(), team.origin.tree());
    }
}

#[test]
fn files_travel_only_when_asked_and_can_follow_later() {
    let team = Team::on_folder();
    let (a, b) = (team.machine().with("QPORT_REMOTE_FILES", ""), team.machine());
    let id = a.bootstrap(&["start"]);
    runs(&a, &id, "seq 7654321 7654322 > private.txt");
    a.ok(&["send", "no change"]);
    assert_has!(b.ok(&["pull-session", &id, "--files", "--yes"]).err(), "remote_files");
    assert!(!b.has("private.txt") && files_below(&b.folder.join(".git/qport/checkpoints/packs-2")).is_empty());
    a.with("QPORT_REMOTE_FILES", "true").ok(&["push-session", &id]);
    b.ok(&["pull-session", &id, "--files", "--yes"]);
    assert!(b.has("private.txt"));
}

#[test]
fn what_a_push_sends_does_not_grow_with_the_session() {
    let team = Team::on_folder();
    let a = team.machine();
    let id = a.bootstrap(&["start"]);
    let size_after = |turns: std::ops::Range<u64>| {
        turns.clone().for_each(|turn| runs(&a, &id, &format!("echo {turn} > file{turn}")));
        fs::metadata(team.file(&id, &format!("{:010}", turns.end))).unwrap().len()
    };
    let (early, late) = (size_after(1..2), size_after(2..25));
    assert!(late < early + 200, "{early} bytes, and then {late}");
}

#[test]
fn a_large_session_travels_in_parts() {
    let team = Team::on_git();
    let (a, b) = (team.machine(), team.machine());
    a.mock.script([bash("seq 1500000"), say("done")]);
    let id = a.bootstrap(&["start", BYPASS]);
    a.ok(&["send", "/compact"]);
    a.ok(&["send", "after"]);
    b.ok(&["pull-session", &id]);
    assert_has!(strings_in(&b.json(&["search-sessions", "1400001"])), id);
    assert_eq!(b.session(&id)["messages"], a.session(&id)["messages"]);
    team.origin.sh("git clone -q ../remote.git ../clone 2>&1; [ -z \"$(git -C ../clone for-each-ref)\" ]");
}
