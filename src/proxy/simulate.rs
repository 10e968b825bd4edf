//! Answers that never leave the machine, sent at a believable or a recorded pace.

use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use tokio::time::Instant;

use super::attempt::Attempt;
use super::body::{Body, Paced, content_type, made_by, whole};
use super::{Response, Speed};
use crate::api::{self, RequestFacts, SimulatedReply, Simulation};
use crate::provider;
use crate::recording::Replay;
use crate::traffic::{Micros, Origin};

/// The wait for the first token, in tokens' worth of time.
const WARM_UP_TOKENS: u64 = 30;

pub(super) struct Asked<'a> {
    pub head: &'a Parts,
    pub body: &'a [u8],
    pub facts: &'a RequestFacts,
    pub cache_written: u64,
}

impl Speed {
    /// When the reply's first `tokens` have been produced.
    fn time_of(self, tokens: u64) -> Micros {
        match self {
            Self::Tokens(per_second) => {
                Micros(Micros::secs(WARM_UP_TOKENS + tokens).0 / per_second)
            }
            Self::Unpaced => Micros::ZERO,
        }
    }
}

/// A stream that is all there at once. It is still chunked, so that a cut can be told from an end.
pub(super) fn chunked(bytes: Bytes) -> Body {
    Paced::body(Instant::now(), std::iter::once((Micros::ZERO, bytes)))
}

async fn pause(start: Instant, until: Micros) {
    if until > Micros::ZERO {
        tokio::time::sleep_until(start + Duration::from(until)).await;
    }
}

pub(super) async fn answer(asked: &Asked<'_>, speed: Speed, attempt: &mut Attempt) -> Response {
    let (start, request) = (Instant::now(), attempt.arrival.clone());
    let reply = api::simulate(&Simulation {
        api: request.api,
        provider: request.target.provider,
        method: &asked.head.method,
        path: &request.path,
        body: asked.body,
        facts: asked.facts,
        cache_read: request.cached_estimate,
        cache_written: asked.cache_written,
        seed: attempt.seed,
        utc: request.utc,
    });
    let (media_type, body) = match reply {
        SimulatedReply::Plain { body, output_tokens } => {
            pause(start, speed.time_of(output_tokens)).await;
            attempt.produced(output_tokens);
            ("application/json", whole(body))
        }
        SimulatedReply::Stream { content_type, frames } => {
            pause(start, speed.time_of(0)).await;
            let timed = frames.scan(0, move |tokens, frame| {
                *tokens += frame.tokens;
                Some((speed.time_of(*tokens), frame.bytes))
            });
            (content_type, Paced::body(start, timed))
        }
        SimulatedReply::Invalid { status, message } => {
            let rendered = provider::own_error(status, &message, &request, attempt.seed);
            return made_by(Origin::Simulated, status, &rendered.headers, whole(rendered.body));
        }
    };
    let mut headers = content_type(media_type);
    provider::identify(&request, attempt.seed, &mut headers);
    made_by(Origin::Simulated, 200, &headers, body)
}

pub(super) async fn replay(
    replay: &Replay,
    asked: &Asked<'_>,
    speed: Speed,
    attempt: &mut Attempt,
) -> Response {
    let (start, request) = (Instant::now(), attempt.arrival.clone());
    let body = attempt
        .secrets
        .scrub(&String::from_utf8_lossy(asked.facts.decoded_body.as_deref().unwrap_or(asked.body)));
    let reply = match replay.find(&request, &body) {
        Ok(reply) => reply,
        Err(reason) => return attempt.own_failure(404, &reason),
    };
    let paced = move |after| if speed == Speed::Unpaced { Micros::ZERO } else { after };
    pause(start, paced(reply.head_after)).await;
    let mut headers = content_type(&reply.content_type);
    provider::identify(&request, attempt.seed, &mut headers);
    let timed = reply.chunks.clone().into_iter().map(move |(after, bytes)| (paced(after), bytes));
    made_by(Origin::Replay, reply.status, &headers, Paced::body(start, timed))
}
