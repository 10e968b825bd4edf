//! The calls that send one and the same request, and which of them a new attempt continues: its
//! parent.
//!
//! Without a retry count, a retry and a new call with the same prompt look alike. So an equal
//! request is taken for a retry only until the wire shows that the app repeats that prompt: it is
//! sent while in flight, or again after a success. From then on the most innocent reading holds.

use std::collections::{BTreeMap, BTreeSet};

use super::CallId;
use super::end::{End, EndKind, SLACK};
use super::tracked::{Basis, TrackedAttempt, TrackedCall};
use crate::traffic::{AttemptId, Micros};

/// The pace of a prompt that has never been repeated.
const NEVER: Micros = Micros(u64::MAX);
/// With no hint, a patient caller takes at least this long to come back.
pub const SHORTEST_BACKOFF: Micros = Micros::millis(75);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Queue {
    /// All of them, also while a retry is in flight and after it has succeeded.
    All,
    /// Those that their SDK could continue, after an attempt with this retry count.
    Sdk(u32),
    /// Those that the app's own loop could continue, by whether they sent a retry count, of 0.
    App { counted: bool },
}

type Queued = (Queue, Micros, CallId);

#[derive(Debug, Clone)]
pub struct EqualCalls {
    /// How soon the app starts another call with this prompt; zero if it may at any moment.
    pace: Micros,
    /// Until the next request.
    last_success: Option<Micros>,
    answered: bool,
    /// Until then, a request taken for an early retry may turn out to have been another call.
    contested_until: Micros,
    /// Its SDK retries by itself, so a retry count of 0 is not how this app retries.
    sdk_retries: bool,
    pub in_flight: u32,
    pub last_attempt: AttemptId,
    last_failed: Option<CallId>,
    /// Its open calls that have had a failure, each queue in order of when they are expected back.
    /// The queues share a set, since a refusal storm has tens of thousands of these.
    queues: BTreeSet<Queued>,
}

impl Default for EqualCalls {
    fn default() -> Self {
        Self {
            pace: NEVER,
            last_success: None,
            answered: false,
            contested_until: Micros::ZERO,
            sdk_retries: false,
            in_flight: 0,
            last_attempt: 0,
            last_failed: None,
            queues: BTreeSet::new(),
        }
    }
}

/// What the run as a whole says against taking a link for certain.
#[derive(Debug, Clone, Copy)]
pub struct Doubts {
    /// An attempt's true parent may be unknown to us.
    pub parents_lost: bool,
    pub app_repeats: bool,
}

/// Whether the app repeats its prompts as a rule, so that even a first repeat is no surprise.
#[derive(Debug, Clone, Copy, Default)]
pub struct Repetition {
    prompts: u64,
    repeated: u64,
    /// The prompts that have had a success.
    pub answered: u64,
    pub repeats: bool,
}

impl Repetition {
    /// Whether the app has shown that it moves on to another prompt once it has its answer.
    pub fn is_rare(&self) -> bool {
        !self.repeats && self.answered >= self.repeated + 3
    }

    /// Returns whether the habit has just been established.
    pub fn note(&mut self, new_prompt: bool, newly_repeated: bool) -> bool {
        self.prompts += u64::from(new_prompt);
        self.repeated += u64::from(newly_repeated);
        // Harder to gain than to keep, so that it does not flicker.
        let (had_it, one_in) = (self.repeats, if self.repeats { 10 } else { 5 });
        self.repeats = self.repeated >= 3 && self.repeated * one_in >= self.prompts;
        self.repeats && !had_it
    }
}

impl EqualCalls {
    /// A prompt that rested this long after a success has its pace measured afresh.
    const REST: Micros = Micros::secs(30);

    pub fn is_idle(&self) -> bool {
        self.in_flight == 0 && self.queues.is_empty()
    }

    pub fn is_repeated(&self) -> bool {
        self.pace == Micros::ZERO
    }

    /// Takes in what `attempt`'s arrival shows. Returns whether links made earlier may now be wrong.
    pub fn learn(
        &mut self,
        attempt: &TrackedAttempt,
        calls: &BTreeMap<CallId, TrackedCall>,
    ) -> bool {
        let (pace, sdk_retries) = (self.pace, self.sdk_retries);
        let another_call = |call| overlaps(call, attempt) || takes_turns(call, attempt);
        if let Some(count @ 1..) = attempt.retry_count {
            self.sdk_retries = true;
            if self.first_in(Queue::Sdk(count - 1)).is_none() {
                self.pace = Micros::ZERO;
            }
        } else if self.in_flight > 0 || self.only_failed(calls).is_some_and(another_call) {
            self.pace = Micros::ZERO;
        } else if let Some(success) = self.last_success.take() {
            let rest = attempt.start - success;
            if rest < Micros::SECOND || attempt.start <= self.contested_until {
                self.pace = Micros::ZERO;
            } else if rest > Self::REST && self.queues.is_empty() {
                self.pace = rest;
            } else if rest + rest < self.pace {
                // Smaller changes are within the margin of `sole_parent`.
                self.pace = rest;
            }
        }
        self.in_flight += 1;
        self.last_attempt = attempt.id;
        !self.queues.is_empty() && (self.pace < pace || self.sdk_retries != sdk_retries)
    }

    /// Returns whether it is the first success.
    pub fn succeeded(&mut self, at: Micros) -> bool {
        self.last_success = Some(at);
        !std::mem::replace(&mut self.answered, true)
    }

    /// The call that `attempt` continues.
    pub fn parent(
        &mut self,
        attempt: &TrackedAttempt,
        calls: &BTreeMap<CallId, TrackedCall>,
        doubts: Doubts,
    ) -> Option<(CallId, Basis)> {
        if let Some(count @ 1..) = attempt.retry_count {
            let sure = !(doubts.parents_lost && self.is_repeated());
            let basis = if sure { Basis::Stated } else { Basis::Guessed };
            return Some((self.first_in(Queue::Sdk(count - 1))?.1, basis));
        }
        if (attempt.has_call_id || !doubts.app_repeats)
            && let Some((id, ready)) = self.sole_parent(attempt, calls)
        {
            self.contested_until = self.contested_until.max(ready + Micros::secs(2));
            return Some((id, if attempt.has_call_id { Basis::Stated } else { Basis::Inferred }));
        }
        let counted = attempt.retry_count.is_some();
        let (back, id) = self.first_in(Queue::App { counted })?;
        let new_call = self.sdk_retries && counted;
        (!new_call && back <= attempt.start + SLACK).then_some((id, Basis::Guessed))
    }

    /// A call whose SDK has given up, if it retries `most` times.
    pub fn out_of_retries(&self, most: u32) -> Option<CallId> {
        self.first_in(Queue::Sdk(most)).filter(|_| most > 0).map(|(_, id)| id)
    }

    /// The one whose wait ends first. Calls that are due are interchangeable, so if any pairing
    /// leaves every retry innocent, this one does.
    fn first_in(&self, queue: Queue) -> Option<(Micros, CallId)> {
        let (found, back, id) = *self.queues.range((queue, Micros::ZERO, 0)..).next()?;
        (found == queue).then_some((back, id))
    }

    /// The call that failed last, unless there may be several.
    fn only_failed<'a>(&self, calls: &'a BTreeMap<CallId, TrackedCall>) -> Option<&'a TrackedCall> {
        calls.get(&self.last_failed.filter(|_| !self.is_repeated())?)
    }

    /// The failed call, if no new call is to be expected yet, and when its wait ends.
    fn sole_parent(
        &self,
        attempt: &TrackedAttempt,
        calls: &BTreeMap<CallId, TrackedCall>,
    ) -> Option<(CallId, Micros)> {
        /// Where the app should not come back at all, one that does so later than this is more
        /// likely a person running it again.
        const LOOP_REACH: Micros = Micros::secs(20);
        let call = self.only_failed(calls)?;
        let (last, end) = (call.last(), call.last().end?);
        let within_reach = match end.kind {
            EndKind::Success | EndKind::Other => false,
            EndKind::Transient | EndKind::TimedOut if !last.is_numbered_retry() => true,
            _ => attempt.start <= end.ready() + LOOP_REACH,
        };
        let before_next_call = (attempt.start - call.first().start).0 < self.pace.0 / 3;
        (before_next_call && (attempt.has_call_id || within_reach && attempt.sdk == last.sdk))
            .then(|| (call.id(), end.ready()))
    }

    /// Makes a call whose last attempt failed a possible parent.
    pub fn add_failed(&mut self, call: &TrackedCall) {
        self.last_failed = Some(call.id());
        self.queues.insert((Queue::All, Micros::ZERO, call.id()));
        self.queues.extend(places(call));
    }

    /// A retry has continued the call, so it is no possible parent for now.
    pub fn continued(&mut self, call: &TrackedCall) {
        self.last_failed.take_if(|id| *id == call.id());
        places(call).for_each(|place| _ = self.queues.remove(&place));
    }

    pub fn remove(&mut self, call: &TrackedCall) {
        self.continued(call);
        self.queues.remove(&(Queue::All, Micros::ZERO, call.id()));
    }

    /// Its open calls that have had a failure.
    pub fn with_failures(&self) -> Vec<CallId> {
        self.queues
            .iter()
            .take_while(|(queue, ..)| *queue == Queue::All)
            .map(|(.., id)| *id)
            .collect()
    }
}

/// Where a call whose last attempt failed waits for its retry.
fn places(call: &TrackedCall) -> impl Iterator<Item = Queued> {
    let last = call.last();
    let places = last.end.zip(last.expected_back()).map(|(end, back)| {
        let by_sdk = last.retry_count.map(|count| (Queue::Sdk(count), back, call.id()));
        let by_app = (end.is_worth_retrying() && !last.is_numbered_retry()).then(|| {
            let back = if back == end.at { back + SHORTEST_BACKOFF } else { back };
            (Queue::App { counted: last.retry_count.is_some() }, back, call.id())
        });
        [by_sdk, by_app]
    });
    places.unwrap_or_default().into_iter().flatten()
}

/// Whether `attempt` was on its way before the call's last attempt had failed.
fn overlaps(call: &TrackedCall, attempt: &TrackedAttempt) -> bool {
    call.last().end.zip(attempt.connected_at).is_some_and(|(end, connected)| connected < end.at)
}

/// Whether what looked like one impatient call is several patient ones: after a pause that lasted
/// until the first wait was over, `attempt` comes much sooner, and after the second wait. One call's
/// own delays would stay level or grow.
fn takes_turns(call: &TrackedCall, attempt: &TrackedAttempt) -> bool {
    let [first, second, .., latest] = call.attempts() else { return false };
    let (Some(pause), Some(end)) = (call.retries().next_back(), latest.end) else { return false };
    let follows = |earlier: &TrackedAttempt, later: &TrackedAttempt| {
        let ready = |end: End| end.hint.map_or(end.at + SHORTEST_BACKOFF, |hint| hint.until);
        let due = earlier.sdk_timer().or(earlier.end.map(ready));
        due.is_some_and(|due| later.start + SLACK >= due)
    };
    let gap = attempt.start - end.at;
    !attempt.has_call_id
        && !latest.is_numbered_retry()
        && !follows(first, second)
        && follows(first, latest)
        && follows(second, attempt)
        && !follows(latest, attempt)
        && pause.gap() > gap + Micros(gap.0 / 2) + Micros::millis(200)
}
