//! What is known of one scope: kept cheaply as events pass, and worked out on demand.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::gauge::TREND;
use super::{Activity, Flow, Gauge, GaugeSource, Tokens, Totals};
use crate::provider::readings::read_limits;
use crate::traffic::{
    Arrival, Cause, Dimension, Headers, Level, Micros, Origin, Outcome, ScopeLevels, Target,
};

const MOST_PAST_LIMITS: usize = 256;
/// How long a refusal counts as the present: as long as its wait, within these bounds.
const REFUSAL_LASTS: (Micros, Micros) = (Micros::secs(4), Micros::MINUTE);

/// One scope at one moment.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Scope {
    pub name: Arc<str>,
    /// That of its latest attempt.
    pub target: Option<Target>,
    pub gauges: Vec<Gauge>,
    /// The latest rate-limit headers that the app got.
    pub headers: Option<SeenHeaders>,
    /// The latest that the upstream sent and ours replaced.
    pub upstream_headers: Option<SeenHeaders>,
    pub last_minute: Flow,
    pub totals: Totals,
    /// Its latest refusal, while that is fresh.
    #[serde(skip)]
    pub refused: Option<Arc<Outcome>>,
    #[serde(skip)]
    pub activity: Activity,
    #[serde(skip)]
    past_limits: Vec<PastLimit>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct SeenHeaders {
    #[serde(rename = "age_us")]
    pub age: Micros,
    pub values: Headers,
}

/// The setting that a dimension had before a change.
#[derive(Debug, Clone, Copy)]
struct PastLimit {
    until: Micros,
    dimension: Dimension,
    configured: Option<u64>,
}

impl Scope {
    /// A scope that no request has reached, to show gauges before any traffic.
    pub fn idle(name: &str, gauges: Vec<Gauge>) -> Self {
        Self { name: name.into(), gauges, ..Self::default() }
    }

    /// The setting that `gauge` had at an earlier moment.
    pub fn configured_at(&self, gauge: &Gauge, at: Micros) -> Option<u64> {
        (self.past_limits.iter())
            .find(|past| past.dimension == gauge.dimension && past.until > at)
            .map_or(gauge.configured, |past| past.configured)
    }
}

/// The event that last told of some levels or headers. Holding it whole saves a copy.
#[derive(Debug, Clone)]
pub(super) enum KeptEvent {
    Begin(Arc<Arrival>),
    End(Arc<Outcome>),
    Other { at: Micros, levels: Vec<Level>, headers: Headers },
}

impl KeptEvent {
    fn levels(&self) -> (Micros, &[Level]) {
        match self {
            Self::Begin(arrival) => (arrival.at, &arrival.levels),
            Self::End(outcome) => (outcome.at, &outcome.levels),
            Self::Other { at, levels, .. } => (*at, levels),
        }
    }

    fn headers(&self) -> Option<(Micros, &Headers)> {
        match self {
            Self::Begin(_) => None,
            Self::End(outcome) => Some((head_at(outcome), &outcome.headers)),
            Self::Other { at, headers, .. } => Some((*at, headers)),
        }
        .filter(|(_, headers)| !headers.is_empty())
    }
}

fn head_at(outcome: &Outcome) -> Micros {
    outcome.head_at.unwrap_or(outcome.at)
}

/// The newest level of each limiter. Scopes that share a budget share its level.
pub(super) type Limiters<'a> = FxHashMap<(&'a str, &'a str, Dimension), (Micros, &'a Level)>;

pub(super) fn newest_levels(scopes: &[ScopeFold]) -> Limiters<'_> {
    let mut told: Vec<_> = scopes.iter().filter_map(|scope| scope.levels.as_ref()).collect();
    told.sort_by_cached_key(|(event_number, _)| *event_number);
    let levels = told.into_iter().flat_map(|(_, event)| {
        let (at, levels) = event.levels();
        levels.iter().map(move |level| (limiter_of(level), (at, level)))
    });
    levels.collect()
}

fn limiter_of(level: &Level) -> (&str, &str, Dimension) {
    (&level.id, &level.budget, level.dimension)
}

#[derive(Debug, Clone, Default)]
pub(super) struct ScopeFold {
    name: Arc<str>,
    latest: Option<Arc<Arrival>>,
    /// With the number of the event, since several events can share a microsecond.
    levels: Option<(u64, KeptEvent)>,
    headers: Option<KeptEvent>,
    /// The latest outcome that has the provider's own headers.
    from_provider: Option<Arc<Outcome>>,
    /// The latest refusal since the settings last changed.
    refused: Option<Arc<Outcome>>,
    /// An arrival from each of the last few seconds, for its levels.
    samples: VecDeque<Arc<Arrival>>,
    totals: Totals,
    activity: Activity,
    past_limits: VecDeque<PastLimit>,
}

impl ScopeFold {
    pub fn new(name: Arc<str>) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn begin(&mut self, event_number: u64, arrival: &Arc<Arrival>, flow: &Flow) {
        if self.samples.back().is_none_or(|last| arrival.at - last.at >= Micros::SECOND) {
            while self.samples.pop_front_if(|old| arrival.at - old.at > TREND).is_some() {}
            self.samples.push_back(arrival.clone());
        }
        self.latest = Some(arrival.clone());
        self.levels = Some((event_number, KeptEvent::Begin(arrival.clone())));
        self.count(arrival.at, flow);
    }

    pub fn end(&mut self, event_number: u64, outcome: &Arc<Outcome>, flow: &Flow) {
        self.observe(event_number, KeptEvent::End(outcome.clone()));
        let newer = |seen: &Arc<Outcome>| head_at(seen) <= head_at(outcome);
        if !providers_headers(outcome).is_empty() && self.from_provider.as_ref().is_none_or(newer) {
            self.from_provider = Some(outcome.clone());
        }
        if outcome.refusal.is_some() {
            self.refused = Some(outcome.clone());
        }
        self.totals.add_outcome(outcome);
        self.count(outcome.at, flow);
    }

    /// Keeps the levels and headers that `event` has, if any.
    pub fn observe(&mut self, event_number: u64, event: KeptEvent) {
        // A long stream ends with headers that later replies have already overtaken.
        let sent = |event: &KeptEvent| event.headers().map(|(at, _)| at);
        if sent(&event).is_some() && sent(&event) >= self.headers.as_ref().and_then(sent) {
            self.headers = Some(event.clone());
        }
        if !event.levels().1.is_empty() {
            self.levels = Some((event_number, event));
        }
    }

    /// Takes the levels that a change of settings left.
    pub fn restate(&mut self, event_number: u64, at: Micros, levels: &[Level]) {
        if let Some((_, event)) = &self.levels {
            for &dimension in Dimension::ALL {
                let setting = |levels: &[Level]| {
                    let same = levels.iter().filter(|level| level.dimension == dimension);
                    same.map(|level| level.configured).min()
                };
                let configured = setting(event.levels().1);
                if configured != setting(levels) {
                    self.past_limits.push_back(PastLimit { until: at, dimension, configured });
                }
            }
            self.past_limits.drain(..self.past_limits.len().saturating_sub(MOST_PAST_LIMITS));
        }
        let event = KeptEvent::Other { at, levels: levels.to_vec(), headers: Headers::default() };
        self.levels = Some((event_number, event));
    }

    /// What came before a command says nothing of the limits after it.
    pub fn forget_trends(&mut self) {
        self.refused = None;
        self.samples.clear();
    }

    fn count(&mut self, at: Micros, flow: &Flow) {
        self.totals.add_flow(flow);
        self.activity.add(at, flow);
    }

    pub fn snapshot(&self, limiters: &Limiters, in_flight: u64, now: Micros) -> Scope {
        let seen = |(at, values): (Micros, &Headers)| {
            (!values.is_empty()).then(|| SeenHeaders { age: now - at, values: values.clone() })
        };
        let last_minute = self.activity.during(Micros::MINUTE, now);
        let refused = self.refused.clone().filter(|outcome| {
            let wait = outcome.refusal.as_ref().and_then(|refusal| refusal.wait);
            now - outcome.at < wait.unwrap_or_default().clamp(REFUSAL_LASTS.0, REFUSAL_LASTS.1)
        });
        let mut gauges = self.gauges(limiters, &last_minute, now);
        if let Some(gauge) =
            refused.as_ref().and_then(|outcome| refusing_gauge(&mut gauges, outcome))
        {
            gauge.refusing = true;
        }
        Scope {
            name: self.name.clone(),
            target: self.latest.as_ref().map(|arrival| arrival.target.clone()),
            gauges,
            refused,
            headers: self.headers.as_ref().and_then(KeptEvent::headers).and_then(seen),
            upstream_headers: (self.from_provider.as_ref())
                .and_then(|outcome| seen((head_at(outcome), &outcome.upstream_headers))),
            last_minute,
            totals: Totals { in_flight, ..self.totals.clone() },
            activity: self.activity.clone(),
            past_limits: self.past_limits.iter().copied().collect(),
        }
    }

    /// Our limiters as they stand at `now`.
    pub fn levels(&self, limiters: &Limiters, now: Micros) -> ScopeLevels {
        let own = self.levels.as_ref().map_or(&[][..], |(_, event)| event.levels().1);
        let newest = own.iter().filter_map(|level| limiters.get(&limiter_of(level)));
        let levels = newest.map(|(at, level)| level.after(now - *at)).collect();
        ScopeLevels { scope: self.name.clone(), levels }
    }

    fn gauges(&self, limiters: &Limiters, last_minute: &Flow, now: Micros) -> Vec<Gauge> {
        let sample = self.samples.iter().find(|sample| now - sample.at <= TREND);
        let of_level = |level: &Level| {
            let mut gauge = Gauge::of_level(level, &self.activity, now);
            if let Some(sample) = sample
                && let Some(then) =
                    sample.levels.iter().find(|then| limiter_of(then) == limiter_of(level))
            {
                gauge.follow(level, then, now - sample.at);
            }
            gauge
        };
        let mut gauges: Vec<Gauge> =
            self.levels(limiters, now).levels.iter().map(of_level).collect();
        for gauge in self.header_gauges(now) {
            if gauges.iter().all(|ours| ours.dimension != gauge.dimension) {
                gauges.push(gauge);
            }
        }
        let has = |gauges: &[Gauge], wanted: &[Dimension]| {
            gauges.iter().any(|gauge| wanted.contains(&gauge.dimension))
        };
        if !has(&gauges, &[Dimension::Rpm]) {
            gauges.push(Gauge::measured(Dimension::Rpm, last_minute));
        }
        let no_model =
            self.latest.as_ref().is_some_and(|arrival| arrival.target.model_name().is_empty());
        let no_tokens = no_model && self.totals.tokens == Tokens::default();
        if !no_tokens && !has(&gauges, &[Dimension::Tpm, Dimension::Itpm, Dimension::Provisioned]) {
            gauges.push(Gauge::measured(Dimension::Tpm, last_minute));
        }
        gauges.sort_by_cached_key(|gauge| gauge.dimension as u64);
        gauges
    }

    fn header_gauges(&self, now: Micros) -> Vec<Gauge> {
        let Some((outcome, arrival)) = self.from_provider.as_ref().zip(self.latest.as_ref()) else {
            return Vec::new();
        };
        let (age, before_arrival) = (now - head_at(outcome), arrival.at - head_at(outcome));
        let after_arrival = Duration::from(head_at(outcome) - arrival.at);
        let utc = (arrival.utc.checked_add(after_arrival))
            .and_then(|utc| utc.checked_sub(Duration::from(before_arrival)))
            .unwrap_or(arrival.utc);
        let mut readings = read_limits(&arrival.target.host, providers_headers(outcome), utc);
        // Anthropic's `tokens` is only the sum of its input and output limits.
        let split = readings.iter().any(|reading| reading.dimension == Dimension::Otpm);
        readings.retain(|reading| {
            let known = reading.limit.or(reading.remaining).is_some();
            known && !(split && reading.label == "tokens")
        });
        // Of two limits on one dimension, such as an organisation's and a project's, the tighter.
        readings.sort_by_cached_key(|reading| reading.remaining.unwrap_or(u64::MAX));
        readings
            .iter()
            .map(|reading| Gauge::of_reading(reading, age, &self.activity, now))
            .collect()
    }
}

/// The fullest of the gauges that could have caused this refusal.
fn refusing_gauge<'a>(gauges: &'a mut [Gauge], outcome: &Outcome) -> Option<&'a mut Gauge> {
    use Dimension as D;
    let refusal = outcome.refusal.as_ref()?;
    let dimensions: &[Dimension] = match refusal.cause {
        Cause::RequestsRate => &[D::Rpm, D::Requests],
        Cause::TokensRate => &[D::Tpm, D::Itpm, D::Otpm, D::InputTokens, D::OutputTokens],
        Cause::InputTokensRate => &[D::Itpm, D::InputTokens],
        Cause::OutputTokensRate => &[D::Otpm, D::OutputTokens],
        Cause::Concurrency => &[D::Concurrency],
        Cause::SlowDown => &[D::Ramp],
        Cause::ProvisionedSaturated => &[D::Provisioned],
        Cause::GatewayRate => &[D::GatewayTpm, D::Rpm],
        Cause::GatewayQuota => &[D::Quota, D::Spend],
        Cause::DailyRequests => &[D::Rpd],
        Cause::DailyTokens => &[D::Tpd],
        Cause::Credit | Cause::SpendLimit | Cause::ProjectSpendLimit | Cause::UsageLimit => {
            &[D::Spend]
        }
        _ => return None,
    };
    let source = match outcome.origin {
        Origin::Limit => GaugeSource::Limiter,
        Origin::Upstream | Origin::Replay => GaugeSource::Headers,
        _ => return None,
    };
    (gauges.iter_mut())
        .filter(|gauge| gauge.source == source && dimensions.contains(&gauge.dimension))
        // A hold covers the whole host, and so also scopes whose own limits have room.
        .filter(|gauge| !refusal.held || gauge.fullness() >= Some(0.5))
        .max_by(|a, b| a.fullness().unwrap_or(0.0).total_cmp(&b.fullness().unwrap_or(0.0)))
}

/// The headers that came from the provider, rather than from our limiter or a fault.
fn providers_headers(outcome: &Outcome) -> &Headers {
    let passed_on = matches!(outcome.origin, Origin::Upstream | Origin::Replay)
        && outcome.levels.is_empty()
        && outcome.upstream_headers.is_empty();
    if passed_on { &outcome.headers } else { &outcome.upstream_headers }
}
