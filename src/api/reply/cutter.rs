//! Finds the place in a stream where a fault strikes.

use std::mem;

use bytes::{Bytes, BytesMut};

use super::framing::{Framing, Splitter, StreamEvent, first_visible_byte};
use crate::api::wire::{Progress, StreamError, Wire};
use crate::traffic::Api;

/// The stream is cut before an event larger than this, rather than held in memory.
const LARGEST_EVENT: usize = 16 << 20;

/// Passes whole events of an uncompressed stream until `after` of them have borne output. It stops
/// sooner if the reply would finish, so that a fault never strikes a complete answer. With `after`
/// at 0, only the events that precede all output pass.
#[derive(Debug)]
pub struct StreamCutter {
    api: Api,
    outputs_left: u64,
    reached: bool,
    framing: Option<Framing>,
    splitter: Splitter,
    held: BytesMut,
    progress: Progress,
}

impl StreamCutter {
    pub fn new(api: Api, after: u64) -> Self {
        Self {
            api,
            outputs_left: after,
            reached: false,
            framing: None,
            splitter: Splitter::default(),
            held: BytesMut::new(),
            progress: Progress::default(),
        }
    }

    /// What to forward now. The rest is held, so stop feeding once the place is reached.
    pub fn pass(&mut self, chunk: &[u8]) -> Bytes {
        let mut scanned = self.held.len();
        self.held.extend_from_slice(chunk);
        self.framing = self.framing.or_else(|| {
            first_visible_byte(chunk)
                .map(|byte| if byte == b'[' { Framing::Array } else { Framing::Sse })
        });
        let framing = self.framing.unwrap_or(Framing::Sse);
        let mut passed = 0;
        while !self.reached
            && let Some(length) = self.splitter.event_end(framing, &self.held[scanned..])
        {
            scanned += length;
            let event = StreamEvent::read(Wire::of(self.api), framing, &self.held[passed..scanned]);
            let bears_output = event.extract.output > 0;
            self.reached = event.extract.winds_up() || (bears_output && self.outputs_left == 0);
            if self.reached {
                break;
            }
            passed = scanned;
            self.progress.note(framing, &event.extract, &event.data);
            self.outputs_left -= u64::from(bears_output);
            self.reached = bears_output && self.outputs_left == 0;
        }
        self.reached |= self.held.len() - passed > LARGEST_EVENT;
        self.held.split_to(passed).freeze()
    }

    pub fn reached(&self) -> bool {
        self.reached
    }

    /// Everything held back, for a stall that resumes or a body that ended early.
    pub fn take_rest(&mut self) -> Bytes {
        mem::take(&mut self.held).freeze()
    }

    /// The API's own in-stream error, to follow what has passed.
    pub fn error_frames(&self, error: &StreamError) -> Bytes {
        let progress = Progress { framing: self.framing, ..self.progress.clone() };
        (Wire::of(self.api).error_frames)(error, &progress).into()
    }
}
