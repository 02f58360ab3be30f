//! The table of results. A row that starts with "…" supports the one above it, and the manual leaves it out.

#[derive(Debug, Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// The row only informs.
    None,
}

/// The figure that a target is about.
pub(crate) struct Figure<'a> {
    pub value: f64,
    pub unit: &'a str,
    pub target: Target,
}

pub(crate) fn header() {
    println!("| Work | qport | Beside it | Figure | Target | Result |\n|---|---|---|---|---|---|");
}

pub(crate) fn row(work: &str, own: &str, beside: &str, Figure { value, unit, target }: Figure<'_>) {
    let verdict = |is_met| if is_met { "met" } else { "**missed**" };
    let (target, result) = match target {
        Target::AtLeast(limit) => (format!("≥ {limit}"), verdict(value >= limit)),
        Target::AtMost(limit) => (format!("≤ {limit}"), verdict(value <= limit)),
        Target::None => (String::new(), ""),
    };
    let decimals = if value < 100.0 { 2 } else { 0 };
    println!("| {work} | {own} | {beside} | {value:.decimals$}{unit} | {target} | {result} |");
}

pub(crate) fn ms(millis: f64) -> String {
    format!("{millis:.*} ms", usize::from(millis < 100.0))
}

pub(crate) fn mib(mebibytes: f64) -> String {
    format!("{mebibytes:.*} MiB", usize::from(mebibytes < 100.0))
}
