//! A recording as settings that make it happen again, with times counted from its first request.

use std::collections::BTreeMap;

use super::median;
use super::pacing::Shape;
use super::script::{Order, rest_of};
use super::seen::exactly;
use super::trace::{Answer, Attempt, Trace};
use crate::engine::Engine;
use crate::ledger::audit::end::EndKind;
use crate::traffic::text::counted;
use crate::traffic::{
    Advice, Author, Canned, Cause, ClockStart, Command, Count, Dimension, Ending, Event, Fault,
    FaultKind, Hint, Limit, Micros, OneOrMany, Origin, Selector, Settings, Span, State, Step,
};

/// Far below what a preset may hold, and more than anyone reads.
const MOST_STEPS: usize = 2_000;
/// Each fault that waits for its turn costs every request a look.
const MOST_COUNTED: usize = 100;
/// So many failures in a row over so long are an outage: it ends with time, not with tries.
const OUTAGE: (usize, Micros) = (4, Micros::secs(2));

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

pub fn incident(trace: &Trace) -> Incident {
    let first = trace.attempts.first().map_or(trace.end, |attempt| attempt.at);
    let mut engine = Engine::new(Settings::default(), trace.info.seed, trace.info.started);
    let (before, after) = (trace.script.orders)
        .split_at(trace.script.orders.partition_point(|order| order.at <= first));
    let mut state = State::default();
    let mut carry_out = |order: &Order, state: &mut State| {
        let _ = engine.apply(order.command.clone(), order.by, order.at);
        let mut events = Vec::new();
        engine.take_events(order.at, &mut events);
        events.iter().rev().find_map(Event::state).inspect(|new| state.clone_from(new));
    };
    let mut presets_faults = Vec::new();
    for order in before {
        carry_out(order, &mut state);
        follow_presets_faults(order, &mut presets_faults);
    }
    let settings = Settings {
        start: ClockStart::FirstRequest,
        watch: state.watch.clone(),
        holds: state.holds.clone(),
        pools: state.pools.clone(),
        limits: state.limits.clone(),
        faults: state.faults.iter().filter_map(|active| rest_of(active, first)).collect(),
        ..Settings::default()
    };

    let mut incident = Incident { settings, ..Incident::default() };
    incident.steps.extend(spent_at_start(trace, before, &state.limits));

    for order in after.iter().take(MOST_STEPS + 1) {
        let old = state.limits.clone();
        carry_out(order, &mut state);
        let mut step = step_for(&order.command, &old, &state.limits);
        step.clear.0.extend(follow_presets_faults(order, &mut presets_faults));
        let pools = &mut incident.settings.pools;
        let is_new = |id: &str| pools.iter().all(|pool| pool.id != id);
        pools.extend(
            state.pools.iter().filter(|pool| is_new(&pool.id)).cloned().collect::<Vec<_>>(),
        );
        if step != Step::default() {
            let why = match order.by {
                Author::User => "A key press or a command.",
                Author::Timeline => "A step of the run's own timeline.",
                Author::File => "The settings, or the limits in the headers, changed.",
            };
            incident
                .steps
                .push((why.into(), Step { time: whole_millis(order.at - first), ..step }));
        }
    }
    let loaded = trace.script.orders.iter().rfind(|o| matches!(o.command, Command::Load(_)));
    let clock = match loaded.map(|order| (&order.command, order.at)) {
        Some((Command::Load(settings), at)) if settings.start == ClockStart::Load => at,
        other => other.map_or(first, |(_, at)| at.max(first)),
    };
    for step in &trace.script.steps_to_come {
        let step = Step { time: whole_millis(clock + step.time.0 - first), ..step.clone() };
        incident.steps.push(("Still to come when the recording ended.".into(), step));
    }
    incident.steps.extend(upstream_failures(trace, first));
    incident.steps.sort_by_key(|(_, step)| step.time);
    let by_luck = incident.faults().any(|fault| fault.share.is_some() || fault.name.len() > 1);
    Incident { notes: notes(trace), seed: by_luck.then_some(trace.info.seed), ..incident }.capped()
}

impl Incident {
    pub(super) fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.settings.faults.iter().chain(self.steps.iter().flat_map(|(_, step)| &*step.fault))
    }

    pub(super) fn capped(mut self) -> Self {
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

fn notes(trace: &Trace) -> Vec<String> {
    let scoped = |order: &Order| {
        matches!(
            order.command,
            Command::Drain { scope: Some(_), .. } | Command::Refill { scope: Some(_), .. }
        )
    };
    let remarks = [
        (
            trace.attempts.is_empty(),
            "The recording holds no request; these are its last settings.".into(),
        ),
        (
            trace.script.from_headers,
            "Limits with a `seen-` id come from the upstream's headers.".into(),
        ),
        (
            trace.script.resumed.values().any(|levels| levels.iter().any(|level| level.spent > 0)),
            "Traffic that is not in the recording had spent some budget; here it is full, or \
             drained if it was all but empty."
                .into(),
        ),
        (
            trace.recorded.scopes.len() > 1 && trace.script.orders.iter().any(scoped),
            "A step drains or refills every scope, though the command named one.".into(),
        ),
    ];
    remarks.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}

/// The budgets that the first request found empty.
fn spent_at_start(trace: &Trace, before: &[Order], limits: &[Limit]) -> Option<(String, Step)> {
    let levels = trace.script.resumed.get(&0).into_iter().flatten();
    let empty = levels.filter(|level| level.remaining() <= level.limit / 10);
    let mut drain: Vec<Dimension> = empty.map(|level| level.dimension).collect();
    let first = trace.attempts.first()?;
    if trace.answer(first).is_some_and(|answer| answer.outcome.origin == Origin::Limit) {
        let recent = before.iter().filter(|order| order.at + Micros::MINUTE > first.at);
        drain.extend(recent.flat_map(|order| step_for(&order.command, limits, limits).drain.0));
    }
    drain.sort_unstable();
    drain.dedup();
    let step = Step { drain: OneOrMany(drain), ..Step::default() };
    (step != Step::default()).then(|| ("The budget was already spent.".into(), step))
}

/// Keeps track of the faults that loading a preset lifts, and returns those that `order` does.
fn follow_presets_faults(order: &Order, ids: &mut Vec<String>) -> Vec<String> {
    match &order.command {
        Command::Load(settings) => {
            std::mem::replace(ids, settings.faults.iter().map(|fault| fault.id.clone()).collect())
        }
        Command::Fault(fault) => {
            ids.retain(|id| *id != fault.id);
            ids.extend((order.by == Author::Timeline).then(|| fault.id.clone()));
            Vec::new()
        }
        _ => Vec::new(),
    }
}

/// `old` and `new` are the limits before and after `command`.
pub(super) fn step_for(command: &Command, old: &[Limit], new: &[Limit]) -> Step {
    let mut step = Step::default();
    let gone = old.iter().filter(|limit| new.iter().all(|kept| kept.id != limit.id));
    step.remove.0.extend(gone.map(|limit| limit.id.clone()));
    for limit in new.iter().filter(|limit| !old.contains(limit)) {
        let mut amounts = Limit { id: limit.id.clone(), kind: limit.kind, ..Limit::default() };
        let Some(mut earlier) = old.iter().find(|earlier| earlier.id == limit.id).cloned() else {
            step.limit.0.push(limit.clone());
            continue;
        };
        for rate in Dimension::RATES {
            if let Some(amount) = limit.get(rate).filter(|now| Some(*now) != earlier.get(rate)) {
                earlier.set(rate, Some(Count(amount)));
                amounts.set(rate, Some(Count(amount)));
            }
        }
        // A step can change amounts in place; for anything else it replaces the limit.
        step.remove.0.extend((earlier != *limit).then(|| limit.id.clone()));
        step.limit.0.push(if earlier == *limit { amounts } else { limit.clone() });
    }
    let among = |asked: Option<Dimension>, all: &[Dimension]| {
        let has = |dimension| new.iter().any(|limit| limit.get(dimension).is_some());
        // Azure's RPM comes with its TPM.
        let is_set = |d: &Dimension| has(*d) || *d == Dimension::Rpm && has(Dimension::Tpm);
        OneOrMany(
            asked.map_or_else(|| all.iter().copied().filter(is_set).collect(), |one| vec![one]),
        )
    };
    match command {
        Command::Load(settings) => step.fault.0.clone_from(&settings.faults),
        Command::Fault(fault) => step.fault.0.push((**fault).clone()),
        Command::Clear { id } => step.clear.0.push(id.clone().unwrap_or_else(|| "*".into())),
        Command::Drain { dimension, .. } => step.drain = among(*dimension, Engine::DRAINED_RATES),
        Command::Refill { dimension, .. } => step.refill = among(*dimension, Dimension::ALL),
        Command::Mark { text } => step.mark = Some(text.clone()),
        _ => {}
    }
    step
}

/// The fault that fails a request as the upstream did, with no hint or trigger yet.
fn fault_like(answer: &Answer) -> Option<Fault> {
    let (outcome, plain) = (&answer.outcome, |kind| Some(Fault::new(kind)));
    let cause = outcome.refusal.as_ref().map(|r| r.cause).filter(|cause| *cause != Cause::Unknown);
    match (outcome.status, cause, outcome.ending) {
        _ if !matches!(outcome.origin, Origin::Upstream | Origin::Replay) => None,
        _ if matches!(answer.kind, EndKind::Success | EndKind::Other) => None,
        (Some(..400), error, _)
            if outcome.refusal.is_some() && answer.kind == EndKind::Interrupted =>
        {
            Some(Fault { error, ..Fault::new(FaultKind::StreamError) })
        }
        (Some(502), None | Some(Cause::ServerError), _) => plain(FaultKind::BadGateway),
        (Some(status), Some(cause), _) => {
            Some(Fault { in_stream: status < 400, ..Fault::new(FaultKind::Refusal(cause)) })
        }
        (Some(status @ (408 | 409 | 429 | 500..=599)), None, _) => {
            let replies = Canned { status: Some(status), ..Canned::default() }.into();
            Some(Fault { replies, ..Fault::new(FaultKind::Custom) })
        }
        (None, _, Ending::ClientLeft) => plain(FaultKind::Hang),
        (None, ..) => plain(FaultKind::Reset),
        (Some(..400), _, Ending::Cut) => plain(FaultKind::StreamCut),
        (Some(..400), _, Ending::Truncated) => plain(FaultKind::StreamTruncate),
        (Some(..400), _, Ending::ClientLeft) => plain(FaultKind::StreamStall),
        _ => None,
    }
}

/// Failures of one kind that the upstream gave one model in a row.
struct Episode {
    fault: Fault,
    /// Midway from the request before, and to the request after, so that jitter changes nothing.
    from: Micros,
    until: Option<Micros>,
    last: Micros,
    hints: Vec<Option<Micros>>,
    /// The model's requests before it, if their number does not hang on timing.
    after_requests: Option<u64>,
}

#[derive(Default)]
struct Lane {
    open: Option<Episode>,
    latest: Option<Micros>,
    requests: u64,
    timed: bool,
}

impl Episode {
    fn is_outage(&self) -> bool {
        let stops = |kind: &FaultKind| matches!(kind, FaultKind::Refusal(cause) if cause.advice(None) == Advice::Stop);
        self.hints.len() >= OUTAGE.0 && self.last - self.from >= OUTAGE.1
            || self.until.is_none() && self.fault.name.iter().any(stops)
    }

    fn hinted(&self, wait: Option<Micros>) -> Fault {
        let mut fault = self.fault.clone();
        let wait = wait.filter(|wait| *wait > Micros::ZERO);
        if let FaultKind::Refusal(_) | FaultKind::StreamError | FaultKind::Custom = fault.name[0] {
            let exact = |wait: Micros| Hint::Exact(Span(Micros::millis(wait.ceil_millis())));
            fault.retry_after = Some(wait.map_or(Hint::Absent, exact));
        }
        fault
    }
}

fn episodes(trace: &Trace) -> Vec<Episode> {
    let (mut lanes, mut episodes) = (BTreeMap::<_, Lane>::new(), Vec::new());
    let several = trace.recorded.scopes.len() > 1;
    let waits = |attempt: &Attempt| {
        trace.clients[trace.request(attempt).client].pacing.shape != Shape::OwnClock
    };
    for attempt in &trace.attempts {
        let target = &trace.request(attempt).arrival.target;
        let lane =
            lanes.entry(several.then(|| (target.provider, target.model_name()))).or_default();
        let midway = lane.latest.map_or(Micros::ZERO, |at| Micros(at.0.midpoint(attempt.at.0)));
        lane.latest = Some(attempt.at);
        let Some(answer) = trace.upstreams_own(attempt) else {
            lane.timed = true;
            continue;
        };
        let fault = fault_like(answer).map(|fault| Fault {
            selector: Selector {
                provider: several.then_some(target.provider),
                model: exactly(if several { target.model_name() } else { "" }),
                ..Selector::default()
            },
            ..fault
        });
        if let Some(ended) = lane.open.take_if(|open| Some(&open.fault) != fault.as_ref()) {
            let ended = Episode { until: Some(midway), ..ended };
            lane.timed |= ended.is_outage();
            episodes.push(ended);
        }
        if let Some(fault) = fault {
            // Only streams count towards a stream fault's turn.
            let counts = !lane.timed && !fault.in_stream && !fault.name[0].needs_stream();
            let after_requests = (counts && waits(attempt)).then_some(lane.requests);
            let (from, until, last, hints) = (midway, None, attempt.at, Vec::new());
            let episode = lane.open.get_or_insert(Episode {
                fault,
                from,
                until,
                last,
                hints,
                after_requests,
            });
            episode.last = attempt.at;
            episode.hints.push(answer.outcome.refusal.as_ref().and_then(|refusal| refusal.wait));
        }
        lane.requests += 1;
    }
    episodes.extend(lanes.into_values().filter_map(|lane| lane.open));
    episodes.sort_by_key(|episode| episode.from);
    episodes
}

/// A client that waits for its replies gets further against a faster upstream, so its short
/// episodes are placed by request rather than by time.
fn upstream_failures(trace: &Trace, first: Micros) -> Vec<(String, Step)> {
    let mut steps: Vec<(String, Step)> = Vec::new();
    for (index, episode) in episodes(trace).iter().enumerate().take(MOST_STEPS + 1) {
        let time = whole_millis(episode.from - first);
        let mut add = |why: String, time, fault: Fault| {
            let fault = Fault { id: format!("upstream-{}", steps.len() + 1), ..fault };
            steps.push((why, Step { time, fault: OneOrMany(vec![fault]), ..Step::default() }));
        };
        let failed =
            |count: usize| format!("The upstream failed {}", counted(count as u64, "request"));
        if episode.is_outage() {
            let lasts =
                episode.until.map(|until| Micros::millis((until - first - time.0).ceil_millis()));
            let fault = episode.hinted(median(episode.hints.clone()).flatten());
            let end = if lasts.is_some() { "" } else { ", and had not recovered by the end" };
            let duration = lasts.map(|lasts| Span(lasts.max(Micros::millis(1))));
            add(
                format!("{} in a row{end}.", failed(episode.hints.len())),
                time,
                Fault { duration, ..fault },
            );
            continue;
        }
        let mut earlier = 0;
        for alike in episode.hints.chunk_by(|a, b| a == b).take(MOST_STEPS) {
            let fault =
                Fault { count: Some(Count(alike.len() as u64)), ..episode.hinted(alike[0]) };
            let what = failed(alike.len());
            match episode.after_requests.filter(|_| index < MOST_COUNTED) {
                Some(requests) => {
                    let why = format!("{what}, some {} in; `skip` counts those before.", time.0);
                    add(why, Span::default(), Fault { skip: requests + earlier, ..fault });
                }
                None => add(format!("{what}."), time, Fault { skip: earlier, ..fault }),
            }
            earlier += alike.len() as u64;
        }
    }
    steps
}
