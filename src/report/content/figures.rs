//! A report's numbers, each with its label and unit.

use crate::ledger::audit::{Percentiles, Report};
use crate::traffic::Micros;
use crate::traffic::text::grouped;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    Count,
    /// From 0 to 1.
    Share,
    Millis,
    /// A number worth a decimal.
    Ratio,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match self {
            // Nearly all, or nearly none, must not read as all or none.
            Self::Share if value > 0.0 && value < 0.001 => "<0.1%".to_owned(),
            Self::Share if value > 0.999 && value < 1.0 => ">99.9%".to_owned(),
            Self::Share => format!("{}%", (value * 1e3).round() / 10.0),
            Self::Millis => Micros::millis(value.round() as u64).to_string(),
            Self::Ratio if value < 100.0 => ((value * 100.0).round() / 100.0).to_string(),
            Self::Count | Self::Ratio => grouped(value.round() as u64),
        }
    }
}

/// Which way a figure is better.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    Neither,
    Higher,
    Lower,
    /// These two hold only between runs of the same size.
    HigherTotal,
    LowerTotal,
}

/// One labelled number.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Figure {
    pub label: &'static str,
    /// None if the run gives nothing to measure.
    pub value: Option<f64>,
    pub unit: Unit,
    pub estimated: bool,
    pub aim: Aim,
}

impl Figure {
    fn new(label: &'static str, unit: Unit, value: Option<f64>) -> Self {
        Self { label, value, unit, estimated: false, aim: Aim::Neither }
    }

    pub fn count(label: &'static str, value: u64) -> Self {
        Self::new(label, Unit::Count, Some(value as f64))
    }

    fn aim(self, aim: Aim) -> Self {
        Self { aim, ..self }
    }

    pub fn shown(&self) -> String {
        let mark = if self.estimated { "~" } else { "" };
        self.value
            .map_or_else(|| "—".to_owned(), |value| format!("{mark}{}", self.unit.show(value)))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Group {
    pub title: &'static str,
    pub figures: Vec<Figure>,
}

/// The same groups and labels for every report, so that two can be set side by side.
pub fn figures(report: &Report) -> [Group; 4] {
    let (figure, count) = (Figure::new, Figure::count);
    let millis =
        |label, value: u64| figure(label, Unit::Millis, Some(value as f64)).aim(Aim::LowerTotal);
    let per_call = |label, unit, value| figure(label, unit, (report.calls > 0).then_some(value));
    let used = |label, value| Figure { estimated: report.tokens.estimated, ..count(label, value) };
    let to_success = |label, pick: fn(Percentiles) -> u64| {
        figure(label, Unit::Millis, report.time_to_success_ms.map(|times| pick(times) as f64))
            .aim(Aim::Lower)
    };
    let output = |label, pick: fn(Percentiles) -> u64| Figure {
        value: report.output_tokens.map(|tokens| pick(tokens) as f64),
        ..used(label, 0)
    };
    let ended = report.ended_calls();
    let calls = vec![
        count("Calls", report.calls),
        count("Succeeded", report.succeeded_calls).aim(Aim::HigherTotal),
        count("Lost", report.lost_calls).aim(Aim::LowerTotal),
        count("Stopped with reason", report.stopped_calls),
        count("Not ended", report.calls.saturating_sub(ended)),
        figure("Success rate", Unit::Share, (ended > 0).then_some(report.success_rate))
            .aim(Aim::Higher),
    ];
    let attempts = vec![
        count("Attempts", report.attempts).aim(Aim::LowerTotal),
        count("Refused", report.refusals).aim(Aim::LowerTotal),
        count("Retries", report.retries).aim(Aim::LowerTotal),
        count("Retries only inferred", report.inferred_retries),
        per_call("Attempts a call", Unit::Ratio, report.attempts as f64 / report.calls as f64)
            .aim(Aim::Lower),
        per_call("First tries refused", Unit::Share, report.first_try_throttled).aim(Aim::Lower),
    ];
    let time = vec![
        millis("Elapsed", report.elapsed_ms),
        per_call("Completed calls a minute", Unit::Ratio, report.calls_per_minute).aim(Aim::Higher),
        millis("Waiting, over all calls", report.waiting_ms),
        to_success("To success, p50", |times| times.p50),
        to_success("To success, p95", |times| times.p95),
        to_success("To success, p99", |times| times.p99),
    ];
    let tokens = vec![
        used("Input tokens", report.tokens.input),
        used("Output tokens", report.tokens.output),
        count("Reserved tokens", report.tokens.reserved).aim(Aim::LowerTotal),
        output("Reply length, p99", |tokens| tokens.p99),
        output("Longest reply", |tokens| tokens.max),
        count("Replies cut at the cap", report.truncated_replies).aim(Aim::LowerTotal),
    ];
    [("Calls", calls), ("Attempts", attempts), ("Time", time), ("Tokens", tokens)]
        .map(|(title, figures)| Group { title, figures })
}

/// Each figure of one run, with the same of another.
pub fn side_by_side(before: &Report, after: &Report) -> impl Iterator<Item = (Figure, Figure)> {
    let all = |report| figures(report).into_iter().flat_map(|group| group.figures);
    all(before).zip(all(after))
}
