//! The recorder by itself.

use std::time::Duration;

use super::Recorder;
use crate::backend::model::{Progress, ProgressSink, Reply};
use crate::engine::event::Event;
use crate::engine::test_session::TestSession;
use crate::record::store::Scope;
use crate::session::{Block, Kind, Message};

const RETRY: Progress<'_> = Progress::Retrying { attempt: 1, delay: Duration::ZERO, cause: "" };

fn reply(text: &str) -> Reply {
    Reply { content: vec![Block::text(text)], ..Reply::default() }
}

/// What the host is shown, with `<void>` for a withdrawal, and the texts that the transcript keeps.
fn play(act: impl FnOnce(&mut Recorder<'_>) -> crate::Result<()>) -> (String, Vec<String>) {
    let mut session = TestSession::new(|_| {});
    let mut shown = String::new();
    let mut emit = |event| match event {
        Event::Text(text) => shown += &text,
        Event::TextWithdrawn => shown += "<void>",
        _ => {}
    };
    act(&mut session.recorder(&mut emit)).unwrap();
    let text = |message: &Message| {
        if message.kind == Kind::Abandoned { format!("({})", message.text()) } else { message.text() }
    };
    (shown, session.on_disk().messages.iter().map(text).collect())
}

#[test]
fn text_is_on_disk_before_it_is_announced() {
    let mut session = TestSession::new(|_| {});
    let store = session.open.setup.store.clone();
    let id = session.open.writer.id().clone();
    let mut stored = Vec::new();
    let mut emit = |_| stored.push(store.read(&id, Scope::Whole).unwrap().0.messages[0].text());
    let mut recorder = session.recorder(&mut emit);
    for piece in ["one ", "two"] {
        recorder.progress(Progress::Text(piece)).unwrap();
    }
    assert_eq!(stored, ["one ", "one two"]);
}

#[test]
fn a_retry_shows_only_what_is_new_and_withdraws_what_it_contradicts() {
    for (second, shown, kept) in [
        (["größ", "er und mehr"], "größer und mehr", &["größer und mehr"][..]),
        (["grö", "ber"], "größer<void>gröber", &["(größer)", "gröber"]),
        (["gr", "ö"], "größer<void>grö", &["(größer)", "grö"]),
    ] {
        let played = play(|recorder| {
            recorder.progress(Progress::Text("größer"))?;
            recorder.progress(RETRY)?;
            second.into_iter().try_for_each(|piece| recorder.progress(Progress::Text(piece)))?;
            recorder.store_reply(reply(&second.concat())).map(drop)
        });
        assert_eq!((played.0.as_str(), played.1), (shown, kept.iter().map(ToString::to_string).collect()));
    }
}

#[test]
fn any_message_in_the_middle_of_a_reply_ends_it_and_loses_no_text() {
    for kind in [Kind::Compaction(Box::default()), Kind::Note, Kind::ToolResult { log: None }] {
        let (shown, kept) = play(|recorder| {
            recorder.progress(Progress::Text("a long start"))?;
            recorder.append(Message::of_text(kind, "between"))?;
            recorder.progress(Progress::Text("new"))?;
            recorder.store_reply(reply("new")).map(drop)
        });
        assert_eq!(shown, "a long start<void>new");
        assert_eq!(kept, ["(a long start)", "between", "new"]);
    }
}

#[test]
fn what_is_stored_as_spent_is_charged_once() {
    let mut session = TestSession::new(|_| {});
    let mut answer = reply("hi");
    answer.info.usage.output_tokens = 7;
    let usage = answer.info.usage;
    let cost = answer.info.cost_usd;
    let mut ignore = drop;
    let mut recorder = session.recorder(&mut ignore);
    recorder.store_reply(answer).unwrap();
    recorder.spend(usage, cost).unwrap();
    assert_eq!(
        [session.budget.spent().usage, session.on_disk().head.metadata.usage].map(|usage| usage.output_tokens),
        [14; 2]
    );
}
