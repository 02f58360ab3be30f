//! Notices when a command keeps failing in the same way, or may lack a variable or a service.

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

    /// Counts a failure, and returns the advice for the model, if there is any.
    pub(super) fn advice(&mut self, output: &str) -> Option<String> {
        let count = self.counts.entry(Digest::of(VOLATILE.replace_all(output, "").as_bytes())).or_default();
        *count += 1;
        if self.repeat_limit > 0 && *count >= self.repeat_limit && !output.ends_with(NO_OUTPUT) {
            return Some(format!(
                "This same failure has now come {count} times in this turn. \
                 Stop trying fixes, and report your hypothesis and what you have tried to the user."
            ));
        }
        let hint = "The cause may be a variable that is not set, or a service that is not running. \
            Check that before you change code, and tell the user if only they can provide it.";
        (self.watches_environment && ENVIRONMENT.is_match(output)).then(|| hint.to_owned())
    }
}
