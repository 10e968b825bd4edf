//! The real binary, over real sockets on loopback.

#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

mod harness;

mod architecture;
mod azure;
mod bounds;
mod check;
mod cli;
mod clients;
mod clock;
#[cfg(unix)]
mod compare;
mod control;
mod devproxy;
mod explain;
mod faults;
mod forwarding;
mod import;
mod metering;
mod parsers;
mod recording;
mod report;
#[cfg(unix)]
mod run;
mod safety;
#[cfg(unix)]
mod signals;
mod tls;
#[cfg(unix)]
mod tui;
mod upstreams;
mod whatif;
