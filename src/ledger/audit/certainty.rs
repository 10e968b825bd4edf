//! How sure we can be that a call's attempts were retries, and not calls with one prompt.
//!
//! A loop over samples that skips its failures sends exactly what a retry loop sends, for as long
//! as nothing succeeds. Only the shape of the whole call can speak for the second reading.

use std::ops::RangeInclusive;

use super::end::EndKind;
use super::rules::hammering;
use super::tracked::{Basis, Retry, TrackedCall};
use crate::traffic::Micros;

/// Sorts with the weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// Separate calls would look just the same, so it cannot fail the run.
    Possible,
    /// Separate calls would hardly look like this, or would be as wrong.
    Likely,
    Sure,
}

impl Certainty {
    /// `calls_are_known` says that the run has shown how many calls send this request.
    pub fn of(call: &TrackedCall, calls_are_known: bool) -> Self {
        let inferred =
            |retry: Retry| retry.attempt.basis == Some(Basis::Inferred) && !retry.by_sdk();
        if calls_are_known || !call.retries().any(inferred) {
            return Self::Sure;
        }
        let ended_at_success = call.last().end.is_some_and(|end| end.kind == EndKind::Success);
        let restarts_sdk =
            call.retries().any(|retry| inferred(retry) && retry.parent.sdk_round > 0);
        if ended_at_success || restarts_sdk || backs_off(call) || hammering::fits(call) {
            Self::Likely
        } else {
            Self::Possible
        }
    }
}

/// Whether its delays grow as a backoff's do, and never start over.
fn backs_off(call: &TrackedCall) -> bool {
    /// Shorter delays are mostly the machine's own noise.
    const SHORTEST: Micros = Micros::millis(50);
    let grows = |from: Micros, to: Micros, factor: RangeInclusive<f64>| {
        from >= SHORTEST && factor.contains(&(to.as_secs_f64() / from.as_secs_f64()))
    };
    let mut gaps = call.retries().map(|retry| retry.gap());
    match [gaps.next(), gaps.next(), gaps.next()] {
        // Two delays say little, unless the second is just twice the first.
        [Some(first), Some(second), None] => grows(first, second, 1.8..=2.2),
        [Some(first), Some(second), Some(third)] => {
            grows(first, second, 1.3..=3.0)
                && grows(second, third, 1.3..=3.0)
                && gaps.all(|later| later >= second)
        }
        _ => false,
    }
}
