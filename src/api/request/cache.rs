//! The prefixes of a Messages prompt that Anthropic's prompt cache would write and look up.
//!
//! A prefix runs through tools, system and messages, in that order, to the end of a block.
//! See <https://platform.claude.com/docs/en/build-with-claude/prompt-caching>.

use std::collections::VecDeque;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::prompt::{DEEPEST, Part, Prompt};
use crate::api::BYTES_PER_TOKEN;
use crate::api::json::Reader;
use crate::traffic::{Fingerprint, Micros};

const PREFIX_TOKENS: usize = 1_024;
/// Block boundaries before a marked block that a lookup also tries.
const LOOKBACK: usize = 20;
/// Well above the four marks that Anthropic allows, with their lookback.
const MOST_POINTS: usize = 256;

#[derive(Debug, Clone, Copy)]
pub struct CachePoint {
    /// Of the model and the whole prompt through this block, less its `cache_control` keys.
    pub fingerprint: Fingerprint,
    /// Through this block.
    pub tokens: u64,
    /// How long the entry lives, if this block is marked; None where it is only looked up.
    pub write: Option<Micros>,
}

/// Reads the value of a `cache_control` key.
pub(super) fn lifetime(reader: &mut Reader) -> Option<Micros> {
    let mut lifetime = (reader.peek() == b'{').then_some(Micros::secs(300));
    reader.member(b"ttl", |reader| {
        if reader.word() == b"1h" {
            lifetime = Some(Micros::secs(3_600));
        }
    });
    lifetime
}

/// The parts of a prompt as they were written.
#[derive(Debug, Default)]
pub(super) struct Sections<'a> {
    tools: &'a [u8],
    system: &'a [u8],
    messages: &'a [u8],
    /// A top-level `cache_control`, which marks the last block.
    pub automatic: Option<Micros>,
}

impl<'a> Sections<'a> {
    pub fn set(&mut self, part: Part, raw: &'a [u8]) {
        match part {
            Part::Tools => self.tools = raw,
            Part::System => self.system = raw,
            Part::Messages | Part::Inputs => self.messages = raw,
        }
    }

    pub fn prefix(&self, tokens: u64, salt: u64) -> Option<Fingerprint> {
        let mut room = PREFIX_TOKENS * BYTES_PER_TOKEN;
        let chain = |hash, section: &[u8]| {
            let opening = &section[..section.len().min(room)];
            room -= opening.len();
            xxh3_64_with_seed(opening, hash)
        };
        let sections = [self.tools, self.system, self.messages].into_iter();
        (tokens >= PREFIX_TOKENS as u64).then(|| Fingerprint(sections.fold(salt, chain)))
    }

    pub fn cache_points(&self, seed: u64) -> Vec<CachePoint> {
        let mut finder = PointFinder { hash: seed, ..PointFinder::default() };
        Reader::new(self.tools).array(|reader| finder.boundary(reader, true));
        finder.prompt.round_to_tokens();
        if !matches!(self.system, b"" | b"null") {
            finder.blocks(&mut Reader::new(self.system));
            finder.prompt.end_message();
        }
        Reader::new(self.messages).array(|reader| {
            let mut role = &[][..];
            reader.object(|reader, key| match key {
                b"role" => role = reader.word(),
                b"content" => finder.blocks(reader),
                _ => {}
            });
            finder.hash = xxh3_64_with_seed(role, finder.hash);
            finder.prompt.end_message();
        });
        if let Some(last) = finder.unmarked.back_mut().filter(|_| self.automatic.is_some()) {
            last.write = self.automatic;
            finder.points.extend(finder.unmarked);
        }
        finder.points
    }
}

/// Hashes and counts a prompt block by block.
#[derive(Default)]
struct PointFinder {
    prompt: Prompt,
    hash: u64,
    points: Vec<CachePoint>,
    /// The latest boundaries since the last mark.
    unmarked: VecDeque<CachePoint>,
    /// The mark on the block being read.
    mark: Option<Micros>,
}

impl PointFinder {
    fn blocks(&mut self, reader: &mut Reader) {
        if reader.peek() == b'[' {
            reader.array(|reader| self.boundary(reader, false));
        } else {
            self.boundary(reader, false);
        }
    }

    fn boundary(&mut self, reader: &mut Reader, is_tool: bool) {
        let block = self.block(reader, is_tool, 0);
        self.hash = xxh3_64_with_seed(&block.to_le_bytes(), self.hash);
        if self.unmarked.len() > LOOKBACK {
            self.unmarked.pop_front();
        }
        let (tokens, write) = (self.prompt.tokens(), self.mark.take());
        self.unmarked.push_back(CachePoint { fingerprint: Fingerprint(self.hash), tokens, write });
        if write.is_some() && self.points.len() < MOST_POINTS {
            self.points.extend(self.unmarked.drain(..));
        }
    }

    /// A block's hash, whatever the order of its keys. A bare string equals a text block, as apps
    /// turn one into the other to mark it.
    fn block(&mut self, reader: &mut Reader, is_tool: bool, depth: u8) -> u64 {
        let member_hash = |key: &[u8], value| xxh3_64_with_seed(value, xxh3_64_with_seed(key, 0));
        let mut hash = 0_u64;
        match reader.peek() {
            b'[' if depth < DEEPEST => reader.array(|reader| {
                hash = hash.rotate_left(5).wrapping_add(self.block(reader, false, depth + 1));
            }),
            b'{' if depth < DEEPEST => reader.object(|reader, key| {
                hash = hash.wrapping_add(match key {
                    b"cache_control" => return self.mark = self.mark.max(lifetime(reader)),
                    _ if is_tool => {
                        member_hash(key, reader.raw(|reader| self.prompt.tool_member(reader, key)))
                    }
                    b"type" => return,
                    b"content" => self.block(reader, false, depth + 1).rotate_left(1),
                    _ => member_hash(key, reader.raw(|at| self.prompt.member(at, key, depth))),
                });
            }),
            _ => hash = member_hash(b"text", reader.raw(|at| self.prompt.content(at, depth))),
        }
        hash
    }
}
