//! Seeded mixes of all that happens to a work tree, with rewinds in between.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use qport::changes::Rewind;
use qport::{Config, Error, PermissionMode, QueryEnginePort, SessionId};
use serde_json::json;

use crate::support::mock::{bash, call};
use crate::support::{World, strings_in};

const NAMES: [&str; 6] = ["a", "b", "d", "d/x", "d/y", "local"];
const COLLEAGUES: usize = 3;
/// Starts each line that someone other than the session writes.
const FOREIGN: &str = "foreign-";

type Tree = BTreeMap<PathBuf, (u32, String)>;

#[derive(Debug, Clone)]
enum Edit {
    Append(&'static str),
    Prepend(&'static str),
    Remove(&'static str),
    Rename(&'static str, &'static str),
    RenameAndAppend(&'static str, &'static str),
    MakeFolder(&'static str),
    MakeLink(&'static str),
    Chmod(&'static str, u32),
    Ignore(&'static str),
}

#[derive(Debug, Clone)]
enum Action {
    Commands(Vec<Edit>),
    WriteTool(&'static str),
    User(Edit),
    /// The second session's turn runs inside a command of the first.
    Overlap {
        own: Edit,
        other: Edit,
    },
    Merge(usize),
    Crash(Edit),
    UserGit(&'static str),
    /// A command that changes the store's files, and nothing else.
    Meddle(&'static str),
    Rewind {
        turn: prop::sample::Index,
        is_kept: bool,
    },
}

fn edit() -> impl Strategy<Value = Edit> {
    let name = || prop::sample::select(&NAMES[..]);
    prop_oneof![
        4 => name().prop_map(Edit::Append),
        2 => name().prop_map(Edit::Prepend),
        2 => name().prop_map(Edit::Remove),
        2 => (name(), name()).prop_map(|(from, to)| Edit::Rename(from, to)),
        1 => (name(), name()).prop_map(|(from, to)| Edit::RenameAndAppend(from, to)),
        1 => name().prop_map(Edit::MakeFolder),
        1 => name().prop_map(Edit::MakeLink),
        1 => (name(), prop::sample::select(&[0o700, 0o750, 0o755][..])).prop_map(|(name, mode)| Edit::Chmod(name, mode)),
        2 => prop::sample::select(&["none", "local", "d", "a"][..]).prop_map(Edit::Ignore),
    ]
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum StorePlace {
    InWorkTree,
    /// Its masters are then inside it.
    OnMount,
}

fn action(place: StorePlace) -> impl Strategy<Value = Action> {
    let commit = "git add -A; git commit -qm Work";
    let git = match place {
        StorePlace::InWorkTree => ["git clean -fdxq", "git stash -aq; git stash pop -q", "git stash -aq", commit],
        StorePlace::OnMount => ["git clean -fdq", "git stash -uq; git stash pop -q", "git stash -uq", commit],
    };
    let meddling = [
        "rm -rf ../backup; cp -r .port_sessions ../backup",
        "cp -r ../backup/. .port_sessions/",
        "cp ../backup/*.json .port_sessions/",
        "for file in $(grep -rl onwards .); do rewrite s/onwards/rewritten/ $file; done",
    ];
    prop_oneof![
        6 => prop::collection::vec(edit(), 1..3).prop_map(Action::Commands),
        2 => prop::sample::select(&NAMES[..]).prop_map(Action::WriteTool),
        3 => edit().prop_map(Action::User),
        2 => (edit(), edit()).prop_map(|(own, other)| Action::Overlap { own, other }),
        1 => (0..COLLEAGUES).prop_map(Action::Merge),
        1 => edit().prop_map(Action::Crash),
        2 => prop::sample::select(git.to_vec()).prop_map(Action::UserGit),
        5 => prop::sample::select(meddling.to_vec()).prop_map(Action::Meddle),
        3 => (any::<prop::sample::Index>(), any::<bool>()).prop_map(|(turn, is_kept)| Action::Rewind { turn, is_kept }),
    ]
}

impl Edit {
    /// A command that may well fail, which then is part of the mix.
    fn command(&self, line: &str) -> String {
        match self {
            Self::Append(name) => format!("mkdir -p d; echo {line} >> {name}"),
            Self::Prepend(name) => format!("[ -L {name} ] || rewrite '1{{h;s/.*/{line}/;G;}}' {name}"),
            Self::Remove(name) => format!("rm -rf {name}"),
            Self::Rename(from, to) => format!("mv {from} {to}"),
            Self::RenameAndAppend(from, to) => format!("mv {from} {to} && echo {line} >> {to}"),
            Self::MakeFolder(name) => format!("rm -rf {name}; mkdir {name}; echo {line} > {name}/x"),
            Self::MakeLink(name) => format!("rm -rf {name}; ln -s README.md {name}"),
            Self::Chmod(name, mode) => format!("chmod {mode:o} {name}"),
            Self::Ignore(name) => format!("echo /{name} > .gitignore"),
        }
    }
}

fn foreign_lines(tree: &Tree) -> BTreeSet<&str> {
    tree.values().flat_map(|(_, content)| content.split("\\n")).filter(|line| line.starts_with(FOREIGN)).collect()
}

struct Play {
    world: World,
    config: Config,
    place: StorePlace,
    id: SessionId,
    turns: usize,
    /// The turns that can be rewound to, each with its tree while only the session has changed recorded files since.
    targets: Vec<(usize, Option<Tree>)>,
}

impl Play {
    fn new(place: StorePlace) -> Self {
        let world = World::new();
        for name in ["a", "d/x", "local"] {
            world.write(name, (0..8).map(|line| format!("{FOREIGN}{name}-{line}\n")).collect::<String>());
        }
        world.sh("git add a d; git commit -qm Files");
        for number in 0..COLLEAGUES {
            let change = format!("echo {FOREIGN}colleague-{number} >> {}", ["a", "b", "d/y"][number]);
            world.sh(&format!("git checkout -qb colleague{number}; {change}; git add -A . ':!local'; git commit -qm Hers; git checkout -q main"));
        }
        if place == StorePlace::OnMount {
            world.offer("mount");
            world.offer("umount");
            world.sh("mkdir .port_sessions; mount -t tmpfs store .port_sessions");
        }
        let mut config = world.config();
        config.permission_mode = PermissionMode::BypassPermissions;
        let id = QueryEnginePort::from_workspace(config.clone()).unwrap().flush_transcript(None).unwrap().session_id;
        assert_eq!(world.has(".port_sessions/.qport/masters"), place == StorePlace::OnMount);
        world.sh("cp -r .port_sessions ../backup");
        Self { targets: vec![(0, Some(world.tree()))], world, config, place, id, turns: 0 }
    }

    /// Every prompt is still there as it was typed, in the session's copy too.
    fn finish(self) {
        self.config.store().unwrap().list().unwrap();
        let session = self.world.session(self.id.as_str());
        assert_eq!(crate::remotes::prompts(&session), vec!["onwards"; self.turns]);
        assert_lacks!(strings_in(&session["messages"]), "rewritten");
        if self.place == StorePlace::OnMount {
            self.world.sh("umount .port_sessions");
        }
    }

    /// Runs a turn until it ends, or until `meanwhile` does. That starts once a command has paused.
    async fn turn(&mut self, meanwhile: impl AsyncFnOnce(&World, &Config)) {
        let mut engine = QueryEnginePort::from_saved_session(self.config.clone(), &self.id).unwrap();
        let once_paused = async {
            while !self.world.has("../paused") {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            meanwhile(&self.world, &self.config).await;
        };
        tokio::select! {
            turn = engine.submit_message("onwards") => drop(turn.unwrap()),
            () = once_paused => {}
        }
        self.world.sh("rm -f ../paused ../go");
        self.turns += 1;
        self.targets.push((self.turns, Some(self.world.tree())));
    }

    async fn act(&mut self, action: &Action, step: usize) {
        const PAUSE: &str = "touch ../paused; until [ -e ../go ]; do sleep 0.005; done";
        let (own_line, foreign_line) = (format!("own-{step}"), format!("{FOREIGN}{step}"));
        let had_ignore_rules = self.world.has(".gitignore");
        let mock = &self.world.mock;
        match action {
            Action::Commands(edits) => mock.script(edits.iter().map(|edit| bash(&edit.command(&own_line)))),
            Action::WriteTool(name) => {
                mock.script([
                    call("Read", json!({"file_path": name})),
                    call("Write", json!({"file_path": name, "content": own_line})),
                ]);
            }
            Action::Merge(number) => mock.script([bash(&format!("git merge --no-edit colleague{number}"))]),
            Action::Overlap { own, .. } | Action::Crash(own) => {
                mock.script([bash(&format!("{}; {PAUSE}", own.command(&own_line)))])
            }
            Action::User(edit) => self.world.sh(&format!("{{ {}; }} || :", edit.command(&foreign_line))),
            Action::UserGit(command) => self.world.sh(&format!("{{ {command}; }} || :")),
            Action::Meddle(command) => return self.world.sh(&format!("{{ {command}; }} || :")),
            Action::Rewind { turn, is_kept } => return self.rewind(turn.index(self.targets.len()), *is_kept),
        }
        if !matches!(action, Action::User(_) | Action::UserGit(_)) {
            self.turn(async |world, config| {
                // Otherwise this returns, and the turn is cut off.
                if let Action::Overlap { other, .. } = action {
                    world.mock.script([bash(&other.command(&foreign_line))]);
                    QueryEnginePort::from_workspace(config.clone()).unwrap().submit_message("also").await.unwrap();
                    world.write("../go", "");
                    std::future::pending().await
                }
            })
            .await;
        }
        if had_ignore_rules
            || self.world.has(".gitignore")
            || !matches!(action, Action::Commands(_) | Action::WriteTool(_))
        {
            self.targets.iter_mut().for_each(|(_, tree)| *tree = None);
        }
    }

    fn rewind(&mut self, target: usize, is_kept: bool) {
        let (history, before) = (self.config.history().unwrap(), self.world.tree());
        let (turn, then) = &self.targets[target];
        match history.plan_rewind(&self.id, Rewind::to(*turn)).unwrap().apply() {
            Err(Error::Conflict { .. }) if then.is_none() => return assert_eq!(self.world.tree(), before),
            applied => applied.unwrap(),
        }
        let after = self.world.tree();
        let lost: Vec<_> = foreign_lines(&before).difference(&foreign_lines(&after)).copied().collect();
        assert!(lost.is_empty(), "{lost:?} of {before:?} are not in {after:?}");
        assert_eq!(&after, then.as_ref().unwrap_or(&after));
        CHANGING_REWINDS.fetch_add(usize::from(after != before), Ordering::Relaxed);

        history.plan_rewind(&self.id, Rewind::undo()).unwrap().apply().unwrap();
        assert_eq!(self.world.tree(), before);
        if is_kept {
            history.plan_rewind(&self.id, Rewind::undo()).unwrap().apply().unwrap();
            assert_eq!(self.world.tree(), after);
            // Going forward to a dropped turn would rightly remove again what that turn had removed.
            self.targets.truncate(target + 1);
        }
    }
}

static CHANGING_REWINDS: AtomicUsize = AtomicUsize::new(0);

#[test]
#[ignore = "needs git"]
fn a_rewind_leaves_what_others_wrote_and_an_undo_gives_back_the_exact_tree() {
    play_mixes(StorePlace::InWorkTree);
}

/// `REWIND_CASES=2000` runs the long version.
pub(crate) fn play_mixes(place: StorePlace) {
    let cases = std::env::var("REWIND_CASES").map_or(100, |count| count.parse().unwrap());
    let mixes = (prop::collection::vec(action(place), 1..11), any::<prop::sample::Index>());
    let outcome = TestRunner::new(crate::histories::config(cases)).run(&mixes, |(mut actions, turn)| {
        actions.push(Action::Rewind { turn, is_kept: false });
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut play = Play::new(place);
            for (step, action) in actions.iter().enumerate() {
                play.act(action, step).await;
            }
            play.finish();
        });
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(CHANGING_REWINDS.load(Ordering::Relaxed) > cases as usize / 4, "too few rewinds changed a file");
}
