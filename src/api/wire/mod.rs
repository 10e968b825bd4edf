//! One module for each API, and the table that the shared code reaches them through.

mod chat;
mod completions;
mod embeddings;
mod gemini;
mod messages;
mod other;
mod responses;

use std::fmt::Display;

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::Value;

use super::json::{Json, Reader, object};
use super::reply::{Extract, Framing};
use super::request::Field;
use super::simulator::{ParsedRequest, Random, Simulated};
use crate::traffic::{Api, Provider};

pub(super) const EVENT_STREAM: &str = "text/event-stream; charset=utf-8";

pub(super) struct Wire {
    /// What a top-level key of a request is for.
    pub field: fn(&[u8]) -> Field,
    /// Reads a plain reply, or the data of one event.
    pub read_reply: fn(&mut Reader, &mut Extract),
    pub error_frames: fn(&StreamError, &Progress) -> String,
    pub simulate: fn(&mut ParsedRequest) -> Simulated,
}

impl Wire {
    pub fn of(api: Api) -> &'static Self {
        match api {
            Api::ChatCompletions => &chat::WIRE,
            Api::Completions => &completions::WIRE,
            Api::Responses => &responses::WIRE,
            Api::Embeddings => &embeddings::WIRE,
            Api::Messages => &messages::WIRE,
            Api::Gemini => &gemini::WIRE,
            Api::Other => &other::WIRE,
        }
    }
}

/// An error to send inside a 200 stream.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StreamError {
    pub provider: Provider,
    /// The error's `type`, or Gemini's status name.
    pub kind: String,
    pub code: Option<String>,
    pub message: String,
    /// The error's `details`, where Anthropic and Gemini say which limit it was.
    pub details: Option<Value>,
    pub status: u16,
    pub request_id: String,
    /// For the `headers` object that Responses errors may nest.
    pub headers: Vec<(String, String)>,
}

/// What the client has had of a stream, which an error has to follow on from.
#[derive(Debug, Clone, Default)]
pub(super) struct Progress {
    pub framing: Option<Framing>,
    /// An item of an array has passed.
    pub array_open: bool,
    pub next_sequence: u64,
    /// The latest response object of the Responses API.
    pub response: Vec<u8>,
}

impl Progress {
    pub fn note(&mut self, framing: Framing, extract: &Extract, data: &[u8]) {
        self.array_open = framing == Framing::Array;
        if let Some(sequence) = extract.sequence {
            self.next_sequence = sequence.saturating_add(1);
        }
        if let Some(span) = extract.response.clone() {
            data[span].clone_into(&mut self.response);
        }
    }
}

/// A whole 200 stream that does nothing but refuse.
pub fn refused_stream(
    api: Api,
    model: &str,
    error: &StreamError,
    seed: u64,
    utc: Timestamp,
) -> Bytes {
    match api {
        Api::Responses => responses::refused(model, error, &mut Random::new(seed), utc),
        _ => (Wire::of(api).error_frames)(error, &Progress::default()),
    }
    .into()
}

pub fn stream_content_type(api: Api) -> &'static str {
    if api == Api::Gemini { "text/event-stream" } else { EVENT_STREAM }
}

/// An event with no name.
fn data_event(data: &impl Display) -> String {
    format!("data: {data}\n\n")
}

/// An event whose name is also its data's `type`.
fn typed_event(kind: &str, members: &Json) -> String {
    format!("event: {kind}\ndata: {}\n\n", object! {"type": kind}.and(members))
}
