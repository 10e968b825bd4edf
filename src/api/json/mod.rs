//! Reading the few values that matter out of JSON, in one pass and without allocating.
//!
//! This is not a validator. A value of an unexpected type is skipped, and broken syntax ends the
//! reading, so a caller keeps whatever it had learned by then.

mod outline;
mod string;
mod writer;

use std::ops::Range;

pub use outline::{Nesting, Outline};
pub use string::{StringEnd, string_end};
pub(super) use writer::{EMPTY_LIST, Json, NULL, Writable, merged, object};

const BOM: &[u8] = b"\xef\xbb\xbf";

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}

/// A string as it was written.
#[derive(Debug, Clone, Copy)]
pub struct Text<'a> {
    quoted: &'a [u8],
    /// Its length in UTF-8 once its escapes are undone.
    pub decoded_len: usize,
}

impl<'a> Text<'a> {
    fn raw(self) -> &'a [u8] {
        &self.quoted[1..self.quoted.len() - 1]
    }

    pub fn decode(self) -> Option<String> {
        serde_json::from_slice(self.quoted).ok()
    }
}

#[derive(Debug, Clone)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
    broken: bool,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, broken: false }
    }

    pub fn is_broken(&self) -> bool {
        self.broken
    }

    fn give_up(&mut self) {
        (self.at, self.broken) = (self.bytes.len(), true);
    }

    /// The first byte of the next value, or 0 at the end.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        while let Some(&byte) = self.bytes.get(self.at) {
            if byte > b' ' {
                return byte;
            }
            self.at += 1;
        }
        0
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }

    /// Where the next value lies. It is skipped unless `read` consumes it.
    #[inline]
    pub fn span(&mut self, read: impl FnOnce(&mut Self)) -> Range<usize> {
        self.peek();
        let start = self.at;
        read(self);
        if self.at == start {
            self.skip();
        }
        start..self.at
    }

    /// Like [`Self::span`], for the bytes themselves.
    pub fn raw(&mut self, read: impl FnOnce(&mut Self)) -> &'a [u8] {
        let span = self.span(read);
        &self.bytes[span]
    }

    /// Calls `member` with each key, if the next value is an object.
    #[inline]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &[u8])) {
        self.sequence(b'{', b'}', |reader| {
            let Some(key) = reader.text().filter(|_| reader.eat(b':')) else {
                return reader.give_up();
            };
            let unescaped = (key.decoded_len != key.raw().len()).then(|| key.decode()).flatten();
            let key = unescaped.as_ref().map_or(key.raw(), String::as_bytes);
            reader.span(|reader| member(reader, key));
        });
    }

    /// Calls `read` at the value of `key`, if the next value is an object that has it.
    pub fn member(&mut self, key: &[u8], mut read: impl FnMut(&mut Self)) {
        self.object(|reader, found| {
            if found == key {
                read(reader);
            }
        });
    }

    /// Calls `item` at each item, if the next value is an array.
    #[inline]
    pub fn array(&mut self, mut item: impl FnMut(&mut Self)) {
        self.sequence(b'[', b']', |reader| {
            reader.span(&mut item);
        });
    }

    #[inline]
    fn sequence(&mut self, open: u8, close: u8, mut entry: impl FnMut(&mut Self)) {
        if !self.eat(open) || self.eat(close) {
            return;
        }
        loop {
            entry(self);
            if !self.eat(b',') {
                break;
            }
        }
        if !self.eat(close) {
            self.give_up();
        }
    }

    #[inline]
    pub fn text(&mut self) -> Option<Text<'a>> {
        if self.peek() != b'"' {
            return None;
        }
        let rest = &self.bytes[self.at..];
        let StringEnd::Quote { at, decoded } = string_end(&rest[1..]) else {
            self.give_up();
            return None;
        };
        self.at += at + 2;
        Some(Text { quoted: &rest[..at + 2], decoded_len: decoded })
    }

    /// A string that is a name from a fixed list; empty for any other type.
    pub fn word(&mut self) -> &'a [u8] {
        self.text().map_or(&[], Text::raw)
    }

    /// A number that is not negative. Some clients write `100.0` or `"100"`.
    pub fn count(&mut self) -> Option<u64> {
        let digits = match self.peek() {
            b'"' => self.word(),
            b'0'..=b'9' => self.literal(),
            _ => return None,
        };
        let digits = str::from_utf8(digits).ok()?;
        let rounded = || digits.parse().ok().filter(|n: &f64| *n >= 0.0).map(|n| n as u64);
        digits.parse().ok().or_else(rounded)
    }

    fn literal(&mut self) -> &'a [u8] {
        let rest = &self.bytes[self.at..];
        let length = literal_len(rest);
        self.at += length;
        if length == 0 {
            self.give_up();
        }
        &rest[..length]
    }

    /// Passes over a value of any depth. Returns its length without spaces or escapes.
    pub fn skip(&mut self) -> usize {
        let (mut depth, mut length) = (0_usize, 0);
        loop {
            match self.peek() {
                b'"' => length += self.text().map_or(0, |text| text.decoded_len + 2),
                byte @ (b'{' | b'[' | b'}' | b']' | b',' | b':')
                    if depth > 0 || matches!(byte, b'{' | b'[') =>
                {
                    depth += usize::from(matches!(byte, b'{' | b'['));
                    depth -= usize::from(matches!(byte, b'}' | b']'));
                    self.at += 1;
                    length += 1;
                }
                _ => length += self.literal().len(),
            }
            if depth == 0 || self.broken {
                return length;
            }
        }
    }
}

/// The length of the number, `true`, `false` or `null` that `bytes` start with.
#[inline]
pub fn literal_len(bytes: &[u8]) -> usize {
    let inside =
        |byte: &&u8| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'+' | b'-' | b'.');
    bytes.iter().take_while(inside).count()
}
