//! `oversized-max-tokens`: reservations far above use are what fills the token limit.

use crate::ledger::audit::distribution::Distribution;
use crate::ledger::audit::finding::Proof;
use crate::ledger::audit::{Finding, Rule};
use crate::traffic::text::{counted, grouped};
use crate::traffic::{Arrival, Cause, Origin, Outcome};

/// What one scope reserves, against what it uses.
#[derive(Debug, Clone, Default)]
pub struct Reservations {
    refused: Proof,
    outputs: Distribution,
    /// Over the replies in `outputs`.
    reserved: u64,
    used: u64,
    caps: u64,
    largest_cap: u64,
    simulated: bool,
}

impl Reservations {
    pub fn end(&mut self, arrival: &Arrival, outcome: &Outcome) {
        let cause = outcome.refusal.as_ref().map(|refusal| refusal.cause);
        let for_tokens = matches!(
            cause,
            Some(
                Cause::TokensRate
                    | Cause::OutputTokensRate
                    | Cause::DailyTokens
                    | Cause::ProvisionedSaturated
            )
        );
        if for_tokens && outcome.origin != Origin::Fault {
            self.refused.note(arrival.id);
        }
        if let Some(usage) = outcome.usage.filter(|_| outcome.succeeded()) {
            let assumed = arrival.reserved.saturating_sub(arrival.input_estimate);
            self.outputs.record(usage.output);
            self.reserved = self.reserved.saturating_add(arrival.reserved);
            self.used = self.used.saturating_add(usage.total());
            let cap = arrival.output_cap.unwrap_or(assumed);
            (self.caps, self.largest_cap) =
                (self.caps.saturating_add(cap), self.largest_cap.max(cap));
            self.simulated |= outcome.origin == Origin::Simulated;
        }
    }

    pub fn oversized_max_tokens(&self, scope: &str) -> Option<Finding> {
        /// A cap below this is modest, however short the replies.
        const MODEST: u64 = 1_000;
        let (refused, replies) = (self.refused.any()?, self.outputs.len());
        let (cap, p99) = (self.caps.checked_div(replies)?, self.outputs.percentiles()?.p99);
        if replies < 2 || cap < MODEST || cap / 4 < p99 || self.reserved / 2 < self.used {
            return None;
        }
        let unused = (1.0 - self.used as f64 / self.reserved.max(1) as f64) * 100.0;
        let message = format!(
            "On {scope} the output cap is {} but 99% of replies fit in {}: {:.0}% of the reserved \
             budget is never used, and the token limit refused {}.",
            grouped(self.largest_cap),
            counted(p99, "token"),
            unused.floor(),
            counted(refused.count, "attempt"),
        );
        let fix = format!(
            "Set `max_tokens` (or `max_completion_tokens`, `max_output_tokens`) to about {}{}.",
            grouped((p99 + p99 / 4).max(1).next_multiple_of(50)),
            if self.simulated {
                ", if real replies are as short as these simulated ones"
            } else {
                ""
            },
        );
        Some(Finding::new(Rule::OversizedMaxTokens, refused, message, fix))
    }
}
