//! How the imagined run differs from the recorded one, and what that does to its commands.

use super::conditions::{Conditions, TimedCommand};
use super::coverage::Coverage;
use super::recording::Recording;
use crate::traffic::text::compact;
use crate::traffic::{Command, Count, Dimension, Fault, HeaderPatterns, Limit, Patterns, Settings};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Changes {
    /// Its limits replace the recorded ones for the calls that they match. Its faults add up.
    pub preset: Option<Settings>,
    /// In force throughout, whatever was set during the run.
    pub limits: Vec<(Dimension, Count)>,
    /// The output cap of every request that generates text.
    pub max_tokens: Option<u64>,
    /// The most calls begun in a second.
    pub pace: Option<f64>,
    /// The most calls under way at once; also the size of a pool of workers.
    pub concurrency: Option<u64>,
    /// The retries of the SDK, or of the app where no SDK retries.
    pub retries: Option<u32>,
}

impl Changes {
    /// As they would be typed.
    pub fn flags(&self) -> Vec<(String, String)> {
        let presets = self.preset.iter().flat_map(|preset| &preset.presets);
        let presets = presets.map(|name| ("preset", name.clone()));
        let limits = self.limits.iter().map(|(rate, amount)| (rate.name(), typed(amount.0)));
        let others = [
            self.max_tokens.map(|cap| ("max-tokens", cap.to_string())),
            self.pace.map(|pace| ("pace", pace.to_string())),
            self.concurrency.map(|most| ("concurrency", most.to_string())),
            self.retries.map(|most| ("retries", most.to_string())),
        ];
        let all = presets.chain(limits).chain(others.into_iter().flatten());
        all.map(|(name, value)| (format!("--{name}"), value)).collect()
    }
}

/// `30k` where that is exact.
fn typed(amount: u64) -> String {
    let short = compact(amount);
    if short.parse() == Ok(Count(amount)) { short } else { amount.to_string() }
}

/// What is done to the limits and faults during the imagined run.
pub(super) fn commands(recording: &Recording, changes: &Changes) -> Vec<TimedCommand> {
    let conditions = &recording.conditions;
    let confined =
        Coverage::of(recording, changes).map(|preset| preset.confine_commands(recording));
    let recorded = confined.as_ref().unwrap_or(&conditions.commands);
    let last_load = recorded.iter().rposition(|o| matches!(o.command, Command::Load(_)));
    let mut commands = Vec::new();
    for (index, timed) in recorded.iter().enumerate() {
        let mut command = timed.command.clone();
        match &mut command {
            Command::Load(settings) => {
                if Some(index) == last_load {
                    settings.timeline.clone_from(&conditions.steps_to_come);
                }
                change_settings(settings, changes, conditions);
            }
            Command::SetLimit { dimension, .. } if is_overridden(*dimension, changes) => {
                continue;
            }
            Command::PutLimit(limit) => override_amounts(limit, changes),
            Command::Fault(fault) => repeat_its_hits(fault, conditions),
            _ => {}
        }
        commands.push(TimedCommand { command, ..*timed });
    }
    commands
}

fn change_settings(settings: &mut Settings, changes: &Changes, conditions: &Conditions) {
    settings.faults.iter_mut().for_each(|fault| repeat_its_hits(fault, conditions));
    // A flag would otherwise change what is expected, and refuse nothing.
    settings.limits.retain(Limit::is_enforced);
    if changes.preset.as_ref().is_some_and(|preset| !preset.limits.is_empty()) {
        for step in &mut settings.timeline {
            (step.limit, step.remove) = Default::default();
        }
    }
    let mut preset = changes.preset.clone().unwrap_or_default();
    // Which requests the others would strike cannot be told.
    let later = preset.timeline.iter_mut().map(|step| &mut step.fault.0);
    for faults in later.chain([&mut preset.faults]) {
        faults.retain(|fault| fault.selector.is_recorded());
    }
    settings.layer(preset);
    for (rate, amount) in &changes.limits {
        settings.set_limit(None, *rate, Some(*amount)).expect("any limit can hold a rate");
        // The question is what that much would do, not whether a pool has it to give.
        settings.pools.iter_mut().for_each(|pool| pool.tpm = Count(u64::MAX));
    }
    for limit in settings.timeline.iter_mut().flat_map(|step| &mut step.limit.0) {
        override_amounts(limit, changes);
    }
}

/// Makes a fault that cannot be drawn again strike the attempts that it struck: a recording
/// holds no request headers, and a partial one not the count of requests that chance goes by.
/// It comes to go by a header named after its id, which `steered` shows on those attempts.
fn repeat_its_hits(fault: &mut Fault, conditions: &Conditions) {
    let counts = fault.share.is_some() || fault.every.is_some() || fault.skip > 0;
    let cases_are_recorded = fault.case.iter().all(|case| case.selector.is_recorded());
    if !(cases_are_recorded && fault.selector.is_recorded()) || conditions.partial && counts {
        (fault.share, fault.every, fault.skip) = (None, None, 0);
        fault.selector.header = vec![HeaderPatterns::one(&fault.id, Patterns::default())].into();
    }
}

/// `tpm` also sets the input limit of a provider that has no other.
fn is_overridden(dimension: Dimension, changes: &Changes) -> bool {
    let same = |rate: Dimension| {
        rate == dimension || (rate, dimension) == (Dimension::Tpm, Dimension::Itpm)
    };
    changes.limits.iter().any(|(rate, _)| same(*rate))
}

fn override_amounts(limit: &mut Limit, changes: &Changes) {
    if limit.sets_rates() {
        for (rate, amount) in &changes.limits {
            limit.set(*rate, Some(*amount));
        }
    }
}
