//! The frames of a simulated stream. Deltas are written only as they are sent.

use std::collections::VecDeque;

use serde_json::Value;

use super::{Answer, Frame, SimulatedReply};
use crate::api::{BYTES_PER_TOKEN, tokens_in};

/// Stands in a frame's JSON for the string that differs from one delta to the next.
pub const GAP: &str = "\0";
const WRITTEN_GAP: &str = r#""\u0000""#;

enum Step {
    Frame(Frame),
    Deltas(Deltas),
}

struct Deltas {
    before: String,
    after: String,
    /// What follows the frame's number, which comes straight after `after`.
    after_number: Option<String>,
    text: String,
    sent: usize,
    bytes_each: usize,
}

impl Deltas {
    fn next(&mut self, number: usize) -> Option<Frame> {
        let start = self.sent;
        self.sent = self.text.ceil_char_boundary((start / self.bytes_each + 1) * self.bytes_each);
        let piece = Some(&self.text[start..self.sent]).filter(|piece| !piece.is_empty())?;
        let mut frame = [&*self.before, &Value::from(piece).to_string(), &self.after].concat();
        if let Some(rest) = &self.after_number {
            frame.extend([&number.to_string(), &**rest]);
        }
        Some(Frame { bytes: frame.into(), tokens: tokens_in(self.sent) - tokens_in(start) })
    }
}

#[derive(Default)]
pub struct Script {
    steps: VecDeque<Step>,
    frames: usize,
    /// Replaces the first bytes of the first frame.
    opening: Option<(usize, &'static str)>,
}

impl Script {
    /// How many frames there are so far.
    pub fn frames(&self) -> usize {
        self.frames
    }

    pub fn frame(&mut self, frame: String) {
        self.frame_with_tokens(frame, 0);
    }

    /// A frame that holds `tokens` of output in one piece.
    pub fn frame_with_tokens(&mut self, frame: String, tokens: u64) {
        self.frames += 1;
        self.steps.push_back(Step::Frame(Frame { bytes: frame.into(), tokens }));
    }

    /// Repeats `frame` with each piece of `answer` in its [`GAP`].
    pub fn fill(&mut self, frame: &str, answer: &Answer, tokens_each: usize) {
        self.add_deltas(frame, None, answer, tokens_each);
    }

    /// The same a token at a time, for a frame with a second gap that takes its place in the stream.
    pub fn fill_numbered(&mut self, frame: &str, answer: &Answer) {
        let (frame, rest) = frame.rsplit_once(WRITTEN_GAP).unwrap_or_default();
        self.add_deltas(frame, Some(rest.to_owned()), answer, 1);
    }

    fn add_deltas(
        &mut self,
        frame: &str,
        after_number: Option<String>,
        answer: &Answer,
        tokens_each: usize,
    ) {
        let (before, after) = frame.rsplit_once(WRITTEN_GAP).unwrap_or_default();
        let (text, bytes_each) = (answer.text.clone(), tokens_each * BYTES_PER_TOKEN);
        // A piece starts at each multiple of `bytes_each`, or at the next whole character.
        let starts = (0..text.len()).step_by(bytes_each).map(|at| text.ceil_char_boundary(at));
        self.frames += starts.filter(|&start| start < text.len()).count();
        let (before, after) = (before.to_owned(), after.to_owned());
        self.steps.push_back(Step::Deltas(Deltas {
            before,
            after,
            after_number,
            text,
            sent: 0,
            bytes_each,
        }));
    }

    /// Has the first frame start with `opening` where the others have `separator`.
    pub fn open_with(self, separator: &str, opening: &'static str) -> Self {
        Self { opening: Some((separator.len(), opening)), ..self }
    }

    pub fn play(mut self, content_type: &'static str) -> SimulatedReply {
        let frames = (0..).map_while(move |number| {
            let mut frame = self.next_frame(number)?;
            if let Some((replaced, opening)) = self.opening.take() {
                frame.bytes = [opening.as_bytes(), &frame.bytes[replaced..]].concat().into();
            }
            Some(frame)
        });
        SimulatedReply::Stream { content_type, frames: Box::new(frames) }
    }

    fn next_frame(&mut self, number: usize) -> Option<Frame> {
        loop {
            if let Step::Deltas(deltas) = self.steps.front_mut()?
                && let Some(frame) = deltas.next(number)
            {
                return Some(frame);
            }
            if let Step::Frame(frame) = self.steps.pop_front()? {
                return Some(frame);
            }
        }
    }
}
