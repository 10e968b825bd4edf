//! When a new snapshot is worth taking. Keys are answered at once, whatever this says.

use std::time::{Duration, Instant};

/// How long the screen stays lively after an event.
const LIVELY_FOR: Duration = Duration::from_secs(3);
/// Past this many events a second no row can be read, and the CPU is better left to the proxy.
const TOO_FAST_TO_READ: f64 = 1_000.0;
const WHILE_TOO_FAST: Duration = Duration::from_millis(400);
const WHILE_TICKING: Duration = Duration::from_secs(1);
/// For countdowns in minutes or hours.
const AT_REST: Duration = Duration::from_secs(30);

pub struct Pace {
    events: u64,
    last_snapshot: Instant,
    last_news: Instant,
}

impl Pace {
    /// The most often that the screen changes by itself.
    pub const ROUND: Duration = Duration::from_millis(100);

    pub fn new(now: Instant) -> Self {
        Self { events: 0, last_snapshot: now, last_news: now }
    }

    /// How long to wait before asking again. Waking costs more than the question does.
    pub fn wait(&self, now: Instant) -> Duration {
        if now - self.last_news < LIVELY_FOR { Self::ROUND } else { WHILE_TICKING / 4 }
    }

    /// `events` counts all so far. `ticking` is whether anything shown changes by the second.
    pub fn is_due(&mut self, now: Instant, events: u64, ticking: bool) -> bool {
        let (news, elapsed) = (events.abs_diff(self.events), now - self.last_snapshot);
        if news > 0 {
            self.last_news = now;
        }
        let interval = if news as f64 > TOO_FAST_TO_READ * elapsed.as_secs_f64() {
            WHILE_TOO_FAST
        } else if now - self.last_news < LIVELY_FOR {
            Self::ROUND
        } else if ticking {
            WHILE_TICKING
        } else {
            AT_REST
        };
        if elapsed >= interval {
            (self.events, self.last_snapshot) = (events, now);
        }
        elapsed >= interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snapshots_slow_down_under_heavy_traffic_and_all_but_stop_at_rest() {
        let in_a_minute = |events_a_round: u64, ticking| {
            let start = Instant::now();
            let mut pace = Pace::new(start);
            let mut due = |round: u32| {
                pace.is_due(start + Pace::ROUND * round, events_a_round * u64::from(round), ticking)
            };
            (1..=700).filter(|round| due(*round) && *round > 100).count()
        };
        let cases = [(1, true), (1_000, true), (0, true), (0, false)];
        assert_eq!(cases.map(|(events, ticking)| in_a_minute(events, ticking)), [600, 150, 60, 2]);
    }
}
