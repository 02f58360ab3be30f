//! The requests that a server has made of its client, until they are answered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::stdio::Output;

type Answer = Result<Value, String>;

/// The client. Clones share its open requests.
#[derive(Clone)]
pub(super) struct Peer {
    pub output: Output,
    requests: Arc<Mutex<Requests>>,
    /// The line that withdraws the request with this ID.
    withdrawal: fn(String) -> Value,
}

#[derive(Default)]
struct Requests {
    count: u64,
    open: HashMap<String, oneshot::Sender<Answer>>,
    has_input_ended: bool,
}

/// Withdraws its request if it is dropped before the answer.
struct Waiting<'a>(&'a Peer, String);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let Self(peer, id) = self;
        if peer.requests().open.remove(id).is_some() {
            peer.output.send(&(peer.withdrawal)(std::mem::take(id)));
        }
    }
}

impl Peer {
    pub(super) fn new(output: Output, withdrawal: fn(String) -> Value) -> Self {
        Self { output, requests: Arc::default(), withdrawal }
    }

    fn requests(&self) -> MutexGuard<'_, Requests> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends the line that `request` makes for a new ID, and waits for the answer.
    pub(super) async fn ask<L: Serialize>(&self, request: impl FnOnce(String) -> L) -> Answer {
        const ENDED: &str = "the client has closed its side, and cannot answer";
        let (sender, answer) = oneshot::channel();
        let waiting = {
            let mut requests = self.requests();
            if requests.has_input_ended {
                return Err(ENDED.to_owned());
            }
            requests.count += 1;
            let id = format!("qport_{}", requests.count);
            requests.open.insert(id.clone(), sender);
            Waiting(self, id)
        };
        self.output.send(&request(waiting.1.clone()));
        answer.await.unwrap_or_else(|_| Err(ENDED.to_owned()))
    }

    /// An answer to a request that was withdrawn is ignored.
    pub(super) fn answer(&self, id: &str, answer: Answer) {
        let _ = self.requests().open.remove(id).map(|waiting| waiting.send(answer));
    }

    /// Fails every open request, and all later ones.
    pub(super) fn end_input(&self) {
        let mut requests = self.requests();
        requests.has_input_ended = true;
        requests.open.clear();
    }
}
