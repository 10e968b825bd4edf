//! Tests through the public functions, with the steps that they share.

mod cutter;
mod meter;
mod request;
mod schema;
mod simulator;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::json::merged;
use super::*;
use crate::traffic::{Api, Provider};

const CHAT: &str = "/v1/chat/completions";
const COMPLETIONS: &str = "/v1/completions";
const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";
const AZURE_CHAT: &str = "/openai/deployments/east/chat/completions?api-version=2024-10-21";
const GEMINI: &str = "/v1beta/models/gemini-2.5-flash:generateContent";
const GEMINI_SSE: &str = "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse";
const GEMINI_ARRAY: &str = "/v1beta/models/gemini-2.5-flash:streamGenerateContent";
const STREAMS: [&str; 7] =
    [CHAT, AZURE_CHAT, COMPLETIONS, RESPONSES, MESSAGES, GEMINI_SSE, GEMINI_ARRAY];
const SSE: &str = "text/event-stream";
const JSON: &str = "application/json";

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(8429), failure_persistence: None, ..Config::default() }
}

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs
        .iter()
        .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()))
        .collect()
}

fn api_of(path: &str) -> Api {
    detect(&Method::POST, path)
}

fn facts(path: &str, body: &(impl ToString + ?Sized)) -> RequestFacts {
    read_request(api_of(path), path, &HeaderMap::new(), body.to_string().as_bytes(), 7)
}

/// A request that any API accepts, since each ignores the others' members.
fn any_request(prompt: &str, more: Value) -> Value {
    let request = json!({
        "model": "m",
        "max_tokens": 4_000,
        "messages": [{"role": "user", "content": prompt}],
        "prompt": prompt,
        "input": prompt,
        "contents": [{"parts": [{"text": prompt}]}],
        "stream_options": {"include_usage": true},
    });
    merged(request, more)
}

fn simulation(
    method: &Method,
    path: &str,
    body: &(impl ToString + ?Sized),
    seed: u64,
) -> SimulatedReply {
    let provider = match path {
        AZURE_CHAT => Provider::Azure,
        _ if path.starts_with("/v1beta") => Provider::Gemini,
        _ if path.starts_with("/anthropic") => Provider::Anthropic,
        _ => Provider::Openai,
    };
    let (text, facts) = (body.to_string(), facts(path, body));
    let marked = facts.cache_points.last().map_or(0, |point| point.tokens);
    simulate(&Simulation {
        api: detect(method, path),
        provider,
        method,
        path,
        body: text.as_bytes(),
        facts: &facts,
        cache_read: marked / 2,
        cache_written: marked - marked / 2,
        seed,
        utc: jiff::Timestamp::UNIX_EPOCH,
    })
}

/// A simulated reply, played to its end.
#[derive(Debug, PartialEq)]
struct Played {
    content_type: &'static str,
    text: String,
    tokens: u64,
}

impl Played {
    fn of(reply: SimulatedReply) -> Self {
        let (content_type, frames) = match reply {
            SimulatedReply::Plain { body, output_tokens } => {
                (JSON, vec![Frame { bytes: body, tokens: output_tokens }])
            }
            SimulatedReply::Stream { content_type, frames } => (content_type, frames.collect()),
            SimulatedReply::Invalid { message, .. } => panic!("{message}"),
        };
        let text = frames.iter().map(|frame| str::from_utf8(&frame.bytes).unwrap()).collect();
        Self { content_type, text, tokens: frames.iter().map(|frame| frame.tokens).sum() }
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }
}

fn play(path: &str, body: &Value) -> Played {
    Played::of(simulation(&Method::POST, path, body, 1))
}

/// The JSON of each event of a stream.
fn events(text: &str) -> Vec<Value> {
    let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
    data.filter(|&data| data != "[DONE]").map(|data| serde_json::from_str(data).unwrap()).collect()
}

fn meter<'a>(
    api: Api,
    content_type: &str,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> ReplyMeter {
    let mut meter = ReplyMeter::new(api, 200, &headers(&[("content-type", content_type)]), false);
    for chunk in chunks {
        meter.feed(&Bytes::copy_from_slice(chunk));
    }
    meter
}

/// With an input estimate of 99.
fn metered(api: Api, content_type: &str, text: &str) -> ReplyFacts {
    meter(api, content_type, [text.as_bytes()]).finish(99)
}

fn encoded(coding: &str, bytes: &[u8]) -> Vec<u8> {
    use std::io::Read;

    use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};
    let level = flate2::Compression::fast();
    let mut encoder: Box<dyn Read> = match coding {
        "gzip" => Box::new(GzEncoder::new(bytes, level)),
        "deflate" => Box::new(ZlibEncoder::new(bytes, level)),
        "Deflate" => Box::new(DeflateEncoder::new(bytes, level)),
        "br" => Box::new(brotli::CompressorReader::new(bytes, 4_096, 4, 22)),
        _ => Box::new(zstd::stream::read::Encoder::new(bytes, 1).unwrap()),
    };
    let mut output = Vec::new();
    encoder.read_to_end(&mut output).unwrap();
    output
}

/// `Deflate` stands for the form without a zlib wrapper.
const CODINGS: [&str; 5] = ["gzip", "deflate", "Deflate", "br", "zstd"];

/// A small zstd body that decodes to `mebibytes` of spaces.
fn bomb(mebibytes: usize) -> Vec<u8> {
    encoded("zstd", &vec![b' '; 1 << 20]).repeat(mebibytes)
}
