//! One line that says which limit is about to trip, and why.

use std::cmp::Reverse;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};

use super::paint::{self, Line, join, plain, widest};
use super::shortcuts::shortcuts;
use super::time::whole_seconds;
use crate::ledger::{Gauge, GaugeSource, Scope};
use crate::traffic::{Cause, Dimension, Micros, Origin};
use crate::tui::gauges::Pressure;
use crate::tui::ink::Ink;
use crate::tui::keys::Steer;
use crate::tui::ui::Ui;

/// From this percentage on, unused reservations are the reason that a budget is short.
const MUCH_UNUSED: u64 = 40;

/// Returns the room below it.
pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) -> Rect {
    if ui.gauges.with_traffic().is_empty() {
        return area;
    }
    let room = area.inner(Margin::new(1, 0));
    paint::lines(buffer, room, [line(ui, room.width.into())]);
    paint::below_first_line(area)
}

fn line(ui: &Ui, width: usize) -> Line {
    let (theme, scopes) = (&ui.theme, ui.gauges.with_traffic());
    let gauges =
        scopes.iter().flat_map(|scope| scope.gauges.iter().map(move |gauge| (scope, gauge)));
    let nearness = |(_, gauge): &(&Scope, &Gauge)| {
        (Pressure::of(gauge), (gauge.fullness().unwrap_or(0.0) * 1e3) as u32)
    };
    let (scope, gauge) = gauges.rev().max_by_key(nearness).expect("every scope has a gauge");
    let pressure = Pressure::of(gauge);
    let refused =
        scopes.iter().filter_map(|scope| scope.refused.as_ref()).max_by_key(|outcome| outcome.at);
    if let Some(outcome) = refused.filter(|_| pressure < Pressure::Refusing)
        && let Some(refusal) = &outcome.refusal
    {
        let ink = if outcome.origin == Origin::Fault { theme.injected } else { theme.error };
        let title = if outcome.origin == Origin::Fault { "INJECTED" } else { "REFUSED" };
        if let (Cause::Unknown, Some(status)) = (refusal.cause, outcome.status) {
            return join![
                ink.badge(title),
                plain(format!(" Status {status}, with no cause that we can name"))
            ];
        }
        let cause = Ink::PLAIN.bold().paint(format!(" {}: ", refusal.cause));
        return join![ink.badge(title), cause, plain(refusal.cause.meaning())];
    }
    let badge = match pressure {
        Pressure::Refusing => theme.error.badge("REFUSING"),
        Pressure::Full => theme.error.badge("NONE LEFT"),
        Pressure::Draining(Reverse(soon)) => {
            theme.warning.badge(format!("EMPTY IN {}", whole_seconds(soon)))
        }
        Pressure::Low => theme.warning.badge("LOW"),
        Pressure::Room if gauge.fullness() < Some(0.05) => {
            return join![theme.ok.badge("OK"), " Every limit has plenty of room."];
        }
        Pressure::Room => theme.ok.badge("OK"),
        Pressure::Unknown => {
            let keys = [
                (Steer::PickPreset.into(), "pick a preset"),
                (Steer::TypeLimit.into(), "type one"),
            ];
            let keys = if ui.playback.is_some() { Line::default() } else { shortcuts(ui, &keys) };
            return join![theme.muted.badge("NO LIMIT"), " No limit is set or reported.  ", keys];
        }
    };
    let why = match pressure {
        Pressure::Room => {
            format!(" is nearest its limit, at {:.0}%", gauge.fullness().unwrap_or(0.0) * 100.0)
        }
        _ => format!(": {}", reason(scope, gauge)),
    };
    let label = gauge.dimension.label();
    let model = scope.name.rsplit(" · ").next().unwrap_or_default();
    let shared = gauge.budget.as_ref().is_some_and(|budget| !budget.ends_with(model));
    let subjects =
        [format!(" {label} of {model}"), format!(" {label}")].into_iter().skip(shared.into());
    widest(
        subjects.map(|subject| join![badge.clone(), Ink::PLAIN.bold().paint(subject), plain(&why)]),
        width,
    )
}

fn reason(scope: &Scope, gauge: &Gauge) -> String {
    let show = |amount| gauge.dimension.show(amount);
    let (spent, limit) = (gauge.spent.unwrap_or(0), gauge.limit.unwrap_or(0));
    let configured = gauge.configured.unwrap_or(limit);
    let unused = (gauge.unused as f64 * 100.0 / spent.max(1) as f64) as u64;
    let by_the_minute = gauge.window.is_some_and(|window| window <= Micros::MINUTE)
        && gauge.dimension.per_minute().is_none();
    match (gauge.short_window(), gauge.pace) {
        _ if gauge.limit.is_none() => "the provider says that its budget is spent".to_owned(),
        _ if gauge.source == GaugeSource::Measured => {
            format!("{} in the last minute, against the expected {}", show(spent), show(limit))
        }
        _ if gauge.dimension == Dimension::Ramp => {
            format!("traffic grows faster than the {} allowed", show(limit))
        }
        (Some(window), _) if scope.last_minute.charged(gauge.dimension) < Some(configured) => {
            format!(
                "a burst; of {} a minute, only {} fit in {window}",
                show(configured),
                show(limit)
            )
        }
        (None, _) if configured > limit => {
            format!("the limit is {}, not the {} that was set", show(limit), show(configured))
        }
        _ if unused >= MUCH_UNUSED => format!("{unused}% is reserved by max_tokens and never used"),
        (_, Some(pace)) if by_the_minute && pace > configured => {
            format!("the app's pace is {} a minute; the limit is {}", show(pace), show(configured))
        }
        _ if gauge.dimension == Dimension::Concurrency => {
            format!("{spent} requests are open; the limit is {limit}")
        }
        _ => match gauge.reset {
            Some(reset) => {
                format!(
                    "{} of {} spent, all back in {}",
                    show(spent),
                    show(limit),
                    whole_seconds(reset)
                )
            }
            None => format!("{} of {} spent, and it does not refill", show(spent), show(limit)),
        },
    }
}
