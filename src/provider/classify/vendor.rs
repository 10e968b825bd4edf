//! Whose error it is: a provider that we imitate, or one that we only read.

use std::sync::LazyLock;

use super::Response;
use super::body::ErrorText;
use crate::provider::hosts::host_name;
use crate::provider::wording::{Ranked, patterns};
use crate::traffic::Provider;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Vendor {
    Openai,
    Azure,
    Anthropic,
    Gemini,
    Apim,
    Bedrock,
    Groq,
    Openrouter,
    Mistral,
    Litellm,
    Unknown,
}

use Vendor::{Anthropic, Apim, Azure, Bedrock, Gemini, Groq, Mistral, Openai, Openrouter};

const DOMAINS: [(&str, Vendor); 14] = [
    ("openai.com", Openai),
    ("chatgpt.com", Openai),
    ("azure.com", Azure),
    ("azure.us", Azure),
    ("azure.cn", Azure),
    ("cognitive.microsoft.com", Azure),
    ("azure-api.net", Apim),
    ("anthropic.com", Anthropic),
    ("googleapis.com", Gemini),
    ("amazonaws.com", Bedrock),
    ("api.aws", Bedrock),
    ("groq.com", Groq),
    ("openrouter.ai", Openrouter),
    ("mistral.ai", Mistral),
];

const HEADER_PREFIXES: [(&str, Vendor); 10] = [
    ("x-ms-", Azure),
    ("apim-request-id", Azure),
    ("policy-id", Azure),
    ("x-apim-", Apim),
    ("x-amzn-errortype", Bedrock),
    ("anthropic-", Anthropic),
    ("openai-", Openai),
    ("x-groq-", Groq),
    ("mistral-", Mistral),
    ("x-ratelimit-limit-req-minute", Mistral),
];

type Marks = LazyLock<Ranked<Vendor>>;

/// Words that only one vendor writes. They outrank the host, which may be passing them on.
static SIGNATURES: Marks = LazyLock::new(|| {
    Ranked::new([
        (Apim, r"token (limit|quota) (is exceeded|will exceed)|out of call volume quota"),
        (Apim, r"statuscode\W+429\W+message\W+rate limit is exceeded"),
        (Azure, r"azure ?openai|azureexception|aka\.ms/|pricing tier|ratelimitreached|userbymodel"),
        (Azure, r"your requests to \S+ for |provisioned-managed|switching to provisioned"),
        (Gemini, r"ai\.google\.dev|google\.rpc|generativelanguage|resource_exhausted|ai\.studio"),
        (Groq, r"groq\.com|groqexception"),
        (Openai, r"platform\.openai\.com"),
    ])
});

/// Shapes and names that others imitate or host, used when nothing better is known.
static LIKENESSES: Marks = LazyLock::new(|| {
    Ranked::new([
        (Bedrock, r"bedrock|throttlingexception|please wait before trying again"),
        (Azure, r"azure|rate limit is exceeded\. try again"),
        (Groq, r"groq|service tier `"),
        (Mistral, r"mistral|object\W+error\W+message|service tier capacity"),
        (Anthropic, r"anthropic|claude|overloaded_error|req_011|x-api-key|prompt is too long"),
        (Gemini, r"google|gemini|vertex|resource has been exhausted"),
        (Gemini, r"status\W+(unavailable|invalid_argument|permission_denied|internal)\b"),
        (Openai, r"openai|organization org-|insufficient_quota|slow_down|server_is_overloaded"),
        (Openai, r"context_length_exceeded|usage_limit_reached|_spend_limit_exceeded"),
        (Anthropic, r"type\W+error\W+(error\W+)?type\W+\w+_error"),
    ])
});

patterns! {
    LITELLM = r"litellm|received model group|no deployments available";
    OPENROUTER = r"openrouter|provider_name|free-models-per-";
}

impl Vendor {
    /// Who wrote the error, and so whose quirks apply.
    pub fn author(response: &Response, error: &ErrorText) -> Self {
        let marked = |marks: &Marks| marks.meaning(&error.lower);
        let sent = |prefix| response.headers.iter().any(|(name, _)| name.starts_with(prefix));
        let hinted = response.provider.map(|provider| match provider {
            Provider::Openai => Openai,
            Provider::Azure => Azure,
            Provider::Anthropic => Anthropic,
            Provider::Gemini => Gemini,
        });
        marked(&SIGNATURES)
            .or_else(|| {
                hinted.filter(|vendor| *vendor != Openai && Self::at(response) == Some(Openai))
            })
            .or_else(|| Self::at(response))
            .or_else(|| hinted.filter(|vendor| *vendor != Openai))
            .or_else(|| HEADER_PREFIXES.iter().find(|(prefix, _)| sent(*prefix)).map(|h| h.1))
            .or_else(|| response.path.contains("/openai/deployments/").then_some(Azure))
            .or_else(|| marked(&LIKENESSES))
            .or(hinted)
            .unwrap_or(Self::Unknown)
    }

    /// The gateway that passed the error on, if one did.
    pub fn gateway(response: &Response, error: &ErrorText) -> Option<Self> {
        match Self::at(response) {
            Some(Openrouter) => Some(Openrouter),
            Some(_) => None,
            None if error.has(&LITELLM) => Some(Self::Litellm),
            None => error.has(&OPENROUTER).then_some(Openrouter),
        }
    }

    fn at(response: &Response) -> Option<Self> {
        let host = host_name(response.host);
        let under = |domain| {
            host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        DOMAINS.iter().find(|(domain, _)| under(*domain)).map(|(_, vendor)| *vendor)
    }
}
