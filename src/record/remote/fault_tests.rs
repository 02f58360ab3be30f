//! Fails each request to a remote in turn: before it has an effect, and after.

use std::ops::Range;
use std::path::Path;

use super::Remote;
use crate::config::Config;
use crate::record::store::{Scope, Store};
use crate::session::{Kind, Message, PromptInfo, SessionId};
use crate::system::disk::test_faults::{each_step, failing};

struct Machine {
    store: Store,
    remote: Remote,
}

impl Machine {
    fn new(folder: &Path, name: &str) -> Self {
        std::fs::create_dir(folder.join(name)).unwrap();
        let mut config = Config::new(folder.join(name));
        config.remote = Some(format!("file://{}/remote", folder.display()));
        Self { store: config.store().unwrap(), remote: config.connect_remote().unwrap().unwrap() }
    }

    fn say(&self, text: &str) {
        let mut writer =
            self.store.open_writer(&id(), false, Scope::Live).unwrap_or_else(|_| self.store.create_writer(id()));
        writer.append(Message::of_text(Kind::Prompt(PromptInfo::default()), text)).unwrap();
    }

    /// The prompts of each session, in order.
    fn histories(&self) -> Vec<String> {
        let prompts = |id| self.store.read(&id, Scope::Whole).unwrap().0.messages.iter().map(Message::text).collect();
        let mut all: Vec<_> =
            self.store.list().unwrap().into_iter().map(|session| prompts(session.session_id)).collect();
        all.sort();
        all
    }

    fn push_all(&self) {
        for session in self.store.list().unwrap().iter() {
            run(self.remote.push(&session.session_id)).unwrap();
        }
    }

    /// Pulls what the listing shows, which must be all that there is.
    fn pull_all(&self) {
        for listed in run(self.remote.list()).unwrap() {
            run(self.remote.pull(&listed.summary.session_id)).unwrap();
            let head = self.store.read(&listed.summary.session_id, Scope::Live).unwrap().0.head;
            assert_eq!(listed.summary.message_count, head.metadata.message_count);
        }
    }
}

fn id() -> SessionId {
    "sess_shared".parse().unwrap()
}

/// The store works on other threads, so the faults hit the remote alone.
fn run<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// `a` and `b` share the prompt 1. Then `scene` is played, `b` does `action` with faults, and both catch up.
fn survives<T>(scene: fn(&Machine, &Machine), action: fn(&Remote) -> crate::Result<T>, expected: &[&str]) {
    let steps = each_step(|steps: Range<usize>| {
        let folder = tempfile::tempdir().unwrap();
        let [a, b, newcomer] = ["a", "b", "c"].map(|name| Machine::new(folder.path(), name));
        a.say("1");
        a.push_all();
        b.pull_all();
        scene(&a, &b);
        let before = b.histories();
        let (_, is_reached) = failing(steps.clone(), || action(&b.remote).map(drop));
        let after = b.histories();
        assert!(before.iter().all(|old| after.iter().any(|new| new.starts_with(old))), "{steps:?}: {after:?}");

        b.push_all();
        b.push_all();
        [&a, &b, &newcomer].into_iter().for_each(Machine::pull_all);
        assert_eq!([&a, &b, &newcomer].map(Machine::histories), [expected; 3], "{steps:?}");
        is_reached
    });
    assert!(steps >= 4, "{steps}");
}

fn both_go_on(a: &Machine, b: &Machine) {
    a.say("a");
    a.push_all();
    b.say("b");
}

#[test]
fn a_push_that_fails_anywhere_is_neither_lost_nor_doubled() {
    survives(|_, b| b.say("b"), |remote| run(remote.push(&id())), &["1b"]);
}

#[test]
fn a_push_that_meets_a_rival_and_fails_anywhere_forks_once() {
    survives(both_go_on, |remote| run(remote.push(&id())), &["1a", "1b"]);
}

#[test]
fn a_pull_that_fails_anywhere_harms_nothing() {
    survives(both_go_on, |remote| run(remote.pull(&id())), &["1a", "1b"]);
    let two_pushes = |a: &Machine, _: &Machine| ["a", "b"].into_iter().for_each(|text| (a.say(text), a.push_all()).1);
    survives(two_pushes, |remote| run(remote.pull(&id())), &["1ab"]);
}

#[test]
fn a_listing_that_fails_anywhere_is_whole_the_next_time() {
    survives(|a, _| (a.say("a"), a.push_all()).1, |remote| run(remote.list()), &["1a"]);
}

#[test]
fn a_purge_that_fails_anywhere_can_be_finished_and_pushed_over() {
    let purge_twice = |remote: &Remote| {
        let first = run(remote.purge(&id()));
        // Another thread has no faults.
        std::thread::scope(|scope| scope.spawn(|| run(remote.purge(&id()))).join().unwrap()).unwrap();
        assert!(std::thread::scope(|scope| scope.spawn(|| run(remote.list()).unwrap().is_empty()).join().unwrap()));
        first
    };
    survives(|_, b| (b.say("b"), b.push_all()).1, purge_twice, &["1b"]);
}
