//! The limits that an upstream's headers state, for traffic that no limit of ours covers.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::patterns::exactly;
use crate::limit::scale_up;
use crate::provider::readings::{Reading, read_limits};
use crate::traffic::{
    Arrival, Count, Dimension, Level, Limit, Micros, Outcome, Patterns, Provider, Recovery, Role,
    Selector, Span, Target,
};

const MOST_SCOPES: usize = 256;

#[derive(Default)]
pub(super) struct HeaderLimits {
    /// Each scope's limit as first stated.
    pub limits: Vec<Limit>,
    /// Each scope's latest limit, and when it was read.
    latest: FxHashMap<Arc<str>, (Limit, Micros)>,
}

pub(super) enum Update {
    /// A scope's first headers, with what others had already spent.
    First(Vec<Level>),
    Changed(Box<Limit>),
}

impl HeaderLimits {
    /// Reads a scope's headers at most once a second.
    pub fn read(&mut self, arrival: &Arrival, outcome: &Outcome) -> Option<Update> {
        let known = self.latest.get(&arrival.scope);
        let due = known
            .map_or(self.latest.len() < MOST_SCOPES, |(_, at)| arrival.at >= *at + Micros::SECOND);
        if !due || outcome.headers.is_empty() {
            return None;
        }
        let readings = binding(read_limits(&arrival.target.host, &outcome.headers, arrival.utc));
        let mut limit = known.map_or_else(|| self.blank(&arrival.target), |(old, _)| old.clone());
        for reading in &readings {
            set_amount(&mut limit, reading);
        }
        if !limit.has_amount() {
            return None;
        }
        if let Some((old, _)) =
            self.latest.insert(arrival.scope.clone(), (limit.clone(), arrival.at))
        {
            return (old != limit).then(|| Update::Changed(limit.into()));
        }
        self.limits.push(limit);
        let spent = readings.iter().filter_map(|reading| spent_before(reading, arrival));
        Some(Update::First(spent.collect()))
    }

    fn blank(&self, target: &Target) -> Limit {
        let name = exactly(target.deployment.as_deref().unwrap_or(target.model_name()));
        let id = format!("seen-{}", self.limits.len() + 1);
        // With no name to go by, it would otherwise hold for every model as well.
        let otherwise = name.is_empty();
        let (provider, host) = (Some(target.provider), exactly(&target.host));
        let account = Selector { provider, host, ..Selector::default() };
        let selector = match target.deployment {
            Some(_) => Selector { deployment: name, ..account },
            None => Selector { model: name, ..account },
        };
        Limit { id, selector, otherwise, ..Limit::default() }
    }

    /// One of its limits, less the host unless the provider had several. An imported preset then
    /// also holds for a simulated run.
    pub fn widened(&self, limit: &Limit) -> Limit {
        let own = &limit.selector;
        let mut selectors = self.limits.iter().map(|other| &other.selector);
        let several = selectors.any(|it| it.provider == own.provider && it.host != own.host);
        let host = if several { own.host.clone() } else { Patterns::default() };
        Limit { selector: Selector { host, ..own.clone() }, ..limit.clone() }
    }
}

/// The lowest stated limit of each rate.
fn binding(mut readings: Vec<Reading>) -> Vec<Reading> {
    // Anthropic's `tokens` only repeats the other two, and its other tiers are budgets apart.
    let splits_tokens = readings.iter().any(|reading| reading.dimension == Dimension::Itpm);
    readings.retain(|reading| {
        reading.limit.is_some_and(|limit| (1..=Count::MAX.0 / 600).contains(&limit))
            && !(splits_tokens && reading.dimension == Dimension::Tpm)
            && !["fast-", "priority-"].iter().any(|tier| reading.label.starts_with(tier))
    });
    let lowest = |rate: Dimension| {
        let of_rate = readings.iter().filter(|reading| reading.dimension == rate);
        of_rate.min_by_key(|reading| reading.limit).cloned()
    };
    Dimension::RATES.into_iter().filter_map(lowest).collect()
}

fn set_amount(limit: &mut Limit, reading: &Reading) {
    let mut amount = reading.limit.unwrap_or(1);
    let short = reading.window.filter(|w| (Micros::millis(100)..=Micros::MINUTE).contains(w));
    if let Some(window) = short.filter(|_| reading.dimension == Dimension::Rpm) {
        amount = scale_up(amount, Micros::MINUTE.0, window.0);
        let usual = window == Micros::MINUTE && limit.selector.provider != Some(Provider::Azure);
        limit.window = (!usual).then_some(Span(window));
    }
    limit.set(reading.dimension, Some(Count(amount)));
}

/// None unless it is clearly more than the request itself, and others under way, account for.
fn spent_before(reading: &Reading, arrival: &Arrival) -> Option<Level> {
    let limit = reading.limit?;
    let spent = limit.checked_sub(reading.remaining?)?;
    let own = if reading.dimension.counts_requests() { 1 } else { arrival.reserved };
    let resets = matches!(arrival.target.provider, Provider::Azure | Provider::Gemini);
    let window = reading.window?;
    let refilled = Micros(scale_up(spent, window.0, limit));
    (spent.saturating_sub(own) > limit / 10).then(|| Level {
        id: "".into(),
        budget: "".into(),
        dimension: reading.dimension,
        configured: limit,
        limit,
        spent,
        window,
        reset: if resets { reading.reset.unwrap_or(window) } else { refilled },
        recovery: if resets { Recovery::AtReset } else { Recovery::Gradual },
        role: Role::Account,
    })
}
