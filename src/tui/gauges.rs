//! The scopes in the order that they are shown, and which gauge is selected.

use std::cmp::Reverse;
use std::sync::Arc;

use super::ui::{Ui, View};
use crate::ledger::{Flow, Gauge, GaugeSource, Scope};
use crate::traffic::{Dimension, Limit, LimitKind, Micros, State};

/// How near a limit is to refusing, the calmest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pressure {
    Unknown,
    Room,
    /// Under a quarter is left.
    Low,
    /// It runs out within a minute, the sooner the graver.
    Draining(Reverse<Micros>),
    Full,
    Refusing,
}

impl Pressure {
    pub fn of(gauge: &Gauge) -> Self {
        match (gauge.fullness(), gauge.empty_in) {
            _ if gauge.refusing => Self::Refusing,
            _ if gauge.remaining == Some(0) => Self::Full,
            (_, Some(soon)) if soon < Micros::MINUTE => Self::Draining(Reverse(soon)),
            (Some(0.75..), _) => Self::Low,
            (Some(_), _) => Self::Room,
            (None, _) => Self::Unknown,
        }
    }
}

/// Names a gauge in a way that outlasts changes to the list.
#[derive(Debug, Clone, PartialEq)]
pub struct GaugeName {
    scope: Arc<str>,
    dimension: Dimension,
    id: Option<Arc<str>>,
}

impl GaugeName {
    pub fn of(scope: &Scope, gauge: &Gauge) -> Self {
        Self { scope: scope.name.clone(), dimension: gauge.dimension, id: gauge.id.clone() }
    }
}

#[derive(Default)]
pub struct Gauges {
    /// Those with traffic, the most pressed first, then one for each limit that has had none.
    scopes: Vec<Scope>,
    with_traffic: usize,
    pub selected: Option<GaugeName>,
}

impl Gauges {
    /// `keep_order` is for while someone picks from the list.
    pub fn update(&mut self, mut scopes: Vec<Scope>, state: &State, keep_order: bool) {
        let limits = &state.limits;
        for scope in &mut scopes {
            set_against_expected(scope, limits);
        }
        // Coarse, and from the last order, so that scopes do not keep changing places.
        let earlier = &self.scopes[..self.with_traffic];
        scopes.sort_by_cached_key(|scope| {
            let place = earlier.iter().position(|known| known.name == scope.name);
            (
                Reverse(if keep_order { (0, 0, false) } else { rank(scope) }),
                place.unwrap_or(usize::MAX),
            )
        });
        self.with_traffic = scopes.len();
        let drawn_on = |limit: &&Limit| {
            let mut gauges = scopes.iter().flat_map(|scope| &scope.gauges);
            gauges.any(|gauge| gauge.id.as_deref() == Some(&limit.id))
        };
        let idle = limits.iter().filter(|limit| !drawn_on(limit));
        let idle = idle.map(|limit| Scope::idle(&covered_by(limit), Gauge::of_limit(limit)));
        let idle: Vec<Scope> = idle.filter(|scope| !scope.gauges.is_empty()).collect();
        scopes.extend(idle);
        if scopes.is_empty() {
            let nothing = |dimension| Gauge::measured(dimension, &Flow::default());
            scopes.push(Scope::idle(
                "every model",
                [Dimension::Rpm, Dimension::Tpm].map(nothing).into(),
            ));
        }
        self.scopes = scopes;
    }

    pub fn with_traffic(&self) -> &[Scope] {
        &self.scopes[..self.with_traffic]
    }
}

/// Sets gauges against the limits that only say what the upstream should allow.
fn set_against_expected(scope: &mut Scope, limits: &[Limit]) {
    let Some(target) = &scope.target else { return };
    for limit in limits.iter().filter(|limit| !limit.is_enforced() && limit.matches(target)) {
        for gauge in &mut scope.gauges {
            match (gauge.source, limit.get(gauge.dimension)) {
                (GaugeSource::Measured, Some(amount)) => {
                    (gauge.configured, gauge.limit) = (Some(amount), Some(amount));
                    // As a provider counts it: what is reserved, not only what is used.
                    gauge.spent = scope.last_minute.charged(gauge.dimension);
                    gauge.remaining = gauge.spent.map(|spent| amount.saturating_sub(spent));
                }
                (GaugeSource::Headers, amount) => gauge.configured = gauge.configured.max(amount),
                _ => {}
            }
        }
    }
}

fn rank(scope: &Scope) -> (u8, u8, bool) {
    let urgency = match scope.gauges.iter().map(Pressure::of).max() {
        Some(Pressure::Refusing | Pressure::Full) => 3,
        _ if scope.refused.is_some() => 2,
        Some(Pressure::Draining(Reverse(soon))) if soon < Micros::secs(20) => 1,
        _ => 0,
    };
    let fullest = scope.gauges.iter().filter_map(Gauge::fullness).fold(0.0, f64::max);
    (urgency, (fullest * 4.0) as u8, scope.last_minute.requests > 0)
}

impl Ui {
    /// Never empty. Limits that no request has drawn on are listed before any traffic, and in Limits.
    pub fn scopes(&self) -> &[Scope] {
        match self.gauges.with_traffic() {
            busy @ [_, ..] if self.view != View::Limits => busy,
            _ => &self.gauges.scopes,
        }
    }

    /// The limit of ours that `gauge` shows.
    pub fn limit_of(&self, gauge: &Gauge) -> Option<&Limit> {
        self.snapshot.state.limits.iter().find(|limit| gauge.id.as_deref() == Some(&limit.id))
    }

    fn each_gauge(&self) -> impl DoubleEndedIterator<Item = (&Scope, &Gauge)> {
        self.scopes().iter().flat_map(|scope| scope.gauges.iter().map(move |gauge| (scope, gauge)))
    }

    /// The gauge that the user chose or the one most like it; at first, a token limit in use.
    pub fn selected_gauge(&self) -> (&Scope, &Gauge) {
        use Dimension::{InputTokens, Itpm, OutputTokens, Provisioned, Tpm};
        let likeness = |(scope, gauge): &(&Scope, &Gauge)| {
            let chosen = self.gauges.selected.as_ref().map(|name| {
                let dimension = name.dimension == gauge.dimension;
                (name.scope == scope.name, dimension, dimension && name.id == gauge.id)
            });
            let tokens =
                matches!(gauge.dimension, Tpm | Itpm | Provisioned | InputTokens | OutputTokens);
            (chosen, scope.target.is_some(), tokens, gauge.source != GaugeSource::Measured)
        };
        self.each_gauge().rev().max_by_key(likeness).expect("every scope has a gauge")
    }

    /// Selects the gauge whose index `step` gives, from the present index and their number.
    /// Returns whether that is another one.
    pub fn select_gauge(&mut self, step: impl FnOnce(usize, usize) -> usize) -> bool {
        let (gauges, (_, selected)): (Vec<_>, _) =
            (self.each_gauge().collect(), self.selected_gauge());
        let from = gauges.iter().position(|(_, gauge)| std::ptr::eq(*gauge, selected)).unwrap_or(0);
        let to = step(from, gauges.len());
        self.gauges.selected = Some(GaugeName::of(gauges[to].0, gauges[to].1));
        self.gauge_moved.set(to != from);
        to != from
    }
}

/// The requests that a limit applies to, in words.
pub fn covered_by(limit: &Limit) -> String {
    let selector = &limit.selector;
    let is_window = limit.kind == LimitKind::Window;
    let mut parts =
        Vec::from_iter((is_window || !selector.is_empty()).then(|| selector.to_string()));
    if !is_window && selector.model.is_empty() && selector.deployment.is_empty() {
        parts.push(if limit.otherwise { "other models" } else { "every model" }.to_owned());
    }
    parts.join(" · ") + if limit.is_enforced() { "" } else { " (not enforced)" }
}
