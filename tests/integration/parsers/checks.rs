//! What must hold of each parser on any bytes at all. A fuzzer can call these as they are.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use bytes::Bytes;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use serde_json::Value;
use throttlelab::api::{self, ReplyFacts, ReplyMeter, SimulatedReply, Simulation, StreamCutter};
use throttlelab::config::{parse_preset, preset_toml};
use throttlelab::engine::{Decision, Engine};
use throttlelab::ledger::Ledger;
use throttlelab::ledger::audit::AuditOptions;
use throttlelab::provider::classify::{Response, classify};
use throttlelab::provider::{self, hosts, paste, readings};
use throttlelab::proxy::{HostPattern, Server, Speed};
use throttlelab::report::{self, AttemptList, Csv, Har, Support};
use throttlelab::traffic::text::{clip, printable, printable_json};
use throttlelab::traffic::{
    Api, Arrival, Count, Dollars, Event, FaultKind, Fingerprint, Headers, Hint, Micros, Outcome,
    Patterns, Provider, RunInfo, Share, Span, Target, Usage, redact,
};

const PATHS: [&str; 10] = [
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/messages",
    "/v1beta/models/m:streamGenerateContent?alt=sse",
    "/v1beta/models/m:streamGenerateContent",
    "/v1/completions",
    "/v1/embeddings",
    "/v1beta/models/m:generateContent",
    "/v1beta/models/m:batchEmbedContents",
    "/v1/messages/count_tokens",
];
const CODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];
const UTC: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// `choice` picks among the APIs, codings or statuses that a check can try.
pub type Check = fn(choice: usize, input: &[u8]);

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn api_of(choice: usize) -> Api {
    api::detect(&Method::POST, PATHS[choice % PATHS.len()])
}

/// A byte at a time, and in two at every byte, or at some 400 places of a longer input.
fn splits(input: &[u8]) -> impl Iterator<Item = Vec<&[u8]>> {
    let in_two = (1..input.len()).step_by(1 + input.len() / 400);
    in_two.map(|at| vec![&input[..at], &input[at..]]).chain([input.chunks(1).collect()])
}

pub fn metered(api: Api, head: &HeaderMap, chunks: &[&[u8]]) -> ReplyFacts {
    let mut meter = ReplyMeter::new(api, 200, head, false);
    for chunk in chunks {
        meter.feed(&Bytes::copy_from_slice(chunk));
    }
    meter.finish(1)
}

/// The JSON reader, prompts and cache marks; the simulator's markers, schemas and patterns.
pub fn request(choice: usize, body: &[u8]) {
    let (api, path, none) = (api_of(choice), PATHS[choice % PATHS.len()], HeaderMap::new());
    let facts = api::read_request(api, path, &none, body, 0);
    let body_names_model = api != Api::Gemini && !path.ends_with("count_tokens");
    if let (Ok(Value::Object(members)), true) = (serde_json::from_slice(body), body_names_model) {
        let model = members.get("model").and_then(Value::as_str).filter(|name| !name.is_empty());
        assert_eq!(facts.model.as_deref(), model.map(|name| clip(name, 200)));
    }
    // An error that quotes the whole request keeps no long text of it.
    let quoted = api::without_prompt(&String::from_utf8_lossy(body), body);
    let document: Value = serde_json::from_slice(body).unwrap_or_default();
    let input = document["input"].as_str().filter(|text| text.len() >= 20);
    assert!(input.is_none_or(|text| !quoted.contains(text)), "{quoted}");
    let reply = api::simulate(&Simulation {
        api,
        provider: hosts::detect("", path, &none),
        method: &Method::POST,
        path,
        body,
        facts: &facts,
        cache_read: 0,
        cache_written: 0,
        seed: choice as u64,
        utc: UTC,
    });
    match reply {
        SimulatedReply::Plain { body, .. } => {
            serde_json::from_slice::<serde::de::IgnoredAny>(&body).unwrap();
        }
        SimulatedReply::Stream { content_type, frames } => {
            let bytes: Vec<u8> = frames.flat_map(|frame| frame.bytes).collect();
            let read = metered(api, &headers(&[("content-type", content_type)]), &[&bytes]);
            assert!(!read.truncated && read.error_text.is_none(), "{read:?}");
        }
        SimulatedReply::Invalid { status, .. } => assert!((400..500).contains(&status)),
    }
}

/// A form's hash must not depend on its boundary, which a retry picks anew.
pub fn form(_: usize, body: &[u8]) {
    let read = |boundary: &str| {
        let head =
            headers(&[("content-type", &format!("multipart/form-data; boundary={boundary}"))]);
        let parts: Vec<&[u8]> = body.split(|byte| *byte == b'|').collect();
        let body = parts.join(format!("--{boundary}").as_bytes());
        let facts = api::read_request(Api::Other, "/v1/audio", &head, &body, 0);
        (facts.model, facts.body_hash)
    };
    assert_eq!(read("|one"), read("|another"));
}

/// Event framing, the reply readers and the cutter: how the bytes arrive changes nothing. One
/// exception is known: a raw line end inside a delta's string, which is not JSON, moves the estimate.
pub fn reply(choice: usize, input: &[u8]) {
    let (api, head) = (api_of(choice), headers(&[("content-type", "text/event-stream")]));
    let cut = |chunks: &[&[u8]]| {
        let mut cutter = StreamCutter::new(api, choice as u64 % 3);
        let passed: Vec<u8> = chunks.iter().flat_map(|chunk| cutter.pass(chunk)).collect();
        assert_eq!([&passed[..], &cutter.take_rest()].concat(), input, "no byte is lost");
        cutter.error_frames(&api::StreamError::default());
    };
    let expected = metered(api, &head, &[input]);
    for chunks in splits(input) {
        assert_eq!(metered(api, &head, &chunks), expected, "after {} bytes", chunks[0].len());
        cut(&chunks);
    }
}

/// Whatever is decoded before an error is a start of what the whole would give.
pub fn encoded(choice: usize, input: &[u8]) {
    let head = headers(&[("content-encoding", CODINGS[choice % CODINGS.len()])]);
    api::read_request(Api::ChatCompletions, PATHS[0], &head, input, 0);
    let decoded = |size: usize| {
        let mut meter = ReplyMeter::new(Api::ChatCompletions, 200, &head, true);
        let feed = |chunk| {
            meter.feed(&Bytes::copy_from_slice(chunk));
            meter.take_text()
        };
        input.chunks(size).map(feed).collect::<String>()
    };
    let (whole, bytewise) = (decoded(usize::MAX), decoded(1));
    assert!(whole.starts_with(&bytewise) || bytewise.starts_with(&whole));
}

fn judge(status: Option<u16>, headers: &Headers, body: &str) {
    let response = Response { provider: None, host: "", path: "", status, headers, body, utc: UTC };
    let refusal = classify(&response);
    assert!(status != Some(429) || refusal.is_some());
    assert!(refusal.is_none_or(|refusal| refusal.shortest_wait <= refusal.wait));
}

/// Pastes, error bodies and the times in them. Line ends and a byte order mark change nothing.
pub fn pasted(_: usize, input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let read = paste::read_paste(&text);
    assert_eq!(paste::read_paste(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), read);
    if let Ok(read) = read {
        judge(read.status, &read.headers, &read.body);
    }
    judge(Some(429), &Headers::default(), &text);
}

/// Rate-limit headers and wait hints, one `name:value` a line.
pub fn limit_headers(choice: usize, input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let headers: Headers = text.lines().filter_map(|line| line.split_once(':')).collect();
    let stored = serde_json::to_string(&headers).unwrap();
    assert_eq!(serde_json::from_str::<Headers>(&stored).unwrap(), headers);
    assert!(readings::read_limits("", &headers, UTC).len() <= 16);
    judge(Some([429, 503, 403, 200][choice % 4]), &headers, "");
}

fn typed<T: FromStr<Err = String>>(text: &str) -> Option<T> {
    let read = text.parse::<T>();
    assert_eq!(format!(" {text}\r\n").parse::<T>().is_ok(), read.is_ok());
    read.inspect_err(|message| assert_eq!(printable(message), **message)).ok()
}

fn reads_back<T: FromStr<Err = String> + Display + PartialEq + Debug>(text: &str) {
    if let Some(value) = typed::<T>(text) {
        assert_eq!(value.to_string().parse(), Ok(value));
    }
}

/// Quantities, times, names and patterns: what is accepted can be stored and read again.
pub fn value(_: usize, input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    reads_back::<Share>(text);
    reads_back::<Dollars>(text);
    reads_back::<Span>(text);
    reads_back::<Hint>(text);
    reads_back::<FaultKind>(text);
    reads_back::<Provider>(text);
    if let Some(Count(count)) = typed(text) {
        assert_eq!(count.to_string().parse(), Ok(Count(count)));
    }
    let _ = (typed::<Speed>(text), typed::<Server>(text), typed::<HostPattern>(text));
    let _ = text.parse::<Fingerprint>();
    let patterns = Patterns::new(text.split(','));
    let stored: Patterns = serde_json::from_value(serde_json::json!(patterns)).unwrap();
    assert_eq!(stored.matches(text), patterns.matches(text));
}

/// Routes, queries, and the making safe of text.
pub fn route(_: usize, input: &[u8]) {
    let (text, none) = (&*String::from_utf8_lossy(input), HeaderMap::new());
    let (path, api) = (redact::without_keys(text), api::detect(&Method::POST, text));
    assert_eq!(api::detect(&Method::POST, &path), api);
    api::read_request(api, text, &none, b"{}", 0);
    hosts::detect(text, text, &none);
    let query = path.split_once('?').unwrap_or_default().1;
    assert!(redact::parameters(query).all(|(_, key)| key.is_none()));
    assert!(!redact::scrub(&format!("{text} sk-PLANTED0123456789 {text}")).contains("PLANTED0123"));
    assert!(!printable(text).contains(char::is_control));
    let json = printable_json(&Value::from(text).to_string());
    assert!(
        !json.contains(char::is_control) && serde_json::from_str::<Value>(&json).unwrap() == text
    );
}

/// A preset that is accepted can be written out and read again, and runs.
pub fn preset(choice: usize, input: &[u8]) {
    let Ok((_, settings)) = parse_preset(&String::from_utf8_lossy(input), "p", "p.toml") else {
        return;
    };
    let written = preset_toml("", &settings);
    let (_, again) = parse_preset(&written, "p", "p.toml").unwrap();
    assert_eq!(preset_toml("", &again), written);

    let (mut engine, mut events) = (Engine::new(settings, 1, UTC), Vec::new());
    let provider = Provider::ALL[choice % Provider::ALL.len()];
    let target = Target { provider, model: Some("gpt-4.1".into()), ..Target::default() };
    let seconds = [0, 0, 1, 61, 61, 4_000, 90_000];
    for (at, tokens) in seconds.map(Micros::secs).into_iter().zip([9, 50_000, u64::MAX].repeat(3)) {
        let (target, output_cap, api) = (target.clone(), Some(tokens), api_of(choice));
        let request =
            Arrival { at, utc: UTC, api, target, output_cap, stream: true, ..Arrival::default() };
        let admitted = engine.admit(request, &[], &|_| None, None);
        if let Decision::Refuse { planned, .. } = &admitted.decision {
            provider::refuse(planned, &admitted.arrival, 1);
        }
        let usage = Some(Usage { input: tokens, output: tokens, ..Usage::default() });
        engine.settle(admitted.ticket, Outcome { at, usage, ..Outcome::default() });
        engine.take_events(at, &mut events);
    }
    fold(&events);
}

/// A recording's lines: whatever they say, every report can be made.
pub fn events(_: usize, input: &[u8]) {
    let lines = input.split(|byte| *byte == b'\n');
    fold(&lines.filter_map(|line| serde_json::from_slice(line).ok()).collect::<Vec<_>>());
}

fn fold(events: &[Event]) {
    let (info, sink) = (RunInfo::default(), std::io::sink());
    let mut ledger = Ledger::new(info.clone(), AuditOptions::default());
    let (mut attempts, mut support) = (AttemptList::default(), Support::new(&info));
    for event in events {
        ledger.apply(event);
        attempts.apply(event);
    }
    ledger.snapshot(events.last().map(Event::at).unwrap_or_default());
    let run = ledger.report();
    serde_json::from_str::<Value>(&report::json(&run)).unwrap();
    let page = report::html("", &run, &ledger.audit().scope_series());
    for text in [report::text(&run, false), report::markdown(&run), report::junit(&run), page] {
        assert!(!text.contains('\x1b'));
    }
    let (mut csv, mut har) = (Csv::start(sink).unwrap(), Har::start(sink).unwrap());
    for attempt in attempts.finish() {
        csv.write(&attempt).and_then(|()| har.write(&attempt)).unwrap();
        support.add(&attempt);
    }
    support.finish().text();
}
