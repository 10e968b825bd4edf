//! What metering needs of one JSON document of a reply: a whole plain body, or one event of a stream.

use std::ops::Range;

use crate::api::json::Reader;
use crate::api::wire::Wire;
use crate::traffic::Finish;

#[derive(Debug, Default)]
pub struct Extract {
    /// Bytes of text, tool arguments and reasoning.
    pub output: usize,
    /// Where the output lies, if it is all in one string.
    pub sole_text: Option<Range<usize>>,
    pub counts: Counts,
    pub finish: Option<Finish>,
    pub calls_tool: bool,
    /// It is one of the frames that wind a stream up, though maybe not the last.
    pub closes: bool,
    /// It is the API's end marker.
    pub ends: bool,
    pub failed: bool,
    /// In the Responses API: the event's number, and where its response object lies.
    pub sequence: Option<u64>,
    pub response: Option<Range<usize>>,
}

impl Extract {
    pub fn read(wire: &Wire, json: &[u8]) -> Self {
        let mut extract = Self::default();
        let mut reader = Reader::new(json);
        (wire.read_reply)(&mut reader, &mut extract);
        if reader.is_broken() {
            // Half of a closing event closes nothing, and its last number may lack digits.
            return Self { output: extract.output, failed: extract.failed, ..Self::default() };
        }
        extract
    }

    /// Counts the next value as output, if it is a string.
    pub fn text(&mut self, reader: &mut Reader) {
        let mut length = 0;
        let span = reader.span(|reader| length = reader.text().map_or(0, |text| text.decoded_len));
        if length > 0 {
            self.sole_text = (self.output == 0).then_some(span);
            self.output += length;
        }
    }

    /// Counts the next value as output, whatever it is.
    pub fn value(&mut self, reader: &mut Reader) {
        self.output += reader.skip();
        self.sole_text = None;
    }

    /// Reads the value of an `error` key, which a good reply may have too, with nothing in it.
    pub fn error(&mut self, reader: &mut Reader) {
        self.failed |= matches!(reader.peek(), b'{' | b'"') && reader.skip() > "{}".len();
    }

    /// Of several choices, one that was cut short matters most.
    pub fn finished(&mut self, finish: Option<Finish>) {
        if self.finish != Some(Finish::Length) {
            self.finish = finish.or(self.finish);
        }
    }

    /// Whether nothing that follows can be more output of a healthy reply.
    pub fn winds_up(&self) -> bool {
        self.closes || self.ends || self.failed || self.finish.is_some()
    }
}

/// Reported tokens. Zero means not reported: gateways send zeros where they do not know yet.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub input: u64,
    /// Input that the API reports apart from `input`: cache reads, and cache writes or tool prompts.
    pub extra_cached: u64,
    pub extra_input: u64,
    /// The part of `input` that was cached.
    pub cached: u64,
    pub output: u64,
    /// Reasoning that the API reports apart from `output`.
    pub thoughts: u64,
    pub total: u64,
}

impl Counts {
    /// Reads an object of counts; `slot` says where each key's number goes.
    pub fn read(
        &mut self,
        reader: &mut Reader,
        slot: for<'c> fn(&'c mut Self, &[u8]) -> Option<&'c mut u64>,
    ) {
        reader.object(|reader, key| match key {
            b"prompt_tokens_details" | b"input_tokens_details" => {
                reader.member(b"cached_tokens", |reader| self.cached = reader.count().unwrap_or(0));
            }
            _ => {
                if let Some(count) = slot(self, key) {
                    *count = reader.count().unwrap_or(0);
                }
            }
        });
    }

    /// Streams repeat their counts as running totals, so later ones replace earlier ones.
    pub(super) fn update(&mut self, newer: &Self) {
        let latest = |old: u64, new: u64| if new > 0 { new } else { old };
        *self = Self {
            input: latest(self.input, newer.input),
            extra_cached: latest(self.extra_cached, newer.extra_cached),
            extra_input: latest(self.extra_input, newer.extra_input),
            cached: latest(self.cached, newer.cached),
            output: latest(self.output, newer.output),
            thoughts: latest(self.thoughts, newer.thoughts),
            total: newer.total,
        };
    }

    pub(super) fn all_input(&self) -> u64 {
        self.input.saturating_add(self.extra_cached).saturating_add(self.extra_input)
    }

    /// Some servers count reasoning only in the total.
    pub(super) fn all_output(&self) -> u64 {
        let beyond_input =
            if self.input > 0 { self.total.saturating_sub(self.all_input()) } else { 0 };
        self.output.saturating_add(self.thoughts).max(beyond_input)
    }
}
