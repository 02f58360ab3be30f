//! Turns a command's template and its arguments into a prompt.

/// Fills `$ARGUMENTS` and `$1` to `$9`. Arguments that the template has no place for are appended.
pub(crate) fn expand(template: &str, arguments: &str) -> String {
    let words = shlex::split(arguments).unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
    let mut pieces = template.split('$');
    let (mut prompt, mut is_placed) = (pieces.next().unwrap_or_default().to_owned(), false);
    for piece in pieces {
        let digits = piece.bytes().take_while(u8::is_ascii_digit).count();
        let word = piece[..digits]
            .parse::<usize>()
            .ok()
            .filter(|_| digits == 1)
            .and_then(|position| words.get(position.checked_sub(1)?));
        let filled =
            piece.strip_prefix("ARGUMENTS").map(|rest| (arguments, rest)).or_else(|| Some((word?, &piece[1..])));
        is_placed |= filled.is_some();
        let (value, rest) = filled.unwrap_or(("$", piece));
        prompt += value;
        prompt += rest;
    }
    if is_placed || arguments.is_empty() {
        prompt.trim().to_owned()
    } else {
        format!("{}\n\n{arguments}", prompt.trim())
    }
}
