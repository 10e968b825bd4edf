//! The result of `check`: one report for each run of the app, and a verdict over them all.

use std::collections::BTreeMap;

use serde::Serialize;

use super::case::Case;
use super::content;
use super::junit::junit_suite;
use super::markdown::markdown_suite;
use crate::ledger::audit::{Finding, Report, Rule, Severity, Tokens, Verdict};
use crate::traffic::text::{counted, grouped};
use crate::traffic::{Cause, Micros};

pub(super) const TITLE: &str = "throttlelab check";

/// One run of the app.
#[derive(Debug, Clone)]
pub struct Trial {
    pub name: String,
    /// What the provider did, in a few words.
    pub trouble: String,
    /// Unlike the report's own, it heeds `--strict` and `--allow`.
    pub verdict: Verdict,
    pub report: Report,
    pub elapsed: Micros,
}

#[derive(Debug, Clone, Serialize)]
pub struct Skipped {
    pub name: &'static str,
    pub reason: &'static str,
}

#[derive(Debug, Clone)]
pub struct Suite {
    pub program: String,
    pub clean: Trial,
    pub drills: Vec<Trial>,
    pub skipped: Vec<Skipped>,
    /// Why no drill was run.
    pub obstacle: Option<String>,
    /// The app's last lines, raw, if its clean run went wrong.
    pub output: Vec<String>,
    pub allowed: Vec<Rule>,
    pub elapsed: Micros,
}

impl Trial {
    /// The rules that the app broke or, if none, what became of its calls.
    pub(super) fn summary(&self) -> String {
        let report = &self.report;
        let broken = report.findings.iter().filter(|finding| finding.severity < Severity::Info);
        let rules: Vec<&str> = content::rules_of(broken).into_iter().map(Rule::name).collect();
        let (calls, attempts) =
            (counted(report.calls, "call"), counted(report.attempts, "attempt"));
        let troubled = report.refusals > 0 || !report.faults.is_empty();
        match &report.inconclusive {
            _ if !rules.is_empty() => rules.join(", "),
            Some(why) => why.clone(),
            None if !troubled => format!("{calls}, none refused"),
            None if report.succeeded_calls == report.calls && report.calls == 1 => {
                format!("recovered on attempt {}", report.attempts)
            }
            None if report.succeeded_calls > 0 => {
                format!("{} of {calls} succeeded", grouped(report.succeeded_calls))
            }
            None if self.cut_short() && report.retries > 0 => {
                format!("still trying, {attempts} in")
            }
            None if self.cut_short() => "still waiting".to_owned(),
            None if report.retries == 0 => "did not retry".to_owned(),
            None if report.calls > 1 => {
                format!("gave up on {}, {attempts} in all", counted(report.calls, "call"))
            }
            None => format!("gave up after {attempts}"),
        }
    }

    fn cut_short(&self) -> bool {
        self.report.app.as_ref().is_some_and(|app| app.stopped)
    }

    fn named_report(&self) -> NamedReport<'_> {
        let report = Report { verdict: self.verdict, ..self.report.clone() };
        NamedReport { name: &self.name, report }
    }
}

#[derive(Serialize)]
struct NamedReport<'a> {
    name: &'a str,
    #[serde(flatten)]
    report: Report,
}

/// `check --format json`: a report's shared fields over all the drills, then each run's own report.
#[derive(Serialize)]
struct Document<'a> {
    verdict: Verdict,
    attempts: u64,
    calls: u64,
    lost_calls: u64,
    first_try_throttled: f64,
    success_rate: f64,
    tokens: Tokens,
    causes: BTreeMap<Cause, u64>,
    findings: Vec<Finding>,
    inconclusive: &'a Option<String>,
    allowed: &'a [Rule],
    elapsed_ms: u64,
    app_output: &'a [String],
    skipped: &'a [Skipped],
    drills: Vec<NamedReport<'a>>,
    clean: NamedReport<'a>,
}

impl Suite {
    pub(super) fn trials(&self) -> impl Iterator<Item = &Trial> + Clone {
        [&self.clean].into_iter().chain(&self.drills)
    }

    pub fn verdict(&self) -> Verdict {
        let any = |verdict| self.trials().any(|trial| trial.verdict == verdict);
        if any(Verdict::Fail) {
            Verdict::Fail
        } else if any(Verdict::Inconclusive) || self.obstacle.is_some() {
            Verdict::Inconclusive
        } else {
            Verdict::Pass
        }
    }

    /// One for each rule, the gravest first, with the runs that showed it. A run that drew a milder
    /// form of the rule is among them, since one fix serves for both.
    pub(super) fn findings(&self) -> Vec<(Finding, Vec<&str>)> {
        let found = |rule: Rule| {
            let each = self.trials().flat_map(|trial| {
                let findings = trial.report.findings.iter().filter(move |found| found.rule == rule);
                findings.map(move |finding| (trial, finding))
            });
            // A run that the app finished has the whole of its numbers.
            let (_, shown) =
                each.clone().min_by_key(|(trial, found)| (found.severity, trial.cut_short()))?;
            let mut runs: Vec<&str> = each.map(|(trial, _)| &*trial.name).collect();
            runs.dedup();
            // Attempt numbers mean nothing outside their own run.
            Some((Finding { attempts: Vec::new(), ..shown.clone() }, runs))
        };
        let mut findings: Vec<_> = Rule::ALL.iter().copied().filter_map(found).collect();
        findings.sort_by_cached_key(|(finding, _)| finding.severity as u64);
        findings
    }

    pub fn json(&self) -> String {
        let reports = || self.drills.iter().map(|trial| &trial.report);
        let sum = |figure: fn(&Report) -> u64| reports().map(figure).fold(0, u64::saturating_add);
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let mut causes: BTreeMap<Cause, u64> = BTreeMap::new();
        for (cause, count) in reports().flat_map(|report| &report.causes) {
            *causes.entry(*cause).or_default() += count;
        }
        let throttled = sum(|r| (r.first_try_throttled * r.calls as f64).round() as u64);
        super::pretty_json(&Document {
            verdict: self.verdict(),
            attempts: sum(|r| r.attempts),
            calls: sum(|r| r.calls),
            lost_calls: sum(|r| r.lost_calls),
            first_try_throttled: share(throttled, sum(|r| r.calls)),
            success_rate: share(sum(|r| r.succeeded_calls), sum(Report::ended_calls)),
            tokens: Tokens {
                input: sum(|r| r.tokens.input),
                output: sum(|r| r.tokens.output),
                reserved: sum(|r| r.tokens.reserved),
                cached: sum(|r| r.tokens.cached),
                estimated: reports().any(|r| r.tokens.estimated),
            },
            causes,
            findings: self.findings().into_iter().map(|(finding, _)| finding).collect(),
            inconclusive: &self.obstacle,
            allowed: &self.allowed,
            elapsed_ms: self.elapsed.ceil_millis(),
            app_output: &self.output,
            skipped: &self.skipped,
            drills: self.drills.iter().map(Trial::named_report).collect(),
            clean: self.clean.named_report(),
        })
    }

    pub fn junit(&self) -> String {
        let skipped = self.skipped.iter().map(|Skipped { name, reason }| Case {
            name,
            verdict: Verdict::Inconclusive,
            summary: (*reason).into(),
            findings: Vec::new(),
            notes: Vec::new(),
            elapsed_ms: 0,
        });
        junit_suite(TITLE, &self.cases().into_iter().chain(skipped).collect::<Vec<_>>())
    }

    pub fn markdown(&self) -> String {
        markdown_suite(TITLE, self.verdict(), &self.cases())
    }

    fn cases(&self) -> Vec<Case<'_>> {
        let mut cases: Vec<Case> = self.trials().map(case).collect();
        if let Some(obstacle) = &self.obstacle {
            (cases[0].verdict, cases[0].summary) = (self.verdict(), obstacle.clone());
            cases[0].notes.extend(self.output.iter().map(|line| format!("The app wrote: {line}")));
        }
        cases
    }
}

fn case(trial: &Trial) -> Case<'_> {
    let unseen = trial.report.not_observed.iter().map(|note| format!("Not observed: {note}"));
    Case {
        verdict: trial.verdict,
        summary: trial.summary(),
        notes: content::alerts(&trial.report).into_iter().chain(unseen).collect(),
        elapsed_ms: trial.elapsed.ceil_millis(),
        ..Case::of(&trial.name, &trial.report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::content::tests::found_twice;

    #[test]
    fn a_summary_names_each_rule_once() {
        let (name, trouble, verdict, elapsed) = Default::default();
        let trial = Trial { name, trouble, verdict, report: found_twice(), elapsed };
        assert_eq!(trial.summary(), "early-retry, nested-retries");
    }
}
