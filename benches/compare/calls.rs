//! What the store adds to calls: in a long session, and in many subagents at once.

use std::fs::File;
use std::process::Child;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::peers;
use crate::support::minio::{self, Minio};
use crate::support::mock::{Step, bash, say};
use crate::support::{BYPASS, World, files_below, finish};
use crate::table::{Figure, Target, ms, row};

/// A call's cost is the mean of this many calls around the one that is named. They span several compactions and merges.
const SPAN: usize = 500;
const EARLY: usize = 500;
const LATE: usize = 5000;

/// What a process has used so far.
#[derive(Clone, Copy)]
struct Used {
    /// Without its children, which do the same for every call.
    cpu_millis: f64,
    written_kilobytes: f64,
}

impl Used {
    fn by(process: u32) -> Self {
        let read = |name: &str| std::fs::read_to_string(format!("/proc/{process}/{name}")).unwrap();
        let (stat, io) = (read("stat"), read("io"));
        let ticks: f64 = stat.split(' ').skip(13).take(2).map(|field| field.parse::<f64>().unwrap()).sum();
        let written = io.lines().find_map(|line| line.strip_prefix("write_bytes: ")).unwrap();
        Self {
            cpu_millis: ticks * 1000.0 / rustix::param::clock_ticks_per_second() as f64,
            written_kilobytes: written.parse::<f64>().unwrap() / 1000.0,
        }
    }
}

fn expect_no_warning(printed: &str) {
    assert_eq!(printed.lines().find(|line| line.starts_with("warning")), None);
}

pub(crate) fn in_a_long_session() {
    compare("A call's", [peers::world(), peers::world()], "--push=never");
    let server = Minio::start();
    let world = || minio::connected(peers::world(), &server.address).with("QPORT_REMOTE_FILES", "true");
    compare("… with `--push call` to MinIO, a call's", [world(), world()], "--push=call");
    many_subagents();
}

/// One turn, in which each call rewrites one of 50 files.
struct LongTurn {
    process: Child,
    /// One before each call.
    readings: Arc<Mutex<Vec<Used>>>,
}

impl LongTurn {
    fn start(world: &World, calls: usize, push: &str) -> Self {
        let id = Arc::new(AtomicU32::new(0));
        let readings = Arc::new(Mutex::new(Vec::new()));
        let watched = Arc::clone(&id);
        let taken = Arc::clone(&readings);
        world.mock.forget_requests();
        world.mock.respond_with(move |request| {
            if request.asks_for_summary() {
                return say("## Goal\nFiles\n## Decisions\nNone\n## State\nGoing on\n## Open work\nMore");
            }
            let mut taken = taken.lock().unwrap();
            taken.push(Used::by(watched.load(Ordering::Relaxed)));
            match taken.len() {
                done if done > calls => say("Done"),
                done => bash(&format!("echo {done} > file{}", done % 50)),
            }
        });
        let mut command =
            world.command(&["bootstrap", "go", BYPASS, "--max-turns=100000", "--context-window=16000", push]);
        // Nobody reads a pipe meanwhile.
        let process = command.stderr(File::create(world.root.join("stderr")).unwrap()).spawn().unwrap();
        id.store(process.id(), Ordering::Relaxed);
        Self { process, readings }
    }

    /// The readings at the start and at the end of its last calls.
    fn finish(self, world: &World) -> [Used; 2] {
        finish(self.process).expect(0);
        expect_no_warning(&world.read("../stderr"));
        let readings = self.readings.lock().unwrap();
        let calls = readings.len() - 1;
        assert_eq!(world.read("file0"), format!("{calls}\n"));
        [readings[calls - SPAN], readings[calls]]
    }
}

/// The short turn runs beside the end of the long one, so that whatever else the machine does hits both alike.
fn compare(work: &str, [long_world, short_world]: [World; 2], push: &str) {
    let mut long = LongTurn::start(&long_world, LATE + SPAN / 2, push);
    while long.readings.lock().unwrap().len() < LATE - EARLY && long.process.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let early = LongTurn::start(&short_world, EARLY + SPAN / 2, push).finish(&short_world);
    let late = long.finish(&long_world);
    let report = |work: &str, unit: &str, part: fn(&Used) -> f64| {
        let per_call = |[start, end]: [Used; 2]| (part(&end) - part(&start)) / SPAN as f64;
        let figure = Figure { value: per_call(late) / per_call(early), unit: "×", target: Target::AtMost(1.3) };
        row(
            work,
            &format!("{:.1} {unit}", per_call(late)),
            &format!("at 500 calls {:.1} {unit}", per_call(early)),
            figure,
        );
    };
    report(&format!("{work} CPU time at 5,000 calls"), "ms", |used| used.cpu_millis);
    report("… its bytes written", "KB", |used| used.written_kilobytes);
}

fn many_subagents() {
    const SUBAGENTS: usize = 64;
    const CALLS: usize = 8;
    let world = peers::world();
    let before = world.tree();
    let packs = world.folder.join(".git/qport/checkpoints");
    let most_packs = Arc::new(AtomicU32::new(0));
    let counted = Arc::clone(&most_packs);
    world.mock.respond_with(move |request| {
        let is_pack = |path: &std::path::PathBuf| path.extension().is_some_and(|extension| extension == "pack");
        counted.fetch_max(files_below(&packs).into_iter().filter(is_pack).count() as u32, Ordering::Relaxed);
        match (request.text().contains("You are a subagent"), request.results().len()) {
            (true, ..CALLS) => bash("echo line >> README.md"),
            (false, 0) => {
                (0..SUBAGENTS).fold(Step::default(), |step, _| step.and_call("Task", json!({"prompt": "go"})))
            }
            _ => say("Done"),
        }
    });
    let started = Instant::now();
    let mut turn = world.limited_to_files(256, &["bootstrap", "go", BYPASS, "--max-turns=1000"]);
    expect_no_warning(&finish(turn.spawn().unwrap()).expect(0).err());
    let millis = started.elapsed().as_secs_f64() * 1000.0;
    let worked = world.read("README.md").matches("line").count() as f64;
    world.ok(&["rewind-session", "latest", "--to=0", "--yes"]);
    assert_eq!(world.tree(), before);
    row(
        "… 64 subagents with 8 calls each, under 256 descriptors, and rewound",
        &format!("{}, at most {} packs", ms(millis), most_packs.load(Ordering::Relaxed)),
        "",
        Figure { value: worked, unit: " calls work", target: Target::AtLeast((SUBAGENTS * CALLS) as f64) },
    );
}
