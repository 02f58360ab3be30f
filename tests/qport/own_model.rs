//! A model that an embedding program brings.

use std::sync::{Arc, Mutex};

use qport::model::{Model, ModelError, Query, Reply, TextStream};
use qport::{Error, Event, QueryEnginePort, TurnStatus};
use serde_json::json;

use crate::support::World;

struct Answers<F>(F);

impl<F> Model for Answers<F>
where
    F: Fn(&Query, &mut TextStream<'_>) -> Result<Reply, ModelError> + Send + Sync + 'static,
{
    async fn respond(&self, query: &Query, stream: &mut TextStream<'_>) -> Result<Reply, ModelError> {
        self.0(query, stream)
    }
}

fn config_with(
    world: &World,
    answer: impl Fn(&Query, &mut TextStream<'_>) -> Result<Reply, ModelError> + Send + Sync + 'static,
) -> qport::Config {
    world.config().with_model(Answers(answer))
}

#[tokio::test]
async fn the_events_add_up_to_the_reply_whatever_was_streamed() {
    for pieces in [&[][..], &["one ", "two"], &["one"], &["other"], &["one two three"]] {
        let world = World::new();
        let config = config_with(&world, move |_, stream| {
            for piece in pieces {
                stream.push(piece);
            }
            Ok(Reply::say("one two"))
        });
        let mut shown = String::new();
        let show = |event| match event {
            Event::Text(text) => shown.push_str(&text),
            Event::TextWithdrawn => shown.clear(),
            _ => {}
        };
        let turn = QueryEnginePort::from_workspace(config).unwrap().stream_submit_message("go", show).await.unwrap();
        assert_eq!((turn.text.as_str(), shown.as_str()), ("one two", "one two"), "{pieces:?}");
        assert!(world.mock.requests().is_empty());
    }
}

#[tokio::test]
async fn a_session_is_compacted_although_the_model_reports_no_usage() {
    let world = World::new();
    let largest = Arc::new(Mutex::new(0));
    let seen = Arc::clone(&largest);
    let mut config = config_with(&world, move |query, _| {
        let mut largest = seen.lock().unwrap();
        *largest = json!(query).to_string().len().max(*largest);
        Ok(Reply::say("word ".repeat(2000)))
    });
    config.context_window = Some(20_000);
    let mut engine = QueryEnginePort::from_workspace(config).unwrap();
    let mut compactions = 0;
    for _ in 0..20 {
        let count = |event| compactions += usize::from(matches!(event, Event::Compacted(_)));
        assert_eq!(engine.stream_submit_message("go on", count).await.unwrap().status, TurnStatus::Success);
    }
    assert!(compactions > 0);
    assert!(*largest.lock().unwrap() < 20_000 * 5);
}

#[tokio::test]
async fn every_budget_holds_whether_or_not_the_model_reports_usage() {
    let budgets: [fn(&mut qport::Config); 2] =
        [|config| config.max_budget_tokens = Some(100), |config| config.max_budget_usd = Some(0.0001)];
    for set_budget in budgets {
        for usage in [None, Some(qport::turn::Usage::new(500, 5))] {
            let world = World::new();
            let mut config = config_with(&world, move |_, _| {
                let reply = Reply::call("Glob", json!({"pattern": "*"}));
                Ok(usage.into_iter().fold(reply, Reply::with_usage))
            });
            set_budget(&mut config);
            let turn = QueryEnginePort::from_workspace(config).unwrap().submit_message("go").await.unwrap();
            assert_eq!((turn.status, turn.requests), (TurnStatus::MaxBudget, 1));
        }
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_off_is_no_success() {
    let world = World::new();
    let config = config_with(&world, |_, _| Ok(Reply::say("half").cut_off()));
    let turn = QueryEnginePort::from_workspace(config).unwrap().submit_message("go").await.unwrap();
    assert_eq!(turn.status, TurnStatus::OutputLimit);
}

#[tokio::test]
async fn each_error_of_the_model_has_its_effect() {
    let world = World::new();
    let mut config = config_with(&world, |query, _| {
        let last = query.messages.last().unwrap().text();
        match last {
            _ if last.contains("fail") => Err(ModelError::Failed("out of ink".into())),
            _ if last.contains("list") => Ok(Reply::call("Read", json!(["README.md"]))),
            _ if query.model != "spare" => Err(ModelError::Unavailable("busy".into())),
            _ => Ok(Reply::say("from the spare")),
        }
    });
    config.fallback_model = Some("spare".to_owned());
    let mut engine = QueryEnginePort::from_workspace(config).unwrap();
    for (prompt, cause) in [("fail", "out of ink"), ("list", "no JSON object")] {
        let error = engine.submit_message(prompt).await.unwrap_err();
        assert!(matches!(error, Error::Backend { .. }));
        assert_has!(error.to_string(), cause);
    }
    assert_eq!(engine.submit_message("hello").await.unwrap().text, "from the spare");
}

#[tokio::test]
async fn a_request_that_is_too_long_is_sent_again_after_a_compaction() {
    let world = World::new();
    let config = config_with(&world, |query, _| match query.messages.iter().filter(|m| m.is_reply()).count() {
        0..3 => Ok(Reply::say("word ".repeat(5000))),
        _ => Err(ModelError::TooLong { window: None }),
    });
    let mut engine = QueryEnginePort::from_workspace(config).unwrap();
    let mut compactions = 0;
    for _ in 0..4 {
        let count = |event| compactions += usize::from(matches!(event, Event::Compacted(_)));
        assert_eq!(engine.stream_submit_message("go on", count).await.unwrap().status, TurnStatus::Success);
    }
    assert_eq!(compactions, 1);
}
