//! Which tools, or which occasions, a hook is for.

/// Names separated by `|` or `,`, or a regular expression. Empty or `*` is everything.
#[derive(Debug, Clone)]
pub(crate) struct Matcher {
    pub text: String,
    form: Form,
}

#[derive(Debug, Clone)]
enum Form {
    Everything,
    Names,
    Regex(Box<fancy_regex::Regex>),
    Invalid,
}

impl Matcher {
    pub(super) fn parse(text: String) -> Self {
        let form = if ["", "*"].contains(&text.trim()) {
            Form::Everything
        } else if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) {
            Form::Names
        } else {
            fancy_regex::Regex::new(&text).map_or(Form::Invalid, |regex| Form::Regex(Box::new(regex)))
        };
        Self { text, form }
    }

    pub(super) fn is_valid(&self) -> bool {
        !matches!(self.form, Form::Invalid)
    }

    /// `None` if that cannot be told.
    pub(super) fn matches(&self, subject: &str) -> Option<bool> {
        match &self.form {
            Form::Everything => Some(true),
            Form::Names => Some(self.text.split(['|', ',']).any(|name| name.trim() == subject)),
            Form::Regex(regex) => regex.is_match(subject).ok(),
            Form::Invalid => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_whole_and_a_regular_expression_anywhere() {
        for (matcher, tool, expected) in [
            (" * ", "Bash", Some(true)),
            ("Edit, Write|Read", "Write", Some(true)),
            ("Edit", "NotebookEdit", Some(false)),
            ("Edit$", "NotebookEdit", Some(true)),
            ("^(?!Read)", "Read", Some(false)),
            ("Bash(", "Bash", None),
        ] {
            assert_eq!(Matcher::parse(matcher.to_owned()).matches(tool), expected, "{matcher}");
        }
    }
}
