//! The fold from events to calls, findings, the verdict and the report's figures.
//!
//! A false accusation is worse than a miss: where the wire allows an innocent reading, that
//! reading holds, even if it only shows later. `docs/findings.md` states each rule.

mod call;
mod certainty;
mod circumstances;
mod distribution;
pub(crate) mod end;
mod equal_calls;
mod expected;
mod figures;
mod finding;
mod grouping;
mod judgement;
mod limits;
mod reach;
mod report;
mod rules;
mod scope;
pub(crate) mod sdk;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod tracked;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub use call::{Call, CallAttempt, CallId, CallState, Link};
pub use finding::{Finding, Rule, Severity, Verdict};
pub use report::{
    App, FailedHandshake, LimitChange, Mark, Percentiles, Point, Report, ScopeFigures, Series,
    Tokens, UnwatchedHost,
};

pub(super) use self::circumstances::Circumstances;
use self::end::End;
use self::figures::{AttemptFigures, CallFigures};
use self::grouping::Grouping;
use self::judgement::{Context, Judgement};
use self::reach::Reach;
use self::rules::limit_use::LimitUse;
use self::rules::stall::{InFlight, Stalls};
use self::scope::Scopes;
use self::sdk::Sdk;
use self::tracked::{Closure, TrackedCall};
use crate::traffic::text::counted;
use crate::traffic::{Arrival, AttemptId, Command, Event, Micros, Outcome};

const RECENT_CALLS: usize = 300;
/// More than a process has sockets for: only ends lost from the events can fill it.
const MOST_IN_FLIGHT: usize = 65_536;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AuditOptions {
    /// How long an app may sit through a stall before `no-timeout`.
    pub patience: Micros,
}

impl Default for AuditOptions {
    fn default() -> Self {
        Self { patience: Micros::secs(30) }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Audit {
    options: AuditOptions,
    now: Micros,
    in_flight: BTreeMap<AttemptId, InFlight>,
    grouping: Grouping,
    circumstances: Circumstances,
    reach: Reach,
    scopes: Scopes,
    limit_use: LimitUse,
    stalls: Stalls,
    attempt_figures: AttemptFigures,
    /// Over settled calls. Open ones are added to a copy when someone looks.
    call_figures: CallFigures,
    judgement: Judgement,
    /// The latest calls to settle.
    recent: VecDeque<TrackedCall>,
}

impl Audit {
    pub fn new(options: AuditOptions) -> Self {
        Self { options, ..Self::default() }
    }

    pub fn apply(&mut self, event: &Event) {
        self.apply_and_settle(event, |_| ());
    }

    /// Also shows `settled` each call whose grouping the event has made final.
    pub(crate) fn apply_and_settle(&mut self, event: &Event, settled: impl FnMut(&TrackedCall)) {
        self.now = event.at();
        match event {
            Event::Begin(arrival) => self.begin(arrival),
            Event::End(outcome) => self.end(outcome),
            Event::Progress { at, id, .. } => {
                if let Some(flight) = self.in_flight.get_mut(id) {
                    flight.hear(*at);
                }
            }
            Event::Command { at, command: Command::Reset, .. } => {
                let circumstances = self.circumstances.carried_over();
                let retries_to_come = self.grouping.open_calls().any(|call| *at < call.retry_due());
                *self = Self { now: *at, circumstances, ..Self::new(self.options) };
                if retries_to_come {
                    self.grouping.lose_parents(*at);
                }
            }
            // A shell reports an app that Ctrl-C or a termination ended as 130 or 143.
            Event::AppEnd { stopped: false, code: Some(code), .. }
                if ![130, 143].contains(code) =>
            {
                self.close(Closure::GaveUp);
            }
            Event::AppStart { at, .. } | Event::AppEnd { at, .. } => {
                self.close(Closure::CutOff(*at));
            }
            Event::Expected { calls, .. } => self.grouping.expect(calls),
            Event::Gap { at, .. } => {
                self.close(Closure::CutOff(*at));
                self.grouping.lose_parents(*at);
            }
            _ => {}
        }
        self.circumstances.apply(event);
        if !self.grouping.settled.is_empty() {
            self.grouping.settled.iter().for_each(settled);
            self.take_settled();
        }
    }

    pub(super) fn circumstances(&self) -> &Circumstances {
        &self.circumstances
    }

    /// The calls that have not settled.
    pub(crate) fn open_calls(&self) -> impl Iterator<Item = &TrackedCall> {
        self.grouping.open_calls()
    }

    /// The call of a recent attempt, as grouped so far.
    pub(crate) fn call_of(&self, id: AttemptId) -> CallId {
        self.grouping.call_of(id)
    }

    /// A function of the events alone: its clock is the time of the last one.
    pub fn report(&self) -> Report {
        let mut calls = self.call_figures.clone();
        for call in self.grouping.open_calls() {
            calls.add(call, self.grouping.state(call, self.now));
        }
        let (judgement, stalls) = self.judge(self.now);
        let mut report = Report {
            findings: self.all_findings(&judgement, &stalls, self.now),
            truncated_replies: self.limit_use.truncated.count,
            ..Report::default()
        };
        self.attempt_figures.fill(&mut report);
        calls.fill(&mut report);
        self.scopes.fill(&mut report);
        self.reach.fill(&mut report);
        self.circumstances.fill(&mut report);
        report.not_observed =
            self.not_observed(&report, &stalls).chain(judgement.not_observed()).collect();
        report.verdict = report.judge(false, &[]);
        report
    }

    /// Each scope's own traffic over time, in the order of the report's scopes.
    pub fn scope_series(&self) -> Vec<Series> {
        self.scopes.series()
    }

    /// The gravest first.
    pub fn findings(&self, now: Micros) -> Vec<Finding> {
        let (judgement, stalls) = self.judge(now);
        self.all_findings(&judgement, &stalls, now)
    }

    /// The latest few hundred, oldest first.
    pub fn recent_calls(&self, now: Micros) -> Vec<Call> {
        let open = self.grouping.open_calls().rev().take(RECENT_CALLS);
        let mut calls: Vec<&TrackedCall> = open.chain(&self.recent).collect();
        calls.sort_by_cached_key(|call| call.id());
        calls.into_iter().map(|call| Call::of(call, self.grouping.state(call, now))).collect()
    }

    /// For an attempt of a call that is under way or among the recent ones. An inferred link can
    /// change later, if the app turns out to repeat that prompt.
    pub fn link(&self, id: AttemptId) -> Option<Link> {
        let call = self.grouping.call_of(id);
        let settled = || self.recent.iter().rfind(|settled| settled.id() == call);
        Link::of(self.grouping.get(call).or_else(settled)?, id)
    }

    fn begin(&mut self, arrival: &Arc<Arrival>) {
        if self.in_flight.contains_key(&arrival.id) || self.grouping.get(arrival.id).is_some() {
            // Only a damaged recording repeats an id.
            return;
        }
        self.in_flight.insert(arrival.id, InFlight::new(Arc::clone(arrival)));
        if self.in_flight.len() > MOST_IN_FLIGHT
            && let Some((oldest, _)) = self.in_flight.pop_first()
        {
            self.grouping.abandon(oldest, arrival.at);
        }
        let call = self.grouping.begin(arrival, Sdk::of(arrival));
        self.scopes.begin(arrival, call.and_then(|call| call.retries().next_back()));
        self.attempt_figures.begin(arrival);
    }

    fn end(&mut self, outcome: &Outcome) {
        let Some(flight) = self.in_flight.remove(&outcome.id) else { return };
        let arrival = &*flight.arrival;
        let end = End::of(arrival, outcome);
        let first_try = self.grouping.end(outcome.id, &end) == Some(1);
        self.scopes.end(arrival, outcome, &end, first_try, &self.circumstances.state);
        self.limit_use.end(arrival, outcome, first_try, &self.circumstances.state);
        self.reach.end(arrival, outcome);
        self.stalls.end(&flight, outcome, self.options.patience);
        self.attempt_figures.end(arrival, outcome, first_try);
    }

    fn close(&mut self, closure: Closure) {
        self.grouping.close(closure);
        self.scopes.close(closure);
        for flight in self.in_flight.values_mut() {
            self.stalls.close(flight, self.now, self.options.patience);
        }
    }

    fn take_settled(&mut self) {
        let mut settled = std::mem::take(&mut self.grouping.settled);
        let Self { now, grouping, scopes, circumstances, .. } = self;
        let context = Context { now: *now, grouping, scopes, circumstances };
        for call in settled.drain(..) {
            let state = call.state(self.now, false);
            self.call_figures.add(&call, state);
            self.judgement.add(&call, state, context);
            if self.recent.len() == RECENT_CALLS {
                self.recent.pop_front();
            }
            self.recent.push_back(call);
        }
        self.grouping.settled = settled;
    }

    /// What is settled, with what is still open judged as it stands at `now`.
    fn judge(&self, now: Micros) -> (Judgement, Stalls) {
        let (mut judgement, mut stalls) = (self.judgement.clone(), self.stalls.clone());
        let Self { grouping, scopes, circumstances, .. } = self;
        let context = Context { now, grouping, scopes, circumstances };
        for call in self.grouping.open_calls() {
            judgement.add(call, self.grouping.state(call, now), context);
        }
        for flight in self.in_flight.values() {
            stalls.watch(flight, now, self.options.patience);
        }
        (judgement, stalls)
    }

    fn all_findings(&self, judgement: &Judgement, stalls: &Stalls, now: Micros) -> Vec<Finding> {
        let mut findings: Vec<Finding> = (judgement.tally.findings())
            .chain(self.scopes.findings(now))
            .chain(self.limit_use.findings(&self.circumstances.state))
            .chain(stalls.finding(self.options.patience))
            .collect();
        // A fixed delay is in lockstep too, and one fix serves for both.
        if findings.iter().any(|finding| finding.rule == Rule::NoBackoff) {
            findings.retain(|finding| finding.rule != Rule::NoJitter);
        }
        findings.sort_by_cached_key(|finding| (finding.severity as u64, finding.rule as u64));
        findings
    }

    fn not_observed(&self, report: &Report, stalls: &Stalls) -> impl Iterator<Item = String> {
        let open = report.waiting_calls + report.in_flight_calls + report.unfinished_calls;
        let calm = report.attempts > 0 && report.refusals == 0 && report.faults.is_empty();
        let notes = [
            calm.then(|| "How the app handles a refusal: none occurred.".to_owned()),
            (open > 0).then(|| format!("The end of {} still under way.", counted(open, "call"))),
            stalls.cut_short.then(|| {
                format!("Whether the app leaves a stall within {}.", self.options.patience)
            }),
            self.grouping.ambiguous.then(|| {
                "Which requests were retries: the app repeats prompts and sends no retry count. \
                 An `x-throttlelab-call` header, the same on a call's retries, would tell."
                    .to_owned()
            }),
            (self.grouping.unplaced > 0).then(|| {
                let attempts = counted(self.grouping.unplaced, "attempt");
                format!(
                    "Which calls {attempts} belong to: too many equal requests failed in a row."
                )
            }),
            (report.lost_events > 0).then(|| {
                format!(
                    "What happened in {} that went missing.",
                    counted(report.lost_events, "event")
                )
            }),
        ];
        notes.into_iter().flatten()
    }
}
