//! Calls as the faces see them.

use std::sync::Arc;

use super::Rule;
use crate::traffic::{AttemptId, Cause, Ending, Micros};

/// The id of the call's first attempt.
pub type CallId = AttemptId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallState {
    InFlight,
    /// Its last attempt failed and a retry may still come. `until` is the end of the advised
    /// wait, if there was one; it may be past.
    Waiting {
        until: Option<Micros>,
    },
    Succeeded,
    /// Ended with good reason: waiting could not help or would take over a minute, output had
    /// been delivered, or the app cancelled it.
    Stopped,
    /// Given up after a failure that was worth a retry.
    Lost,
    /// The app was stopped, or events were lost, before the call came to an end.
    Unfinished,
}

/// One attempt of a call.
#[derive(Debug, Clone, PartialEq)]
pub struct CallAttempt {
    pub id: AttemptId,
    pub start: Micros,
    /// None while it is in flight.
    pub end: Option<Micros>,
    pub status: Option<u16>,
    pub ending: Ending,
    pub succeeded: bool,
    pub cause: Option<Cause>,
    /// When the advised wait runs out.
    pub wait_until: Option<Micros>,
    /// Nothing but an equal request ties it to the attempt before.
    pub inferred: bool,
    /// The gravest rule that it proves.
    pub rule: Option<Rule>,
}

/// What the app meant to do once: an attempt and its retries.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub scope: Arc<str>,
    pub state: CallState,
    /// More than `attempts` holds if the call is very long: then the middle is left out.
    pub attempt_count: u32,
    /// Never empty.
    pub attempts: Vec<CallAttempt>,
}

/// An attempt's place in its call.
#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    pub call: CallId,
    /// 1 for a first try.
    pub number: u32,
    /// Nothing but an equal request ties it to the attempt before.
    pub inferred: bool,
    /// What is wrong with this retry: `retried 2.3s early`.
    pub note: Option<String>,
}
