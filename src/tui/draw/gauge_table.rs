//! A gauge as one row, and each second's requests, which show a burst.
//!
//! ```text
//! gpt-4.1  RPM   ■■■■■■■·············    21 / 60       39 left  refill 21s
//!         ▸TPM   ■■■■■□□□□□□□□□□□□□·· 27.4k / 30k  empty in 6s  refill 55s
//!          burst ▁▁ ▁ ▁▁▃█▇▃▁ ▁  ▁ ▁▁     9 /s at the peak
//! ```

use super::grid::{Column, Grid};
use super::paint::{self, Line, blank, glyphs, join, plain, typed};
use super::time::whole_seconds;
use crate::ledger::{Activity, Flow, Gauge, GaugeSource, Scope};
use crate::traffic::text::compact;
use crate::traffic::{Dimension, Micros};
use crate::tui::Theme;
use crate::tui::dialog::{Dialog, Question};
use crate::tui::gauges::Pressure;
use crate::tui::ink::Ink;
use crate::tui::ui::Ui;
use ratatui::text::Span;
use std::cmp::Reverse;
use unicode_width::UnicodeWidthStr;

const BURST: &str = "burst";

/// Lines up a set of gauges.
pub struct GaugeTable<'a> {
    ui: &'a Ui,
    selected: &'a Gauge,
    grid: Grid,
    limit_width: usize,
}

impl<'a> GaugeTable<'a> {
    const BAR: usize = 2;

    pub fn new(ui: &'a Ui, scopes: &[Scope], named: bool, width: usize) -> Self {
        let gauges = scopes.iter().flat_map(|scope| &scope.gauges);
        let label =
            gauges.clone().map(|gauge| gauge.dimension.label().len()).fold(BURST.len(), usize::max);
        let limit_width = gauges.map(|gauge| limit(gauge).width()).max().unwrap_or(0);
        let account = shared_account(scopes).map_or(0, |account| account.width() + 3);
        let name = scopes.iter().map(|scope| scope.name.width() - account).max().unwrap_or(0);
        let columns = [
            Column::left("", name.min(width / 4)).only_if(named),
            Column::left("", label + 1),
            Column::left("", 8).filling(),
            Column::right("", limit_width + 6),
            Column::right("", 12).drop_order(1),
            Column::right("", 13).drop_order(2),
        ];
        Self { ui, selected: ui.selected_gauge().1, grid: Grid::new(&columns, width), limit_width }
    }

    fn bar_width(&self) -> usize {
        self.grid.width_of(Self::BAR).unwrap_or(0)
    }

    pub fn row(&self, name: Line, scope: &Scope, gauge: &Gauge) -> Line {
        let (theme, selected) = (&self.ui.theme, std::ptr::eq(gauge, self.selected));
        let label = match (selected, gauge.dimension.label()) {
            (true, label) => theme.accent.bold().paint(format!("▸{label}")),
            (false, label) => plain(format!(" {label}")),
        };
        if let Some(Dialog::Prompt(Question::Limit(_), input)) =
            self.ui.dialog.as_ref().filter(|_| selected)
        {
            let stated = self.ui.limit_of(gauge);
            let now = stated.and_then(|limit| limit.get(gauge.dimension)).or(gauge.configured);
            let now = now.map_or("none".to_owned(), |amount| gauge.dimension.show(amount));
            let field = typed(input, &format!("now {now}"), self.bar_width() + 12, theme);
            return self
                .grid
                .row_with([name, label.into()], join![theme.accent.badge("set to"), " ", field]);
        }
        let mark = if gauge.estimated { "~" } else { "" };
        let spent = gauge.spent.map_or("?".to_owned(), |spent| gauge.dimension.show(spent));
        let picture = match gauge.source {
            GaugeSource::Measured if gauge.limit.is_none() => {
                let requests = gauge.dimension.counts_requests();
                self.seconds(scope, if requests { |flow| flow.requests } else { Flow::used }).0
            }
            _ => bar(gauge, self.bar_width(), theme),
        };
        let figures = self.figures(format!("{mark}{spent}"), &limit(gauge));
        self.grid.row([
            name,
            label.into(),
            picture,
            figures,
            forecast(gauge, theme).into(),
            refill(gauge, theme).into(),
        ])
    }

    fn figures(&self, amount: String, of: &str) -> Line {
        join![
            Ink::PLAIN.bold().paint(amount),
            self.ui.theme.muted.paint(format!("{of:0$}", self.limit_width))
        ]
    }

    pub fn bursts(&self, name: Line, scope: &Scope) -> Line {
        let theme = &self.ui.theme;
        let (picture, peak) = self.seconds(scope, |flow| flow.requests);
        let cells = [
            name,
            theme.muted.paint(format!(" {BURST}")).into(),
            picture,
            self.figures(compact(peak), " /s"),
        ];
        self.grid.row_with(cells, theme.muted.paint("in the busiest second").into())
    }

    /// A column for each second up to now, and the most that any of them holds.
    fn seconds(&self, scope: &Scope, amount: fn(&Flow) -> u64) -> (Line, u64) {
        const HEIGHTS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
        let (theme, now) = (&self.ui.theme, self.ui.snapshot.now);
        let count = (self.bar_width() as u64).min(Activity::CHARTED.ceil_secs());
        let second = |back| {
            now.0
                .checked_sub(Micros::secs(back).0)
                .map(|at| scope.activity.during(Micros::SECOND, Micros(at)))
        };
        let flows: Vec<Flow> =
            (0..count).rev().map(|back| second(back).unwrap_or_default()).collect();
        let peak = flows.iter().map(amount).max().unwrap_or(0);
        let column = |flow: &Flow| {
            // One request a second is no burst, even where it is the peak.
            let height =
                (amount(flow) as f64 / peak.max(4) as f64 * HEIGHTS.len() as f64).ceil() as usize;
            let ink = if flow.refusals > 0 { theme.warning } else { theme.used };
            height.checked_sub(1).map_or((theme.border, '·'), |height| (ink, HEIGHTS[height]))
        };
        (glyphs(flows.iter().map(column)), peak)
    }

    pub fn under_bar(&self, words: Line) -> Line {
        self.grid.row_with([Line::default(), Line::default()], words)
    }
}

fn limit(gauge: &Gauge) -> String {
    let own = gauge.window.filter(|_| gauge.dimension.per_minute().is_some());
    let window =
        gauge.short_window().or(own).map(|window| format!(" in {window}")).unwrap_or_default();
    match (gauge.limit, gauge.source) {
        (Some(limit), _) => format!(" / {}{window}", gauge.dimension.show(limit)),
        (None, GaugeSource::Measured) => " /min".to_owned(),
        (None, _) => " / ?".to_owned(),
    }
}

fn ink(gauge: &Gauge, theme: &Theme) -> Ink {
    match Pressure::of(gauge) {
        Pressure::Refusing | Pressure::Full => theme.error,
        Pressure::Unknown | Pressure::Room => theme.ok,
        _ => theme.warning,
    }
}

fn bar(gauge: &Gauge, width: usize, theme: &Theme) -> Line {
    let Some((fullness, spent)) = gauge.fullness().zip(gauge.spent) else {
        return theme.border.paint("┄".repeat(width)).into();
    };
    let filled = (fullness * width as f64).ceil() as usize;
    let hollow = ((filled as f64 * gauge.unused as f64 / spent.max(1) as f64) as usize).min(filled);
    let ink = ink(gauge, theme);
    join![
        ink.paint("■".repeat(filled - hollow)),
        ink.paint("□".repeat(hollow)),
        theme.border.paint("·".repeat(width.saturating_sub(filled))),
    ]
}

fn forecast(gauge: &Gauge, theme: &Theme) -> Span<'static> {
    match (Pressure::of(gauge), gauge.remaining) {
        (Pressure::Refusing, _) => theme.error.bold().paint("✗ refusing"),
        (Pressure::Full, _) => theme.error.bold().paint("none left"),
        (Pressure::Draining(Reverse(soon)), _) => {
            theme.warning.bold().paint(format!("empty in {}", whole_seconds(soon)))
        }
        (_, Some(left)) => theme.muted.paint(format!("{} left", gauge.dimension.show(left))),
        _ if gauge.source == GaugeSource::Measured => theme.muted.paint("no limit"),
        _ => theme.muted.paint("unknown"),
    }
}

fn refill(gauge: &Gauge, theme: &Theme) -> Span<'static> {
    match gauge.reset {
        Some(reset) if reset > Micros::ZERO && gauge.spent > Some(0) => {
            theme.muted.paint(format!("refill {}", whole_seconds(reset)))
        }
        None if gauge.dimension == Dimension::Spend => theme.muted.paint("no refill"),
        _ => blank(0),
    }
}

/// What a bar's parts mean, and whatever is unusual about its limit.
pub fn legend(gauge: &Gauge, theme: &Theme) -> Line {
    let show = |amount| gauge.dimension.show(amount);
    let mut parts: Vec<Line> = Vec::new();
    let mut say = |ink: Ink, words: &str| parts.push(ink.paint(words).into());
    match (gauge.configured.filter(|set| Some(*set) > gauge.limit), gauge.short_window()) {
        (Some(set), Some(window)) => {
            say(theme.muted, &format!("{} a minute, checked every {window}", show(set)));
        }
        (Some(set), None) if gauge.source == GaugeSource::Headers => {
            say(theme.warning, &format!("under the expected {}", show(set)));
        }
        (Some(set), None) if gauge.dimension != Dimension::Ramp => {
            say(theme.warning, &format!("reduced from {}", show(set)));
        }
        _ => {}
    }
    if let Some(later) = gauge.empty_in.filter(|later| *later >= Micros::MINUTE) {
        say(theme.muted, &format!("empty in {} at this pace", whole_seconds(later)));
    }
    match gauge.source {
        GaugeSource::Limiter => {}
        GaugeSource::Headers => say(theme.muted, "from the provider's headers"),
        GaugeSource::Measured if gauge.limit.is_some() => {
            say(theme.muted, "against the expected limit, which is not enforced");
        }
        GaugeSource::Measured => say(theme.muted, "the last minute, and a column for each second"),
    }
    if let Some(spent) = gauge.spent.filter(|_| gauge.unused > 0) {
        let key = |glyph, words| join![ink(gauge, theme).paint(glyph), theme.muted.paint(words)];
        parts.insert(0, key("□", format!(" reserved, not used {}", show(gauge.unused))));
        parts.insert(0, key("■", format!(" used {}", show(spent.saturating_sub(gauge.unused)))));
    }
    paint::separated(parts, &blank(2))
}

/// The `openai` of `openai · gpt-4.1`, if every scope begins with it.
pub fn shared_account(scopes: &[Scope]) -> Option<&str> {
    let mut accounts =
        scopes.iter().map(|scope| scope.name.split_once(" · ").map(|(account, _)| account));
    let first = accounts.next()?;
    first.filter(|_| accounts.all(|account| account == first))
}
