//! The rules by which the Messages API refuses a request, written apart from the code under test.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A request with every content as blocks, and with the `system` messages that Claude Code adds
/// joined to the user's message before them.
pub(crate) fn in_blocks(mut body: Value) -> Value {
    let mut messages: Vec<Value> = Vec::new();
    for mut message in items(&body["messages"]).iter().cloned() {
        if message["content"].is_string() {
            message["content"] = serde_json::json!([{"type": "text", "text": message["content"]}]);
        }
        match messages.last_mut().filter(|_| message["role"] == "system") {
            Some(last) => {
                let texts = items(&message["content"]).iter().filter(|block| block["type"] == "text");
                last["content"].as_array_mut().unwrap().extend(texts.cloned());
            }
            None => messages.push(message),
        }
    }
    body["messages"] = messages.into();
    body
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}

fn unmarked(block: &Value) -> String {
    let mut block = block.clone();
    block.as_object_mut().unwrap().remove("cache_control");
    block.sort_all_objects();
    block.to_string()
}

/// A request as the cache sees it: the tools, the system prompt, then each block with its role.
pub(crate) fn parts(body: &Value) -> Vec<String> {
    let fixed = items(&body["tools"]).iter().chain(items(&body["system"])).map(unmarked);
    let of_message = |message: &Value| -> Vec<_> {
        items(&message["content"]).iter().map(|block| format!("{}{}", message["role"], unmarked(block))).collect()
    };
    fixed.chain(items(&body["messages"]).iter().flat_map(of_message)).collect()
}

/// Four bytes make a token.
pub(crate) fn tokens(parts: &[String]) -> u64 {
    parts.iter().map(String::len).sum::<usize>() as u64 / 4
}

/// The state of a hash over all that precedes each message, and over the whole request.
pub(crate) fn prefixes(body: &Value) -> Vec<DefaultHasher> {
    let mut hasher = DefaultHasher::new();
    items(&body["tools"]).iter().chain(items(&body["system"])).for_each(|part| unmarked(part).hash(&mut hasher));
    let mut states = vec![hasher.clone()];
    for message in items(&body["messages"]) {
        for block in items(&message["content"]).iter().filter(|block| !is_thinking(block)) {
            (message["role"].as_str(), unmarked(block)).hash(&mut hasher);
        }
        states.push(hasher.clone());
    }
    states
}

pub(crate) fn sign(prefix: &DefaultHasher, thinking: &str) -> String {
    let mut hasher = prefix.clone();
    thinking.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.to_owned()) }
}

fn is_identifier(value: &Value) -> bool {
    value
        .as_str()
        .is_some_and(|text| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)))
}

fn check_content(block: &Value) -> Result<(), String> {
    match block["type"].as_str().unwrap_or_default() {
        "text" => {
            require(block["text"].as_str().is_some_and(|text| !text.trim().is_empty()), "text blocks must not be blank")
        }
        "image" => {
            require(block["source"]["data"].as_str().is_some_and(|data| data.len() <= 5 << 20), "image exceeds 5 MB")
        }
        "document" => require(
            block["source"]["media_type"] == "application/pdf" && block.get("pages").is_none(),
            "a document must be a plain PDF",
        ),
        other => Err(format!("unexpected block type {other:?}")),
    }
}

/// Why the API would answer 400, the window aside.
pub(crate) fn check(body: &Value) -> Result<(), String> {
    let messages = items(&body["messages"]);
    // Vertex and InvokeModel have the model in the path, and the version in its place.
    let has_model = body["model"].is_string() != body["anthropic_version"].is_string();
    require(has_model && body["max_tokens"].as_u64() > Some(0), "model and max_tokens are required")?;
    require(["temperature", "top_p", "top_k"].iter().all(|key| body.get(key).is_none()), "sampling is not supported")?;
    require(body.to_string().matches(r#""cache_control":"#).count() <= 4, "more than 4 cache breakpoints")?;
    require(messages.first().is_some_and(|first| first["role"] == "user"), "the first message must be the user's")?;
    require(messages.last().is_some_and(|last| last["role"] == "user"), "the last message must be the user's")?;
    items(&body["system"]).iter().try_for_each(check_content)?;

    let (mut awaited, mut ids) = (HashSet::new(), HashSet::new());
    for (message, prefix) in messages.iter().zip(prefixes(body)) {
        let is_user = message["role"] == "user";
        require(is_user || (message["role"] == "assistant" && awaited.is_empty()), "a call has no result")?;
        require(!items(&message["content"]).is_empty(), "messages must have content")?;
        let mut has_other_content = false;
        for block in items(&message["content"]) {
            match block["type"].as_str().unwrap_or_default() {
                "tool_use" if !is_user => {
                    require(
                        is_identifier(&block["id"]) && is_identifier(&block["name"]) && block["input"].is_object(),
                        "malformed call",
                    )?;
                    require(ids.insert(block["id"].to_string()), "call ids must be unique")?;
                    awaited.insert(block["id"].to_string());
                }
                "tool_result" if is_user => {
                    require(!has_other_content, "results must come first")?;
                    require(awaited.remove(&block["tool_use_id"].to_string()), "a result has no call")?;
                    require(block["is_error"] != true || block["content"] != "", "an error result must not be empty")?;
                    let content = items(&block["content"]);
                    let is_deferred = |name: &Value| {
                        items(&body["tools"]).iter().any(|tool| tool["name"] == *name && tool["defer_loading"] == true)
                    };
                    if content.iter().any(|block| block["type"] == "tool_reference") {
                        require(
                            content.iter().all(|block| is_deferred(&block["tool_name"])),
                            "a reference must stand alone, and name a deferred tool",
                        )?;
                    } else {
                        content.iter().try_for_each(check_content)?;
                    }
                }
                "thinking" if !is_user => {
                    let signature = sign(&prefix, block["thinking"].as_str().unwrap_or_default());
                    require(
                        block["signature"] == signature,
                        "this thinking block is bound to a different conversation",
                    )?;
                }
                "redacted_thinking" | "server_tool_use" | "web_search_tool_result" if !is_user => {}
                _ => {
                    has_other_content = true;
                    check_content(block)?;
                }
            }
        }
        require(!is_user || awaited.is_empty(), "a call has no result in the next message")?;
    }
    Ok(())
}

#[test]
fn the_rules_refuse_what_the_api_refuses() {
    use serde_json::json;

    let text = json!({"type": "text", "text": "hi"});
    let call = json!({"type": "tool_use", "id": "a", "name": "Read", "input": {}});
    let result = json!({"type": "tool_result", "tool_use_id": "a", "content": "x"});
    let forged = json!({"type": "thinking", "thinking": "", "signature": "x"});
    let check = |turns: &[&[&Value]]| {
        let message = |(role, content)| json!({"role": role, "content": content});
        let messages: Vec<_> = ["user", "assistant"].into_iter().cycle().zip(turns).map(message).collect();
        check(&json!({"model": "m", "max_tokens": 1, "messages": messages}))
    };
    assert_eq!(check(&[&[&text], &[&call], &[&result, &text]]), Ok(()));
    for turns in [
        &[&[&text][..], &[&call], &[&text]][..],
        &[&[&text], &[&call], &[&text, &result]],
        &[&[&text], &[&text], &[&result]],
        &[&[&text], &[&call], &[&result], &[&call], &[&result]],
        &[&[&text], &[&forged, &text], &[&text]],
        &[&[&json!({"type": "text", "text": " "})]],
        &[&[&text], &[], &[&text]],
        &[&[&text], &[&text]],
        &[],
    ] {
        assert!(check(turns).is_err(), "{turns:?}");
    }
}
