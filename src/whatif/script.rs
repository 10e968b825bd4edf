//! What was done to the limits and faults during a run, to be done again at the same times.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Changes;
use super::seen::{News, Seen};
use crate::traffic::{
    ActiveFault, Arrival, Author, ClockStart, Command, Count, Dimension, Event, Fault,
    HeaderPatterns, Level, Limit, Micros, Origin, Outcome, Patterns, Settings, Span, State, Step,
};

/// Headers that differ from one server to the next would otherwise change limits without end.
const MOST_HEADER_CHANGES: usize = 1_000;

#[derive(Debug, Clone)]
pub(super) struct Order {
    pub at: Micros,
    pub by: Author,
    pub command: Command,
}

#[derive(Default)]
pub(super) struct Script {
    /// In order of time. Loaded settings have no timeline, since its steps are orders too.
    pub orders: Vec<Order>,
    /// The steps that had not come when the recording ended.
    pub steps_to_come: Vec<Step>,
    /// By attempt: the limiters' levels where traffic that the recording lacks had drawn on them.
    pub resumed: FxHashMap<u32, Vec<Level>>,
    /// The app's starts and ends, and gaps.
    pub breaks: Vec<Event>,
    /// The rates that some limiter or header showed.
    pub rates: BTreeSet<Dimension>,
    pub from_headers: bool,
    pub was_reset: bool,
    /// The recording began late or has gaps.
    pub partial: bool,
}

#[derive(Default)]
pub(super) struct ScriptReader {
    script: Script,
    seen: Seen,
    header_changes: usize,
    state: Option<Arc<State>>,
    /// The scopes met since the last gap, if there was one.
    met: Option<FxHashSet<Arc<str>>>,
    just_after_gap: bool,
}

/// A fault with only what is left of its count and its time.
pub(super) fn rest_of(active: &ActiveFault, now: Micros) -> Option<Fault> {
    let duration = active.until.map(|until| Span(until - now)).or(active.fault.duration);
    let over = active.left == Some(0) || duration == Some(Span::default());
    (!over).then(|| Fault { count: active.left.map(Count), duration, ..active.fault.clone() })
}

impl ScriptReader {
    pub fn apply(&mut self, event: &Event, now: Micros) {
        let first = self.state.is_none();
        if let Some(state) = event.state() {
            self.state = Some(state.clone());
        }
        match event {
            Event::Checkpoint { .. } if first || self.just_after_gap => self.restate(now),
            Event::Command { .. } if first => self.restate(now),
            Event::Command { by, command, .. } => {
                let mut command = command.clone();
                match &mut command {
                    Command::Load(settings) => settings.timeline.clear(),
                    Command::Reset => {
                        (self.script.was_reset, self.met) = (true, None);
                        self.script.resumed.clear();
                    }
                    _ => {}
                }
                self.script.orders.push(Order { at: now, by: *by, command });
            }
            Event::Gap { .. } => {
                (self.script.partial, self.met) = (true, Some(FxHashSet::default()));
                self.restate(now);
            }
            _ => {}
        }
        if matches!(event, Event::Gap { .. } | Event::AppStart { .. } | Event::AppEnd { .. }) {
            self.script.breaks.push(event.clone());
        }
        self.just_after_gap = matches!(event, Event::Gap { .. });
    }

    /// Puts the latest state in force, whatever led to it.
    fn restate(&mut self, at: Micros) {
        let Some(state) = &self.state else { return };
        let waits = state.timeline_start.is_none();
        let settings = Settings {
            presets: state.presets.clone(),
            start: if waits { ClockStart::FirstRequest } else { ClockStart::Load },
            pools: state.pools.clone(),
            limits: state.limits.clone(),
            faults: state.faults.iter().filter_map(|active| rest_of(active, at)).collect(),
            watch: state.watch.clone(),
            holds: state.holds.clone(),
            ..Settings::default()
        };
        let clear = (!self.script.orders.is_empty()).then_some(Command::Clear { id: None });
        for command in clear.into_iter().chain([Command::Load(settings.into())]) {
            self.script.orders.push(Order { at, by: Author::File, command });
        }
    }

    pub fn begin(&mut self, arrival: &Arrival, index: u32) {
        let dimensions = arrival.levels.iter().map(|level| level.dimension);
        self.script.rates.extend(dimensions.map(|own| own.per_minute().unwrap_or(own)));
        if self.met.as_mut().is_some_and(|met| met.insert(arrival.scope.clone())) {
            // The requests that held slots will never be seen to end.
            let lasting = arrival.levels.iter().filter(|l| l.dimension != Dimension::Concurrency);
            self.script.resumed.insert(index, lasting.cloned().collect());
        }
    }

    pub fn end(&mut self, arrival: &Arrival, outcome: &Outcome, index: u32) {
        if !arrival.levels.is_empty() || outcome.origin != Origin::Upstream {
            return;
        }
        match self.seen.read(arrival, outcome) {
            Some(News::First(spent)) => _ = self.script.resumed.insert(index, spent),
            Some(News::Changed(limit)) if self.header_changes < MOST_HEADER_CHANGES => {
                self.header_changes += 1;
                let command = Command::PutLimit(limit);
                self.script.orders.push(Order { at: arrival.at, by: Author::File, command });
            }
            _ => {}
        }
    }

    pub fn finish(self) -> Script {
        let Self { mut script, seen, state, .. } = self;
        if !script.orders.first().is_some_and(|order| matches!(order.command, Command::Load(_))) {
            let command = Command::Load(Box::default());
            script.orders.insert(0, Order { at: Micros::ZERO, by: Author::File, command });
        }
        script.orders.sort_by_key(|order| order.at);
        let mut loaded_at = Micros::ZERO;
        for order in &mut script.orders {
            if let Command::Load(settings) = &mut order.command {
                loaded_at = order.at;
                let covers_all = |limit: &Limit| limit.otherwise && limit.sets_rates();
                if !settings.limits.iter().any(covers_all) {
                    settings.limits.extend(seen.limits.iter().cloned());
                }
            }
        }
        if let Some(state) = state {
            let gone = loaded_at - state.timeline_start.unwrap_or(loaded_at);
            let from_load = |step: &Step| Step { time: Span(step.time.0 - gone), ..step.clone() };
            script.steps_to_come = state.timeline.iter().map(from_load).collect();
        }
        script.from_headers = !seen.limits.is_empty();
        let stated =
            |rate: &&Dimension| seen.limits.iter().any(|limit| limit.get(**rate).is_some());
        script.rates.extend(Dimension::RATES.iter().filter(stated));
        script.rates.retain(|rate| Dimension::RATES.contains(rate));
        script
    }
}

impl Script {
    /// `recorded` is its orders, or what a preset leaves of them.
    pub fn change_orders(&self, recorded: &[Order], changes: &Changes) -> Vec<Order> {
        let new_limits = changes.preset.as_ref().is_some_and(|preset| !preset.limits.is_empty());
        let last_load = recorded.iter().rposition(|o| matches!(o.command, Command::Load(_)));
        let mut orders = Vec::new();
        for (index, order) in recorded.iter().enumerate() {
            let mut command = order.command.clone();
            match &mut command {
                Command::Load(settings) => {
                    if Some(index) == last_load {
                        settings.timeline.clone_from(&self.steps_to_come);
                    }
                    self.change(settings, changes, new_limits);
                }
                Command::SetLimit { dimension, .. } if is_overridden(*dimension, changes) => {
                    continue;
                }
                Command::PutLimit(limit) => override_amounts(limit, changes),
                Command::Fault(fault) => self.pin(fault),
                _ => {}
            }
            orders.push(Order { command, ..*order });
        }
        orders
    }

    fn change(&self, settings: &mut Settings, changes: &Changes, new_limits: bool) {
        settings.faults.iter_mut().for_each(|fault| self.pin(fault));
        // A flag would otherwise change what is expected, and refuse nothing.
        settings.limits.retain(Limit::is_enforced);
        if new_limits {
            for step in &mut settings.timeline {
                (step.limit, step.remove) = Default::default();
            }
        }
        settings.layer(changes.preset.clone().unwrap_or_default());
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
    /// holds no request headers, and a partial one not the count of requests that luck goes by.
    fn pin(&self, fault: &mut Fault) {
        let counts = fault.share.is_some() || fault.every.is_some() || fault.skip > 0;
        let cases_are_recorded = fault.case.iter().all(|case| case.selector.is_recorded());
        if !(cases_are_recorded && fault.selector.is_recorded()) || self.partial && counts {
            (fault.share, fault.every, fault.skip) = (None, None, 0);
            fault.selector.header =
                vec![HeaderPatterns::one(&fault.id, Patterns::default())].into();
        }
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
