//! How a record lies in a master: on one line, as a checksum, a letter for its sort, and JSON.
//!
//! All bytes but the line end are inverted. So `grep -rl old . | xargs sed -i …` finds nothing to rewrite in a master.

use std::io::{self, BufRead, Read};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::session::{Cost, Head, TurnStatus, Usage};
use crate::system::disk;

const CHECKSUM_BYTES: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub(super) enum Sort {
    /// The version of this format. It is the first line.
    Version = b'v',
    /// An [`Envelope`], a tab, and the message.
    Message = b'm',
    /// The same for a compaction or a `/clear`. No request needs a message before it.
    Opening = b'o',
    /// More text of the reply that is arriving.
    Text = b't',
    /// Any other record.
    Change = b'c',
}

/// What a message's record says beside the message.
#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    pub seq: u64,
    pub at: Timestamp,
    /// How many messages and turns came before it. If damage takes some, the others keep their numbers.
    pub messages: usize,
    pub turns: usize,
    /// For an opening.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub totals: Option<Totals>,
}

/// What the earlier messages add up to, so that a reader need not parse them.
#[derive(Serialize, Deserialize)]
pub(super) struct Totals {
    title: String,
    usage: Usage,
    cost_usd: Cost,
    status: Option<TurnStatus>,
    queued: Vec<String>,
}

impl Totals {
    pub(super) fn of(head: &Head) -> Self {
        let metadata = &head.metadata;
        Self {
            title: head.title.clone(),
            usage: metadata.usage,
            cost_usd: metadata.total_cost_usd,
            status: metadata.last_status,
            queued: metadata.queued.clone(),
        }
    }

    pub(super) fn put_into(self, head: &mut Head) {
        head.title = self.title;
        head.metadata.usage = self.usage;
        head.metadata.total_cost_usd = self.cost_usd;
        head.metadata.last_status = self.status;
        head.metadata.queued = self.queued;
    }
}

pub(super) fn invert(bytes: &mut [u8]) {
    // The crate is optimised for size, so the compiler would go byte by byte.
    let (words, rest) = bytes.as_chunks_mut();
    for word in words {
        *word = (!u128::from_ne_bytes(*word)).to_ne_bytes();
    }
    for byte in rest {
        *byte = !*byte;
    }
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:08x}", xxh3_64(bytes) as u32)
}

/// A record's line. Only 0xF5 inverts to a line end, and UTF-8 never has that byte.
pub(super) fn encode(sort: Sort, body: &str) -> Vec<u8> {
    let mut line = [&[0; CHECKSUM_BYTES][..], &[sort as u8], body.as_bytes()].concat();
    let checksum = checksum(&line[CHECKSUM_BYTES..]);
    line[..CHECKSUM_BYTES].copy_from_slice(checksum.as_bytes());
    invert(&mut line);
    line.push(b'\n');
    line
}

/// The sort and the body of a line without its end. `None` if it is damaged.
fn decode(line: &mut [u8]) -> Option<(Sort, &[u8])> {
    invert(line);
    let (claimed, rest) = line.split_at_checked(CHECKSUM_BYTES)?;
    let (sort, body) = rest.split_first().filter(|_| claimed == checksum(rest).as_bytes())?;
    Some((Sort::from_repr(*sort)?, body))
}

/// The envelope and the message in the body of a message's record.
pub(super) fn split_message(body: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\t', body).map_or((body, &[]), |tab| (&body[..tab], &body[tab + 1..]))
}

/// Where the last line of this sort starts, leaving out the first line. It is not checked for damage.
pub(super) fn find_last(lines: &[u8], sort: Sort) -> Option<usize> {
    let mut starts = memchr::memrchr_iter(b'\n', lines).map(|end| end + 1);
    starts.find(|start| lines.get(start + CHECKSUM_BYTES) == Some(&!(sort as u8)))
}

/// Shows `take` each line with its offset, as `None` if it is damaged. Returns where the last whole line ends.
///
/// What follows that is the start of a record that was never acknowledged.
pub(super) fn scan(
    mut input: impl BufRead,
    mut take: impl FnMut(u64, Option<(Sort, &[u8])>) -> io::Result<()>,
) -> io::Result<u64> {
    let mut line = Vec::new();
    let mut offset = 0;
    loop {
        line.clear();
        let len = input.by_ref().take(disk::MAX_FILE_BYTES).read_until(b'\n', &mut line)?;
        if line.pop() != Some(b'\n') {
            return Ok(offset);
        }
        // After a power cut, lost pages read as NULs, and a whole record may follow them on its line.
        let start = memchr::memrchr(0, &line).map_or(0, |last| last + 1);
        if start > 0 {
            take(offset, None)?;
        }
        take(offset, decode(&mut line[start..]))?;
        offset += len as u64;
    }
}
