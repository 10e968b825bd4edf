//! OpenAI's Responses.

use jiff::Timestamp;
use serde_json::{Map, json};

use super::chat::{all_safe, read_usage};
use super::{EVENT_STREAM, Progress, StreamError, Wire, typed_event};
use crate::api::json::{EMPTY_LIST, Json, NULL, Reader, Writable, merged, object};
use crate::api::reply::Extract;
use crate::api::request::{Field, Part};
use crate::api::simulator::{
    Answer, GAP, ParsedRequest, Random, Script, Simulated, SimulatedReply, Tool, ToolChoice, Wanted,
};
use crate::traffic::{Finish, Provider};

pub const WIRE: Wire = Wire { field, read_reply, error_frames, simulate };

/// Settings that a response repeats from its request, and what it says if the request did not.
const ECHOED: [(&str, Option<&str>); 13] = [
    ("instructions", Some("null")),
    ("max_output_tokens", None),
    ("metadata", Some("{}")),
    ("parallel_tool_calls", Some("true")),
    ("previous_response_id", None),
    ("reasoning", None),
    ("store", None),
    ("temperature", Some("1.0")),
    ("text", Some(r#"{"format":{"type":"text"}}"#)),
    ("tool_choice", Some(r#""auto""#)),
    ("tools", Some("[]")),
    ("top_p", Some("1.0")),
    ("truncation", None),
];

fn field(key: &[u8]) -> Field {
    match key {
        b"input" => Field::Prompt(Part::Messages),
        b"instructions" => Field::Prompt(Part::System),
        b"tools" => Field::Prompt(Part::Tools),
        b"max_output_tokens" => Field::OutputCap,
        _ => Field::Unmetered,
    }
}

/// An event, or a response that stands alone.
fn read_reply(reader: &mut Reader, extract: &mut Extract) {
    let (mut kind, mut delta, mut state) = (&[][..], None, State::default());
    reader.object(|reader, key| match key {
        b"type" => kind = reader.word(),
        b"delta" => delta = Some(reader.clone()),
        b"sequence_number" => extract.sequence = reader.count(),
        b"response" => {
            let read =
                |reader: &mut Reader| reader.object(|at, key| state.member(at, key, extract));
            extract.response = Some(reader.span(read));
            // Its deltas have been counted.
            (extract.output, extract.sole_text) = (0, None);
        }
        _ => state.member(reader, key, extract),
    });
    match kind {
        b"error" | b"response.failed" | b"response.error" => extract.failed = true,
        b"response.completed" | b"response.incomplete" | b"response.done" => {
            extract.ends = true;
            extract.finish = state.finish().or(Some(Finish::Stop));
        }
        b"" => extract.finish = state.finish(),
        b"response.audio.delta" | b"response.output_audio.delta" => {}
        _ => delta.iter_mut().for_each(|delta| extract.text(delta)),
    }
}

#[derive(Default)]
struct State {
    status: Option<Finish>,
    capped: bool,
}

impl State {
    fn member(&mut self, reader: &mut Reader, key: &[u8], extract: &mut Extract) {
        match key {
            b"usage" => read_usage(reader, extract),
            b"error" => extract.error(reader),
            b"output" => reader.array(|item| read_item(item, extract)),
            b"incomplete_details" => reader.member(b"reason", |reason| {
                self.capped = matches!(reason.word(), b"max_output_tokens" | b"max_tokens");
            }),
            b"status" => {
                self.status = match reader.word() {
                    b"completed" => Some(Finish::Stop),
                    b"incomplete" | b"cancelled" => Some(Finish::Other),
                    _ => None,
                }
            }
            _ => {}
        }
    }

    fn finish(&self) -> Option<Finish> {
        if self.capped { Some(Finish::Length) } else { self.status }
    }
}

fn read_item(reader: &mut Reader, extract: &mut Extract) {
    reader.object(|reader, key| match key {
        b"call_id" => extract.calls_tool |= reader.peek() == b'"',
        b"arguments" | b"input" => extract.text(reader),
        b"content" | b"summary" => reader.array(|part| {
            part.object(|value, key| {
                if matches!(key, b"text" | b"refusal") {
                    extract.text(value);
                }
            });
        }),
        _ => {}
    });
}

fn event(kind: &str, members: Json, sequence: &(impl Writable + ?Sized)) -> String {
    typed_event(kind, &members.with("sequence_number", sequence))
}

/// The members of a response that stay the same from its start to its end.
fn head(id: &str, model: &str, utc: Timestamp, request: Option<&ParsedRequest>) -> Json {
    let head =
        object! {"id": id, "object": "response", "created_at": utc.as_second(), "model": model};
    ECHOED.into_iter().fold(head, |head, (key, usual)| {
        match (request.filter(|request| request.has(key)), usual) {
            (Some(request), _) => head.with(key, &request.get(key)),
            (None, Some(usual)) => head.with(key, &Json::verbatim(usual)),
            (None, None) => head,
        }
    })
}

fn in_progress(head: Json) -> Json {
    head.and(&object! {
        "status": "in_progress",
        "error": NULL,
        "incomplete_details": NULL,
        "output": EMPTY_LIST,
        "usage": NULL,
    })
}

fn opening(response: &Json) -> [String; 2] {
    [("response.created", 0), ("response.in_progress", 1)]
        .map(|(kind, sequence)| event(kind, object! {"response": *response}, &sequence))
}

pub fn refused(model: &str, error: &StreamError, random: &mut Random, utc: Timestamp) -> String {
    let response = in_progress(head(&random.hex_id("resp_", 50), model, utc, None));
    let frames = opening(&response).concat();
    let so_far =
        Progress { next_sequence: 2, response: response.into_bytes(), ..Progress::default() };
    frames + &error_frames(error, &so_far)
}

/// The error is nested, as it is seen on the wire; the published schema has it flat.
fn error_frames(error: &StreamError, progress: &Progress) -> String {
    let response = serde_json::from_slice(&progress.response).or_else(|_| {
        let unseen = head(&format!("resp_{}", error.request_id), "", Timestamp::UNIX_EPOCH, None);
        serde_json::from_slice(&in_progress(unseen).into_bytes())
    });
    let mut nested = object! {"type": error.kind, "code": error.code};
    if !error.headers.is_empty() {
        let headers = error.headers.iter().map(|(name, value)| (name.clone(), json!(value)));
        nested = nested.with("headers", &headers.collect::<Map<_, _>>());
    }
    let nested = nested.with("message", &error.message).with("param", &NULL);
    let reason =
        json!({"code": error.code.as_ref().unwrap_or(&error.kind), "message": error.message});
    let failed = merged(response.unwrap_or_default(), json!({"status": "failed", "error": reason}));
    let sequence = progress.next_sequence;
    event("error", object! {"error": nested}, &sequence)
        + &event("response.failed", object! {"response": failed}, &sequence.saturating_add(1))
}

/// The one item of a response's output.
struct Item<'a> {
    id: String,
    /// Set for a tool call.
    call_id: Option<String>,
    answer: &'a Answer,
}

impl Item<'_> {
    fn status(&self) -> &'static str {
        if self.answer.cut { "incomplete" } else { "completed" }
    }

    fn written(&self, done: bool) -> Json {
        let (status, text) =
            if done { (self.status(), &*self.answer.text) } else { ("in_progress", "") };
        match &self.answer.tool {
            Some(name) => object! {
                "id": self.id,
                "type": "function_call",
                "status": status,
                "arguments": text,
                "call_id": self.call_id,
                "name": name,
            },
            None => object! {
                "id": self.id,
                "type": "message",
                "status": status,
                "content": Json::list(done.then(|| text_part(text))),
                "role": "assistant",
            },
        }
    }
}

fn simulate(request: &mut ParsedRequest) -> Simulated {
    let model = request.model()?;
    if !["previous_response_id", "prompt", "conversation"].iter().any(|key| request.has(key)) {
        request.require("input")?;
    }
    let format = &request.get("text")["format"];
    let answer = request.answer(&Wanted {
        tools: Tool::list(&request.get("tools"), &["parameters"]),
        choice: ToolChoice::from_openai(&request.get("tool_choice")),
        schema: Wanted::openai_schema(format, &format["schema"]),
    })?;
    let head =
        head(&request.random.hex_id("resp_", 50), model, request.simulation.utc, Some(request));
    let item = Item {
        id: request.random.hex_id(if answer.tool.is_some() { "fc_" } else { "msg_" }, 50),
        call_id: answer.tool.is_some().then(|| request.random.id("call_", 24)),
        answer: &answer,
    };
    let (input, output) = (request.input_tokens(), answer.tokens());
    let mut ending = object! {
        "status": item.status(),
        "error": NULL,
        "incomplete_details": answer.cut.then(|| json!({"reason": "max_output_tokens"})),
        "output": Json::list([item.written(true)]),
        "usage": object! {
            "input_tokens": input,
            "input_tokens_details": object! {"cache_write_tokens": 0, "cached_tokens": request.cache_read()},
            "output_tokens": output,
            "output_tokens_details": object! {"reasoning_tokens": 0},
            "total_tokens": input + output,
        },
    };
    if request.simulation.provider == Provider::Azure {
        let filter = |source| object! {"blocked": false, "source_type": source, "content_filter_results": all_safe()};
        ending = ending.with("content_filters", &Json::list(["prompt", "completion"].map(filter)));
    }
    Ok(if request.streams() {
        stream(&in_progress(head.clone()), &item, &head.and(&ending))
    } else {
        SimulatedReply::plain(head.and(&ending), output)
    })
}

fn text_part(text: &str) -> Json {
    object! {"type": "output_text", "annotations": EMPTY_LIST, "logprobs": EMPTY_LIST, "text": text}
}

fn stream(begun: &Json, item: &Item, done: &Json) -> SimulatedReply {
    let (mut script, answer) = (Script::default(), item.answer);
    for frame in opening(begun) {
        script.frame(frame);
    }
    let send = |script: &mut Script, kind: &str, members: Json| {
        script.frame(event(&format!("response.{kind}"), members, &script.frames()));
    };
    let place = object! {"item_id": item.id, "output_index": 0};
    send(
        &mut script,
        "output_item.added",
        object! {"item": item.written(false), "output_index": 0},
    );
    if let Some(name) = &answer.tool {
        let delta = place.clone().with("delta", GAP);
        script.fill_numbered(&event("response.function_call_arguments.delta", delta, GAP), answer);
        let whole = place.with("arguments", &answer.text).with("name", name);
        send(&mut script, "function_call_arguments.done", whole);
    } else {
        let placed = |members| place.clone().with("content_index", &0).and(&members);
        send(&mut script, "content_part.added", placed(object! {"part": text_part("")}));
        let delta = placed(object! {"delta": GAP, "logprobs": EMPTY_LIST});
        script.fill_numbered(&event("response.output_text.delta", delta, GAP), answer);
        let whole = placed(object! {"text": answer.text, "logprobs": EMPTY_LIST});
        send(&mut script, "output_text.done", whole);
        send(&mut script, "content_part.done", placed(object! {"part": text_part(&answer.text)}));
    }
    send(&mut script, "output_item.done", object! {"item": item.written(true), "output_index": 0});
    send(&mut script, item.status(), object! {"response": *done});
    script.play(EVENT_STREAM)
}
