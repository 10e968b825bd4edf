//! What the engine tells the proxy to do with a request.

use super::answer::{Answer, Extras};
use crate::fault::Hit;
use crate::provider::{self, PlannedRefusal};
use crate::traffic::{Api, Arrival, Cause, FaultKind, Micros, Origin};

const USUAL_EVENTS_BEFORE_STREAM_FAULT: u64 = 3;

#[derive(Debug)]
pub enum Decision {
    /// Let the upstream answer. `cache_written` is the input that a prompt cache would store.
    Pass {
        cache_written: u64,
        spoil: Option<Box<Spoil>>,
        extras: Option<Box<Extras>>,
    },
    Refuse {
        planned: Box<PlannedRefusal>,
        origin: Origin,
        in_stream: bool,
    },
    /// Drop the connection with no response.
    Reset,
    /// Never answer.
    Hang,
    BadGateway,
    /// A reply that a preset spells out.
    Canned(Box<Answer>),
}

impl Decision {
    pub(super) fn refuse(
        planned: PlannedRefusal,
        origin: Origin,
        in_stream: bool,
        request: &Arrival,
    ) -> Self {
        let in_stream = in_stream && request.stream && planned.fits_in_a_stream(request);
        Self::Refuse { planned: planned.into(), origin, in_stream }
    }
}

/// What to do to an admitted request's stream.
#[derive(Debug)]
pub struct Spoil {
    pub kind: FaultKind,
    /// Output events to deliver first.
    pub after: u64,
    /// When a stall ends, if ever.
    pub resume_after: Option<Micros>,
    /// What `stream-error` sends.
    pub error: Option<PlannedRefusal>,
}

impl Spoil {
    pub(super) fn of(Hit { kind, fault, delay, .. }: &Hit, request: &Arrival) -> Self {
        let usual = if matches!(request.api, Api::Messages | Api::Gemini) {
            Cause::Overloaded
        } else {
            Cause::ServerError
        };
        let error = || {
            provider::plan_injected(fault.error.unwrap_or(usual), fault.retry_after, request, &[])
        };
        Self {
            kind: *kind,
            after: fault.after.unwrap_or(USUAL_EVENTS_BEFORE_STREAM_FAULT),
            resume_after: fault.delay.or(fault.longest_delay).map(|_| *delay),
            error: (*kind == FaultKind::StreamError).then(error),
        }
    }
}
