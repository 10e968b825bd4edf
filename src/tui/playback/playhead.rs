//! Reading a recording into the ledger. It remembers the last stretch, so that a step back reads
//! nothing, and a few waypoints, so that a longer jump reads only from the nearest.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Landmark;
use crate::ledger::Ledger;
use crate::ledger::audit::AuditOptions;
use crate::recording::{Bookmark, Reader};
use crate::traffic::{Event, Micros};

/// Reading stops after this long, so that keys are answered during a long seek.
const SLICE: Duration = Duration::from_millis(80);
/// Two stretches are kept, each of this many bytes of the file.
const STRETCH: u64 = if cfg!(test) { 2 << 10 } else { 8 << 20 };
/// Each holds a ledger. At this many, every other one is dropped.
const MOST_WAYPOINTS: usize = if cfg!(test) { 4 } else { 16 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    FirstAttempt,
    Time(Micros),
    Next(Landmark),
}

#[derive(Clone)]
pub struct Fold {
    pub ledger: Ledger,
    pub now: Micros,
    /// How many landmarks of each kind lie behind.
    pub passed: [u64; 2],
}

/// An event, and how far into the file it ends.
type Placed = (Event, Bookmark);

struct Stretch {
    from: Fold,
    events: Vec<Placed>,
}

pub struct Playhead {
    pub fold: Fold,
    /// Why the file could not be read to its end.
    pub trouble: Option<String>,
    path: PathBuf,
    reader: Reader,
    /// In order, and at least `spacing` bytes apart.
    waypoints: Vec<(Fold, Bookmark)>,
    spacing: u64,
    /// Empty only at the end.
    ahead: VecDeque<Placed>,
    current: Stretch,
    previous: Option<Stretch>,
}

impl Stretch {
    fn from(fold: &Fold) -> Self {
        Self { from: fold.clone(), events: Vec::new() }
    }
}

impl Playhead {
    pub fn open(path: &Path) -> Result<Self, String> {
        let reader = Reader::open(path).map_err(|error| error.0)?;
        let ledger = Ledger::new(reader.info().clone(), AuditOptions::default());
        let fold = Fold { ledger, now: Micros::ZERO, passed: [0; 2] };
        let (ahead, current) = (VecDeque::new(), Stretch::from(&fold));
        let (path, waypoints, spacing) = (path.to_owned(), Vec::new(), STRETCH);
        let mut playhead = Self {
            fold,
            trouble: None,
            path,
            reader,
            waypoints,
            spacing,
            ahead,
            current,
            previous: None,
        };
        playhead.read();
        playhead.fold.now = playhead.ahead.front().map_or(Micros::ZERO, |(event, _)| event.at());
        playhead.current.from.now = playhead.fold.now;
        Ok(playhead)
    }

    pub fn has_ended(&self) -> bool {
        self.ahead.is_empty()
    }

    fn read(&mut self) {
        if self.ahead.is_empty() && self.trouble.is_none() {
            match self.reader.next() {
                Some(Ok(event)) => self.ahead.push_back((event, self.reader.bookmark())),
                Some(Err(error)) => self.trouble = Some(error.0),
                None => {}
            }
        }
    }

    /// Applies events for one slice of time. Returns whether `goal` or the end was reached.
    pub fn advance_to(&mut self, goal: Goal) -> bool {
        let deadline = Instant::now() + SLICE;
        let due = |(event, _): &mut Placed| !matches!(goal, Goal::Time(time) if event.at() > time);
        while let Some((event, end)) = self.ahead.pop_front_if(due) {
            let began = goal == Goal::FirstAttempt && matches!(event, Event::Begin(_));
            let reached = began || Landmark::of(&event).map(Goal::Next) == Some(goal);
            self.apply(event, end);
            self.read();
            if reached || Instant::now() > deadline {
                return reached;
            }
        }
        if let (Goal::Time(time), false) = (goal, self.has_ended()) {
            self.fold.now = self.fold.now.max(time);
        }
        true
    }

    fn apply(&mut self, event: Event, end: Bookmark) {
        if self
            .current
            .events
            .first()
            .is_some_and(|(_, first)| end.position - first.position > STRETCH)
        {
            self.add_waypoint();
            self.previous = Some(std::mem::replace(&mut self.current, Stretch::from(&self.fold)));
        }
        self.fold.ledger.apply(&event);
        self.fold.now = self.fold.now.max(event.at());
        if let Some(kind) = Landmark::of(&event) {
            self.fold.passed[kind as usize] += 1;
        }
        self.current.events.push((event, end));
    }

    fn add_waypoint(&mut self) {
        let Some(&(_, here)) = self.current.events.last() else { return };
        if here.position
            >= self.waypoints.last().map_or(0, |(_, last)| last.position) + self.spacing
        {
            self.waypoints.push((self.fold.clone(), here));
        }
        if self.waypoints.len() == MOST_WAYPOINTS {
            self.waypoints = self.waypoints.drain(..).skip(1).step_by(2).collect();
            self.spacing *= 2;
        }
    }

    /// Goes to the latest known point that is not after `time`.
    pub fn jump_near(&mut self, time: Micros) -> Result<(), String> {
        let on_the_way = time >= self.fold.now || self.rewind(time);
        let nearest = self.waypoints.iter().rfind(|(fold, _)| fold.now <= time);
        let nearer = nearest.filter(|(fold, _)| !on_the_way || fold.now > self.fold.now);
        match nearer
            .and_then(|(fold, bookmark)| Some((fold, Reader::resume(&self.path, *bookmark)?)))
        {
            Some((fold, reader)) => {
                (self.fold, self.current, self.reader) =
                    (fold.clone(), Stretch::from(fold), reader);
                (self.previous, self.trouble, self.ahead) = (None, None, VecDeque::new());
                self.read();
            }
            None if on_the_way => {}
            None => {
                let fresh = Self::open(&self.path)?;
                *self = Self {
                    waypoints: std::mem::take(&mut self.waypoints),
                    spacing: self.spacing,
                    ..fresh
                };
            }
        }
        Ok(())
    }

    /// Goes back to `time` or before, if that is remembered.
    fn rewind(&mut self, time: Micros) -> bool {
        loop {
            for placed in self.current.events.drain(..).rev() {
                self.ahead.push_front(placed);
            }
            self.fold = self.current.from.clone();
            match self.previous.take_if(|_| self.fold.now > time) {
                Some(previous) => self.current = previous,
                None => return self.fold.now <= time,
            }
        }
    }
}
