//! Plays a recording through the ledger, in bounded memory.

mod outline;
mod playhead;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

pub use outline::{Landmark, Outline};

use super::instance::Feedback;
use super::keys::Play;
use crate::ledger::Snapshot;
use crate::recording::Reader;
use crate::traffic::Micros;
use playhead::{Goal, Playhead};

const SPEEDS: [f64; 9] = [0.25, 0.5, 1.0, 2.0, 4.0, 10.0, 30.0, 100.0, 600.0];
const REAL_TIME: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Playing,
    Paused,
    Seeking,
    Ended,
}

/// Where playback stands.
#[derive(Debug, Clone)]
pub struct Position {
    pub file: String,
    pub motion: Motion,
    pub speed: f64,
    pub start: Micros,
    pub outline: Outline,
    /// Why the file could not be read to its end.
    pub trouble: Option<String>,
}

pub struct Player {
    path: PathBuf,
    playhead: Playhead,
    start: Micros,
    outline: Arc<Mutex<Outline>>,
    outlined: bool,
    goal: Option<Goal>,
    playing: bool,
    speed: usize,
}

impl Player {
    /// Starts playing at the first attempt.
    pub fn open(path: &Path) -> Result<Self, String> {
        // Seeking reads it again, which a pipe does not allow.
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(format!("{} is a pipe or device; save it to a file first", path.display()));
        }
        let playhead = Playhead::open(path)?;
        let outline = Arc::<Mutex<Outline>>::default();
        let (reader, shared) = (Reader::open(path).map_err(|e| e.to_string())?, outline.clone());
        thread::spawn(move || {
            for event in reader.map_while(Result::ok) {
                shared.lock().add(&event);
            }
            shared.lock().complete = true;
        });
        let (path, start, goal) = (path.to_owned(), playhead.fold.now, Some(Goal::FirstAttempt));
        Ok(Self {
            path,
            playhead,
            start,
            outline,
            outlined: false,
            goal,
            playing: true,
            speed: REAL_TIME,
        })
    }

    /// Moves on by `elapsed` of real time, or towards where a key asked to go. Returns whether there
    /// is anything new to show.
    pub(super) fn advance(&mut self, elapsed: Duration) -> bool {
        let moving = matches!(self.motion(), Motion::Seeking | Motion::Playing);
        if let Some(goal) = self.goal {
            self.goal = Some(goal).filter(|_| !self.playhead.advance_to(goal));
        } else if self.playing {
            let step = elapsed.mul_f64(SPEEDS[self.speed]).into();
            self.playhead.advance_to(Goal::Time(self.playhead.fold.now + step));
        }
        let was_outlined = std::mem::replace(&mut self.outlined, self.outline.lock().complete);
        moving || !was_outlined
    }

    /// From 0 for the start to 1 for the end.
    pub(super) fn seek_to_share(&mut self, share: f64) -> Feedback {
        let length = self.outline.lock().end - self.start;
        self.seek(self.start + Micros::from_secs_f64(length.as_secs_f64() * share))?;
        Ok(String::new())
    }

    pub(super) fn apply(&mut self, play: Play) -> Feedback {
        match play {
            Play::Pause if self.motion() == Motion::Ended => {
                self.playing = true;
                self.seek(self.start)?;
            }
            Play::Pause if self.goal.is_some() => (self.goal, self.playing) = (None, false),
            Play::Pause => self.playing = !self.playing,
            Play::Faster => self.speed = (self.speed + 1).min(SPEEDS.len() - 1),
            Play::Slower => self.speed = self.speed.saturating_sub(1),
            Play::Skip { seconds } => {
                let from = if let Some(Goal::Time(time)) = self.goal {
                    time
                } else {
                    self.playhead.fold.now
                };
                let step = Micros::secs(seconds.unsigned_abs());
                self.seek(if seconds < 0 { from - step } else { from + step })?;
            }
            Play::Start => self.seek(self.start)?,
            Play::End => self.seek(Micros(u64::MAX))?,
            Play::NextRefusal => self.jump(Landmark::Refusal, "refusal")?,
            Play::NextMark => self.jump(Landmark::Mark, "mark")?,
        }
        Ok(String::new())
    }

    fn seek(&mut self, time: Micros) -> Result<(), String> {
        self.playhead.jump_near(time)?;
        self.goal = Some(Goal::Time(time));
        Ok(())
    }

    fn jump(&mut self, kind: Landmark, noun: &str) -> Result<(), String> {
        let outline = self.outline.lock();
        if outline.complete
            && outline.counts[kind as usize] <= self.playhead.fold.passed[kind as usize]
        {
            return Err(format!("there is no later {noun}"));
        }
        (self.goal, self.playing) = (Some(Goal::Next(kind)), false);
        Ok(())
    }

    pub(super) fn motion(&self) -> Motion {
        match (self.goal, self.playhead.has_ended()) {
            (Some(_), _) => Motion::Seeking,
            (None, true) => Motion::Ended,
            _ if self.playing => Motion::Playing,
            _ => Motion::Paused,
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        self.playhead.fold.ledger.snapshot(self.playhead.fold.now)
    }

    pub(super) fn position(&self) -> Position {
        Position {
            file: self.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            motion: self.motion(),
            speed: SPEEDS[self.speed],
            start: self.start,
            outline: self.outline.lock().clone(),
            trouble: self.playhead.trouble.clone(),
        }
    }
}
