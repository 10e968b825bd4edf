//! One verdict among several, as in a suite of drills.

use super::content;
use crate::ledger::audit::{Finding, Report, Verdict};

#[derive(Debug, Clone, PartialEq)]
pub struct Case<'a> {
    pub name: &'a str,
    pub verdict: Verdict,
    /// The reason for the verdict, in a few words.
    pub summary: String,
    pub findings: Vec<&'a Finding>,
    /// Whatever else a reader should know.
    pub notes: Vec<String>,
    pub elapsed_ms: u64,
}

impl<'a> Case<'a> {
    /// A whole run, under its own verdict.
    pub fn of(name: &'a str, report: &'a Report) -> Self {
        Self {
            name,
            verdict: report.verdict,
            summary: content::headline(report),
            findings: report.findings.iter().collect(),
            notes: content::alerts(report),
            elapsed_ms: report.elapsed_ms,
        }
    }
}
