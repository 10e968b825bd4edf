//! The keys that change a running instance.

use super::dialog::{Dialog, Question};
use super::keys::{SLOW_DOWN, SPEND_LIMIT, Steer};
use super::ui::{Ui, View};
use super::{Feedback, RunningInstance};
use crate::ledger::GaugeSource;
use crate::traffic::{ActiveFault, Command, Count, Dimension, Fault, FaultKind, Limit, Provider};

/// Where `+` and `-` start when neither a setting nor a header gives a limit.
const USUAL_TOKENS: u64 = 30_000;
const USUAL_REQUESTS: u64 = 60;

/// One amount of one limit, or of every request's if there is no id.
#[derive(Debug, Clone, PartialEq)]
pub struct Setting {
    id: Option<String>,
    pub dimension: Dimension,
}

impl Setting {
    /// Another amount of the same limit.
    pub fn of(&self, dimension: Dimension) -> Self {
        Self { id: self.id.clone(), dimension }
    }

    pub fn to(&self, value: Option<Count>) -> Command {
        Command::SetLimit { id: self.id.clone(), dimension: self.dimension, value }
    }
}

impl Ui {
    pub(super) fn steer(&mut self, steer: Steer, instance: &dyn RunningInstance) -> Feedback {
        if matches!(
            steer,
            Steer::Raise | Steer::Lower | Steer::TypeLimit | Steer::Drain | Steer::Refill
        ) {
            // The next press must find the same limit, though this one changes the order.
            self.select_gauge(|same, _| same);
            self.gauge_moved.set(true);
        }
        let dialog = match steer {
            Steer::Once(kind) => return self.once(kind, instance),
            Steer::Toggle(kind) if active(kind, instance).is_some_and(|on| lasts(&on)) => {
                return instance.send(Command::Clear { id: Some(Fault::new(kind).id) });
            }
            Steer::Toggle(kind) => return self.inject(Fault::new(kind), instance),
            Steer::ClearFaults => return instance.send(Command::Clear { id: None }),
            Steer::NextPreset => return cycle_presets(1, instance),
            Steer::PreviousPreset => return cycle_presets(-1, instance),
            Steer::Raise => return self.step_limit(round_above, instance),
            Steer::Lower => return self.step_limit(round_below, instance),
            Steer::Drain | Steer::Refill => return self.drain_or_refill(steer, instance),
            Steer::Record if instance.recording().is_some() => return instance.stop_recording(),
            Steer::Record => return instance.start_recording(),
            Steer::WritePreset => return instance.write_preset(&instance.snapshot().state),
            Steer::RestartApp => {
                let none = "there is no app to start: use throttlelab run -- COMMAND";
                self.scroll(View::App).top.set(0);
                return instance.app().ok_or(none)?.restart();
            }
            Steer::PickFault => Dialog::faults(),
            Steer::PickPreset => Dialog::presets(instance.presets(), &self.snapshot.state.presets),
            Steer::TypeLimit => {
                // It is typed in place.
                self.view = if self.view == View::Live { View::Live } else { View::Limits };
                Dialog::prompt(Question::Limit(self.selected_setting()), "")
            }
            Steer::Mark => Dialog::prompt(Question::Mark, ""),
        };
        self.dialog = Some(dialog);
        Ok(String::new())
    }

    fn once(&self, kind: FaultKind, instance: &dyn RunningInstance) -> Feedback {
        let pending = match active(kind, instance) {
            Some(on) if lasts(&on) => {
                return Err(format!(
                    "{kind} is already on; {} turns it off",
                    self.key(Steer::Toggle(kind))
                ));
            }
            other => other.and_then(|on| on.left).unwrap_or(0),
        };
        self.inject(Fault::next(kind, pending + 1), instance)
    }

    pub(super) fn inject(&self, fault: Fault, instance: &dyn RunningInstance) -> Feedback {
        let (scope, _) = self.selected_gauge();
        let azure = scope.target.as_ref().is_some_and(|target| target.provider == Provider::Azure);
        let remark = match fault.name[0] {
            SLOW_DOWN if azure => " (on Azure: its capacity 429)",
            SPEND_LIMIT if azure => " (on Azure: the gateway's quota 403)",
            kind if kind.needs_stream() => " (streamed requests only)",
            _ => "",
        };
        instance.send(Command::Fault(fault.into())).map(|done| done + remark)
    }

    fn selected_setting(&self) -> Setting {
        let (_, gauge) = self.selected_gauge();
        Setting { id: gauge.id.as_deref().map(str::to_owned), dimension: gauge.dimension }
    }

    fn step_limit(&self, step: fn(u64) -> Option<u64>, instance: &dyn RunningInstance) -> Feedback {
        let setting = self.selected_setting();
        // Not the screen's own snapshot, which may be frozen or a key behind.
        let limits = instance.snapshot().state.limits;
        let id = setting.id.as_deref().unwrap_or(Limit::DEFAULT_ID);
        let stated = limits.iter().find(|limit| limit.id == id);
        let usual = if setting.dimension.counts_requests() { USUAL_REQUESTS } else { USUAL_TOKENS };
        let from = (stated.and_then(|limit| limit.get(setting.dimension)))
            .or(self.selected_gauge().1.configured)
            .unwrap_or(usual);
        let value = step(from).ok_or(format!("{} goes no further", setting.dimension.label()))?;
        instance.send(setting.to(Some(Count(value))))
    }

    fn drain_or_refill(&self, steer: Steer, instance: &dyn RunningInstance) -> Feedback {
        let (scope, gauge) = self.selected_gauge();
        if gauge.source != GaugeSource::Limiter {
            let label = gauge.dimension.label();
            let key = self.key(Steer::TypeLimit);
            return Err(format!("throttlelab sets no {label} limit here; {key} sets one"));
        }
        let scope = match gauge.budget {
            Some(_) => Some(scope.name.to_string()),
            None if self.gauges.with_traffic().is_empty() => None,
            None => return Err("no request has drawn on this limit yet".into()),
        };
        let dimension = Some(gauge.dimension);
        instance.send(match steer {
            Steer::Drain => Command::Drain { scope, dimension },
            _ => Command::Refill { scope, dimension },
        })
    }
}

fn active(kind: FaultKind, instance: &dyn RunningInstance) -> Option<ActiveFault> {
    instance.snapshot().state.faults.into_iter().find(|active| active.fault.id == kind.name())
}

/// Whether it hits every request until it is cleared.
fn lasts(active: &ActiveFault) -> bool {
    let ActiveFault { fault, left, until } = active;
    left.is_none() && until.is_none() && fault.share.is_none() && fault.every.is_none()
}

/// Steps through the presets, with "none" between the last and the first.
fn cycle_presets(step: isize, instance: &dyn RunningInstance) -> Feedback {
    let names: Vec<String> = instance.presets().into_iter().map(|preset| preset.name).collect();
    let current = instance.snapshot().state.presets.pop();
    let index = names.iter().position(|name| Some(name) == current.as_ref()).unwrap_or(names.len());
    let index = (index as isize + step).rem_euclid(names.len() as isize + 1) as usize;
    instance.load_presets(names.get(index..=index).unwrap_or_default())
}

/// 1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30 and so on.
fn round_numbers() -> impl DoubleEndedIterator<Item = u64> {
    let decade = |power| [10, 15, 20, 30, 40, 50, 60, 80].map(|step| step * 10_u64.pow(power) / 10);
    (0..=12).flat_map(decade).filter(|number| *number <= Count::MAX.0)
}

fn round_above(value: u64) -> Option<u64> {
    round_numbers().find(|round| *round > value)
}

fn round_below(value: u64) -> Option<u64> {
    round_numbers().rfind(|round| *round < value)
}
