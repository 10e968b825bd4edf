//! Events on their way to a slower reader: the recording's writer, or a subscriber.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::ledger::audit::Link;
use crate::traffic::{AttemptId, Event, Micros, State};

/// Roughly the memory of an event without a body.
const EVENT_BYTES: usize = 700;
const MOST_WAITING_BYTES: usize = 128 << 20;

/// Events in order, shared by all who read them.
#[derive(Debug, Default)]
pub struct Batch {
    pub events: Vec<Event>,
    /// For the retries that begin here.
    pub links: Vec<(AttemptId, Link)>,
    pub(super) bytes: usize,
}

impl Batch {
    pub fn new(events: Vec<Event>, links: Vec<(AttemptId, Link)>) -> Arc<Self> {
        let bytes = events.iter().map(weight).sum();
        Arc::new(Self { events, links, bytes })
    }
}

/// Roughly how many bytes of memory an event takes.
pub fn weight(event: &Event) -> usize {
    let body_bytes = match event {
        Event::Begin(arrival) => arrival.body.as_ref().map_or(0, String::len),
        Event::End(outcome) => {
            let chunks = outcome.body.iter().flat_map(|body| &body.chunks);
            chunks.map(|chunk| &chunk.text).chain(&outcome.error_body).map(String::len).sum()
        }
        other => {
            other.state().map_or(0, |state| (state.scopes.len() + state.limits.len()) * EVENT_BYTES)
        }
    };
    EVENT_BYTES + body_bytes
}

/// Events that a reader did not get.
#[derive(Debug, Default, Clone)]
pub(super) struct Missed {
    pub count: u64,
    until: Micros,
    state: Option<(Micros, Arc<State>)>,
}

impl Missed {
    pub fn add(&mut self, events: &[Event]) {
        let stands_for =
            |event: &Event| if let Event::Gap { lost, .. } = event { *lost } else { 1 };
        self.count += events.iter().map(stands_for).sum::<u64>();
        self.until = self.until.max(events.last().map(Event::at).unwrap_or_default());
        let latest =
            events.iter().rev().find_map(|event| Some((event.at(), event.state()?.clone())));
        self.state = latest.or(self.state.take());
    }

    /// What stands in for them: the last settings among them, and their number.
    pub fn summary(&self) -> Vec<Event> {
        let checkpoint = self.state.clone().map(|(at, state)| Event::Checkpoint { at, state });
        let gap = (self.count > 0).then_some(Event::Gap { at: self.until, lost: self.count });
        checkpoint.into_iter().chain(gap).collect()
    }
}

/// Never blocks. A reader that falls too far behind gets a gap in place of what it missed.
pub struct FeedSender {
    sender: UnboundedSender<Arc<Batch>>,
    waiting_bytes: Arc<AtomicUsize>,
    missed: Missed,
}

pub struct Feed {
    receiver: UnboundedReceiver<Arc<Batch>>,
    waiting_bytes: Arc<AtomicUsize>,
}

impl FeedSender {
    pub fn send(&mut self, batch: &Arc<Batch>) {
        if self.waiting_bytes.load(Relaxed) > MOST_WAITING_BYTES {
            self.missed.add(&batch.events);
        } else if !batch.events.is_empty() {
            self.send_gap();
            self.enqueue(batch.clone());
        }
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub(super) fn is_behind(&self) -> bool {
        self.missed.count > 0
    }

    fn send_gap(&mut self) {
        if self.is_behind() {
            let summary = std::mem::take(&mut self.missed).summary();
            self.enqueue(Batch::new(summary, Vec::new()));
        }
    }

    fn enqueue(&self, batch: Arc<Batch>) {
        self.waiting_bytes.fetch_add(batch.bytes, Relaxed);
        // A reader that has gone is noticed through `is_closed`.
        let _ = self.sender.send(batch);
    }
}

impl Drop for FeedSender {
    fn drop(&mut self) {
        self.send_gap();
    }
}

impl Feed {
    pub fn open() -> (FeedSender, Self) {
        let ((sender, receiver), waiting_bytes) =
            (unbounded_channel(), Arc::<AtomicUsize>::default());
        let feed = Self { receiver, waiting_bytes: waiting_bytes.clone() };
        (FeedSender { sender, waiting_bytes, missed: Missed::default() }, feed)
    }

    pub fn poll_next(&mut self, cx: &mut Context) -> Poll<Option<Arc<Batch>>> {
        self.receiver.poll_recv(cx).map(|batch| self.taken(batch))
    }

    fn taken(&self, batch: Option<Arc<Batch>>) -> Option<Arc<Batch>> {
        batch.inspect(|batch| _ = self.waiting_bytes.fetch_sub(batch.bytes, Relaxed))
    }
}

/// Blocks until the next batch, and ends when the run does.
impl Iterator for Feed {
    type Item = Arc<Batch>;

    fn next(&mut self) -> Option<Arc<Batch>> {
        let batch = self.receiver.blocking_recv();
        self.taken(batch)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn ticks(count: usize) -> Arc<Batch> {
        Batch::new(vec![Event::Tick { at: Micros::SECOND }; count], Vec::new())
    }

    /// How many events arrived, and how many were reported lost.
    pub fn tally(feed: Feed) -> (usize, u64) {
        feed.flat_map(|batch| batch.events.clone()).fold(
            (0, 0),
            |(seen, missed), event| match event {
                Event::Gap { lost, .. } => (seen, missed + lost),
                _ => (seen + 1, missed),
            },
        )
    }

    #[test]
    fn a_stalled_reader_is_told_exactly_what_it_missed() {
        let ((mut sender, feed), batch) = (Feed::open(), ticks(1_000));
        (0..300).for_each(|_| sender.send(&batch));
        drop(sender);
        let (seen, lost) = tally(feed);
        assert!(lost > 0);
        assert_eq!(seen as u64 + lost, 300_000);
    }
}
