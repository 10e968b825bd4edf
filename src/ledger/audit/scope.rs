//! What the audit keeps for each scope.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::end::{End, EndKind};
use super::limits::Limits;
use super::rules::burst::Burst;
use super::rules::cooldown::Cooldown;
use super::rules::hammering::Hammering;
use super::rules::jitter::Jitter;
use super::rules::reservations::Reservations;
use super::tracked::{Closure, Retry, TrackedCall};
use super::{Finding, Report, ScopeFigures, Series};
use crate::traffic::{Arrival, Micros, Outcome, State};

/// Scopes past this many count in the totals only.
const MOST_SCOPES: usize = 256;

#[derive(Debug, Clone, Default)]
struct Scope {
    figures: ScopeFigures,
    series: Series,
    last_success: Micros,
    limits: Limits,
    reservations: Reservations,
    hammering: Hammering,
    cooldown: Cooldown,
    burst: Burst,
    jitter: Jitter,
}

#[derive(Debug, Clone, Default)]
pub struct Scopes {
    /// In order of first appearance.
    all: Vec<Scope>,
    indices: FxHashMap<Arc<str>, usize>,
}

impl Scopes {
    pub fn begin(&mut self, arrival: &Arrival, retry: Option<Retry>) {
        let index = match self.indices.get(&arrival.scope) {
            Some(index) => *index,
            None if self.all.len() == MOST_SCOPES => return,
            None => {
                let figures =
                    ScopeFigures { scope: arrival.scope.to_string(), ..ScopeFigures::default() };
                self.indices.insert(Arc::clone(&arrival.scope), self.all.len());
                self.all.push(Scope { figures, ..Scope::default() });
                self.all.len() - 1
            }
        };
        let scope = &mut self.all[index];
        scope.figures.count_arrival(arrival);
        scope.series.begin(arrival);
        scope.limits.begin(arrival);
        scope.hammering.begin(arrival, retry);
        if let Some(retry) = retry {
            scope.jitter.begin(retry);
        }
    }

    pub fn end(
        &mut self,
        arrival: &Arrival,
        outcome: &Outcome,
        end: &End,
        first_try: bool,
        state: &State,
    ) {
        let Some(scope) = self.indices.get(&arrival.scope).map(|index| &mut self.all[*index])
        else {
            return;
        };
        scope.figures.count_outcome(outcome);
        scope.figures.first_tries += u64::from(first_try);
        scope.series.end(arrival, outcome);
        if end.kind == EndKind::Success {
            scope.last_success = end.at;
        }
        scope.limits.end(arrival, outcome, &state.limits);
        scope.reservations.end(arrival, outcome);
        scope.hammering.end(arrival.id, end);
        scope.cooldown.end(arrival, end, first_try);
        if first_try {
            let hammered = scope.hammering.covers(&(arrival.id..=arrival.id));
            scope.burst.end(arrival, end, scope.limits.upstream_rpm(), hammered);
            scope.jitter.end(end);
        }
    }

    pub fn close(&mut self, closure: Closure) {
        for scope in &mut self.all {
            scope.hammering.close(closure);
            scope.cooldown.close();
        }
    }

    fn of(&self, call: &TrackedCall) -> Option<&Scope> {
        self.indices.get(&call.scope).map(|index| &self.all[*index])
    }

    /// Whether anything in the call's scope has succeeded since `time`.
    pub fn recovered(&self, call: &TrackedCall, time: Micros) -> bool {
        self.of(call).is_some_and(|scope| scope.last_success > time)
    }

    /// Whether the call was a single request in a flood that has a finding of its own.
    pub fn is_in_flood(&self, call: &TrackedCall) -> bool {
        let id = call.id();
        let flooded =
            |scope: &Scope| scope.hammering.covers(&(id..=id)) || scope.cooldown.covers(id);
        call.last().number == 1 && self.of(call).is_some_and(flooded)
    }

    /// Where a rule speaks of one scope, it is the one with the most to show.
    pub fn findings(&self, now: Micros) -> impl Iterator<Item = Finding> {
        let scopes = || self.all.iter();
        let worst = |rule: fn(&Scope) -> Option<Finding>| {
            scopes().filter_map(rule).max_by_key(|finding| finding.count)
        };
        let findings = [
            Hammering::finding(scopes().map(|scope| &scope.hammering), now),
            Cooldown::finding(scopes().map(|scope| (&scope.cooldown, &scope.hammering))),
            Burst::finding(scopes().map(|scope| &scope.burst)),
            Jitter::finding(scopes().map(|scope| &scope.jitter)),
            worst(|scope| scope.reservations.oversized_max_tokens(&scope.figures.scope)),
            worst(|scope| scope.limits.limit_below_configured(&scope.figures.scope)),
        ];
        findings.into_iter().flatten()
    }

    pub fn series(&self) -> Vec<Series> {
        self.all.iter().map(|scope| scope.series.clone()).collect()
    }

    pub fn fill(&self, report: &mut Report) {
        report.scopes = self.all.iter().map(|scope| scope.figures.clone()).collect();
        report.limits = self.all.iter().flat_map(|scope| &scope.limits.changes).cloned().collect();
        report.limits.sort_by_cached_key(|change| change.at_ms);
    }
}
