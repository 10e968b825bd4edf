//! Reads a copy of a reply as it passes. It never fails: what it cannot read, it estimates.

use std::io::{self, Write};
use std::mem;

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::extract::Extract;
use super::framing::{Framing, Splitter, StreamEvent, first_visible_byte};
use super::tally::Tally;
use super::template::Templates;
use super::transcript::Transcript;
use crate::api::decode::{Coding, Decoder};
use crate::api::json::{Outline, without_bom};
use crate::api::wire::Wire;
use crate::traffic::text::clip;
use crate::traffic::{Api, Finish, Usage};

const LONGEST_ERROR: usize = 64 << 10;
const LARGEST_DECODED: usize = 256 << 20;
/// Far more than any model writes. A compressed run of empty events would hold up all traffic.
const MOST_PARSED_EVENTS: u32 = 1_000_000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ReplyFacts {
    /// As reported, or else estimated. None for an error, or an unknown API that reports none.
    pub usage: Option<Usage>,
    pub finish: Option<Finish>,
    /// Roughly how many output tokens passed.
    pub delivered: u64,
    /// A stream ended with no end marker, finish reason or error.
    pub truncated: bool,
    /// The body of an error, or the error events of a stream as they were sent.
    pub error_text: Option<String>,
    /// The text that was kept is not the whole reply.
    pub text_lost: bool,
}

pub struct ReplyMeter {
    decoder: Decoder<Body>,
    /// The rest cannot be decoded, so nothing can be said of it.
    undecodable: bool,
}

impl ReplyMeter {
    pub fn new(api: Api, status: u16, headers: &HeaderMap, keep_text: bool) -> Self {
        let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        let media_type = content_type.split(|&byte| byte == b';').next().unwrap_or_default();
        let is = |name: &str| media_type.trim_ascii().eq_ignore_ascii_case(name.as_bytes());
        let form = match status {
            400.. => Form::Error,
            ..200 | 300.. => Form::Opaque,
            _ if is("text/event-stream") => Form::Stream(Framing::Sse),
            _ if api != Api::Other || is("application/json") => Form::Plain,
            _ => Form::Opaque,
        };
        let transcript = keep_text.then(Transcript::default);
        let body = Body { api, form, transcript, ..Body::default() };
        let coding = Coding::of(headers).filter(|_| keep_text || form != Form::Opaque);
        Self { decoder: Decoder::new(coding, body, LARGEST_DECODED), undecodable: false }
    }

    pub fn feed(&mut self, chunk: &Bytes) {
        self.undecodable = self.undecodable || self.decoder.push(chunk).is_err();
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.decoder.sink().form, Form::Stream(_))
    }

    /// Output tokens, estimated until usage says. Zero until real output has passed.
    pub fn output_so_far(&self) -> u64 {
        self.decoder.sink().events.tally.delivered()
    }

    /// Usage, once a stream has reported its input.
    pub fn input_so_far(&self) -> Option<Usage> {
        self.decoder.sink().events.tally.reported()
    }

    /// The API's end marker, or an error event, has passed.
    pub fn saw_end(&self) -> bool {
        let sum = &self.decoder.sink().events.tally.sum;
        sum.ends || sum.failed
    }

    /// With `keep_text`, the decoded text since the last call, in whole characters.
    pub fn take_text(&mut self) -> String {
        self.decoder.sink_mut().transcript.as_mut().map(Transcript::take).unwrap_or_default()
    }

    pub fn finish(mut self, input_estimate: u64) -> ReplyFacts {
        let mut body = mem::take(self.decoder.sink_mut());
        body.read_remainder();
        let Events { tally, error, .. } = &body.events;
        let is_stream = matches!(body.form, Form::Stream(_));
        let metered = body.api != Api::Other && (is_stream || body.form == Form::Plain);
        let refused = tally.sum.failed && tally.sum.output == 0;
        let unfinished = is_stream && metered && !tally.is_complete();
        let usage = (tally.reported())
            .map(|usage| Usage { estimated: usage.estimated || unfinished, ..usage })
            .or_else(|| (metered && !refused).then(|| tally.estimated(input_estimate)));
        ReplyFacts {
            usage,
            finish: tally.finish(),
            delivered: tally.delivered(),
            truncated: unfinished && !tally.sum.failed && !self.undecodable,
            error_text: (body.form == Form::Error || !error.is_empty())
                .then(|| clip(&String::from_utf8_lossy(error), LONGEST_ERROR).to_owned()),
            text_lost: body.transcript.is_some_and(|text| self.undecodable || text.lost_any()),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Form {
    /// Audio, a file or a redirect: nothing to meter.
    #[default]
    Opaque,
    Error,
    Plain,
    Stream(Framing),
}

/// Takes the decoded bytes.
#[derive(Debug, Default)]
struct Body {
    api: Api,
    form: Form,
    /// The first visible byte has settled `form`.
    begun: bool,
    splitter: Splitter,
    /// A plain body, or the part of an event that has arrived.
    pending: Outline,
    events: Events,
    parsed_events: u32,
    transcript: Option<Transcript>,
}

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(transcript) = &mut self.transcript {
            transcript.push(bytes);
        }
        if !self.begun {
            self.settle_form(bytes);
        }
        match self.form {
            Form::Opaque => {}
            Form::Error => self.events.keep_error(bytes),
            Form::Plain => self.pending.push(bytes),
            Form::Stream(framing) => self.split(framing, bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Body {
    /// SDKs go by what they asked for, so servers get away with the wrong content type.
    fn settle_form(&mut self, bytes: &[u8]) {
        let Some(first) = first_visible_byte(bytes) else { return };
        self.begun = true;
        self.form = match (self.form, first) {
            (Form::Stream(_), b'{') => Form::Plain,
            (Form::Plain | Form::Stream(_), b'[') if self.api == Api::Gemini => {
                Form::Stream(Framing::Array)
            }
            (Form::Plain, b'd' | b'e' | b':') => Form::Stream(Framing::Sse),
            (form, _) => form,
        };
    }

    fn split(&mut self, framing: Framing, mut bytes: &[u8]) -> io::Result<()> {
        let wire = Wire::of(self.api);
        while !bytes.is_empty() {
            let fresh = self.pending.bytes().is_empty();
            if fresh && let Some((length, output)) = self.events.templates.fit(bytes) {
                self.events.tally.sum.output += output;
                bytes = &bytes[length..];
                continue;
            }
            let Some(end) = self.splitter.event_end(framing, bytes) else {
                self.pending.push(bytes);
                break;
            };
            self.parsed_events += 1;
            if self.parsed_events > MOST_PARSED_EVENTS {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            if fresh {
                self.events.read(wire, framing, &bytes[..end]);
            } else {
                self.pending.push(&bytes[..end]);
                self.events.read(wire, framing, self.pending.bytes());
                self.pending.clear();
            }
            bytes = &bytes[end..];
        }
        Ok(())
    }

    fn read_remainder(&mut self) {
        let (wire, bytes) = (Wire::of(self.api), self.pending.bytes());
        match self.form {
            Form::Plain => {
                // Google wraps some errors in an array.
                let json = without_bom(bytes).trim_ascii_start();
                let mut extract = Extract::read(wire, json.strip_prefix(b"[").unwrap_or(json));
                extract.output = self.pending.scaled(extract.output);
                extract.failed &= extract.output == 0;
                if extract.failed {
                    self.events.keep_error(bytes);
                }
                self.events.tally.add(&extract);
            }
            // Some servers leave out the blank line after the last event.
            Form::Stream(framing) => self.events.read(wire, framing, bytes),
            Form::Opaque | Form::Error => {}
        }
    }
}

/// What has been learned from the documents so far.
#[derive(Debug, Default)]
struct Events {
    tally: Tally,
    templates: Templates,
    error: Vec<u8>,
}

impl Events {
    fn read(&mut self, wire: &Wire, framing: Framing, raw: &[u8]) {
        let event = StreamEvent::read(wire, framing, raw);
        self.tally.add(&event.extract);
        self.templates.learn(raw, &event);
        if event.extract.failed {
            self.keep_error(if framing == Framing::Sse { raw } else { &event.data });
        }
    }

    fn keep_error(&mut self, bytes: &[u8]) {
        self.error.extend_from_slice(&bytes[..bytes.len().min(LONGEST_ERROR - self.error.len())]);
    }
}
