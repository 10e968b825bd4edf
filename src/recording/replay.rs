//! A recording's replies, looked up by the request that got them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_128;

use super::Reader;
use crate::config::ConfigError;
use crate::traffic::text::{clip, counted};
use crate::traffic::{Arrival, Ending, Event, Micros, Origin, Outcome};

const MOST_REPLY_BYTES: usize = 2 << 30;
/// A tree takes many times the memory of its text, so a body with more must match byte for byte.
const MOST_PARSED_VALUES: usize = 500_000;

pub struct RecordedReply {
    pub status: u16,
    pub content_type: String,
    pub head_after: Micros,
    pub chunks: Vec<(Micros, Bytes)>,
}

/// The replies that one request got, served in turn.
#[derive(Default)]
struct Turns {
    replies: Vec<RecordedReply>,
    served: AtomicUsize,
}

pub struct Replay(HashMap<u128, Turns>);

/// The same for requests that differ only in host, JSON layout or key order.
fn key(request: &Arrival, body: &str) -> u128 {
    let mut values = memchr::memchr3_iter(b',', b'[', b'{', body.as_bytes());
    let parsed = values.nth(MOST_PARSED_VALUES).is_none().then(|| serde_json::from_str(body).ok());
    let canonical = parsed.flatten().map(|mut json: Value| {
        json.sort_all_objects();
        json.to_string()
    });
    // One base URL can have `/v1` where another leaves it to the SDK.
    let unversioned = request.path.strip_prefix("/v1").filter(|rest| rest.starts_with('/'));
    let path = unversioned.unwrap_or(&request.path);
    xxh3_128([&request.method, path, canonical.as_deref().unwrap_or(body)].join("\n").as_bytes())
}

/// Refusals and faults are left out: under replay they come from the limits and faults then set.
fn servable(outcome: &Outcome, arrived: Micros) -> Option<RecordedReply> {
    let answered = matches!(
        outcome.origin,
        Origin::Upstream | Origin::Simulated | Origin::Replay | Origin::Mock
    );
    let whole = answered && outcome.ending == Ending::Complete && outcome.refusal.is_none();
    let body = outcome.body.as_ref().filter(|body| whole && !body.partial)?;
    Some(RecordedReply {
        status: outcome.status?,
        content_type: body.content_type.clone(),
        head_after: outcome.head_at? - arrived,
        chunks: body.chunks.iter().map(|chunk| (chunk.after, chunk.text.clone().into())).collect(),
    })
}

impl Replay {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let (reader, shown) = (Reader::open(path)?, path.display());
        if !reader.info().bodies {
            return Err(ConfigError(format!(
                "{shown} holds no bodies to replay; record it again with --record-bodies"
            )));
        }
        let (mut in_flight, mut replies, mut bytes) =
            (HashMap::new(), HashMap::<u128, Turns>::new(), 0);
        for event in reader {
            match event? {
                Event::Begin(arrival) => {
                    if let Some(body) = &arrival.body {
                        in_flight.insert(arrival.id, (key(&arrival, body), arrival.at));
                    }
                }
                Event::End(outcome) => {
                    let Some((key, arrived)) = in_flight.remove(&outcome.id) else { continue };
                    let Some(reply) = servable(&outcome, arrived) else { continue };
                    bytes += reply.chunks.iter().map(|(_, chunk)| chunk.len()).sum::<usize>();
                    if bytes > MOST_REPLY_BYTES {
                        return Err(ConfigError(format!(
                            "{shown} holds over 2 GiB of replies; replay a shorter run"
                        )));
                    }
                    replies.entry(key).or_default().replies.push(reply);
                }
                _ => {}
            }
        }
        if replies.is_empty() {
            return Err(ConfigError(format!("{shown} holds no complete reply to replay")));
        }
        Ok(Self(replies))
    }

    /// `body` has had its keys removed, as the recorded ones have. The error is worded for the user.
    pub fn find(&self, request: &Arrival, body: &str) -> Result<&RecordedReply, String> {
        let turns = self.0.get(&key(request, body)).ok_or_else(|| {
            format!(
                "the recording has no reply to this {} {}, and nothing is forwarded. The path and body \
                 must equal one of its {}; look for a date or id in the prompt, or record again",
                request.method,
                clip(&request.path, 100),
                counted(self.0.len() as u64, "request"),
            )
        })?;
        Ok(&turns.replies[turns.served.fetch_add(1, Relaxed) % turns.replies.len()])
    }
}
