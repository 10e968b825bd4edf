//! Two runs side by side: what changed, whether they were alike, and whether a gain is real.

mod conditions;
mod hollow;

use anstyle::Style;
use serde::Serialize;

pub use conditions::Conditions;

use super::content::{self, Aim, Column, Figure, FindingChanges, Table, Unit};
use super::markdown;
use super::terminal::page::{BOLD, CYAN, GREEN, PLAIN, Page, RED, YELLOW};
use crate::ledger::audit::Report;
use crate::traffic::Upstream;

#[derive(Debug, Serialize)]
pub struct Run {
    pub file: String,
    pub upstream: Upstream,
    #[serde(skip)]
    pub conditions: Conditions,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Debug, Serialize)]
struct Remark {
    kind: &'static str,
    message: String,
}

impl Remark {
    fn all<const N: usize>(remarks: [(&'static str, Option<String>); N]) -> Vec<Self> {
        let made = |(kind, message): (_, Option<_>)| Some(Self { kind, message: message? });
        remarks.into_iter().filter_map(made).collect()
    }
}

#[derive(Debug, Serialize)]
struct Pair {
    label: &'static str,
    unit: Unit,
    before: Option<f64>,
    after: Option<f64>,
    change: Option<f64>,
    /// None where neither way is better, or the change is too small to tell from chance.
    better: Option<bool>,
    #[serde(skip)]
    shown: [String; 2],
}

impl Pair {
    /// Totals say nothing about runs of different sizes.
    fn of(old: &Figure, new: &Figure, totals_compare: bool) -> Self {
        let change = old.value.zip(new.value).map(|(old, new)| new - old);
        let base = old.value.unwrap_or_default();
        let least = match old.unit {
            Unit::Count => base * 0.02,
            Unit::Share => 0.005,
            Unit::Millis => (base * 0.05).max(50.0),
            Unit::Ratio => base * 0.05,
        };
        let rose = change.filter(|change| change.abs() > least).map(|change| change > 0.0);
        let better = match old.aim {
            Aim::Higher => rose,
            Aim::Lower => rose.map(|rose| !rose),
            Aim::HigherTotal if totals_compare => rose,
            Aim::LowerTotal if totals_compare => rose.map(|rose| !rose),
            _ => None,
        };
        let (before, after, shown) = (old.value, new.value, [old.shown(), new.shown()]);
        Self { label: old.label, unit: old.unit, before, after, change, better, shown }
    }

    fn row(&self) -> Vec<String> {
        let change = self.change.filter(|_| self.shown[0] != self.shown[1]).map(|change| {
            let sign = if change < 0.0 { '-' } else { '+' };
            let amount = self.unit.show(change.abs());
            let percent = self.before.map(|before| change.abs() / before * 100.0);
            match percent {
                _ if self.unit == Unit::Share => format!("{sign}{}", amount.replace('%', " pt")),
                Some(percent @ 0.5..1_000.0) => format!("{sign}{amount} ({sign}{percent:.0}%)"),
                _ => format!("{sign}{amount}"),
            }
        });
        let judgement = self.better.map_or("", |better| if better { "better" } else { "worse" });
        let [before, after] = self.shown.clone();
        vec![self.label.into(), before, after, change.unwrap_or_default(), judgement.into()]
    }
}

/// Its serialised form is `compare --format json`.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// What kept either run from testing the app.
    alerts: Vec<Remark>,
    differences: Vec<Remark>,
    gains: Vec<Remark>,
    hollow_gains: Vec<Remark>,
    findings: FindingChanges,
    figures: Vec<Pair>,
    before: Run,
    after: Run,
}

impl Comparison {
    pub fn new(before: Run, after: Run) -> Self {
        let (old, new) = (&before.report, &after.report);
        let same_size = conditions::call_counts(old, new).is_none();
        let hollow_gains = hollow::hollow_gains(old, new);
        let alerts = [("before", old), ("after", new)].into_iter().flat_map(|(kind, report)| {
            let alerts = content::alerts(report).into_iter();
            alerts.map(move |alert| Remark { kind, message: format!("In the run {kind}: {alert}") })
        });
        Self {
            alerts: alerts.collect(),
            differences: conditions::differences(&before, &after),
            gains: if hollow_gains.is_empty() { hollow::gain(old, new) } else { Vec::new() },
            hollow_gains,
            findings: FindingChanges::between(old, new),
            figures: content::side_by_side(old, new)
                .map(|(old, new)| Pair::of(&old, &new, same_size))
                .collect(),
            before,
            after,
        }
    }

    pub fn json(&self) -> String {
        super::pretty_json(self)
    }

    pub fn text(&self, colour: bool) -> String {
        let mut page = Page::new(colour);
        for (label, run) in self.runs() {
            page.paragraph(&format!("{label:8}"), BOLD, &run, PLAIN);
        }
        for (title, style, remarks) in self.remarks() {
            if !remarks.is_empty() {
                page.line(&[]);
                page.line(&[(style, title)]);
            }
            for remark in remarks {
                page.paragraph("  - ", PLAIN, &remark.message, PLAIN);
            }
        }
        self.tables().for_each(|table| page.table(&table));
        page.text
    }

    pub fn markdown(&self) -> String {
        let mut page = markdown::Page::default();
        page.title("throttlelab: before and after");
        self.runs().iter().for_each(|(label, run)| page.labelled(label, run));
        for (title, _, remarks) in self.remarks() {
            for remark in remarks {
                page.labelled(title, &remark.message);
            }
        }
        self.tables().for_each(|table| page.table(&table));
        page.text
    }

    fn remarks(&self) -> [(&'static str, Style, &[Remark]); 4] {
        [
            ("Check the set-up", RED, &self.alerts),
            ("Not like for like", CYAN, &self.differences),
            ("Gain", GREEN, &self.gains),
            ("Hollow gain", YELLOW, &self.hollow_gains),
        ]
    }

    fn runs(&self) -> [(&'static str, String); 2] {
        [("Before", &self.before), ("After", &self.after)].map(
            |(label, Run { file, report, .. })| {
                let verdict = report.verdict.name().to_uppercase();
                (label, format!("{file} · {verdict} · {}", content::headline(report)))
            },
        )
    }

    fn tables(&self) -> impl Iterator<Item = Table> {
        let (words, number) = (Column::words, Column::number);
        let FindingChanges { gone, new, remaining } = &self.findings;
        let findings = [("gone", gone), ("new", new), ("still there", remaining)].into_iter();
        let findings = findings.flat_map(|(fate, rules)| {
            rules.iter().map(move |rule| vec![rule.to_string(), fate.into()])
        });
        let (old, new) = (&self.before.report.causes, &self.after.report.causes);
        let causes =
            old.keys().chain(new.keys().filter(|cause| !old.contains_key(cause))).map(|cause| {
                let count = |causes: &std::collections::BTreeMap<_, u64>| {
                    Figure::count(cause.name(), causes.get(cause).copied().unwrap_or(0))
                };
                Pair::of(&count(old), &count(new), false).row()[..4].to_vec()
            });
        let sides = [number("before"), number("after"), number("change")];
        let tables = [
            Table {
                title: "Findings",
                columns: vec![words("rule"), words("after")],
                rows: findings.collect(),
            },
            Table {
                title: "Figures",
                columns: [&[words("")], &sides[..], &[words("")]].concat(),
                rows: self.figures.iter().map(Pair::row).collect(),
            },
            Table {
                title: "Refusals",
                columns: [&[words("cause")], &sides[..]].concat(),
                rows: causes.collect(),
            },
        ];
        tables.into_iter().filter(|table| !table.rows.is_empty())
    }
}
