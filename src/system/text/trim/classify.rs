//! The shapes of the lines that test runners and compilers print. All that is known of them is here.

use std::sync::LazyLock;

use regex_automata::meta::{Cache, Regex};
use regex_automata::{Anchored, Input};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// A test that passed.
    Pass,
    /// Says only that work goes on.
    Progress,
    Totals,
    Warning,
    /// Names a test that failed. What follows belongs to it.
    Heading,
    /// An error that stands by itself.
    Diagnostic,
    /// Says what went wrong.
    Message,
    LibraryFrame,
    /// Names a place in the user's code.
    Located,
    Plain,
    Blank,
}

/// Patterns for the start of a line. The first that matches wins.
#[rustfmt::skip]
const SHAPES: &[(Class, &str)] = &[
    (Class::Pass, r"test .* \.\.\. (ok|ignored.*)$|.* \.\.\. (ok|skipped.*)$|\S+(::| > ).* (PASSED|SKIPPED|XFAIL)\b|\s*(✓|✔|√|PASS |--- (PASS|SKIP):|ok \d+ )"),
    (Class::Totals, r"test result:|=* ?\d+ (passed|failed|errors?|skipped)\b|Ran \d+ tests? in|OK( \(.*\))?$|FAILED \(|\s*(Test Suites:|Tests:|Test Files|Tests  )|(#|ℹ) (tests|pass|fail) \d"),
    (Class::Totals, r"(ok  |FAIL)\t|(PASS|FAIL)$|Found \d+ errors?|\d+ (warnings?|errors?).* generated|(\[\w+\] )?(Tests run:|BUILD (SUCCESS|FAIL))|\d+ (errors?|warnings?)$|\s*\d+ (passing|failing)"),
    (Class::Totals, r"error: (could not compile|aborting due|test failed, to rerun)|warning: .* generated \d+ warning|\s+Finished |make(\[\d+\])?: \*\*\*"),
    (Class::Totals, r"\d+ (tests?|examples?|runs?)\b.*\b\d+ (failed|failures?|errors?)|(FAILURES|ERRORS)!$|There (was|were) \d+ (failure|error)|FAILURE: Build"),
    (Class::Progress, r"\s*(Compiling|Checking|Download(ing|ed)|Running|Doc-tests|Building) |running \d+ tests?$|=== (RUN|PAUSE|CONT|NAME)|\s*# Subtest|\[INFO\]|(\S+ )?[.sxFE]+ *\[ *\d+%\]$|[.sxFE]{8,}$|failures:$|=+ .* =+$"),
    (Class::Heading, r"---- .* ----$|_{3,} .* _{3,}$|(FAIL|ERROR): \S+ \(|\s*(--- FAIL:|not ok \d|✖ .*\d|FAIL  \S.* [>\[])|\s*● (\S+ .*|[^C]\S*)$|\s*\d+\) \S|.*<<< (FAILURE|ERROR)!|\S+ > .* FAILED$"),
    (Class::Diagnostic, r"(fatal )?error(\[\w+\])?:|\S+:\d+(:\d+)?:? (- )?(fatal )?error\b|\S+\(\d+,\d+\): error|\S+\.go:\d+:\d+: |\[ERROR\] \S+:\[\d+|panic: |Exception in thread|.*undefined reference to|\S+: (fatal )?error:|\S*ld: "),
    (Class::Warning, r"\s*warning(\[\w+\])?:|\S+:\d+(:\d+)?: \w*[wW]arning\b|\[WARN|npm (WARN|warn)|\s*(● Console|console\.(log|warn|info|error)$)|\S+: In (member )?function|In file included"),
    (Class::LibraryFrame, r"\s*(at |File |❯ |\d+: )?.*(/node_modules/|site-packages/|dist-packages/|/rustc/|/\.cargo/registry/|/lib/python3|<frozen |node:(internal|async_hooks)|/go[^/]*/src/(runtime|testing)/|/pkg/mod/)\S*(\x22, line |:)\d+"),
    (Class::LibraryFrame, r"\s*at (java|javax|jdk|sun|junit|org\.(junit|apache\.maven|springframework|gradle))[./]|\s*\d+: +(<?(std|core|alloc|test)::|__rust|rust_begin)|(testing|runtime)\.\S+\(|created by testing|\s+\.\.\. \d+ more$"),
    (Class::Message, r"E {2,}|>\s|\s+> +\d+ \||thread .* (panicked|has overflowed)|Traceback \(|Caused by:|assertion .*failed|\s*(left|right|[eE]xpected|actual|[rR]eceived|error|got|want)( \w+)?:|\s*([\w$]+(\.|\\|::))*\w*(Err|Error|Exception|Failure)( \[\w+\])?(:|$| at \S+$)|Failed asserting "),
    (Class::Message, r"\[ERROR\] \S|\s*(FAILED|ERROR|FATAL)\b|.*\b(Segmentation fault|core dumped|command not found|SIG(SEGV|ABRT|KILL|BUS)|[oO]ut of memory|AddressSanitizer)|Killed$"),
    (Class::Located, r#".*\w\.[a-zA-Z]{1,5}(:\d+|", line \d+|\(\d+,\d+\))"#),
];

static REGEX: LazyLock<Regex> = LazyLock::new(|| {
    let patterns: Vec<_> = SHAPES.iter().map(|(_, pattern)| *pattern).collect();
    // Over bytes, `.` and `\b` stay cheap enough for the lazy automaton.
    let syntax = regex_automata::util::syntax::Config::new().unicode(false).utf8(false);
    let config =
        Regex::config().utf8_empty(false).which_captures(regex_automata::nfa::thompson::WhichCaptures::Implicit);
    Regex::builder()
        .syntax(syntax)
        .configure(config.hybrid_cache_capacity(8 << 20))
        .build_many(&patterns)
        .expect("the patterns are fixed")
});

pub(super) struct Classifier(Cache);

impl Classifier {
    pub(super) fn new() -> Self {
        Self(REGEX.create_cache())
    }

    pub(super) fn classify(&mut self, line: &str) -> Class {
        if line.is_empty() {
            return Class::Blank;
        }
        let found = REGEX.search_half_with(&mut self.0, &Input::new(line).anchored(Anchored::Yes));
        found.map_or(Class::Plain, |found| SHAPES[found.pattern().as_usize()].0)
    }
}

/// Whether a line of totals counts a failure.
pub(super) fn tells_of_failure(totals: &str) -> bool {
    totals.contains("FAIL") || totals.contains("ERROR") || (totals.contains("fail") && !totals.contains(" 0 fail"))
}
