//! One row for each attempt, for a spreadsheet or a data frame.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use super::ListedAttempt;
use crate::traffic::text::printable;
use crate::traffic::{Micros, Outcome};

const COLUMNS: [&str; 34] = [
    "attempt",
    "call",
    "try",
    "inferred",
    "utc",
    "at_ms",
    "provider",
    "host",
    "model",
    "deployment",
    "method",
    "path",
    "api",
    "stream",
    "sdk",
    "input_estimate",
    "output_cap",
    "reserved_tokens",
    "fault",
    "origin",
    "status",
    "ending",
    "cause",
    "advice",
    "wait_ms",
    "error_code",
    "error_message",
    "request_id",
    "input_tokens",
    "output_tokens",
    "tokens_estimated",
    "finish",
    "first_byte_ms",
    "total_ms",
];

pub struct Csv<W: Write> {
    writer: csv::Writer<W>,
    row: Row,
}

impl<W: Write> Csv<W> {
    pub fn start(out: W) -> io::Result<Self> {
        let mut csv = Self { writer: csv::Writer::from_writer(out), row: Row::default() };
        csv.row.cells.extend(COLUMNS);
        csv.end_row().map(|()| csv)
    }

    pub fn write(&mut self, attempt: &ListedAttempt) -> io::Result<()> {
        self.row.request(attempt);
        if let Some(outcome) = &attempt.outcome {
            self.row.response(attempt, outcome);
        }
        self.end_row()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }

    fn end_row(&mut self) -> io::Result<()> {
        let cells = &mut self.row.cells;
        cells.extend(std::iter::repeat_n("", COLUMNS.len() - cells.len()));
        let written = self.writer.write_byte_record(cells);
        cells.clear();
        // Unwrapped, so that a closed pipe is still known for one.
        written.map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    }
}

#[derive(Default)]
struct Row {
    cells: csv::ByteRecord,
    scratch: String,
}

impl Row {
    /// For numbers and our own names.
    fn value(&mut self, value: Option<impl Display>) -> &mut Self {
        self.scratch.clear();
        if let Some(value) = value {
            let _ = write!(self.scratch, "{value}");
        }
        self.cells.push_field(self.scratch.as_bytes());
        self
    }

    /// For text from traffic.
    fn text(&mut self, text: Option<&str>) -> &mut Self {
        self.cells.push_field(inert(text.unwrap_or_default()).as_bytes());
        self
    }

    fn request(&mut self, ListedAttempt { arrival, link, .. }: &ListedAttempt) {
        let target = &arrival.target;
        self.value(Some(arrival.id)).value(Some(link.call)).value(Some(link.number));
        self.value(Some(link.inferred)).value(Some(format_args!("{:.3}", arrival.utc)));
        self.value(Some(arrival.at.0 as f64 / 1e3)).value(Some(target.provider));
        self.text(Some(&target.host)).text(target.model.as_deref());
        self.text(target.deployment.as_deref()).text(Some(&arrival.method));
        self.text(Some(&arrival.path)).value(Some(arrival.api)).value(Some(arrival.stream));
        self.text(arrival.sdk.as_deref()).value(Some(arrival.input_estimate));
        self.value(arrival.output_cap).value(Some(arrival.reserved)).value(arrival.fault);
    }

    fn response(&mut self, attempt: &ListedAttempt, outcome: &Outcome) {
        let (refusal, usage) = (outcome.refusal.as_ref(), outcome.usage);
        self.value(Some(outcome.origin)).value(outcome.status).value(Some(outcome.ending));
        self.value(refusal.map(|r| r.cause)).value(refusal.map(|r| r.advice));
        self.value(refusal.and_then(|r| r.wait).map(Micros::ceil_millis));
        self.text(refusal.and_then(|r| r.code.as_deref())).text(outcome.error_message());
        self.text(outcome.request_id.as_deref());
        self.value(usage.map(|u| u.input)).value(usage.map(|u| u.output));
        self.value(usage.map(|u| u.estimated)).value(outcome.finish);
        self.value(outcome.first_byte_at.map(|at| attempt.millis_until(at)));
        self.value(Some(attempt.millis_until(outcome.at)));
    }
}

/// Puts an apostrophe wherever a spreadsheet could begin a formula: at the start, and after a
/// semicolon or comma, since one that expects the other separator splits there despite quotes.
fn inert(text: &str) -> Cow<'_, str> {
    const SEPARATORS: [char; 2] = [';', ','];
    let is_formula = |cell: &str| {
        let cell = cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        cell.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let text = printable(text);
    if !text.split(SEPARATORS).any(is_formula) {
        return text;
    }
    let guarded = |cell| [if is_formula(cell) { "'" } else { "" }, cell];
    text.split_inclusive(SEPARATORS).flat_map(guarded).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_begin_a_formula() {
        let cases = [
            ("gpt-4.1, again", "gpt-4.1, again"),
            ("=1+1", "'=1+1"),
            ("\t\r@SUM(A1)", "'  @SUM(A1)"),
            ("a;\"=1;b,-2", "a;'\"=1;b,'-2"),
            ("\x1b[2J", "\u{fffd}[2J"),
        ];
        for (text, cell) in cases {
            assert_eq!(inert(text), cell);
        }
    }
}
