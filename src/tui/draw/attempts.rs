//! The list of attempts, newest last, with commands and marks between them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::attempt_table::AttemptTable;
use super::paint::{self, Line, below_first_line, join, line_of, selectable};
use super::panel::{Panel, scrollbar, with_gutter};
use super::shortcuts::shortcuts;
use super::time::clock;
use crate::ledger::{Note, Row};
use crate::traffic::text::grouped;
use crate::tui::keys::{Action, Move};
use crate::tui::mouse::Click;
use crate::tui::ui::{Ui, View};

enum Entry<'a> {
    Attempt(&'a Row),
    Note(&'a Note),
}

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui, foot: Line) {
    let (theme, scroll, rows) = (&ui.theme, ui.scroll(View::Live), ui.rows());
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
        |entry: &Entry| matches!(entry, Entry::Attempt(row) if Some(row.id()) == scroll.selected);
    let selected = entries.iter().position(is_selected);
    let title = ui
        .filter
        .only
        .as_ref()
        .map_or("Attempts".into(), |only| format!("Attempts: {}", only.title));
    let aside = list_state(ui, (rows.len(), ui.snapshot.rows.len()), selected.is_some());
    let inside = Panel::new(theme, title).top_right(aside).bottom_left(foot).draw(buffer, area);
    if entries.is_empty() {
        let why = if filtered { "No attempt matches." } else { "No attempt yet." };
        return paint::placeholder(buffer, inside, why, theme);
    }
    let body = below_first_line(inside);
    let sight = scroll.in_sight_steadily(selected, entries.len(), body.height);
    for (index, entry) in entries[sight.clone()].iter().enumerate() {
        if let Entry::Attempt(row) = entry {
            ui.clickable(line_of(body, index), Click::Row(row.id()));
        }
    }
    scrollbar(buffer, body, sight.start, entries.len(), theme);
    let table = AttemptTable::new(ui, &rows, inside.width.into());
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
pub fn list_state(ui: &Ui, (shown, all): (usize, usize), selected: bool) -> Line {
    let theme = &ui.theme;
    match ui.filter.text() {
        "" if ui.filter.only.is_some() && ui.view == View::Live => {
            shortcuts(ui, &[(Action::Back, "back")])
        }
        "" if selected => shortcuts(ui, &[(Action::Move(Move::Last), "follow")]),
        "" => shortcuts(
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
            shortcuts(ui, &[(Action::Back, "all")]),
        ],
    }
}
