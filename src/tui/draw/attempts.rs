//! The table of attempts, newest last, with commands and marks between them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::grid::{Column, Grid};
use super::hints::hints;
use super::paint::{
    self, Text, below_titles, blank, clock, join, line_of, plain, roughly, running, selectable,
    separated,
};
use super::panel::{Panel, scrollbar, with_gutter};
use crate::ledger::{Note, Row};
use crate::traffic::text::{compact, grouped};
use crate::traffic::{Advice, Arrival, Ending, Finish, Micros, Origin, Outcome};
use crate::tui::Theme;
use crate::tui::keys::{Action, Move};
use crate::tui::mouse::Target;
use crate::tui::theme::Ink;
use crate::tui::ui::{Ui, View};

/// A stream that has sent nothing for this long is called silent.
const SILENCE: Micros = Micros::secs(3);
/// Column widths go by this many of the latest rows.
const ROWS_MEASURED: usize = 200;

enum Entry<'a> {
    Attempt(&'a Row),
    Note(&'a Note),
}

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui, foot: Text) {
    let (theme, place, rows) = (&ui.theme, ui.place(View::Live), ui.rows());
    let filtered = ui.filter.only.is_some() || !ui.filter.text().is_empty();
    let mut notes = ui.snapshot.notes.iter().filter(|_| !filtered).peekable();
    let mut entries = Vec::with_capacity(rows.len());
    for row in &rows {
        let earlier =
            std::iter::from_fn(|| notes.next_if(|note| note.at <= row.attempt.arrival.at));
        entries.extend(earlier.map(Entry::Note));
        entries.push(Entry::Attempt(row));
    }
    entries.extend(notes.map(Entry::Note));

    let is_selected =
        |entry: &Entry| matches!(entry, Entry::Attempt(row) if Some(row.id()) == place.selected);
    let selected = entries.iter().position(is_selected);
    let title = ui
        .filter
        .only
        .as_ref()
        .map_or("Attempts".into(), |only| format!("Attempts: {}", only.title));
    let aside = list_state(ui, (rows.len(), ui.snapshot.rows.len()), selected.is_some());
    let inside = Panel::new(theme, title).aside(aside).foot(foot).draw(buffer, area);
    if entries.is_empty() {
        let why = if filtered { "No attempt matches." } else { "No attempt yet." };
        return paint::placeholder(buffer, inside, why, theme);
    }
    let body = below_titles(inside);
    let sight = place.holding(selected, entries.len(), body.height);
    for (index, entry) in entries[sight.clone()].iter().enumerate() {
        if let Entry::Attempt(row) = entry {
            ui.clickable(line_of(body, index), Target::Row(row.id()));
        }
    }
    scrollbar(buffer, body, sight.start, entries.len(), theme);
    let table = Table::new(ui, &rows, inside.width.into());
    let lines = entries[sight].iter().map(|entry| match entry {
        Entry::Attempt(row) => selectable(table.row(row), is_selected(entry), theme),
        Entry::Note(note) => {
            let words = join![theme.injected.paint(&note.text), " "];
            let time = theme.muted.paint(format!(" {} ", clock(ui, note.at)));
            let start = join![time, theme.border.paint("── "), words];
            let rule = "─".repeat(usize::from(inside.width + 1).saturating_sub(start.width()));
            join![start, theme.border.paint(rule)]
        }
    });
    paint::lines(buffer, with_gutter(inside), [table.titles()].into_iter().chain(lines));
}

/// What is narrowing or holding a list of `shown` rows out of `all`, and the key that undoes it.
pub fn list_state(ui: &Ui, (shown, all): (usize, usize), selected: bool) -> Text {
    let theme = &ui.theme;
    match ui.filter.text() {
        "" if ui.filter.only.is_some() && ui.view == View::Live => {
            hints(ui, &[(Action::Back, "back")])
        }
        "" if selected => hints(ui, &[(Action::Move(Move::Last), "follow")]),
        "" => hints(
            ui,
            &[
                (Action::Move(Move::Up), "select"),
                (Action::Open, "open"),
                (Action::Filter, "filter"),
            ],
        ),
        text => join![
            theme.warning.bold().paint(text),
            theme.muted.paint(format!("  {} of {}  ", grouped(shown as u64), grouped(all as u64))),
            hints(ui, &[(Action::Back, "all")]),
        ],
    }
}

pub struct Table<'a> {
    ui: &'a Ui,
    grid: Grid<13>,
}

impl<'a> Table<'a> {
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
            Column::right("id", id).spare(8),
            Column::right("try", number).padded(),
            Column::left(
                if rows.iter().all(|row| row.attempt.arrival.target.model_name().is_empty()) {
                    "path"
                } else {
                    "model"
                },
                model,
            ),
            Column::left("client", client).spare(7),
            Column::left("status", 6),
            Column::left("origin", 9),
            Column::right("in", 6),
            Column::right("out", 6),
            Column::right("reserved", 8).spare(1),
            Column::right("first", 6).spare(3),
            Column::right("total", 6).padded().spare(2),
            Column::left("", 30).spare(4).filling(),
        ];
        Self { ui, grid: Grid::new(columns, width) }
    }

    pub fn titles(&self) -> Text {
        join![" ", self.grid.titles(&self.ui.theme)]
    }

    pub fn row(&self, row: &Row) -> Text {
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
            opening.map(Text::from),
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
                None => theme.muted.paint(running(ui.snapshot.now - arrival.at)),
            },
        ];
        self.grid.row(opening.into_iter().chain(figures.map(Text::from)).chain([remarks]))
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
pub fn progress(row: &Row, now: Micros, theme: &Theme) -> Text {
    const CELLS: u64 = 10;
    let arrival = &row.attempt.arrival;
    let fault =
        arrival.fault.map(|fault| theme.injected.paint(format!("  {fault}"))).unwrap_or_default();
    let Some(head_at) = row.head_at else {
        return join![
            theme.muted.paint(format!("no reply yet, {}", running(now - arrival.at))),
            fault
        ];
    };
    let bar = arrival.output_cap.map_or_else(Text::default, |cap| {
        let filled = row.delivered.saturating_mul(CELLS).div_ceil(cap.max(1)).min(CELLS) as usize;
        let rest = "·".repeat(CELLS as usize - filled);
        join![theme.accent.paint("■".repeat(filled)), theme.border.paint(rest), " "]
    });
    let of_cap =
        arrival.output_cap.map_or(" tokens".to_owned(), |cap| format!(" of {}", compact(cap)));
    let flowing = row.heard_at - head_at;
    let pace = if now - row.heard_at > SILENCE {
        theme.warning.paint(format!("  silent {}", roughly(now - row.heard_at)))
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
pub fn remarks(row: &Row, narrow: bool, theme: &Theme) -> Text {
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
    separated(parts.into_iter().flatten().map(Text::from), &blank(2))
}
