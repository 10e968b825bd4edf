//! Calls as the faces see them.

use std::sync::Arc;

use super::Rule;
use super::end::EndKind;
use super::rules::retry::{self, MOST_ATTEMPTS, Offence, Proven};
use super::rules::tally::note;
use super::tracked::{Retry, TrackedAttempt, TrackedCall};
use crate::traffic::{AttemptId, Cause, Ending, Micros};

/// The id of the call's first attempt.
pub type CallId = AttemptId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallState {
    InFlight,
    /// Its last attempt failed and a retry may still come. `until` is the end of the advised
    /// wait, if there was one; it may be past.
    Waiting {
        until: Option<Micros>,
    },
    Succeeded,
    /// Ended with good reason: waiting could not help or would take over a minute, output had
    /// been delivered, or the app cancelled it.
    Stopped,
    /// Given up after a failure that was worth a retry.
    Lost,
    /// The app was stopped, or events were lost, before the call came to an end.
    Unfinished,
}

/// One attempt of a call.
#[derive(Debug, Clone, PartialEq)]
pub struct CallAttempt {
    pub id: AttemptId,
    pub start: Micros,
    /// None while it is in flight.
    pub end: Option<Micros>,
    pub status: Option<u16>,
    pub ending: Ending,
    pub succeeded: bool,
    pub cause: Option<Cause>,
    /// When the advised wait runs out.
    pub wait_until: Option<Micros>,
    /// Nothing but an equal request ties it to the attempt before.
    pub inferred: bool,
    /// The gravest rule that it proves.
    pub rule: Option<Rule>,
}

/// What the app meant to do once: an attempt and its retries.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub scope: Arc<str>,
    pub state: CallState,
    /// More than `attempts` holds if the call is very long: then the middle is left out.
    pub attempt_count: u32,
    /// Never empty.
    pub attempts: Vec<CallAttempt>,
}

impl Call {
    pub(super) fn of(call: &TrackedCall, state: CallState) -> Self {
        let offences = retry::offences(call);
        let view = |attempt: &TrackedAttempt| CallAttempt {
            id: attempt.id,
            start: attempt.start,
            end: attempt.end.map(|end| end.at),
            status: attempt.end.and_then(|end| end.status),
            ending: attempt.end.map_or(Ending::Complete, |end| end.ending),
            succeeded: attempt.end.is_some_and(|end| end.kind == EndKind::Success),
            cause: attempt.end.and_then(|end| end.cause),
            wait_until: attempt.end.and_then(|end| end.hint).map(|hint| hint.until),
            inferred: attempt.inferred(),
            rule: (offences.iter().filter(|(_, id)| *id == attempt.id))
                .min_by_key(|(offence, _)| offence.severity())
                .map(|(offence, _)| offence.rule()),
        };
        let (scope, attempts) = (call.scope.clone(), call.attempts().iter().map(view).collect());
        Self { id: call.id(), scope, state, attempt_count: call.last().number, attempts }
    }
}

/// An attempt's place in its call.
#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    pub call: CallId,
    /// 1 for a first try.
    pub number: u32,
    /// Nothing but an equal request ties it to the attempt before.
    pub inferred: bool,
    /// What is wrong with this retry: `retried 2.3s early`.
    pub note: Option<String>,
}

impl Link {
    pub(super) fn of(call: &TrackedCall, id: AttemptId) -> Option<Self> {
        let attempts = call.attempts();
        let index = attempts.iter().rposition(|attempt| attempt.id == id)?;
        let attempt = &attempts[index];
        let retry = index.checked_sub(1).and_then(|parent| Retry::of(&attempts[parent], attempt));
        let note = retry.and_then(|retry| offence_at(call, retry)).map(note);
        Some(Self { call: call.id(), number: attempt.number, inferred: attempt.inferred(), note })
    }
}

/// What takes the whole call to prove is noted on the attempt that completes the proof.
fn offence_at(call: &TrackedCall, retry: Retry) -> Option<Offence> {
    retry::offence_of(call, retry).or_else(|| {
        let rule: fn(&TrackedCall) -> Option<Proven> = match retry.attempt.number {
            number if number > MOST_ATTEMPTS => retry::unbounded_retries,
            _ if retry::restarts_sdk(retry) => retry::nested_retries,
            _ => retry::no_backoff,
        };
        let (offence, proven_by) = rule(call)?;
        (proven_by == retry.attempt.id || matches!(offence, Offence::Nested { .. }))
            .then_some(offence)
    })
}
