//! Clicks and the wheel. Drawing notes what lies where, so the two cannot disagree.

use std::cell::RefCell;

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::Source;
use super::gauges::GaugeName;
use super::input::Next;
use super::keys::{Action, Answer, Mode, Move};
use super::ui::{Ui, View};
use crate::traffic::AttemptId;

const LINES_A_NOTCH: usize = 3;

/// What a click on some part of the screen does.
#[derive(Debug, Clone, PartialEq)]
pub enum Click {
    /// As if its key were pressed.
    Key(Action),
    /// A row of the view's list, by its key. A second click opens it.
    Row(u64),
    /// Opens at once.
    Attempt(AttemptId),
    Gauge(GaugeName),
    /// An entry of the open picker.
    Choice(usize),
    /// One of the ways to connect an app.
    Wiring(usize),
    SeekBar,
    /// Covers what lies beneath.
    Nothing,
}

/// The latest on top.
#[derive(Default)]
pub struct Clicks(RefCell<Vec<(Rect, Click)>>);

impl Ui {
    pub fn forget_clicks(&self) {
        self.clicks.iter().for_each(|clicks| clicks.0.borrow_mut().clear());
    }

    pub fn clickable(&self, area: Rect, click: Click) {
        if let Some(clicks) = &self.clicks {
            clicks.0.borrow_mut().push((area, click));
        }
    }

    pub(super) fn handle_mouse(&mut self, event: MouseEvent, source: &mut Source) -> Next {
        let movement = match event.kind {
            MouseEventKind::ScrollUp => Move::Up,
            MouseEventKind::ScrollDown => Move::Down,
            MouseEventKind::Down(MouseButton::Left) => {
                return self.click(Position::new(event.column, event.row), source);
            }
            _ => return Next::Continue,
        };
        let (action, times) = match self.key_mode() {
            Mode::Typing => (Action::Answer(Answer::Move(movement)), 1),
            _ if self.dialog.is_none() && matches!(self.view, View::Findings | View::Limits) => {
                (Action::Move(movement), 1)
            }
            _ => (Action::Move(movement), LINES_A_NOTCH),
        };
        for _ in 0..times {
            self.act(action, source);
        }
        Next::Continue
    }

    fn click(&mut self, at: Position, source: &mut Source) -> Next {
        let hit = self.clicks.as_ref().and_then(|clicks| {
            clicks.0.borrow().iter().rfind(|(area, _)| area.contains(at)).cloned()
        });
        let Some((area, click)) = hit else { return Next::Continue };
        match (click, &mut *source) {
            (Click::Key(action), _) => return self.act(action, source),
            (Click::Row(key), _) => {
                if self.scroll_mut(self.view).selected.replace(key) == Some(key) {
                    return self.act(Action::Open, source);
                }
            }
            (Click::Attempt(id), _) => self.open_attempt(id),
            (Click::Gauge(name), _) => {
                let again = self.gauges.selected.replace(name) == self.gauges.selected;
                if again && self.mode == Mode::Running {
                    return self.act(super::keys::Steer::TypeLimit.into(), source);
                }
            }
            (Click::Choice(index), _) => {
                let picker = self.dialog.as_mut().and_then(|dialog| dialog.picker());
                if picker.is_some_and(|picker| std::mem::replace(&mut picker.index, index) == index)
                {
                    return self.act(Action::Answer(Answer::Accept), source);
                }
            }
            (Click::Wiring(index), _) => return self.copy_wiring(index),
            (Click::SeekBar, Source::Recording(player)) => {
                let share = f64::from(at.x - area.x) / f64::from(area.width.max(2) - 1);
                self.tell(player.seek_to_share(share));
                self.stale = true;
            }
            (Click::SeekBar | Click::Nothing, _) => {}
        }
        Next::Continue
    }
}
