//! A report's tables.

use std::cmp::Reverse;

use super::Unit;
use crate::ledger::audit::Report;
use crate::traffic::text::grouped;
use crate::traffic::{Cause, Micros};

pub const REFUSALS: &str = "Refusals";
pub const REFUSALS_BY_SCOPE: &str = "Refusals by scope";
pub const ATTEMPTS_PER_CALL: &str = "Attempts for each call";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Column {
    pub title: &'static str,
    /// Set flush right.
    pub numeric: bool,
}

impl Column {
    pub fn words(title: &'static str) -> Self {
        Self { title, numeric: false }
    }

    pub fn number(title: &'static str) -> Self {
        Self { title, numeric: true }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    pub title: &'static str,
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
}

fn table<const N: usize>(
    title: &'static str,
    columns: [Column; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Table {
    Table { title, columns: columns.into(), rows: rows.map(Vec::from).collect() }
}

/// The tables that have rows.
pub fn tables(report: &Report) -> Vec<Table> {
    let (words, number) = (Column::words, Column::number);
    let clock = |at_ms| Micros::millis(at_ms).to_string();
    let causes = by_frequency(report)
        .into_iter()
        .map(|(cause, count)| [cause.to_string(), grouped(count), cause.meaning().to_owned()]);
    let by_scope = by_frequency(report).into_iter().flat_map(|(cause, _)| {
        let scopes = refused_scopes(report, cause).into_iter();
        scopes.map(move |(scope, count)| [cause.to_string(), scope.to_owned(), grouped(count)])
    });
    let attempts = report.attempts_per_call.iter().map(|(&attempts, &calls)| {
        let more = if attempts == Report::MANY_ATTEMPTS { "+" } else { "" };
        let share = Unit::Share.show(calls as f64 / report.calls as f64);
        [format!("{attempts}{more}"), grouped(calls), share]
    });
    let scopes = report.scopes.iter().map(|scope| {
        let [attempts, refused, used, reserved] =
            [scope.attempts, scope.refusals, scope.tokens.used(), scope.tokens.reserved]
                .map(grouped);
        [scope.scope.clone(), attempts, refused, used, reserved]
    });
    let limits = report.limits.iter().map(|change| {
        let source = match change.configured {
            None => "upstream's headers".to_owned(),
            Some(set) if set == change.limit => "setting".to_owned(),
            Some(set) => format!("reduced from {}", change.dimension.show(set)),
        };
        [clock(change.at_ms), change.scope.clone(), change.amount(), source]
    });
    let faults = report.faults.iter().map(|(fault, hits)| [fault.to_string(), grouped(*hits)]);
    let sdks = report.sdks.iter().map(|(sdk, attempts)| [sdk.clone(), grouped(*attempts)]);
    let marks = report.marks.iter().map(|mark| [clock(mark.at_ms), mark.text.clone()]);
    let hosts = (report.unwatched_hosts.iter())
        .map(|host| [host.host.clone(), host.fate.to_string(), grouped(host.count)]);
    let tables = [
        table(REFUSALS, [words("cause"), number("attempts"), words("meaning")], causes),
        table(
            REFUSALS_BY_SCOPE,
            [words("cause"), words("scope"), number("attempts")],
            by_scope.filter(|_| report.scopes.len() > 1),
        ),
        table(
            ATTEMPTS_PER_CALL,
            [number("attempts"), number("calls"), number("share")],
            attempts.filter(|_| report.retries > 0),
        ),
        table(
            "Scopes",
            [
                words("scope"),
                number("attempts"),
                number("refused"),
                number("used"),
                number("reserved"),
            ],
            scopes,
        ),
        table(
            "Limits in force",
            [number("from"), words("scope"), number("limit"), words("source")],
            limits,
        ),
        table("Faults that fired", [words("fault"), number("attempts")], faults),
        table("Clients", [words("user agent"), number("attempts")], sdks),
        table("Marks", [number("at"), words("mark")], marks),
        table("Unwatched hosts", [words("host"), words("fate"), number("times")], hosts),
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

/// Refusals by cause, the most frequent first.
pub fn by_frequency(report: &Report) -> Vec<(Cause, u64)> {
    let mut causes: Vec<_> = report.causes.iter().map(|(cause, count)| (*cause, *count)).collect();
    causes.sort_by_cached_key(|(_, count)| Reverse(*count));
    causes
}

/// The scopes refused for `cause`, the most often first.
pub fn refused_scopes(report: &Report, cause: Cause) -> Vec<(&str, u64)> {
    let scopes = report.scopes.iter();
    let mut scopes: Vec<_> =
        scopes.filter_map(|scope| Some((&*scope.scope, *scope.causes.get(&cause)?))).collect();
    scopes.sort_by_cached_key(|(_, count)| Reverse(*count));
    scopes
}
