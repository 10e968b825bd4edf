//! What an estimate takes for granted, in words.

use std::cmp::Reverse;

use super::Changes;
use super::coverage::{Coverage, unrecorded_note};
use super::recording::{Answer, Client, Recording};
use crate::traffic::text::{counted, grouped};

const MOST_CLIENTS_DESCRIBED: usize = 4;

pub(super) fn of(recording: &Recording, changes: &Changes) -> Vec<String> {
    let mut notes = about_clients(recording, changes);
    notes.extend(Coverage::of(recording, changes).and_then(|preset| preset.note()));
    notes.extend(changes.preset.as_ref().and_then(unrecorded_note));
    notes.extend(about_the_upstream(recording, changes).into_iter().flatten());
    notes.extend(about_the_recording(recording).into_iter().flatten());
    notes
}

fn about_clients(recording: &Recording, changes: &Changes) -> Vec<String> {
    let mut clients: Vec<&Client> = recording.clients.iter().collect();
    clients.retain(|client| !client.calls.is_empty());
    clients.sort_by_cached_key(|client| Reverse(client.calls.len() as u64));
    let describe = |client: &&Client| {
        let (calls, name) = (counted(client.calls.len() as u64, "call"), &client.name);
        let retries = client.policy.describe(changes.retries);
        format!("{calls} from {name}, {}. {retries}", client.starts.describe())
    };
    let others = match clients.len().saturating_sub(MOST_CLIENTS_DESCRIBED) {
        0 => None,
        1 => Some("One smaller client keeps its own habits.".into()),
        count => Some(format!("Each of {count} smaller clients keeps its own habits.")),
    };
    clients.iter().take(MOST_CLIENTS_DESCRIBED).map(describe).chain(others).collect()
}

fn about_the_upstream(recording: &Recording, changes: &Changes) -> [Option<String>; 5] {
    let refuses = |answer: &&Answer| answer.outcome.refusal.is_some();
    let answers = recording.attempts.iter().filter_map(|attempt| recording.upstreams_own(attempt));
    let (unexplained, unanswered) =
        (answers.filter(refuses).count() as u64, recording.replies.missing);
    let highest_cap =
        recording.requests.iter().filter_map(|request| request.arrival.output_cap).max();
    [
        recording
            .has_simulated_replies()
            .then(|| "Real replies are as long as the simulated ones in the recording.".into()),
        recording.conditions.from_headers.then(|| {
            "The limits come from the upstream's headers. Other apps that drew on them are not in \
             the recording."
                .into()
        }),
        (unexplained > 0).then(|| {
            let refusals = counted(unexplained, "refusal");
            format!("What no known limit explains stays as it was: {refusals} by the upstream.")
        }),
        (unanswered > 0).then(|| {
            if recording.replies.any() {
                let calls = grouped(unanswered);
                format!("Calls that never got a reply ({calls}) borrow one from a like call.")
            } else {
                "No call got a reply, so the length and duration of replies are a guess.".into()
            }
        }),
        (recording.report.truncated_replies > 0 && changes.max_tokens > highest_cap)
            .then(|| "Replies that were cut stay as short: their full length is unknown.".into()),
    ]
}

fn about_the_recording(recording: &Recording) -> [Option<String>; 3] {
    let (scopes, lost) = (recording.report.scopes.len() as u64, recording.report.lost_events);
    [
        (scopes > 1).then(|| {
            format!(
                "A limit holds for each of the {} apart; a cap, pace or concurrency holds for all \
                 calls together.",
                counted(scopes, "scope")
            )
        }),
        (lost > 0).then(|| {
            format!(
                "The recording lacks {}, as it began late or has gaps. Calls made then are left \
                 out, and the budget they spent is taken over as it was.",
                counted(lost, "event")
            )
        }),
        recording.conditions.was_reset.then(|| "Only the calls after the last reset count.".into()),
    ]
}
