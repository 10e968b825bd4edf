//! The running sum of what a reply's documents have said.

use super::extract::{Counts, Extract};
use crate::api::tokens_in;
use crate::traffic::{Finish, Usage};

#[derive(Debug, Default)]
pub(super) struct Tally {
    /// Holds the sum of the extracts' output, finish reasons and flags.
    pub sum: Extract,
    /// How much of the output the reported count covers.
    output_counted: usize,
}

impl Tally {
    pub fn add(&mut self, extract: &Extract) {
        let sum = &mut self.sum;
        sum.output += extract.output;
        if extract.counts != Counts::default() {
            sum.counts.update(&extract.counts);
            if extract.counts.all_output() > 0 {
                self.output_counted = sum.output;
            }
        }
        sum.finished(extract.finish);
        sum.calls_tool |= extract.calls_tool;
        sum.ends |= extract.ends;
        sum.failed |= extract.failed;
    }

    /// Responses and Gemini report a plain stop after a tool call.
    pub fn finish(&self) -> Option<Finish> {
        match self.sum.finish {
            Some(Finish::Stop) if self.sum.calls_tool => Some(Finish::ToolCall),
            finish => finish,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.sum.ends || self.sum.finish.is_some()
    }

    fn output(&self) -> u64 {
        let uncounted = tokens_in(self.sum.output - self.output_counted);
        self.sum.counts.all_output().saturating_add(uncounted)
    }

    /// Anthropic reports a token or two of output before any has been sent.
    pub fn delivered(&self) -> u64 {
        if self.sum.output == 0 { 0 } else { self.output() }
    }

    /// None unless the reply has reported its input.
    pub fn reported(&self) -> Option<Usage> {
        let counts = &self.sum.counts;
        let input = counts.all_input();
        (input > 0).then(|| Usage {
            input,
            cached: counts.cached.saturating_add(counts.extra_cached).min(input),
            output: self.output(),
            estimated: self.sum.output > self.output_counted,
        })
    }

    pub fn estimated(&self, input: u64) -> Usage {
        Usage { input, cached: 0, output: self.output(), estimated: true }
    }
}
