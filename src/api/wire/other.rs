//! Everything else on a watched host. Its usage is taken if it has a familiar form, and the
//! simulator serves the routes that apps call before they get to work.

use http::Method;

use super::Wire;
use super::chat::error_frames;
use crate::api::json::{Json, Reader, object};
use crate::api::reply::Extract;
use crate::api::request::{Field, estimate};
use crate::api::simulator::{Invalid, ParsedRequest, Simulated, SimulatedReply};
use crate::traffic::text::clip;
use crate::traffic::{Api, Provider};

pub const WIRE: Wire = Wire { field: |_| Field::Unmetered, read_reply, error_frames, simulate };

const SERVED: &str = "Chat Completions, Completions, Responses, Embeddings, Anthropic Messages and \
    count_tokens, Gemini generateContent, embedContent and countTokens, and the models list";

/// The simulator answers for any model; these are only what it lists.
const OPENAI_MODELS: &[&str] = &[
    "gpt-4.1",
    "gpt-4.1-mini",
    "gpt-4o",
    "gpt-4o-mini",
    "gpt-5.4",
    "text-embedding-3-large",
    "text-embedding-3-small",
];
const ANTHROPIC_MODELS: &[&str] = &["claude-opus-5", "claude-sonnet-5", "claude-haiku-4-5"];
const GEMINI_MODELS: &[&str] = &["gemini-2.5-pro", "gemini-2.5-flash", "gemini-embedding-001"];

fn read_reply(reader: &mut Reader, extract: &mut Extract) {
    let mut stored = false;
    reader.object(|reader, key| match key {
        b"usage" => extract.counts.read(reader, |counts, key| match key {
            b"prompt_tokens" | b"input_tokens" | b"inputTokens" => Some(&mut counts.input),
            b"completion_tokens" | b"output_tokens" | b"outputTokens" => Some(&mut counts.output),
            b"cache_read_input_tokens" | b"cacheReadInputTokens" => Some(&mut counts.extra_cached),
            b"cache_creation_input_tokens" | b"cacheWriteInputTokens" => {
                Some(&mut counts.extra_input)
            }
            _ => None,
        }),
        b"error" => extract.error(reader),
        b"object" => {
            stored |= matches!(
                reader.word(),
                b"response"
                    | b"batch"
                    | b"chat.completion"
                    | b"thread.run"
                    | b"fine_tuning.job"
                    | b"video"
            );
        }
        b"done" => stored = true,
        _ => {}
    });
    // Fetching a stored response or job spends nothing, and its error is not this request's.
    if stored {
        *extract = Extract::default();
    }
}

fn simulate(request: &mut ParsedRequest) -> Simulated {
    let (method, route) = (request.simulation.method, request.route);
    let models = route.path.rsplit_once("/models").map(|(_, rest)| rest);
    let body = match (method, models) {
        (&Method::POST, _) if route.counts_message_tokens() => {
            request.require_list("messages")?;
            object! {"input_tokens": estimate(Api::Messages, request.body)}
        }
        (&Method::POST, _) if route.verb() == Some("countTokens") => {
            if !request.has("generateContentRequest") {
                request.require("contents")?;
            }
            object! {"totalTokens": estimate(Api::Gemini, request.body)}
        }
        (&Method::GET | &Method::HEAD, Some("")) => list_models(request),
        (&Method::GET | &Method::HEAD, Some(rest)) if rest.starts_with('/') => {
            model(request, &rest[1..])
        }
        _ => {
            let message = format!(
                "The throttlelab simulator does not serve {method} {}. It serves {SERVED}.",
                clip(route.path, 200)
            );
            return Err(Invalid { status: 404, message });
        }
    };
    Ok(SimulatedReply::plain(body, 0))
}

/// Whose form the models routes take: Gemini has OpenAI's too.
fn style(request: &ParsedRequest) -> Provider {
    if request.route.path.contains("/openai/") {
        Provider::Openai
    } else {
        request.simulation.provider
    }
}

fn list_models(request: &ParsedRequest) -> Json {
    let names = match request.simulation.provider {
        Provider::Openai | Provider::Azure => OPENAI_MODELS,
        Provider::Anthropic => ANTHROPIC_MODELS,
        Provider::Gemini => GEMINI_MODELS,
    };
    let models = Json::list(names.iter().map(|name| model(request, name)));
    match style(request) {
        Provider::Openai | Provider::Azure => object! {"object": "list", "data": models},
        Provider::Anthropic => {
            object! {"data": models, "has_more": false, "first_id": names.first(), "last_id": names.last()}
        }
        Provider::Gemini => object! {"models": models},
    }
}

fn model(request: &ParsedRequest, name: &str) -> Json {
    match style(request) {
        Provider::Openai | Provider::Azure => {
            object! {"id": name, "object": "model", "created": 1_735_689_600, "owned_by": "system"}
        }
        Provider::Anthropic => {
            object! {
                "type": "model",
                "id": name,
                "display_name": name,
                "created_at": "2025-01-01T00:00:00Z",
                "lifecycle": "active",
            }
        }
        Provider::Gemini => object! {
            "name": format!("models/{name}"),
            "version": "001",
            "displayName": name,
            "inputTokenLimit": 1_048_576,
            "outputTokenLimit": 65_536,
            "supportedGenerationMethods": [
                if name.contains("embedding") { "embedContent" } else { "generateContent" },
                "countTokens",
            ],
        },
    }
}
