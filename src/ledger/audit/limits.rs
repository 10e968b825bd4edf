//! The limits in force on one scope over time, and `limit-below-configured`.

use std::collections::VecDeque;

use super::finding::Proof;
use super::{Finding, LimitChange, Rule};
use crate::limit::scale_up;
use crate::provider::readings::{Reading, read_limits};
use crate::traffic::{Arrival, AttemptId, Dimension, Level, Limit, Micros, Origin, Outcome};

const MOST_CHANGES: usize = 64;
const FOLLOWED: [Dimension; 9] = {
    let ([rpm, tpm, itpm, otpm, rpd, tpd], [requests, input, output]) =
        (Dimension::RATES, Dimension::IN_WINDOW);
    [rpm, tpm, itpm, otpm, rpd, tpd, requests, input, output]
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct OurLimit {
    limit: u64,
    configured: u64,
}

#[derive(Debug, Clone, Copy)]
struct Shortfall {
    dimension: Dimension,
    limit: u64,
    expected: u64,
}

/// The arrays are in the order of [`FOLLOWED`].
#[derive(Debug, Clone, Default)]
pub struct Limits {
    ours: [Option<OurLimit>; FOLLOWED.len()],
    upstream: [Option<u64>; FOLLOWED.len()],
    highest_upstream: [u64; FOLLOWED.len()],
    read_headers_from: Micros,
    pub changes: VecDeque<LimitChange>,
    shortfall: Option<Shortfall>,
    short: Proof,
    last_short: Option<AttemptId>,
}

/// The limit in the unit of its setting, though it may be checked over a shorter window.
fn effective(level: &Level) -> u64 {
    let windows = (Micros::MINUTE.0.checked_div(level.window.0)).map_or(1, |count| count.max(1));
    // A short window's share is rounded, and the window stretched to match, which is no reduction.
    let stretched = level.window < Micros::MINUTE
        && scale_up(level.limit, Micros::MINUTE.0, level.window.0) >= level.configured;
    if stretched || level.limit >= level.configured / windows {
        level.configured
    } else {
        level.limit.saturating_mul(windows)
    }
}

/// What the limits that are not enforced expect `reading` to show.
fn expected(stated: &[Limit], arrival: &Arrival, reading: &Reading) -> Option<u64> {
    let meant =
        stated.iter().filter(|limit| !limit.is_enforced() && limit.matches(&arrival.target));
    let amounts = meant.filter_map(|limit| Some((limit, limit.get(reading.dimension)?)));
    let (limit, amount) = amounts.min_by_key(|(limit, amount)| (limit.otherwise, *amount))?;
    let within = |window: Micros| amount.saturating_mul(window.0) / Micros::MINUTE.0;
    // Azure's header may count the requests of one short window, with or without saying so.
    let own_window = within(limit.span());
    Some(match reading.window {
        Some(window) if window < Micros::MINUTE => within(window),
        _ if reading.dimension == Dimension::Rpm && reading.limit <= Some(own_window) => own_window,
        _ => amount,
    })
}

impl Limits {
    pub fn upstream_rpm(&self) -> Option<u64> {
        self.upstream[0]
    }

    pub fn begin(&mut self, arrival: &Arrival) {
        let mut tightest: [Option<OurLimit>; FOLLOWED.len()] = [None; FOLLOWED.len()];
        for level in &arrival.levels {
            let Some(index) = FOLLOWED.iter().position(|rate| *rate == level.dimension) else {
                continue;
            };
            let ours = OurLimit { limit: effective(level), configured: level.configured };
            if tightest[index].is_none_or(|known| ours.limit < known.limit) {
                tightest[index] = Some(ours);
            }
        }
        for (index, dimension) in FOLLOWED.into_iter().enumerate() {
            let Some(ours @ OurLimit { limit, configured }) = tightest[index] else { continue };
            if self.ours[index] != Some(ours) {
                self.note_change(arrival, dimension, limit, Some(configured));
            }
            self.note_shortfall(arrival, Shortfall { dimension, limit, expected: configured });
        }
        self.ours = tightest;
    }

    /// Reads the upstream's headers at most once a second.
    pub fn end(&mut self, arrival: &Arrival, outcome: &Outcome, stated: &[Limit]) {
        let emulated = !arrival.levels.is_empty();
        let headers = if emulated { &outcome.upstream_headers } else { &outcome.headers };
        let from_upstream = matches!(outcome.origin, Origin::Upstream | Origin::Replay);
        if !from_upstream || headers.is_empty() || outcome.at < self.read_headers_from {
            return;
        }
        self.read_headers_from = outcome.at + Micros::SECOND;
        let readings = read_limits(&arrival.target.host, headers, arrival.utc);
        for (index, dimension) in Dimension::RATES.into_iter().enumerate() {
            let same = readings.iter().filter(|reading| reading.dimension == dimension);
            let shown = same.filter_map(|reading| Some((reading.limit?, reading)));
            let Some((limit, reading)) = shown.min_by_key(|(limit, _)| *limit) else { continue };
            if self.upstream[index].replace(limit) != Some(limit) {
                self.note_change(arrival, dimension, limit, None);
            }
            let highest = &mut self.highest_upstream[index];
            *highest = limit.max(*highest);
            let ours = self.ours[index].map(|ours| ours.configured);
            let expected = expected(stated, arrival, reading).or(ours).unwrap_or(*highest);
            self.note_shortfall(arrival, Shortfall { dimension, limit, expected });
        }
    }

    fn note_change(
        &mut self,
        arrival: &Arrival,
        dimension: Dimension,
        limit: u64,
        configured: Option<u64>,
    ) {
        if self.changes.len() == MOST_CHANGES {
            // How the run began, and its latest changes, matter most.
            self.changes.remove(MOST_CHANGES / 2);
        }
        let (at_ms, scope) = (arrival.at.ceil_millis(), arrival.scope.to_string());
        self.changes.push_back(LimitChange { at_ms, scope, dimension, limit, configured });
    }

    fn note_shortfall(&mut self, arrival: &Arrival, shortfall: Shortfall) {
        if shortfall.limit < shortfall.expected {
            self.shortfall = Some(shortfall);
            if self.last_short.replace(arrival.id) != Some(arrival.id) {
                self.short.note(arrival.id);
            }
        }
    }

    pub fn limit_below_configured(&self, scope: &str) -> Option<Finding> {
        let Shortfall { dimension, limit, expected } = self.shortfall?;
        let message = format!(
            "On {scope} the limit in force was {} {}, under the expected {}.",
            dimension.show(limit),
            dimension.label(),
            dimension.show(expected),
        );
        let fix = "Pace by the limit in the response headers, not by a fixed number: a provider \
                   may lower it for a while.";
        Some(Finding::new(Rule::LimitBelowConfigured, &self.short, message, fix))
    }
}
