//! The demo's three clients. They send real HTTP through the listener, like any app.

use std::time::Duration;

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::json;
use tokio::time::sleep;

use crate::instance::Handle;
use crate::provider::classify::{Response, classify};
use crate::traffic::{Advice, Headers, Micros, Provider};

pub const PRESET: &str = "openai-small";

const TOPICS: [&str; 5] =
    ["a late delivery", "a double charge", "a lost password", "a damaged parcel", "a refund"];

#[derive(Clone)]
struct DemoClient {
    handle: Handle,
    http: Client<HttpConnector, Full<Bytes>>,
    name: &'static str,
    max_tokens: u64,
    /// Whether it asks for the provider's smaller model, which has limits of its own.
    small: bool,
}

enum Answer {
    Done,
    Refused(Advice, Option<Micros>),
}

/// Runs the clients on a thread of their own, for as long as the program does.
pub fn start(handle: &Handle) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let http = Client::builder(TokioExecutor::new()).build_http();
    let app = |name, max_tokens, small| DemoClient {
        handle: handle.clone(),
        http: http.clone(),
        name,
        max_tokens,
        small,
    };
    let (careful, careless) =
        (app("careful-client", 400, false), app("careless-client", 4_000, false));
    let background = app("background-client", 300, true);
    std::thread::spawn(move || {
        runtime.block_on(async {
            tokio::join!(
                careful.chat(Duration::from_millis(400)),
                careless.batches(),
                background.chat(Duration::from_secs(3))
            )
        })
    });
    Ok(())
}

impl DemoClient {
    /// One call at a time. It waits as long as it is told, and stops when waiting cannot help.
    async fn chat(self, rest: Duration) {
        for ticket in 1.. {
            for retries in 0..6 {
                match self.send(ticket, retries).await {
                    Answer::Done => break,
                    Answer::Refused(Advice::Wait, hint) => {
                        let backoff = Micros::from_secs_f64(
                            rand::random_range(0.6..1.0) * f64::from(1 << retries),
                        );
                        sleep(hint.unwrap_or(backoff).into()).await;
                    }
                    Answer::Refused(..) => {
                        sleep(Duration::from_secs(3)).await;
                        break;
                    }
                }
            }
            sleep(rest).await;
        }
    }

    /// Batches with a far too generous output cap, retried at once whatever the refusal says.
    async fn batches(self) {
        for batch in 1.. {
            sleep(Duration::from_secs(if batch == 1 { 2 } else { 35 })).await;
            for job in 0..11 {
                let app = self.clone();
                tokio::spawn(async move {
                    for retries in 0..3 {
                        if matches!(app.send(batch * 1_000 + job, retries).await, Answer::Done) {
                            break;
                        }
                        sleep(Duration::from_millis(150)).await;
                    }
                });
                sleep(Duration::from_millis(450)).await;
            }
        }
    }

    /// The provider that the presets in force are about, so that switching them shows something.
    fn provider(&self) -> Provider {
        let state = self.handle.glance().state;
        let of_faults = state.faults.iter().map(|active| active.fault.selector.provider);
        state
            .limits
            .iter()
            .map(|limit| limit.selector.provider)
            .chain(of_faults)
            .flatten()
            .next()
            .unwrap_or_default()
    }

    async fn send(&self, ticket: u64, retries: u32) -> Answer {
        let topic = TOPICS[ticket as usize % TOPICS.len()];
        let thread = format!("The customer has written again about {topic}. ")
            .repeat(20 + ticket as usize * 7 % 30);
        let prompt = format!("Draft a reply to ticket {ticket}. {thread}");
        let chat = |model| {
            let messages = json!([{"role": "user", "content": prompt}]);
            json!({"model": model, "max_tokens": self.max_tokens, "stream": true, "messages": messages})
        };
        let sized = |large, small| if self.small { small } else { large };
        let mut openai_chat = chat(sized("gpt-4.1", "gpt-4.1-mini"));
        openai_chat["stream_options"] = json!({"include_usage": true});
        let (path, body) = match self.provider() {
            Provider::Openai => ("/v1/chat/completions".into(), openai_chat),
            Provider::Azure => {
                let deployment = sized("chat", "batch");
                (
                    format!(
                        "/openai/deployments/{deployment}/chat/completions?api-version=2024-10-21"
                    ),
                    openai_chat,
                )
            }
            Provider::Anthropic => {
                ("/v1/messages".into(), chat(sized("claude-sonnet-5", "claude-haiku-4-5")))
            }
            Provider::Gemini => (
                format!(
                    "/v1beta/models/{}:streamGenerateContent?alt=sse",
                    sized("gemini-2.5-flash", "gemini-2.5-flash-lite")
                ),
                json!({"contents": [{"parts": [{"text": prompt}]}], "generationConfig": {"maxOutputTokens": self.max_tokens}}),
            ),
        };
        let token = self.handle.token().map(|token| format!("/t/{token}")).unwrap_or_default();
        let request = http::Request::post(format!("http://{}{token}{path}", self.handle.address()))
            .header("content-type", "application/json")
            .header("user-agent", self.name)
            .header("authorization", format!("Bearer demo-{}", self.name))
            .header("x-stainless-retry-count", retries);
        let answered = async {
            let (head, body) =
                self.http.request(request.body(body.to_string().into())?).await?.into_parts();
            // A stream that has begun is never sent again, however it ends.
            let body =
                body.collect().await.map(http_body_util::Collected::to_bytes).unwrap_or_default();
            anyhow::Ok(read(head.status.as_u16(), &head.headers, &body))
        };
        let in_time = tokio::time::timeout(Duration::from_secs(20), answered).await;
        in_time.map_or(Answer::Done, |answer| answer.unwrap_or(Answer::Refused(Advice::Wait, None)))
    }
}

fn read(status: u16, headers: &HeaderMap, body: &[u8]) -> Answer {
    let headers: Headers =
        headers.iter().filter_map(|(name, value)| Some((name, value.to_str().ok()?))).collect();
    let (body, utc) = (&String::from_utf8_lossy(body), jiff::Timestamp::now());
    let response = Response {
        provider: None,
        host: "",
        path: "",
        status: Some(status),
        headers: &headers,
        body,
        utc,
    };
    let refusal = (status >= 400).then(|| classify(&response)).flatten();
    refusal.map_or(Answer::Done, |refusal| Answer::Refused(refusal.advice, refusal.wait))
}
