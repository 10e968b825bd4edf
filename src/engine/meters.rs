//! The running limiters, and which of them each target draws on.
//!
//! A limiter is found by what it measures, not by the preset that asked for it, so spent budget
//! outlives any change of settings. None is ever removed, so a ticket's indexes stay valid.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::fault::Faults;
use crate::limit::Limiter;
use crate::provider::{self, Spec};
use crate::traffic::text::unknown_name;
use crate::traffic::{Dimension, Level, Limit, LimitKind, Micros, ScopeLevels, Target};

/// Targets beyond this many share one scope for each provider.
const MOST_TARGETS: usize = 4_096;

pub(super) struct Meter {
    pub id: Arc<str>,
    pub spec: Spec,
    pub limiter: Limiter,
    pub refuses_in_stream: bool,
}

impl Meter {
    pub fn level(&mut self, now: Micros) -> Level {
        self.spec.level(self.id.clone(), self.limiter.read(now))
    }
}

pub(super) struct Plan {
    pub scope: Arc<str>,
    pub meters: Vec<usize>,
    /// Those of window limits: all that a target might meet or, in a ticket, those that its request met.
    pub windows: Vec<usize>,
}

impl Plan {
    pub fn all(&self) -> impl Iterator<Item = usize> {
        self.meters.iter().chain(&self.windows).copied()
    }
}

/// A deployment's earlier TPM, which stays in force until its pool applies the new one.
pub(super) struct Lag {
    pub id: String,
    pub tpm: u64,
    pub until: Micros,
}

pub(super) struct Meters {
    epoch: Timestamp,
    all: Vec<Meter>,
    /// By budget, dimension, and place among a plan's limiters that share both.
    index: FxHashMap<(Arc<str>, Dimension, usize), usize>,
    plans: FxHashMap<Target, Arc<Plan>>,
    keys_matter: bool,
    /// Drains of every scope, which also hold for scopes that have yet to be seen.
    drains: BTreeMap<Dimension, Micros>,
    pub lags: Vec<Lag>,
}

impl Meters {
    pub fn new(epoch: Timestamp) -> Self {
        Self {
            epoch,
            all: Vec::new(),
            index: FxHashMap::default(),
            plans: FxHashMap::default(),
            keys_matter: false,
            drains: BTreeMap::new(),
            lags: Vec::new(),
        }
    }

    /// `target` is only borrowed mutably to look it up without its key, and is left as it was.
    pub fn plan(
        &mut self,
        target: &mut Target,
        limits: &[Limit],
        faults: &Faults,
        now: Micros,
    ) -> Arc<Plan> {
        let credential = target.credential.take_if(|_| !self.keys_matter);
        let plan = self.plans.get(target).cloned().unwrap_or_else(|| {
            let target = if self.plans.len() < MOST_TARGETS {
                target.clone()
            } else {
                Target {
                    provider: target.provider,
                    model: Some("(others)".into()),
                    ..Target::default()
                }
            };
            self.build(target, limits, faults, now)
        });
        target.credential = target.credential.or(credential);
        plan
    }

    pub fn replan(&mut self, limits: &[Limit], faults: &Faults, now: Micros) {
        self.keys_matter = limits.iter().any(provider::tells_keys_apart);
        for (mut target, _) in std::mem::take(&mut self.plans) {
            target.credential.take_if(|_| !self.keys_matter);
            self.build(target, limits, faults, now);
        }
    }

    fn build(
        &mut self,
        target: Target,
        limits: &[Limit],
        faults: &Faults,
        now: Micros,
    ) -> Arc<Plan> {
        let matching =
            || limits.iter().filter(|limit| limit.is_enforced() && limit.matches(&target));
        let covered = matching().any(|limit| limit.sets_rates() && !limit.otherwise);
        let fallback = matching().find(|limit| limit.otherwise && !covered);
        let reduction = faults.reduction(&target);

        let (mut meters, mut windows) = (Vec::new(), Vec::new());
        for limit in matching().filter(|limit| !limit.otherwise).chain(fallback) {
            let urls = &limit.selector.url;
            // A bare path's host is `localhost`, and its URL that of its provider.
            let may_meet = urls.includes_the_rest()
                || matches!(&*target.host, "" | "localhost")
                || urls.iter().any(|url| url.reaches(&target.host));
            let meters = match limit.kind {
                LimitKind::Window if may_meet => &mut windows,
                LimitKind::Window => continue,
                _ => &mut meters,
            };
            let lag = self.lags.iter().find(|lag| lag.id == limit.id).map(|lag| lag.tpm);
            let in_force = |dimension, configured| {
                let allocated = lag.filter(|_| dimension == Dimension::Tpm).unwrap_or(configured);
                reduction.map_or(allocated, |share| share.of(allocated))
            };
            for spec in provider::limiters(limit, &target, self.epoch, &in_force) {
                let twin = |index: &&usize| {
                    let other = &self.all[**index].spec;
                    other.budget == spec.budget && other.dimension == spec.dimension
                };
                let place = meters.iter().filter(twin).count();
                meters.push(self.install(limit, spec, place, now));
            }
        }
        let plan = Arc::new(Plan { scope: provider::scope_name(&target).into(), meters, windows });
        self.plans.insert(target, plan.clone());
        plan
    }

    fn install(&mut self, limit: &Limit, spec: Spec, place: usize, now: Micros) -> usize {
        let (id, refuses_in_stream) = (limit.id.as_str().into(), limit.in_stream);
        let key = (spec.budget.clone(), spec.dimension, place);
        let index = *self.index.entry(key).or_insert(self.all.len());
        if let Some(meter) = self.all.get_mut(index) {
            meter.limiter.set_rule(spec.rule, now);
            (meter.id, meter.spec, meter.refuses_in_stream) = (id, spec, refuses_in_stream);
        } else {
            let drained_at = self.drains.get(&spec.dimension).copied();
            let mut limiter = Limiter::new(spec.rule, drained_at.unwrap_or(now));
            if let Some(at) = drained_at {
                limiter.drain(at);
            }
            self.all.push(Meter { id, spec, limiter, refuses_in_stream });
        }
        index
    }

    pub fn levels(&mut self, plan: &Plan, now: Micros) -> Vec<Level> {
        plan.all().map(|index| self.all[index].level(now)).collect()
    }

    pub fn scopes(&mut self, now: Micros) -> Vec<ScopeLevels> {
        let mut scopes: BTreeMap<Arc<str>, BTreeSet<_>> = BTreeMap::new();
        for plan in self.plans.values() {
            let meters = plan.all().map(|index| (self.all[index].spec.dimension, index));
            scopes.entry(plan.scope.clone()).or_default().extend(meters);
        }
        let mut levels = |meters: BTreeSet<(_, usize)>| {
            meters.into_iter().map(|(_, index)| self.all[index].level(now)).collect()
        };
        scopes
            .into_iter()
            .map(|(scope, meters)| ScopeLevels { scope, levels: levels(meters) })
            .collect()
    }

    pub fn drain(&mut self, scope: Option<&str>, dimensions: &[Dimension], now: Micros) {
        for index in self.in_scope(scope, dimensions) {
            self.all[index].limiter.drain(now);
        }
        if scope.is_none() {
            self.drains.extend(dimensions.iter().map(|dimension| (*dimension, now)));
        }
    }

    pub fn refill(&mut self, scope: Option<&str>, dimensions: &[Dimension], now: Micros) {
        let chosen = if scope.is_some() {
            self.in_scope(scope, dimensions)
        } else {
            (0..self.all.len()).collect()
        };
        for index in chosen {
            let meter = &mut self.all[index];
            if dimensions.contains(&meter.spec.dimension) {
                meter.limiter.refill(now);
            }
        }
        self.drains.retain(|dimension, _| !dimensions.contains(dimension));
    }

    /// Refuses a scope that no request has reached.
    pub fn check_scope(&self, scope: Option<&str>) -> Result<(), String> {
        let names: BTreeSet<&str> = self.plans.values().map(|plan| &*plan.scope).collect();
        scope.filter(|scope| !names.contains(scope)).map_or(Ok(()), |scope| {
            let known: Vec<&str> = names.into_iter().take(20).collect();
            Err(if known.is_empty() {
                "no scope has had a request yet".into()
            } else {
                unknown_name("scope", scope, &known)
            })
        })
    }

    pub fn forget_drains(&mut self) {
        self.drains.clear();
    }

    pub fn next_reallocation(&self) -> Option<Micros> {
        self.lags.iter().map(|lag| lag.until).min()
    }

    fn in_scope(&self, scope: Option<&str>, dimensions: &[Dimension]) -> BTreeSet<usize> {
        let plans =
            self.plans.values().filter(|plan| scope.is_none_or(|name| *plan.scope == *name));
        let meters = plans.flat_map(|plan| plan.all());
        meters.filter(|index| dimensions.contains(&self.all[*index].spec.dimension)).collect()
    }
}

impl Index<usize> for Meters {
    type Output = Meter;

    fn index(&self, index: usize) -> &Meter {
        &self.all[index]
    }
}

impl IndexMut<usize> for Meters {
    fn index_mut(&mut self, index: usize) -> &mut Meter {
        &mut self.all[index]
    }
}
