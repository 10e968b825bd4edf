//! The product's words as types. Every other module builds on these; they build on nothing.
//!
//! The serialised forms of [`Event`] and [`Settings`] are the recording and preset formats, which
//! users store: a field may be added with a default, but never renamed or given a new meaning.

mod attempt;
mod canned;
mod cause;
mod check;
mod command;
mod event;
mod fault;
mod flat;
mod headers;
mod hide_keys;
mod level;
mod limit;
mod pattern;
mod quantity;
pub mod redact;
mod selector;
mod settings;
pub mod text;
mod time;
mod url;

pub use attempt::{
    Api, Arrival, Attempt, AttemptId, Ending, Fingerprint, Finish, Origin, Outcome, Provider,
    ReplyBody, ReplyChunk, Target, Usage,
};
pub use canned::{Canned, Case, Choice, HeaderTable, Hold, Mock, Replies};
pub use cause::{Advice, Cause, Refusal};
pub use check::check_pools;
pub use command::{Author, Command};
pub use event::{ActiveFault, Event, RunInfo, ScopeLevels, State, TunnelFate, Upstream};
pub use fault::{Fault, FaultKind, Hint};
pub use headers::Headers;
pub use level::{Dimension, Level, Recovery, Role};
pub use limit::{Charge, Limit, LimitKind, Owner, Period, Pool, PoolScope, Ramp, Spend};
pub use pattern::{OneOrMany, Patterns};
pub use quantity::{Count, Dollars, Share};
pub use selector::{HeaderPatterns, Selector};
pub use settings::{ClockStart, Settings, Step};
pub use time::{Micros, Span};
pub use url::{UrlPattern, Urls};

/// Lets serde leave out fields that hold nothing.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
