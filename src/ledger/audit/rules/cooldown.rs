//! `ignored-cooldown`: new calls pour in while a refusal's wait is running.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use super::hammering::Hammering;
use crate::ledger::audit::end::{End, EndKind};
use crate::ledger::audit::finding::Proof;
use crate::ledger::audit::{Finding, Rule};
use crate::traffic::text::counted;
use crate::traffic::{Arrival, AttemptId, Micros, Origin};

/// Requests that come this soon after a refusal were on their way already.
const UNDER_WAY: Micros = Micros::millis(250);
/// New calls in one wait. A few are just independent callers.
const FLOOD: u64 = 10;
const MOST_FLOODS: usize = 256;

/// One advised wait, and the new calls sent during it.
#[derive(Debug, Clone)]
struct Wait {
    from: Micros,
    until: Micros,
    /// An injected refusal says that the budget is spent, so admitted calls ignored it too. After
    /// a real one, they show that there was room.
    injected: bool,
    attempts: RangeInclusive<AttemptId>,
    proof: Proof,
    refused: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Cooldown {
    /// Oldest first. Only the newest may be no flood.
    waits: VecDeque<Wait>,
    /// The floods that no longer fit in `waits`.
    older: Proof,
}

impl Cooldown {
    pub fn end(&mut self, arrival: &Arrival, end: &End, first_try: bool) {
        let refused = end.cause.is_some();
        let sent = arrival.connected_at.unwrap_or(arrival.at);
        if let Some(wait) = self.waits.back_mut().filter(|wait| arrival.at < wait.until) {
            if first_try && sent > wait.from + UNDER_WAY && (refused || wait.injected) {
                wait.attempts = *wait.attempts.start()..=arrival.id.max(*wait.attempts.end());
                wait.proof.note(arrival.id);
                wait.refused += u64::from(refused);
            }
        } else if let Some(hint) = end.hint.filter(|_| end.kind == EndKind::Transient) {
            self.waits.pop_back_if(|wait| wait.proof.count < FLOOD);
            if self.waits.len() == MOST_FLOODS
                && let Some(oldest) = self.waits.pop_front()
            {
                self.older.merge(&oldest.proof);
            }
            self.waits.push_back(Wait {
                from: end.at,
                until: hint.until,
                injected: end.origin == Origin::Fault,
                attempts: arrival.id..=arrival.id,
                proof: Proof::default(),
                refused: 0,
            });
        }
    }

    /// A new run of the app knows nothing of the wait.
    pub fn close(&mut self) {
        if let Some(wait) = self.waits.back_mut() {
            wait.until = Micros::ZERO;
        }
    }

    /// Whether this attempt was one of a flood of refusals.
    pub fn covers(&self, id: AttemptId) -> bool {
        let first = self.waits.partition_point(|wait| *wait.attempts.end() < id);
        self.waits
            .get(first)
            .is_some_and(|wait| wait.attempts.contains(&id) && wait.refused >= FLOOD)
    }

    pub fn finding<'a>(scopes: impl Iterator<Item = (&'a Self, &'a Hammering)>) -> Option<Finding> {
        let mut proof = Proof::default();
        for (cooldown, hammering) in scopes {
            let floods = (cooldown.waits.iter())
                .filter(|wait| wait.proof.count >= FLOOD && !hammering.covers(&wait.attempts));
            let before = proof.count;
            floods.for_each(|wait| proof.merge(&wait.proof));
            if proof.count > before {
                proof.merge(&cooldown.older);
            }
        }
        let message = format!(
            "The app started {} while a refusal's wait was still running.",
            counted(proof.any()?.count, "new call"),
        );
        let fix = "Share the wait: when one call is refused, hold every call to that model until \
                   `retry-after` is over. An SDK's own retries hold only the refused call.";
        Some(Finding::new(Rule::IgnoredCooldown, &proof, message, fix))
    }
}
