//! What only a second run of the recorded attempts can tell about them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::Changes;
use super::recording::Recording;
use super::steered::SteeredEngine;
use crate::engine::{Admission, Decision};
use crate::traffic::{Cause, Dimension, FaultKind, Level, Micros, Origin, Outcome};

/// Sends every recorded attempt at its recorded time, to learn which of the upstream's refusals
/// the limits in its headers explain, and how long our faults held each reply.
pub(super) fn calibrate(recording: &mut Recording) {
    let delayed = recording.answers.iter().any(|answer| answer.fault == Some(FaultKind::Latency));
    if !recording.conditions.from_headers && !delayed {
        return;
    }
    let mut steered = SteeredEngine::new(recording, &Changes::default());
    let (mut ends, mut tickets) = (BinaryHeap::new(), FxHashMap::default());
    let mut learnt = Vec::with_capacity(recording.attempts.len());
    for (index, attempt) in (0..).zip(&recording.attempts) {
        while let Some(&Reverse((at, ended))) = ends.peek().filter(|next| is_due(next, attempt.at))
        {
            ends.pop();
            steered.advance(at);
            let outcome = Outcome {
                at,
                usage: recording.usage(recording.attempt(ended)),
                ..Outcome::default()
            };
            if let Some(ticket) = tickets.remove(&ended) {
                steered.engine.settle(ticket, outcome);
            }
        }
        steered.advance(attempt.at);
        let admission = steered.admit(recording.arrival(attempt, attempt.at), Some(index));
        let refusal =
            recording.upstreams_own(attempt).and_then(|answer| answer.outcome.refusal.as_ref());
        let explained = refusal.is_some_and(|refusal| explains(&admission, refusal.cause));
        learnt.push((explained && recording.conditions.from_headers, admission.delay));
        tickets.insert(index, admission.ticket);
        ends.push(Reverse((attempt.end(), index)));
        steered.take_events(attempt.at).for_each(drop);
    }
    for (attempt, (explained, held)) in recording.attempts.iter_mut().zip(learnt) {
        (attempt.explained, attempt.held_ms) = (explained, held.ceil_millis() as u32);
    }
}

fn is_due(Reverse((at, _)): &Reverse<(Micros, u32)>, now: Micros) -> bool {
    *at <= now
}

/// Our limiter is only a model of the upstream's, so one that is all but full explains as much.
fn explains(admission: &Admission, cause: Cause) -> bool {
    use Dimension::{Itpm, Otpm, Rpd, Rpm, Tpd, Tpm};
    let rates: &[Dimension] = match cause {
        Cause::RequestsRate => &[Rpm],
        Cause::TokensRate | Cause::InputTokensRate | Cause::OutputTokensRate => &[Tpm, Itpm, Otpm],
        Cause::DailyRequests => &[Rpd],
        Cause::DailyTokens => &[Tpd],
        Cause::RequestTooLarge => &[],
        _ => return false,
    };
    let full =
        |level: &Level| rates.contains(&level.dimension) && level.remaining() <= level.limit / 20;
    matches!(admission.decision, Decision::Refuse { origin: Origin::Limit, .. })
        || matches!(&admission.decision, Decision::Canned(answer) if answer.origin == Origin::Limit)
        || admission.arrival.levels.iter().any(full)
}
