//! The rolling minute, or a limit's shorter window, over time: use as a filled area, reservations
//! as a line, the limit dashed, and refusals on the time axis.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::Fill;
use ratatui::layout::{Direction, Layout, Rect, Size};

use super::paint::{self, Line, blank, glyphs, join, separated};
use super::panel::Panel;
use crate::ledger::{Activity, Flow, Gauge, Scope};
use crate::limit::scale_up;
use crate::traffic::text::compact;
use crate::traffic::{Dimension, Micros};
use crate::tui::ink::Ink;
use crate::tui::theme::Glyphs;
use crate::tui::ui::Ui;

const LABELS: usize = 6;
/// The bit of each dot of a Braille cell, by column and then from the bottom up.
const DOTS: [[u32; 4]; 2] = [[0x40, 0x04, 0x02, 0x01], [0x80, 0x20, 0x10, 0x08]];
/// The width for two charts side by side, and the height for one above the other.
const ROOM_FOR_TWO: Size = Size::new(110, 26);

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (scope, selected) = ui.selected_gauge();
    let stacked = area.height >= ROOM_FOR_TWO.height;
    if area.width < ROOM_FOR_TWO.width && !stacked {
        // Until the user picks a limit, the chart goes to where the trouble is.
        let refusing =
            scope.gauges.iter().find(|gauge| gauge.refusing && ui.gauges.selected.is_none());
        return Chart::new(ui, scope, refusing.unwrap_or(selected).dimension).draw(buffer, area);
    }
    let direction = if stacked { Direction::Vertical } else { Direction::Horizontal };
    let [tokens, requests] = area.layout(&Layout::new(direction, [Fill(3), Fill(2)]));
    let of_tokens = Some(selected.dimension).filter(|dimension| !dimension.counts_requests());
    Chart::new(ui, scope, of_tokens.unwrap_or(Dimension::Tpm)).draw(buffer, tokens);
    Chart::new(ui, scope, Dimension::Rpm).draw(buffer, requests);
}

struct Chart<'a> {
    ui: &'a Ui,
    scope: &'a Scope,
    dimension: Dimension,
    gauge: Option<&'a Gauge>,
    /// What each point sums.
    window: Micros,
    span: Micros,
}

/// One column of dots.
#[derive(Default)]
struct Sample {
    area: u64,
    line: u64,
    limit: Option<u64>,
}

impl<'a> Chart<'a> {
    fn new(ui: &'a Ui, scope: &'a Scope, dimension: Dimension) -> Self {
        let dimension = dimension.per_minute().unwrap_or(dimension);
        let dimension = match dimension {
            Dimension::Itpm | Dimension::Otpm | Dimension::GatewayTpm | Dimension::Ramp => {
                dimension
            }
            _ if dimension.counts_requests() => Dimension::Rpm,
            _ => Dimension::Tpm,
        };
        let same = scope.gauges.iter().filter(|gauge| gauge.dimension == dimension);
        let age = ui.snapshot.now - scope.activity.oldest();
        let span = [30, 60, 120].map(Micros::secs).into_iter().find(|span| *span >= age);
        let gauge = same.min_by_key(|gauge| gauge.configured);
        let window = gauge.and_then(Gauge::short_window).unwrap_or(Micros::MINUTE);
        Self { ui, scope, dimension, gauge, window, span: span.unwrap_or(Activity::CHARTED) }
    }

    /// The moment at the right edge of part `index` of `parts`, if the run had begun by then.
    fn moment(&self, index: usize, parts: usize) -> Option<Micros> {
        let before = self.span.0 * (parts - 1 - index) as u64 / parts as u64;
        self.ui.snapshot.now.0.checked_sub(before).map(Micros)
    }

    fn amounts(&self, minute: &Flow) -> (u64, u64) {
        match self.dimension {
            Dimension::Tpm => (minute.used(), minute.reserved),
            other => (minute.charged(other).unwrap_or(0), 0),
        }
    }

    fn sample(&self, at: Option<Micros>) -> Sample {
        let minute = at.map(|at| self.scope.activity.during(self.window, at));
        let (area, line) = self.amounts(&minute.unwrap_or_default());
        let limit =
            self.gauge.and_then(|gauge| self.scope.configured_at(gauge, at.unwrap_or_default()));
        let limit = limit.map(|limit| scale_up(limit, self.window.0, Micros::MINUTE.0));
        Sample { area, line, limit }
    }

    fn draw(&self, buffer: &mut Buffer, area: Rect) {
        let theme = &self.ui.theme;
        let title = match self.dimension {
            Dimension::Rpm => "Requests",
            Dimension::Itpm | Dimension::Ramp => "Input tokens",
            Dimension::Otpm => "Output tokens",
            _ => "Tokens",
        };
        let (title, lately) = match self.window {
            Micros::MINUTE => (format!("{title} a minute"), " in the last minute".to_owned()),
            window => (format!("{title} in {window}"), format!(" in the last {window}")),
        };
        let (used, reserved) =
            self.amounts(&self.scope.activity.during(self.window, self.ui.snapshot.now));
        let mut key = vec![join![theme.used.paint("⣿ "), paint::plain(compact(used))]];
        if self.dimension == Dimension::Tpm {
            key[0].push_span(theme.muted.paint(" used"));
            let words = theme.muted.paint(" reserved");
            key.push(join![theme.reserved.paint("⠒⠒ "), paint::plain(compact(reserved)), words]);
        } else {
            key[0].push_span(theme.muted.paint(lately));
        }
        let inside = Panel::new(theme, title).bottom_left(separated(key, &blank(2)));
        let inside = inside
            .top_right(theme.muted.paint(format!("last {}", span_name(self.span))))
            .draw(buffer, area);
        let (width, height) =
            (usize::from(inside.width).saturating_sub(LABELS), inside.height.saturating_sub(1));
        if width == 0 || height == 0 {
            return;
        }

        let samples: Vec<Sample> =
            (0..width * 2).map(|index| self.sample(self.moment(index, width * 2))).collect();
        let peaks = samples.iter().map(|at| at.area.max(at.line).max(at.limit.unwrap_or(0)));
        let peak = peaks.max().unwrap_or(0).max(1);
        let dots = usize::from(height) * 4;
        // Anything above zero gets at least one dot.
        let level = |amount: u64| (amount as f64 / peak as f64 * dots as f64).ceil() as usize;
        let limit = samples.last().and_then(|latest| latest.limit);
        let levels: Vec<[usize; 2]> =
            samples.iter().map(|at| [level(at.area), level(at.line)]).collect();
        let row_of = |amount: u64| level(amount).saturating_sub(1) / 4;

        let mut rows: Vec<Line> = Vec::new();
        for row in (0..usize::from(height)).rev() {
            let label = match limit.filter(|limit| row_of(*limit) == row) {
                Some(limit) => theme.warning.paint(format!("{:>5} ", compact(limit))),
                None if row_of(peak) == row => theme.muted.paint(format!("{:>5} ", compact(peak))),
                None => blank(LABELS),
            };
            let cells = (0..width).map(|column| {
                let limit_here =
                    || samples[column * 2 + 1].limit.is_some_and(|limit| row_of(limit) == row);
                let empty =
                    || if limit_here() { (theme.warning, '┄') } else { (Ink::PLAIN, ' ') };
                self.cell(&levels, column, row).unwrap_or_else(empty)
            });
            rows.push(join![label, glyphs(cells)]);
        }
        rows.push(join![theme.muted.paint("    0 "), self.axis(width)]);
        paint::lines(buffer, inside, rows);
    }

    /// The dots of one cell, if it has any. `levels` has the heights of the area and the line.
    fn cell(&self, levels: &[[usize; 2]], column: usize, row: usize) -> Option<(Ink, char)> {
        let (mut area, mut line) = (0, 0);
        for (side, bits) in DOTS.iter().enumerate() {
            let index = column * 2 + side;
            let ([top, here], [_, before]) = (levels[index], levels[index.max(1) - 1]);
            // The line climbs or falls from the dot before, so that a jump leaves no gap.
            let stroke = here.min(before + 1)..=here.max(before.saturating_sub(1));
            for (bit, height) in bits.iter().zip(row * 4 + 1..) {
                area |= if height <= top { *bit } else { 0 };
                line |= if stroke.contains(&height) { *bit } else { 0 };
            }
        }
        let ink = if area == 0 { self.ui.theme.reserved } else { self.ui.theme.used };
        if self.ui.theme.glyphs == Glyphs::Ascii && area != 0 {
            // The one pattern that has a stand-in of its own.
            area = 0xff;
        }
        char::from_u32(0x2800 + (area | line)).filter(|_| area | line != 0).map(|dots| (ink, dots))
    }

    fn axis(&self, width: usize) -> Line {
        let (theme, step) = (&self.ui.theme, Micros(self.span.0 / width as u64));
        let second = |at: Micros| at.0 / Micros::SECOND.0;
        let cell = |column| {
            let refused = self.moment(column, width).is_some_and(|at| {
                // Each second belongs to the one cell in which it begins.
                let seconds = Micros::secs(second(at) - second(at - step) + u64::from(at < step));
                self.scope.activity.during(seconds, at).refusals > 0
            });
            if refused { (theme.error, '✗') } else { (theme.border, '─') }
        };
        glyphs((0..width).map(cell))
    }
}

fn span_name(span: Micros) -> String {
    if span > Micros::MINUTE { format!("{} min", span.ceil_secs() / 60) } else { span.to_string() }
}
