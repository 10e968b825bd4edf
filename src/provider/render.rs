//! From a decision to the status, headers and body that a provider would send.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::{apim, dialect};
use crate::traffic::{Arrival, Cause, Dimension, Headers, Level, Micros, Provider, Role};

/// A refusal that we decided on, with all that a provider might say about it.
#[derive(Debug, Clone, PartialEq)]
pub struct PlannedRefusal {
    pub cause: Cause,
    /// Whole milliseconds, never zero. None where no hint is given.
    pub wait: Option<Micros>,
    /// If the hint is an HTTP date: how long after the arrival the wait begins.
    pub date_from: Option<Micros>,
    /// The limiter that refused, as it stood before the refusal was counted.
    pub binding: Option<Level>,
    /// What the request asked of `binding`.
    pub requested: u64,
    /// What the headers report.
    pub levels: Vec<Level>,
}

impl PlannedRefusal {
    /// Whether it can come inside a 200. A gateway refuses before any stream begins, and an error
    /// that only a header tells from a passing one would be mistaken for that.
    pub fn fits_in_a_stream(&self, request: &Arrival) -> bool {
        let provider = request.target.provider;
        let sent = dialect(provider).nearest(self.cause, self.wait);
        !is_from_gateway(sent) && (provider, sent) != (Provider::Anthropic, Cause::RequestTooLarge)
    }

    pub(super) fn limit(&self) -> u64 {
        self.binding.as_ref().map_or(0, stated_limit)
    }

    pub(super) fn dimension(&self) -> Option<Dimension> {
        self.binding.as_ref().map(|level| level.dimension)
    }
}

fn is_from_gateway(cause: Cause) -> bool {
    matches!(cause, Cause::GatewayRate | Cause::GatewayQuota)
}

/// The limit in force, as a setting would state it: a short request window is scaled back up.
pub(super) fn stated_limit(level: &Level) -> u64 {
    if level.dimension == Dimension::Rpm { level.configured } else { level.limit }
}

/// An error's parts, before they are put in a body or a stream event.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WireError {
    pub status: u16,
    pub kind: &'static str,
    pub code: Option<&'static str>,
    pub param: Option<&'static str>,
    pub message: String,
    pub details: Option<Value>,
    /// Whether the response also carries the rate-limit headers.
    pub(super) shows_limits: bool,
    pub(super) should_retry: Option<bool>,
}

impl WireError {
    pub(super) fn new(
        status: u16,
        kind: &'static str,
        code: Option<&'static str>,
        message: impl Into<String>,
    ) -> Self {
        Self { status, kind, code, message: message.into(), ..Self::default() }
    }

    pub(super) fn showing_limits(self) -> Self {
        Self { shows_limits: true, ..self }
    }
}

/// A whole error response.
#[derive(Debug, Clone, PartialEq)]
pub struct Rendered {
    /// The cause that was sent: the provider's nearest, if it has no such error.
    pub cause: Option<Cause>,
    pub error: WireError,
    pub request_id: String,
    /// The wait hints alone, which are also among `headers`.
    pub hints: Headers,
    pub headers: Headers,
    pub body: String,
}

/// Renders a refusal. The same `seed` gives the same ids.
pub fn refuse(planned: &PlannedRefusal, request: &Arrival, seed: u64) -> Rendered {
    let dialect = dialect(request.target.provider);
    let cause = dialect.nearest(planned.cause, planned.wait);
    let planned = &PlannedRefusal { cause, ..planned.clone() };
    let from_gateway = is_from_gateway(cause);
    let error = if from_gateway { apim::error(planned) } else { dialect.error(planned, request) };

    let mut hints = Headers::default();
    match (planned.wait, planned.date_from) {
        (Some(wait), Some(from)) => hints.push("retry-after", &http_date(request.utc, from + wait)),
        (Some(wait), None) if from_gateway => retry_after(wait, &mut hints),
        (Some(wait), None) => dialect.hint(wait, &mut hints),
        (None, _) => {}
    }
    let mut rendered = if from_gateway {
        let headers = Headers::from_iter([("content-type", "application/json")]);
        let (body, request_id) = (apim::body(&error), String::new());
        Rendered { cause: None, error, request_id, hints: Headers::default(), headers, body }
    } else {
        respond(error, request, &planned.levels, seed)
    };
    hints.iter().for_each(|(name, value)| rendered.headers.push(name, value));
    Rendered { cause: Some(cause), hints, ..rendered }
}

/// Puts a message of our own in the provider's envelope, so that SDKs show it.
pub fn own_error(status: u16, message: &str, request: &Arrival, seed: u64) -> Rendered {
    respond(dialect(request.target.provider).plain_error(status, message), request, &[], seed)
}

fn respond(error: WireError, request: &Arrival, levels: &[Level], seed: u64) -> Rendered {
    let dialect = dialect(request.target.provider);
    let mut headers = Headers::from_iter([("content-type", "application/json")]);
    if error.shows_limits {
        limit_headers(levels, request, request.utc, &mut headers);
    }
    if let Some(should_retry) = error.should_retry {
        headers.push("x-should-retry", if should_retry { "true" } else { "false" });
    }
    let request_id = identify(request, seed, &mut headers);
    let body = dialect.body(&error, request, &request_id);
    Rendered { cause: None, error, request_id, hints: Headers::default(), headers, body }
}

/// Adds the headers that name a response and its sender, and returns its request id.
pub fn identify(request: &Arrival, seed: u64, headers: &mut Headers) -> String {
    dialect(request.target.provider).identify(Ids(seed), request.api, headers)
}

/// Adds the provider's rate-limit headers for `levels`, as they stand at `utc`.
pub fn limit_headers(levels: &[Level], request: &Arrival, utc: Timestamp, headers: &mut Headers) {
    dialect(request.target.provider).limit_headers(VisibleLevels(levels), request, utc, headers);
}

/// The page that an edge network sends when the service behind it does not answer.
pub const BAD_GATEWAY_PAGE: &str = "<html>\r\n<head><title>502 Bad Gateway</title></head>\r\n<body>\r\n\
    <center><h1>502 Bad Gateway</h1></center>\r\n<hr><center>cloudflare</center>\r\n</body>\r\n</html>\r\n";

/// The levels that a provider can see: those of a gateway in front of it are left out.
#[derive(Clone, Copy)]
pub(super) struct VisibleLevels<'a>(&'a [Level]);

impl<'a> VisibleLevels<'a> {
    pub fn all(self) -> impl Iterator<Item = &'a Level> {
        self.0.iter().filter(|level| level.role != Role::Gateway)
    }

    /// Of these dimensions, the level with the least left; the first listed wins a tie.
    pub fn tightest(self, dimensions: &[Dimension]) -> Option<&'a Level> {
        let of = |dimension| self.all().filter(move |level| level.dimension == dimension);
        dimensions.iter().copied().flat_map(of).min_by_key(|level| level.remaining())
    }
}

/// Made-up but repeatable identifiers.
#[derive(Clone, Copy)]
pub(super) struct Ids(u64);

impl Ids {
    pub fn bits(self, purpose: &str) -> u128 {
        xxh3_128_with_seed(purpose.as_bytes(), self.0)
    }

    pub fn uuid(self, purpose: &str) -> String {
        let hex = format!("{:032x}", self.bits(purpose));
        format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
    }
}

/// Rounded up, so that a client that reads only this header is never early.
pub(super) fn retry_after(wait: Micros, headers: &mut Headers) {
    headers.push_number("retry-after", wait.ceil_secs());
}

/// The first whole second that is `wait` or more after `utc`.
pub fn whole_second_after(utc: Timestamp, wait: Micros) -> Timestamp {
    let moment = utc.checked_add(Duration::from(wait)).unwrap_or(Timestamp::MAX);
    let second = moment.as_second() + i64::from(moment.subsec_nanosecond() > 0);
    Timestamp::from_second(second).unwrap_or(moment)
}

fn http_date(utc: Timestamp, wait: Micros) -> String {
    let moment = whole_second_after(utc, wait);
    DateTimePrinter::new().timestamp_to_rfc9110_string(&moment).unwrap_or_default()
}

pub(super) fn indented(value: &Value, indent: &str) -> String {
    let mut bytes = Vec::new();
    let formatter = PrettyFormatter::with_indent(indent.as_bytes());
    value
        .serialize(&mut Serializer::with_formatter(&mut bytes, formatter))
        .expect("JSON in memory");
    String::from_utf8(bytes).expect("JSON is UTF-8")
}
