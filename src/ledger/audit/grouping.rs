//! Attempts into calls.
//!
//! A call is open for as long as an attempt could join it or show that it was grouped wrongly,
//! and is then settled: handed over once and for all. Only attempts and closures settle calls,
//! never the mere passing of time, so ticks change nothing here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::end::{End, EndKind};
use super::equal_calls::{Doubts, EqualCalls, Repetition};
use super::expected::Expected;
use super::sdk::Sdk;
use super::tracked::{Basis, Closure, Retry, TrackedAttempt, TrackedCall};
use super::{CallId, CallState};
use crate::traffic::{Arrival, AttemptId, Fingerprint, Micros};

/// Attempts in open calls. Past this, the calls nearest their deadline settle early.
const MOST_OPEN_ATTEMPTS: usize = 40_000;
/// How many attempts back an idle request, and an attempt's call, are remembered.
const REMEMBERED_ATTEMPTS: u64 = 4_096;
/// How long after its wait a failed call can still be retried.
const RETRY_HORIZON: Micros = Micros::secs(90);
/// How long after a success its inferred links can still be undone, at the least.
const REVIEW_PERIOD: Micros = Micros::secs(30);

#[derive(Debug, Clone, Default)]
pub struct Grouping {
    open: BTreeMap<CallId, TrackedCall>,
    open_attempts: usize,
    deadlines: BTreeSet<(Micros, CallId)>,
    /// By [`TrackedCall::key`].
    equal_calls: FxHashMap<Fingerprint, EqualCalls>,
    /// The size of `equal_calls` after idle ones were last dropped.
    equal_calls_kept: usize,
    repetition: Repetition,
    expected: FxHashMap<Fingerprint, Expected>,
    /// A clean run made each of its calls with a request of its own.
    expected_distinct: bool,
    /// The call of each retry in flight. A first try's id is its call's.
    retries_in_flight: FxHashMap<AttemptId, CallId>,
    /// The calls of recent retries, oldest first.
    recent_retries: BTreeMap<AttemptId, CallId>,
    /// Until then, retries may arrive whose parents we have lost.
    parents_lost_until: Micros,
    highest_retry_count: u32,
    /// A prompt that the app repeats has failed, with no retry count to go by.
    pub ambiguous: bool,
    /// Attempts from the middle of a very long call, which were not kept to be grouped afresh.
    pub unplaced: u64,
    /// Settled calls, for the owner to take.
    pub settled: Vec<TrackedCall>,
}

impl Grouping {
    /// Returns the call that the attempt now ends.
    pub fn begin(&mut self, arrival: &Arrival, sdk: Sdk) -> Option<&TrackedCall> {
        self.settle_due(arrival.at);
        if self.equal_calls.is_empty() {
            // Not at the closure itself, since the calls that it settled are judged after it.
            self.repetition = Repetition::default();
        }
        self.forget_idle_requests(arrival.id);
        self.highest_retry_count = self.highest_retry_count.max(arrival.retry_count.unwrap_or(0));
        let (key, attempt) =
            (arrival.call_id.unwrap_or(arrival.fingerprint), TrackedAttempt::of(arrival, sdk));
        let equal = self.equal_calls.entry(key).or_default();
        let (new, was_repeated) = (equal.last_attempt == 0, equal.is_repeated());
        let links_in_doubt = equal.learn(&attempt, &self.open);
        if self.repetition.note(new, equal.is_repeated() && !was_repeated) {
            let keys: BTreeSet<Fingerprint> = self.open.values().map(|call| call.key).collect();
            for key in keys {
                self.regroup(key);
            }
        } else if links_in_doubt {
            self.regroup(key);
        }
        let call = self.attach(key, &arrival.scope, &attempt);
        self.open.get(&call)
    }

    pub fn expect(&mut self, calls: &[(Fingerprint, u32)]) {
        self.expected_distinct = calls.iter().all(|(_, calls)| *calls == 1);
        self.expected =
            calls.iter().map(|(request, calls)| (*request, Expected::new(*calls))).collect();
    }

    /// Returns the attempt's number in its call.
    pub fn end(&mut self, id: AttemptId, end: &End) -> Option<u32> {
        let call = self.retries_in_flight.get(&id).copied().unwrap_or(id);
        let call = self.open.get(&call).filter(|call| call.last().end.is_none())?;
        let number = call.last().number;
        if let Some(equal) = self.equal_calls.get_mut(&call.key).filter(|_| call.closure.is_none())
        {
            equal.in_flight = equal.in_flight.saturating_sub(1);
            if end.kind == EndKind::Success {
                self.repetition.answered += u64::from(equal.succeeded(end.at));
            }
        }
        self.finish(id, end);
        Some(number)
    }

    /// Gives up on an attempt whose end never came.
    pub fn abandon(&mut self, id: AttemptId, now: Micros) {
        let id = self.retries_in_flight.remove(&id).unwrap_or(id);
        let Some(call) = self.open.get(&id) else { return };
        if let Some(equal) = self.equal_calls.get_mut(&call.key).filter(|_| call.closure.is_none())
        {
            equal.in_flight = equal.in_flight.saturating_sub(1);
        }
        self.settle(id, Closure::CutOff(now));
    }

    /// No later attempt joins a call begun so far. Those in flight settle when they end.
    pub fn close(&mut self, closure: Closure) {
        while let Some((_, id)) = self.deadlines.first().copied() {
            self.settle(id, closure);
        }
        for call in self.open.values_mut() {
            call.closure.get_or_insert(closure);
        }
        self.equal_calls.clear();
        self.equal_calls_kept = 0;
    }

    /// Failures before `now` are unknown, though their retries may still come.
    pub fn lose_parents(&mut self, now: Micros) {
        self.parents_lost_until = now + RETRY_HORIZON;
    }

    pub fn open_calls(&self) -> impl DoubleEndedIterator<Item = &TrackedCall> {
        self.open.values()
    }

    pub fn state(&self, call: &TrackedCall, now: Micros) -> CallState {
        call.state(now, self.highest_retry_count <= Sdk::STOCK_RETRIES)
    }

    /// Whether the run has shown how many calls the app makes with this request.
    pub fn knows_calls_of(&self, request: Fingerprint) -> bool {
        self.expected_distinct || self.repetition.is_rare() || self.expected.contains_key(&request)
    }

    /// The call of a recent attempt.
    pub fn call_of(&self, id: AttemptId) -> CallId {
        self.recent_retries.get(&id).copied().unwrap_or(id)
    }

    pub fn get(&self, id: CallId) -> Option<&TrackedCall> {
        self.open.get(&id)
    }

    fn attach(&mut self, key: Fingerprint, scope: &Arc<str>, attempt: &TrackedAttempt) -> CallId {
        let equal = self.equal_calls.entry(key).or_default();
        let doubts = Doubts {
            parents_lost: attempt.start < self.parents_lost_until,
            app_repeats: self.repetition.repeats,
        };
        let mut parent = equal.parent(attempt, &self.open, doubts);
        if let Some(expected) = self.expected.get_mut(&key) {
            if parent.is_none() && attempt.retry_count == Some(0) && !expected.may_begin(attempt) {
                parent = equal.out_of_retries(self.highest_retry_count).zip(Some(Basis::Counted));
            }
            let link = parent.and_then(|(id, basis)| Some((self.open.get(&id)?, basis)));
            parent = parent.map(|(id, _)| id).zip(expected.review(attempt, link));
        }
        let parent = parent.and_then(|(id, basis)| Some((id, self.open.get_mut(&id)?, basis)));
        let Some((id, call, basis)) = parent else {
            self.open.insert(attempt.id, TrackedCall::new(key, Arc::clone(scope), attempt));
            self.open_attempts += 1;
            return attempt.id;
        };
        equal.continued(call);
        self.deadlines.remove(&(deadline(call), id));
        self.open_attempts -= call.attempts().len();
        call.push(*attempt, basis);
        self.open_attempts += call.attempts().len();
        self.retries_in_flight.insert(attempt.id, id);
        self.recent_retries.insert(attempt.id, id);
        if self.recent_retries.len() > REMEMBERED_ATTEMPTS as usize {
            self.recent_retries.pop_first();
        }
        id
    }

    fn finish(&mut self, attempt: AttemptId, end: &End) {
        let id = self.retries_in_flight.remove(&attempt).unwrap_or(attempt);
        let Some(call) = self.open.get_mut(&id) else { return };
        call.end(*end);
        let sure_of_parents = end.at >= self.parents_lost_until;
        let is_sure = |retry: Retry| sure_of_parents && !retry.attempt.inferred();
        let beyond_doubt = end.kind == EndKind::Success && call.retries().all(is_sure);
        if beyond_doubt || call.closure.is_some() {
            return self.settle(id, Closure::GaveUp);
        }
        self.deadlines.insert((deadline(call), id));
        if end.kind != EndKind::Success {
            let equal = self.equal_calls.entry(call.key).or_default();
            equal.add_failed(call);
            let repeated = equal.is_repeated() || self.repetition.repeats;
            self.ambiguous |=
                repeated && call.last().retry_count.is_none() && !call.last().has_call_id;
        }
    }

    /// Groups the open attempts of one request again, in the light of what is now known about it.
    fn regroup(&mut self, key: Fingerprint) {
        let ids = self.equal_calls.get(&key).map(EqualCalls::with_failures).unwrap_or_default();
        let calls: Vec<TrackedCall> = ids.into_iter().filter_map(|id| self.release(id)).collect();
        let mut moments = Vec::new();
        for call in &calls {
            self.unplaced += u64::from(call.last().number) - call.attempts().len() as u64;
            for attempt in call.attempts() {
                self.retries_in_flight.remove(&attempt.id);
                self.recent_retries.remove(&attempt.id);
                moments.push((attempt.start, attempt, &call.scope, None));
                moments.extend(
                    attempt.end.as_ref().map(|end| (end.at, attempt, &call.scope, Some(end))),
                );
            }
        }
        // Stable, so an attempt begins before it ends.
        moments.sort_by_cached_key(|(at, attempt, ..)| (at.0, attempt.id));
        for (_, attempt, scope, end) in moments {
            if let Some(end) = end {
                self.finish(attempt.id, end);
            } else {
                let unlinked =
                    TrackedAttempt { number: 1, basis: None, sdk_round: 0, end: None, ..*attempt };
                self.attach(key, scope, &unlinked);
            }
        }
    }

    fn settle_due(&mut self, now: Micros) {
        while let Some((deadline, id)) = self.deadlines.first().copied() {
            if deadline < now {
                self.settle(id, Closure::GaveUp);
            } else if self.open_attempts >= MOST_OPEN_ATTEMPTS {
                let may_return = |call: &TrackedCall| now < call.retry_due();
                if self.open.get(&id).is_some_and(may_return) {
                    self.lose_parents(now);
                }
                self.settle(id, Closure::CutOff(now));
            } else {
                break;
            }
        }
    }

    fn settle(&mut self, id: CallId, closure: Closure) {
        if let Some(mut call) = self.release(id) {
            call.closure.get_or_insert(closure);
            self.settled.push(call);
        }
    }

    fn release(&mut self, id: CallId) -> Option<TrackedCall> {
        let call = self.open.remove(&id)?;
        self.open_attempts -= call.attempts().len();
        if call.first().end.is_some_and(|end| end.kind != EndKind::Success) {
            self.deadlines.remove(&(deadline(&call), id));
            if let Some(equal) = self.equal_calls.get_mut(&call.key) {
                equal.remove(&call);
            }
        }
        Some(call)
    }

    fn forget_idle_requests(&mut self, newest: AttemptId) {
        if self.equal_calls.len() >= 2 * self.equal_calls_kept.max(REMEMBERED_ATTEMPTS as usize) {
            let oldest = newest.saturating_sub(REMEMBERED_ATTEMPTS);
            self.equal_calls.retain(|_, equal| !equal.is_idle() || equal.last_attempt > oldest);
            self.equal_calls_kept = self.equal_calls.len();
        }
    }

    #[cfg(test)]
    pub fn footprint(&self) -> [usize; 3] {
        [self.open_attempts, self.equal_calls.len(), self.recent_retries.len()]
    }
}

/// When a call whose last attempt has ended settles.
fn deadline(call: &TrackedCall) -> Micros {
    match &call.last().end {
        Some(end) if end.kind == EndKind::Success => {
            // A slow poll shows by its next round.
            end.at + REVIEW_PERIOD.max(call.last_gap() + call.last_gap())
        }
        Some(end) => call.retry_due().max(end.ready() + RETRY_HORIZON),
        None => Micros(u64::MAX),
    }
}
