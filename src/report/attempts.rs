//! Events into whole attempts, each with its place in its call, for the formats that list them.
//!
//! Later traffic can show that a request taken for a retry was a new call. So an attempt waits
//! here until its call has settled, and the lists agree with the report's figures.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::ledger::audit::tracked::TrackedCall;
use crate::ledger::audit::{Audit, Link};
use crate::recording::weight;
use crate::traffic::{Arrival, AttemptId, Event, Micros, Outcome};

/// Past this, the oldest attempt goes out with its link as it then stands.
const MOST_WAITING_BYTES: usize = 40 << 20;

type Waiting = BTreeMap<AttemptId, ListedAttempt>;

/// An attempt with its place in its call.
pub struct ListedAttempt {
    pub arrival: Arc<Arrival>,
    /// None if the recording does not hold its end.
    pub outcome: Option<Arc<Outcome>>,
    pub link: Link,
    settled: bool,
    bytes: usize,
}

impl ListedAttempt {
    /// From the arrival until `moment`, in milliseconds.
    pub fn millis_until(&self, moment: Micros) -> f64 {
        (moment - self.arrival.at).0 as f64 / 1e3
    }
}

#[derive(Default)]
pub struct AttemptList {
    audit: Audit,
    in_flight: Waiting,
    ended: Waiting,
    bytes: usize,
}

impl AttemptList {
    pub fn apply(&mut self, event: &Event) {
        let Self { audit, in_flight, ended, bytes } = self;
        match event {
            Event::End(outcome) => {
                if let Some(mut attempt) = in_flight.remove(&outcome.id) {
                    attempt.outcome = Some(Arc::clone(outcome));
                    attempt.bytes += weight(event);
                    *bytes += weight(event);
                    ended.insert(outcome.id, attempt);
                }
            }
            // Only a damaged recording repeats an id.
            Event::Begin(new) if in_flight.contains_key(&new.id) || ended.contains_key(&new.id) => {
                return;
            }
            _ => {}
        }
        if event.is_reset() {
            audit.open_calls().for_each(|call| settle(call, ended, in_flight));
        }
        audit.apply_and_settle(event, |call| settle(call, ended, in_flight));
        if let Event::Begin(arrival) = event {
            let alone = Link { call: arrival.id, number: 1, inferred: false, note: None };
            let attempt = ListedAttempt {
                arrival: Arc::clone(arrival),
                outcome: None,
                link: audit.link(arrival.id).unwrap_or(alone),
                settled: false,
                bytes: weight(event),
            };
            *bytes += attempt.bytes;
            in_flight.insert(arrival.id, attempt);
        }
    }

    /// The next attempt in order of arrival, if it is ready. Only one that stays in flight until
    /// too many wait behind it comes out of turn.
    pub fn pop(&mut self) -> Option<ListedAttempt> {
        let attempt = if self.bytes > MOST_WAITING_BYTES {
            self.ended.pop_first().or_else(|| self.in_flight.pop_first())?.1
        } else {
            let oldest = self.ended.first_entry()?;
            let in_turn = self.in_flight.keys().next().is_none_or(|id| id > oldest.key());
            (in_turn && oldest.get().settled).then(|| oldest.remove())?
        };
        self.bytes -= attempt.bytes;
        Some(attempt)
    }

    /// All that are left when the events end.
    pub fn finish(mut self) -> impl Iterator<Item = ListedAttempt> {
        for call in self.audit.open_calls() {
            settle(call, &mut self.ended, &mut self.in_flight);
        }
        self.ended.append(&mut self.in_flight);
        self.ended.into_values()
    }
}

fn settle(call: &TrackedCall, ended: &mut Waiting, in_flight: &mut Waiting) {
    for step in call.attempts() {
        if let Some(attempt) = ended.get_mut(&step.id).or_else(|| in_flight.get_mut(&step.id)) {
            let (number, inferred) = (step.number, step.inferred());
            attempt.link = Link { call: call.id(), number, inferred, note: None };
            attempt.settled = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::audit::tests::nested_batch;

    fn list(events: &[Event]) -> Vec<ListedAttempt> {
        let (mut attempts, mut list) = (AttemptList::default(), Vec::new());
        for event in events {
            attempts.apply(event);
            list.extend(std::iter::from_fn(|| attempts.pop()));
            assert!(attempts.bytes <= MOST_WAITING_BYTES);
        }
        list.extend(attempts.finish());
        list
    }

    #[test]
    fn the_list_is_in_order_and_agrees_with_the_report() {
        let mut wire = nested_batch();
        wire.events.sort_by_key(Event::at);
        let (list, report) = (list(&wire.events), wire.report());
        assert!(list.iter().map(|attempt| attempt.arrival.id).eq(1..=report.attempts));
        let count = |pick: fn(&Link) -> bool| list.iter().filter(|a| pick(&a.link)).count() as u64;
        assert_eq!(count(|link| link.number == 1), report.calls);
        assert_eq!(count(|link| link.inferred), report.inferred_retries);
    }

    #[test]
    fn an_attempt_that_never_ends_holds_up_only_so_much() {
        let body = Some("x".repeat(1 << 20));
        let begin =
            |id| Event::Begin(Arc::new(Arrival { id, body: body.clone(), ..Arrival::default() }));
        let end = |id| Event::End(Arc::new(Outcome { id, ..Outcome::default() }));
        let events: Vec<_> =
            [begin(1)].into_iter().chain((2..=50).flat_map(|id| [begin(id), end(id)])).collect();
        let list = list(&events);
        assert_eq!((list.len(), list[0].arrival.id), (50, 2));
    }
}
