//! OpenAI's Chat Completions, which most other servers speak too.

use serde_json::json;

use super::{EVENT_STREAM, Progress, StreamError, Wire, data_event};
use crate::api::json::{EMPTY_LIST, Json, NULL, Reader, object};
use crate::api::reply::Extract;
use crate::api::request::{Field, Part};
use crate::api::simulator::{
    Answer, GAP, ParsedRequest, Script, Simulated, SimulatedReply, Tool, ToolChoice, Wanted,
};
use crate::traffic::{Finish, Provider};

pub const WIRE: Wire = Wire { field, read_reply, error_frames, simulate };

/// Tools are left out, as OpenAI's limiter is seen to leave them out.
fn field(key: &[u8]) -> Field {
    match key {
        b"messages" => Field::Prompt(Part::Messages),
        b"max_tokens" | b"max_completion_tokens" => Field::OutputCap,
        b"n" | b"best_of" => Field::Choices,
        _ => Field::Unmetered,
    }
}

pub fn read_reply(reader: &mut Reader, extract: &mut Extract) {
    let (mut choices, mut has_usage) = (0, false);
    reader.object(|reader, key| match key {
        b"choices" => reader.array(|reader| {
            choices += 1;
            read_choice(reader, extract);
        }),
        b"usage" => {
            has_usage = reader.peek() == b'{';
            read_usage(reader, extract);
        }
        b"x_groq" => reader.object(|reader, key| match key {
            b"usage" => read_usage(reader, extract),
            b"error" => extract.error(reader),
            _ => {}
        }),
        b"error" => extract.error(reader),
        // Mistral and vLLM send their errors flat.
        b"object" => extract.failed |= reader.word() == b"error",
        _ => {}
    });
    extract.closes = has_usage && choices == 0;
}

pub fn read_usage(reader: &mut Reader, extract: &mut Extract) {
    extract.counts.read(reader, |counts, key| match key {
        b"prompt_tokens" | b"input_tokens" => Some(&mut counts.input),
        b"completion_tokens" | b"output_tokens" => Some(&mut counts.output),
        b"prompt_cache_hit_tokens" => Some(&mut counts.cached),
        b"total_tokens" => Some(&mut counts.total),
        _ => None,
    });
}

fn read_choice(reader: &mut Reader, extract: &mut Extract) {
    reader.object(|reader, key| match key {
        b"delta" | b"message" => read_message(reader, extract),
        b"text" => extract.text(reader),
        b"error" => extract.error(reader),
        b"finish_reason" => extract.finished(match reader.word() {
            b"" => None,
            b"stop" | b"eos" => Some(Finish::Stop),
            b"length" | b"model_length" => Some(Finish::Length),
            b"tool_calls" | b"function_call" => Some(Finish::ToolCall),
            _ => Some(Finish::Other),
        }),
        _ => {}
    });
}

fn read_message(reader: &mut Reader, extract: &mut Extract) {
    let mut reasoned = false;
    reader.object(|reader, key| match key {
        b"content" if reader.peek() == b'[' => {
            reader.array(|part| part.member(b"text", |text| extract.text(text)));
        }
        b"content" | b"refusal" => extract.text(reader),
        // Some servers send the same reasoning under both names.
        b"reasoning" | b"reasoning_content" if !reasoned => {
            reasoned = reader.peek() == b'"';
            extract.text(reader);
        }
        b"audio" => reader.member(b"transcript", |text| extract.text(text)),
        b"function_call" => reader.member(b"arguments", |text| extract.text(text)),
        b"tool_calls" => reader.array(|call| {
            call.object(|call, key| match key {
                b"function" => call.member(b"arguments", |text| extract.text(text)),
                b"custom" => call.member(b"input", |text| extract.text(text)),
                _ => {}
            });
        }),
        _ => {}
    });
}

pub fn error_frames(error: &StreamError, _: &Progress) -> String {
    let StreamError { message, kind, code, .. } = error;
    data_event(&json!({"error": {"message": message, "type": kind, "param": null, "code": code}}))
}

fn wanted(request: &ParsedRequest, legacy: bool) -> Wanted {
    let (tools, choice) =
        if legacy { ("functions", "function_call") } else { ("tools", "tool_choice") };
    let format = request.get("response_format");
    Wanted {
        tools: Tool::list(&request.get(tools), &["parameters"]),
        choice: ToolChoice::from_openai(&request.get(choice)),
        schema: Wanted::openai_schema(&format, &format["json_schema"]["schema"]),
    }
}

fn simulate(request: &mut ParsedRequest) -> Simulated {
    let model = request.model()?;
    request.require_list("messages")?;
    // The forerunner of `tools`, which LangChain's older chains still send.
    let legacy = request.has("functions");
    let answers = request.answers(&wanted(request, legacy))?;
    let head = object! {
        "id": request.random.id("chatcmpl-", 29),
        "object": if request.streams() { "chat.completion.chunk" } else { "chat.completion" },
        "created": request.simulation.utc.as_second(),
        "model": model,
        "system_fingerprint": request.random.hex_id("fp_", 10),
    };
    let mut reply = Choices::new(request, head, &answers);
    for (index, answer) in answers.into_iter().enumerate() {
        let call_id = answer.tool.is_some().then(|| request.random.id("call_", 24));
        let call = |function: Json, about: Json| {
            let place = if request.streams() {
                object! {"index": 0}
            } else {
                object! {}
            };
            if legacy {
                object! {"function_call": function}
            } else {
                object! {"tool_calls": Json::list([place.and(&about).with("function", &function)])}
            }
        };
        let message = |text: &str| {
            let content = answer.tool.is_none().then_some(text);
            let message = object! {"role": "assistant", "content": content, "refusal": NULL};
            let Some(name) = &answer.tool else { return message };
            let function = object! {"name": name, "arguments": text};
            message.and(&call(function, object! {"id": call_id, "type": "function"}))
        };
        let finish = match answer.finish() {
            Finish::Length => "length",
            Finish::ToolCall if legacy => "function_call",
            Finish::ToolCall => "tool_calls",
            Finish::Stop | Finish::Other => "stop",
        };
        if request.streams() {
            let delta = match answer.tool {
                Some(_) => call(object! {"arguments": GAP}, object! {}),
                None => object! {"content": GAP},
            };
            reply.frame(index, &object! {"delta": message("")}, None);
            reply.deltas(index, &object! {"delta": delta}, &answer);
            reply.frame(index, &object! {"delta": object! {}}, Some(finish));
        } else {
            let message = message(&answer.text).with("annotations", &EMPTY_LIST);
            reply.whole(index, &object! {"message": message}, finish);
        }
    }
    Ok(reply.end())
}

/// The envelope of choices, usage and content filters that Completions shares.
pub struct Choices {
    head: Json,
    usage: Json,
    output_tokens: u64,
    azure: bool,
    include_usage: bool,
    /// Some for a stream.
    script: Option<Script>,
    whole: Vec<Json>,
}

impl Choices {
    pub fn new(request: &ParsedRequest, head: Json, answers: &[Answer]) -> Self {
        let (input, output) =
            (request.input_tokens(), answers.iter().map(Answer::tokens).sum::<u64>());
        let usage = object! {
            "prompt_tokens": input,
            "completion_tokens": output,
            "total_tokens": input + output,
            "prompt_tokens_details": object! {"cached_tokens": request.cache_read(), "audio_tokens": 0},
            "completion_tokens_details": object! {
                "reasoning_tokens": 0,
                "audio_tokens": 0,
                "accepted_prediction_tokens": 0,
                "rejected_prediction_tokens": 0,
            },
        };
        let azure = request.simulation.provider == Provider::Azure;
        let mut script = request.streams().then(Script::default);
        if azure && let Some(script) = &mut script {
            let empty =
                object! {"choices": EMPTY_LIST, "created": 0, "id": "", "model": "", "object": ""};
            script.frame(data_event(&empty.and(&prompt_filter_results())));
        }
        let include_usage = request.get("stream_options")["include_usage"] == true;
        Self { head, usage, output_tokens: output, azure, include_usage, script, whole: Vec::new() }
    }

    fn choice(&self, index: usize, content: &Json, finish: Option<&str>) -> Json {
        let choice = object! {"index": index}.and(content);
        let choice = choice.with("logprobs", &NULL).with("finish_reason", &finish);
        match (self.azure, &self.script) {
            (false, _) => choice,
            (true, Some(_)) => choice.with("content_filter_results", &object! {}),
            (true, None) => choice.with("content_filter_results", &all_safe()),
        }
    }

    fn chunk(&self, choice: Json) -> String {
        let chunk = self.head.clone().with("choices", &Json::list([choice]));
        data_event(&if self.include_usage { chunk.with("usage", &NULL) } else { chunk })
    }

    pub fn frame(&mut self, index: usize, content: &Json, finish: Option<&str>) {
        let frame = self.chunk(self.choice(index, content, finish));
        self.script.get_or_insert_default().frame(frame);
    }

    /// One frame for each token of `answer`, which goes where `content` has the [`GAP`].
    pub fn deltas(&mut self, index: usize, content: &Json, answer: &Answer) {
        let frame = self.chunk(self.choice(index, content, None));
        self.script.get_or_insert_default().fill(&frame, answer, 1);
    }

    pub fn whole(&mut self, index: usize, content: &Json, finish: &str) {
        self.whole.push(self.choice(index, content, Some(finish)));
    }

    pub fn end(self) -> SimulatedReply {
        let body = self.head.with("choices", &Json::list(self.whole)).with("usage", &self.usage);
        let Some(mut script) = self.script else {
            let body = if self.azure { body.and(&prompt_filter_results()) } else { body };
            return SimulatedReply::plain(body, self.output_tokens);
        };
        if self.include_usage {
            script.frame(data_event(&body));
        }
        script.frame("data: [DONE]\n\n".to_owned());
        script.play(EVENT_STREAM)
    }
}

/// Azure's verdict on harmless text.
pub fn all_safe() -> Json {
    let safe = object! {"filtered": false, "severity": "safe"};
    object! {"hate": safe, "self_harm": safe, "sexual": safe, "violence": safe}
}

fn prompt_filter_results() -> Json {
    let results = all_safe().with("jailbreak", &object! {"detected": false, "filtered": false});
    let only = object! {"prompt_index": 0, "content_filter_results": results};
    object! {"prompt_filter_results": Json::list([only])}
}
