//! Without a screen: one line for each attempt, and a log of everything else.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::sync::Arc;
use std::thread::JoinHandle;

use jiff::tz::TimeZone;
use rustc_hash::{FxHashMap, FxHashSet};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::Writer;

use super::output::wants_colour;
use crate::instance::Handle;
use crate::ledger::audit::Link;
use crate::traffic::text::printable;
use crate::traffic::{Arrival, AttemptId, Ending, Event, Outcome, TunnelFate};

/// A complaint is logged once, until this many different ones have been.
const MOST_REMEMBERED: usize = 1_000;

/// Logs go to stderr, at the level that `RUST_LOG` sets.
pub fn start_logging() {
    let level = std::env::var("RUST_LOG").ok().filter(|level| !level.is_empty());
    let level = level.and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    // As the attempts' lines have it, among which these appear.
    let clock: fn(&mut Writer) -> std::fmt::Result =
        |line| write!(line, "{:.3}", TimeZone::system().to_datetime(jiff::Timestamp::now()).time());
    let logs = tracing_subscriber::fmt()
        .with_timer(clock)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false);
    logs.with_ansi(wants_colour(&io::stderr())).with_writer(io::stderr).init();
}

/// Writes the attempts' lines to `out` until the instance stops.
pub fn follow(handle: &Handle, mut out: impl Write + Send + 'static) -> JoinHandle<()> {
    let feed = handle.subscribe(true);
    std::thread::spawn(move || {
        let (zone, mut lines, mut logged) =
            (TimeZone::system(), String::new(), FxHashSet::default());
        let mut open: FxHashMap<AttemptId, Arc<Arrival>> = FxHashMap::default();
        let mut links: FxHashMap<AttemptId, Link> = FxHashMap::default();
        for batch in feed {
            links.extend(batch.links.iter().cloned());
            for event in &batch.events {
                match event {
                    Event::Begin(arrival) => _ = open.insert(arrival.id, arrival.clone()),
                    Event::End(outcome) => {
                        if let Some(arrival) = open.remove(&outcome.id) {
                            let _ = write_line(
                                &mut lines,
                                &zone,
                                &arrival,
                                outcome,
                                links.remove(&outcome.id),
                            );
                        }
                    }
                    Event::Gap { lost, .. } => {
                        (open, links) = Default::default();
                        tracing::warn!("{lost} events were not shown: output could not keep up");
                    }
                    other => log(other, &mut logged),
                }
            }
            // Traffic goes on even if nobody reads our output.
            let _ = out.write_all(lines.as_bytes()).and_then(|()| out.flush());
            lines.clear();
        }
    })
}

fn log(event: &Event, logged: &mut FxHashSet<String>) {
    let (is_trouble, message) = match event {
        Event::Command { command, by, .. } => {
            logged.clear();
            return tracing::info!(%by, "{}", printable(&command.to_string()));
        }
        Event::Tunnel { host, fate: TunnelFate::Passed, .. } => {
            (false, format!("{host} passed unmetered; add --watch {host} if it is an LLM host"))
        }
        Event::Tunnel { host, fate, detail, .. } => {
            (true, format!("{host} {fate}: {}", detail.as_deref().unwrap_or_default()))
        }
        Event::Handshake { host, detail, .. } => (true, format!("{host}: {detail}")),
        Event::Problem { message, .. } => (true, message.clone()),
        _ => return,
    };
    if logged.len() >= MOST_REMEMBERED {
        logged.clear();
    }
    match logged.insert(message.clone()) {
        true if is_trouble => tracing::warn!("{}", printable(&message)),
        true => tracing::info!("{}", printable(&message)),
        false => {}
    }
}

fn write_line(
    line: &mut String,
    zone: &TimeZone,
    arrival: &Arrival,
    outcome: &Outcome,
    link: Option<Link>,
) -> std::fmt::Result {
    write!(line, "{:.3} ", zone.to_datetime(arrival.utc).time())?;
    match outcome.status {
        Some(status) => line.push_str(itoa::Buffer::new().format(status)),
        None => line.push_str("---"),
    }
    let route = arrival.route();
    for part in [
        " ",
        &arrival.method,
        " ",
        &printable(route),
        "  ",
        &printable(&arrival.scope),
        "  ",
        outcome.origin.name(),
    ] {
        line.push_str(part);
    }
    match (&outcome.refusal, arrival.fault) {
        (Some(refusal), _) => {
            write!(line, "  {}: {}", refusal.cause, refusal.advice)?;
            refusal.wait.map_or(Ok(()), |wait| write!(line, " {wait}"))?;
        }
        (None, Some(fault)) => write!(line, "  {fault}")?,
        (None, None) => {}
    }
    if let Some(usage) = outcome.usage {
        let mark = if usage.estimated { "~" } else { "" };
        for (name, mark, tokens) in [
            ("  in ", mark, usage.input),
            (" out ", mark, usage.output),
            (" reserved ", "", arrival.reserved),
        ] {
            line.extend([name, mark, itoa::Buffer::new().format(tokens)]);
        }
    }
    write!(line, "  {}", outcome.at - arrival.at)?;
    if outcome.ending != Ending::Complete {
        write!(line, "  {}", outcome.ending)?;
    }
    if let Some(Link { number, note, .. }) = link {
        write!(line, "  try {number}{}", note.map(|note| format!(", {note}")).unwrap_or_default())?;
    }
    if let Some(error) = &outcome.error {
        write!(line, "  {}", printable(error))?;
    }
    line.write_char('\n')
}
