//! What was done to the limits and faults during a run, to be done again at the same times.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::header_limits::{HeaderLimits, Update};
use crate::engine::Engine;
use crate::traffic::{
    ActiveFault, Arrival, Author, ClockStart, Command, Count, Dimension, Event, Fault, Level,
    Limit, Micros, Origin, Outcome, RunInfo, Settings, Span, State, Step,
};

/// Headers that differ from one server to the next would otherwise change limits without end.
const MOST_HEADER_CHANGES: usize = 1_000;

#[derive(Debug, Clone)]
pub(super) struct TimedCommand {
    pub at: Micros,
    pub by: Author,
    pub command: Command,
}

/// What the recorded calls were up against.
#[derive(Default)]
pub(super) struct Conditions {
    /// In order of time. Loaded settings have no timeline, since its steps are among these.
    pub commands: Vec<TimedCommand>,
    /// The steps that had not come when the recording ended.
    pub steps_to_come: Vec<Step>,
    /// By attempt: the limiters' levels where traffic that the recording lacks had drawn on them.
    pub resumed: FxHashMap<u32, Vec<Level>>,
    /// The app's starts and ends, and gaps.
    pub breaks: Vec<Event>,
    /// What a clean run had shown of the app's calls.
    pub expected: Option<Event>,
    /// The rates that some limiter or header showed.
    pub rates: BTreeSet<Dimension>,
    pub from_headers: bool,
    pub was_reset: bool,
    /// The recording began late or has gaps.
    pub partial: bool,
}

impl Conditions {
    /// Each command with the state that it leaves, by the engine's own rules.
    pub fn states(&self, info: &RunInfo) -> impl Iterator<Item = (&TimedCommand, Arc<State>)> {
        let mut engine = Engine::new(Settings::default(), info.seed, info.started);
        let (mut state, mut events) = (Arc::default(), Vec::new());
        self.commands.iter().map(move |timed| {
            // One that no longer applies does nothing.
            let _ = engine.apply(timed.command.clone(), timed.by, timed.at);
            engine.take_events(timed.at, &mut events);
            if let Some(latest) = events.iter().rev().find_map(Event::state) {
                state = Arc::clone(latest);
            }
            events.clear();
            (timed, Arc::clone(&state))
        })
    }
}

#[derive(Default)]
pub(super) struct ConditionsBuilder {
    conditions: Conditions,
    header_limits: HeaderLimits,
    header_changes: Vec<(Micros, Box<Limit>)>,
    state: Option<Arc<State>>,
    /// The scopes met since the last gap, if there was one.
    met: Option<FxHashSet<Arc<str>>>,
    just_after_gap: bool,
}

/// The settings that `state` leaves in force at `now`, less the timeline.
pub(super) fn settings_in_force(state: &State, now: Micros) -> Settings {
    let what_is_left = |active: &ActiveFault| {
        let duration = active.until.map(|until| Span(until - now)).or(active.fault.duration);
        let over = active.left == Some(0) || duration == Some(Span::default());
        (!over).then(|| Fault { count: active.left.map(Count), duration, ..active.fault.clone() })
    };
    Settings {
        pools: state.pools.clone(),
        limits: state.limits.clone(),
        faults: state.faults.iter().filter_map(what_is_left).collect(),
        watch: state.watch.clone(),
        holds: state.holds.clone(),
        ..Settings::default()
    }
}

impl ConditionsBuilder {
    pub fn apply(&mut self, event: &Event, now: Micros) {
        let first = self.state.is_none();
        if let Some(state) = event.state() {
            self.state = Some(state.clone());
        }
        match event {
            Event::Checkpoint { .. } if first || self.just_after_gap => {
                self.put_state_in_force(now);
            }
            Event::Command { .. } if first => self.put_state_in_force(now),
            Event::Command { by, command, .. } => {
                let mut command = command.clone();
                match &mut command {
                    Command::Load(settings) => settings.timeline.clear(),
                    Command::Reset => {
                        (self.conditions.was_reset, self.met) = (true, None);
                        self.conditions.resumed.clear();
                    }
                    _ => {}
                }
                self.conditions.commands.push(TimedCommand { at: now, by: *by, command });
            }
            Event::Expected { .. } => self.conditions.expected = Some(event.clone()),
            Event::Gap { .. } => {
                (self.conditions.partial, self.met) = (true, Some(FxHashSet::default()));
                self.put_state_in_force(now);
            }
            _ => {}
        }
        if matches!(event, Event::Gap { .. } | Event::AppStart { .. } | Event::AppEnd { .. }) {
            self.conditions.breaks.push(event.clone());
        }
        self.just_after_gap = matches!(event, Event::Gap { .. });
    }

    /// The latest state, whatever led to it.
    fn put_state_in_force(&mut self, at: Micros) {
        let Some(state) = &self.state else { return };
        let waits = state.timeline_start.is_none();
        let settings = Settings {
            presets: state.presets.clone(),
            start: if waits { ClockStart::FirstRequest } else { ClockStart::Load },
            ..settings_in_force(state, at)
        };
        let clear = (!self.conditions.commands.is_empty()).then_some(Command::Clear { id: None });
        for command in clear.into_iter().chain([Command::Load(settings.into())]) {
            self.conditions.commands.push(TimedCommand { at, by: Author::File, command });
        }
    }

    pub fn begin(&mut self, arrival: &Arrival, index: u32) {
        let dimensions = arrival.levels.iter().map(|level| level.dimension);
        self.conditions.rates.extend(dimensions.map(|own| own.per_minute().unwrap_or(own)));
        if self.met.as_mut().is_some_and(|met| met.insert(arrival.scope.clone())) {
            // The requests that held slots will never be seen to end.
            let lasting = arrival.levels.iter().filter(|l| l.dimension != Dimension::Concurrency);
            self.conditions.resumed.insert(index, lasting.cloned().collect());
        }
    }

    pub fn end(&mut self, arrival: &Arrival, outcome: &Outcome, index: u32) {
        if !arrival.levels.is_empty() || outcome.origin != Origin::Upstream {
            return;
        }
        match self.header_limits.read(arrival, outcome) {
            Some(Update::First(spent)) => _ = self.conditions.resumed.insert(index, spent),
            Some(Update::Changed(limit)) if self.header_changes.len() < MOST_HEADER_CHANGES => {
                self.header_changes.push((arrival.at, limit));
            }
            _ => {}
        }
    }

    pub fn finish(self) -> Conditions {
        let Self { mut conditions, header_limits, header_changes, state, .. } = self;
        let (commands, by) = (&mut conditions.commands, Author::File);
        if !commands.first().is_some_and(|timed| matches!(timed.command, Command::Load(_))) {
            let command = Command::Load(Box::default());
            commands.insert(0, TimedCommand { at: Micros::ZERO, by, command });
        }
        for (at, limit) in header_changes {
            let command = Command::PutLimit(header_limits.widened(&limit).into());
            commands.push(TimedCommand { at, by, command });
        }
        conditions.commands.sort_by_cached_key(|timed| timed.at.0);
        let mut loaded_at = Micros::ZERO;
        for timed in &mut conditions.commands {
            if let Command::Load(settings) = &mut timed.command {
                loaded_at = timed.at;
                let covers_all = |limit: &Limit| limit.otherwise && limit.sets_rates();
                if !settings.limits.iter().any(covers_all) {
                    settings
                        .limits
                        .extend(header_limits.limits.iter().map(|it| header_limits.widened(it)));
                }
            }
        }
        if let Some(state) = state {
            let gone = loaded_at - state.timeline_start.unwrap_or(loaded_at);
            let from_load = |step: &Step| Step { time: Span(step.time.0 - gone), ..step.clone() };
            conditions.steps_to_come = state.timeline.iter().map(from_load).collect();
        }
        conditions.from_headers = !header_limits.limits.is_empty();
        let stated = |rate: &&Dimension| {
            header_limits.limits.iter().any(|limit| limit.get(**rate).is_some())
        };
        conditions.rates.extend(Dimension::RATES.iter().filter(stated));
        conditions.rates.retain(|rate| Dimension::RATES.contains(rate));
        conditions
    }
}
