//! The output and exit status of the app that `run` started.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::paint::{self, Line, wrap_behind};
use super::panel::{Panel, scrollbar};
use crate::traffic::text::{counted, without_escapes};
use crate::tui::AppExit;
use crate::tui::ink::Ink;
use crate::tui::ui::{Ui, View};

/// A line of output as a terminal would have left it.
pub fn shown(line: &str) -> String {
    // A progress bar redraws itself after a carriage return.
    let latest = line.trim_end().rsplit('\r').next().unwrap_or_default().replace('\t', "    ");
    without_escapes(&latest).into_owned()
}

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (theme, scroll) = (&ui.theme, ui.scroll(View::App));
    let Some(app) = &ui.app else {
        let words = match ui.playback {
            Some(_) => "A recording does not keep the app's output.",
            None => {
                "No app was started from here. To see its output here, and to start it again with one key, use: throttlelab run -- COMMAND"
            }
        };
        let inside = Panel::new(theme, "App").draw(buffer, area);
        return paint::placeholder(buffer, inside, words, theme);
    };
    let output = &ui.app_output;
    let status = match app.exit {
        None => theme.accent.paint("● running"),
        Some(AppExit::Code(0)) => theme.ok.paint("✓ exited with code 0"),
        Some(AppExit::Code(code)) => theme.error.bold().paint(format!("✗ exited with code {code}")),
        Some(AppExit::Signal) => theme.error.bold().paint("✗ ended by a signal"),
    };
    let (width, height) = (Panel::width_within(area), usize::from(area.height.saturating_sub(2)));
    // It is scrolled by lines back from the end, so only what is in sight needs wrapping.
    let wrap = |line: &String| wrap_behind("", &shown(line), Ink::PLAIN, width);
    let mut room = height;
    let fits =
        |line: &&String| room.checked_sub(wrap(line).len()).map(|left| room = left).is_some();
    let on_first_page = output.iter().take_while(fits).count().max(1);
    let back = scroll.top.get().min(output.len().saturating_sub(on_first_page));
    scroll.top.set(back);
    scroll.height.set(height);
    let end = output.len() - back;
    let lines = &output[end.saturating_sub(height)..end];
    let wrapped: Vec<Line> = lines.iter().flat_map(wrap).collect();

    let below =
        if back > 0 { format!("{} below", counted(back as u64, "line")) } else { String::new() };
    let panel =
        Panel::new(theme, &app.program).top_right(status).bottom_left(theme.muted.paint(below));
    let inside = panel.draw(buffer, area);
    if output.is_empty() {
        return paint::placeholder(buffer, inside, "No output yet.", theme);
    }
    scrollbar(buffer, inside, end - on_first_page, output.len() - on_first_page + height, theme);
    let at_start = back > 0 && end == on_first_page;
    let overflow = if at_start { 0 } else { wrapped.len().saturating_sub(height) };
    paint::lines(buffer, inside, wrapped.into_iter().skip(overflow));
}
