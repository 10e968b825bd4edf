//! An attempt in flight. It meters the response as it flows, and settles exactly once: when the
//! body ends or fails, or when it is dropped, which means that the client left.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http_body_util::BodyExt;
use hyper::body::{Body as _, SizeHint};
use jiff::Timestamp;

use super::body::{Body, Broken, Faithful, Polled, made_by, set_headers, whole};
use super::guard::text;
use super::intake::LARGEST_KEPT_BODY;
use super::socket::Client;
use super::{Gate, Proxy, Response};
use crate::api::{ReplyFacts, ReplyMeter, without_prompt};
use crate::engine::Ticket;
use crate::provider::readings::is_limit_header;
use crate::provider::{self, classify};
use crate::traffic::redact::Secrets;
use crate::traffic::text::clip;
use crate::traffic::{
    Arrival, Cause, Dimension, Ending, Headers, Level, Micros, Origin, Outcome, ReplyBody,
    ReplyChunk, Usage,
};

/// How many bytes of an error's body the screen can show.
const KEPT_OF_ERROR: usize = 4 << 10;

/// How often a stream's output is charged and shown.
const PROGRESS_EVERY: Micros = Micros::millis(250);
static REQUEST_ID_HEADERS: [HeaderName; 4] = [
    HeaderName::from_static("apim-request-id"),
    HeaderName::from_static("x-request-id"),
    HeaderName::from_static("request-id"),
    HeaderName::from_static("x-amzn-requestid"),
];

pub(super) struct Attempt {
    pub arrival: Arc<Arrival>,
    pub outcome: Outcome,
    pub client: Arc<Client>,
    pub secrets: Secrets,
    /// The request's body, which the upstream's error may quote. A stream lets go of it at its first
    /// output, so that long streams do not each hold their prompt.
    pub quotable: Bytes,
    pub seed: u64,
    gate: Arc<Gate>,
    /// None once settled.
    ticket: Option<Ticket>,
    meter: Option<ReplyMeter>,
    /// The cause of a refusal that we made.
    cause: Option<Cause>,
    /// The levels that headers show, where they differ from those on arrival.
    shown_levels: Option<Vec<Level>>,
    /// How much more of the reply may be kept, if bodies are recorded.
    room_to_keep: Option<usize>,
    next_progress: Micros,
}

impl Attempt {
    /// Boxed, since it is large and changes hands.
    pub fn new(
        proxy: &Proxy,
        client: Arc<Client>,
        arrival: Arc<Arrival>,
        ticket: Ticket,
        secrets: Secrets,
        seed: u64,
    ) -> Box<Self> {
        Box::new(Self {
            arrival,
            outcome: Outcome::default(),
            client,
            secrets,
            quotable: Bytes::new(),
            seed,
            gate: proxy.gate.clone(),
            ticket: Some(ticket),
            meter: None,
            cause: None,
            shown_levels: None,
            room_to_keep: proxy.options.record_bodies.then_some(LARGEST_KEPT_BODY),
            next_progress: Micros::ZERO,
        })
    }

    /// Marks `response` as our refusal for `cause`.
    pub fn announce(&mut self, cause: Option<Cause>, response: &mut Response) {
        self.cause = cause;
        if let Some(cause) = cause {
            response
                .headers_mut()
                .insert("x-throttlelab-cause", HeaderValue::from_static(cause.name()));
        }
    }

    /// A response that says why we could not get one.
    pub fn own_failure(&mut self, status: u16, reason: &str) -> Response {
        self.outcome.origin = Origin::Proxy;
        self.gate.problem(self.secrets.scrub(reason));
        let rendered = provider::own_error(
            status,
            &format!("throttlelab: {reason}"),
            &self.arrival,
            self.seed,
        );
        made_by(Origin::Proxy, status, &rendered.headers, whole(rendered.body))
    }

    /// Charges the output of a reply that is complete before its head goes out, so that the
    /// headers show it.
    pub fn produced(&mut self, output: u64) {
        let is_output = |level: &Level| level.dimension == Dimension::Otpm;
        if self.arrival.levels.iter().any(is_output) {
            let usage = self.usage_so_far(output);
            let Some(ticket) = &mut self.ticket else { return };
            let now = self.gate.with(|engine, now| engine.follow(ticket, &usage, now));
            let on_arrival = self.arrival.levels.iter().filter(|level| !is_output(level)).cloned();
            self.shown_levels = Some(on_arrival.chain(now.into_iter().filter(is_output)).collect());
        }
    }

    /// Replaces the upstream's rate-limit headers with those of our limits.
    pub fn show_limits(&mut self, response: &mut Response) {
        let (request, status) = (&self.arrival, response.status().as_u16());
        if !request.shows_our_limits(status) {
            return;
        }
        let mut ours = Headers::with_capacity(1_024);
        let levels = self.shown_levels.as_ref().unwrap_or(&request.levels);
        provider::limit_headers(levels, request, request.utc, &mut ours);
        self.outcome.upstream_headers = self.limit_headers_of(response.headers());
        set_headers(response.headers_mut(), &ours);
    }

    fn limit_headers_of(&self, headers: &HeaderMap) -> Headers {
        let mut kept = Headers::default();
        for (name, value) in headers.iter().filter(|(name, _)| is_limit_header(name.as_str())) {
            if kept.is_empty() {
                kept = Headers::with_capacity(256);
            }
            if let Some(value) = value.to_str().ok().filter(|value| !self.secrets.appear_in(value))
            {
                kept.push_checked(name, clip(value, 200));
            }
        }
        kept
    }

    /// Ends the attempt with a dropped connection.
    pub fn cut(&mut self, broken: Broken) -> Broken {
        self.outcome.error = Some(self.secrets.scrub(&broken.0));
        self.settle(Ending::Cut);
        broken
    }

    /// Notes the head of `response`, and wraps its body to be metered.
    pub fn respond(mut self: Box<Self>, response: Response) -> Response {
        let (status, headers) = (response.status().as_u16(), response.headers());
        let meter = ReplyMeter::new(self.arrival.api, status, headers, self.room_to_keep.is_some());
        let request_id = REQUEST_ID_HEADERS.iter().find_map(|name| text(headers, name));
        self.outcome.request_id = request_id.map(|id| self.secrets.hide_and_clip(id, 200));
        self.outcome.headers = self.limit_headers_of(headers);
        self.outcome.body = self.room_to_keep.map(|_| {
            Box::new(ReplyBody {
                content_type: text(headers, header::CONTENT_TYPE).unwrap_or_default().into(),
                ..ReplyBody::default()
            })
        });
        (self.outcome.status, self.outcome.head_at) = (Some(status), Some(self.gate.now()));
        if meter.is_stream() {
            self.report_progress(0, self.outcome.headers.clone());
        }
        self.meter = Some(meter);
        // hyper drops the body of these unread, which is not the client's leaving.
        let is_bodiless = matches!(status, 204 | 304) || self.arrival.method == "HEAD";
        if is_bodiless || response.body().is_end_stream() {
            self.settle(Ending::Complete);
        }
        let client = Some(self.client.clone());
        response
            .map(|body| Faithful { body: Metered { body, attempt: self }, client }.boxed_unsync())
    }

    fn usage_so_far(&self, output: u64) -> Usage {
        let (input, cached) = (self.arrival.input_estimate, self.arrival.cached_estimate);
        let reported = self.meter.as_ref().and_then(ReplyMeter::input_so_far);
        Usage { output, ..reported.unwrap_or(Usage { input, cached, output, estimated: true }) }
    }

    fn report_progress(&mut self, output: u64, headers: Headers) {
        let usage = self.usage_so_far(output);
        if let Some(ticket) = &mut self.ticket {
            self.gate.with(|engine, now| engine.progress(ticket, &usage, headers, now));
        }
    }

    fn observe(&mut self, chunk: &Bytes, is_last: bool) {
        let Some(meter) = &mut self.meter else { return };
        let now = self.gate.now();
        meter.feed(chunk);
        self.outcome.first_byte_at.get_or_insert(now);
        self.outcome.last_byte_at = Some(now);
        if let (Some(room), Some(kept)) = (&mut self.room_to_keep, &mut self.outcome.body) {
            let text = meter.take_text();
            kept.partial |= text.len() > *room;
            if !kept.partial && !text.is_empty() {
                *room -= text.len();
                kept.chunks.push(ReplyChunk { after: now - self.arrival.at, text });
            }
        }
        if !is_last && now >= self.next_progress && meter.is_stream() && meter.output_so_far() > 0 {
            let output = meter.output_so_far();
            (self.next_progress, self.quotable) = (now + PROGRESS_EVERY, Bytes::new());
            self.report_progress(output, Headers::default());
        }
    }

    fn settle(&mut self, ending: Ending) {
        let Some(ticket) = self.ticket.take() else { return };
        self.outcome.ending = ending;
        if let Some(meter) = self.meter.take() {
            // SDKs hang up as soon as they have read a stream's end marker.
            if ending == Ending::ClientLeft && meter.saw_end() {
                self.outcome.ending = Ending::Complete;
            }
            let facts = meter.finish(self.arrival.input_estimate);
            self.conclude(facts);
        }
        let mut outcome = std::mem::take(&mut self.outcome);
        self.gate.with(|engine, now| {
            outcome.at = now;
            engine.settle(ticket, outcome);
        });
    }

    fn conclude(&mut self, facts: ReplyFacts) {
        let (outcome, request) = (&mut self.outcome, &self.arrival);
        (outcome.usage, outcome.finish, outcome.delivered) =
            (facts.usage, facts.finish, facts.delivered);
        if facts.truncated && outcome.ending == Ending::Complete {
            outcome.ending = Ending::Truncated;
        }
        if let Some(kept) = &mut outcome.body {
            kept.partial |= facts.text_lost;
            hide_secrets(kept, &self.secrets);
        }
        if facts.error_text.is_none() && outcome.status < Some(400) {
            return;
        }
        let body = self.secrets.scrub(&facts.error_text.unwrap_or_default());
        let response = classify::Response {
            provider: Some(request.target.provider),
            host: &request.target.host,
            path: &request.path,
            status: outcome.status,
            headers: &outcome.headers,
            body: &body,
            utc: Timestamp::now(),
        };
        // Even our own refusals are read back from the wire: the app is judged by what it was told.
        // A preset's own reply was read as it was made.
        if outcome.refusal.is_none() && outcome.origin != Origin::Proxy {
            outcome.refusal = classify::classify(&response).map(Box::new);
        }
        match &mut outcome.refusal {
            Some(refusal) => {
                refusal.cause = self.cause.unwrap_or(refusal.cause);
                // A stream that refuses before any output has used nothing.
                outcome.usage.take_if(|usage| usage.estimated && facts.delivered == 0);
            }
            None => outcome.error = outcome.error.take().or_else(|| classify::error_message(&body)),
        }
        let message = outcome.refusal.as_mut().map(|refusal| &mut refusal.message);
        if let Some(message) = message.or(outcome.error.as_mut())
            && !self.quotable.is_empty()
        {
            *message = without_prompt(message, &self.quotable);
        }
        outcome.error_body = Some(if body.len() > KEPT_OF_ERROR {
            clip(&body, KEPT_OF_ERROR).to_owned()
        } else {
            body
        });
    }
}

/// A key can be split between chunks, so the reply is searched whole; one that holds a key gives
/// up its timing.
fn hide_secrets(kept: &mut ReplyBody, secrets: &Secrets) {
    let joined: String = kept.chunks.iter().map(|chunk| &*chunk.text).collect();
    let text = secrets.scrub(&joined);
    if let Some(last) = kept.chunks.last().filter(|_| text != joined) {
        kept.chunks = vec![ReplyChunk { after: last.after, text }];
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.settle(Ending::ClientLeft);
    }
}

struct Metered {
    body: Body,
    attempt: Box<Attempt>,
}

impl hyper::body::Body for Metered {
    type Data = Bytes;
    type Error = Broken;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> Polled {
        let Self { body, attempt } = self.get_mut();
        let frame = ready!(Pin::new(&mut *body).poll_frame(cx))
            .map(|frame| frame.map_err(|error| attempt.cut(error)));
        let chunk = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        // hyper polls no further after the last data or the trailers.
        let is_last = chunk.is_none() || body.is_end_stream();
        if let Some(chunk) = chunk {
            attempt.observe(chunk, is_last);
        }
        if is_last {
            attempt.settle(Ending::Complete);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
