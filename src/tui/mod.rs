//! The screen. It draws snapshots on the calling thread and steers through a [`RunningInstance`], so
//! it can never hold up traffic.

mod banner;
mod clipboard;
mod dialog;
mod draw;
mod filter;
mod gauges;
mod ink;
mod input;
mod instance;
mod keys;
mod mouse;
mod pace;
mod playback;
mod scroll;
mod steer;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod ui;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;

pub use instance::{App, AppExit, AppState, Feedback, RunningInstance, Wiring};
pub use keys::Keymap;
pub use playback::Player;
pub use theme::{Capabilities, Theme};

use crate::platform;
use input::Next;
use pace::Pace;
use playback::Motion;
use terminal::Screen;
use ui::Ui;

/// What the screen shows.
pub enum Source<'a> {
    Running(&'a dyn RunningInstance),
    Recording(Box<Player>),
}

/// How the user likes the screen.
pub struct Preferences {
    pub theme: Theme,
    pub keys: Keymap,
}

/// Takes over the terminal until the user quits or `terminated` is set.
pub fn run(
    mut source: Source,
    preferences: Preferences,
    terminated: &AtomicBool,
) -> io::Result<()> {
    let mut screen = Screen::open()?;
    let events = terminal::input()?;
    let mut ui = Ui::new(preferences, TimeZone::system(), &source);
    let (mut pace, mut last_round) = (Pace::new(Instant::now()), Instant::now());
    let mut touched = true;
    while !terminated.load(Relaxed) {
        let (now, mut wait) = (Instant::now(), Pace::ROUND);
        match &mut source {
            Source::Running(instance) => {
                ui.stale |= pace.is_due(now, instance.events(), ui.is_ticking());
                wait = pace.wait(now);
            }
            Source::Recording(player) => {
                ui.stale |= player.advance((now - last_round).min(Duration::from_secs(1)));
                if player.motion() == Motion::Seeking {
                    wait = Duration::ZERO;
                }
            }
        }
        last_round = now;
        if ui.refresh(&source, now) || touched {
            screen.draw(|frame| draw::screen(frame, &ui))?;
        }

        let first = match events.recv_timeout(wait) {
            Ok(event) => Some(event),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        };
        touched = first.is_some();
        for event in first.into_iter().chain(events.try_iter()) {
            match ui.handle(&event, &mut source) {
                Next::Continue => {}
                Next::Copy(text) => terminal::copy(&text)?,
                Next::Mouse(taken) => screen.take_mouse(taken)?,
                Next::Repaint => screen.repaint()?,
                Next::Suspend if platform::can_suspend() => screen.suspend()?,
                Next::Suspend => ui.tell(Err("there is no shell here that could resume it".into())),
                Next::Quit => return Ok(()),
            }
        }
        if screen.told_to_suspend() && platform::can_suspend() {
            screen.suspend()?;
            touched = true;
        }
    }
    Ok(())
}
