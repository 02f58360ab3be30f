//! Carries a redaction from one copy of a session to another, so that no join brings the secret back.

use serde_json::json;

use super::continuation::{Continuation, StoredMessage};
use super::export::{export, set_aside};
use super::redact::{MIN_SECRET_CHARS, redact_open, redacted};
use super::writer::Writer;
use crate::Result;
use crate::system::text::KNOWN_SECRET_PLACEHOLDER as PLACEHOLDER;

/// What becomes of the session here if the other copy has been redacted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Adoption {
    /// Anyone may have edited that copy.
    Never,
    Silent,
    /// Someone else has asked for the redaction, so nothing may be lost.
    KeepingOriginal,
}

/// Takes out of each copy what the other has had taken out.
pub(super) fn share_redactions(
    writer: &mut Writer,
    mut other: Continuation,
    adoption: Adoption,
) -> Result<Continuation> {
    let may_adopt = adoption != Adoption::Never && other.head.metadata.settings.has_redacted;
    if !may_adopt && !writer.session().head.metadata.settings.has_redacted {
        return Ok(other);
    }
    // Each round must end a difference.
    let mut last_place = None;
    loop {
        let own = writer.stored_messages(other.after..writer.session().head.metadata.message_count)?;
        let place = own.iter().zip(&other.messages).position(|(own, other)| own.message != other.message);
        let Some(place) = place.filter(|place| Some(*place) > last_place) else { return Ok(other) };
        last_place = Some(place);
        if let Some(secrets) = hidden_in(&own[place], &other.messages[place]) {
            other = redacted(other, &secrets, &mut 0)?;
        } else if let Some(secrets) = hidden_in(&other.messages[place], &own[place]).filter(|_| may_adopt) {
            adopt(writer, &secrets, adoption)?;
        } else {
            return Ok(other);
        }
    }
}

fn adopt(writer: &mut Writer, secrets: &[String], adoption: Adoption) -> Result<()> {
    if adoption == Adoption::Silent {
        return redact_open(writer, secrets).map(drop);
    }
    let folders = writer.folders.clone();
    let id = writer.id().clone();
    let original = export(&folders, &id)?;
    // The redaction reaches the originals too, so this one is set aside afterwards.
    redact_open(writer, secrets)?;
    let kept = set_aside(&folders, &id, &original)?;
    folders
        .notices
        .add(format!("{id} was redacted on the remote, and now is here too; {} has it as it was", kept.display()));
    Ok(())
}

/// The texts that `redacted` has placeholders for, if it is `plain` in all else.
fn hidden_in(redacted: &StoredMessage, plain: &StoredMessage) -> Option<Vec<String>> {
    let redacted = json!(redacted.message).to_string();
    let plain = json!(plain.message).to_string();
    let pieces: Vec<_> = redacted.split(PLACEHOLDER).collect();
    let [first, between @ .., last] = &pieces[..] else { return None };
    let mut rest = plain.strip_prefix(first)?.strip_suffix(last)?;
    let mut hidden = Vec::new();
    for piece in between {
        let (secret, after) = rest.split_once(piece)?;
        hidden.push(secret);
        rest = after;
    }
    hidden.push(rest);
    hidden.retain(|secret| *secret != PLACEHOLDER);
    // A difference that reaches beyond one string of JSON does not parse.
    let unescaped = |secret: &&str| serde_json::from_str::<String>(&format!("\"{secret}\"")).ok();
    let secrets: Vec<_> = hidden.iter().map(unescaped).collect::<Option<_>>()?;
    secrets.iter().all(|secret| secret.chars().count() >= MIN_SECRET_CHARS).then_some(secrets)
}

/// Whether a redaction may have made the first title of the second.
pub(super) fn is_redacted_title(own: &str, other: &str) -> bool {
    let start = own.split_once(PLACEHOLDER).map(|(start, _)| start).or_else(|| own.strip_suffix('…'));
    start.is_some_and(|start| other.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::{Kind, Message};

    #[test]
    fn only_a_difference_under_placeholders_is_a_redaction() {
        let message = |text: &str| {
            StoredMessage::of(Message { at: None, ..Message::of_text(Kind::Note, text.replace('#', PLACEHOLDER)) })
        };
        for (redacted, plain, expected) in [
            ("use #.", "use \"quoted\"\nwords.", Some(vec!["\"quoted\"\nwords"])),
            ("# and #, then #", "first and #, then second", Some(vec!["first", "second"])),
            ("use #.", "drop secret.", None),
            ("use #.", "use it.", None),
            ("use this.", "use that.", None),
        ] {
            let found = hidden_in(&message(redacted), &message(plain));
            assert_eq!(found.as_ref().map(|found| found.iter().map(String::as_str).collect()), expected, "{plain}");
        }
    }
}
