//! Tries the user's own endpoint with a few cheap requests, as a turn would use it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::doctor::{Check, Finding};
use super::driver::{NO_API_CREDENTIALS, messages_api, provider};
use crate::backend::model::{CacheLife, Failure, MessagesApi, ModelClient, Progress, ProgressSink, Query, Reply};
use crate::config::{Config, Search};
use crate::session::context::{Request, RequestMessage, summary};
use crate::session::models::{Effort, Models, table};
use crate::session::{BackendKind, Block, Content, Cost, Preamble, Role, ToolDefinition, ToolResult, Usage};
use crate::system::text::Redaction;
use crate::{Error, Result};

const MAX_TOKENS: u64 = 4096;
/// No model caches fewer than 4,096 tokens.
const FILLER_LINES: usize = 450;
const TOOL: &str = "report";
const CALL_PROMPT: &str = "Think carefully: what is the sum of the primes between 50 and 100? Call report with it.";
const HISTORY: &str = "User: The release is called Heron, and must ship on Friday.\nAssistant: Noted.\n";
/// An ARN names the account and the role.
static ACCOUNT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"arn:aws[^\s,;]*").expect("the pattern is fixed"));
const ADVICE: &str = "put this table into a bug report, or ask who runs the gateway";

/// Sends up to four short requests to the model's server, **which spends tokens**. No credential is in what it returns.
pub async fn check_live(config: &Config) -> Result<Vec<Check>> {
    let (workspace, _) = config.locate()?;
    let provider = provider(config, &workspace).ok_or_else(|| Error::no_credentials(NO_API_CREDENTIALS))?;
    let models = Models::new(&config.models, &workspace.env);
    let model = models.resolve(config.model.as_ref().unwrap_or(&config.default_model));
    config.guards.ensure_enforceable(BackendKind::Api.capabilities(), &model)?;
    let api = messages_api(provider, config, &workspace).await?;
    let mut trial = Trial { config, api, models, model: model.clone(), spent: Default::default() };

    let mut checks = trial.run().await;
    let (usage, cost) = trial.spent;
    let models = if trial.model == model { model } else { format!("{} since {model} is refused", trial.model) };
    let settings = format!("qport {}, {models}, {}", env!("CARGO_PKG_VERSION"), trial.api.describe());
    checks.insert(0, Check::pass("settings", settings));
    checks.push(Check::pass("cost", format!("{cost} at list prices, for {} tokens", usage.total_tokens())));
    config.learn_secrets(&workspace, Search::Top);
    let redaction = Redaction::knowing(&config.secrets.known);
    for check in &mut checks {
        check.evidence = ACCOUNT.replace_all(&redaction.apply(&check.evidence), "arn:…").into_owned();
    }
    Ok(checks)
}

struct Trial<'a> {
    config: &'a Config,
    api: MessagesApi,
    models: Models,
    model: String,
    spent: (Usage, Cost),
}

struct Unwatched;

impl ProgressSink for Unwatched {
    fn progress(&mut self, _: Progress<'_>) -> Result<()> {
        Ok(())
    }
}

fn verdict(name: &str, outcome: Result<String, String>) -> Check {
    outcome.map_or_else(|seen| Check::pass(name, seen).with(Finding::Deviation, ADVICE), |seen| Check::pass(name, seen))
}

fn not_tried(name: &str, reason: &str) -> Check {
    Check { status: Finding::Warning, ..Check::pass(name, format!("not tried: {reason}")) }
}

fn said(role: Role, content: Vec<Block>) -> RequestMessage {
    RequestMessage { role, content }
}

fn opening() -> Request {
    let filler: String =
        (0..FILLER_LINES).map(|line| format!("\nLine {line} only makes this long enough to cache.")).collect();
    let schema = json!({"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]});
    let tool = ToolDefinition { name: TOOL.to_owned(), description: "Report a sum.".to_owned(), input_schema: schema };
    let system = format!("This is a test of the connection. Be brief.{filler}");
    let messages = vec![said(Role::User, vec![Block::text("Say hello.")])];
    Request { preamble: Preamble { system, tools: vec![tool], ..Preamble::default() }, messages }
}

impl Trial<'_> {
    /// As in a turn, a default that is refused gives way to the next.
    async fn ask(&mut self, request: &Request) -> Result<Reply, String> {
        loop {
            let query = Query {
                request,
                model: &self.model,
                models: &self.models,
                max_tokens: MAX_TOKENS,
                effort: self.models.limits(&self.model).map(|_| Effort::High),
                cache: Some(CacheLife::FiveMinutes),
                has_fallback: true,
                search: None,
            };
            let is_default = self.config.model.is_none() && self.config.default_model == table::DEFAULT;
            let is_allowed = |id: &&&str| is_default && self.config.guards.ensure_model_allowed(id).is_ok();
            let successor = self.models.successors_of_default(&self.model).iter().find(is_allowed);
            match (self.api.respond(&query, &mut Unwatched).await, successor) {
                (Ok(reply), _) => {
                    self.spent.0 += reply.info.usage;
                    self.spent.1 += reply.info.cost_usd;
                    return Ok(reply);
                }
                (Err(Failure::NoSuchModel(_)), Some(older)) => (*older).clone_into(&mut self.model),
                (Err(failure), _) => return Err(Error::from(failure).to_string()),
            }
        }
    }

    async fn run(&mut self) -> Vec<Check> {
        let mut request = opening();
        let greeting = match self.ask(&request).await {
            Ok(reply) if reply.text().trim().is_empty() => Err("it has no text".to_owned()),
            other => other,
        };
        let greeting = match greeting {
            Ok(reply) => reply,
            Err(cause) => return vec![verdict("reply", Err(cause))],
        };
        let counted = match greeting.info.usage.prompt_tokens() {
            0 => Err("it counts no tokens, so budgets and costs would be wrong".to_owned()),
            tokens => Ok(format!("{tokens} tokens in, {} out", greeting.info.usage.output_tokens)),
        };
        request
            .messages
            .extend([said(Role::Assistant, greeting.content), said(Role::User, vec![Block::text(CALL_PROMPT)])]);
        let mut checks = vec![verdict("reply", counted)];
        checks.extend(self.call_and_go_on(request).await);
        checks.push(verdict("compaction", self.summarise().await));
        checks
    }

    async fn call_and_go_on(&mut self, mut request: Request) -> [Check; 3] {
        let is_call = |block: &Block| matches!(block, Block::ToolUse(call) if call.name == TOOL && call.input.contains_key("sum"));
        let reply = match self.ask(&request).await {
            Ok(reply) if reply.content.iter().any(is_call) => reply,
            other => {
                let cause = other.err().unwrap_or_else(|| "the reply has no call with its input".to_owned());
                let skipped = |name| not_tried(name, "it needs the call");
                return [verdict("call", Err(cause)), skipped("thinking"), skipped("cache")];
            }
        };
        let has_thought = reply.content.iter().any(Block::is_thinking);
        let result = |block: &Block| {
            let Block::ToolUse(call) = block else { return None };
            let content = Content::Text("Reported.".to_owned());
            Some(Block::ToolResult(ToolResult { tool_use_id: call.id.clone(), content, is_error: false }))
        };
        let results = reply.content.iter().filter_map(result).collect();
        request.messages.extend([said(Role::Assistant, reply.content), said(Role::User, results)]);
        let next = self.ask(&request).await;
        let cache = match next.as_ref().map(|reply| reply.info.usage.cache_read_input_tokens) {
            Ok(0) => verdict("cache", Err("nothing was read from it, so each request is billed in full".to_owned())),
            Ok(tokens) => verdict("cache", Ok(format!("{tokens} tokens were read from it"))),
            Err(_) => not_tried("cache", "it needs the request with the call's result"),
        };
        let called = Ok("the call came whole".to_owned());
        match next {
            Ok(_) if has_thought => [
                verdict("call", called),
                verdict("thinking", Ok("the server accepted it in the next request".to_owned())),
                cache,
            ],
            Err(cause) if has_thought => [verdict("call", called), verdict("thinking", Err(cause)), cache],
            other => [verdict("call", other.and(called)), not_tried("thinking", "the reply had none"), cache],
        }
    }

    async fn summarise(&mut self) -> Result<String, String> {
        let text = self.ask(&summary::request("", HISTORY, "", 400)).await?.text();
        match summary::has_sections(&text) {
            true => Ok(format!("a summary of {} words", text.split_whitespace().count())),
            false => Err("the summary lacks its sections, so a digest would take its place".to_owned()),
        }
    }
}
