//! Where a recording's refusals and marks lie, and when it ends.

use crate::traffic::{Command, Event, Micros};

const MOST_LANDMARKS: usize = 2_048;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Landmark {
    Refusal,
    Mark,
}

impl Landmark {
    pub(super) fn of(event: &Event) -> Option<Self> {
        match event {
            Event::End(outcome) if outcome.refusal.is_some() => Some(Self::Refusal),
            Event::Command { command: Command::Mark { .. }, .. } => Some(Self::Mark),
            _ => None,
        }
    }
}

/// The outline of the whole file, for the seek bar. A thread reads ahead to fill it in.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    pub end: Micros,
    pub complete: bool,
    /// In a long recording, only those that lie `spacing` apart.
    pub landmarks: Vec<(Micros, Landmark)>,
    spacing: Micros,
    /// How many there are of each kind.
    pub(super) counts: [u64; 2],
}

impl Outline {
    pub(super) fn add(&mut self, event: &Event) {
        self.end = event.at();
        let Some(kind) = Landmark::of(event) else { return };
        self.counts[kind as usize] += 1;
        self.keep(self.end, kind);
        while self.landmarks.len() > MOST_LANDMARKS {
            self.spacing = (self.spacing + self.spacing).max(Micros::millis(10));
            for (at, kind) in std::mem::take(&mut self.landmarks) {
                self.keep(at, kind);
            }
        }
    }

    fn keep(&mut self, at: Micros, kind: Landmark) {
        let near = self.landmarks.iter().rev().take_while(|(kept, _)| at - *kept < self.spacing);
        if near.map(|(_, kept)| kept).all(|kept| *kept != kind) {
            self.landmarks.push((at, kind));
        }
    }
}
