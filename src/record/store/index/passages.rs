//! Cuts messages into the passages that a search ranks.

use serde::{Deserialize, Serialize};

use crate::record::store::log::searched_text;
use crate::session::context::decisions::{asks_the_user, is_refusal};
use crate::session::{Block, Kind, Message};

/// Words that lie this close together are probably about one thing.
const PASSAGE_BYTES: usize = 800;

/// Who a passage is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(super) enum Source {
    /// A title, a prompt, an answer, or a decision of the user's.
    Said,
    Call,
    /// The result of a call, or a note.
    Output,
}

#[derive(Debug)]
pub(super) struct Passage {
    pub source: Source,
    pub text: String,
    /// Where it starts in the text of its message.
    pub offset: usize,
    /// The ID of the call that it is, or is the result of.
    pub call: Option<String>,
}

pub(super) fn passages(message: &Message) -> Vec<Passage> {
    let of_text = match message.kind {
        Kind::Prompt(_) | Kind::Reply(_) | Kind::Command | Kind::Pin => Source::Said,
        Kind::ToolResult { .. } | Kind::Note => Source::Output,
        _ => return Vec::new(),
    };
    let mut passages = Vec::new();
    let mut offset = 0;
    for block in &message.content {
        let Some(text) = searched_text(block) else { continue };
        let (source, call) = match block {
            Block::ToolUse(call) => (Source::Call, Some(&call.id)),
            Block::ToolResult(result) => (Source::Output, Some(&result.tool_use_id)),
            _ => (of_text, None),
        };
        for piece in pieces(&text) {
            passages.push(Passage { source, text: piece.to_owned(), offset, call: call.cloned() });
            offset += piece.len();
        }
        offset += "\n".len();
    }
    passages
}

/// Pieces that add up to the text. One ends after white space if there is any in its second half.
fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = text.floor_char_boundary(PASSAGE_BYTES);
        let space = text[..most].rfind([' ', '\n']).filter(|space| most < text.len() && *space > most / 2);
        let (piece, rest) = text.split_at(space.map_or(most, |space| space + 1));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

/// Leads from the number of a passage to its message. Passage 0 is the session's title.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Outline {
    messages: Vec<Shape>,
    /// The calls to `Recall` that await their results. A search would find its own query in them.
    open_recalls: Vec<String>,
    /// The questions and plans that await the user's decision.
    open_questions: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Shape {
    passages: usize,
    opens_turn: bool,
}

/// Where a passage is.
pub(super) struct Place {
    pub turn: usize,
    /// The number of the message, from 1.
    pub message: usize,
    /// The index of the passage among those of the message.
    pub index: usize,
}

impl Outline {
    pub(super) fn message_count(&self) -> usize {
        self.messages.len()
    }

    /// With the title.
    pub(super) fn passage_count(&self) -> usize {
        1 + self.messages.iter().map(|shape| shape.passages).sum::<usize>()
    }

    /// Takes in the next message, and returns its passages. Those that are not to be found are `None`.
    pub(super) fn add(&mut self, message: &Message) -> Vec<Option<Passage>> {
        self.open_recalls.extend(message.calls().filter(|call| call.is_recall()).map(|call| call.id.clone()));
        self.open_questions.extend(message.calls().filter(|call| asks_the_user(call)).map(|call| call.id.clone()));
        let refused: Vec<_> =
            message.results().filter(|result| is_refusal(result)).map(|result| &result.tool_use_id).collect();
        let as_found = |passage: Passage| match &passage.call {
            Some(id) if self.open_recalls.contains(id) => None,
            Some(id) if self.open_questions.contains(id) || refused.contains(&id) => {
                Some(Passage { source: Source::Said, ..passage })
            }
            _ => Some(passage),
        };
        let passages: Vec<_> = passages(message).into_iter().map(as_found).collect();
        for open in [&mut self.open_recalls, &mut self.open_questions] {
            open.retain(|id| message.results().all(|result| result.tool_use_id != *id));
        }
        self.messages.push(Shape { passages: passages.len(), opens_turn: message.is_prompt() });
        passages
    }

    /// `None` for the title.
    pub(super) fn place_of(&self, passage: usize) -> Option<Place> {
        let mut index = passage.checked_sub(1)?;
        let mut turn = 0;
        for (message, shape) in (1..).zip(&self.messages) {
            turn += usize::from(shape.opens_turn);
            if index < shape.passages {
                return Some(Place { turn, message, index });
            }
            index -= shape.passages;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_add_up_and_keep_words_whole() {
        for text in ["some words ".repeat(500), "語".repeat(2000), String::new()] {
            let pieces: Vec<_> = pieces(&text).collect();
            assert_eq!(pieces.concat(), text);
            assert!(pieces.iter().all(|piece| piece.len() <= PASSAGE_BYTES && piece.ends_with([' ', '語'])));
        }
    }
}
