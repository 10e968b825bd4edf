//! The report's sums: over attempts as they pass, and over calls once their state is known.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::distribution::Distribution;
use super::tracked::TrackedCall;
use super::{CallState, Point, Report, ScopeFigures, Series};
use crate::traffic::text::clip;
use crate::traffic::{Api, Arrival, Micros, Outcome};

const MOST_POINTS: u64 = 240;
const MOST_SDKS: usize = 32;

fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

impl ScopeFigures {
    pub(super) fn count_arrival(&mut self, arrival: &Arrival) {
        self.attempts += 1;
        add(&mut self.tokens.reserved, arrival.reserved);
    }

    pub(super) fn count_outcome(&mut self, outcome: &Outcome) {
        if let Some(refusal) = &outcome.refusal {
            self.refusals += 1;
            *self.causes.entry(refusal.cause).or_default() += 1;
        }
        if let Some(usage) = outcome.usage {
            add(&mut self.tokens.input, usage.input);
            add(&mut self.tokens.output, usage.output);
            add(&mut self.tokens.cached, usage.cached);
            self.tokens.estimated |= usage.estimated;
        }
    }
}

impl Series {
    pub(super) fn begin(&mut self, arrival: &Arrival) {
        let point = self.point(arrival.at);
        point.attempts += 1;
        add(&mut point.reserved, arrival.reserved);
    }

    pub(super) fn end(&mut self, arrival: &Arrival, outcome: &Outcome) {
        if outcome.refusal.is_some() {
            // Counted with its arrival, so that no point has more refusals than attempts.
            self.point(arrival.at).refusals += 1;
        }
        if let Some(usage) = outcome.usage {
            let point = self.point(outcome.at);
            add(&mut point.tokens, usage.total());
            add(&mut point.output, usage.output);
        }
    }

    /// Neighbouring points merge whenever the run outgrows them.
    fn point(&mut self, at: Micros) -> &mut Point {
        if self.points.is_empty() {
            (self.start_ms, self.step_ms) = (at.0 / 1_000, 1_000);
        }
        let offset = (at.0 / 1_000).saturating_sub(self.start_ms);
        while offset / self.step_ms >= MOST_POINTS {
            let merge = |mut sum: Point, point: &Point| {
                sum.attempts += point.attempts;
                sum.refusals += point.refusals;
                add(&mut sum.tokens, point.tokens);
                add(&mut sum.output, point.output);
                add(&mut sum.reserved, point.reserved);
                sum
            };
            let pairs = self.points.chunks(2);
            self.points = pairs.map(|pair| pair.iter().fold(Point::default(), merge)).collect();
            self.step_ms *= 2;
        }
        let index = (offset / self.step_ms) as usize;
        if index >= self.points.len() {
            self.points.resize(index + 1, Point::default());
        }
        &mut self.points[index]
    }
}

#[derive(Debug, Clone, Default)]
pub struct AttemptFigures {
    total: ScopeFigures,
    first: Option<(Micros, Timestamp)>,
    latest: Micros,
    prompts: Distribution,
    outputs: Distribution,
    series: Series,
    sdks: BTreeMap<String, u64>,
}

impl AttemptFigures {
    pub fn begin(&mut self, arrival: &Arrival) {
        self.total.count_arrival(arrival);
        self.first.get_or_insert((arrival.at, arrival.utc));
        self.latest = arrival.at;
        self.series.begin(arrival);
        let Some(sdk) = arrival.sdk.as_deref().map(|agent| clip(agent, 120)) else { return };
        if let Some(attempts) = self.sdks.get_mut(sdk) {
            *attempts += 1;
        } else if self.sdks.len() < MOST_SDKS {
            self.sdks.insert(sdk.to_owned(), 1);
        }
    }

    pub fn end(&mut self, arrival: &Arrival, outcome: &Outcome, first_try: bool) {
        self.total.count_outcome(outcome);
        self.latest = outcome.at;
        self.series.end(arrival, outcome);
        if first_try {
            self.prompts.record(arrival.input_estimate);
        }
        let generated = outcome.succeeded() && arrival.api != Api::Embeddings;
        if let Some(usage) = outcome.usage.filter(|_| generated) {
            self.outputs.record(usage.output);
        }
    }

    pub fn fill(&self, report: &mut Report) {
        report.attempts = self.total.attempts;
        report.refusals = self.total.refusals;
        report.causes = self.total.causes.clone();
        report.tokens = self.total.tokens;
        report.started = self.first.map(|(_, utc)| utc);
        report.elapsed_ms = self.first.map_or(0, |(at, _)| (self.latest - at).ceil_millis());
        report.prompt_tokens = self.prompts.percentiles();
        report.output_tokens = self.outputs.percentiles();
        report.series = self.series.clone();
        report.sdks = self.sdks.clone();
    }
}

#[derive(Debug, Clone, Default)]
pub struct CallFigures {
    succeeded: u64,
    stopped: u64,
    lost: u64,
    waiting: u64,
    in_flight: u64,
    unfinished: u64,
    throttled: u64,
    retries: u64,
    inferred_retries: u64,
    waited: Micros,
    by_attempts: BTreeMap<u32, u64>,
    millis_to_success: Distribution,
}

impl CallFigures {
    pub fn add(&mut self, call: &TrackedCall, state: CallState) {
        let (first, last) = (call.first(), call.last());
        *match state {
            CallState::InFlight => &mut self.in_flight,
            CallState::Waiting { .. } => &mut self.waiting,
            CallState::Succeeded => &mut self.succeeded,
            CallState::Stopped => &mut self.stopped,
            CallState::Lost => &mut self.lost,
            CallState::Unfinished => &mut self.unfinished,
        } += 1;
        self.throttled += u64::from(first.end.is_some_and(|end| end.cause.is_some()));
        let retries = u64::from(last.number - 1);
        self.retries += retries;
        self.inferred_retries +=
            retries - call.retries().filter(|r| !r.attempt.inferred()).count() as u64;
        self.waited += call.waited;
        *self.by_attempts.entry(last.number.min(Report::MANY_ATTEMPTS)).or_default() += 1;
        if let Some(end) = last.end.filter(|_| state == CallState::Succeeded) {
            self.millis_to_success.record((end.at - first.start).ceil_millis());
        }
    }

    /// `report` must have its elapsed time.
    pub fn fill(self, report: &mut Report) {
        let share =
            |part: u64, whole: u64| if whole == 0 { 0.0 } else { part as f64 / whole as f64 };
        let ended = self.succeeded + self.stopped + self.lost;
        report.calls = ended + self.waiting + self.in_flight + self.unfinished;
        report.succeeded_calls = self.succeeded;
        report.stopped_calls = self.stopped;
        report.lost_calls = self.lost;
        report.waiting_calls = self.waiting;
        report.in_flight_calls = self.in_flight;
        report.unfinished_calls = self.unfinished;
        report.first_try_throttled = share(self.throttled, report.calls);
        report.success_rate = share(self.succeeded, ended);
        report.calls_per_minute = share(self.succeeded * 60_000, report.elapsed_ms);
        report.retries = self.retries;
        report.inferred_retries = self.inferred_retries;
        report.waiting_ms = self.waited.ceil_millis();
        report.time_to_success_ms = self.millis_to_success.percentiles();
        report.attempts_per_call = self.by_attempts;
    }
}
