//! Estimating a prompt's tokens the way OpenAI's limiter is seen to: one for the conversation,
//! and for each message one more than a quarter of its text's bytes.

use crate::api::json::Reader;
use crate::api::tokens_in;

/// What OpenAI's limiter is seen to charge for an image. It stands in for audio and files too.
const MEDIA_TOKENS: u64 = 765;
/// Content nested deeper than any API allows is skipped.
pub(super) const DEEPEST: u8 = 12;

/// The ways in which a request holds prompt.
#[derive(Debug, Clone, Copy)]
pub enum Part {
    /// Definitions, which reach the model as JSON.
    Tools,
    /// One text, or a list of blocks.
    System,
    /// A list of messages, or one alone.
    Messages,
    /// Texts or lists of token ids, with no conversation around them.
    Inputs,
}

#[derive(Debug, Default)]
pub(super) struct Prompt {
    tokens: u64,
    /// Text of the current message, not yet rounded to tokens.
    bytes: usize,
    in_conversation: bool,
    pub cache_marked: bool,
}

impl Prompt {
    pub fn tokens(&self) -> u64 {
        self.tokens + tokens_in(self.bytes) + u64::from(self.in_conversation)
    }

    pub fn read(&mut self, part: Part, reader: &mut Reader) {
        match (part, reader.peek()) {
            (_, b'n') => {}
            (Part::Tools, _) => {
                reader.array(|reader| {
                    reader.object(|reader, key| self.tool_member(reader, key));
                });
                self.round_to_tokens();
            }
            (Part::Messages, b'[') => reader.array(|reader| self.message(reader)),
            (Part::System | Part::Messages, _) => self.message(reader),
            (Part::Inputs, _) => self.inputs(reader, 0),
        }
    }

    fn message(&mut self, reader: &mut Reader) {
        self.content(reader, 0);
        self.end_message();
    }

    pub fn end_message(&mut self) {
        self.round_to_tokens();
        self.tokens += 1;
        self.in_conversation = true;
    }

    pub fn round_to_tokens(&mut self) {
        self.tokens += tokens_in(std::mem::take(&mut self.bytes));
    }

    fn inputs(&mut self, reader: &mut Reader, depth: u8) {
        match reader.peek() {
            b'0'..=b'9' => self.tokens += 1,
            b'[' if depth < 2 => reader.array(|reader| self.inputs(reader, depth + 1)),
            _ => {
                self.content(reader, depth);
                self.round_to_tokens();
            }
        }
    }

    pub fn tool_member(&mut self, reader: &mut Reader, key: &[u8]) {
        if key == b"cache_control" {
            self.cache_marked = true;
        } else {
            self.bytes += key.len() + r#""":,"#.len() + reader.skip();
        }
    }

    pub fn content(&mut self, reader: &mut Reader, depth: u8) {
        match reader.peek() {
            b'"' => self.bytes += reader.text().map_or(0, |text| text.decoded_len),
            b'[' if depth < DEEPEST => reader.array(|reader| self.content(reader, depth + 1)),
            b'{' if depth < DEEPEST => reader.object(|reader, key| self.member(reader, key, depth)),
            _ => {}
        }
    }

    /// The APIs' names for these never clash, and gateways mix them, so one list serves all.
    /// What is not listed (roles, ids, signatures, encrypted reasoning) is not text.
    pub fn member(&mut self, reader: &mut Reader, key: &[u8], depth: u8) {
        match key {
            b"input" | b"args" | b"arguments" | b"response" if reader.peek() == b'{' => {
                self.bytes += reader.skip();
            }
            b"content"
            | b"text"
            | b"parts"
            | b"input"
            | b"output"
            | b"arguments"
            | b"thinking"
            | b"summary"
            | b"refusal"
            | b"reasoning_content"
            | b"tool_calls"
            | b"function"
            | b"custom"
            | b"function_call"
            | b"functionCall"
            | b"function_response"
            | b"functionResponse"
            | b"code"
            | b"executableCode"
            | b"codeExecutionResult"
            | b"stdout"
            | b"stderr" => self.content(reader, depth + 1),
            b"image_url" | b"input_audio" | b"video_url" | b"file" | b"file_id" | b"file_url"
            | b"file_data" | b"fileData" | b"inline_data" | b"inlineData" | b"result"
                if reader.peek() != b'n' =>
            {
                self.tokens += MEDIA_TOKENS;
            }
            b"source" if reader.peek() == b'{' => self.source(reader, depth),
            b"cache_control" => self.cache_marked = true,
            _ => {}
        }
    }

    /// An Anthropic image or document, whose `data` is text only if its type says so.
    fn source(&mut self, reader: &mut Reader, depth: u8) {
        let (mut kind, mut data) = (&[][..], 0);
        reader.object(|reader, key| match key {
            b"type" => kind = reader.word(),
            b"data" => data = reader.text().map_or(0, |text| text.decoded_len),
            b"content" => self.content(reader, depth + 1),
            _ => {}
        });
        match kind {
            b"text" | b"content" => self.bytes += data,
            _ => self.tokens += MEDIA_TOKENS,
        }
    }
}
