//! Which of the recorded calls a preset is for. The others keep their recorded limits.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::Changes;
use super::conditions::TimedCommand;
use super::patterns::pattern_for;
use super::recording::Recording;
use crate::fault::Probe;
use crate::provider::scope_name;
use crate::traffic::text::{self, printable};
use crate::traffic::{
    Arrival, Command, Dimension, Fault, Limit, Patterns, Provider, Selector, Settings, Target,
};

/// Refuses a preset that would leave every call alone, since the answer would not be about it.
pub fn check_preset(recording: &Recording, preset: &Settings) -> Result<(), String> {
    let (limits, faults) = (|| limits_of(preset), || faults_of(preset));
    let requests = || recording.requests.iter().map(|request| &request.arrival);
    let is_met = |request: &Arrival| {
        let probe = Probe::new(&|_| None, None);
        let can_strike = |fault: &Fault| {
            (request.stream || !needs_stream(fault))
                && fault.selector.is_recorded()
                && probe.matches(&fault.selector, request)
        };
        limits().any(|limit| probe.matches(&limit.selector, request)) || faults().any(can_strike)
    };
    let meant_for: BTreeSet<_> = limits()
        .map(|limit| describe_selector(&limit.selector))
        .chain(faults().map(describe_fault))
        .collect();
    if meant_for.is_empty() || recording.calls.is_empty() || requests().any(is_met) {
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

/// A step that names one of the first limits only changes its amounts.
fn limits_of(preset: &Settings) -> impl Iterator<Item = &Limit> {
    let is_new = |limit: &&Limit| preset.limits.iter().all(|first| first.id != limit.id);
    preset.limits.iter().chain(preset.timeline.iter().flat_map(|step| &*step.limit).filter(is_new))
}

fn faults_of(preset: &Settings) -> impl Iterator<Item = &Fault> {
    preset.faults.iter().chain(preset.timeline.iter().flat_map(|step| &*step.fault))
}

/// What becomes of the parts of a preset that go by what a recording does not hold.
pub(super) fn unrecorded_note(preset: &Settings) -> Option<String> {
    let cases = faults_of(preset).flat_map(|fault| &*fault.case).map(|case| &case.selector);
    let limits = limits_of(preset).map(|limit| &limit.selector);
    let mut others = limits.chain(preset.holds.iter().map(|hold| &hold.selector)).chain(cases);
    let fates = [
        (faults_of(preset).any(|fault| !fault.selector.is_recorded()))
            .then_some("faults that go by them are left out"),
        (others.any(|selector| !selector.is_recorded()))
            .then_some("limits, holds and cases that go by them take every call to have them"),
    ];
    let fates = text::some_of(fates.into_iter().flatten(), 2, ", and its ")?;
    Some(format!("The recording shows no request headers or bodies, so the preset's {fates}."))
}

fn needs_stream(fault: &Fault) -> bool {
    fault.in_stream || fault.name.iter().all(|kind| kind.needs_stream())
}

fn describe_selector(selector: &Selector) -> String {
    let mut words = Vec::from_iter(selector.provider.map(|provider| provider.to_string()));
    words.push("calls".into());
    words.extend(selector.places().map(|place| format!("to {place}")));
    words.extend((!selector.goes_by_target()).then(|| selector.request_words()));
    words.join(" ")
}

fn describe_fault(fault: &Fault) -> String {
    let streamed = if needs_stream(fault) { "streamed " } else { "" };
    let unrecorded = if fault.selector.is_recorded() { "" } else { " (never recorded)" };
    format!("{streamed}{}{unrecorded}", describe_selector(&fault.selector))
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
    pub fn of(recording: &'a Recording, changes: &'a Changes) -> Option<Self> {
        let limits = &changes.preset.as_ref().filter(|preset| !preset.limits.is_empty())?.limits;
        let targets: FxHashSet<_> =
            recording.requests.iter().map(|it| &it.arrival.target).collect();
        let is_set = |target| limits.iter().any(|it| it.sets_rates() && it.matches(target));
        let left_out = targets.into_iter().filter(|target| !is_set(target)).collect();
        Some(Self { limits, left_out })
    }

    pub fn note(&self) -> Option<String> {
        let scopes: BTreeSet<_> = self.left_out.iter().map(|target| scope_name(target)).collect();
        (!scopes.is_empty()).then(|| {
            format!("The preset sets no rates for {}: the recorded limits stay.", some_of(&scopes))
        })
    }

    /// The recorded commands, with their limits confined to the calls that the preset leaves out.
    pub fn confine_commands(&self, recording: &Recording) -> Vec<TimedCommand> {
        let (mut commands, mut in_force) = (Vec::new(), Vec::new());
        for (timed, state) in recording.conditions.states(&recording.info) {
            let mut give = |command| commands.push(TimedCommand { command, ..*timed });
            match &timed.command {
                Command::Load(loaded) => {
                    let limits = loaded.limits.iter().flat_map(|it| self.confined(it)).collect();
                    let settings = Settings { limits, pools: Vec::new(), ..(**loaded).clone() };
                    give(Command::Load(settings.into()));
                }
                Command::SetLimit { .. } | Command::PutLimit(_) | Command::RemoveLimit { .. } => {
                    let only = |these: &[Limit], those: &[Limit]| -> Vec<Limit> {
                        let own = these.iter().filter(|limit| !those.contains(limit));
                        own.flat_map(|limit| self.confined(limit)).collect()
                    };
                    let (old, new) =
                        (only(&in_force, &state.limits), only(&state.limits, &in_force));
                    let gone = old.into_iter().filter(|old| new.iter().all(|new| new.id != old.id));
                    gone.for_each(|Limit { id, .. }| give(Command::RemoveLimit { id }));
                    for limit in new {
                        give(Command::PutLimit(limit.into()));
                    }
                }
                other => give(other.clone()),
            }
            in_force.clone_from(&state.limits);
        }
        commands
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
        let is_called = |provider: &Provider| targets.iter().any(|it| it.provider == *provider);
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
        Provider::ALL.iter().copied().filter(is_called).map(for_provider).collect()
    }
}
