//! Times and counts as people read them.

/// A time in the user's zone.
pub(super) fn local_time(time: jiff::Timestamp) -> String {
    jiff::tz::TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string()
}

/// `just now`, `3 hours ago`.
pub(super) fn age(time: jiff::Timestamp) -> String {
    let seconds = usize::try_from(jiff::Timestamp::now().duration_since(time).as_secs()).unwrap_or(0);
    let unit = [(86_400, "day"), (3_600, "hour"), (60, "minute")].into_iter().find(|(len, _)| seconds >= *len);
    unit.map_or_else(|| "just now".to_owned(), |(len, name)| format!("{} ago", counted(seconds / len, name)))
}

/// `1 message`, `2 messages`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
