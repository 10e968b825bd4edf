//! The Live view's panel of gauges, with as many of each scope's as there is room for.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};

use super::gauge_table::{GaugeTable, legend, shared_account};
use super::paint::{self, Line};
use super::panel::{Panel, scrollbar};
use crate::ledger::{Gauge, GaugeSource, Scope};
use crate::traffic::Dimension;
use crate::tui::gauges::{GaugeName, Pressure};
use crate::tui::ink::Ink;
use crate::tui::mouse::Click;
use crate::tui::scroll::Scroll;
use crate::tui::ui::Ui;

/// The panel's rows; one with no gauge shows its scope's bursts. To fit `room`, scopes that are not
/// selected give up their bursts, and then all gauges but the most pressed.
pub fn rows(ui: &Ui, room: usize) -> Vec<(&Scope, Option<&Gauge>)> {
    let (scopes, (selected, _)) = (ui.scopes(), ui.selected_gauge());
    let all: usize = scopes.iter().map(|scope| scope.gauges.len()).sum();
    let short = selected.gauges.iter().any(|gauge| gauge.short_window().is_some());
    let whole = all + usize::from(short) <= room;
    let mut rows = Vec::new();
    for scope in scopes {
        let chosen = std::ptr::eq(scope, selected);
        if whole || chosen {
            rows.extend(scope.gauges.iter().map(|gauge| (scope, Some(gauge))));
        } else {
            rows.push((scope, scope.gauges.iter().max_by_key(|gauge| Pressure::of(gauge))));
        }
        let least = if whole { all } else { selected.gauges.len() + scopes.len() - 1 };
        let fits = all + scopes.len() <= room || chosen && least + usize::from(!short) < room;
        // A gauge with no limit has the same picture in place of its bar.
        let limited = scope.gauges.iter().any(|gauge| {
            gauge.dimension == Dimension::Rpm && gauge.source != GaugeSource::Measured
        });
        rows.extend((fits && limited && scope.target.is_some()).then_some((scope, None)));
    }
    rows
}

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (theme, scopes, (selected_scope, selected)) = (&ui.theme, ui.scopes(), ui.selected_gauge());
    let room = area.height.saturating_sub(2);
    let rows = rows(ui, room.into());
    let table = GaugeTable::new(ui, scopes, scopes.len() > 1, Panel::width_within(area));
    let index =
        rows.iter().position(|(_, gauge)| gauge.is_some_and(|gauge| std::ptr::eq(gauge, selected)));
    let sight = Scroll::default().in_sight(index.map(|index| index..index + 1), rows.len(), room);

    let title = match (scopes, shared_account(scopes)) {
        ([only], _) => &only.name,
        (_, Some(account)) => account,
        _ => "Limits",
    };
    let aside = match scopes.len() {
        1 => Line::default(),
        count => theme.muted.paint(format!("{count} scopes, the most pressed first")).into(),
    };
    let inside = Panel::new(theme, title)
        .top_right(aside)
        .bottom_left(legend(selected, theme))
        .draw(buffer, area);
    scrollbar(buffer, inside, sight.start, rows.len(), theme);
    let mut named = None;
    for (place, (scope, gauge)) in area.inner(Margin::new(2, 1)).rows().zip(&rows[sight]) {
        let ink = if std::ptr::eq(*scope, selected_scope) { Ink::PLAIN.bold() } else { Ink::PLAIN };
        let first = named.replace(&scope.name) != Some(&scope.name);
        let name = ink.paint(if first { short_name(scope, scopes) } else { "" }).into();
        let line = match gauge {
            Some(gauge) => {
                ui.clickable(place, Click::Gauge(GaugeName::of(scope, gauge)));
                table.row(name, scope, gauge)
            }
            None => table.bursts(name, scope),
        };
        paint::lines(buffer, place, [line]);
    }
}

fn short_name<'a>(scope: &'a Scope, scopes: &[Scope]) -> &'a str {
    let own = scope.name.split_once(" · ").filter(|_| shared_account(scopes).is_some());
    own.map_or(&scope.name, |(_, rest)| rest)
}
