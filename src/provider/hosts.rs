//! Which hosts are watched, and whose rules a request falls under.

use std::borrow::Cow;
use std::net::IpAddr;

use http::HeaderMap;

use crate::api;
use crate::traffic::Provider;

/// Watched without being asked. Those of no [`Provider`] speak OpenAI's APIs.
const KNOWN_HOSTS: &[(&str, Option<Provider>)] = &[
    ("api.openai.com", Some(Provider::Openai)),
    (".api.openai.com", Some(Provider::Openai)),
    (".openai.azure.com", Some(Provider::Azure)),
    (".openai.azure.us", Some(Provider::Azure)),
    (".openai.azure.cn", Some(Provider::Azure)),
    (".services.ai.azure.com", Some(Provider::Azure)),
    (".models.ai.azure.com", Some(Provider::Azure)),
    (".inference.ai.azure.com", Some(Provider::Azure)),
    (".cognitiveservices.azure.com", Some(Provider::Azure)),
    (".api.cognitive.microsoft.com", Some(Provider::Azure)),
    (".azure-api.net", Some(Provider::Azure)),
    ("api.anthropic.com", Some(Provider::Anthropic)),
    ("generativelanguage.googleapis.com", Some(Provider::Gemini)),
    ("aiplatform.googleapis.com", Some(Provider::Gemini)),
    ("-aiplatform.googleapis.com", Some(Provider::Gemini)),
    ("api.groq.com", None),
    ("openrouter.ai", None),
    ("api.mistral.ai", None),
];

/// An entry that starts with `.` or `-` is a suffix.
fn known(name: &str) -> Option<&'static (&'static str, Option<Provider>)> {
    let matches =
        |entry: &str| name == entry || entry.starts_with(['.', '-']) && name.ends_with(entry);
    KNOWN_HOSTS.iter().find(|(entry, _)| matches(entry))
}

/// `host` without its port or the brackets of an IPv6 address.
pub fn host_name(host: &str) -> &str {
    match host.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => host.split(':').next(),
    }
    .unwrap_or(host)
}

/// `name` is lower-case and has no port.
pub fn is_known_host(name: &str) -> bool {
    known(name).is_some() || name.starts_with("bedrock-") && is_bedrock(name)
}

fn is_bedrock(name: &str) -> bool {
    let region = |prefix, suffix| name.strip_prefix(prefix)?.strip_suffix(suffix);
    let region =
        region("bedrock-runtime.", ".amazonaws.com").or(region("bedrock-mantle.", ".api.aws"));
    region.is_some_and(|region| !region.contains('.'))
}

/// Whether `name` (no port) is this machine by its spelling alone.
pub fn is_loopback(name: &str) -> bool {
    name == "localhost"
        || name.ends_with(".localhost")
        || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

/// The path meant by a request to a base URL, or why it must not be sent. SDKs that read the same
/// variable disagree on what it holds.
pub fn meant_path<'a>(name: &str, path: &'a str) -> Result<Cow<'a, str>, &'static str> {
    match owner(name) {
        // The AI SDK expects `/v1` in `ANTHROPIC_BASE_URL`, and Anthropic's own SDK adds it.
        Some(Provider::Anthropic) if path.starts_with("/messages") => {
            Ok(format!("/v1{path}").into())
        }
        Some(Provider::Openai)
            if path.contains("/deployments/") || path.contains("api-version=") =>
        {
            Err(
                "an Azure client took OPENAI_BASE_URL for its endpoint, and its key must not go to \
                 OpenAI; export AZURE_OPENAI_ENDPOINT before wiring the app, or wire it by proxy",
            )
        }
        _ => Ok(path.into()),
    }
}

/// The provider that owns this host.
pub(super) fn owner(host: &str) -> Option<Provider> {
    known(host_name(host))?.1
}

/// By host, then by path. Never by the auth header: the SDKs all send `Bearer`.
pub fn detect(host: &str, path: &str, headers: &HeaderMap) -> Provider {
    if let Some((_, owner)) = known(host_name(host)) {
        return owner.unwrap_or(Provider::Openai);
    }
    let (route, query) = path.split_once('?').unwrap_or((path, ""));
    let segments: Vec<&[u8]> = route.as_bytes().split(|byte| *byte == b'/').collect();
    let has = |name: &str| segments.contains(&name.as_bytes());
    let is_under = |name: &str| segments[..segments.len() - 1].contains(&name.as_bytes());
    if is_under("models") && api::names_google_method(route) || is_under("v1beta") {
        Provider::Gemini
    } else if is_under("deployments") || is_under("openai") || query.contains("api-version=") {
        Provider::Azure
    } else if has("messages") && !is_under("threads") {
        Provider::Anthropic
    } else if !has("models") {
        Provider::Openai
    // Every provider has a `/v1/models`; only the SDK's own version header tells whose it is.
    } else if headers.contains_key("anthropic-version") {
        Provider::Anthropic
    } else if headers.contains_key("x-goog-api-client") {
        Provider::Gemini
    } else {
        Provider::Openai
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_decides_before_the_path() {
        let cases = [
            ("api.openai.com", "/v1/messages", Provider::Openai),
            ("res.services.ai.azure.com", "/anthropic/v1/messages", Provider::Azure),
            ("api.groq.com", "/openai/v1/chat/completions", Provider::Openai),
            ("us-east5-aiplatform.googleapis.com:443", "/v1/x", Provider::Gemini),
            ("localhost", "/v1/messages?beta=true", Provider::Anthropic),
            ("localhost", "/messages/count_tokens", Provider::Anthropic),
            ("localhost", "/v1/threads/t/messages", Provider::Openai),
            ("localhost", "/openai/deployments/d/chat/completions", Provider::Azure),
            ("localhost", "/openai/v1/responses", Provider::Azure),
            ("localhost", "/v1/models/gemini-3:generateContent", Provider::Gemini),
            ("localhost", "/v1/models/gemini-3%3AcountTokens", Provider::Gemini),
            ("localhost", "/v1/models/llama3:8b", Provider::Openai),
            ("localhost", "/v1/models/ft:gpt-4.1:team::id", Provider::Openai),
            ("localhost", "/v1beta/openai/chat/completions", Provider::Gemini),
            ("gateway.test", "/v1/chat/completions", Provider::Openai),
        ];
        for (host, path, provider) in cases {
            assert_eq!(detect(host, path, &HeaderMap::new()), provider, "{host}{path}");
        }
    }

    #[test]
    fn a_base_url_serves_each_sdk_that_reads_it_but_sends_no_key_astray() {
        for path in ["/messages", "/v1/messages"] {
            assert_eq!(meant_path("api.anthropic.com", path).unwrap(), "/v1/messages");
        }
        let azure = "/v1/deployments/d/chat/completions?api-version=1";
        assert!(meant_path("api.openai.com", azure).is_err());
        assert_eq!(meant_path("gateway.test", azure).unwrap(), azure);
    }

    #[test]
    fn look_alike_hosts_are_not_watched() {
        for name in
            ["api.anthropic.com", "r.openai.azure.com", "bedrock-runtime.eu-west-1.amazonaws.com"]
        {
            assert!(is_known_host(name), "{name}");
        }
        for name in
            ["api.openai.com.evil.test", "notapi.openai.com", "bedrock-runtime.a.s3.amazonaws.com"]
        {
            assert!(!is_known_host(name), "{name}");
        }
    }
}
