//! Google's Gemini, on its own host and on Vertex. Requests may spell keys in either case style.

use serde_json::Value;

use super::embeddings::{MOST_INPUTS, as_json, vector};
use super::{Progress, StreamError, Wire, stream_content_type};
use crate::api::json::{Json, Reader, object};
use crate::api::reply::{Extract, Framing};
use crate::api::request::{Field, Part};
use crate::api::simulator::{
    Answer, GAP, Invalid, ParsedRequest, Script, Simulated, SimulatedReply, Tool, ToolChoice,
    Wanted, either_case,
};
use crate::traffic::{Api, Finish};

pub const WIRE: Wire = Wire { field, read_reply, error_frames, simulate };

const TOKENS_PER_FRAME: usize = 8;

fn field(key: &[u8]) -> Field {
    match key {
        b"contents" => Field::Prompt(Part::Messages),
        b"systemInstruction" | b"system_instruction" => Field::Prompt(Part::System),
        b"tools" => Field::Prompt(Part::Tools),
        b"content" => Field::Prompt(Part::Inputs),
        b"maxOutputTokens" | b"max_output_tokens" => Field::OutputCap,
        b"candidateCount" | b"candidate_count" => Field::Choices,
        b"generationConfig"
        | b"generation_config"
        | b"requests"
        | b"generateContentRequest"
        | b"generate_content_request" => Field::Group,
        _ => Field::Unmetered,
    }
}

fn read_reply(reader: &mut Reader, extract: &mut Extract) {
    reader.object(|reader, key| match key {
        b"candidates" => reader.array(|candidate| read_candidate(candidate, extract)),
        b"promptFeedback" => {
            reader.member(b"blockReason", |_| extract.finished(Some(Finish::Other)));
        }
        b"usageMetadata" => extract.counts.read(reader, |counts, key| match key {
            b"promptTokenCount" => Some(&mut counts.input),
            b"toolUsePromptTokenCount" => Some(&mut counts.extra_input),
            b"cachedContentTokenCount" => Some(&mut counts.cached),
            b"candidatesTokenCount" => Some(&mut counts.output),
            b"thoughtsTokenCount" => Some(&mut counts.thoughts),
            _ => None,
        }),
        b"error" => extract.error(reader),
        _ => {}
    });
    // There is no end marker but the finish reason.
    extract.ends = extract.finish.is_some();
}

fn read_candidate(reader: &mut Reader, extract: &mut Extract) {
    reader.object(|reader, key| match key {
        b"content" => reader.member(b"parts", |parts| parts.array(|part| read_part(part, extract))),
        b"finishReason" => extract.finished(match reader.word() {
            b"" | b"FINISH_REASON_UNSPECIFIED" => None,
            b"STOP" => Some(Finish::Stop),
            b"MAX_TOKENS" => Some(Finish::Length),
            _ => Some(Finish::Other),
        }),
        _ => {}
    });
}

fn read_part(reader: &mut Reader, extract: &mut Extract) {
    reader.object(|reader, key| match key {
        b"text" => extract.text(reader),
        b"functionCall" if reader.peek() == b'{' => {
            extract.calls_tool = true;
            extract.value(reader);
        }
        _ => {}
    });
}

/// One item of a stream. `first` and `last` matter to an array only.
fn frame(framing: Framing, item: &Json, first: bool, last: bool) -> String {
    match framing {
        Framing::Sse => format!("data: {item}\r\n\r\n"),
        Framing::Array => {
            format!("{}{item}{}", if first { "[" } else { ",\r\n" }, if last { "\n]" } else { "" })
        }
    }
}

fn error_frames(error: &StreamError, progress: &Progress) -> String {
    let nested = object! {"code": error.status, "message": error.message, "status": error.kind};
    let nested = error.details.iter().fold(nested, |nested, all| nested.with("details", all));
    let event = object! {"error": nested};
    frame(progress.framing.unwrap_or(Framing::Sse), &event, !progress.array_open, true)
}

fn wanted(request: &ParsedRequest) -> Wanted {
    let config = request.get("generationConfig");
    let tool_config = request.get("toolConfig");
    let calling = either_case(&tool_config, "functionCallingConfig");
    let allowed = either_case(calling, "allowedFunctionNames").as_array();
    let schema = (["responseJsonSchema", "responseSchema"].iter())
        .map(|key| either_case(&config, key))
        .find(|schema| !schema.is_null());
    let wants_json = either_case(&config, "responseMimeType") == "application/json";
    Wanted {
        tools: (request.get("tools").as_array().into_iter().flatten())
            .map(|tool| either_case(tool, "functionDeclarations"))
            .flat_map(|list| Tool::list(list, &["parametersJsonSchema", "parameters"]))
            .collect(),
        choice: match calling["mode"].as_str().map(str::to_ascii_uppercase).as_deref() {
            Some("ANY") => {
                allowed.filter(|names| !names.is_empty()).map_or(ToolChoice::Any, ToolChoice::among)
            }
            Some("NONE") => ToolChoice::Never,
            _ => ToolChoice::Auto,
        },
        schema: schema.cloned().or_else(|| wants_json.then(Wanted::any_object)),
    }
}

fn candidate(index: usize, part: Json) -> Json {
    object! {"content": object! {"parts": Json::list([part]), "role": "model"}, "index": index}
}

fn simulate(request: &mut ParsedRequest) -> Simulated {
    if matches!(request.route.verb(), Some("embedContent" | "batchEmbedContents")) {
        return embed(request);
    }
    request.require("contents")?;
    let mut answers = request.answers(&wanted(request))?;
    if either_case(&request.get("generationConfig"), "responseMimeType") == "text/x.enum" {
        for answer in &mut answers {
            answer.text = answer.text.trim_matches('"').to_owned();
        }
    }
    let (input, output) = (request.input_tokens(), answers.iter().map(Answer::tokens).sum::<u64>());
    let tail = object! {"modelVersion": request.model()?, "responseId": request.random.id("", 22)};
    let response = |candidates: Vec<Json>, output: u64| {
        let mut usage = object! {"promptTokenCount": input, "totalTokenCount": input + output};
        for (key, count) in
            [("candidatesTokenCount", output), ("cachedContentTokenCount", request.cache_read())]
        {
            if count > 0 {
                usage = usage.with(key, &count);
            }
        }
        object! {"candidates": Json::list(candidates), "usageMetadata": usage}.and(&tail)
    };
    // A call arrives whole, with the finish reason, even in a stream.
    let last = answers.iter().enumerate().map(|(index, answer)| {
        let part = match (&answer.tool, answer.arguments()) {
            (Some(name), Some(args)) => {
                object! {"functionCall": object! {"name": name, "args": args}}
            }
            (None, _) if !request.streams() => object! {"text": answer.text},
            _ => object! {"text": ""},
        };
        let finish = if answer.cut { "MAX_TOKENS" } else { "STOP" };
        candidate(index, part).with("finishReason", finish)
    });
    let last = response(last.collect(), output);
    if !request.streams() {
        return Ok(SimulatedReply::plain(last, output));
    }
    let framing = if request.route.asks_for_sse() { Framing::Sse } else { Framing::Array };
    let mut script = Script::default();
    let mut call_tokens = 0;
    for (index, answer) in answers.iter().enumerate() {
        if answer.tool.is_some() {
            call_tokens += answer.tokens();
        } else {
            let item = response(vec![candidate(index, object! {"text": GAP})], 0);
            script.fill(&frame(framing, &item, false, false), answer, TOKENS_PER_FRAME);
        }
    }
    script.frame_with_tokens(frame(framing, &last, false, true), call_tokens);
    Ok(match framing {
        Framing::Sse => script.play(stream_content_type(Api::Gemini)),
        Framing::Array => script.open_with(",\r\n", "[").play("application/json; charset=UTF-8"),
    })
}

fn embed(request: &ParsedRequest) -> Simulated {
    let embedding = |content: &Value, dimensions: &Value| {
        let values = vector(&content["parts"], dimensions, 3_072)?;
        Ok::<_, Invalid>(format!(r#"{{"values":{}}}"#, as_json(&values)))
    };
    let body = if request.route.verb() == Some("embedContent") {
        request.require("content")?;
        let single = embedding(&request.get("content"), &request.get("outputDimensionality"))?;
        format!(r#"{{"embedding":{single}}}"#)
    } else {
        request.require_list("requests")?;
        let requests = request.get("requests");
        let requests = requests.as_array().filter(|requests| requests.len() <= MOST_INPUTS);
        let too_many =
            || Invalid::new(format!("'requests' must have at most {MOST_INPUTS} items."));
        let each = (requests.ok_or_else(too_many)?.iter())
            .map(|one| embedding(&one["content"], either_case(one, "outputDimensionality")));
        format!(r#"{{"embeddings":[{}]}}"#, each.collect::<Result<Vec<_>, _>>()?.join(","))
    };
    Ok(SimulatedReply::Plain { body: body.into(), output_tokens: 0 })
}
