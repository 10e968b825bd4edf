//! From a key to what it does.

use crossterm::event::{Event, KeyEventKind};

use super::Source;
use super::dialog::{Dialog, Question};
use super::filter::Subset;
use super::keys::{Action, Key, Move, Play, Steer};
use super::mouse::Clicks;
use super::scroll::Scroll;
use super::ui::{Ui, View, finding_key};
use crate::traffic::AttemptId;

/// What the loop that owns the terminal should do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Next {
    Continue,
    Copy(String),
    /// Whether to take the mouse.
    Mouse(bool),
    Repaint,
    Suspend,
    Quit,
}

impl Ui {
    pub fn handle(&mut self, event: &Event, source: &mut Source) -> Next {
        let key = match event {
            Event::Mouse(mouse) => return self.handle_mouse(*mouse, source),
            Event::Key(key) if key.kind == KeyEventKind::Release => return Next::Continue,
            other => other.as_key_event().map(Key::from),
        };
        if key == Some(Key::INTERRUPT) {
            return Next::Quit;
        }
        match key.and_then(|key| self.keys.action(self.key_mode(), key)) {
            Some(Action::Answer(answer)) if !self.answers_to(answer) => self.type_in(event),
            Some(action) => return self.act(action, source),
            None => self.type_in(event),
        }
        Next::Continue
    }

    pub(super) fn act(&mut self, action: Action, source: &mut Source) -> Next {
        self.stale |= matches!(
            action,
            Action::Steer(_) | Action::Play(_) | Action::Answer(_) | Action::Freeze
        );
        match (action, &mut *source) {
            (Action::Steer(steer), Source::Running(instance)) => {
                let feedback = self.steer(steer, *instance);
                self.tell(feedback);
            }
            (Action::Play(Play::Skip { seconds }), _)
                if matches!(self.dialog, Some(Dialog::Attempt(..))) =>
            {
                self.step_sideways(seconds.signum() as isize);
            }
            (Action::Play(play), Source::Recording(player)) => {
                if !matches!(play, Play::Pause | Play::Faster | Play::Slower) {
                    self.scroll_mut(View::Live).selected = None;
                }
                self.tell(player.apply(play));
            }
            (Action::Steer(_), _) => self.tell(Err("a recording cannot be changed".into())),
            (Action::Play(_), _) => {
                self.tell(Err("that key is for recordings: throttlelab view FILE".into()));
            }
            (Action::Answer(answer), source) => self.answer(answer, source),
            (Action::Show(view), _) => (self.view, self.dialog) = (view, None),
            (Action::Move(movement), _) => self.move_by(movement),
            (Action::Next, _) => self.step_sideways(1),
            (Action::Previous, _) => self.step_sideways(-1),
            (Action::Open | Action::Back | Action::Help | Action::Quit, _)
                if self.dialog.is_some() =>
            {
                let from_help = matches!(self.dialog.take(), Some(Dialog::Help(_)));
                if action == Action::Help && !from_help {
                    self.dialog = Some(Dialog::Help(Scroll::default()));
                }
            }
            (Action::Open, _) if self.view == View::Limits => {
                return self.act(Steer::TypeLimit.into(), source);
            }
            (Action::Open, _) => self.open(),
            (Action::Back, _) => self.back(),
            (Action::Filter, _) => {
                self.view = if self.view == View::Calls { View::Calls } else { View::Live };
                self.dialog = Some(Dialog::prompt(Question::Filter, self.filter.text()));
            }
            (Action::Freeze, _) => self.frozen = !self.frozen,
            (Action::Copy, _) => return self.copy(),
            (Action::Mouse, _) => return self.toggle_mouse(),
            (Action::Help, _) => self.dialog = Some(Dialog::Help(Scroll::default())),
            (Action::Quit, _) => return Next::Quit,
            (Action::Suspend, _) => return Next::Suspend,
            (Action::Repaint, _) => return Next::Repaint,
        }
        Next::Continue
    }

    fn toggle_mouse(&mut self) -> Next {
        let take = self.clicks.is_none();
        self.clicks = take.then(Clicks::default);
        self.tell(Ok(if take {
            "clicks and the wheel work again"
        } else {
            "the mouse now selects text"
        }
        .into()));
        Next::Mouse(take)
    }

    fn attempt_ids(&self) -> Vec<AttemptId> {
        self.rows().iter().map(|row| row.id()).collect()
    }

    fn move_by(&mut self, movement: Move) {
        if let Some(Dialog::Help(scroll) | Dialog::Attempt(_, scroll)) = &self.dialog {
            return scroll.by(movement);
        }
        match self.view {
            View::Live => {
                let ids = self.attempt_ids();
                self.scroll_mut(View::Live).select(movement, &ids);
            }
            View::Calls => {
                let ids: Vec<u64> = self.calls().iter().map(|call| call.id).collect();
                self.scroll_mut(View::Calls).select(movement, &ids);
            }
            View::Findings => {
                let (findings, scroll) = (&self.snapshot.findings, self.scroll(View::Findings));
                let from = self.selected_finding();
                let to = scroll.step(movement, from, findings.len());
                // Past the last finding, the problems below it scroll.
                let scrolled = self.problems.top.get() > 0;
                if to == from || scrolled {
                    self.problems.by(movement);
                }
                if !scrolled || movement == Move::First {
                    self.scroll_mut(View::Findings).selected = findings.get(to).map(finding_key);
                }
            }
            // Past the last gauge, the page goes on.
            View::Limits => {
                let pages = Scroll::default();
                pages.height.set(self.scroll(View::Limits).height.get() / 2);
                if !self.select_gauge(|from, length| pages.step(movement, from, length)) {
                    self.scroll(View::Limits).by(movement);
                }
            }
            // Output is scrolled from its end, so that it keeps following.
            View::App => self.scroll(View::App).by(match movement {
                Move::Up => Move::Down,
                Move::Down => Move::Up,
                Move::PageUp => Move::PageDown,
                Move::PageDown => Move::PageUp,
                Move::First => Move::Last,
                Move::Last => Move::First,
            }),
        }
    }

    /// To another attempt where one is open, and otherwise to another limit.
    fn step_sideways(&mut self, step: isize) {
        if let Some(Dialog::Attempt(row, _)) = &self.dialog {
            let ids = self.attempt_ids();
            let index = ids.iter().position(|id| *id == row.id()).unwrap_or(0);
            if let Some(id) = ids.get(index.saturating_add_signed(step)) {
                self.open_attempt(*id);
            }
            return;
        }
        self.select_gauge(|from, length| (from + length).wrapping_add_signed(step) % length);
        if !matches!(self.view, View::Live | View::Limits) {
            let (scope, gauge) = self.selected_gauge();
            self.tell(Ok(format!("selected {} of {}", gauge.dimension.label(), scope.name)));
        }
    }

    pub(super) fn open_attempt(&mut self, id: AttemptId) {
        let Some(row) = self.row(id).cloned() else {
            return self.tell(Err("that attempt has left the screen's history".into()));
        };
        self.dialog = Some(Dialog::Attempt(row, Scroll::default()));
        self.scroll_mut(View::Live).selected = Some(id);
    }

    fn open(&mut self) {
        let selected = self.scroll(self.view).selected;
        match self.view {
            View::Live => {
                let ids = self.attempt_ids();
                match selected.filter(|id| ids.contains(id)).or(ids.last().copied()) {
                    Some(id) => self.open_attempt(id),
                    None => self.tell(Err("there is no attempt to open yet".into())),
                }
            }
            View::Calls => {
                let calls = self.calls();
                let call = calls.iter().find(|call| Some(call.id) == selected).or(calls.last());
                self.show_only(call.map(|call| {
                    (format!("call {}", call.id), call.attempts.iter().map(|one| one.id).collect())
                }));
            }
            View::Findings => {
                let finding = self.snapshot.findings.get(self.selected_finding());
                self.show_only(
                    finding
                        .map(|found| (format!("proof of {}", found.rule), found.attempts.clone())),
                );
            }
            View::Limits | View::App => self.tell(Err("there is nothing to open here".into())),
        }
    }

    fn show_only(&mut self, chosen: Option<(String, Vec<AttemptId>)>) {
        let Some((title, mut attempts)) = chosen.filter(|(_, attempts)| !attempts.is_empty())
        else {
            return self.tell(Err("there are no attempts to show".into()));
        };
        attempts.retain(|id| self.row(*id).is_some());
        attempts.sort_unstable();
        attempts.dedup();
        let Some(&first) = attempts.first() else {
            return self.tell(Err("those attempts have left the screen's history".into()));
        };
        self.filter.set("");
        self.filter.only = Some(Subset { title, attempts, from: self.view });
        self.view = View::Live;
        self.scroll_mut(View::Live).selected = Some(first);
    }

    /// Undoes one thing: a filter, a freeze, a selection, the banners, and last a change of view.
    fn back(&mut self) {
        let lists = matches!(self.view, View::Live | View::Calls);
        if lists && !self.filter.text().is_empty() {
            self.filter.set("");
        } else if let Some(subset) = self.filter.only.take_if(|_| self.view == View::Live) {
            self.scroll_mut(View::Live).selected = None;
            self.view = subset.from;
        } else if self.frozen {
            (self.frozen, self.stale) = (false, true);
        } else if lists && self.scroll(self.view).selected.is_some() {
            self.scroll_mut(self.view).selected = None;
        } else if !self.hide_banners() {
            self.view = View::Live;
        }
    }
}
