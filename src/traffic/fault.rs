//! A fault as a preset, a flag or a key states it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::flat::flat_table;
use super::quantity::Whole;
use super::text::{by_name, printable, stored_as_text};
use super::{Case, Cause, Count, Micros, OneOrMany, Replies, Selector, Share, Span, is_default};

/// What goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, strum::EnumIter)]
pub enum FaultKind {
    #[strum(disabled)]
    Refusal(Cause),
    StreamError,
    StreamCut,
    StreamTruncate,
    StreamStall,
    Reset,
    Hang,
    Latency,
    BadGateway,
    LimitReduction,
    Custom,
}

impl FaultKind {
    /// The whole catalogue.
    pub fn all() -> impl Iterator<Item = Self> {
        let causes = Cause::ALL.iter().filter(|cause| **cause != Cause::Unknown);
        causes.copied().map(Self::Refusal).chain(Self::iter())
    }

    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// One line for people.
    pub fn meaning(self) -> &'static str {
        self.words().1
    }

    pub fn needs_stream(self) -> bool {
        matches!(
            self,
            Self::StreamError | Self::StreamCut | Self::StreamTruncate | Self::StreamStall
        )
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Refusal(cause) => (cause.name(), cause.meaning()),
            Self::StreamError => ("stream-error", "the provider's error event inside a 200 stream"),
            Self::StreamCut => ("stream-cut", "the connection drops in the middle of a stream"),
            Self::StreamTruncate => ("stream-truncate", "a stream ends cleanly with no end marker"),
            Self::StreamStall => ("stream-stall", "a stream goes silent and stays open"),
            Self::Reset => ("reset", "the connection is reset before any response"),
            Self::Hang => ("hang", "no response ever comes"),
            Self::Latency => ("latency", "the response comes late"),
            Self::BadGateway => ("bad-gateway", "an HTML 502 page from the provider's edge"),
            Self::LimitReduction => {
                ("limit-reduction", "the limit in force drops below the set one")
            }
            Self::Custom => ("custom", "your own status, headers and body"),
        }
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for FaultKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        by_name("fault", name, Self::all())
    }
}

/// The wait that an injected refusal advertises: `5s`, `none`, `long`, `date` or `date 30s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hint {
    Exact(Span),
    Absent,
    /// Sent as an HTTP date.
    Date(Span),
}

impl Hint {
    /// Past the 60 s beyond which some SDKs discard a hint and retry at once.
    pub const LONG: Self = Self::Exact(Span(Micros::secs(90)));
}

impl FromStr for Hint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let typed = text.trim().to_lowercase();
        let span = |span: &str| span.parse().ok().filter(|span: &Span| span.0 > Micros::ZERO);
        let hint = match typed.as_str() {
            "none" | "absent" => Some(Self::Absent),
            "long" => Some(Self::LONG),
            "date" => Some(Self::Date(Span(Micros::secs(3)))),
            other => match other.strip_prefix("date") {
                Some(wait) => span(wait).map(Self::Date),
                None => span(other).map(Self::Exact),
            },
        };
        hint.ok_or_else(|| {
            let text = printable(text);
            format!("`{text}` is not a wait hint; write a time above zero such as 5s, or none, long, date or `date 30s`")
        })
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exact(wait) => wait.fmt(f),
            Self::Absent => f.write_str("none"),
            Self::Date(wait) => write!(f, "date {wait}"),
        }
    }
}

stored_as_text!(FaultKind, Hint);

/// One `[[fault]]` of a preset; `docs/faults.md` describes each field.
///
/// With no trigger it hits every matching request until it is cleared.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, rename_all = "kebab-case")]
pub struct Fault {
    /// A later fault with the same id replaces this one.
    #[serde(skip_serializing_if = "is_default")]
    pub id: String,
    /// Of several, each hit picks one at random.
    pub name: OneOrMany<FaultKind>,
    /// Its place among holds, window limits and mocks. With none it is asked before them all.
    #[serde(deserialize_with = "Whole::read_option", skip_serializing_if = "is_default")]
    pub order: Option<u32>,

    #[serde(skip_serializing_if = "is_default")]
    pub count: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub share: Option<Share>,
    #[serde(skip_serializing_if = "is_default")]
    pub every: Option<Count>,
    #[serde(rename = "for", skip_serializing_if = "is_default")]
    pub duration: Option<Span>,
    /// Matching requests to let through first.
    #[serde(deserialize_with = "Whole::read", skip_serializing_if = "is_default")]
    pub skip: u64,

    #[serde(flatten, skip_deserializing)]
    pub selector: Selector,

    #[serde(skip_serializing_if = "is_default")]
    pub retry_after: Option<Hint>,
    /// A refusal arrives inside a 200 stream, and so waits for a streamed request.
    #[serde(skip_serializing_if = "is_default")]
    pub in_stream: bool,
    /// Output events delivered before a stream fault strikes.
    #[serde(deserialize_with = "Whole::read_option", skip_serializing_if = "is_default")]
    pub after: Option<u64>,
    /// The error that `stream-error` sends.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<Cause>,
    /// How long `latency`, `hang` or `stream-stall` lasts, or how late a refusal comes.
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Option<Span>,
    /// Each delay is drawn evenly from `delay` up to this.
    #[serde(skip_serializing_if = "is_default")]
    pub longest_delay: Option<Span>,
    /// What `limit-reduction` leaves of the limit.
    #[serde(skip_serializing_if = "is_default")]
    pub to: Option<Share>,
    /// What `custom` sends, to the requests that no case matches.
    #[serde(flatten, skip_deserializing)]
    pub replies: Replies,
    /// The first that matches decides.
    #[serde(skip_serializing_if = "is_default")]
    pub case: Arc<[Case]>,
}

flat_table!(Fault: selector, replies);

impl Fault {
    /// A fault that hits every request until cleared. Its id is its name.
    pub fn new(kind: FaultKind) -> Self {
        Self { id: kind.name().to_owned(), name: OneOrMany(vec![kind]), ..Self::default() }
    }

    /// The same, for the next `count` requests only.
    pub fn next(kind: FaultKind, count: u64) -> Self {
        Self { count: Some(Count(count)), ..Self::new(kind) }
    }

    /// Its name, or how many it picks from.
    pub fn title(&self) -> String {
        let replies = self.replies.len() + self.case.iter().map(|c| c.replies.len()).sum::<usize>();
        match &*self.name {
            [FaultKind::Custom] if replies > 1 => format!("one of {replies} errors"),
            [kind] => kind.name().to_owned(),
            kinds => format!("one of {} errors", kinds.len()),
        }
    }

    /// When it strikes, for people: `5% of requests, for 20s`.
    pub fn trigger(&self) -> String {
        let parts = [
            self.count.map(|count| format!("next {}", count.0)),
            self.share.map(|share| format!("{share} of requests")),
            self.every.map(|every| format!("1 in {} requests", every.0)),
            self.duration.map(|duration| format!("for {}", duration.0)),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if parts.is_empty() { "until cleared".to_owned() } else { parts.join(", ") }
    }
}
