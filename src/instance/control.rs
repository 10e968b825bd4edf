//! The control API. `docs/control.md` lists its endpoints.

use std::path::PathBuf;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Frame;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Handle, metrics};
use crate::proxy::{self, Body, Broken, Response, whole};
use crate::recording::Feed;
use crate::traffic::text::{clip, printable_json, unknown_name};
use crate::traffic::{Command, Count, Dimension, Fault, OneOrMany};
use crate::{config, report};

const LARGEST_COMMAND: usize = 1 << 20;
const QUERIES: [&str; 5] = ["state", "report", "events", "metrics", "ca"];
const COMMANDS: [&str; 10] = [
    "preset",
    "limit",
    "fault",
    "clear",
    "drain",
    "refill",
    "reset",
    "mark",
    "record/start",
    "record/stop",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PresetBody {
    name: OneOrMany<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LimitBody {
    name: Dimension,
    /// Required, so that forgetting it does not remove the limit; null does.
    #[serde(deserialize_with = "Option::deserialize")]
    value: Option<Count>,
    id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClearBody {
    id: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BudgetBody {
    name: Option<Dimension>,
    scope: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MarkBody {
    text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RecordBody {
    file: Option<PathBuf>,
}

pub(super) fn service(handle: Handle) -> proxy::Control {
    Box::new(move |request, name, is_local| {
        let handle = handle.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let Ok(body) = Limited::new(body, LARGEST_COMMAND).collect().await else {
                return failure(
                    StatusCode::PAYLOAD_TOO_LARGE,
                    "a command's body holds at most 1 MiB",
                );
            };
            // Off the traffic's thread, since the books may be busy or the disk slow.
            let answer = move || {
                answer(&handle, &head, name.trim_end_matches('/'), &body.to_bytes(), is_local)
            };
            let answered = tokio::task::spawn_blocking(answer).await;
            answered.unwrap_or_else(|error| {
                failure(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string())
            })
        })
    })
}

fn answer(
    handle: &Handle,
    head: &http::request::Parts,
    name: &str,
    body: &[u8],
    is_local: bool,
) -> Response {
    let as_text = head.uri.query() == Some("format=text");
    match (&head.method, name) {
        (&Method::GET, "state") => json_reply(&state(handle)),
        (&Method::GET, "report") if as_text => {
            reply("text/plain; charset=utf-8", whole(report::text(&handle.report(), false)))
        }
        (&Method::GET, "report") => {
            reply("application/json", whole(report::json(&handle.report())))
        }
        (&Method::GET, "events") => {
            reply("text/event-stream", EventStream(handle.subscribe(false)).boxed_unsync())
        }
        (&Method::GET, "metrics") => {
            reply(metrics::CONTENT_TYPE, whole(metrics::render(&handle.snapshot())))
        }
        (&Method::GET, "ca") => match std::fs::read(handle.ca_path()) {
            Ok(certificate) => reply("application/x-pem-file", whole(certificate)),
            Err(error) => failure(
                StatusCode::INTERNAL_SERVER_ERROR,
                &format!("cannot read the CA's certificate: {error}; start the instance again"),
            ),
        },
        (&Method::POST, _) if COMMANDS.contains(&name) => {
            match carry_out(handle, name, body, is_local) {
                Ok(message) => json_reply(&json!({"message": message})),
                Err(message) => failure(StatusCode::BAD_REQUEST, &message),
            }
        }
        _ if QUERIES.contains(&name) => {
            failure(StatusCode::METHOD_NOT_ALLOWED, &format!("use GET for {name}"))
        }
        _ if COMMANDS.contains(&name) => {
            failure(StatusCode::METHOD_NOT_ALLOWED, &format!("use POST for {name}"))
        }
        _ => failure(
            StatusCode::NOT_FOUND,
            &unknown_name("endpoint", name, &[&QUERIES[..], &COMMANDS].concat()),
        ),
    }
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    let text = config::decode_text(body);
    let json = if text.trim().is_empty() { "{}" } else { &text };
    serde_json::from_str(json).map_err(|error| format!("in the JSON body: {error}"))
}

fn carry_out(handle: &Handle, name: &str, body: &[u8], is_local: bool) -> Result<String, String> {
    const NO_FILES: &str = "only a client on the same machine may name a file";
    handle.send(match name {
        "preset" => {
            let PresetBody { name: names } = parse(body)?;
            if !is_local
                && !names
                    .iter()
                    .all(|name| config::presets().iter().any(|known| known.name == *name))
            {
                return Err(format!("{NO_FILES}; `throttlelab presets` lists the names"));
            }
            return handle.load_presets(&names);
        }
        "record/start" => {
            let RecordBody { file } = parse(body)?;
            return if is_local || file.is_none() {
                handle.start_recording(file)
            } else {
                Err(NO_FILES.into())
            };
        }
        "record/stop" => return handle.stop_recording(),
        "limit" => parse(body).map(|LimitBody { name, value, id }| Command::SetLimit {
            id,
            dimension: name,
            value,
        })?,
        "fault" => Command::Fault(parse::<Fault>(body)?.into()),
        "clear" => parse(body).map(|ClearBody { id }| Command::Clear { id })?,
        "drain" => parse(body)
            .map(|BudgetBody { name, scope }| Command::Drain { scope, dimension: name })?,
        "refill" => parse(body)
            .map(|BudgetBody { name, scope }| Command::Refill { scope, dimension: name })?,
        "mark" => parse(body)
            .map(|MarkBody { text }| Command::Mark { text: clip(&text, 1_000).into() })?,
        _ => Command::Reset,
    })
}

fn state(handle: &Handle) -> Value {
    let (snapshot, info) = (handle.snapshot(), handle.info());
    json!({
        "release": info.release,
        "listen": info.listen,
        "upstream": info.upstream,
        "seed": info.seed,
        "ca": handle.ca_path().to_string_lossy(),
        "now_us": snapshot.now,
        "recording": serde_json::to_value(handle.recording()).unwrap_or_default(),
        "presets": snapshot.state.presets,
        "limits": snapshot.state.limits,
        "pools": snapshot.state.pools,
        "faults": snapshot.state.faults,
        "timeline": snapshot.state.timeline,
        "totals": snapshot.totals,
        "scopes": snapshot.scopes,
        "notices": snapshot.notices,
    })
}

fn reply(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn json_reply(value: &Value) -> Response {
    reply("application/json", whole(report::pretty_json(value)))
}

fn failure(status: StatusCode, message: &str) -> Response {
    let mut response = json_reply(&json!({"error": {"message": message}}));
    *response.status_mut() = status;
    response
}

/// Each event as an SSE `data:` line, in the form that a recording has it.
struct EventStream(Feed);

impl hyper::body::Body for EventStream {
    type Data = Bytes;
    type Error = Broken;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Broken>>> {
        self.0.poll_next(cx).map(|batch| {
            let lines = batch?.events.iter().flat_map(serde_json::to_string).collect::<Vec<_>>();
            Some(Ok(Frame::data(
                printable_json(&format!("data: {}\n\n", lines.join("\n\ndata: "))).into(),
            )))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instance::{Flags, Instance, Options};
    use crate::ledger::audit::AuditOptions;
    use crate::tls::Authority;

    #[test]
    fn a_remote_client_cannot_name_our_files() {
        let instance = Instance::start(Options {
            listen: ([127, 0, 0, 1], 0).into(),
            proxy: proxy::Options::default(),
            authority: Authority::throwaway().unwrap().into(),
            presets: Vec::new(),
            flags: Flags::default(),
            seed: None,
            record: None,
            audit: AuditOptions::default(),
        })
        .unwrap();
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("run.toml");
        for (name, body) in
            [("record/start", json!({"file": file})), ("preset", json!({"name": file}))]
        {
            let refused = carry_out(instance.handle(), name, body.to_string().as_bytes(), false);
            assert!(refused.unwrap_err().contains("only a client on the same machine"));
        }
        instance.stop();
    }
}
