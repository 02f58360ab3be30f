//! Compares two versions of a text.

use std::hash::Hash;
use std::time::{Duration, Instant};

use similar::DiffOp;
use similar::algorithms::{Capture, Compact, Replace, myers};

/// The steps from `old` to `new`. After `timeout`, they are only roughly the shortest.
pub(crate) fn diff_ops<T: Eq + Hash>(old: &[T], new: &[T], timeout: Duration) -> Vec<DiffOp> {
    // The crate's shortcuts choose the algorithm at run time, and so would put all six into the binary.
    let mut steps = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) = myers::diff_deadline(&mut steps, old, 0..old.len(), new, 0..new.len(), Some(Instant::now() + timeout));
    steps.into_inner().into_inner().into_ops()
}

/// The hunks of a unified diff, with up to `context` unchanged lines around each change.
pub fn unified_diff(old: &str, new: &str, context: u16) -> String {
    let mut hunks = String::new();
    let mut add = |_: git2::DiffDelta<'_>, hunk: Option<git2::DiffHunk<'_>>, line: git2::DiffLine<'_>| {
        if hunk.is_some() {
            hunks.extend(Some(line.origin()).filter(|origin| "+- ".contains(*origin)));
            hunks += &String::from_utf8_lossy(line.content());
        }
        true
    };
    let mut options = git2::DiffOptions::new();
    options.force_text(true).context_lines(context.into());
    let patch = git2::Patch::from_buffers(old.as_bytes(), None, new.as_bytes(), None, Some(&mut options));
    match patch.and_then(|mut patch| patch.print(&mut add)) {
        Ok(()) => hunks,
        Err(error) => format!("The versions cannot be compared: {}\n", error.message()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_has_only_its_hunks() {
        assert_eq!(unified_diff("1\n2\n3\n4\n", "1\n2\n3\n5\n", 1), "@@ -3,2 +3,2 @@\n 3\n-4\n+5\n");
        assert_eq!(unified_diff("", "\0", 3), "@@ -0,0 +1 @@\n+\0\n\\ No newline at end of file\n");
        assert_eq!(unified_diff("same\n", "same\n", 3), "");
    }
}
