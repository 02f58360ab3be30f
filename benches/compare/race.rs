//! Runs programs in turns, so that whatever else the machine does hits them all alike.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::support::{Ran, World};

/// One more round comes first and is not counted: it fills the caches.
pub(crate) const ROUNDS: usize = 21;
/// For work that takes seconds.
pub(crate) const FEW_ROUNDS: usize = 7;

pub(crate) struct Contender<'a> {
    world: &'a World,
    words: Vec<String>,
    input: Option<PathBuf>,
    /// What its output must hold, so that no quick failure passes for a quick run.
    proof: String,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    /// The median, from the start of the process to its exit.
    pub millis: f64,
    /// The peak resident memory of its largest process, in a run of its own.
    pub mebibytes: f64,
}

impl<'a> Contender<'a> {
    pub(crate) fn new(world: &'a World, words: &[&str], proof: &str) -> Self {
        Self { world, words: words.iter().map(ToString::to_string).collect(), input: None, proof: proof.to_owned() }
    }

    pub(crate) fn reading_from(self, input: &Path) -> Self {
        Self { input: Some(input.to_owned()), ..self }
    }

    fn run(&self, wrapper: &[&str]) -> f64 {
        let mut words = wrapper.iter().copied().chain(self.words.iter().map(String::as_str));
        let mut command = self.world.program(words.next().unwrap());
        command.args(words);
        if let Some(input) = &self.input {
            command.stdin(File::open(input).unwrap());
        }
        let started = Instant::now();
        let output = command.output().unwrap();
        let elapsed = started.elapsed();
        let out = Ran(output).expect(0).out();
        assert!(out.contains(&self.proof), "{:?} did not print {:?}, but:\n{out:.2000}", self.words, self.proof);
        elapsed.as_secs_f64() * 1000.0
    }

    /// GNU time is small, whereas a child of this process would inherit its peak.
    fn peak_memory(&self) -> f64 {
        let report = self.world.root.join("peak");
        self.run(&["time", "--format=%M", "--output", report.to_str().unwrap()]);
        std::fs::read_to_string(report).unwrap().trim().parse::<f64>().unwrap() / 1024.0
    }
}

pub(crate) fn race<const N: usize>(rounds: usize, contenders: [Contender<'_>; N]) -> [Reading; N] {
    // Samples that were just written must not reach the disk during a run.
    rustix::fs::sync();
    let laps: Vec<_> = (0..=rounds).map(|_| contenders.each_ref().map(|contender| contender.run(&[]))).collect();
    std::array::from_fn(|index| {
        let mut times: Vec<_> = laps[1..].iter().map(|lap| lap[index]).collect();
        times.sort_by(f64::total_cmp);
        Reading { millis: times[times.len() / 2], mebibytes: contenders[index].peak_memory() }
    })
}
