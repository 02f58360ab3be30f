//! Patterns in which `*` stands for any text, and nothing else is special.

/// Whether `text` is the fixed `parts` in order, with any text between them.
pub(super) fn fits_parts(parts: &[impl AsRef<str>], text: &str) -> bool {
    let [first, middle @ .., last] = parts else { return parts.first().is_some_and(|only| only.as_ref() == text) };
    let inner = text.strip_prefix(first.as_ref()).and_then(|rest| rest.strip_suffix(last.as_ref()));
    let after = |rest, part: &str| str::split_once(rest, part).map(|(_, rest)| rest);
    inner.is_some_and(|inner| middle.iter().try_fold(inner, |rest, part| after(rest, part.as_ref())).is_some())
}

pub(crate) fn fits_wildcard(pattern: &str, text: &str) -> bool {
    fits_parts(&pattern.split('*').collect::<Vec<_>>(), text)
}

/// How well a rule that forbids fits a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    No,
    /// It depends on what the shell works out when the command runs.
    Maybe,
    Yes,
}

impl Fit {
    pub(super) fn of(is_fit: bool) -> Self {
        if is_fit { Self::Yes } else { Self::No }
    }

    pub(super) fn best(fits: impl IntoIterator<Item = Self>) -> Self {
        fits.into_iter().max().unwrap_or(Self::No)
    }
}
