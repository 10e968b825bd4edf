//! Where one event of a stream ends, whatever the chunking, and what it holds.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memchr2;

use super::Extract;
use crate::api::json::{Nesting, without_bom};
use crate::api::wire::Wire;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    Sse,
    /// Gemini without `alt=sse`: one JSON array, sent an item at a time.
    Array,
}

/// The first byte of a body that tells its kind: not a space or part of a byte order mark.
pub(super) fn first_visible_byte(bytes: &[u8]) -> Option<u8> {
    bytes.iter().copied().find(u8::is_ascii_graphic)
}

#[derive(Debug, Default)]
pub(super) struct Splitter {
    mid_line: bool,
    after_cr: bool,
    /// The last line ended in CRLF, so a blank line's CR is not yet the event's last byte.
    crlf: bool,
    awaiting_lf: bool,
    nesting: Nesting,
}

impl Splitter {
    /// How many of `bytes` complete the current event. None if it goes on beyond them.
    pub fn event_end(&mut self, framing: Framing, bytes: &[u8]) -> Option<usize> {
        match framing {
            Framing::Sse => self.blank_line_end(bytes).inspect(|_| *self = Self::default()),
            Framing::Array => self.item_end(bytes),
        }
    }

    fn blank_line_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            let byte = *bytes.get(at)?;
            if self.awaiting_lf {
                return Some(at + usize::from(byte == b'\n'));
            }
            let after_cr = std::mem::replace(&mut self.after_cr, byte == b'\r');
            at += 1;
            match byte {
                b'\n' if after_cr => self.crlf = true,
                b'\n' | b'\r' if self.mid_line => (self.mid_line, self.crlf) = (false, false),
                b'\r' if self.crlf => self.awaiting_lf = true,
                b'\n' | b'\r' => return Some(at),
                _ => {
                    self.mid_line = true;
                    at += memchr2(b'\n', b'\r', &bytes[at..])?;
                }
            }
        }
    }

    fn item_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < bytes.len() {
            let depth = self.nesting.depth;
            at += self.nesting.step(&bytes[at..], false);
            if (depth, self.nesting.depth) == (2, 1) {
                return Some(at);
            }
        }
        None
    }
}

/// One event of a stream, read.
pub(super) struct StreamEvent<'a> {
    pub data: Cow<'a, [u8]>,
    /// Where `data` lies in the event, if in one piece.
    pub data_at: Option<Range<usize>>,
    pub extract: Extract,
}

impl<'a> StreamEvent<'a> {
    pub fn read(wire: &Wire, framing: Framing, event: &'a [u8]) -> Self {
        let mut read = Self { data: Cow::default(), data_at: None, extract: Extract::default() };
        let named_error = match framing {
            Framing::Sse => read.take_fields(event),
            Framing::Array => {
                read.data = event[memchr::memchr(b'{', event).unwrap_or(event.len())..].into();
                false
            }
        };
        if read.data.trim_ascii() == b"[DONE]" {
            read.extract.ends = true;
        } else {
            read.extract = Extract::read(wire, &read.data);
        }
        read.extract.failed |= named_error;
        read
    }

    /// Gathers the `data` lines. True if the event is named `error`.
    fn take_fields(&mut self, event: &'a [u8]) -> bool {
        let mut named_error = false;
        let mut start = event.len() - without_bom(event).len();
        while start < event.len() {
            let end = memchr2(b'\n', b'\r', &event[start..]).map_or(event.len(), |at| start + at);
            let line = &event[start..end];
            if let Some(name) = line.strip_prefix(b"event:") {
                named_error = name.trim_ascii() == b"error";
            } else if let Some(data) = line.strip_prefix(b"data:") {
                self.data_at = self.data.is_empty().then_some(end - data.len()..end);
                if self.data.is_empty() {
                    self.data = data.into();
                } else {
                    self.data.to_mut().extend([b'\n'].iter().chain(data));
                }
            }
            start = end + 1;
        }
        named_error
    }
}
