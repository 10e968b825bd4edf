//! What happens in a run. Everything a person sees is a fold over these, in order.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::text::{named_enum, printable, stored_as_text};
use super::{
    Arrival, AttemptId, Author, Command, Fault, Fingerprint, Headers, Hold, Level, Limit, Micros,
    Mock, Outcome, Pool, Step, Urls, is_default,
};

/// What stays the same for a whole run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    /// The version of throttlelab.
    pub release: String,
    /// The moment that the run's monotonic clock counts from.
    pub started: Timestamp,
    pub seed: u64,
    pub listen: String,
    pub upstream: Upstream,
    /// Whether attempts carry their bodies.
    pub bodies: bool,
}

impl RunInfo {
    /// Whether nothing is meant to leave the machine.
    pub fn is_offline(&self) -> bool {
        matches!(self.upstream, Upstream::Simulated | Upstream::Replay)
    }
}

/// Who answers watched requests.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Upstream {
    /// The host that the app named.
    #[default]
    Provider,
    Simulated,
    Replay,
    /// The URL of `--upstream`.
    Server(String),
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Provider => "provider",
            Self::Simulated => "simulated",
            Self::Replay => "replay",
            Self::Server(url) => url,
        })
    }
}

impl FromStr for Upstream {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "provider" => Ok(Self::Provider),
            "simulated" => Ok(Self::Simulated),
            "replay" => Ok(Self::Replay),
            url if url.contains("://") => Ok(Self::Server(url.into())),
            other => Err(format!("unknown upstream `{}`", printable(other))),
        }
    }
}

stored_as_text!(Upstream);

/// A fault in force.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ActiveFault {
    pub fault: Fault,
    /// Hits to go. Each later arrival that names this fault's id uses one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<Micros>,
}

/// The limiters that one scope's requests draw on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScopeLevels {
    pub scope: Arc<str>,
    pub levels: Vec<Level>,
}

/// The settings in force and the level of every limiter.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub presets: Vec<String>,
    pub limits: Vec<Limit>,
    #[serde(skip_serializing_if = "is_default")]
    pub pools: Vec<Pool>,
    pub faults: Vec<ActiveFault>,
    #[serde(skip_serializing_if = "is_default")]
    pub watch: Urls,
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Vec<Hold>,
    /// Not stored: they stand for the upstream, whose replies a recording leaves out.
    #[serde(skip)]
    pub mocks: Vec<Mock>,
    /// The steps still to come. Each is due at `timeline_start` plus its time.
    #[serde(skip_serializing_if = "is_default")]
    pub timeline: Vec<Step>,
    /// None while the timeline waits for the first request.
    #[serde(skip_serializing_if = "is_default")]
    pub timeline_start: Option<Micros>,
    /// Every scope seen so far, with no levels if nothing limits it.
    pub scopes: Vec<ScopeLevels>,
}

named_enum!(
    "fate",
    /// What became of traffic to a host that is not watched.
    pub enum TunnelFate {
        Passed,
        /// Refused, since nothing may leave the machine while simulating or replaying.
        Blocked,
        Failed,
    }
);

/// One line of a recording. Times never decrease from one event to the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// The state at the start, or after it changed by itself, as when a fault ran out.
    Checkpoint {
        at: Micros,
        state: Arc<State>,
    },
    /// A command, with the state it left.
    Command {
        at: Micros,
        by: Author,
        command: Command,
        state: Arc<State>,
    },
    Begin(Arc<Arrival>),
    /// A stream's head went out (with `headers`), or it has delivered more.
    Progress {
        at: Micros,
        id: AttemptId,
        delivered: u64,
        #[serde(default, skip_serializing_if = "is_default")]
        headers: Headers,
        #[serde(default, skip_serializing_if = "is_default")]
        levels: Vec<Level>,
    },
    End(Arc<Outcome>),
    /// Traffic to an unwatched host. `detail` says why it was blocked or failed.
    Tunnel {
        at: Micros,
        host: String,
        fate: TunnelFate,
        #[serde(default, skip_serializing_if = "is_default")]
        detail: Option<String>,
    },
    /// A client broke off the TLS handshake; `detail` has the likely cause and the fix.
    Handshake {
        at: Micros,
        host: String,
        detail: String,
    },
    /// Something else the user should fix, such as a wrong base URL or a broken preset edit.
    Problem {
        at: Micros,
        message: String,
    },
    /// Arguments are left out, since they can hold keys.
    AppStart {
        at: Micros,
        program: String,
    },
    /// `code` is None if a signal ended it; `stopped` if we did.
    AppEnd {
        at: Micros,
        code: Option<i32>,
        stopped: bool,
    },
    /// How many calls a clean run of the app made with each request.
    Expected {
        at: Micros,
        calls: Vec<(Fingerprint, u32)>,
    },
    /// Events were lost here, or came before the recording began.
    Gap {
        at: Micros,
        lost: u64,
    },
    /// Time passed: a report was taken, or the recording or the run ended.
    Tick {
        at: Micros,
    },
}

impl Event {
    pub fn at(&self) -> Micros {
        match self {
            Self::Begin(arrival) => arrival.at,
            Self::End(outcome) => outcome.at,
            Self::Checkpoint { at, .. }
            | Self::Command { at, .. }
            | Self::Progress { at, .. }
            | Self::Tunnel { at, .. }
            | Self::Handshake { at, .. }
            | Self::Problem { at, .. }
            | Self::AppStart { at, .. }
            | Self::AppEnd { at, .. }
            | Self::Expected { at, .. }
            | Self::Gap { at, .. }
            | Self::Tick { at } => *at,
        }
    }

    /// Whether the figures start over here.
    pub fn is_reset(&self) -> bool {
        matches!(self, Self::Command { command: Command::Reset, .. })
    }

    /// The state that this event carries, if any.
    pub fn state(&self) -> Option<&Arc<State>> {
        match self {
            Self::Checkpoint { state, .. } | Self::Command { state, .. } => Some(state),
            _ => None,
        }
    }
}
