//! An attempt as one row: its columns, and the words for how it went.

use super::grid::{Column, Grid};
use super::paint::{Line, blank, join, plain, separated};
use super::time::{clock, ticking, whole_seconds};
use crate::ledger::Row;
use crate::traffic::text::{compact, grouped};
use crate::traffic::{Advice, Arrival, Ending, Finish, Micros, Origin, Outcome};
use crate::tui::Theme;
use crate::tui::ink::Ink;
use crate::tui::ui::Ui;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

/// A stream that has sent nothing for this long is called silent.
const SILENCE: Micros = Micros::secs(3);
/// Column widths go by this many of the latest rows.
const ROWS_MEASURED: usize = 200;

pub struct AttemptTable<'a> {
    ui: &'a Ui,
    grid: Grid,
}

impl<'a> AttemptTable<'a> {
    const REMARKS: usize = 12;

    pub fn new(ui: &'a Ui, rows: &[&Row], width: usize) -> Self {
        let rows = &rows[rows.len().saturating_sub(ROWS_MEASURED)..];
        let models = rows.iter().map(|row| subject(&row.attempt.arrival).width());
        let model = models.max().unwrap_or(0).clamp(5, if width < 100 { 16 } else { width / 4 });
        let clients = rows.iter().filter_map(|row| row.attempt.arrival.sdk.as_deref());
        let client = clients.map(UnicodeWidthStr::width).max().unwrap_or(0).clamp(6, 24);
        let digits = |number: u64| number.max(1).ilog10() as usize + 1;
        let id = rows.last().map_or(0, |row| digits(row.id())).max(6);
        let numbers = rows.iter().filter_map(|row| row.link.as_ref());
        let number = numbers.map(|link| digits(link.number.into()) + 1).fold(3, usize::max);
        let columns = [
            Column::left("time", 8),
            Column::right("id", id).drop_order(8),
            Column::right("try", number).padded(),
            Column::left(
                if rows.iter().all(|row| row.attempt.arrival.target.model_name().is_empty()) {
                    "path"
                } else {
                    "model"
                },
                model,
            ),
            Column::left("client", client).drop_order(7),
            Column::left("status", 6),
            Column::left("origin", 9),
            Column::right("in", 6),
            Column::right("out", 6),
            Column::right("reserved", 8).drop_order(1),
            Column::right("first", 6).drop_order(3),
            Column::right("total", 6).padded().drop_order(2),
            Column::left("", 30).drop_order(4).filling(),
        ];
        Self { ui, grid: Grid::new(&columns, width) }
    }

    pub fn titles(&self) -> Line {
        join![" ", self.grid.titles(&self.ui.theme)]
    }

    pub fn row(&self, row: &Row) -> Line {
        let (ui, theme) = (self.ui, &self.ui.theme);
        let (arrival, outcome) = (&row.attempt.arrival, row.attempt.outcome.as_deref());
        let number = match &row.link {
            Some(link) if link.number > 1 => theme.warning.paint(format!(
                "{}{}",
                if link.inferred { "~" } else { "" },
                link.number
            )),
            _ => theme.muted.paint(1),
        };
        let origin = match outcome.map(|outcome| outcome.origin) {
            Some(origin @ Origin::Fault) => theme.injected.paint(origin),
            Some(origin @ (Origin::Limit | Origin::Proxy)) => plain(origin),
            other => theme.muted.paint(other.map_or("", Origin::name)),
        };
        let opening = [
            theme.muted.paint(clock(ui, arrival.at)),
            theme.muted.paint(arrival.id),
            number,
            plain(subject(arrival)),
            theme.muted.paint(arrival.sdk.as_deref().unwrap_or_default()),
            status(row, theme),
            origin,
        ];
        let room = self.grid.width_of(Self::REMARKS);
        let narrow = room.is_none_or(|room| room < 48);
        let (opening, remarks) = (
            opening.map(Line::from),
            match outcome {
                Some(_) => remarks(row, narrow, theme),
                None => progress(row, ui.snapshot.now, theme),
            },
        );
        let troubled = outcome.is_none_or(|outcome| !outcome.succeeded())
            || row.link.as_ref().is_some_and(|link| link.note.is_some());
        if troubled && remarks.width() > 0 && room.is_none() {
            // An attempt in flight has no origin yet, and its progress needs the room.
            let cells = opening.len() - usize::from(outcome.is_none());
            return self.grid.row_with(opening.into_iter().take(cells), remarks);
        }

        let nothing = || theme.border.paint("—");
        let amount = |amount: u64| if amount < 10_000 { grouped(amount) } else { compact(amount) };
        let tokens = |count: u64, estimated: bool| match estimated {
            true if count == 0 => nothing(),
            true => theme.muted.paint(format!("~{}", amount(count))),
            false => plain(amount(count)),
        };
        let usage = outcome.and_then(|outcome| outcome.usage);
        let estimated = usage.is_none_or(|usage| usage.estimated);
        let first = outcome.and_then(|outcome| outcome.first_byte_at).or(row.head_at);
        let first = first.filter(|_| outcome.is_none_or(|outcome| outcome.usage.is_some()));
        let figures = [
            tokens(usage.map_or(arrival.input_estimate, |usage| usage.input), estimated),
            tokens(usage.map_or(row.delivered, |usage| usage.output), estimated),
            if arrival.reserved == 0 { nothing() } else { plain(amount(arrival.reserved)) },
            first.map_or_else(nothing, |first| plain(first - arrival.at)),
            match outcome {
                Some(outcome) => plain(outcome.at - arrival.at),
                None => theme.muted.paint(ticking(ui.snapshot.now - arrival.at)),
            },
        ];
        self.grid.row(opening.into_iter().chain(figures.map(Line::from)).chain([remarks]))
    }
}

/// The model or, for a request that names none, the path.
fn subject(arrival: &Arrival) -> &str {
    match arrival.target.model_name() {
        "" => arrival.route(),
        model => model,
    }
}

/// How far an attempt in flight has got: its output so far against its cap, and how fast it comes.
pub fn progress(row: &Row, now: Micros, theme: &Theme) -> Line {
    const CELLS: u64 = 10;
    let arrival = &row.attempt.arrival;
    let fault =
        arrival.fault.map(|fault| theme.injected.paint(format!("  {fault}"))).unwrap_or_default();
    let Some(head_at) = row.head_at else {
        return join![
            theme.muted.paint(format!("no reply yet, {}", ticking(now - arrival.at))),
            fault
        ];
    };
    let bar = arrival.output_cap.map_or_else(Line::default, |cap| {
        let filled = row.delivered.saturating_mul(CELLS).div_ceil(cap.max(1)).min(CELLS) as usize;
        let rest = "·".repeat(CELLS as usize - filled);
        join![theme.accent.paint("■".repeat(filled)), theme.border.paint(rest), " "]
    });
    let of_cap =
        arrival.output_cap.map_or(" tokens".to_owned(), |cap| format!(" of {}", compact(cap)));
    let flowing = row.heard_at - head_at;
    let pace = if now - row.heard_at > SILENCE {
        theme.warning.paint(format!("  silent {}", whole_seconds(now - row.heard_at)))
    } else if flowing > Micros::millis(300) {
        theme.muted.paint(format!(
            "  {}/s",
            compact((row.delivered as f64 / flowing.as_secs_f64()) as u64)
        ))
    } else {
        blank(0)
    };
    join![
        bar,
        plain(format!("~{}", compact(row.delivered))),
        theme.muted.paint(of_cap),
        pace,
        fault
    ]
}

fn failure_ink(outcome: &Outcome, theme: &Theme) -> Ink {
    outcome.refusal.as_ref().map_or(theme.error, |refusal| theme.of_advice(refusal.advice))
}

pub fn status(row: &Row, theme: &Theme) -> Span<'static> {
    let Some(outcome) = &row.attempt.outcome else {
        return theme.accent.paint(if row.head_at.is_some() { "● live" } else { "● sent" });
    };
    let code = outcome.status.map_or("—".to_owned(), |status| status.to_string());
    if outcome.succeeded() {
        theme.ok.paint(format!("✓ {code}"))
    } else {
        failure_ink(outcome, theme).paint(format!("✗ {code}"))
    }
}

/// How an exchange ended, where it did not end well.
pub fn ending_words(ending: Ending) -> Option<&'static str> {
    match ending {
        Ending::Complete => None,
        Ending::Truncated => Some("ended with no end marker"),
        Ending::Cut => Some("connection cut"),
        Ending::ClientLeft => Some("the app hung up"),
    }
}

/// Why it failed, what the app did wrong, and how long it was told to wait.
pub fn remarks(row: &Row, narrow: bool, theme: &Theme) -> Line {
    let outcome = row.attempt.outcome.as_deref();
    let refusal = outcome.and_then(|outcome| outcome.refusal.as_ref());
    let failure = outcome.and_then(|outcome| {
        let cause = refusal.map(|refusal| refusal.cause.name());
        let words = cause.or(ending_words(outcome.ending)).or(outcome.error.as_deref())?;
        Some(failure_ink(outcome, theme).paint(words))
    });
    let fault = row.attempt.arrival.fault.filter(|_| failure.is_none());
    let capped = outcome.is_some_and(|outcome| outcome.finish == Some(Finish::Length));
    let note = row.link.as_ref().and_then(|link| link.note.as_ref());
    // The `try` column says that it is a retry.
    let note = note.map(|note| {
        note.strip_prefix("retried ")
            .filter(|rest| narrow && rest.ends_with("early"))
            .unwrap_or(note)
    });
    let parts = [
        failure.or(fault.map(|fault| theme.injected.paint(fault))),
        note.map(|note| theme.error.bold().paint(format!("! {note}"))),
        refusal.filter(|_| !narrow || note.is_none()).map(|refusal| match refusal.wait {
            Some(wait) => theme.muted.paint(format!("{} {wait}", refusal.advice)),
            None if refusal.advice == Advice::Wait => theme.muted.paint("wait, no hint"),
            None => theme.muted.paint(refusal.advice),
        }),
        capped.then(|| theme.warning.paint("hit its output cap")),
    ];
    separated(parts.into_iter().flatten().map(Line::from), &blank(2))
}
