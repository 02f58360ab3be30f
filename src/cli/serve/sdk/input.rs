//! The lines that a client sends.

use qport::Prompt;
use qport::claude_code::wire::{Control, Response};
use qport::turn::Image;
use serde::Deserialize;
use serde_json::Value;

pub(super) enum Input {
    /// The request is parsed later, so that a bad one can be answered by its ID.
    Request {
        id: String,
        request: Value,
    },
    Answer {
        id: String,
        answer: Result<Value, String>,
    },
    /// With the line itself, to print again.
    Message {
        prompt: Result<Prompt, String>,
        line: Value,
    },
    Nothing,
}

#[derive(Deserialize)]
struct UserLine {
    message: UserMessage,
    client_composed: Option<bool>,
    #[serde(rename = "shouldQuery")]
    should_query: Option<bool>,
}

#[derive(Deserialize)]
struct UserMessage {
    content: Value,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text { text: String },
    Image { source: ImageSource },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ImageSource {
    Base64 { data: String },
}

impl Input {
    pub(super) fn of(line: Value) -> Result<Self, String> {
        Ok(match line["type"].as_str() {
            Some("user") => Self::Message {
                prompt: prompt_in(&line).map_err(|error| format!("the message cannot be used: {error}")),
                line,
            },
            Some("control_request") if let Some(id) = line["request_id"].as_str() => {
                Self::Request { id: id.to_owned(), request: line["request"].clone() }
            }
            Some("keep_alive") => Self::Nothing,
            _ => match serde_json::from_value(line).map_err(|error| format!("a line is not understood: {error}"))? {
                Control::Request { request_id: id, request } => Self::Request { id, request },
                Control::Response { response: Response::Success { request_id: id, response } } => {
                    Self::Answer { id, answer: Ok(response) }
                }
                Control::Response { response: Response::Error { request_id: id, error } } => {
                    Self::Answer { id, answer: Err(error) }
                }
                // Every request is answered at once.
                Control::Cancel { .. } => Self::Nothing,
            },
        })
    }
}

fn prompt_in(line: &Value) -> Result<Prompt, Box<dyn std::error::Error>> {
    let UserLine { message, client_composed, should_query } = UserLine::deserialize(line)?;
    if should_query == Some(false) {
        return Err("qport does not support shouldQuery".into());
    }
    let blocks = match message.content {
        Value::String(text) => vec![Block::Text { text }],
        blocks => serde_json::from_value(blocks)?,
    };
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in blocks {
        match block {
            Block::Text { text } => texts.push(text),
            Block::Image { source: ImageSource::Base64 { data } } => {
                images.push(Image::from_base64("in the message", &data)?)
            }
        }
    }
    let mut prompt = Prompt::from(texts.join("\n"));
    prompt.images = images;
    prompt.is_verbatim = client_composed == Some(true);
    Ok(prompt)
}
