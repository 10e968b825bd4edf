//! The rules about how the whole run uses its limits, and where.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::ledger::audit::finding::Proof;
use crate::ledger::audit::{Finding, Rule};
use crate::traffic::text::{compact, counted, grouped};
use crate::traffic::{
    Api, Arrival, Cause, Fingerprint, Finish, Micros, Origin, Outcome, State, Target,
};

const MOST_DESTINATIONS: usize = 64;
const MOST_PREFIXES: usize = 4_096;

#[derive(Debug, Clone)]
struct Destination {
    api: Api,
    target: Target,
    calls: Proof,
}

impl Destination {
    fn same_model(&self, api: Api, target: &Target) -> bool {
        self.api == api && self.target.model == target.model
    }

    fn place(&self) -> String {
        let host = &self.target.host;
        self.target
            .deployment
            .as_ref()
            .map_or_else(|| host.to_string(), |name| format!("{host}/{name}"))
    }
}

#[derive(Debug, Clone, Default)]
pub struct LimitUse {
    slowed_down: Proof,
    pub truncated: Proof,
    truncated_real_reply: bool,
    gateway: Proof,
    /// When each unmarked prefix was last paid for, and how often in a row.
    prefixes: FxHashMap<Fingerprint, (Micros, u32)>,
    uncached: Proof,
    destinations: Vec<Destination>,
    /// Rate refusals by the id of the limit that was full.
    full: BTreeMap<String, Proof>,
}

impl LimitUse {
    pub fn end(&mut self, arrival: &Arrival, outcome: &Outcome, first_try: bool, state: &State) {
        if first_try {
            self.note_destination(arrival);
        }
        // A cap of one token is a probe or a classifier, which means to be cut off.
        if outcome.finish == Some(Finish::Length) && arrival.output_cap != Some(1) {
            self.truncated.note(arrival.id);
            self.truncated_real_reply |= outcome.origin != Origin::Simulated;
        }
        match outcome.refusal.as_ref().map(|refusal| refusal.cause) {
            None => self.note_prefix(arrival, outcome),
            Some(Cause::GatewayRate | Cause::GatewayQuota) => self.gateway.note(arrival.id),
            Some(_) if outcome.origin == Origin::Fault => {}
            Some(Cause::SlowDown) => self.slowed_down.note(arrival.id),
            Some(Cause::TokensRate | Cause::RequestsRate) => {
                let pooled = state.limits.iter().filter(|limit| limit.pool.is_some());
                for limit in pooled.filter(|limit| limit.matches(&arrival.target)) {
                    self.full.entry(limit.id.clone()).or_default().note(arrival.id);
                }
            }
            Some(_) => {}
        }
    }

    fn note_destination(&mut self, arrival: &Arrival) {
        let target = &arrival.target;
        let index = self.destinations.iter().position(|known| {
            known.same_model(arrival.api, target)
                && known.target.host == target.host
                && known.target.deployment == target.deployment
        });
        if let Some(index) = index {
            self.destinations[index].calls.note(arrival.id);
        } else if self.destinations.len() < MOST_DESTINATIONS && arrival.api != Api::Other {
            let calls = Proof { count: 1, attempts: vec![arrival.id] };
            self.destinations.push(Destination { api: arrival.api, target: target.clone(), calls });
        }
    }

    fn note_prefix(&mut self, arrival: &Arrival, outcome: &Outcome) {
        const CACHE_LIFE: Micros = Micros::secs(300);
        let paid_in_full =
            outcome.succeeded() && outcome.usage.is_none_or(|usage| usage.cached == 0);
        let unmarked = arrival.api == Api::Messages && !arrival.cache_marked;
        let Some(prefix) = arrival.prefix.filter(|_| unmarked && paid_in_full) else { return };
        if self.prefixes.len() == MOST_PREFIXES {
            self.prefixes.clear();
        }
        let (last, sends) = self.prefixes.entry(prefix).or_default();
        *sends = if arrival.at - *last > CACHE_LIFE { 1 } else { sends.saturating_add(1) };
        *last = arrival.at;
        if *sends >= 3 {
            self.uncached.add(if *sends == 3 { 2 } else { 1 }, [arrival.id]);
        }
    }

    pub fn findings(&self, state: &State) -> impl Iterator<Item = Finding> {
        let findings = [
            self.steep_ramp(),
            self.truncated_output(),
            self.uncached_prefix(),
            self.stray_target(),
            self.uneven_quota(state),
            self.gateway_refusal(),
        ];
        findings.into_iter().flatten()
    }

    fn steep_ramp(&self) -> Option<Finding> {
        let attempts = counted(self.slowed_down.any()?.count, "attempt");
        let message = format!("Traffic grew so fast that `slow-down` refused {attempts}.");
        let fix = "Start a large job at a low rate and raise it in steps. A higher limit does not \
                   help.";
        Some(Finding::new(Rule::SteepRamp, &self.slowed_down, message, fix))
    }

    fn truncated_output(&self) -> Option<Finding> {
        let calls = counted(self.truncated.any()?.count, "call");
        let message = format!("The output cap cut off the reply to {calls}.");
        let fix = if self.truncated_real_reply {
            "Raise `max_tokens`, or ask for shorter answers, and check the finish reason before \
             using a reply."
        } else {
            "Check the finish reason before using a reply. Raise `max_tokens` only if real replies \
             are as long as these simulated ones."
        };
        Some(Finding::new(Rule::TruncatedOutput, &self.truncated, message, fix))
    }

    fn uncached_prefix(&self) -> Option<Finding> {
        let calls = counted(self.uncached.any()?.count, "call");
        let message = format!("The app resent a long prefix with no `cache_control` in {calls}.");
        let fix = "Mark the end of the shared prefix with `cache_control`. On most Claude models, \
                   cache reads do not count against the input token limit.";
        Some(Finding::new(Rule::UncachedPrefix, &self.uncached, message, fix))
    }

    fn stray_target(&self) -> Option<Finding> {
        let pairs = self
            .destinations
            .iter()
            .flat_map(|stray| self.destinations.iter().map(move |main| (stray, main)));
        let (stray, main) = pairs
            .filter(|(stray, main)| {
                main.calls.count >= 18.max(9 * stray.calls.count)
                    && stray.same_model(main.api, &main.target)
            })
            .max_by_key(|(stray, main)| (stray.calls.count, main.calls.count))?;
        let message = format!(
            "{} went to {}, while {} like it went to {}.",
            counted(stray.calls.count, "call"),
            stray.place(),
            grouped(main.calls.count),
            main.place(),
        );
        let fix = "Unless that is a fallback, look for a client built with another endpoint or \
                   deployment name: it has limits of its own.";
        Some(Finding::new(Rule::StrayTarget, &stray.calls, message, fix))
    }

    fn uneven_quota(&self, state: &State) -> Option<Finding> {
        self.full.iter().find_map(|(id, refused)| {
            let limit = state.limits.iter().find(|limit| limit.id == *id)?;
            let pool = state.pools.iter().find(|pool| limit.pool.as_ref() == Some(&pool.id))?;
            let needed = (state.limits.iter())
                .filter(|other| other.pool == limit.pool && self.full.contains_key(&other.id))
                .filter_map(|other| other.tpm)
                .fold(0, |sum, tpm| tpm.0.saturating_add(sum));
            let room = pool.tpm.0.checked_sub(needed).filter(|room| *room > 0)?;
            let message = format!(
                "`{id}` refused {}, while {} TPM of its pool `{}` is unassigned or with \
                 deployments that refused none.",
                counted(refused.count, "attempt"),
                compact(room),
                pool.id,
            );
            let fix = "Move quota to that deployment, or spread calls over the pool's others.";
            Some(Finding::new(Rule::UnevenQuota, refused, message, fix))
        })
    }

    fn gateway_refusal(&self) -> Option<Finding> {
        let attempts = counted(self.gateway.any()?.count, "attempt");
        let message = format!("A gateway refused {attempts} before the model saw them.");
        let fix = "Raise the gateway's own limit for this key. More quota on the model behind it \
                   will not help.";
        Some(Finding::new(Rule::GatewayRefusal, &self.gateway, message, fix))
    }
}
