//! The latest rate-limit headers of the selected scope, as they came.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::grid::{Column, Grid};
use super::paint::{self, Line, join, plain, spread};
use super::panel::Panel;
use super::time::{clock, whole_seconds};
use crate::ledger::Scope;
use crate::traffic::{Headers, Micros};
use crate::tui::Theme;
use crate::tui::ui::Ui;

const REMAINING: &str = "remaining";
const LONGEST_VALUE: usize = 14;

/// The rows it takes to show any scope's headers.
pub fn height(ui: &Ui) -> u16 {
    ui.scopes().iter().map(|scope| remaining_names(scope).len() as u16 + 1).max().unwrap_or(0)
}

/// Of ours and the upstream's, each once.
fn remaining_names(scope: &Scope) -> Vec<&str> {
    let mut names = Vec::new();
    let seen = scope.headers.iter().chain(&scope.upstream_headers);
    for (name, _) in seen.flat_map(|seen| seen.values.iter()) {
        if name.contains(REMAINING) && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (theme, (scope, _)) = (&ui.theme, ui.selected_gauge());
    let mut panel = Panel::new(theme, "Headers");
    let Some(seen) = &scope.headers else {
        let inside = panel.draw(buffer, area);
        return paint::placeholder(buffer, inside, "No rate-limit header has come yet.", theme);
    };
    let (ours, none) = (&seen.values, Headers::default());
    let upstream = scope.upstream_headers.as_ref().map_or(&none, |seen| &seen.values);
    let names = remaining_names(scope);

    let width = Panel::width_within(area);
    let label_width = names.iter().map(|name| label(name).width()).max().unwrap_or(0).clamp(8, 14);
    let values = |name: &&str| {
        let sibling = |field| ours.get(&name.replace(REMAINING, field));
        [ours.get(name), sibling("limit"), sibling("reset").map(time_of_day), upstream.get(name)]
            .map(|raw| value(raw, theme))
    };
    let values: Vec<[Line; 4]> = names.iter().map(values).collect();
    // Wide enough for most values, so that the columns stand still, and wider for any other.
    let widest = |index: usize, usual| {
        values.iter().map(|row| row[index].width().min(LONGEST_VALUE)).fold(usual, usize::max)
    };
    let (remaining, theirs) = (widest(0, 9), if upstream.is_empty() { 0 } else { widest(3, 8) });
    let for_label = width.saturating_sub(remaining + 1 + theirs + theirs.min(1));
    let columns = [
        Column::left("", label_width.min(for_label).max(1)).filling(),
        Column::right(REMAINING, remaining),
        Column::right("limit", widest(1, 7)).drop_order(2),
        Column::right("reset", widest(2, 8)).drop_order(1),
        Column::right("upstream", theirs),
    ];
    let grid = Grid::new(&columns, width);
    let row = |(name, values): (&&str, [Line; 4])| {
        grid.row([plain(label(name)).into()].into_iter().chain(values))
    };
    let mut rows: Vec<Line> = names.iter().zip(values).map(row).collect();
    if names.is_empty() {
        rows.push(spread(plain("remaining-*").into(), theme.muted.paint("not sent").into(), width));
    } else if rows.len() + 2 < area.height.into() || !upstream.is_empty() {
        rows.insert(0, grid.titles(theme));
    } else {
        panel = Panel::new(theme, "Headers: remaining");
    }
    let hint = ["retry-after-ms", "retry-after"].into_iter().find_map(|name| {
        Some(join![plain(name), " ", theme.warning.bold().paint(ours.get(name)?)])
    });
    let hint = hint.unwrap_or_else(|| theme.muted.paint("no retry-after").into());
    let age = theme.muted.paint(if seen.age < Micros::MINUTE {
        format!("{} ago", whole_seconds(seen.age))
    } else {
        format!("at {}", clock(ui, ui.snapshot.now - seen.age))
    });
    panel.top_right(age).bottom_left(hint).page(buffer, area, rows, 0);
}

/// `x-ratelimit-remaining-tokens` and `anthropic-ratelimit-tokens-remaining` are both `tokens`.
fn label(name: &str) -> String {
    let telling = |word: &&str| !["x", "anthropic", "ratelimit", REMAINING].contains(word);
    let words: Vec<&str> = name.split('-').filter(telling).collect();
    if words.is_empty() { "requests".to_owned() } else { words.join("-") }
}

/// Of a full date and time, the part that matters. Any other value is left whole.
fn time_of_day(reset: &str) -> &str {
    reset.split(['T', ' ']).find(|part| part.contains(':')).unwrap_or(reset)
}

fn value(raw: Option<&str>, theme: &Theme) -> Line {
    match raw.map(str::trim) {
        None => theme.muted.paint("—").into(),
        Some(sentinel) if sentinel.starts_with('-') => {
            theme.muted.paint(format!("? ({sentinel})")).into()
        }
        Some(raw) => plain(raw).into(),
    }
}
