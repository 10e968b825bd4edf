//! Draws a frame from a [`Ui`], one file to a panel.
//!
//! ```text
//! throttlelab  address → upstream  preset          recording  cost     title_bar
//! 1 Live  2 Calls  3 Findings  4 Limits  5 App             totals
//! what is wrong with the set-up                                        alerts
//! ╭ the view, and any dialog on top of it ───────────────────────╮
//! ╰──────────────────────────────────────────────────────────────╯
//! the faults that are on                                               alerts
//! the last key's result, or the gravest finding                        status
//! keys                                                                 footer
//! ```

mod alerts;
mod app;
mod attempt_table;
mod attempts;
mod calls;
mod chart;
mod detail;
mod findings;
mod footer;
mod gauge_table;
mod gauges;
mod grid;
mod headers;
mod help;
mod limits;
mod live;
mod outlook;
mod paint;
mod panel;
mod pickers;
mod refusals;
mod seek_bar;
mod shortcuts;
mod status;
mod time;
mod title_bar;
mod welcome;
mod why;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::Style;

pub use app::shown as app_line;
pub use detail::text as attempt_text;

use super::dialog::Dialog;
use super::keys::{Action, Answer, Mode};
use super::mouse::Click;
use super::theme::{Glyphs, ascii_for};
use super::ui::{Ui, View};

const LEAST_WIDTH: u16 = 60;
const LEAST_HEIGHT: u16 = 16;
/// From this height on there is room for more than the essentials.
const TALL: u16 = 30;
const DIALOG_WIDTH: u16 = 104;

pub fn screen(frame: &mut Frame, ui: &Ui) {
    let (area, buffer) = (frame.area(), frame.buffer_mut());
    ui.forget_clicks();
    buffer.set_style(area, ui.theme.text.0);
    if area.width < LEAST_WIDTH || area.height < LEAST_HEIGHT {
        let (width, height) = (area.width, area.height);
        let text = format!("Needs {LEAST_WIDTH}x{LEAST_HEIGHT}; this is {width}x{height}");
        return paint::placeholder(buffer, area, &text, &ui.theme);
    }
    let (margin, tall) = (Margin::new(1, 0), area.height >= TALL);
    let width = usize::from(area.inner(margin).width);
    let (banners, faults) = (alerts::banners(ui, width, tall), alerts::faults(ui, width, tall));
    let status = status::lines(ui, width);
    let heights = [banners.len(), faults.len(), status.len()].map(|rows| Length(rows as u16));
    let [top, above, body, below, news, bottom] = area.layout(&Layout::vertical([
        Length(2),
        heights[0],
        Fill(1),
        heights[1],
        heights[2],
        Length(footer::height(ui, tall)),
    ]));
    title_bar::draw(buffer, top.inner(margin), ui);
    for (area, lines) in [(above, banners), (below, faults), (news, status)] {
        paint::lines(buffer, area.inner(margin), lines);
    }
    match ui.view {
        View::Live => live::draw(buffer, body, ui),
        View::Calls => calls::draw(buffer, body, ui),
        View::Findings => findings::draw(buffer, body, ui),
        View::Limits => limits::draw(buffer, body, ui),
        View::App => app::draw(buffer, body, ui),
    }
    if ui.key_mode() == Mode::Typing {
        ui.clickable(area, Click::Key(Action::Answer(Answer::Cancel)));
    } else if ui.dialog.is_some() {
        ui.clickable(body, Click::Key(Action::Back));
    }
    dialog(buffer, body, ui);
    footer::draw(buffer, bottom.inner(margin), ui);
    if ui.theme.glyphs == Glyphs::Ascii {
        for cell in &mut buffer.content {
            if let Some(ascii) = cell.symbol().chars().next().and_then(ascii_for) {
                cell.set_char(ascii);
            }
        }
    }
}

fn dialog(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let Some(dialog) = ui.dialog.as_ref().filter(|open| !matches!(open, Dialog::Prompt(..))) else {
        return;
    };
    buffer.set_style(area, Style::reset().patch(ui.theme.text.0).patch(ui.theme.border.0).dim());
    let middle = area.centered_horizontally(Length(DIALOG_WIDTH));
    // A sliver of the view on each side would only be noise.
    let middle = if area.width < DIALOG_WIDTH + 8 { area } else { middle };
    match dialog {
        Dialog::Help(scroll) => help::draw(buffer, area, ui, scroll),
        Dialog::Attempt(_, scroll) => detail::draw(buffer, middle, ui, scroll),
        Dialog::Faults(palette) => pickers::faults(buffer, middle, ui, palette),
        Dialog::Presets(picker) => pickers::presets(buffer, middle, ui, picker),
        Dialog::Prompt(..) => {}
    }
}
