//! What is wrong with the set-up rather than with the app's retries.

use super::{MOST_NAMED, app_status, some_of};
use crate::ledger::audit::{App, Report};
use crate::traffic::TunnelFate;
use crate::traffic::text::counted;

/// What keeps the run from testing the app at all, each with its remedy.
pub fn alerts(report: &Report) -> Vec<String> {
    let hosts = |fate| {
        let hosts = report.unwatched_hosts.iter().filter(|host| host.fate == fate);
        some_of(hosts.map(|host| &*host.host), ", ")
    };
    // With one host, the flag can be copied as it is.
    let example = |fate| {
        let mut hosts = report.unwatched_hosts.iter().filter(|host| host.fate == fate);
        hosts.next().filter(|_| hosts.next().is_none()).map_or("HOST", |only| &*only.host)
    };
    let app_failed = |app: &App| !app.stopped && app.exit_code.is_some_and(|code| code != 0);
    let blocked = hosts(TunnelFate::Blocked);
    let mut alerts = Vec::new();
    if report.attempts == 0 {
        alerts.push(match hosts(TunnelFate::Passed) {
            _ if blocked.is_some() || !report.failed_handshakes.is_empty() => {
                "No LLM traffic was seen.".to_owned()
            }
            Some(passed) => format!(
                "No LLM traffic was seen, but traffic to {passed} passed unwatched. If that is \
                 the provider, add `--watch {}`.",
                example(TunnelFate::Passed)
            ),
            None if report.app.as_ref().is_some_and(app_failed) => format!(
                "No LLM traffic was seen, and {}: read its output first. If it did make calls, they \
                 went around throttlelab; add `--base-url`.",
                app_status(report).unwrap_or_default()
            ),
            None if report.app.is_some() => {
                "No LLM traffic was seen. If the app made calls, they went around throttlelab and \
                 may have been billed: add `--base-url` if its client ignores proxy variables."
                    .to_owned()
            }
            None => "No LLM traffic was seen. If the app made calls, they went around throttlelab \
                     and may have been billed: wire it with `throttlelab run -- CMD`, and add \
                     `--base-url` if its client ignores proxy variables."
                .to_owned(),
        });
    }
    alerts.extend(blocked.map(|blocked| {
        let host = example(TunnelFate::Blocked);
        format!(
            "Blocked {blocked}, since nothing may leave the machine. Add `--watch {host}` for an \
             LLM endpoint, or `--allow-host {host}` to let it through."
        )
    }));
    alerts.extend(report.failed_handshakes.iter().take(MOST_NAMED).map(|failure| {
        let handshakes = counted(failure.count, "TLS handshake");
        format!("{handshakes} for {} failed: {}", failure.host, failure.detail)
    }));
    alerts.extend(report.problems.iter().take(MOST_NAMED).cloned());
    alerts
}
