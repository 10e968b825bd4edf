//! Before any traffic: the exact lines that point an app here. No frame, so they copy cleanly.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::paint::{self, Line, join, line_of, wrap_behind};
use super::shortcuts::shortcuts;
use crate::tui::ink::Ink;
use crate::tui::keys::{Action, Steer};
use crate::tui::mouse::Click;
use crate::tui::ui::{Ui, View};

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (theme, width) = (&ui.theme, usize::from(area.width));
    let waiting = match &ui.app {
        Some(app) if app.exit.is_some() => format!("No request came from {}", app.program),
        Some(app) => format!("Waiting for the first request from {}", app.program),
        None => "Waiting for the first request".to_owned(),
    };
    // Each with the way of wiring that a click on it copies.
    let mut blocks =
        vec![(None, vec![join![theme.accent.paint("● "), Ink::PLAIN.bold().paint(waiting)]])];
    if ui.app.is_some() {
        let keys =
            [(Action::Show(View::App), "its output"), (Steer::RestartApp.into(), "start it again")];
        blocks.push((None, vec![shortcuts(ui, &keys)]));
    } else {
        for (index, way) in ui.wiring.iter().enumerate() {
            let mut block = wrap_behind("", &way.title, theme.muted, width);
            block.extend(way.lines.iter().flat_map(|line| shell_line(line, theme.used, width)));
            blocks.push((Some(index), block));
        }
        let keys = [
            (Action::Copy, "copy the first (or click any)"),
            (Action::Mouse, "select text with the mouse"),
        ];
        blocks.push((None, vec![shortcuts(ui, &keys)]));
    }

    let rows: usize = blocks.iter().map(|(_, block)| block.len()).sum();
    let gap = usize::from(rows + blocks.len() - 1 <= area.height.into());
    let widths = blocks.iter().flat_map(|(_, block)| block).map(Line::width);
    let left = width.saturating_sub(widths.max().unwrap_or(0)) as u16 / 2;
    let top = area.height.saturating_sub((rows + gap * (blocks.len() - 1)) as u16) * 2 / 5;
    let area = Rect { x: area.x + left, y: area.y + top, ..area }.intersection(area);
    let mut lines = Vec::new();
    for (way, block) in blocks {
        for (index, way) in (lines.len()..lines.len() + block.len()).zip(way.iter().cycle()) {
            ui.clickable(line_of(area, index), Click::Wiring(*way));
        }
        lines.extend(block.into_iter().chain(vec![Line::default(); gap]));
    }
    paint::lines(buffer, area, lines);
}

/// A line too long for the screen goes on after a backslash, so that it still works when copied.
fn shell_line(line: &str, ink: Ink, width: usize) -> Vec<Line> {
    let indented = format!("  {line}");
    let word = textwrap::core::Word::from(&indented);
    let pieces: Vec<_> = word.break_apart(width - 1).collect();
    let end = |index| if index + 1 < pieces.len() { "\\" } else { "" };
    let piece = |(index, piece): (usize, &textwrap::core::Word)| {
        ink.paint(format!("{}{}", piece.word, end(index))).into()
    };
    pieces.iter().enumerate().map(piece).collect()
}
