//! What each chart shows.

use std::cmp::Reverse;

use super::plot::{Interval, Plot, hundredths};
use crate::ledger::audit::{LimitChange, Point, Report, ScopeFigures, Series};
use crate::report::content::{self, Unit};
use crate::traffic::text::{counted, grouped};
use crate::traffic::{Dimension, Micros};

const MINUTE_MS: u64 = 60_000;
const MOST_BARS: usize = 120;
const MOST_SCOPES_DRAWN: usize = 4;
const MOST_SCOPES_IN_CAUSE: usize = 4;

/// All charts share it. A very short run still gets bars of a sensible width.
fn run_interval(series: &Series) -> Interval {
    let length = series.step_ms * series.points.len().max(5) as u64;
    Interval { from: series.start_ms, to: series.start_ms + length }
}

fn point_interval(series: &Series, index: usize, count: usize) -> Interval {
    let from = series.start_ms + index as u64 * series.step_ms;
    Interval { from, to: from + count as u64 * series.step_ms }
}

pub fn traffic(report: &Report) -> Option<Plot> {
    let series = &report.series;
    let merged = series.points.len().div_ceil(MOST_BARS).max(1);
    let bar = |(index, points): (usize, &[Point])| {
        let sum = |pick: fn(&Point) -> u64| points.iter().map(pick).sum::<u64>();
        (
            point_interval(series, index * merged, points.len()),
            sum(|p| p.attempts),
            sum(|p| p.refusals),
        )
    };
    let bars: Vec<_> = series.points.chunks(merged).enumerate().map(bar).collect();
    let highest = bars.iter().map(|bar| bar.1).max()?;
    let caption = format!("each bar is {}", Micros::millis(series.step_ms * merged as u64));
    let mut plot =
        Plot::new("Attempts and refusals".to_owned(), caption, run_interval(series), highest);
    let admitted = |all: u64, refused| all.saturating_sub(refused);
    plot.bars(
        "calm",
        "not refused",
        bars.iter().map(|&(interval, all, no)| (interval, 0, admitted(all, no))),
    );
    plot.bars(
        "refused",
        "refused",
        bars.iter().map(|&(interval, all, no)| (interval, admitted(all, no), all)),
    );
    for &(interval, attempts, refused) in bars.iter().filter(|bar| bar.1 > 0) {
        plot.tooltip(
            interval,
            &format!("{}, {} refused", counted(attempts, "attempt"), grouped(refused)),
        );
    }
    plot.mark(&report.marks);
    Some(plot)
}

/// Limits apply to a scope, so each scope is drawn alone: those refused most, then the busiest.
pub fn budgets(report: &Report, series: &[Series]) -> Vec<Plot> {
    let mut scopes: Vec<_> = report.scopes.iter().zip(series).collect();
    scopes.sort_by_cached_key(|(scope, _)| Reverse(scope.attempts));
    scopes.sort_by_cached_key(|(scope, _)| Reverse(scope.refusals));
    let mut plots = Vec::new();
    for (scope, series) in scopes.into_iter().take(MOST_SCOPES_DRAWN) {
        let limits = |dimension| limit_steps(report, scope, dimension);
        let apart = !limits(Dimension::Itpm).is_empty() || !limits(Dimension::Otpm).is_empty();
        let has_tokens = scope.tokens.reserved > 0 || scope.tokens.used() > 0;
        for budget in &BUDGETS {
            let steps = limits(budget.dimension);
            if !steps.is_empty() || budget.dimension == Dimension::Tpm && has_tokens && !apart {
                plots.extend(budget.plot(report, &scope.scope, series, &steps));
            }
        }
    }
    plots
}

/// A line's class, its name and what it counts.
type Measure = (&'static str, &'static str, fn(&Point) -> u64);

struct Budget {
    dimension: Dimension,
    title: &'static str,
    measures: &'static [Measure],
}

const RESERVED: Measure = ("asked", "reserved", |point| point.reserved);
const BUDGETS: [Budget; 4] = [
    Budget {
        dimension: Dimension::Tpm,
        title: "Tokens a minute",
        measures: &[RESERVED, ("used", "used", |point| point.tokens)],
    },
    Budget {
        dimension: Dimension::Itpm,
        title: "Input tokens a minute",
        measures: &[RESERVED, ("used", "used", |point| point.tokens.saturating_sub(point.output))],
    },
    Budget {
        dimension: Dimension::Otpm,
        title: "Output tokens a minute",
        measures: &[("used", "used", |point| point.output)],
    },
    Budget {
        dimension: Dimension::Rpm,
        title: "Requests a minute",
        measures: &[
            ("asked", "sent", |point| point.attempts),
            ("used", "not refused", |point| point.attempts.saturating_sub(point.refusals)),
        ],
    },
];

impl Budget {
    fn plot(
        &self,
        report: &Report,
        scope: &str,
        series: &Series,
        limits: &[(u64, u64)],
    ) -> Option<Plot> {
        /// A limit further above the traffic than this would flatten the lines, and is only named.
        const HEADROOM: u64 = 10;
        let interval = run_interval(&report.series);
        let end = interval.from + report.elapsed_ms;
        let lines: Vec<_> =
            self.measures.iter().map(|measure| by_minute(series, measure.2, end)).collect();
        let peak = lines.iter().flatten().map(|point| point.1).max().unwrap_or(0);
        let in_reach = |limit: &u64| peak == 0 || *limit <= peak.saturating_mul(HEADROOM);
        let ceiling = limits.iter().map(|step| step.1).filter(in_reach).max();
        if ceiling.is_none() && self.dimension.counts_requests() {
            // The chart of attempts already shows all there is to see.
            return None;
        }
        let highest = peak.max(ceiling.unwrap_or(0));
        let mut plot = Plot::new(self.title.to_owned(), scope.to_owned(), interval, highest);
        for ((class, name, _), line) in self.measures.iter().zip(&lines) {
            plot.line(class, (*name).to_owned(), line);
        }
        if let Some(&(_, last)) = limits.last() {
            let ends = limits.iter().skip(1).map(|step| step.0).chain([interval.to]);
            let level = |(&(from, limit), to)| [(from, limit), (to, limit)];
            let line: Vec<_> = limits.iter().zip(ends).flat_map(level).collect();
            let amount = format!("{} {}", self.dimension.show(last), self.dimension.label());
            let legend = match ceiling {
                None => format!("limit {amount}, far above"),
                Some(_) if limits.len() > 1 => format!("limit, now {amount}"),
                Some(_) => format!("limit {amount}"),
            };
            plot.line("limit", legend, &line);
        }
        // A line that ends at zero has one more point than the others.
        for index in 1..lines.iter().map(Vec::len).min().unwrap_or(0) {
            let values = self.measures.iter().zip(&lines);
            let values =
                values.map(|(measure, line)| format!("{} {}", grouped(line[index].1), measure.1));
            plot.tooltip(
                point_interval(series, index - 1, 1),
                &values.collect::<Vec<_>>().join(", "),
            );
        }
        plot.mark(&report.marks);
        Some(plot)
    }
}

/// The amount in the minute up to the end of each point; for longer points, their average. After
/// a scope's last traffic it falls away, until `end`.
fn by_minute(series: &Series, pick: fn(&Point) -> u64, end: u64) -> Vec<(u64, u64)> {
    let (step, window) = (series.step_ms, series.step_ms.max(MINUTE_MS));
    let amount = |last: usize| {
        let earlier = (0..=last).rev().zip((0..window).step_by(step as usize));
        let part = |(index, age): (usize, u64)| {
            series.points.get(index).map_or(0, pick) as f64 * (window - age).min(step) as f64
        };
        let sum = earlier.map(part).sum::<f64>() / step as f64;
        (sum * MINUTE_MS as f64 / window as f64).round() as u64
    };
    let indices = 0..series.points.len() + window.div_ceil(step) as usize;
    let points = indices.map(|index| (point_interval(series, index, 1).to, amount(index)));
    // A long point that the run's end leaves partly filled would read as a drop.
    let last = if step > 1_000 { end } else { end + step };
    let mut line = vec![(series.start_ms, 0)];
    line.extend(points.take_while(|point| point.0 <= last));
    line.extend(line.last().filter(|point| point.1 == 0).map(|point| (end.max(point.0), 0)));
    line
}

/// When the limit in force changed, and to what: the lower of ours and the upstream's.
fn limit_steps(report: &Report, scope: &ScopeFigures, dimension: Dimension) -> Vec<(u64, u64)> {
    let applies =
        |change: &&LimitChange| change.scope == scope.scope && change.dimension == dimension;
    let mut latest = [u64::MAX; 2];
    let step = |change: &LimitChange| {
        latest[usize::from(change.configured.is_some())] = change.limit;
        (change.at_ms, latest[0].min(latest[1]))
    };
    let mut steps: Vec<_> = report.limits.iter().filter(applies).map(step).collect();
    steps.dedup_by_key(|step| step.1);
    steps
}

pub struct Bar {
    pub label: String,
    pub class: &'static str,
    /// As a percentage of the longest.
    pub length: f64,
    pub count: String,
    pub share: String,
}

impl Bar {
    fn new(label: String, class: &'static str, count: u64, longest: u64, whole: u64) -> Self {
        let length = hundredths((count as f64 * 100.0 / longest as f64).max(0.6));
        let share = Unit::Share.show(count as f64 / whole as f64);
        Self { label, class, length, count: grouped(count), share }
    }
}

pub fn attempts_per_call(report: &Report) -> Vec<Bar> {
    let longest = report.attempts_per_call.values().copied().max().unwrap_or(0);
    let bar = |(&attempts, &calls): (&u32, &u64)| {
        let label = match attempts {
            Report::MANY_ATTEMPTS => format!("{attempts} or more"),
            _ => counted(attempts.into(), "attempt"),
        };
        Bar::new(label, if attempts == 1 { "calm" } else { "again" }, calls, longest, report.calls)
    };
    report.attempts_per_call.iter().map(bar).collect()
}

pub struct CauseBars {
    pub name: &'static str,
    pub meaning: &'static str,
    pub scopes: Vec<Bar>,
}

pub fn refusals(report: &Report) -> Vec<CauseBars> {
    let causes = content::by_frequency(report).into_iter().map(|(cause, total)| {
        let mut scopes = content::refused_scopes(report, cause);
        scopes.truncate(MOST_SCOPES_IN_CAUSE);
        let rest = total - scopes.iter().map(|scope| scope.1).sum::<u64>();
        scopes.extend((rest > 0).then_some(("other scopes", rest)));
        (cause, scopes)
    });
    let causes: Vec<_> = causes.collect();
    let longest = causes.iter().flat_map(|cause| &cause.1).map(|scope| scope.1).max().unwrap_or(0);
    let bar = |&(scope, count): &(&str, u64)| {
        Bar::new(scope.to_owned(), "refused", count, longest, report.refusals)
    };
    (causes.iter())
        .map(|(cause, scopes)| CauseBars {
            name: cause.name(),
            meaning: cause.meaning(),
            scopes: scopes.iter().map(bar).collect(),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rate_reads_the_same_at_any_step() {
        for step_ms in [1_000, 8_000, 32_000, 256_000] {
            let points = vec![Point { tokens: step_ms / 10, ..Point::default() }; 200];
            let line = by_minute(
                &Series { start_ms: 0, step_ms, points },
                |point| point.tokens,
                step_ms * 199,
            );
            assert!(line[60..].iter().all(|point| point.1 == 6_000), "{step_ms}: {line:?}");
        }
    }
}
