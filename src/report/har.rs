//! HTTP Archive 1.2, one entry for each attempt. What HAR has no field for is under `_throttlelab`.
//!
//! A recording keeps few headers and no sizes, so the lists are short and sizes are -1.

use std::io::{self, Write};

use serde::Serialize;

use super::ListedAttempt;
use crate::traffic::text::printable_json;
use crate::traffic::{
    Advice, Arrival, AttemptId, Cause, Ending, FaultKind, Finish, Micros, Origin, Outcome, Usage,
};

const HTTP_VERSION: &str = "HTTP/1.1";
const UNKNOWN: i8 = -1;

pub struct Har<W> {
    out: W,
    separator: &'static str,
}

impl<W: Write> Har<W> {
    pub fn start(mut out: W) -> io::Result<Self> {
        let creator =
            serde_json::json!({"name": "throttlelab", "version": env!("CARGO_PKG_VERSION")});
        write!(out, r#"{{"log":{{"version":"1.2","creator":{creator},"entries":["#)?;
        Ok(Self { out, separator: "\n" })
    }

    pub fn write(&mut self, attempt: &ListedAttempt) -> io::Result<()> {
        let entry = serde_json::to_string(&Entry::of(attempt))?;
        self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        self.out.write_all(printable_json(&entry).as_bytes())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}}\n")?;
        self.out.flush()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry<'a> {
    started_date_time: String,
    time: f64,
    request: Request<'a>,
    response: Response<'a>,
    cache: Cache,
    timings: Timings,
    #[serde(rename = "_throttlelab")]
    ours: Ours<'a>,
}

#[derive(Serialize)]
struct Cache {}

#[derive(Serialize)]
struct Timings {
    send: f64,
    wait: f64,
    receive: f64,
}

#[derive(Serialize)]
struct Pair<'a> {
    name: &'a str,
    value: &'a str,
}

fn pair<'a>((name, value): (&'a str, &'a str)) -> Pair<'a> {
    Pair { name, value }
}

/// What requests and responses have in common.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    http_version: &'static str,
    cookies: [(); 0],
    headers: Vec<Pair<'a>>,
    headers_size: i8,
    body_size: i8,
}

impl<'a> Message<'a> {
    fn with(headers: impl Iterator<Item = Pair<'a>>) -> Self {
        let (http_version, headers) = (HTTP_VERSION, headers.collect());
        Self { http_version, cookies: [], headers, headers_size: UNKNOWN, body_size: UNKNOWN }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    method: &'a str,
    url: String,
    #[serde(flatten)]
    message: Message<'a>,
    query_string: Vec<Pair<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    post_data: Option<PostData<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PostData<'a> {
    mime_type: &'static str,
    text: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    /// Zero if none was sent, as browsers write it.
    status: u16,
    status_text: &'static str,
    #[serde(flatten)]
    message: Message<'a>,
    content: Content<'a>,
    #[serde(rename = "redirectURL")]
    redirect_url: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Content<'a> {
    size: usize,
    mime_type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<&'static str>,
}

#[derive(Serialize)]
struct Ours<'a> {
    attempt: AttemptId,
    call: AttemptId,
    r#try: u32,
    inferred: bool,
    scope: &'a str,
    reserved_tokens: u64,
    fault: Option<FaultKind>,
    origin: Option<Origin>,
    ending: Option<Ending>,
    cause: Option<Cause>,
    advice: Option<Advice>,
    wait_ms: Option<u64>,
    error: Option<&'a str>,
    request_id: Option<&'a str>,
    usage: Option<Usage>,
    finish: Option<Finish>,
}

impl<'a> Entry<'a> {
    fn of(attempt @ ListedAttempt { arrival, outcome, link, .. }: &'a ListedAttempt) -> Self {
        let outcome = outcome.as_deref();
        let refusal = outcome.and_then(|outcome| outcome.refusal.as_ref());
        let end = outcome.map_or(arrival.at, |outcome| outcome.at);
        let head = outcome.and_then(|outcome| outcome.head_at).unwrap_or(end).min(end);
        let (wait, receive) = (attempt.millis_until(head), (end - head).0 as f64 / 1e3);
        Self {
            started_date_time: format!("{:.3}", arrival.utc),
            time: attempt.millis_until(end),
            request: Request::of(arrival),
            response: Response::of(outcome),
            cache: Cache {},
            timings: Timings { send: 0.0, wait, receive },
            ours: Ours {
                attempt: arrival.id,
                call: link.call,
                r#try: link.number,
                inferred: link.inferred,
                scope: &arrival.scope,
                reserved_tokens: arrival.reserved,
                fault: arrival.fault,
                origin: outcome.map(|outcome| outcome.origin),
                ending: outcome.map(|outcome| outcome.ending),
                cause: refusal.map(|refusal| refusal.cause),
                advice: refusal.map(|refusal| refusal.advice),
                wait_ms: refusal.and_then(|refusal| refusal.wait).map(Micros::ceil_millis),
                error: outcome.and_then(Outcome::error_message),
                request_id: outcome.and_then(|outcome| outcome.request_id.as_deref()),
                usage: outcome.and_then(|outcome| outcome.usage),
                finish: outcome.and_then(|outcome| outcome.finish),
            },
        }
    }
}

impl<'a> Request<'a> {
    fn of(arrival: &'a Arrival) -> Self {
        let query = arrival.path.split_once('?').map(|(_, query)| query.split('&'));
        let parameters = query.into_iter().flatten().map(|p| p.split_once('=').unwrap_or((p, "")));
        let agent = arrival.sdk.as_deref().map(|sdk| pair(("user-agent", sdk)));
        let body = arrival.body.as_deref().filter(|body| !body.is_empty());
        Self {
            method: &arrival.method,
            url: url(arrival),
            message: Message::with(agent.into_iter()),
            query_string: parameters.map(pair).collect(),
            post_data: body.map(|text| PostData { mime_type: "application/json", text }),
        }
    }
}

impl<'a> Response<'a> {
    fn of(outcome: Option<&'a Outcome>) -> Self {
        let status = outcome.and_then(|outcome| outcome.status).unwrap_or(0);
        let known = http::StatusCode::from_u16(status).ok();
        let body = outcome.and_then(|outcome| outcome.body.as_ref());
        let text: Option<String> = body.map(|body| body.chunks.iter().map(|c| &*c.text).collect());
        Self {
            status,
            status_text: known.and_then(|status| status.canonical_reason()).unwrap_or_default(),
            message: Message::with(outcome.into_iter().flat_map(|o| o.headers.iter()).map(pair)),
            content: Content {
                size: text.as_ref().map_or(0, String::len),
                mime_type: body.map_or("x-unknown", |body| &body.content_type),
                text,
                comment: body.filter(|body| body.partial).map(|_| "only its start was recorded"),
            },
            redirect_url: "",
        }
    }
}

/// HTTP servers accept characters in a path that a URL may not hold.
fn url(Arrival { target, path, plain_http, .. }: &Arrival) -> String {
    const NOT_IN_URL: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS
        .add(b' ')
        .add(b'"')
        .add(b'<')
        .add(b'>')
        .add(b'[')
        .add(b']')
        .add(b'\\')
        .add(b'^')
        .add(b'`')
        .add(b'{')
        .add(b'|')
        .add(b'}');
    let host = &target.host;
    // A bare path, which names no host, is recorded under `localhost`.
    let scheme = if *plain_http || host == "localhost" { "http" } else { "https" };
    format!("{scheme}://{host}{}", percent_encoding::utf8_percent_encode(path, NOT_IN_URL))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url_of(host: &str, path: &str, plain_http: bool) -> String {
        let target = crate::traffic::Target { host: host.into(), ..Default::default() };
        url(&Arrival { target, path: path.into(), plain_http, ..Arrival::default() })
    }

    #[test]
    fn a_url_is_valid_whatever_the_path_held() {
        let url = url_of("llm.test", "/a b/{模}?x=%20", false);
        assert_eq!(url, "https://llm.test/a%20b/%7B%E6%A8%A1%7D?x=%20");
    }

    #[test]
    fn a_url_has_the_scheme_that_the_app_named() {
        assert_eq!(url_of("llm.test:4000", "/v1", true), "http://llm.test:4000/v1");
        assert_eq!(url_of("localhost:8443", "/v1", false), "https://localhost:8443/v1");
    }
}
