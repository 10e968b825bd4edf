//! From one call to the charges against it, and to how the faces show it.

use super::circumstances::Circumstances;
use super::end::{End, EndKind};
use super::rules::charges::{Charges, note};
use super::rules::retry::{self, MOST_ATTEMPTS, Offence, Proven};
use super::scope::Scopes;
use super::tracked::{Closure, Retry, TrackedAttempt, TrackedCall};
use super::{Call, CallAttempt, CallState, Link};
use crate::traffic::text::counted;
use crate::traffic::{AttemptId, Ending, Micros, Origin};

/// What a call is judged against.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Micros,
    pub scopes: &'a Scopes,
    pub circumstances: &'a Circumstances,
}

impl Context<'_> {
    fn could_have_succeeded(self, call: &TrackedCall, end: &End) -> bool {
        match end.fault.filter(|_| end.origin == Origin::Fault) {
            Some(fault) => self.circumstances.has_lifted(fault, self.now),
            None => {
                end.hint.is_some() || end.status == Some(429) || self.scopes.recovered(call, end.at)
            }
        }
    }
}

/// The charges against calls, and what could not be told about them.
#[derive(Debug, Clone, Default)]
pub struct Judgement {
    pub charges: Charges,
    /// Streams that broke off and were not sent again.
    broken_streams: u64,
    long_waits_declined: u64,
    /// Calls whose provisional charges were dropped.
    withdrawn: u64,
}

impl Judgement {
    pub fn add(&mut self, call: &TrackedCall, state: CallState, context: Context) {
        let offences = retry::offences(call);
        if !offences.is_empty() {
            let contested_until = retry::contested_until(call);
            match call.closure {
                Some(Closure::CutOff(at)) if at < contested_until => self.withdrawn += 1,
                Some(_) => self.charges.add(call, &offences, false),
                None => self.charges.add(call, &offences, context.now < contested_until),
            }
        }
        let Some(end) = &call.last().end else { return };
        match (state, end.kind) {
            (CallState::Lost, _)
                if !offences.iter().any(retry::fails)
                    && !context.scopes.explain(call)
                    && context.could_have_succeeded(call, end) =>
            {
                let provisional = call.closure.is_none() && context.now < call.retry_due();
                self.charges.add(call, &[retry::lost_call(call)], provisional);
            }
            (CallState::Stopped, EndKind::Transient) => self.long_waits_declined += 1,
            (_, EndKind::Interrupted) if end.ending != Ending::ClientLeft => {
                self.broken_streams += 1;
            }
            _ => {}
        }
    }

    pub fn not_observed(&self) -> impl Iterator<Item = String> {
        let notes = [
            (
                self.broken_streams,
                "Whether the app noticed a stream break off",
                "Check its output: SDKs pass a truncated stream on as if it were whole.",
            ),
            (
                self.long_waits_declined,
                "Whether the app takes up the work again after a wait of over a minute",
                "Giving up is fair, and openai for Python does so by itself past 120s unless \
                 `rate_limit_retry_budget` allows the wait.",
            ),
            (
                self.withdrawn,
                "Whether a request sent again was a retry or another call",
                "The app was stopped too soon to tell.",
            ),
        ];
        (notes.into_iter().filter(|(count, ..)| *count > 0))
            .map(|(count, what, advice)| format!("{what} ({}). {advice}", counted(count, "call")))
    }
}

pub fn call_view(call: &TrackedCall, state: CallState) -> Call {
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
    Call { id: call.id(), scope, state, attempt_count: call.last().number, attempts }
}

pub fn link_view(call: &TrackedCall, id: AttemptId) -> Option<Link> {
    let attempts = call.attempts();
    let index = attempts.iter().rposition(|attempt| attempt.id == id)?;
    let attempt = &attempts[index];
    let retry = index.checked_sub(1).and_then(|parent| Retry::of(&attempts[parent], attempt));
    let note = retry.and_then(|retry| {
        retry::offence_of(call, retry).map(note).or_else(|| {
            // What takes the whole call to prove is noted on the attempt that completes it.
            let whole: fn(&TrackedCall) -> Option<Proven> = match attempt.number {
                number if number > MOST_ATTEMPTS => retry::unbounded_retries,
                _ if retry::restarts_sdk(retry) => retry::nested_retries,
                _ => retry::no_backoff,
            };
            let proves = |(offence, attempt): &Proven| {
                *attempt == id || matches!(offence, Offence::Nested { .. })
            };
            whole(call).filter(proves).map(|(offence, _)| note(offence))
        })
    });
    Some(Link { call: call.id(), number: attempt.number, inferred: attempt.inferred(), note })
}
