//! What an editor sends, in qport's terms: a prompt, and its MCP servers.

use agent_client_protocol_schema::v1::{ContentBlock, EmbeddedResourceResource, McpServer};
use qport::Prompt;
use qport::turn::Image;
use serde_json::{Map, json};

use crate::cli::failure::Failure;

pub(super) fn prompt_of(blocks: Vec<ContentBlock>) -> Result<Prompt, Failure> {
    let mut prompt = Prompt::default();
    let mut attached = String::new();
    let mut was_text = false;
    for block in blocks {
        // An editor splits a sentence around each mention.
        let was_text = std::mem::replace(&mut was_text, matches!(block, ContentBlock::Text(_)));
        match block {
            ContentBlock::Text(content) => {
                prompt.text += &format!("{}{}", if was_text { "\n" } else { "" }, content.text)
            }
            ContentBlock::Image(image) => prompt.images.push(Image::from_base64("in the prompt", &image.data)?),
            ContentBlock::ResourceLink(link) => add_word(&mut prompt.text, &mention_of(&link.uri)),
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(resource) => {
                    add_word(&mut prompt.text, &resource.uri);
                    attached += &format!("\n\n{}:\n{}", resource.uri, fenced(&resource.text));
                }
                EmbeddedResourceResource::BlobResourceContents(resource) => {
                    prompt.images.push(Image::from_base64(&resource.uri, &resource.blob)?)
                }
                _ => return Err(Failure::usage("the prompt has a resource that is neither text nor an image")),
            },
            _ => return Err(Failure::usage("a prompt can hold text, images and files, but no audio")),
        }
    }
    prompt.text += &attached;
    Ok(prompt)
}

fn add_word(text: &mut String, word: &str) {
    let gap = if text.is_empty() || text.ends_with(char::is_whitespace) { "" } else { " " };
    *text += &format!("{gap}{word} ");
}

/// A file is mentioned as a user would, so that reading it passes the rules. Any other link stays a link.
fn mention_of(uri: &str) -> String {
    let url = reqwest::Url::parse(uri).ok().filter(|url| url.scheme() == "file");
    let path = url.as_ref().and_then(|url| url.to_file_path().ok()).map(|path| path.display().to_string());
    let place = url.as_ref().and_then(|url| url.fragment()).map(|lines| format!(" ({lines})")).unwrap_or_default();
    path.filter(|path| !path.contains(['"', '\n'])).map_or_else(|| uri.to_owned(), |path| format!("@\"{path}\"{place}"))
}

/// Within a fence, an `@` in the file mentions nothing.
pub(super) fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// The servers in the format of `.mcp.json`. `None` if there are none.
pub(super) fn servers_json(servers: Vec<McpServer>) -> Result<Option<String>, Failure> {
    let mut named = Map::new();
    for server in servers {
        let (name, settings) = match server {
            McpServer::Stdio(server) => {
                let env: Map<_, _> =
                    server.env.into_iter().map(|variable| (variable.name, variable.value.into())).collect();
                (server.name, json!({"command": server.command, "args": server.args, "env": env}))
            }
            McpServer::Http(server) => {
                let headers: Map<_, _> =
                    server.headers.into_iter().map(|header| (header.name, header.value.into())).collect();
                (server.name, json!({"type": "http", "url": server.url, "headers": headers}))
            }
            _ => return Err(Failure::usage("an MCP server must use stdio or http")),
        };
        named.insert(name, settings);
    }
    Ok((!named.is_empty()).then(|| json!({"mcpServers": named}).to_string()))
}
