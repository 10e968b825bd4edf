//! Moments and lengths of time, as the screen shows them.

use crate::traffic::Micros;
use crate::tui::ui::Ui;

/// The local time of day at a moment of the run.
pub fn clock(ui: &Ui, at: Micros) -> String {
    let moment = ui.snapshot.info.started.checked_add(std::time::Duration::from(at)).ok();
    moment.map_or_else(String::new, |moment| format!("{:.0}", ui.zone.to_datetime(moment).time()))
}

/// `02:14`, or `1:02:14`.
pub fn stopwatch(length: Micros) -> String {
    let seconds = length.0 / Micros::SECOND.0;
    match seconds / 3_600 {
        0 => format!("{:02}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    }
}

/// A running time, with no digit that would only flicker or stand still between frames.
pub fn ticking(length: Micros) -> Micros {
    let tenths = Micros::millis(length.ceil_millis().next_multiple_of(100));
    if length < Micros::secs(10) { tenths } else { whole_seconds(length) }
}

/// Rounded up, for figures that would otherwise flicker.
pub fn whole_seconds(length: Micros) -> Micros {
    Micros::secs(length.ceil_secs().max(1))
}
