//! Ways in which two runs were not put to the same test.
//!
//! Fingerprints are salted for each run, so workloads are told apart by counts, models and sizes.

use std::collections::BTreeSet;

use super::{Remark, Run};
use crate::ledger::audit::{Percentiles, Report};
use crate::report::content::{Unit, some_of};
use crate::traffic::text::grouped;
use crate::traffic::{Event, Fault, Limit};

const MOST_SETTINGS: usize = 256;

/// Every limit and fault that was set at some time, less its id, which is only a name.
#[derive(Debug, Default)]
pub struct Conditions {
    limits: Vec<Limit>,
    faults: Vec<Fault>,
}

impl Conditions {
    pub fn apply(&mut self, event: &Event) {
        let Some(state) = event.state() else { return };
        if event.is_reset() {
            *self = Self::default();
        }
        for limit in state.limits.iter().filter(|limit| limit.has_amount()) {
            note(&mut self.limits, Limit { id: String::new(), ..limit.clone() });
        }
        for active in &state.faults {
            note(&mut self.faults, Fault { id: String::new(), ..active.fault.clone() });
        }
    }
}

fn note<T: PartialEq>(settings: &mut Vec<T>, setting: T) {
    if settings.len() < MOST_SETTINGS && !settings.contains(&setting) {
        settings.push(setting);
    }
}

pub fn differences(before: &Run, after: &Run) -> Vec<Remark> {
    let (old, new) = (&before.report, &after.report);
    let upstreams = [before, after].map(|run| BTreeSet::from([run.upstream.to_string()]));
    let limits = [before, after].map(|run| &*run.conditions.limits);
    let faults = [before, after].map(|run| &*run.conditions.faults);
    let fault_in_short = |fault: &Fault| format!("{} ({})", fault.title(), fault.trigger());
    let models = [old, new].map(|run| run.scopes.iter().map(|s| s.scope.clone()).collect());
    let remarks = [
        ("workload", call_counts(old, new)),
        ("workload", contrast("models", &models).or_else(|| model_mix(old, new))),
        ("workload", sizes("Prompts", old.prompt_tokens, new.prompt_tokens)),
        (
            "workload",
            sizes("Replies", old.output_tokens, new.output_tokens)
                .filter(|_| replies_tell(old) && replies_tell(new)),
        ),
        ("limits", settings("limits", limits, Limit::amounts)),
        ("limits", contrast("upstream's own limits", &[old, new].map(upstream_limits))),
        ("faults", settings("faults", faults, fault_in_short)),
        ("upstream", contrast("upstreams", &upstreams)),
    ];
    Remark::all(remarks)
}

/// A few replies differ by chance, and those that a cap cut short are a hollow gain instead.
fn replies_tell(report: &Report) -> bool {
    report.succeeded_calls >= 20 && report.truncated_replies == 0
}

fn settings<T: PartialEq>(what: &str, runs: [&[T]; 2], short: fn(&T) -> String) -> Option<String> {
    let in_detail = || format!("The {what} differ in their details, though not in amount.");
    let in_short = runs.map(|settings| settings.iter().map(short).collect());
    (!same_items(runs)).then(|| contrast(what, &in_short).unwrap_or_else(in_detail))
}

fn same_items<T: PartialEq>([old, new]: [&[T]; 2]) -> bool {
    old.iter().all(|item| new.contains(item)) && new.iter().all(|item| old.contains(item))
}

fn contrast(what: &str, sets: &[BTreeSet<String>; 2]) -> Option<String> {
    let list = |set: &BTreeSet<String>| some_of(set.iter().map(|item| &**item), "; ");
    let [old, new] = sets.each_ref().map(|set| list(set).unwrap_or_else(|| "none".to_owned()));
    (sets[0] != sets[1]).then(|| format!("The {what} differ. Before: {old}. After: {new}."))
}

/// Whether the larger is more than `percent` above the smaller.
fn apart(a: u64, b: u64, percent: u64) -> bool {
    a.abs_diff(b).saturating_mul(100) > a.min(b).saturating_mul(percent)
}

pub fn call_counts(old: &Report, new: &Report) -> Option<String> {
    apart(old.calls, new.calls, 5).then(|| {
        let [old, new] = [old.calls, new.calls].map(grouped);
        format!(
            "The number of calls differs: {old} before, {new} after. Compare rates, not totals."
        )
    })
}

fn model_mix(old: &Report, new: &Report) -> Option<String> {
    let share = |report: &Report, name: &str| {
        let scope = report.scopes.iter().find(|scope| scope.scope == name);
        scope.map_or(0, |scope| scope.first_tries) as f64 / report.calls.max(1) as f64
    };
    let shares = old.scopes.iter().map(|s| (&s.scope, share(old, &s.scope), share(new, &s.scope)));
    let (scope, was, is) = shares.max_by(|a, b| (a.1 - a.2).abs().total_cmp(&(b.1 - b.2).abs()))?;
    (old.scopes.len() > 1 && (was - is).abs() > 0.1).then(|| {
        let [was, is] = [was, is].map(|share| Unit::Share.show(share));
        format!("The mix of models differs: {scope} had {was} of the calls before, {is} after.")
    })
}

fn sizes(what: &str, old: Option<Percentiles>, new: Option<Percentiles>) -> Option<String> {
    /// Less than this many tokens is a change of wording.
    const NOTICEABLE: u64 = 20;
    let (old, new) = old.zip(new)?;
    let pairs = [("p50", old.p50, new.p50, 25), ("p95", old.p95, new.p95, 50)];
    let (name, old, new, _) = (pairs.into_iter()).find(|&(_, old, new, percent)| {
        apart(old, new, percent) && old.abs_diff(new) >= NOTICEABLE
    })?;
    let [old, new] = [old, new].map(grouped);
    Some(format!("{what} differ in size: {name} was {old} tokens before, {new} after."))
}

fn upstream_limits(report: &Report) -> BTreeSet<String> {
    let seen = report.limits.iter().filter(|change| change.configured.is_none());
    seen.map(|change| format!("{} on {}", change.amount(), change.scope)).collect()
}
