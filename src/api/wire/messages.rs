//! Anthropic's Messages.

use serde_json::json;

use super::{EVENT_STREAM, Progress, StreamError, Wire, typed_event};
use crate::api::json::{EMPTY_LIST, Json, NULL, Reader, object};
use crate::api::reply::Extract;
use crate::api::request::{Field, Part};
use crate::api::simulator::{
    Answer, GAP, ParsedRequest, Script, Simulated, SimulatedReply, Tool, ToolChoice, Wanted,
};
use crate::traffic::{Finish, Micros};

pub const WIRE: Wire = Wire { field, read_reply, error_frames, simulate };

const TOKENS_PER_DELTA: usize = 3;

fn field(key: &[u8]) -> Field {
    match key {
        b"messages" => Field::Prompt(Part::Messages),
        b"system" => Field::Prompt(Part::System),
        b"tools" => Field::Prompt(Part::Tools),
        b"max_tokens" => Field::OutputCap,
        _ => Field::Unmetered,
    }
}

fn read_reply(reader: &mut Reader, extract: &mut Extract) {
    reader.object(|reader, key| match key {
        b"type" => match reader.word() {
            b"message_delta" => extract.closes = true,
            b"message_stop" => extract.ends = true,
            b"error" => extract.failed = true,
            _ => {}
        },
        b"message" => reader.member(b"usage", |usage| read_usage(usage, extract)),
        b"usage" => read_usage(reader, extract),
        b"content" => reader.array(|block| block.object(|at, key| read_member(at, key, extract))),
        b"delta" | b"content_block" => reader.object(|at, key| read_member(at, key, extract)),
        b"stop_reason" => read_member(reader, key, extract),
        b"error" => extract.error(reader),
        _ => {}
    });
}

fn read_member(reader: &mut Reader, key: &[u8], extract: &mut Extract) {
    match key {
        b"text" | b"thinking" | b"partial_json" => extract.text(reader),
        // A streamed call opens with an empty input, which is not output yet.
        b"input" if reader.clone().skip() > "{}".len() => extract.value(reader),
        b"stop_reason" => extract.finished(match reader.word() {
            b"" => None,
            b"end_turn" | b"stop_sequence" => Some(Finish::Stop),
            b"max_tokens" => Some(Finish::Length),
            b"tool_use" => Some(Finish::ToolCall),
            _ => Some(Finish::Other),
        }),
        _ => {}
    }
}

fn read_usage(reader: &mut Reader, extract: &mut Extract) {
    extract.counts.read(reader, |counts, key| match key {
        b"input_tokens" => Some(&mut counts.input),
        b"cache_read_input_tokens" => Some(&mut counts.extra_cached),
        b"cache_creation_input_tokens" => Some(&mut counts.extra_input),
        b"output_tokens" => Some(&mut counts.output),
        _ => None,
    });
}

fn error_frames(error: &StreamError, _: &Progress) -> String {
    let details = error.details.as_ref().filter(|details| details.is_object());
    let nested = object! {"details": details, "type": error.kind, "message": error.message};
    typed_event("error", &object! {"error": nested, "request_id": error.request_id})
}

fn wanted(request: &ParsedRequest) -> Wanted {
    let choice = request.get("tool_choice");
    let formats = [request.get("output_config")["format"].clone(), request.get("output_format")];
    Wanted {
        tools: Tool::list(&request.get("tools"), &["input_schema"]),
        choice: match choice["type"].as_str() {
            Some("any") => ToolChoice::Any,
            Some("tool") => ToolChoice::among([&choice["name"]]),
            Some("none") => ToolChoice::Never,
            _ => ToolChoice::Auto,
        },
        schema: formats.iter().find_map(|format| format.get("schema")).cloned(),
    }
}

fn usage(request: &ParsedRequest, output: u64) -> Json {
    let read = request.cache_read();
    let written = request.simulation.cache_written.min(request.input_tokens() - read);
    // Entries that last an hour come first in a prompt.
    let points = request.simulation.facts.cache_points.iter();
    let lasting = points.filter(|point| point.write >= Some(Micros::secs(3_600)));
    let for_an_hour =
        lasting.map(|point| point.tokens).max().unwrap_or(0).saturating_sub(read).min(written);
    object! {
        "input_tokens": request.input_tokens() - read - written,
        "cache_creation_input_tokens": written,
        "cache_read_input_tokens": read,
        "cache_creation": object! {
            "ephemeral_5m_input_tokens": written - for_an_hour,
            "ephemeral_1h_input_tokens": for_an_hour,
        },
        "output_tokens": output,
        "service_tier": "standard",
    }
}

fn simulate(request: &mut ParsedRequest) -> Simulated {
    let model = request.model()?;
    request.require("max_tokens")?;
    request.require_list("messages")?;
    let answer = request.answer(&wanted(request))?;
    let head = object! {
        "model": model,
        "id": request.random.id("msg_01", 22),
        "type": "message",
        "role": "assistant",
    };
    let block = match (&answer.tool, request.streams()) {
        (Some(name), streams) => object! {
            "type": "tool_use",
            "id": request.random.id("toolu_01", 22),
            "name": name,
            "input": answer.arguments().filter(|_| !streams).unwrap_or_else(|| json!({})),
            "caller": object! {"type": "direct"},
        },
        (None, true) => object! {"type": "text", "text": ""},
        (None, false) => object! {"type": "text", "text": answer.text},
    };
    let stop_reason = match answer.finish() {
        Finish::Length => "max_tokens",
        Finish::ToolCall => "tool_use",
        Finish::Stop | Finish::Other => "end_turn",
    };
    let stop = object! {"stop_reason": stop_reason, "stop_sequence": NULL};
    let used = object! {"usage": usage(request, answer.tokens())};
    if request.streams() {
        let unfinished =
            object! {"content": EMPTY_LIST, "stop_reason": NULL, "stop_sequence": NULL};
        let begun = head.and(&unfinished).with("usage", &usage(request, 1));
        return Ok(stream(&begun, &block, &answer, &object! {"delta": stop}.and(&used)));
    }
    let blocks = Json::list((!answer.text.is_empty()).then_some(block));
    Ok(SimulatedReply::plain(head.with("content", &blocks).and(&stop).and(&used), answer.tokens()))
}

fn stream(begun: &Json, block: &Json, answer: &Answer, ending: &Json) -> SimulatedReply {
    let delta = match answer.tool {
        Some(_) => object! {"type": "input_json_delta", "partial_json": GAP},
        None => object! {"type": "text_delta", "text": GAP},
    };
    let mut script = Script::default();
    script.frame(typed_event("message_start", &object! {"message": *begun}));
    script
        .frame(typed_event("content_block_start", &object! {"index": 0, "content_block": *block}));
    script.frame("event: ping\ndata: {\"type\": \"ping\"}\n\n".to_owned());
    let frame = typed_event("content_block_delta", &object! {"index": 0, "delta": delta});
    script.fill(&frame, answer, TOKENS_PER_DELTA);
    script.frame(typed_event("content_block_stop", &object! {"index": 0}));
    script.frame(typed_event("message_delta", ending));
    script.frame(typed_event("message_stop", &object! {}));
    script.play(EVENT_STREAM)
}
