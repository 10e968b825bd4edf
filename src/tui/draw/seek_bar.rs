//! Where playback stands in the recording, with its refusals and marks.

use super::paint::{Line, glyphs, join, plain};
use super::time::stopwatch;
use crate::traffic::Micros;
use crate::tui::ink::Ink;
use crate::tui::mouse::Click;
use crate::tui::playback::{Landmark, Motion, Position};
use crate::tui::ui::Ui;
use ratatui::layout::Rect;

pub fn line(ui: &Ui, position: &Position, area: Rect) -> Line {
    let (theme, outline, start) = (&ui.theme, &position.outline, position.start);
    let state = match position.motion {
        Motion::Playing => theme.ok.badge("▶ PLAY"),
        Motion::Paused => theme.warning.badge("PAUSED"),
        Motion::Seeking => theme.accent.badge("SEEK …"),
        Motion::Ended => theme.muted.badge("ENDED "),
    };
    let (played, length) = (ui.snapshot.now - start, outline.end.max(ui.snapshot.now) - start);
    let left = join![state, plain(format!(" {}× ", position.speed))];
    let unknown = if outline.complete { "" } else { "+" };
    let of_all = theme.muted.paint(format!(" / {}{unknown}", stopwatch(length)));
    let right = join![plain(format!(" {}", stopwatch(played))), of_all];

    let cells = usize::from(area.width).saturating_sub(left.width() + right.width()).max(1);
    ui.clickable(
        Rect { x: area.x + left.width() as u16, width: cells as u16, ..area },
        Click::SeekBar,
    );
    let cell_of = |at: Micros| {
        ((at.as_secs_f64() / length.as_secs_f64() * cells as f64) as usize).min(cells - 1)
    };
    let head = cell_of(played);
    let mut bar = vec![(theme.accent, '━'); head];
    bar.resize(cells, (theme.border, '─'));
    let symbols =
        [(Landmark::Refusal, (theme.warning, '✗')), (Landmark::Mark, (theme.injected, '◆'))];
    for (kind, symbol) in symbols {
        for (at, _) in outline.landmarks.iter().filter(|(_, found)| *found == kind) {
            bar[cell_of(*at - start)] = symbol;
        }
    }
    bar[head] = (Ink::PLAIN.bold(), '●');
    join![left, glyphs(bar.into_iter()), right]
}
