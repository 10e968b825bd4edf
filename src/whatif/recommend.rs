//! The changes worth making. Each is found by search, then tried in a whole imagined run.

use super::{Changes, Estimate, Recording, run};
use crate::ledger::audit::Report;
use crate::ledger::audit::end::EndKind;
use crate::traffic::{Count, Dimension, Finish, Provider};

/// A search first narrows down on this many calls, since each try on all of them takes long.
const SAMPLE: u32 = 2_000;
/// The step at which [`round_number`] reaches [`Count::MAX`].
const TOP_STEP: u32 = 100 + 90 * 10;
/// A pace is searched in thousandths of a call a second, from 99,000 a second down.
const TOP_PACE_STEP: u32 = 99 + 90 * 6;

/// In the order in which they are preferred, where they help as much.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Remedy {
    /// The lowest output cap that cuts no recorded reply.
    Cap,
    /// The fastest pace at which no limit refuses.
    Pace,
    /// The smallest limit that refuses nothing.
    Limit,
    /// All the limits that are too small, raised together.
    Limits,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Recommendation {
    pub remedy: Remedy,
    pub changes: Changes,
    /// The imagined run with just this changed.
    pub report: Report,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Recommendations {
    pub tried: Vec<Recommendation>,
    /// The index of the one most worth making, if any helps.
    pub best: Option<usize>,
    pub incurable: Option<Incurable>,
}

/// The refusals that remain however high the rates are.
#[derive(Debug, Clone, PartialEq)]
pub struct Incurable {
    /// The imagined run with every rate lifted.
    pub report: Report,
    /// Some come from a limit that is no rate, such as a spend cap.
    pub other_limit: bool,
}

/// The numbers with at most two significant digits, in order: 1, 2, … 99, 100, 110, …
fn round_number(step: u32) -> u64 {
    match step.checked_sub(10) {
        Some(past) => u64::from(10 + past % 90) * 10_u64.pow(past / 90),
        None => step.into(),
    }
}

/// The lowest of `from..=top` that `passes`, by strides that double and then halve.
fn lowest(from: u32, top: u32, passes: &dyn Fn(u32) -> bool) -> Option<u32> {
    let (mut low, mut high, mut stride) = (from, from, 1);
    while !passes(high) {
        if high == top {
            return None;
        }
        (low, high, stride) = (high + 1, (high + stride).min(top), stride * 2);
    }
    while low < high {
        let middle = low.midpoint(high);
        if passes(middle) { high = middle } else { low = middle + 1 }
    }
    Some(high)
}

/// The changes of the lowest step under which no limiter that `counts` refuses.
fn search(
    recording: &Recording,
    top: u32,
    changes: &dyn Fn(u32) -> Changes,
    counts: &dyn Fn(Dimension) -> bool,
) -> Option<u32> {
    let passes = |step, calls| run::is_never_refused(recording, &changes(step), calls, counts);
    let on_sample = lowest(1, top, &|step| passes(step, SAMPLE))?;
    lowest(on_sample, top, &|step| passes(step, u32::MAX))
}

/// Measured with the other rates out of the way, so that it still suffices once they are raised.
fn smallest(recording: &Recording, rate: Dimension) -> Option<(Dimension, Count)> {
    let changes = |step| {
        let others = recording.conditions.rates.iter().filter(|other| **other != rate);
        let lifted = others.map(|other| (*other, Count::MAX));
        Changes {
            limits: lifted.chain([(rate, Count(round_number(step)))]).collect(),
            ..Changes::default()
        }
    };
    let counts = |refused: Dimension| {
        refused == rate
            || (rate, refused) == (Dimension::Tpm, Dimension::Itpm)
            || refused.is_sized_by(rate)
    };
    search(recording, TOP_STEP, &changes, &counts).map(|step| (rate, Count(round_number(step))))
}

/// The rates that the recording's providers have, and any other that was in force.
fn rates(recording: &Recording) -> Vec<Dimension> {
    let mut rates = recording.conditions.rates.clone();
    for request in &recording.requests {
        rates.extend(match request.arrival.target.provider {
            Provider::Anthropic => &[Dimension::Rpm, Dimension::Itpm, Dimension::Otpm][..],
            Provider::Gemini => &[Dimension::Rpm, Dimension::Itpm],
            Provider::Openai | Provider::Azure => &[Dimension::Rpm, Dimension::Tpm],
        });
    }
    rates.into_iter().collect()
}

/// None if replies are already cut, or the caps are as low already.
fn cap(recording: &Recording) -> Option<Changes> {
    let mut longest = None;
    for attempt in
        recording.attempts.iter().filter(|attempt| recording.request(attempt).generates())
    {
        let Some(answer) = recording.answer(attempt).filter(|a| a.kind == EndKind::Success) else {
            continue;
        };
        let request = &recording.request(attempt).arrival;
        if answer.outcome.finish == Some(Finish::Length) && request.output_cap != Some(1) {
            return None;
        }
        longest = longest.max(Some(attempt.output().div_ceil(request.choices.unwrap_or(1).max(1))));
    }
    let longest = longest.filter(|tokens| *tokens > 0)?;
    let cap = round_number(lowest(1, TOP_STEP, &|step| round_number(step) > longest)?);
    let mut caps =
        recording.requests.iter().filter(|r| r.generates()).map(|r| r.arrival.output_cap);
    caps.any(|stated| stated.is_none_or(|stated| stated > cap))
        .then(|| Changes { max_tokens: Some(cap), ..Changes::default() })
}

fn pace(recording: &Recording) -> Option<Changes> {
    let changes = |step| {
        let pace = Some(round_number(TOP_PACE_STEP + 1 - step) as f64 / 1e3);
        Changes { pace, ..Changes::default() }
    };
    // No pace helps with a budget that does not come back.
    let step = search(recording, TOP_PACE_STEP, &changes, &|_| true)?;
    (step > 1).then(|| changes(step))
}

/// Calls that did not succeed, but for those that were in flight when the recording ended.
pub fn failed_calls(report: &Report) -> u64 {
    report.calls.saturating_sub(report.succeeded_calls + report.in_flight_calls)
}

/// `unchanged` is the imagined run with nothing changed.
pub fn recommend(recording: &Recording, unchanged: &Estimate) -> Recommendations {
    let before = &unchanged.report;
    if recording.calls.is_empty() {
        return Recommendations::default();
    }
    let mut recommendations = Vec::new();
    let mut add = |remedy, changes: Changes| {
        let (report, _) = run::report(recording, &changes);
        recommendations.push(Recommendation { remedy, changes, report });
    };
    let limits: Vec<_> =
        rates(recording).into_iter().filter_map(|rate| smallest(recording, rate)).collect();
    let with = |limits| Changes { limits, ..Changes::default() };
    let in_force = |rate| before.limits.iter().filter(move |limit| limit.dimension == rate);
    let window_refuses = |rate| {
        let is_its_own = |amount: Dimension| amount.per_minute() == Some(rate);
        before.limits.iter().any(|limit| is_its_own(limit.dimension))
            && !run::is_never_refused(recording, &Changes::default(), u32::MAX, &is_its_own)
    };
    let too_small = |(rate, need): &(_, Count)| {
        in_force(*rate).any(|set| set.limit < need.0) || window_refuses(*rate)
    };
    let (too_small, ample): (Vec<_>, Vec<_>) = limits.into_iter().partition(too_small);
    for limit in &too_small {
        add(Remedy::Limit, with(vec![*limit]));
    }
    if too_small.len() > 1 {
        add(Remedy::Limits, with(too_small.clone()));
    }
    // Tried with the others raised, since the retries that they cause would count against it.
    for limit in ample {
        add(Remedy::Limit, with([&[limit], &*too_small].concat()));
    }
    for (remedy, changes) in [(Remedy::Cap, cap(recording)), (Remedy::Pace, pace(recording))] {
        if let Some(changes) = changes {
            add(remedy, changes);
        }
    }
    let best = best(&recommendations, before);
    let cures = |it: &Recommendation| it.remedy >= Remedy::Limit && it.report.refusals == 0;
    let cured = before.refusals == 0 || recommendations.iter().any(cures);
    let incurable = if cured { None } else { incurable(recording) };
    Recommendations { tried: recommendations, best, incurable }
}

fn incurable(recording: &Recording) -> Option<Incurable> {
    let limits = rates(recording).into_iter().map(|rate| (rate, Count::MAX)).collect();
    let lifted = Changes { limits, ..Changes::default() };
    let (report, _) = run::report(recording, &lifted);
    let other_limit = || !run::is_never_refused(recording, &lifted, u32::MAX, &|_| true);
    (report.refusals > 0).then(|| Incurable { report, other_limit: other_limit() })
}

/// What cures nearly all, and of those the cheapest: a cap is free, a pace costs time and a limit
/// has to be asked for.
fn best(recommendations: &[Recommendation], before: &Report) -> Option<usize> {
    let rank = |(_, Recommendation { remedy, changes, report }): &(usize, &Recommendation)| {
        let tenths_left = report.refusals * 10 / before.refusals;
        let slow =
            report.calls_per_minute < before.calls_per_minute / 2.0 && failed_calls(before) == 0;
        (failed_calls(report), tenths_left, slow, changes.limits.len(), *remedy)
    };
    let helps = |(_, option): &(usize, &Recommendation)| {
        option.report.refusals < before.refusals
            && failed_calls(&option.report) <= failed_calls(before)
    };
    recommendations.iter().enumerate().filter(helps).min_by_key(rank).map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_numbers_have_two_digits_and_the_search_finds_each() {
        assert_eq!(
            [1, 9, 10, 99, 100, 101, 190].map(round_number),
            [1, 9, 10, 99, 100, 110, 1_000]
        );
        assert_eq!(
            (round_number(TOP_STEP), round_number(TOP_PACE_STEP)),
            (Count::MAX.0, 99_000_000)
        );
        for wanted in 1..=40 {
            assert_eq!(lowest(1, 40, &|step| step >= wanted), Some(wanted));
        }
        assert_eq!(lowest(1, 40, &|_| false), None);
    }
}
