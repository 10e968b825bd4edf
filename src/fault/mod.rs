//! The faults in force, and which of them a request sets off.

mod probe;

use std::sync::Arc;

use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::traffic::{
    ActiveFault, Api, Arrival, Canned, Choice, Fault, FaultKind, Micros, Replies, Share, Target,
};
pub use probe::{HeaderLookup, Probe, Sent};

const USUAL_LATENCY: Micros = Micros::secs(2);

/// When in a request's life a fault acts. Of the faults with no `order`, a request meets at most
/// one of each stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Before everything, leaving the request to go on.
    Delay,
    /// In place of the limiters and the upstream.
    Answer,
    /// On the limiters.
    Limit,
    /// On the stream of a request that was admitted.
    Stream,
}

impl Stage {
    fn of(kind: FaultKind) -> Self {
        match kind {
            FaultKind::Latency => Self::Delay,
            FaultKind::LimitReduction => Self::Limit,
            _ if kind.needs_stream() => Self::Stream,
            _ => Self::Answer,
        }
    }
}

/// A fault that strikes this request.
#[derive(Debug, Clone)]
pub struct Hit {
    pub kind: FaultKind,
    pub fault: Arc<Fault>,
    pub delay: Micros,
    /// The one of its replies that was picked, if it has any.
    pub reply: Option<Arc<Canned>>,
}

#[derive(Debug, Clone)]
struct Armed {
    fault: Arc<Fault>,
    from_preset: bool,
    seen: u64,
    left: Option<u64>,
    until: Option<Micros>,
    /// The kind drawn for the request being decided, if the trigger fired.
    drawn: Option<(u64, Option<FaultKind>)>,
}

impl Armed {
    /// Marks `request` as struck, if it is.
    fn strike(
        &mut self,
        stage: Stage,
        request: &mut Arrival,
        probe: &Probe,
        random: &mut impl RngExt,
    ) -> Option<Hit> {
        let concerned = self.kinds(request).any(|kind| Stage::of(kind) == stage);
        if !concerned || !probe.matches_strictly(&self.fault.selector, request) {
            return None;
        }
        let fault = self.fault.clone();
        let case = fault.case.iter().find(|case| probe.matches(&case.selector, request));
        let replies = case.map_or(&fault.replies, |case| &case.replies);
        if !fault.case.is_empty() && replies.is_empty() {
            return None;
        }
        let kind = self.draw(request, random).filter(|kind| Stage::of(*kind) == stage)?;
        self.left = self.left.map(|left| left.saturating_sub(1));
        (request.fault, request.fault_id) = (Some(kind), Some(fault.id.clone()));

        let least = fault.delay.unwrap_or_default().0;
        let delay = match fault.longest_delay {
            Some(longest) if longest.0 > least => Micros(random.random_range(least.0..longest.0.0)),
            None if kind == FaultKind::Latency && fault.delay.is_none() => USUAL_LATENCY,
            _ => least,
        };
        Some(Hit { kind, delay, reply: pick(replies, random), fault })
    }

    /// The kinds that can strike this request. A stream fault waits for a stream.
    fn kinds<'a>(&'a self, request: &Arrival) -> impl Iterator<Item = FaultKind> + 'a {
        let streams = request.stream && request.api != Api::Other;
        let kinds = self.fault.name.iter().copied();
        kinds.filter(move |kind| streams || !(kind.needs_stream() || self.fault.in_stream))
    }

    /// Counts the request towards the trigger, once however many stages ask.
    fn draw(&mut self, request: &Arrival, random: &mut impl RngExt) -> Option<FaultKind> {
        if let Some((_, kind)) = self.drawn.filter(|(id, _)| *id == request.id) {
            return kind;
        }
        self.seen += 1;
        let nth = self.seen.saturating_sub(self.fault.skip);
        let fires = nth > 0
            && self.fault.every.is_none_or(|every| nth.is_multiple_of(every.0))
            && self.fault.share.is_none_or(|share| random.random_bool(share.fraction()));
        let choice = random.random_range(0..self.kinds(request).count() as u32);
        let kind = self.kinds(request).nth(choice as usize).filter(|_| fires);
        self.drawn = Some((request.id, kind));
        kind
    }
}

/// One of `replies`, by their weights.
pub fn pick(replies: &Replies, random: &mut impl RngExt) -> Option<Arc<Canned>> {
    if replies.one_of.is_empty() {
        return (!replies.is_empty()).then(|| replies.only.clone());
    }
    let weight = |choice: &Choice| choice.weight.map_or(1, |weight| weight.0);
    replies.one_of.choose_weighted(random, weight).ok().map(|choice| choice.reply.clone())
}

/// The newest fault is asked first, so that a key press wins over a preset.
#[derive(Debug, Clone, Default)]
pub struct Faults(Vec<Armed>);

impl Faults {
    /// Its duration runs from `start`, or from [`Faults::start_clocks`] if that is None.
    pub fn add(&mut self, fault: Fault, from_preset: bool, start: Option<Micros>) {
        self.0.retain(|armed| armed.fault.id != fault.id);
        let left = fault.count.map(|count| count.0);
        let until = start.zip(fault.duration).map(|(start, duration)| start + duration.0);
        self.0.push(Armed { fault: fault.into(), from_preset, seen: 0, left, until, drawn: None });
    }

    pub fn start_clocks(&mut self, now: Micros) {
        for armed in self.0.iter_mut().filter(|armed| armed.until.is_none()) {
            armed.until = armed.fault.duration.map(|duration| now + duration.0);
        }
    }

    /// Replaces the presets' faults, and keeps the others in front of them.
    pub fn load(&mut self, faults: &[Fault], start: Option<Micros>) {
        let by_hand: Vec<Armed> = self.0.drain(..).filter(|armed| !armed.from_preset).collect();
        for fault in faults.iter().filter(|f| by_hand.iter().all(|armed| armed.fault.id != f.id)) {
            self.add(fault.clone(), true, start);
        }
        self.0.extend(by_hand);
    }

    /// Lifts the fault with this id, or else those of this name. Returns whether there was any.
    pub fn clear(&mut self, id: &str) -> bool {
        let by_id = self.0.iter().any(|armed| armed.fault.id == id);
        let kind = id.parse::<FaultKind>().ok().filter(|_| !by_id);
        self.remove(|armed| {
            armed.fault.id == id || kind.is_some_and(|k| armed.fault.name.contains(&k))
        })
    }

    /// Drops the faults that have run out by `now`. Returns whether there was any.
    pub fn expire(&mut self, now: Micros) -> bool {
        self.remove(|armed| armed.left == Some(0) || armed.until.is_some_and(|until| until <= now))
    }

    pub fn next_expiry(&self) -> Option<Micros> {
        self.0.iter().filter_map(|armed| armed.until).min()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Asks the faults that have no `order`.
    pub fn strike(
        &mut self,
        stage: Stage,
        request: &mut Arrival,
        probe: &Probe,
        random: &mut impl RngExt,
    ) -> Option<Hit> {
        let mut unordered = self.0.iter_mut().rev().filter(|armed| armed.fault.order.is_none());
        unordered.find_map(|armed| armed.strike(stage, request, probe, random))
    }

    /// The index and `order` of each fault that has one. An index holds until the faults change.
    pub fn ordered(&self) -> impl Iterator<Item = (usize, u32)> {
        self.0.iter().enumerate().filter_map(|(index, armed)| Some((index, armed.fault.order?)))
    }

    pub fn strike_one(
        &mut self,
        index: usize,
        stage: Stage,
        request: &mut Arrival,
        probe: &Probe,
        random: &mut impl RngExt,
    ) -> Option<Hit> {
        self.0.get_mut(index)?.strike(stage, request, probe, random)
    }

    /// What is left of this target's token limits under the strongest `limit-reduction`.
    pub fn reduction(&self, target: &Target) -> Option<Share> {
        let reduces = |armed: &&Armed| armed.fault.name.contains(&FaultKind::LimitReduction);
        let covering =
            self.0.iter().filter(reduces).filter(|armed| armed.fault.selector.covers(target));
        covering.map(|armed| armed.fault.to.unwrap_or(Share::percent(50))).min()
    }

    pub fn active(&self) -> Vec<ActiveFault> {
        let shown =
            |a: &Armed| ActiveFault { fault: (*a.fault).clone(), left: a.left, until: a.until };
        self.0.iter().map(shown).collect()
    }

    fn remove(&mut self, gone: impl Fn(&Armed) -> bool) -> bool {
        let before = self.0.len();
        self.0.retain(|armed| !gone(armed));
        self.0.len() < before
    }
}
