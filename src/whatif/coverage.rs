//! Which of the recorded calls a preset is for. The others keep their recorded limits.

use std::collections::{BTreeMap, BTreeSet};

use super::Changes;
use super::script::Order;
use super::seen::pattern_for;
use super::trace::Trace;
use crate::fault::Probe;
use crate::provider::scope_name;
use crate::traffic::text::{self, printable};
use crate::traffic::{
    Arrival, Command, Dimension, Fault, Limit, Patterns, Provider, Selector, Settings, Target,
};

/// Refuses a preset that would leave every call alone, since the answer would not be about it.
pub fn check_preset(trace: &Trace, preset: &Settings) -> Result<(), String> {
    let steps = || preset.timeline.iter();
    let is_new = |limit: &&Limit| preset.limits.iter().all(|first| first.id != limit.id);
    let limits = || preset.limits.iter().chain(steps().flat_map(|s| &*s.limit).filter(is_new));
    let faults = || preset.faults.iter().chain(steps().flat_map(|step| &*step.fault));
    let requests = || trace.requests.iter().map(|request| &request.arrival);
    let is_met = |request: &Arrival| {
        let probe = Probe::new(&|_| None, None);
        let can_strike = |fault: &Fault| {
            (request.stream || !needs_stream(fault))
                && probe.matches_strictly(&fault.selector, request)
        };
        limits().any(|limit| probe.matches(&limit.selector, request)) || faults().any(can_strike)
    };
    let meant_for: BTreeSet<_> =
        limits().map(|limit| audience(&limit.selector)).chain(faults().map(victims)).collect();
    if meant_for.is_empty() || trace.calls.is_empty() || requests().any(is_met) {
        return Ok(());
    }
    let traffic = requests().map(|request| {
        let Arrival { target, stream, .. } = request;
        let streamed = if *stream { "streamed " } else { "" };
        format!("{streamed}{} calls ({})", target.provider, scope_name(target))
    });
    Err(format!(
        "preset {} matches none of the recorded calls: it is for {}, and the recording holds {}. \
         Choose another (`throttlelab presets` lists them), or set a limit such as --tpm",
        preset.presets.join(" + "),
        some_of(&meant_for),
        some_of(&traffic.collect()),
    ))
}

fn needs_stream(fault: &Fault) -> bool {
    fault.in_stream || fault.name.iter().all(|kind| kind.needs_stream())
}

fn audience(selector: &Selector) -> String {
    let mut words = Vec::from_iter(selector.provider.map(|provider| provider.to_string()));
    words.push("calls".into());
    words.extend(selector.places().map(|place| format!("to {place}")));
    words.extend((!selector.goes_by_target()).then(|| selector.request_words()));
    words.join(" ")
}

fn victims(fault: &Fault) -> String {
    let streamed = if needs_stream(fault) { "streamed " } else { "" };
    let unrecorded = if fault.selector.header.is_empty() { "" } else { " (never recorded)" };
    format!("{streamed}{}{unrecorded}", audience(&fault.selector))
}

fn some_of(names: &BTreeSet<String>) -> String {
    text::some_of(names.iter().map(|name| printable(name)), 3, " and ").unwrap_or_default()
}

/// A preset's limits beside a recording's traffic.
pub(super) struct Coverage<'a> {
    limits: &'a [Limit],
    /// The targets whose rates the preset does not set.
    left_out: Vec<&'a Target>,
}

impl<'a> Coverage<'a> {
    /// None unless the changes hold a preset with limits.
    pub fn of(trace: &'a Trace, changes: &'a Changes) -> Option<Self> {
        let limits = &changes.preset.as_ref().filter(|preset| !preset.limits.is_empty())?.limits;
        let targets = trace.requests.iter().map(|request| &request.arrival.target);
        let distinct: BTreeMap<_, _> =
            targets.map(|it| ((it.provider, &it.host, &it.model, &it.deployment), it)).collect();
        let is_set = |target| limits.iter().any(|it| it.sets_rates() && it.matches(target));
        let left_out = distinct.into_values().filter(|target| !is_set(target)).collect();
        Some(Self { limits, left_out })
    }

    pub fn note(&self) -> Option<String> {
        let scopes: BTreeSet<_> = self.left_out.iter().map(|target| scope_name(target)).collect();
        (!scopes.is_empty()).then(|| {
            format!("The preset sets no rates for {}: the recorded limits stay.", some_of(&scopes))
        })
    }

    /// The recorded orders, with their limits confined to the calls that the preset leaves out.
    pub fn leave(&self, recorded: &[Order]) -> Vec<Order> {
        let (mut loaded, mut in_force) = (Settings::default(), Settings::default());
        let mut orders = Vec::new();
        for order in recorded {
            let mut give = |command| orders.push(Order { command, ..*order });
            let mut changed = in_force.clone();
            match &order.command {
                Command::SetLimit { id, dimension, value } => {
                    let _ = changed.set_limit(id.as_deref(), *dimension, *value);
                    changed.limits.retain(Limit::has_amount);
                }
                Command::PutLimit(limit) => {
                    changed
                        .layer(Settings { limits: vec![(**limit).clone()], ..Settings::default() });
                }
                Command::RemoveLimit { id } => changed.limits.retain(|limit| limit.id != *id),
                Command::Load(settings) => {
                    loaded = (**settings).clone();
                    in_force = loaded.clone();
                    let limits = loaded.limits.iter().flat_map(|it| self.confined(it)).collect();
                    give(Command::Load(
                        Settings { limits, pools: Vec::new(), ..loaded.clone() }.into(),
                    ));
                    continue;
                }
                other => {
                    if matches!(other, Command::Reset) {
                        in_force = loaded.clone();
                    }
                    give(other.clone());
                    continue;
                }
            }
            let only = |these: &Settings, those: &Settings| -> Vec<Limit> {
                let own = these.limits.iter().filter(|limit| !those.limits.contains(limit));
                own.flat_map(|limit| self.confined(limit)).collect()
            };
            let (old, new) = (only(&in_force, &changed), only(&changed, &in_force));
            let gone = old.into_iter().filter(|old| new.iter().all(|new| new.id != old.id));
            gone.for_each(|Limit { id, .. }| give(Command::RemoveLimit { id }));
            for limit in new {
                give(Command::PutLimit(limit.into()));
            }
            in_force = changed;
        }
        orders
    }

    /// What remains of a recorded limit: one for each provider, under ids that are not the preset's.
    fn confined(&self, limit: &Limit) -> Vec<Limit> {
        // A spend cap, a ramp or a gateway gives way to the preset's own.
        let rivals = |new: &Limit| {
            let both = |it: &Dimension| limit.get(*it).is_some() && new.get(*it).is_some();
            !limit.sets_rates() && Dimension::ALL.iter().any(both)
        };
        let stays = |target: &&Target| {
            limit.matches(target) && !self.limits.iter().any(|it| it.matches(target) && rivals(it))
        };
        let targets: Vec<&Target> = self.left_out.iter().copied().filter(stays).collect();
        let providers: BTreeSet<Provider> = targets.iter().map(|target| target.provider).collect();
        let for_provider = |provider: Provider| {
            let only = |part: fn(&Target) -> &str| {
                let own = targets.iter().filter(|target| target.provider == provider);
                Patterns::new(own.map(|target| pattern_for(part(target))).collect::<BTreeSet<_>>())
            };
            Limit {
                id: format!("{} (recorded, {provider})", limit.id),
                selector: Selector {
                    provider: Some(provider),
                    host: only(|target| &target.host),
                    model: only(Target::model_name),
                    deployment: only(|target| target.deployment.as_deref().unwrap_or_default()),
                    ..limit.selector.clone()
                },
                // A pool may be the preset's too, and have nothing left to give.
                pool: None,
                shared: limit.shared || limit.pool.is_some(),
                ..limit.clone()
            }
        };
        providers.into_iter().map(for_provider).collect()
    }
}
