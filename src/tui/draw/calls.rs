//! Each call's attempts on a time axis that starts with the call, the advised waits shaded.
//!
//! ```text
//! 14:02:12  gpt-4.1  3  ✓ succeeded   ✗░░░░··✗░░!░━━━━━✓
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use super::attempts::list_state;
use super::grid::{Column, Grid};
use super::paint::{
    self, Line, below_first_line, blank, join, line_of, plain, selectable, separated,
};
use super::panel::{Panel, scrollbar, with_gutter};
use super::time::{clock, ticking};
use crate::ledger::audit::{Call, CallState};
use crate::traffic::{Cause, Ending, Micros};
use crate::tui::Theme;
use crate::tui::ink::Ink;
use crate::tui::mouse::Click;
use crate::tui::ui::{Ui, View};

const AXIS: usize = 6;

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (theme, scroll, calls, now) =
        (&ui.theme, ui.scroll(View::Calls), ui.calls(), ui.snapshot.now);
    let selected = calls.iter().position(|call| Some(call.id) == scroll.selected);
    let aside = list_state(ui, (calls.len(), ui.snapshot.calls.len()), selected.is_some());
    let inside =
        Panel::new(theme, "Calls").top_right(aside).bottom_left(legend(theme)).draw(buffer, area);
    if calls.is_empty() {
        let why = match ui.snapshot.calls.len() {
            0 => "No call yet. A call is one attempt together with its retries.",
            _ => "No call matches.",
        };
        return paint::placeholder(buffer, inside, why, theme);
    }
    let body = below_first_line(inside);
    let sight = scroll.in_sight_steadily(selected, calls.len(), body.height);
    scrollbar(buffer, body, sight.start, calls.len(), theme);
    let calls = &calls[sight];
    for (index, call) in calls.iter().enumerate() {
        ui.clickable(line_of(body, index), Click::Row(call.id));
    }

    let width = usize::from(inside.width);
    let longest_name = calls.iter().map(|call| model(call).width()).max().unwrap_or(0);
    let columns = [
        Column::left("time", 8),
        Column::left("model", longest_name.clamp(5, width / 6)).drop_order(1),
        Column::right("attempts", 8).padded(),
        Column::left("state", 14),
        Column::right("took", 6).padded().drop_order(2),
        Column::left("cause or mistake", 21).drop_order(3),
        Column::left("", (width / 3).max(20)).filling(),
    ];
    let grid = Grid::new(&columns, width);
    let longest = calls.iter().map(|call| horizon(call, now) - call.attempts[0].start).max();
    let scale = Scale::new(longest.unwrap_or_default(), grid.width_of(AXIS).unwrap_or(0));

    let titles = columns.map(|column| theme.muted.paint(column.title()).into());
    let titles = grid.row(titles.into_iter().take(AXIS).chain([scale.ruler(theme)]));
    let rows = calls.iter().map(|call| {
        let start = call.attempts[0].start;
        let tries = if call.attempt_count > 1 { theme.warning } else { theme.muted };
        let rule = call.attempts.iter().filter_map(|one| one.rule).min();
        let cause = call.attempts.iter().rev().find_map(|one| one.cause);
        let mut endings = call.attempts.iter().rev().map(|one| one.ending);
        let ending = endings.find(|ending| *ending != Ending::Complete).map(Ending::name);
        let why = match rule {
            Some(rule) => theme.of_severity(rule.severity()).paint(format!("! {rule}")),
            None => theme.muted.paint(cause.map(Cause::name).or(ending).unwrap_or_default()),
        };
        let row = [
            theme.muted.paint(clock(ui, start)),
            plain(model(call)),
            tries.paint(call.attempt_count),
            state(call, now, theme),
            plain(end(call).map_or(ticking(now - start), |end| end - start)),
            why,
        ];
        let row = row.map(Line::from).into_iter().chain([scale.plot(call, now, theme)]);
        selectable(grid.row(row), Some(call.id) == scroll.selected, theme)
    });
    paint::lines(buffer, with_gutter(inside), [join![" ", titles]].into_iter().chain(rows));
}

fn model(call: &Call) -> &str {
    call.scope.split_once(" · ").map_or(&call.scope, |(_, model)| model)
}

/// None while the call goes on.
fn end(call: &Call) -> Option<Micros> {
    let over = !matches!(call.state, CallState::InFlight | CallState::Waiting { .. });
    call.attempts.last().filter(|_| over).map(|last| last.end.unwrap_or(last.start))
}

/// How far the call's picture reaches.
fn horizon(call: &Call, now: Micros) -> Micros {
    match call.state {
        CallState::Waiting { until: Some(until) } => until.max(now),
        _ => end(call).unwrap_or(now),
    }
}

fn state(call: &Call, now: Micros, theme: &Theme) -> Span<'static> {
    match call.state {
        CallState::InFlight => theme.accent.paint("● in flight"),
        CallState::Waiting { until: Some(until) } if until > now => {
            theme.warning.bold().paint(format!("░ wait {}", ticking(until - now)))
        }
        CallState::Waiting { .. } => theme.warning.paint("· no retry yet"),
        CallState::Succeeded => theme.ok.paint("✓ succeeded"),
        CallState::Stopped => plain("■ stopped"),
        CallState::Lost => theme.error.bold().paint("✗ lost"),
        CallState::Unfinished => theme.muted.paint("? unfinished"),
    }
}

fn legend(theme: &Theme) -> Line {
    let keys = [
        (theme.ok, "━", "attempt"),
        (theme.warning, "✗", "failed"),
        (theme.warning, "░", "advised wait"),
        (theme.muted, "·", "idle"),
        (theme.error.bold(), "!", "a mistake"),
    ];
    let key =
        |(ink, glyph, words): (Ink, _, _)| join![ink.paint(glyph), " ", theme.muted.paint(words)];
    separated(keys.map(key), &blank(2))
}

struct Scale {
    length: Micros,
    cells: usize,
}

impl Scale {
    const TICKS: u64 = 4;

    fn new(longest: Micros, cells: usize) -> Self {
        let round = [2, 4, 8, 12, 20, 40, 60, 120, 240, 480, 1_200, 3_600].map(Micros::secs);
        let length = round.into_iter().find(|length| *length >= longest).unwrap_or(longest);
        Self { length, cells: cells.max(1) }
    }

    fn cell(&self, after: Micros) -> usize {
        let share = after.as_secs_f64() / self.length.as_secs_f64();
        ((share * self.cells as f64) as usize).min(self.cells - 1)
    }

    fn ruler(&self, theme: &Theme) -> Line {
        let mut ruler = Line::default();
        for tick in 0..Self::TICKS {
            let at = Micros(self.length.0 / Self::TICKS * tick);
            let label = if tick == 0 { "0".to_owned() } else { at.to_string() };
            ruler.push_span(blank(self.cell(at).saturating_sub(ruler.width())));
            ruler.extend([theme.border.paint("│"), theme.muted.paint(label)]);
        }
        ruler
    }

    /// Later layers cover earlier ones: idle time, advised waits, flights, then how each ended.
    fn plot(&self, call: &Call, now: Micros, theme: &Theme) -> Line {
        let start = call.attempts[0].start;
        let mut cells = vec![blank(1); self.cells];
        let mut cover = |from: Micros, to: Micros, span: Span<'static>| {
            cells[self.cell(from - start)..=self.cell(to.max(from) - start)].fill(span);
        };
        cover(start, end(call).unwrap_or(now), theme.muted.paint("·"));
        for one in &call.attempts {
            if let Some((end, until)) = one.end.zip(one.wait_until) {
                cover(end, until, theme.warning.paint("░"));
            }
        }
        for one in &call.attempts {
            let ink = match one.end {
                None => theme.accent,
                Some(_) if one.succeeded => theme.ok,
                Some(_) => theme.warning,
            };
            cover(one.start, one.end.or(end(call)).unwrap_or(now), ink.paint("━"));
            if let Some(end) = one.end {
                cover(end, end, ink.bold().paint(if one.succeeded { "✓" } else { "✗" }));
            }
        }
        for one in call.attempts.iter().skip(1) {
            if let Some(rule) = one.rule {
                cover(one.start, one.start, theme.of_severity(rule.severity()).bold().paint("!"));
            }
        }
        let longest_wait = call.attempts.iter().filter_map(|one| one.wait_until).max();
        if let Some(last) = cells.last_mut().filter(|last| last.content == "░")
            && longest_wait > Some(start + self.length)
        {
            *last = theme.warning.bold().paint("›");
        }
        cells.into()
    }
}
