//! Commands that only report on the machine, in the forms that show no process's variables.

use std::sync::LazyLock;

use regex::Regex;

/// Each program, and a pattern for all of its arguments.
const REPORTS: [(&str, &str); 13] = [
    ("cal", r"[0-9 ]*"),
    ("df", r"(-[hikmPT]+)?( ?[./])?"),
    ("docker", r"(ps|images)( -a| -q)*"),
    ("free", r"(-[ghmk])?"),
    ("hostname", ""),
    ("lsof", r"(-[nPt]+ )*-t?i ?(TCP|tcp)?:[0-9]+"),
    ("netstat", r"(-[alnptu]+)?"),
    ("node", "-v|--version"),
    ("pgrep", r"(-[aflx]+ )*[^-].*"),
    ("ps", r"(aux[fw]*|ax|-A|-e|-ef|-p [0-9]+)?( --sort=-?[%a-z]+)?"),
    ("python python3", "--version"),
    ("ss", r"(-[alnptu]+)?"),
    ("uptime", ""),
];

static ANY_REPORT: LazyLock<Regex> = LazyLock::new(|| {
    let forms = REPORTS.map(|(names, arguments)| format!("(?:{}) (?:{arguments})", names.replace(' ', "|")));
    Regex::new(&format!("^(?:{})$", forms.join("|"))).expect("the pattern is fixed")
});

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    REPORTS.iter().flat_map(|(names, _)| names.split(' '))
}

pub(super) fn only_reports(program: &str, arguments: &[&str]) -> bool {
    // An option after `pgrep`'s pattern could send a signal.
    let has_late_option = program == "pgrep" && arguments.iter().skip(1).any(|word| word.starts_with('-'));
    names().any(|name| name == program)
        && !has_late_option
        && ANY_REPORT.is_match(&format!("{program} {}", arguments.join(" ")))
}
