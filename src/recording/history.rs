//! The recent events, kept for a recording that starts late.

use std::collections::VecDeque;
use std::sync::Arc;

use super::feed::{Batch, FeedSender, Missed};

/// The latest events, up to a budget of memory.
pub struct History {
    batches: VecDeque<Arc<Batch>>,
    bytes: usize,
    most_bytes: usize,
    forgotten: Missed,
}

impl History {
    pub fn new(with_bodies: bool) -> Self {
        let most_bytes = if with_bodies { 64 << 20 } else { 8 << 20 };
        Self { batches: VecDeque::new(), bytes: 0, most_bytes, forgotten: Missed::default() }
    }

    pub fn push(&mut self, batch: Arc<Batch>) {
        self.bytes += batch.bytes;
        self.batches.push_back(batch);
        while self.bytes > self.most_bytes
            && let Some(oldest) = self.batches.pop_front()
        {
            self.bytes -= oldest.bytes;
            self.forgotten.add(&oldest.events);
        }
    }

    /// Sends all that is remembered, starting with a checkpoint.
    pub fn send_to(&self, sender: &mut FeedSender) {
        sender.send(&Batch::new(self.forgotten.summary(), Vec::new()));
        self.batches.iter().for_each(|batch| sender.send(batch));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::Feed;
    use crate::recording::feed::tests::{tally, ticks};
    use crate::traffic::{Event, Micros};

    #[test]
    fn a_history_that_overflowed_still_starts_with_the_settings() {
        let mut history = History::new(false);
        let checkpoint = Event::Checkpoint { at: Micros::ZERO, state: Arc::default() };
        history.push(Batch::new(vec![checkpoint.clone()], Vec::new()));
        (0..20).for_each(|_| history.push(ticks(1_000)));
        let (mut sender, mut feed) = Feed::open();
        history.send_to(&mut sender);
        drop(sender);
        assert_eq!(
            feed.next().unwrap().events,
            [checkpoint, Event::Gap { at: Micros::SECOND, lost: 9_001 }]
        );
        assert_eq!(tally(feed), (11_000, 0));
    }
}
