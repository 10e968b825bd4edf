//! Keys with a word each, named as the user has bound them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::paint::{self, Line, blank, join, separated};
use crate::tui::keys::{Action, Answer, Play, Steer};
use crate::tui::mouse::Click;
use crate::tui::playback::Motion;
use crate::tui::ui::Ui;

const GAP: u16 = 2;

/// `key word  key word`, for the edge of a panel or a line of text.
pub fn shortcuts(ui: &Ui, shortcuts: &[(Action, &str)]) -> Line {
    let shortcut = |(action, word): &(Action, &str)| {
        let key = match action {
            Action::Answer(Answer::NextTrigger) => {
                format!("{}{}", ui.key(Action::Answer(Answer::PreviousTrigger)), ui.key(*action))
            }
            _ => ui.key(*action),
        };
        join![ui.theme.accent.bold().paint(key), " ", ui.theme.muted.paint(word)]
    };
    separated(shortcuts.iter().map(shortcut), &blank(GAP.into()))
}

/// One entry of the key table in the footer, where it can be clicked.
#[derive(Clone)]
pub struct Shortcut {
    keys: Vec<(String, Action)>,
    word: &'static str,
    /// What a click on the word does.
    pub action: Action,
}

impl Shortcut {
    /// None if `action` has no key or no meaning just now.
    pub fn of(ui: &Ui, action: Action) -> Option<Self> {
        let mode = ui.key_mode();
        let entry = ui.keys.entry(mode, action)?;
        let first_key = |action| Some((ui.keys.keys(mode, action).next()?.label(), action));
        let keys: Vec<_> =
            entry.bindings.iter().filter_map(|binding| first_key(binding.action)).collect();
        let word = match (action, ui.playback.as_ref().map(|at| at.motion)) {
            (Action::Play(Play::Pause), Some(Motion::Paused)) => "play",
            (Action::Play(Play::Pause), Some(Motion::Ended)) => "replay",
            (Action::Steer(Steer::Record), _) if ui.recording.is_some() => "stop",
            (Action::Freeze, _) if ui.frozen => "unfreeze",
            (Action::Back, _) => "close",
            _ => entry.word,
        };
        (!keys.is_empty()).then_some(Self { keys, word, action })
    }

    pub fn all(ui: &Ui, actions: &[Action]) -> Vec<Self> {
        actions.iter().filter_map(|action| Self::of(ui, *action)).collect()
    }

    pub fn saying(self, word: &'static str) -> Self {
        Self { word, ..self }
    }

    fn text(&self, ui: &Ui) -> Line {
        let keys = self.keys.iter().map(|(key, _)| ui.theme.accent.bold().paint(key).into());
        join![separated(keys, &ui.theme.muted.paint("/")), " ", ui.theme.muted.paint(self.word)]
    }

    /// Draws `ends` at the right, and from the left as many of `wanted` as fit. Returns the room
    /// that `ends` leave.
    pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui, wanted: &[Self], ends: &[Self]) -> Rect {
        let taken: u16 = ends.iter().map(|shortcut| shortcut.text(ui).width() as u16 + GAP).sum();
        let room = Rect { width: area.width.saturating_sub(taken), ..area };
        let right = Rect { x: room.right() + GAP, ..area }.intersection(area);
        for (shortcuts, area) in [(wanted, room), (ends, right)] {
            let mut x = area.x;
            for shortcut in shortcuts {
                let text = shortcut.text(ui);
                let place = Rect { x, width: text.width() as u16, ..area };
                if place.right() > area.right() {
                    break;
                }
                shortcut.note_clicks(place, ui);
                paint::lines(buffer, place, [text]);
                x = place.right() + GAP;
            }
        }
        room
    }

    fn note_clicks(&self, place: Rect, ui: &Ui) {
        ui.clickable(place, Click::Key(self.action));
        let mut x = place.x;
        for (key, action) in &self.keys {
            let width = paint::plain(key).width() as u16;
            ui.clickable(Rect { x, width, ..place }, Click::Key(*action));
            x += width + 1;
        }
    }
}
