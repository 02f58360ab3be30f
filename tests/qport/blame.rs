//! From lines and commits to the turns behind them.

use std::collections::{BTreeSet, HashMap};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::remotes::Team;
use crate::support::mock::{bash, say};
use crate::support::{BYPASS, World, finish};

const PARSER: &str = "fn parse_header(input: &str) -> Header {\n    let fields = split_into_fields(input);\n    \
    Header::from_fields(fields)\n}\n";

/// Runs a turn that gives a file this text.
fn write_in(world: &World, id: &str, prompt: &str, name: &str, text: &str) {
    world.write("../next", text);
    world.mock.script([bash(&format!("cat ../next > {name}")), say("Done.")]);
    world.ok(&["send", "--session", id, prompt, BYPASS]);
}

fn git_output(world: &World, args: &[&str]) -> String {
    finish(world.program("git").args(args).spawn().unwrap()).expect(0).out()
}

fn turns(world: &World, name: &str) -> Value {
    world.json(&["blame", name]).as_array().unwrap().iter().map(|line| line["turn"].clone()).collect()
}

fn sessions_in(world: &World, revision: &str) -> BTreeSet<String> {
    let listed = world.json(&["list-sessions", "--commit", revision]);
    listed.as_array().unwrap().iter().map(|session| session["session_id"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn lines_are_grouped_by_turn_and_explained() {
    let world = World::new();
    let own: String = (1..=50).map(|number| format!("const OWN_NUMBER_{number}: u8 = 0;\n")).collect();
    world.write("a.rs", &own);
    let edit = json!({"file_path": "a.rs", "old_string": "const OWN_NUMBER_9:", "new_string": format!("{PARSER}const OWN_NUMBER_9:")});
    world.mock.script([say("Headers need a parser.").and_call("Edit", edit), say("It \x1b[2Jparses now.")]);
    let id = world.bootstrap(&["Parse headers\nof any length", BYPASS]);

    let shown = world.ok(&["blame", "a.rs"]).out();
    assert_has!(
        shown,
        format!("no session: lines 1-8\n{id} turn 1  Parse headers of any length\n    9  fn parse_header")
    );
    assert_eq!(shown.lines().count(), 7);
    let why = world.ok(&["blame", "a.rs", "-L", "8,+2", "--why"]).out();
    assert_has!(
        why,
        "    8  const OWN_NUMBER_8",
        "> Parse headers\n> of any length",
        "Headers need a parser.",
        "parses now."
    );
    assert_lacks!(why, "split_into_fields", "\x1b");
    assert_eq!(world.json(&["blame", "a.rs", "-L10", "-L", "53,", "--why"])["lines"].as_array().unwrap().len(), 3);
    for range in ["0", "9,8", "55", "x", "9,+0"] {
        world.run(&["blame", "a.rs", "-L", range]).expect(2);
    }

    let trace = world.ok(&["blame", "a.rs", "--format", "agent-trace"]).json();
    let conversation = &trace["files"][0]["conversations"][0];
    assert_eq!(conversation["ranges"], json!([{"start_line": 9, "end_line": 12}]));
    assert_eq!((&conversation["contributor"]["type"], &trace["vcs"]), (&json!("ai"), &Value::Null));
    world.commit("Parse");
    let trace = world.ok(&["blame", "a.rs", "--format", "agent-trace"]).json();
    assert_eq!(trace["vcs"]["revision"], git_output(&world, &["rev-parse", "HEAD"]).trim());
}

#[test]
fn a_line_keeps_its_turn_through_a_rename_a_move_and_new_indentation() {
    let world = World::new();
    let id = world.bootstrap(&["start"]);
    write_in(&world, &id, "write", "a.rs", PARSER);
    world.sh("mv a.rs b.rs");
    assert_eq!(turns(&world, "b.rs"), json!([2, 2, 2, 2]));
    world.write("../c.rs", format!("mod inner_parsers {{\n{}", PARSER.replace("\n", "\r\n\t").trim_end()));
    world.mock.script([bash("cat ../c.rs > c.rs; rm b.rs")]);
    world.ok(&["send", "move", BYPASS]);
    assert_eq!(turns(&world, "c.rs"), json!([3, 2, 2, 2, 2]));
    world.write("d.rs", "fn something_of_my_own() {\n}\n");
    assert_eq!(turns(&world, "d.rs"), json!([null, null]));
}

#[test]
fn what_a_session_copies_or_restores_stays_its_authors() {
    for command in [
        "cp a.rs a.bak",
        "cp a.rs a.bak; echo more >> a.bak",
        "head -3 a.rs > part.rs",
        "git restore a.rs",
        "git checkout HEAD -- a.rs",
        "git show HEAD:a.rs > a.rs",
    ] {
        let world = World::new();
        world.write("a.rs", PARSER);
        world.commit("By hand");
        if command.starts_with("git") {
            world.write("a.rs", "");
        }
        world.mock.script([bash(command), say("Done."), bash("rm -f a.bak part.rs")]);
        world.bootstrap(&["go", BYPASS]);
        assert_eq!(turns(&world, "a.rs"), json!([null, null, null, null]), "{command}");
        world.ok(&["send", "tidy up", BYPASS]);
        assert_eq!((turns(&world, "a.rs"), sessions_in(&world, "HEAD")), (json!([null, null, null, null]), [].into()));
    }
}

#[test]
fn a_person_who_types_what_a_session_has_typed_elsewhere_or_in_vain_is_its_author() {
    const DERIVE: &str = "#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]\n";
    let world = World::new();
    let id = world.bootstrap(&["start"]);
    write_in(&world, &id, "write", "a.rs", &format!("{DERIVE}{PARSER}"));
    world.commit("By the session");
    world.write("copy.rs", PARSER);
    world.commit("By hand");
    assert_eq!((turns(&world, "copy.rs"), sessions_in(&world, "HEAD")), (json!([null, null, null, null]), [].into()));
    world.sh("rm a.rs");
    world.write("b.rs", format!("{DERIVE}struct OfMyOwn;\n"));
    assert_eq!(turns(&world, "b.rs"), json!([null, null]));

    write_in(&world, &id, "in vain", "c.rs", "let first_attempt = one_that_fails();\nlet second = another_one();\n");
    world.ok(&["rewind-session", &id, "--to=2", "--yes"]);
    world.write("c.rs", "let first_attempt = one_that_fails();\n");
    assert_eq!(turns(&world, "c.rs"), json!([null]));
}

#[test]
fn a_commit_and_its_sessions_find_each_other_but_not_by_trivial_lines() {
    let world = World::new();
    let [first, second] = ["one", "two"].map(|prompt| world.bootstrap(&[prompt]));
    world.git("checkout -q -b topic");
    write_in(&world, &first, "parser", "a.rs", PARSER);
    world.commit("Parse headers");
    write_in(&world, &second, "writer", "b.rs", "fn write_header(header: &Header) -> String {\n}\n");
    world.commit("Write headers");
    assert_eq!(sessions_in(&world, "HEAD"), [second.clone()].into());
    assert_eq!(sessions_in(&world, "main..topic"), [first.clone(), second.clone()].into());

    world.git("checkout -q main");
    world.write("a.rs", "fn by_another_hand() {\n}\n");
    world.commit("By hand");
    assert_eq!(sessions_in(&world, "HEAD"), [].into());
    world.git("cherry-pick topic");
    world.git("branch -q -D topic");
    assert_eq!(sessions_in(&world, "HEAD"), [second.clone()].into());
    assert_has!(world.ok(&["show-session", &second]).out(), "Write headers (turn 2)");
    assert_eq!(world.json(&["show-session", &first])["commits"], json!([]));
    assert_has!(world.run(&["list-sessions", "--commit", "none"]).expect(2).err(), "name a commit or a range");
}

#[test]
fn a_teammates_session_is_found_after_a_squash_on_the_server() {
    let team = Team::on_folder();
    let author = team.machine();
    let id = author.bootstrap(&["start"]);
    write_in(&author, &id, "Parse headers", "a.rs", PARSER);
    team.origin.write("parser.rs", format!("// Reviewed and renamed.\n{PARSER}"));
    team.origin.commit("Squashed");

    let reader = team.machine();
    assert_eq!(turns(&reader, "parser.rs"), json!([null, 2, 2, 2, 2]));
    assert_eq!(sessions_in(&team.machine(), "HEAD"), [id.clone()].into());
    write_in(&author, &id, "More", "b.rs", "fn write_header(header: &Header) -> String {\n");
    reader.write("b.rs", author.read("b.rs"));
    assert_eq!(turns(&reader, "b.rs"), json!([3]));
    reader.ok(&["delete-session", &id, "--purge"]);
    assert_eq!(turns(&reader, "b.rs"), json!([null]));
    reader.ok(&["pull-session", &id]);
    assert_eq!(turns(&reader, "b.rs"), json!([3]));
    let cut_off = reader.with("QPORT_REMOTE", "file:///no/such/folder");
    assert_has!(cut_off.ok(&["blame", "b.rs"]).err(), "may be missing");
}

/// A project in which each distinctive line names who wrote it: a session's number and turn, or `person`.
struct Project {
    world: World,
    random: StdRng,
    sessions: [(String, usize); 2],
    files: Vec<String>,
    serial: usize,
    /// Who removed each line.
    removers: HashMap<String, String>,
}

impl Project {
    fn new(seed: u64) -> Self {
        let world = World::new();
        let sessions = [0, 1].map(|_| (world.bootstrap(&["start"]), 1));
        let files = ["a.rs", "b.rs", "c.rs"].map(str::to_owned).into();
        let mut project =
            Self { world, random: StdRng::seed_from_u64(seed), sessions, files, serial: 0, removers: HashMap::new() };
        for name in project.files.clone() {
            let lines: Vec<_> = (0..4).flat_map(|_| project.block("person")).collect();
            project.world.write(&name, lines.join("\n") + "\n");
        }
        project.world.commit("Start");
        project.world.git("checkout -q -b topic");
        project
    }

    fn block(&mut self, author: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for _ in 0..self.random.random_range(1..5) {
            self.serial += 1;
            lines.push(format!("    let value_{} = compute_from(input); // by {author}", self.serial));
        }
        lines.extend(["}", ""].map(str::to_owned).into_iter().take(self.random.random_range(0..3)));
        lines
    }

    fn edited(&mut self, author: &str) -> (String, String) {
        let name = self.files[self.random.random_range(0..self.files.len())].clone();
        let mut lines: Vec<_> = self.world.read(&name).lines().map(str::to_owned).collect();
        for changes_left in (0..self.random.random_range(1..4)).rev() {
            let start = self.random.random_range(0..=lines.len());
            let end = lines.len().min(start + self.random.random_range(0..4));
            let taken: Vec<_> = lines.drain(start..end).collect();
            // The last change adds lines, or the text would not show who has been here.
            if changes_left > 0 && self.random.random_bool(0.5) {
                let place = self.random.random_range(0..=lines.len());
                lines.splice(place..place, taken);
            } else {
                self.removers.extend(taken.into_iter().map(|line| (line, author.to_owned())));
                lines.splice(start..start, self.block(author));
            }
        }
        (name, lines.join("\n") + "\n")
    }

    fn step(&mut self) {
        match self.random.random_range(0..16) {
            0..6 => {
                let session = self.random.random_range(0..2);
                self.sessions[session].1 += 1;
                let (id, turn) = self.sessions[session].clone();
                let (name, text) = self.edited(&format!("{id} {turn}"));
                write_in(&self.world, &id, "edit", &name, &text);
            }
            6..9 => {
                let (name, text) = self.edited("person");
                self.world.write(&name, text);
            }
            9 | 10 => self.world.commit("Work"),
            11 => {
                self.world.sh("git add -A; git diff --quiet main HEAD || git commit -q --amend --allow-empty --no-edit")
            }
            12 => {
                self.serial += 1;
                let place = self.random.random_range(0..self.files.len());
                let old = std::mem::replace(&mut self.files[place], format!("file_{}.rs", self.serial));
                self.world.sh(&format!("mv {old} {}", self.files[place]));
            }
            13 => {
                self.world.commit("Before a rebase");
                self.world.git("checkout -q main");
                let name = git_output(&self.world, &["ls-files", ":(glob)*.rs"]).lines().next().unwrap().to_owned();
                let text = format!("{}\n{}", self.block("person").join("\n"), self.world.read(&name));
                self.world.write(&name, text);
                self.world.commit("Upstream");
                self.world.sh("git checkout -q topic; git rebase -q -X theirs main || git rebase --abort");
            }
            _ => {
                self.world.commit("Before a squash");
                self.world
                    .sh("git reset -q --soft main; git commit -q --allow-empty -m Squashed; git branch -q -f main");
            }
        }
    }
}

fn author_of(line: &str) -> Option<&str> {
    line.split_once("// by ").map(|(_, author)| author)
}

#[test]
#[expect(clippy::print_stdout, reason = "the manual has these figures")]
fn no_line_and_no_commit_is_given_to_the_wrong_author_however_history_is_rewritten() {
    let (mut kept, mut written, mut linked, mut linkable) = (0, 0, 0, 0);
    let seeds = std::env::var("QPORT_TEST_SEEDS").map_or(6, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut project = Project::new(seed);
        for _ in 0..40 {
            project.step();
        }
        let Project { world, files, removers, .. } = project;
        world.commit("End");
        for line in files.iter().flat_map(|name| world.json(&["blame", name]).as_array().unwrap().clone()) {
            let Some(author) = author_of(line["text"].as_str().unwrap()) else { continue };
            let found = line["session_id"].as_str().map(|id| format!("{id} {}", line["turn"]));
            assert!(found.as_ref().is_none_or(|found| found == author), "seed {seed}: {line}");
            kept += usize::from(found.is_some());
            written += usize::from(author != "person");
        }
        for commit in git_output(&world, &["rev-list", "HEAD"]).lines() {
            let patch = git_output(&world, &["show", "--no-renames", "--format=", commit]);
            let [added, removed] = ["+", "-"]
                .map(|sign| patch.lines().filter_map(|line| line.strip_prefix(sign)).collect::<BTreeSet<_>>());
            let session = |author: &str| author.split_once(' ').map(|(id, _)| id.to_owned());
            let adders: BTreeSet<_> = added.difference(&removed).filter_map(|line| session(author_of(line)?)).collect();
            let erasers: BTreeSet<_> =
                removed.difference(&added).filter_map(|line| session(removers.get(*line)?)).collect();
            let found = sessions_in(&world, commit);
            assert!(found.is_subset(&(&adders | &erasers)), "seed {seed}: {found:?} in\n{patch}");
            linked += adders.intersection(&found).count();
            linkable += adders.len();
        }
    }
    println!("{kept} of {written} lines, {linked} of {linkable} links");
    assert!(written > 100 && kept * 100 >= written * 95 && linked * 100 >= linkable * 95);
}
