//! Decides how much of a running session is final. A master only grows, so the rest has to wait.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::entry::{Entry, Event};
use super::stand_ins::StandIn;
use crate::session::Message;

/// What the transcript lacks for this long after a turn is not expected any more.
const MAX_LAG: SignedDuration = SignedDuration::from_millis(1500);
/// The pauses between looks at a transcript that lags. Together they outlast that time.
pub(super) const LAG_PAUSES: [Duration; 5] = [millis(50), millis(100), millis(200), millis(400), millis(800)];

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// How a session stands when its journal is read.
#[derive(Debug, Clone, Copy)]
pub(super) enum Stage {
    Running { now: Timestamp, is_in_turn: bool },
    Over,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Horizon {
    /// Up to here, the agent has come to rest.
    rested: Timestamp,
    /// Up to here, no further line will be written.
    pub written: Timestamp,
    /// Whether a turn has ended, and its last lines are still awaited.
    pub is_lagging: bool,
}

impl Horizon {
    /// Also takes from the transcript's `new` messages the reply that may still grow, and all after it.
    pub(super) fn find(
        stage: Stage,
        entries: &[&Entry],
        stand_ins: &[StandIn],
        new: &mut Vec<(usize, Message)>,
    ) -> Self {
        let Stage::Running { now, is_in_turn } = stage else {
            return Self { rested: Timestamp::MAX, written: Timestamp::MAX, is_lagging: false };
        };
        let mut rested = Timestamp::MIN;
        let mut is_lagging = false;
        for entry in entries {
            match entry.event {
                Event::Opened { .. } | Event::Closed => is_lagging = false,
                Event::Rest { .. } => {
                    let has_gap = stand_ins.iter().any(|stand_in| stand_in.at <= entry.at);
                    // If the clock has been set back, waiting would take too long.
                    is_lagging = has_gap && now.duration_since(entry.at).abs() < MAX_LAG;
                }
                _ => continue,
            }
            if !is_lagging {
                rested = entry.at;
            }
        }
        if !is_in_turn && !is_lagging {
            rested = rested.max(now);
        }
        let mut written = new.last().and_then(|(_, message)| message.at);
        if let Some(place) = new.iter().rposition(|(_, message)| message.is_reply()) {
            let reply = &new[place].1;
            let is_only_thinking = place + 1 == new.len() && reply.content.iter().all(|block| block.is_thinking());
            if reply.at.is_none_or(|at| at > rested) || is_only_thinking {
                written = reply.at;
                new.truncate(place);
            }
        }
        Self { rested, written: rested.max(written.unwrap_or(Timestamp::MIN)), is_lagging }
    }

    /// A queued prompt may be delivered at any time until its turn ends.
    pub(super) fn has_passed(self, at: Timestamp, is_queued: bool) -> bool {
        at <= if is_queued { self.rested } else { self.written }
    }

    pub(super) fn covers(self, entry: &Entry) -> bool {
        self.has_passed(entry.at, matches!(entry.event, Event::Prompt { is_queued: true, .. }))
    }
}
