//! How an attempt ended, boiled down to what that means for a retry.

use crate::traffic::{Advice, Arrival, Cause, Ending, FaultKind, Micros, Origin, Outcome, Refusal};

/// How early a retry may be without blame: timers and clocks are not exact.
pub const SLACK: Micros = Micros::millis(25);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HintSource {
    Header,
    /// A field of the body, such as Gemini's `RetryInfo`, or a header of a preset's own.
    Field,
    /// The error's message.
    Prose,
}

/// An advised wait.
#[derive(Debug, Clone, Copy)]
pub struct Hint {
    /// The wait that an SDK would read.
    pub advised: Micros,
    /// When the shortest of the response's hints runs out.
    pub until: Micros,
    pub source: HintSource,
}

impl Hint {
    fn of(refusal: &Refusal, outcome: &Outcome) -> Option<Self> {
        let advised = refusal.wait.filter(|wait| *wait > Micros::ZERO)?;
        let mut until =
            outcome.head_at.unwrap_or(outcome.at) + refusal.shortest_wait.unwrap_or(advised);
        // An HTTP date has whole seconds, and the client reads it against its own clock.
        if outcome.headers.get("retry-after").is_some_and(|value| value.contains(':')) {
            until = until - Micros::SECOND;
        }
        let source = match refusal.provider.as_str() {
            _ if refusal.wait_in_header => HintSource::Header,
            _ if refusal.own_wait_header.is_some() => HintSource::Field,
            "gemini" => HintSource::Field,
            _ => HintSource::Prose,
        };
        Some(Self { advised, until, source })
    }
}

/// What an attempt's end means for a retry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EndKind {
    Success,
    /// Worth a retry.
    Transient,
    /// Sending the same again cannot succeed.
    Terminal,
    /// A stream failed after it had delivered output.
    Interrupted,
    /// The client left a silent response.
    TimedOut,
    /// The client cancelled, or got an error such as a 404 that is no concern of ours.
    Other,
}

#[derive(Debug, Clone, Copy)]
pub struct End {
    pub at: Micros,
    pub kind: EndKind,
    pub status: Option<u16>,
    pub ending: Ending,
    pub origin: Origin,
    pub cause: Option<Cause>,
    pub hint: Option<Hint>,
    /// The [`fault_key`] of the fault that hit it.
    pub fault: Option<u64>,
}

pub fn fault_key(id: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(id.as_bytes())
}

impl End {
    /// A client that leaves after this much silence has timed out, rather than changed its mind.
    const TIMEOUT_SILENCE: Micros = Micros::secs(5);

    pub fn of(arrival: &Arrival, outcome: &Outcome) -> Self {
        let refusal = outcome.refusal.as_ref();
        Self {
            at: outcome.at,
            kind: Self::kind(arrival, outcome),
            status: outcome.status,
            ending: outcome.ending,
            origin: outcome.origin,
            cause: refusal.map(|refusal| refusal.cause),
            hint: refusal.and_then(|refusal| Hint::of(refusal, outcome)),
            fault: arrival.fault_id.as_deref().map(fault_key),
        }
    }

    fn kind(arrival: &Arrival, outcome: &Outcome) -> EndKind {
        if outcome.succeeded() {
            return EndKind::Success;
        }
        let left = outcome.ending == Ending::ClientLeft
            && outcome.refusal.is_none()
            && outcome.status.is_none_or(|status| status < 400);
        let held_up = matches!(
            arrival.fault,
            Some(FaultKind::Hang | FaultKind::StreamStall | FaultKind::Latency)
        ) || outcome.at - outcome.last_byte_at.unwrap_or(arrival.at)
            >= Self::TIMEOUT_SILENCE;
        match (&outcome.refusal, outcome.status) {
            // Some clients close a stream as soon as they have its finish reason.
            _ if left && outcome.finish.is_some() => EndKind::Success,
            _ if left && !held_up => EndKind::Other,
            _ if arrival.stream && outcome.delivered > 0 => EndKind::Interrupted,
            _ if left => EndKind::TimedOut,
            (Some(refusal), _) if refusal.advice != Advice::Wait => EndKind::Terminal,
            (None, Some(400)) => EndKind::Terminal,
            (None, Some(401..=407 | 410..=428 | 430..=499)) => EndKind::Other,
            _ => EndKind::Transient,
        }
    }

    pub fn is_worth_retrying(&self) -> bool {
        matches!(self.kind, EndKind::Transient | EndKind::TimedOut)
    }

    /// Whether the client must choose its own delay before a retry.
    pub fn calls_for_backoff(&self) -> bool {
        self.kind == EndKind::Transient && self.hint.is_none()
    }

    /// When a retry is in order.
    pub fn ready(&self) -> Micros {
        self.hint.map_or(self.at, |hint| hint.until)
    }

    /// Whether an SDK would retry this by itself.
    pub fn sdk_retries(&self) -> bool {
        matches!(self.status, None | Some(408 | 409 | 429 | 500..))
    }
}
