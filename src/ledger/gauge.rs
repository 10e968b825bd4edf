//! How full one limit is, from the best source there is.

use std::sync::Arc;

use serde::Serialize;

use super::{Activity, Flow};
use crate::provider::readings::Reading;
use crate::traffic::{Dimension, Level, Limit, LimitKind, Micros, Recovery, Role};

/// The longest stretch of recent traffic that a forecast carries forward.
pub(super) const TREND: Micros = Micros::secs(10);
/// A forecast goes by the first of these stretches that holds so many requests, so that it is quick
/// to see a burst begin and end. One request is no trend.
const STRETCHES: [(Micros, u64); 3] = [(Micros::secs(3), 3), (Micros::secs(5), 2), (TREND, 2)];
/// A forecast further off than this says nothing worth reading.
const HORIZON: Micros = Micros::secs(3_600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum GaugeSource {
    /// One of our limiters.
    Limiter,
    /// The provider's own rate-limit headers.
    Headers,
    /// No limit is known: what passed in the last minute.
    Measured,
}

/// An amount that is not known is None, never zero.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Gauge {
    pub dimension: Dimension,
    pub source: GaugeSource,
    /// For a limiter: the id of its [`Limit`], and what shares the budget.
    pub id: Option<Arc<str>>,
    pub budget: Option<Arc<str>>,
    /// The setting, which for a rate is per minute whatever the window.
    pub configured: Option<u64>,
    /// What fits in `window`.
    pub limit: Option<u64>,
    pub spent: Option<u64>,
    pub remaining: Option<u64>,
    /// The part of `spent` that was reserved but, going by the last minute's replies, not used.
    pub unused: u64,
    /// Whether `spent` rests on our own token estimates.
    pub estimated: bool,
    #[serde(rename = "window_us")]
    pub window: Option<Micros>,
    /// How long until nothing is spent, if no more arrives.
    #[serde(rename = "reset_us")]
    pub reset: Option<Micros>,
    /// How long until nothing is left, if traffic goes on as it has lately.
    #[serde(rename = "empty_in_us")]
    pub empty_in: Option<Micros>,
    /// What a minute costs at the latest pace.
    #[serde(skip)]
    pub pace: Option<u64>,
    /// Whether it has just refused a request, or the wait that it asked for still runs.
    #[serde(skip)]
    pub refusing: bool,
}

impl Gauge {
    fn unknown(dimension: Dimension, source: GaugeSource) -> Self {
        Self {
            dimension,
            source,
            id: None,
            budget: None,
            configured: None,
            limit: None,
            spent: None,
            remaining: None,
            unused: 0,
            estimated: false,
            window: None,
            reset: None,
            empty_in: None,
            pace: None,
            refusing: false,
        }
    }

    pub(super) fn of_level(level: &Level, activity: &Activity, now: Micros) -> Self {
        let minute = activity.during(Micros::MINUTE, now);
        let reserves = matches!(level.dimension, Dimension::Tpm | Dimension::Tpd);
        let unused = u128::from(level.spent) * u128::from(minute.unused);
        let pace = charged_a_second(level.dimension, activity, now);
        Self {
            id: Some(level.id.clone()),
            budget: Some(level.budget.clone()),
            configured: Some(level.configured),
            limit: Some(level.limit),
            spent: Some(level.spent),
            remaining: Some(level.remaining()),
            unused: if reserves { (unused / u128::from(minute.settled.max(1))) as u64 } else { 0 },
            window: Some(level.window).filter(|window| *window > Micros::ZERO),
            reset: Some(level.reset).filter(|_| level.recovery != Recovery::Never),
            empty_in: pace.and_then(|pace| empty_in(level, pace - refilled_a_second(level))),
            pace: pace.map(|pace| (pace * 60.0) as u64),
            ..Self::unknown(level.dimension, GaugeSource::Limiter)
        }
    }

    /// Forecasts a limiter whose charges cannot be worked out from the traffic, by how far it has
    /// moved in the `elapsed` since it stood at `earlier`.
    pub(super) fn follow(&mut self, level: &Level, earlier: &Level, elapsed: Micros) {
        let weighted = Flow::default().charged(self.dimension).is_none()
            && self.dimension != Dimension::Concurrency;
        if weighted && elapsed >= Micros::SECOND {
            let rise = level.spent as f64 - earlier.spent as f64;
            self.empty_in = empty_in(level, rise / elapsed.as_secs_f64());
        }
    }

    /// The window that a rate is checked over, if that is under its minute.
    pub fn short_window(&self) -> Option<Micros> {
        self.window
            .filter(|window| *window < Micros::MINUTE && self.dimension.per_minute().is_none())
    }

    /// The provider's own account of a limit, `age` after it was sent.
    pub(super) fn of_reading(
        reading: &Reading,
        age: Micros,
        activity: &Activity,
        now: Micros,
    ) -> Self {
        let Reading { dimension, limit, remaining, reset, window, .. } = *reading;
        let Some((limit, remaining)) = limit.zip(remaining) else {
            let current = reset.or(window).is_none_or(|lasts| age < lasts);
            return Self {
                configured: limit,
                limit,
                remaining: remaining.filter(|_| current),
                window,
                ..Self::unknown(dimension, GaugeSource::Headers)
            };
        };
        let level = Level {
            role: Role::Account,
            id: Arc::default(),
            budget: Arc::default(),
            dimension,
            configured: limit,
            limit,
            spent: limit.saturating_sub(remaining),
            window: window.unwrap_or_default(),
            reset: reset.or(window).unwrap_or_default(),
            recovery: match (reset, window) {
                (Some(_), _) => Recovery::Gradual,
                (None, Some(_)) => Recovery::AtReset,
                (None, None) => Recovery::Never,
            },
        };
        let gauge = Self::of_level(&level.after(age), activity, now);
        let reset = gauge.reset.filter(|_| reset.is_some());
        Self { source: GaugeSource::Headers, id: None, budget: None, reset, ..gauge }
    }

    pub fn measured(dimension: Dimension, minute: &Flow) -> Self {
        let tokens = !dimension.counts_requests();
        Self {
            spent: Some(if tokens { minute.used() } else { minute.requests }),
            estimated: tokens && minute.estimated,
            window: Some(Micros::MINUTE),
            ..Self::unknown(dimension, GaugeSource::Measured)
        }
    }

    /// The empty gauges of a limit that no request has drawn on.
    pub fn of_limit(limit: &Limit) -> Vec<Self> {
        let gauge = |dimension: &Dimension| {
            let stated = limit.get(*dimension)?;
            let amount = match limit.kind {
                LimitKind::Provisioned => {
                    limit.tpm_per_ptu.map(|each| each.0.saturating_mul(stated))
                }
                LimitKind::Standard | LimitKind::Gateway | LimitKind::Window => Some(stated),
            };
            Some(Self {
                id: Some(limit.id.as_str().into()),
                configured: amount,
                limit: amount,
                spent: Some(0),
                remaining: amount,
                window: dimension.per_minute().map(|_| limit.span()),
                ..Self::unknown(*dimension, GaugeSource::Limiter)
            })
        };
        Dimension::ALL.iter().filter_map(gauge).collect()
    }

    /// How much of the limit is spent, from 0 to 1.
    pub fn fullness(&self) -> Option<f64> {
        let (spent, limit) = self.spent.zip(self.limit)?;
        Some(if spent >= limit { 1.0 } else { spent as f64 / limit as f64 })
    }
}

fn charged_a_second(dimension: Dimension, activity: &Activity, now: Micros) -> Option<f64> {
    // The latest second is not over yet.
    let to_come = Micros::SECOND - Micros(now.0 % Micros::SECOND.0);
    STRETCHES.into_iter().find_map(|(length, least)| {
        let flow = Some(activity.during(length, now)).filter(|flow| flow.requests >= least)?;
        Some(flow.charged(dimension)? as f64 / (length - to_come).as_secs_f64())
    })
}

fn refilled_a_second(level: &Level) -> f64 {
    let gradual = level.recovery == Recovery::Gradual && level.window > Micros::ZERO;
    if gradual { level.limit as f64 / level.window.as_secs_f64() } else { 0.0 }
}

/// `drain` is what a second takes, less what it gives back.
fn empty_in(level: &Level, drain: f64) -> Option<Micros> {
    if drain <= 0.0 || level.remaining() == 0 {
        return None;
    }
    let empty_in = Micros::from_secs_f64(level.remaining() as f64 / drain);
    let resets_first = level.recovery == Recovery::AtReset && level.reset <= empty_in;
    (!resets_first && empty_in <= HORIZON).then_some(empty_in)
}
