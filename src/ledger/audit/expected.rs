//! How many calls the app makes with each request, where a clean run has shown that.
//!
//! This tells an app that samples one prompt five times from one that retries it five times,
//! which the wire alone cannot when nothing succeeds.

use std::collections::BTreeSet;

use super::end::SLACK;
use super::equal_calls::SHORTEST_BACKOFF;
use super::tracked::{Basis, TrackedAttempt, TrackedCall};
use crate::traffic::AttemptId;

#[derive(Debug, Clone)]
pub struct Expected {
    calls: usize,
    /// The attempts taken for their first tries.
    begun: BTreeSet<AttemptId>,
}

impl Expected {
    pub fn new(calls: u32) -> Self {
        Self { calls: calls as usize, begun: BTreeSet::new() }
    }

    /// Whether the app has a call left for `attempt` to be the first try of.
    pub fn may_begin(&self, attempt: &TrackedAttempt) -> bool {
        self.begun.len() < self.calls || self.begun.contains(&attempt.id)
    }

    /// Reviews the link that was found for `attempt`. None makes it a call of its own.
    pub fn review(
        &mut self,
        attempt: &TrackedAttempt,
        link: Option<(&TrackedCall, Basis)>,
    ) -> Option<Basis> {
        let calls_to_come = self.may_begin(attempt);
        match link {
            Some((call, Basis::Inferred)) if calls_to_come && would_offend(call, attempt) => {}
            Some((_, Basis::Inferred)) if self.calls == 1 => return Some(Basis::Counted),
            Some((_, basis)) => return Some(basis),
            None => {}
        }
        if calls_to_come {
            self.begun.insert(attempt.id);
        }
        None
    }
}

/// Whether `attempt` would be a mistake as a retry of `call`.
fn would_offend(call: &TrackedCall, attempt: &TrackedAttempt) -> bool {
    let last = call.last();
    last.end.is_some_and(|end| {
        let due = last.sdk_timer().unwrap_or(end.ready()).max(end.at + SHORTEST_BACKOFF);

        let sdk_goes_on = last.sdk_timer().is_some();
        attempt.start + SLACK < due
            || !sdk_goes_on && (!end.is_worth_retrying() || last.sdk_round > 0)
    })
}
