//! Made-up replies that real SDKs accept. The same request and seed give the same bytes.

mod answer;
mod described;
mod parsed;
mod pattern;
mod prose;
mod random;
mod schema;
mod script;

use std::fmt;

use bytes::Bytes;
use http::Method;
use jiff::Timestamp;

pub(super) use answer::{Answer, Tool, ToolChoice, Wanted};
pub(super) use parsed::{ParsedRequest, either_case};
pub(super) use random::Random;
pub(super) use script::{GAP, Script};

use super::RequestFacts;
use super::json::Json;
use super::wire::Wire;
use crate::traffic::{Api, Provider};

#[derive(Debug, Clone, Copy)]
pub struct Simulation<'a> {
    pub api: Api,
    pub provider: Provider,
    pub method: &'a Method,
    /// With its query.
    pub path: &'a str,
    pub body: &'a [u8],
    pub facts: &'a RequestFacts,
    /// The input tokens that the prompt cache served, and those it stored.
    pub cache_read: u64,
    pub cache_written: u64,
    pub seed: u64,
    pub utc: Timestamp,
}

pub enum SimulatedReply {
    /// A JSON body.
    Plain {
        body: Bytes,
        output_tokens: u64,
    },
    Stream {
        content_type: &'static str,
        frames: Box<dyn Iterator<Item = Frame> + Send>,
    },
    /// The caller wraps this in the provider's error envelope.
    Invalid {
        status: u16,
        message: String,
    },
}

impl SimulatedReply {
    pub(super) fn plain(body: Json, output_tokens: u64) -> Self {
        Self::Plain { body: body.into_bytes().into(), output_tokens }
    }
}

impl fmt::Debug for SimulatedReply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain { body, .. } => write!(f, "Plain({body:?})"),
            Self::Stream { content_type, .. } => write!(f, "Stream({content_type})"),
            Self::Invalid { status, message } => write!(f, "Invalid({status}, {message})"),
        }
    }
}

/// One event of a stream, and the output tokens in it, by which the caller paces the stream.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub bytes: Bytes,
    pub tokens: u64,
}

/// Why a request gets no reply.
#[derive(Debug)]
pub(super) struct Invalid {
    pub status: u16,
    pub message: String,
}

impl Invalid {
    pub fn new(message: String) -> Self {
        Self { status: 400, message }
    }
}

pub(super) type Simulated = Result<SimulatedReply, Invalid>;

pub fn simulate(request: &Simulation) -> SimulatedReply {
    ParsedRequest::new(request)
        .and_then(|mut parsed| (Wire::of(request.api).simulate)(&mut parsed))
        .unwrap_or_else(|Invalid { status, message }| SimulatedReply::Invalid { status, message })
}
