//! Turning lines into events on other threads, since parsing is most of the work of reading.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::header_version;
use crate::traffic::Event;

/// Beyond this many, the thread that takes the events cannot keep up.
const MOST_THREADS: usize = 4;

/// A line that is not blank.
pub struct Line {
    /// Counted from the start of its block, which is 1.
    pub number: u64,
    pub event: serde_json::Result<Event>,
    /// How many bytes of its block come after it.
    pub rest: usize,
    /// Whether a line feed ends it.
    pub whole: bool,
    pub is_header: bool,
}

/// A run of lines, parsed.
#[derive(Default)]
pub struct Block {
    pub lines: VecDeque<Line>,
    pub line_count: u64,
    pub bytes: usize,
}

impl Block {
    fn parse(bytes: &[u8]) -> Self {
        let mut block = Self { bytes: bytes.len(), ..Self::default() };
        let mut rest = bytes;
        while !rest.is_empty() {
            let end = memchr::memchr(b'\n', rest);
            let line = rest.split_off(..end.map_or(rest.len(), |end| end + 1)).unwrap_or_default();
            block.line_count += 1;
            // Checking the whole line at once is quicker than string by string.
            let text = str::from_utf8(line.trim_ascii());
            let event = match text {
                Ok("") => continue,
                Ok(text) => serde_json::from_str(text),
                Err(error) => Err(serde::de::Error::custom(error)),
            };
            let is_header = event.is_err() && text.ok().and_then(header_version).is_some();
            let (number, whole) = (block.line_count, end.is_some());
            block.lines.push_back(Line { number, event, rest: rest.len(), whole, is_header });
        }
        block
    }
}

/// Blocks come out in the order they went in. The threads end when this is dropped.
pub struct Parsers {
    threads: Vec<(Sender<Vec<u8>>, Receiver<Block>)>,
    given: usize,
    taken: usize,
    /// Given and not yet taken.
    pub bytes: usize,
}

impl Parsers {
    pub fn start() -> Self {
        let start = |_| {
            let ((give, inbox), (outbox, take)) = (channel::<Vec<u8>>(), channel());
            thread::spawn(move || {
                inbox.iter().all(|text| outbox.send(Block::parse(&text)).is_ok())
            });
            (give, take)
        };
        let count = thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS);
        Self { threads: (0..count).map(start).collect(), given: 0, taken: 0, bytes: 0 }
    }

    pub fn give(&mut self, lines: Vec<u8>) {
        self.bytes += lines.len();
        self.threads[self.given % self.threads.len()].0.send(lines).expect("the parser runs");
        self.given += 1;
    }

    pub fn take(&mut self) -> Option<Block> {
        if self.taken == self.given {
            return None;
        }
        let block =
            self.threads[self.taken % self.threads.len()].1.recv().expect("the parser runs");
        self.taken += 1;
        self.bytes -= block.bytes;
        Some(block)
    }
}
