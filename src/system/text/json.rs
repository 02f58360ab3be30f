//! Bounds the memory that foreign JSON can take. A value of two bytes, such as `0,`, takes 72 once it is parsed.

use serde::Deserialize;
use serde::de::Error;

/// How many values one message may hold.
const MAX_VALUES: usize = 1_000_000;
/// A file may hold one further value for so many of its bytes. Real sessions have one for every 30 or more.
const FILE_BYTES_PER_VALUE: usize = 10;

/// Parses one message or line from another program.
pub fn parse_json<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    ensure_at_most(MAX_VALUES, json.as_bytes())?;
    serde_json::from_str(json)
}

/// Refuses a file of JSON or JSON lines that holds far more values than any session of its size.
pub(crate) fn check_json_file(json: &[u8]) -> serde_json::Result<()> {
    ensure_at_most(MAX_VALUES + json.len() / FILE_BYTES_PER_VALUE, json)
}

fn ensure_at_most(limit: usize, json: &[u8]) -> serde_json::Result<()> {
    if json.len() > limit && count_values(json) > limit {
        return Err(serde_json::Error::custom(format!("it holds more than {limit} JSON values")));
    }
    Ok(())
}

/// Every value but the outermost follows a comma or an opening bracket.
fn count_values(json: &[u8]) -> usize {
    let mut count = 0;
    let mut at = 0;
    while let Some(byte) = json.get(at) {
        at += 1;
        match byte {
            b',' | b'[' | b'{' => count += 1,
            b'"' => at = end_of_string(json, at),
            _ => {}
        }
    }
    count
}

/// A string that is left open ends with its line, so that a torn line hides nothing in the next.
fn end_of_string(json: &[u8], mut at: usize) -> usize {
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest)) {
        at += found + 1;
        if json[at - 1] != b'\\' {
            return at;
        }
        at += usize::from(json.get(at) != Some(&b'\n'));
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    #[test]
    fn only_what_stands_outside_strings_counts() {
        for (json, count) in
            [(r#"[1,{"a,[":"\",{\\"},[]]"#, 5), ("\"torn,\n[0,0]", 2), ("\"torn\\\n[0]", 1), ("\"\\", 0)]
        {
            assert_eq!(count_values(json.as_bytes()), count, "{json}");
        }
    }

    #[test]
    fn the_limit_is_on_values_and_not_on_bytes() {
        let zeros = |count: usize| format!("[{}0]", "0,".repeat(count - 1));
        assert!(parse_json::<IgnoredAny>(&zeros(MAX_VALUES)).is_ok());
        assert!(parse_json::<IgnoredAny>(&zeros(MAX_VALUES + 1)).is_err());
        assert!(parse_json::<IgnoredAny>(&format!("\"{}\"", zeros(2 * MAX_VALUES))).is_ok());
        assert!(check_json_file(zeros(MAX_VALUES + 1).as_bytes()).is_ok());
        assert!(check_json_file(zeros(2 * MAX_VALUES).as_bytes()).is_err());
    }
}
