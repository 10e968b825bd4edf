//! The geometry of a chart over time. Every coordinate is a percentage of the plot, so that one
//! drawing fits any width while its text keeps its size.

use std::fmt::Write;

use crate::ledger::audit::Mark;
use crate::traffic::text::compact;

/// More would bury the chart; the table of marks has them all.
const MOST_MARKS: usize = 30;

pub struct Label {
    pub at: f64,
    pub text: String,
}

/// `class` sets its colour and whether it is filled.
pub struct Shape {
    pub class: &'static str,
    pub legend: String,
    pub path: String,
}

pub struct Tooltip {
    pub at: f64,
    pub width: f64,
    pub text: String,
}

pub struct Plot {
    pub title: String,
    pub caption: String,
    pub shapes: Vec<Shape>,
    pub tooltips: Vec<Tooltip>,
    pub marks: Vec<Label>,
    interval: Interval,
    y_step: u64,
    y_top: u64,
}

/// Milliseconds on the run's clock.
#[derive(Debug, Clone, Copy)]
pub struct Interval {
    pub from: u64,
    pub to: u64,
}

impl Plot {
    pub fn new(title: String, caption: String, interval: Interval, highest: u64) -> Self {
        let steps = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
        let y_step =
            steps.take_while(|step| *step < highest.max(2)).find(|step| highest / step < 5);
        let y_step = y_step.unwrap_or(highest.max(1));
        let y_top = highest.div_ceil(y_step).max(1).saturating_mul(y_step);
        let (shapes, tooltips, marks) = Default::default();
        Self { title, caption, shapes, tooltips, marks, interval, y_step, y_top }
    }

    pub fn y_labels(&self) -> Vec<Label> {
        let values = (0..=self.y_top / self.y_step).map(|index| index * self.y_step);
        values.map(|value| Label { at: self.y(value), text: compact(value) }).collect()
    }

    pub fn x_labels(&self) -> Vec<Label> {
        const STEPS: [u64; 16] =
            [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 21_600, 43_200];
        let seconds = (self.interval.to - self.interval.from) / 1_000;
        let step = STEPS.into_iter().find(|step| seconds / step <= 7);
        let step = step.unwrap_or_else(|| seconds.div_ceil(7 * 86_400) * 86_400);
        let ticks = self.interval.from.div_ceil(step * 1_000)..=self.interval.to / (step * 1_000);
        let label = |second: u64| Label { at: self.x(second * 1_000), text: clock(second) };
        ticks.map(|tick| label(tick * step)).collect()
    }

    /// Each bar is an interval with its bottom and top.
    pub fn bars(
        &mut self,
        class: &'static str,
        legend: &str,
        bars: impl Iterator<Item = (Interval, u64, u64)>,
    ) {
        /// A single refusal among thousands must still show.
        const THINNEST: f64 = 0.8;
        let mut path = String::new();
        for (interval, bottom, top) in bars.filter(|(_, bottom, top)| top > bottom) {
            let (left, right) = (self.x(interval.from), self.x(interval.to));
            let (gap, bottom) = ((right - left) * 0.09, self.y(bottom));
            let (left, right, top) = (left + gap, right - gap, self.y(top).min(bottom - THINNEST));
            let _ = write!(path, "M{left:.2} {bottom:.1}V{top:.1}H{right:.2}V{bottom:.1}Z");
        }
        self.shapes.push(Shape { class, legend: legend.to_owned(), path });
    }

    pub fn line(&mut self, class: &'static str, legend: String, points: &[(u64, u64)]) {
        let mut path = String::new();
        for &(at, value) in points {
            let command = if path.is_empty() { 'M' } else { 'L' };
            let _ = write!(path, "{command}{} {}", self.x(at), self.y(value));
        }
        self.shapes.push(Shape { class, legend, path });
    }

    pub fn tooltip(&mut self, interval: Interval, text: &str) {
        let (at, right) = (self.x(interval.from), self.x(interval.to));
        let text = format!("{}: {text}", clock(interval.to / 1_000));
        self.tooltips.push(Tooltip { at, width: hundredths(right - at), text });
    }

    pub fn mark(&mut self, marks: &[Mark]) {
        let within = marks
            .iter()
            .filter(|mark| (self.interval.from..=self.interval.to).contains(&mark.at_ms));
        let label = |mark: &Mark| Label { at: self.x(mark.at_ms), text: mark.text.clone() };
        self.marks = within.take(MOST_MARKS).map(label).collect();
    }

    fn x(&self, at: u64) -> f64 {
        let Interval { from, to } = self.interval;
        hundredths((at.clamp(from, to) - from) as f64 * 100.0 / (to - from) as f64)
    }

    fn y(&self, value: u64) -> f64 {
        hundredths(100.0 - value as f64 * 100.0 / self.y_top as f64)
    }
}

pub fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

/// Exact, and as short as it can be: `45s`, `2m`, `2m30s`, `1h15m`.
fn clock(seconds: u64) -> String {
    let parts = [
        (seconds / 86_400, "d"),
        (seconds / 3_600 % 24, "h"),
        (seconds / 60 % 60, "m"),
        (seconds % 60, "s"),
    ];
    let parts =
        parts.into_iter().filter(|(amount, unit)| *amount > 0 || seconds == 0 && *unit == "s");
    parts.flat_map(|(amount, unit)| [amount.to_string(), unit.to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(to: u64, highest: u64) -> [String; 2] {
        let plot = Plot::new(String::new(), String::new(), Interval { from: 0, to }, highest);
        let join =
            |labels: Vec<Label>| labels.into_iter().map(|l| l.text).collect::<Vec<_>>().join(" ");
        [plot.x_labels(), plot.y_labels()].map(join)
    }

    #[test]
    fn axes_have_a_few_round_labels_at_any_scale() {
        assert_eq!(labels(10_000, 0), ["0s 2s 4s 6s 8s 10s", "0 1"]);
        assert_eq!(labels(160_000, 31_000), ["0s 30s 1m 1m30s 2m 2m30s", "0 10k 20k 30k 40k"]);
        assert!(labels(u64::MAX / 1_000, u64::MAX).iter().all(|axis| axis.split(' ').count() <= 8));
    }
}
