//! How the common SDKs retry when left alone, and the settings that change it.

use super::end::{Hint, HintSource};
use crate::traffic::{Arrival, Micros};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sdk {
    OpenaiPython,
    /// Up to version 6.
    OpenaiNode,
    /// From version 7, which discards long hints.
    OpenaiNode7,
    AnthropicPython,
    AnthropicNode,
    /// Another SDK that numbers its retries.
    Numbering,
    /// Vercel's AI SDK.
    Ai,
    Genai,
    /// A plain HTTP client: every retry is the app's.
    #[default]
    Plain,
}

impl Sdk {
    /// The retries that every retrying SDK makes unless told otherwise.
    pub const STOCK_RETRIES: u32 = 2;

    pub fn of(arrival: &Arrival) -> Self {
        let agent = arrival.sdk.as_deref().unwrap_or_default();
        let (product, rest) = agent.split_once('/').unwrap_or((agent, ""));
        let (openai, anthropic) = (product.ends_with("OpenAI"), product.contains("Anthropic"));
        let (python, node) = (rest.starts_with("Python"), rest.strip_prefix("JS "));
        match node {
            _ if openai && python => Self::OpenaiPython,
            _ if anthropic && python => Self::AnthropicPython,
            Some(version) if openai => match version.split('.').next().map(str::parse::<u32>) {
                Some(Ok(..7)) => Self::OpenaiNode,
                _ => Self::OpenaiNode7,
            },
            Some(_) if anthropic => Self::AnthropicNode,
            _ if arrival.retry_count.is_some() => Self::Numbering,
            _ if product == "ai" || product.starts_with("ai-sdk") => Self::Ai,
            _ if product == "google-genai-sdk" => Self::Genai,
            _ => Self::Plain,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::OpenaiPython => "openai for Python",
            Self::OpenaiNode => "openai for Node",
            Self::OpenaiNode7 => "openai 7 for Node",
            Self::AnthropicPython => "anthropic for Python",
            Self::AnthropicNode => "@anthropic-ai/sdk",
            Self::Numbering => "the SDK",
            Self::Ai => "the AI SDK",
            Self::Genai => "google-genai",
            Self::Plain => "the HTTP client",
        }
    }

    /// Whether its own retry waits for this hint.
    pub fn heeds(self, hint: &Hint) -> bool {
        let in_header = hint.source == HintSource::Header;
        match self {
            Self::OpenaiNode7 => in_header && hint.advised <= Micros::MINUTE,
            Self::Ai => in_header && hint.advised < Micros::MINUTE,
            Self::Genai => false,
            Self::Plain => hint.source != HintSource::Prose,
            _ => in_header,
        }
    }

    /// For an SDK that does not number its retries: the least it sleeps before a retry, when it
    /// has already made `earlier` ones.
    pub fn own_delay(self, earlier: u32, hint: Option<&Hint>) -> Option<Micros> {
        let first = match (self, hint.filter(|hint| self.heeds(hint))) {
            (Self::Ai, Some(hint)) => return Some(hint.advised),
            (Self::Ai, None) => 2,
            (Self::Genai, _) => 1,
            _ => return None,
        };
        Some(Micros::secs(first << earlier.min(16)))
    }

    /// How often it retries unless told otherwise.
    pub fn stock_retries(self) -> u32 {
        if matches!(self, Self::Genai | Self::Plain) { 0 } else { Self::STOCK_RETRIES }
    }

    /// How long it sleeps before a retry, or None if the hint is too long for it to retry at all.
    /// `luck`, from 0 to 1, is its jitter.
    pub fn sleep(self, earlier: u32, hint: Option<&Hint>, luck: f64) -> Option<Micros> {
        match hint.filter(|hint| self.heeds(hint)) {
            Some(hint) if self == Self::OpenaiPython && hint.advised > Micros::secs(120) => None,
            Some(hint) => Some(hint.advised),
            None => self.own_delay(earlier, None).or_else(|| {
                let backoff = 0.5 * f64::from(1 << earlier.min(4));
                Some(Micros::from_secs_f64(backoff * (1.0 - luck / 4.0)))
            }),
        }
    }

    /// The setting that turns its own retries off.
    pub fn retries_off(self) -> Option<&'static str> {
        match self {
            Self::OpenaiPython | Self::AnthropicPython => Some("`max_retries=0`"),
            Self::OpenaiNode | Self::OpenaiNode7 | Self::AnthropicNode | Self::Ai => {
                Some("`maxRetries: 0`")
            }
            Self::Numbering => Some("a retry limit of 0"),
            Self::Genai => Some("`HttpRetryOptions(attempts=1)`"),
            Self::Plain => None,
        }
    }

    /// The setting that says how often it retries.
    pub fn retry_setting(self) -> Option<&'static str> {
        match self {
            Self::OpenaiPython | Self::AnthropicPython => Some("`max_retries`"),
            Self::OpenaiNode | Self::OpenaiNode7 | Self::AnthropicNode | Self::Ai => {
                Some("`maxRetries`")
            }
            Self::Numbering => Some("the retry limit"),
            Self::Genai => Some("`retry_options`"),
            Self::Plain => None,
        }
    }

    /// How to bound a silent response.
    pub fn timeout_advice(self) -> &'static str {
        match self {
            Self::OpenaiPython | Self::AnthropicPython => {
                "pass `timeout=` in seconds; the default is 10 minutes"
            }
            Self::OpenaiNode | Self::OpenaiNode7 | Self::AnthropicNode => {
                "set `timeout`, and pass an abort `signal` to bound a stream that has begun"
            }
            Self::Ai => "pass `abortSignal: AbortSignal.timeout(ms)`",
            Self::Genai => "set `HttpOptions(timeout=ms)`",
            Self::Numbering | Self::Plain => "set a read timeout",
        }
    }
}
