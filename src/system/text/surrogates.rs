//! Mends JSON from programs whose strings can end in half a character, which `serde_json` refuses.

/// Turns each `\ud83d` that lacks its other half into `\ufffd`, which has the same length, and counts them.
pub fn mend_surrogates(json: &mut [u8]) -> usize {
    const ESCAPE_LEN: usize = 6;
    let unit_at = |at: usize| {
        let digits = json.get(at..at + ESCAPE_LEN)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut lone = Vec::new();
    let mut resume_at = 0;
    for at in memchr::memmem::find_iter(json, b"\\u") {
        let is_escaped = || json[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        match (unit_at(at), unit_at(at + ESCAPE_LEN)) {
            _ if at < resume_at || is_escaped() => {}
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => resume_at = at + 2 * ESCAPE_LEN,
            (Some(0xD800..=0xDFFF), _) => lone.push(at),
            _ => {}
        }
    }
    for at in &lone {
        json[*at..at + ESCAPE_LEN].copy_from_slice(b"\\ufffd");
    }
    lone.len()
}
