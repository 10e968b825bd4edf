//! Metering a run of deltas without parsing them.
//!
//! A delta differs from the one before only in its text and a counter or some padding. So one that
//! has been parsed serves as a template: an event that equals it outside those gaps has the same
//! structure, and means the same. Any other event is parsed.

use std::ops::Range;

use memchr::memmem;

use super::framing::StreamEvent;
use crate::api::json::{Reader, StringEnd, literal_len, string_end};

const LARGEST_SAMPLE: usize = 2 << 10;
/// The deltas of several choices interleave, each with a template of its own.
const MOST_TEMPLATES: usize = 4;

#[derive(Debug, Clone, Copy)]
enum Gap {
    /// The inside of the output string.
    Output,
    /// The inside of a string that means nothing to us.
    Text,
    Number,
    /// Anthropic pads each event before its last brace.
    Spaces,
}

#[derive(Debug, Default)]
pub(super) struct Templates {
    /// The one that last fitted or was learned comes first.
    known: Vec<Template>,
    /// Deltas that had to be parsed since one last fitted.
    misses: u32,
}

impl Templates {
    /// The length and the output bytes of the event that `bytes` start with, if it fits a template.
    #[inline]
    pub fn fit(&mut self, bytes: &[u8]) -> Option<(usize, usize)> {
        let mut known = self.known.iter().enumerate();
        let (index, fit) =
            known.find_map(|(index, template)| Some((index, template.fit(bytes)?)))?;
        if index > 0 {
            self.known[..=index].rotate_right(1);
        }
        self.misses = 0;
        Some(fit)
    }

    /// Takes `raw` as a template, if all it adds to a reply is one piece of output.
    pub fn learn(&mut self, raw: &[u8], event: &StreamEvent) {
        let extract = &event.extract;
        let (Some(data), Some(text)) = (&event.data_at, &extract.sole_text) else { return };
        if extract.winds_up() || extract.counts.all_output() > 0 || raw.len() > LARGEST_SAMPLE {
            return;
        }
        // A stream whose deltas never fit a template should not pay for learning each one.
        self.misses = self.misses.wrapping_add(1);
        let earlier = self.known.first().map(|template| &template.sample[..]);
        if self.misses.is_power_of_two()
            && let Some(mut gaps) = gaps(&event.data, text, earlier)
        {
            for (span, _) in &mut gaps {
                *span = data.start + span.start..data.start + span.end;
            }
            self.known.truncate(MOST_TEMPLATES - 1);
            self.known.reserve_exact(1);
            self.known.insert(0, Template { sample: raw.to_vec(), gaps });
        }
    }
}

#[derive(Debug)]
struct Template {
    sample: Vec<u8>,
    gaps: Vec<(Range<usize>, Gap)>,
}

impl Template {
    #[inline]
    fn fit(&self, bytes: &[u8]) -> Option<(usize, usize)> {
        let (mut rest, mut from, mut output) = (bytes, 0, 0);
        for (span, gap) in &self.gaps {
            rest = rest.strip_prefix(&self.sample[from..span.start])?;
            from = span.end;
            let length = match gap {
                Gap::Output | Gap::Text => {
                    let StringEnd::Quote { at, decoded } = string_end(rest) else { return None };
                    output += if matches!(gap, Gap::Output) { decoded } else { 0 };
                    at
                }
                Gap::Number => literal_len(rest),
                Gap::Spaces => rest.iter().take_while(|&&byte| byte == b' ').count(),
            };
            rest = &rest[length..];
        }
        rest = rest.strip_prefix(&self.sample[from..])?;
        Some((bytes.len() - rest.len(), output))
    }
}

/// The gaps in an event's `data`, in order: its output `text`, its padding, and the top-level
/// strings and numbers that an `earlier` delta did not have.
fn gaps(
    data: &[u8],
    text: &Range<usize>,
    earlier: Option<&[u8]>,
) -> Option<Vec<(Range<usize>, Gap)>> {
    let inside = |span: &Range<usize>| span.start + 1..span.end - 1;
    let mut gaps = Vec::new();
    let mut reader = Reader::new(data);
    let mut last_value_end = 0;
    let object = reader.span(|reader| {
        reader.object(|reader, key| {
            let first = reader.peek();
            let value = reader.span(|_| {});
            last_value_end = value.end;
            let meaningful = value == *text
                || matches!(key, b"type" | b"object" | b"error" | b"status" | b"stop_reason");
            // With the end of its key and the byte after it, so that no other value matches.
            let member = data.get(value.start.saturating_sub(key.len() + 2)..=value.end);
            let varies = |(earlier, member)| memmem::find(earlier, member).is_none();
            match first {
                _ if meaningful || !earlier.zip(member).is_some_and(varies) => {}
                b'"' => gaps.push((inside(&value), Gap::Text)),
                b'0'..=b'9' => gaps.push((value, Gap::Number)),
                _ => {}
            }
        });
    });
    if last_value_end + 1 < object.end {
        gaps.push((last_value_end..object.end - 1, Gap::Spaces));
    }
    let place = gaps.partition_point(|(span, _)| span.start < text.start);
    gaps.insert(place, (inside(text), Gap::Output));
    (!reader.is_broken()).then_some(gaps)
}
