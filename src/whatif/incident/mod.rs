//! A recording as settings that make it happen again, with times counted from its first request.

mod failures;
mod series;
mod step;

use std::sync::Arc;

pub use series::series;

use self::failures::upstream_failures;
use self::step::step_for;
use super::conditions::{TimedCommand, settings_in_force};
use super::recording::Recording;
use crate::traffic::text::counted;
use crate::traffic::{
    Author, ClockStart, Command, Dimension, Fault, Limit, Micros, OneOrMany, Origin, Settings,
    Span, State, Step,
};

/// Far below what a preset may hold, and more than anyone reads.
const MOST_STEPS: usize = 2_000;
/// None of its comments holds text from traffic.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Incident {
    /// As at the first request, with no timeline.
    pub settings: Settings,
    /// The timeline, each step with a comment.
    pub steps: Vec<(String, Step)>,
    /// Where the limits come from, and what a preset cannot repeat.
    pub notes: Vec<String>,
    /// The seed under which chance strikes the same requests, if it plays a part.
    pub seed: Option<u64>,
}

pub fn incident(recording: &Recording) -> Incident {
    let first = recording.attempts.first().map_or(recording.end, |attempt| attempt.at);
    let mut states = recording.conditions.states(&recording.info).peekable();
    let (mut state, mut presets_faults) = (Arc::<State>::default(), Vec::new());
    while let Some((timed, after)) = states.next_if(|(timed, _)| timed.at <= first) {
        follow_presets_faults(timed, &mut presets_faults);
        state = after;
    }
    let mut settings =
        Settings { start: ClockStart::FirstRequest, ..settings_in_force(&state, first) };
    let mut steps = Vec::from_iter(spent_at_start(recording, &state.limits));

    for (timed, after) in states.take(MOST_STEPS + 1) {
        let mut step = step_for(&timed.command, &state.limits, &after.limits);
        step.clear.0.extend(follow_presets_faults(timed, &mut presets_faults));
        for pool in &after.pools {
            if settings.pools.iter().all(|known| known.id != pool.id) {
                settings.pools.push(pool.clone());
            }
        }
        if step != Step::default() {
            let why = match timed.by {
                Author::User => "A key press or a command.",
                Author::Timeline => "A step of the run's own timeline.",
                Author::File => "The settings, or the limits in the headers, changed.",
            };
            steps.push((why.into(), Step { time: whole_millis(timed.at - first), ..step }));
        }
        state = after;
    }
    steps.extend(steps_to_come(recording, first));
    steps.extend(upstream_failures(recording, first));
    steps.sort_by_cached_key(|(_, step)| step.time.0.0);

    let incident = Incident { settings, steps, notes: notes(recording), seed: None };
    let by_chance = incident.faults().any(|fault| fault.share.is_some() || fault.name.len() > 1);
    Incident { seed: by_chance.then_some(recording.info.seed), ..incident }.capped()
}

impl Incident {
    fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.settings.faults.iter().chain(self.steps.iter().flat_map(|(_, step)| &*step.fault))
    }

    fn capped(mut self) -> Self {
        if self.steps.len() > MOST_STEPS {
            self.steps.truncate(MOST_STEPS);
            self.notes
                .push(format!("Only the first {} are here.", counted(MOST_STEPS as u64, "step")));
        }
        self
    }
}

fn whole_millis(time: Micros) -> Span {
    Span(Micros::millis(time.0 / 1_000))
}

fn steps_to_come(recording: &Recording, first: Micros) -> impl Iterator<Item = (String, Step)> {
    let loaded =
        recording.conditions.commands.iter().rfind(|it| matches!(it.command, Command::Load(_)));
    let clock = match loaded.map(|timed| (&timed.command, timed.at)) {
        Some((Command::Load(settings), at)) if settings.start == ClockStart::Load => at,
        other => other.map_or(first, |(_, at)| at.max(first)),
    };
    recording.conditions.steps_to_come.iter().map(move |step| {
        let step = Step { time: whole_millis(clock + step.time.0 - first), ..step.clone() };
        ("Still to come when the recording ended.".into(), step)
    })
}

fn notes(recording: &Recording) -> Vec<String> {
    let names_scope = |timed: &TimedCommand| {
        matches!(
            timed.command,
            Command::Drain { scope: Some(_), .. } | Command::Refill { scope: Some(_), .. }
        )
    };
    let notes = [
        (
            recording.attempts.is_empty(),
            "The recording holds no request; these are its last settings.",
        ),
        (
            recording.conditions.from_headers,
            "Limits with a `seen-` id come from the upstream's headers.",
        ),
        (
            recording.conditions.resumed.values().flatten().any(|level| level.spent > 0),
            "Traffic that is not in the recording had spent some budget; here it is full, or \
             drained if it was all but empty.",
        ),
        (
            recording.report.scopes.len() > 1
                && recording.conditions.commands.iter().any(names_scope),
            "A step drains or refills every scope, though the command named one.",
        ),
        (
            recording.answers.iter().any(|answer| answer.outcome.origin == Origin::Mock),
            "Mocks answered some requests, and are not here: add their preset with --preset.",
        ),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect()
}

/// The budgets that the first request found empty.
fn spent_at_start(recording: &Recording, limits: &[Limit]) -> Option<(String, Step)> {
    let levels = recording.conditions.resumed.get(&0).into_iter().flatten();
    let empty = levels.filter(|level| level.remaining() <= level.limit / 10);
    let mut drain: Vec<Dimension> = empty.map(|level| level.dimension).collect();
    let first = recording.attempts.first()?;
    if recording.answer(first).is_some_and(|answer| answer.outcome.origin == Origin::Limit) {
        let is_recent =
            |timed: &&TimedCommand| timed.at <= first.at && timed.at + Micros::MINUTE > first.at;
        let recent = recording.conditions.commands.iter().filter(is_recent);
        drain.extend(recent.flat_map(|timed| step_for(&timed.command, limits, limits).drain.0));
    }
    let drain = Dimension::ALL.iter().copied().filter(|it| drain.contains(it)).collect();
    let step = Step { drain: OneOrMany(drain), ..Step::default() };
    (step != Step::default()).then(|| ("The budget was already spent.".into(), step))
}

/// Keeps track of the faults that loading a preset lifts, and returns those that `timed` does.
fn follow_presets_faults(timed: &TimedCommand, ids: &mut Vec<String>) -> Vec<String> {
    match &timed.command {
        Command::Load(settings) => {
            std::mem::replace(ids, settings.faults.iter().map(|fault| fault.id.clone()).collect())
        }
        Command::Fault(fault) => {
            ids.retain(|id| *id != fault.id);
            ids.extend((timed.by == Author::Timeline).then(|| fault.id.clone()));
            Vec::new()
        }
        _ => Vec::new(),
    }
}
