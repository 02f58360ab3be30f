//! Notices when a command keeps failing in the same way, or fails for a reason that no edit can mend.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::session::Digest;
use crate::tools::NO_OUTPUT;

/// What differs between two runs of the same failure: times, addresses, process IDs and the log's name.
static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\d+\.\d+|\d+ ?m?s\b|\d\d:\d\d:\d\d|0x[0-9a-f]+|\(\d+\)|/tmp/[!-~]+|(?u)\[Full output.*")
        .expect("the pattern is fixed")
});
static ENVIRONMENT: LazyLock<Regex> = LazyLock::new(|| {
    let variable = r#"[eE]nv(ironment)? var(iable)?[ -~]{0,60}(not set|not found|missing|required|not defined)|[mM]issing[ -~]{0,20} env(ironment)? var|[A-Z][A-Z0-9_]{3,}:? (is not set|must be set|unbound variable|parameter (null or )?not set)|KeyError: '[A-Z][A-Z0-9_]{3,}'"#;
    let service = r"ECONNREFUSED|[cC]onnection refused|[cC]ould not connect to|Cannot connect to the Docker daemon";
    Regex::new(&format!("(?-u){variable}|{service}")).expect("the pattern is fixed")
});

/// Counts the failed commands of one turn.
#[derive(Debug)]
pub(in crate::engine) struct FailureTracker {
    /// 0 is no limit.
    repeat_limit: u32,
    watches_environment: bool,
    counts: HashMap<Digest, u32>,
}

impl FailureTracker {
    pub(in crate::engine) fn new(repeat_limit: u32, watches_environment: bool) -> Self {
        Self { repeat_limit, watches_environment, counts: HashMap::new() }
    }

    /// Counts a failure, and returns what to tell the model if it should stop trying.
    pub(super) fn advice(&mut self, output: &str) -> Option<String> {
        let count = self.counts.entry(Digest::of(VOLATILE.replace_all(output, "").as_bytes())).or_default();
        *count += 1;
        let cause = if self.repeat_limit > 0 && *count >= self.repeat_limit && !output.ends_with(NO_OUTPUT) {
            format!("This same failure has now come {count} times in this turn.")
        } else if self.watches_environment && ENVIRONMENT.is_match(output) {
            "This looks like a missing variable or service, which no change to the code will mend.".to_owned()
        } else {
            return None;
        };
        Some(format!("{cause} Stop trying fixes, and report your hypothesis and what you have tried to the user."))
    }
}
