//! Offences summed over calls, and put into words.

use std::collections::BTreeMap;

use super::retry::{MOST_ATTEMPTS, Offence, Proven, Sender};
use super::with_setting;
use crate::ledger::audit::certainty::Certainty;
use crate::ledger::audit::finding::Proof;
use crate::ledger::audit::sdk::Sdk;
use crate::ledger::audit::tracked::TrackedCall;
use crate::ledger::audit::{Finding, Rule, Severity};
use crate::traffic::Cause;
use crate::traffic::text::counted;

#[derive(Debug, Clone)]
struct Entry {
    proof: Proof,
    /// The one to quote: of the most certain, the largest.
    worst: (Certainty, Offence),
    sdk: Sdk,
    provisional: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Tally(BTreeMap<(Severity, Rule), Entry>);

impl Tally {
    /// Counts the call once for each rule that it broke.
    pub fn add(
        &mut self,
        call: &TrackedCall,
        offences: &[Proven],
        certainty: Certainty,
        provisional: bool,
    ) {
        let sdk = call.last().sdk;
        let gravest =
            if certainty == Certainty::Possible { Severity::Warn } else { Severity::Fail };
        let key = |offence: Offence| (offence.severity().max(gravest), offence.rule());
        for (index, &(offence, attempt)) in offences.iter().enumerate() {
            let worst = (certainty, offence);
            let fresh = || Entry { proof: Proof::default(), worst, sdk, provisional };
            let entry = self.0.entry(key(offence)).or_insert_with(fresh);
            entry.provisional &= provisional;
            if (certainty, offence.size()) > (entry.worst.0, entry.worst.1.size()) {
                (entry.worst, entry.sdk) = (worst, sdk);
            }
            let mut earlier = offences[..index].iter().rev();
            let first_in_call = earlier.all(|(earlier, _)| key(*earlier) != key(offence));
            entry.proof.add(first_in_call.into(), [attempt]);
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().map(|(&(severity, rule), entry)| {
            let Entry { ref proof, worst: (certainty, offence), sdk, provisional } = *entry;
            let (mut message, mut fix) = (message(offence, proof.count, sdk), fix(offence, sdk));
            if certainty < Certainty::Sure {
                message +=
                    " This takes equal requests for retries, not separate calls with one prompt.";
            }
            if certainty == Certainty::Possible {
                fix += " The wire cannot tell which they were: `throttlelab check` can, as can an \
                        `x-throttlelab-call` header with one value for each call.";
            }
            Finding { severity, provisional, ..Finding::new(rule, proof, message, fix) }
        })
    }
}

/// A few words for the attempt's row in a table.
pub fn note(offence: Offence) -> String {
    match offence {
        Offence::Early { by, .. } => format!("retried {by} early"),
        Offence::Terminal { cause, .. } => {
            format!("resent after {}", cause.map_or("a 400", Cause::name))
        }
        Offence::Nested { .. } => "outer loop restarted the SDK".to_owned(),
        Offence::AtOnce { .. } | Offence::Flat { .. } => "no backoff".to_owned(),
        Offence::Unbounded { .. } => format!("over {MOST_ATTEMPTS} attempts"),
        Offence::Replayed => "replayed after output".to_owned(),
        Offence::Lost { .. } => "given up".to_owned(),
    }
}

fn message(offence: Offence, count: u64, sdk: Sdk) -> String {
    let (calls, name) = (counted(count, "call"), sdk.name());
    let up_to = if count == 1 { "" } else { "up to " };
    match offence {
        Offence::Early { by, advised, who } => {
            let early = format!("retried {calls} {up_to}{by} before a wait of {advised} was over");
            match who {
                Sender::App => format!("The app {early}."),
                Sender::OuterLoop => format!("An outer loop around {name} {early}."),
                Sender::SdkOnLongHint => format!("By default {name} drops long hints: it {early}."),
                Sender::SdkUnread => format!("This hint is not one that {name} reads: it {early}."),
                Sender::AppOnProse => {
                    format!("The app {early}. The hint was only in the error's message.")
                }
            }
        }
        Offence::Terminal { cause, attempts, by_sdk } => {
            let (error, who) =
                (cause.map_or("a 400", Cause::name), if by_sdk { name } else { "the app" });
            format!(
                "Waiting cannot fix {error}, yet {who} sent {calls} unchanged {up_to}{attempts} \
                 times."
            )
        }
        Offence::Nested { app, sdk, attempts } => {
            let product = app * sdk;
            let cut_short = if attempts == product {
                String::new()
            } else {
                format!(" ({attempts} were sent)")
            };
            format!(
                "An outer loop multiplies the retries of {name} on {calls}: {up_to}{app} app × \
                 {sdk} SDK = {product} attempts{cut_short}."
            )
        }
        Offence::AtOnce { retries, longest } => format!(
            "With no hint to go by, the app retried {calls} at once: {retries} retries, each \
             within {longest} of the failure."
        ),
        Offence::Flat { retries, gap } => format!(
            "With no hint to go by, the app retried {calls} without slowing down: {retries} \
             retries, each about {gap} after the failure."
        ),
        Offence::Unbounded { attempts } => format!(
            "The app kept retrying {calls} past {MOST_ATTEMPTS} attempts, reaching {attempts}."
        ),
        Offence::Replayed => format!(
            "The app sent {calls} again after part of the stream had been delivered, so output \
             may be repeated and is paid for twice."
        ),
        Offence::Lost { cause, attempts } => format!(
            "The app gave up on {calls} that could have succeeded, after {}{}{}.",
            if attempts == 1 { "" } else { up_to },
            counted(attempts.into(), "attempt"),
            cause.map(|cause| format!(" ({cause})")).unwrap_or_default(),
        ),
    }
}

fn fix(offence: Offence, sdk: Sdk) -> String {
    let name = sdk.name();
    let take_over = sdk.retries_off().map(|off| format!("To take over from {name}, set {off}."));
    let leave_to_sdk = (sdk.retry_setting().filter(|_| sdk != Sdk::Genai))
        .map(|setting| format!("Or drop your loop and leave it to {setting} in {name}."));
    match offence {
        Offence::Early { who: Sender::SdkOnLongHint, .. } => {
            with_setting("Wait out a long `retry-after` yourself, or give up.", take_over)
        }
        Offence::Early { who: Sender::SdkUnread, .. } => {
            with_setting("Read the wait from the error, and sleep that long yourself.", take_over)
        }
        Offence::Early { who: Sender::AppOnProse, .. } => {
            "With no `retry-after`, read the wait from the error's message.".to_owned()
        }
        Offence::Early { who: Sender::OuterLoop, .. } => {
            with_setting("Make the outer loop wait for the error's `retry-after`.", leave_to_sdk)
        }
        Offence::Early { who: Sender::App, .. } => with_setting(
            "Before a retry, sleep for at least `retry-after-ms`, `retry-after` or the delay in \
             the error.",
            leave_to_sdk,
        ),
        Offence::Terminal { cause, by_sdk, .. } => with_setting(
            match cause {
                Some(Cause::RequestTooLarge | Cause::ContextLength) => {
                    "Shorten the prompt or lower the output cap before sending it again."
                }
                Some(_) => "Check the error's code, not only its status, and stop on this one.",
                None => "Do not retry a 400: correct the request.",
            },
            take_over.filter(|_| by_sdk),
        ),
        Offence::Nested { .. } => format!(
            "Retry in one place: set {} in {name}, or remove the outer loop.",
            sdk.retries_off().unwrap_or("no retries"),
        ),
        Offence::AtOnce { .. } | Offence::Flat { .. } => {
            with_setting("Double the delay after each failure, and add jitter.", leave_to_sdk)
        }
        Offence::Unbounded { .. } => with_setting(
            "Give up after a set number of attempts or a deadline.",
            sdk.retry_setting().map(|setting| format!("Check your loop and {setting} in {name}.")),
        ),
        Offence::Replayed => format!(
            "Retry a stream only before its first output, or discard what was shown first. The \
             resend comes from the app's code, not from {name}."
        ),
        Offence::Lost { .. } => with_setting(
            "Retry for longer, or queue the work and pace it under the limit.",
            sdk.retry_setting().map(|setting| format!("In {name}, raise {setting}.")),
        ),
    }
}
