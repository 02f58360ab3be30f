//! A strict stand-in for the Messages API on loopback. A test fails if it had to refuse a request.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::rules::{self, items};

/// How the mock answers one request.
#[derive(Clone, Default)]
pub(crate) struct Step {
    blocks: Vec<Value>,
    stop: Option<&'static str>,
    refusal: Option<(u16, Value)>,
    headers: Vec<(&'static str, &'static str)>,
    /// What happens in place of the delta with this index.
    mishap: Option<(usize, Mishap)>,
    pause: Duration,
    /// Whether the last event lacks the empty line after it.
    is_unterminated: bool,
    /// The model that the reply names, if not the one that was asked for.
    model: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(crate) enum Mishap {
    Cut,
    Overloaded,
    /// An error with this message.
    Error(&'static str),
    /// Nothing more comes, until the client hangs up.
    Stall,
    /// Only pings come, until the client hangs up.
    Pings,
    /// Only pings come for two seconds, and then the delta.
    Held,
}

pub(crate) fn say(text: &str) -> Step {
    Step::default().and_say(text)
}

pub(crate) fn think(thinking: &str) -> Step {
    Step::default().and_block(json!({"type": "thinking", "thinking": thinking}))
}

/// A call, after the thinking that makes the rest of the session depend on its signature.
pub(crate) fn call(name: &str, input: Value) -> Step {
    think("Let me see.").and_call(name, input)
}

pub(crate) fn bash(command: &str) -> Step {
    call("Bash", json!({"command": command}))
}

pub(crate) fn refuse(status: u16, kind: &str, message: &str) -> Step {
    refuse_with(status, json!({"type": kind, "message": message}))
}

pub(crate) fn refuse_with(status: u16, error: Value) -> Step {
    Step { refusal: Some((status, error)), ..Step::default() }.header("retry-after-ms", "1")
}

impl Step {
    pub(crate) fn and_block(mut self, block: Value) -> Self {
        self.blocks.push(block);
        self
    }

    pub(crate) fn and_say(self, text: &str) -> Self {
        self.and_block(json!({"type": "text", "text": text}))
    }

    /// An `input` that is a string is streamed as it is, valid JSON or not.
    pub(crate) fn and_call(self, name: &str, input: Value) -> Self {
        self.and_block(json!({"type": "tool_use", "name": name, "input": input}))
    }

    pub(crate) fn stop(self, reason: &'static str) -> Self {
        Self { stop: Some(reason), ..self }
    }

    pub(crate) fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.retain(|(earlier, _)| !earlier.starts_with(name));
        self.headers.push((name, value));
        self
    }

    pub(crate) fn after(self, deltas: usize, mishap: Mishap) -> Self {
        Self { mishap: Some((deltas, mishap)), ..self }
    }

    pub(crate) fn by(self, model: &'static str) -> Self {
        Self { model: Some(model), ..self }
    }

    pub(crate) fn unterminated(self) -> Self {
        Self { is_unterminated: true, ..self }
    }

    pub(crate) fn slowly(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    pub target: String,
    pub headers: Vec<String>,
    pub body: Value,
    pub raw_body: String,
    pub is_too_long: bool,
}

impl Request {
    /// Whether this request starts with all of `earlier`.
    pub(crate) fn extends(&self, earlier: &Self) -> bool {
        rules::parts(&self.body).starts_with(&rules::parts(&earlier.body))
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Every text in the request, unescaped.
    pub(crate) fn text(&self) -> String {
        super::strings_in(&self.body)
    }

    pub(crate) fn blocks(&self, kind: &str) -> Vec<Value> {
        let blocks = items(&self.body["messages"]).iter().flat_map(|message| items(&message["content"]));
        blocks.filter(|block| block["type"] == kind).cloned().collect()
    }

    /// The text of every tool result, with `ERROR: ` before those that failed.
    pub(crate) fn results(&self) -> Vec<String> {
        let text = |result: &Value| {
            format!(
                "{}{}",
                if result["is_error"] == true { "ERROR: " } else { "" },
                super::strings_in(&result["content"])
            )
        };
        self.blocks("tool_result").iter().map(text).collect()
    }

    pub(crate) fn last_message(&self) -> String {
        super::strings_in(items(&self.body["messages"]).last().unwrap())
    }

    /// Only the requests for a summary come without tools.
    pub(crate) fn asks_for_summary(&self) -> bool {
        items(&self.body["tools"]).is_empty()
    }
}

type Responder = Box<dyn FnMut(&Request) -> Step + Send>;

#[derive(Default)]
struct State {
    script: VecDeque<Step>,
    responder: Option<Responder>,
    window: Option<u64>,
    lists_models: bool,
    is_listing_down: bool,
    is_closed: bool,
    never_caches: bool,
    keeps_last_request_only: bool,
    request_count: usize,
    requests: Vec<Request>,
    faults: Vec<String>,
    cached: Vec<String>,
}

pub(crate) struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = Arc::downgrade(&mock.state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let is_open = |state: &Arc<Mutex<State>>| state.lock().is_ok_and(|state| !state.is_closed);
                let Some(state) = state.upgrade().filter(is_open) else { break };
                // A client that hangs up is part of the tests.
                std::thread::spawn(move || serve(stream, &state).ok());
            }
        });
        mock
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Answers the next requests with these steps. After them, the answer is `reply N`.
    pub(crate) fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.state().script = steps.into_iter().collect();
    }

    pub(crate) fn respond_with(&self, responder: impl FnMut(&Request) -> Step + Send + 'static) {
        self.state().responder = Some(Box::new(responder));
    }

    /// Refuses longer requests, which alone is no fault of the client's. `is_listed` shows it in `/v1/models`.
    pub(crate) fn set_window(&self, tokens: u64, is_listed: bool) {
        let mut state = self.state();
        (state.window, state.lists_models) = (Some(tokens), is_listed);
    }

    pub(crate) fn never_cache(&self) {
        self.state().never_caches = true;
    }

    pub(crate) fn set_listing_down(&self, is_down: bool) {
        self.state().is_listing_down = is_down;
    }

    /// For a run of thousands of requests, which would fill the memory.
    pub(crate) fn forget_requests(&self) {
        self.state().keeps_last_request_only = true;
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.state().requests.clone()
    }

    pub(crate) fn request_count(&self) -> usize {
        self.state().request_count
    }

    pub(crate) fn last(&self) -> Request {
        self.state().requests.last().expect("a request").clone()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        // The listener closes at its next connection. Left open, those of all tests would pass the usual limit of 1,024 files.
        self.state.lock().unwrap_or_else(PoisonError::into_inner).is_closed = true;
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
        if !std::thread::panicking() {
            assert_eq!(self.state().faults, Vec::<String>::new(), "the mock refused requests");
        }
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let request = read_request(&stream)?;
    if request.body.is_null() || request.target.contains("count_tokens") {
        let state = state.lock().unwrap();
        return match state.window.filter(|_| state.lists_models) {
            _ if state.is_listing_down => send_json(&mut stream, 503, &[], &json!({})),
            Some(window) => {
                send_json(&mut stream, 200, &[], &json!({"max_input_tokens": window, "max_tokens": window / 8}))
            }
            None => send_json(&mut stream, 404, &[], &json!({})),
        };
    }
    let mut body = request.body.clone();
    // A cloud answers with Anthropic's own name for the model.
    let named = body["model"].as_str().unwrap_or(&request.target);
    if let Some(name) = named.split_once("/models/").or_else(|| named.split_once("anthropic.")).map(|(_, name)| name) {
        body["model"] = name.split([':', '@', '/']).next().unwrap().trim_end_matches("-v1").into();
    }
    let is_framed = request.target.contains("/invoke");
    let (step, usage, number) = state.lock().unwrap().answer(request);
    match &step.refusal {
        Some((status, error)) => {
            send_json(&mut stream, *status, &step.headers, &json!({"type": "error", "error": error}))
        }
        None => send_stream(&mut stream, &step, &body, &usage, number, is_framed),
    }
}

pub(super) fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let target = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut request =
        Request { target, headers: lines.collect(), body: Value::Null, raw_body: String::new(), is_too_long: false };
    let mut body = vec![0; request.header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    if body.starts_with(b"{") {
        request.body = rules::in_blocks(serde_json::from_slice(&body)?);
    }
    request.raw_body = String::from_utf8(body).unwrap();
    Ok(request)
}

impl State {
    fn answer(&mut self, mut request: Request) -> (Step, Value, usize) {
        let parts = rules::parts(&request.body);
        let tokens = rules::tokens(&parts);
        let cached =
            if parts.starts_with(&self.cached) && !self.never_caches { rules::tokens(&self.cached) } else { 0 };
        let fresh = if request.body.to_string().contains(r#""cache_control":"#) {
            "cache_creation_input_tokens"
        } else {
            "input_tokens"
        };
        let mut usage =
            json!({"input_tokens": 0, fresh: tokens - cached, "cache_read_input_tokens": cached, "output_tokens": 1});
        if request.body["system"][0]["cache_control"]["ttl"] == "1h" {
            usage["cache_creation"] =
                json!({"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": tokens - cached});
        }

        let step = match (rules::check(&request.body), self.window.filter(|window| tokens > *window)) {
            (Err(fault), _) => {
                self.faults.push(format!("request {}: {fault}", self.request_count + 1));
                refuse(400, "invalid_request_error", &fault)
            }
            (_, Some(window)) => {
                request.is_too_long = true;
                refuse(400, "invalid_request_error", &format!("prompt is too long: {tokens} tokens > {window} maximum"))
            }
            _ => {
                self.cached = parts;
                let replies =
                    items(&request.body["messages"]).iter().filter(|message| message["role"] == "assistant").count();
                let step = self.script.pop_front().or_else(|| self.responder.as_mut().map(|respond| respond(&request)));
                step.unwrap_or_else(|| say(&format!("reply {}", replies + 1)))
            }
        };
        if self.keeps_last_request_only {
            self.requests.clear();
        }
        self.requests.push(request);
        self.request_count += 1;
        (step, usage, self.request_count)
    }
}

pub(super) fn send_json(stream: &mut TcpStream, status: u16, headers: &[(&str, &str)], body: &Value) -> io::Result<()> {
    let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let response =
        format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\ncontent-type: application/json\r\n{headers}\r\n{body}");
    stream.write_all(response.as_bytes())
}

/// A block as it opens, and the deltas that fill it.
fn split(block: &Value, id: String, prefix: &std::hash::DefaultHasher) -> (Value, Vec<Value>) {
    let text = |key: &str| block[key].as_str().unwrap_or_default();
    match text("type") {
        "text" => {
            let words = text("text").split_inclusive(' ').map(|word| json!({"type": "text_delta", "text": word}));
            let citations = items(&block["citations"])
                .iter()
                .map(|citation| json!({"type": "citations_delta", "citation": citation}));
            (json!({"type": "text", "text": ""}), words.chain(citations).collect())
        }
        "thinking" => {
            let signature = json!({"type": "signature_delta", "signature": rules::sign(prefix, text("thinking"))});
            (
                json!({"type": "thinking", "thinking": ""}),
                vec![json!({"type": "thinking_delta", "thinking": text("thinking")}), signature],
            )
        }
        "tool_use" => {
            let input = block["input"].as_str().map_or_else(|| block["input"].to_string(), str::to_owned);
            let halves = <[&str; 2]>::from(input.split_at(input.floor_char_boundary(input.len() / 2)));
            let deltas = halves.map(|half| json!({"type": "input_json_delta", "partial_json": half}));
            (json!({"type": "tool_use", "id": id, "name": block["name"], "input": {}}), deltas.into())
        }
        _ => (block.clone(), Vec::new()),
    }
}

/// An event as Bedrock's InvokeModel frames it.
fn framed(event: &Value) -> Vec<u8> {
    let with_checksum = |mut bytes: Vec<u8>| {
        let step = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
        bytes.extend((!bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), step))).to_be_bytes());
        bytes
    };
    let (kind, name, payload) = match event["type"] == "error" {
        true => ("exception", "throttlingException", json!({"message": event["error"]["message"]})),
        false => ("event", "chunk", json!({"bytes": BASE64_STANDARD.encode(event.to_string())})),
    };
    let header = |name: &str, value: &str| {
        format!("{}{name}\x07\0{}{value}", name.len() as u8 as char, value.len() as u8 as char)
    };
    let headers = header(":message-type", kind)
        + &header(&format!(":{kind}-type"), name)
        + &header(":content-type", "application/json");
    let rest = format!("{headers}{payload}");
    let prelude = with_checksum([rest.len() + 16, headers.len()].map(|len| (len as u32).to_be_bytes()).concat());
    with_checksum([prelude, rest.into_bytes()].concat())
}

fn send_stream(
    stream: &mut TcpStream,
    step: &Step,
    body: &Value,
    usage: &Value,
    number: usize,
    is_framed: bool,
) -> io::Result<()> {
    let content_type = if is_framed { "application/vnd.amazon.eventstream" } else { "text/event-stream" };
    stream.write_all(
        format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: {content_type}\r\n\r\n").as_bytes(),
    )?;
    let mut reader = stream.try_clone()?;
    let mut send = |event: Value| match is_framed {
        true => stream.write_all(&framed(&event)),
        false => stream.write_all(format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()).as_bytes()),
    };
    let message = json!({"id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": step.model.map_or(body["model"].clone(), Value::from), "content": [], "usage": usage});
    send(json!({"type": "message_start", "message": message}))?;
    send(json!({"type": "ping"}))?;

    let (prefix, mut sent) = (rules::prefixes(body).pop().unwrap(), 0);
    for (index, block) in step.blocks.iter().enumerate() {
        let (opening, deltas) = split(block, format!("toolu_{number}_{index}"), &prefix);
        send(json!({"type": "content_block_start", "index": index, "content_block": opening}))?;
        for delta in deltas {
            match step.mishap.filter(|(at, _)| *at == sent) {
                Some((_, Mishap::Cut)) => return Ok(()),
                Some((_, Mishap::Stall)) => return reader.read(&mut [0]).map(drop),
                Some((_, Mishap::Pings)) => loop {
                    send(json!({"type": "ping"}))?;
                    std::thread::sleep(Duration::from_millis(20));
                },
                Some((_, Mishap::Overloaded)) => {
                    return send(
                        json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
                    );
                }
                Some((_, Mishap::Error(message))) => {
                    return send(json!({"type": "error", "error": {"type": "api_error", "message": message}}));
                }
                Some((_, Mishap::Held)) => {
                    for _ in 0..20 {
                        send(json!({"type": "ping"}))?;
                        std::thread::sleep(Duration::from_millis(100));
                    }
                    send(json!({"type": "content_block_delta", "index": index, "delta": delta}))?;
                }
                None => send(json!({"type": "content_block_delta", "index": index, "delta": delta}))?,
            }
            sent += 1;
            std::thread::sleep(step.pause);
        }
        send(json!({"type": "content_block_stop", "index": index}))?;
    }
    let has_call = step.blocks.iter().any(|block| block["type"] == "tool_use");
    let stop_reason = step.stop.unwrap_or(if has_call { "tool_use" } else { "end_turn" });
    let mut usage = json!({"output_tokens": 7});
    if step.blocks.iter().any(|block| block["type"] == "web_search_tool_result") {
        usage["server_tool_use"] = json!({"web_search_requests": 1});
    }
    send(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}))?;
    if step.is_unterminated {
        return reader.write_all(b"event: message_stop\ndata: {\"type\": \"message_stop\"}\n");
    }
    send(json!({"type": "message_stop"}))
}
