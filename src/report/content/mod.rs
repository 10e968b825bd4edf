//! What a report says, apart from how a format lays it out.
//!
//! Text from traffic is raw here: each format makes it safe in its own way.

mod alerts;
mod figures;
mod tables;

pub use alerts::alerts;
pub use figures::{Aim, Figure, Group, Unit, figures, side_by_side};
pub use tables::{
    ATTEMPTS_PER_CALL, Column, REFUSALS, REFUSALS_BY_SCOPE, Table, by_frequency, refused_scopes,
    tables,
};

use crate::ledger::audit::{Finding, Report, Rule, Severity, Verdict};
use crate::traffic::text::{self, counted};

const MOST_NAMED: usize = 5;

/// What became of one run's findings in another.
#[derive(Debug, serde::Serialize)]
pub struct FindingChanges {
    pub gone: Vec<Rule>,
    pub new: Vec<Rule>,
    pub remaining: Vec<Rule>,
}

impl FindingChanges {
    pub fn between(before: &Report, after: &Report) -> Self {
        let rules = |of: &Report, other: &Report, shared: bool| {
            let has = |rule: &Rule| other.findings.iter().any(|found| found.rule == *rule);
            rules_of(of.findings.iter().filter(|finding| has(&finding.rule) == shared))
        };
        Self {
            gone: rules(before, after, false),
            new: rules(after, before, false),
            remaining: rules(after, before, true),
        }
    }
}

/// Each rule once, though it can be found twice: for the app, and more mildly for its SDK.
pub fn rules_of<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Rule> {
    let mut rules = Vec::new();
    for finding in findings {
        if !rules.contains(&finding.rule) {
            rules.push(finding.rule);
        }
    }
    rules
}

/// The first few names and how many more there are; None if there are none.
pub fn some_of<'a>(names: impl Iterator<Item = &'a str>, separator: &str) -> Option<String> {
    text::some_of(names, MOST_NAMED, separator)
}

/// The reason for the verdict, in a few words.
pub fn headline(report: &Report) -> String {
    if let Some(why) = report.inconclusive.as_ref().filter(|_| report.verdict != Verdict::Fail) {
        return why.clone();
    }
    let kinds =
        [(Severity::Fail, "failure"), (Severity::Warn, "warning"), (Severity::Info, "note")];
    let counts = kinds.into_iter().filter_map(|(severity, noun)| {
        let count = report.findings.iter().filter(|finding| finding.severity == severity).count();
        (count > 0).then(|| counted(count as u64, noun))
    });
    let counts: Vec<String> = counts.collect();
    match &*counts {
        [] if report.refusals == 0 && report.faults.is_empty() => "nothing was refused".to_owned(),
        [] => "no findings".to_owned(),
        _ => counts.join(", "),
    }
}

/// When the run began and how the app ended, as far as known.
pub fn context(report: &Report) -> Vec<String> {
    let started = report.started.map(|utc| utc.strftime("First request %F %T UTC").to_string());
    started.into_iter().chain(app_status(report)).collect()
}

/// The parts of a message, each with whether backticks mark it as code.
pub fn code_spans(text: &str) -> impl Iterator<Item = (bool, &str)> {
    let paired = text.matches('`').count().is_multiple_of(2);
    let parts = text.split(move |c| paired && c == '`');
    parts.enumerate().map(|(index, part)| (index % 2 == 1, part))
}

/// How the app ended, if we ran it.
fn app_status(report: &Report) -> Option<String> {
    let app = report.app.as_ref()?;
    let program = if app.program.is_empty() { "The app" } else { &app.program };
    Some(match app.exit_code {
        _ if app.running => format!("{program} is still running"),
        _ if app.stopped => format!("{program} was stopped by throttlelab"),
        Some(code) => format!("{program} exited with code {code}"),
        None => format!("{program} was ended by a signal"),
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::ledger::audit::tests::nested_batch;

    pub fn found_twice() -> Report {
        let report = nested_batch().report();
        let found = [
            (Rule::EarlyRetry, Severity::Fail),
            (Rule::NestedRetries, Severity::Fail),
            (Rule::EarlyRetry, Severity::Warn),
        ];
        let of = |(rule, severity)| Finding { rule, severity, ..report.findings[0].clone() };
        Report { findings: found.map(of).into(), ..report }
    }

    #[test]
    fn a_rule_that_was_found_twice_is_listed_once() {
        let changes = FindingChanges::between(&found_twice(), &Report::default());
        assert_eq!(changes.gone, [Rule::EarlyRetry, Rule::NestedRetries]);
    }
}
