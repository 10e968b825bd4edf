use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Cell;

use super::{Scripted, drawn, story, text};
use crate::traffic::{Command, Dimension, Fault, FaultKind};
use crate::tui::Source;
use crate::tui::input::Next;
use crate::tui::ui::{Ui, View};

fn point(
    ui: &mut Ui,
    instance: &Scripted,
    kind: MouseEventKind,
    (column, row): (u16, u16),
) -> Next {
    let event = MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE };
    ui.handle(&Event::Mouse(event), &mut Source::Running(instance))
}

/// Clicks the first place where the screen shows `words`.
fn click(ui: &mut Ui, instance: &Scripted, words: &str) -> Next {
    let screen = drawn(ui, 120, 36);
    let shows = |cells: &[Cell]| cells.iter().map(Cell::symbol).collect::<String>() == words;
    let index = screen.buffer().content.windows(words.chars().count()).position(shows);
    let index = index.unwrap_or_else(|| panic!("no `{words}` in\n{screen}")) as u16;
    point(ui, instance, MouseEventKind::Down(MouseButton::Left), (index % 120, index / 120))
}

#[test]
fn a_click_selects_a_row_and_a_second_opens_it() {
    let instance = Scripted::after(&story::events());
    let mut ui = instance.press("");
    click(&mut ui, &instance, "14:02:08");
    assert_eq!((ui.scroll(View::Live).selected, ui.dialog.is_some()), (Some(8), false));
    click(&mut ui, &instance, "14:02:08");
    assert!(text(&ui).contains("Attempt 8"));
    click(&mut ui, &instance, "POST");
    assert!(ui.dialog.is_some());
    point(&mut ui, &instance, MouseEventKind::Down(MouseButton::Left), (0, 10));
    assert!(ui.dialog.is_none());
}

#[test]
fn a_calls_other_attempts_are_a_click_away() {
    let instance = Scripted::after(&story::events());
    let mut ui = instance.press("\n");
    click(&mut ui, &instance, "try 1");
    assert!(text(&ui).contains("Attempt 9"));
}

#[test]
fn tabs_gauges_and_the_footer_take_clicks() {
    let instance = Scripted::after(&story::events());
    let mut ui = instance.press("");
    click(&mut ui, &instance, "RPM");
    assert_eq!(ui.selected_gauge().1.dimension, Dimension::Rpm);
    click(&mut ui, &instance, "- limit");
    assert_eq!(instance.sent.take()[0].to_string(), "RPM set to 50");
    click(&mut ui, &instance, "Limits");
    assert_eq!(ui.view, View::Limits);
    click(&mut ui, &instance, "▸RPM");
    assert!(text(&ui).contains("now 60"));
    click(&mut ui, &instance, "cancel");
    assert_eq!(click(&mut ui, &instance, "quit"), Next::Quit);
}

#[test]
fn the_wheel_moves_through_lists_and_pickers() {
    let instance = Scripted::after(&story::events());
    let mut ui = instance.press("");
    point(&mut ui, &instance, MouseEventKind::ScrollUp, (9, 25));
    assert_eq!(ui.scroll(View::Live).selected, Some(8));

    let mut ui = instance.press("fstream-");
    point(&mut ui, &instance, MouseEventKind::ScrollDown, (9, 25));
    click(&mut ui, &instance, "stream-cut");
    assert_eq!(instance.sent.take(), [Command::Fault(Fault::next(FaultKind::StreamCut, 1).into())]);
}

#[test]
fn a_click_on_the_wiring_copies_it() {
    let instance = Scripted::after(&[]);
    let line = "export OPENAI_BASE_URL=http://127.0.0.1:8429/api.openai.com/v1";
    assert_eq!(click(&mut instance.press(""), &instance, "export"), Next::Copy(line.into()));
}
