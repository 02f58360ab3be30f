//! Makes chosen changes to the disk, or requests to a remote, fail, on the thread of one test.

use std::cell::Cell;
use std::io;
use std::ops::Range;

thread_local! {
    static FAILING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static TAKEN: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn step() -> io::Result<()> {
    let (first, end) = FAILING.get();
    let this = TAKEN.replace(TAKEN.get() + 1);
    if (first..end).contains(&this) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
}

/// Runs `work` with these of its steps failing, and tells whether it came as far as the first.
pub(crate) fn failing<T>(steps: Range<usize>, work: impl FnOnce() -> T) -> (T, bool) {
    FAILING.set((steps.start, steps.end));
    TAKEN.set(0);
    let output = work();
    FAILING.set((0, 0));
    (output, TAKEN.get() > steps.start)
}

/// Tries each step twice, and returns how many there are. One step that fails is a hiccup;
/// every step from there on is a full disk or a crash.
pub(crate) fn each_step(mut is_reached: impl FnMut(Range<usize>) -> bool) -> usize {
    (0..).take_while(|&step| is_reached(step..step + 1) && is_reached(step..usize::MAX)).count()
}
