//! What is held against each call, and what could not be told about it.

use super::CallState;
use super::certainty::Certainty;
use super::circumstances::Circumstances;
use super::end::{End, EndKind};
use super::grouping::Grouping;
use super::rules::retry;
use super::rules::tally::Tally;
use super::scope::Scopes;
use super::sdk::Sdk;
use super::tracked::{Closure, TrackedCall};
use crate::traffic::text::counted;
use crate::traffic::{Ending, Micros, Origin};

/// What a call is judged against.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Micros,
    pub grouping: &'a Grouping,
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

/// The sum over the calls judged so far.
#[derive(Debug, Clone, Default)]
pub struct Judgement {
    pub tally: Tally,
    /// Streams that broke off and were not sent again.
    broken_streams: u64,
    long_waits_declined: u64,
    declined_by_python_sdk: bool,
    /// Calls whose provisional offences were dropped.
    withdrawn: u64,
}

impl Judgement {
    pub fn add(&mut self, call: &TrackedCall, state: CallState, context: Context) {
        let offences = retry::offences(call);
        if !offences.is_empty() {
            let contested_until = retry::contested_until(call);
            let certainty = Certainty::of(call, context.grouping.knows_calls_of(call.key));
            match call.closure {
                Some(Closure::CutOff(at)) if at < contested_until => self.withdrawn += 1,
                Some(_) => self.tally.add(call, &offences, certainty, false),
                None => self.tally.add(call, &offences, certainty, context.now < contested_until),
            }
        }
        let Some(end) = &call.last().end else { return };
        match (state, end.kind) {
            (CallState::Lost, _)
                if !offences.iter().any(retry::fails)
                    && !context.scopes.is_in_flood(call)
                    && context.could_have_succeeded(call, end) =>
            {
                let provisional = call.closure.is_none() && context.now < call.retry_due();
                self.tally.add(call, &[retry::lost_call(call)], Certainty::Sure, provisional);
            }
            (CallState::Stopped, EndKind::Transient) => {
                self.long_waits_declined += 1;
                self.declined_by_python_sdk |= call.last().sdk == Sdk::OpenaiPython;
            }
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
                if self.declined_by_python_sdk {
                    "Giving up is fair, and openai for Python does so by itself past 120s unless \
                     `rate_limit_retry_budget` allows the wait."
                } else {
                    "Giving up is fair."
                },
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
