//! What a preset lines up in front of the provider's limits: holds, faults with an `order`, window
//! limits and mocks. They are asked in turn, and the first to answer ends the chain.

use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::answer::{Answer, Extras, WindowFacts};
use super::meters::Plan;
use super::{Decision, Engine, Ticket};
use crate::fault::{Probe, Stage, pick};
use crate::limit::Fit;
use crate::traffic::{Arrival, Case, Dimension, Headers, Limit, LimitKind, Micros, Origin};

/// Each holds an index into its own list. Links of equal order are asked in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Link {
    Hold(usize),
    Fault(usize),
    Window(usize),
    Mock(usize),
}

/// How many requests each mock has answered, by the URLs of the case that answered.
pub(super) type Served = FxHashMap<(usize, String), u64>;

/// One request on its way along the chain.
pub(super) struct Passage<'a, 'p> {
    pub request: &'a mut Arrival,
    pub probe: &'a Probe<'p>,
    pub random: &'a mut ChaCha8Rng,
    pub ticket: &'a mut Ticket,
    pub delay: &'a mut Micros,
}

impl Engine {
    pub(super) fn line_up(&self) -> Arc<[Link]> {
        const LAST: u32 = u32::MAX;
        let settings = &self.settings;
        let holds = (settings.holds.iter().enumerate())
            .map(|(index, hold)| (hold.order.unwrap_or(0), Link::Hold(index)));
        let faults = self.faults.ordered().map(|(index, order)| (order, Link::Fault(index)));
        let windows = (settings.limits.iter().enumerate())
            .filter(|(_, limit)| limit.kind == LimitKind::Window && limit.is_enforced())
            .map(|(index, limit)| (limit.order.unwrap_or(LAST), Link::Window(index)));
        let mocks = (settings.mocks.iter().enumerate())
            .map(|(index, mock)| (mock.order.unwrap_or(LAST), Link::Mock(index)));
        let mut links: Vec<_> = holds.chain(faults).chain(windows).chain(mocks).collect();
        links.sort_unstable();
        links.into_iter().map(|(_, link)| link).collect()
    }

    /// Adds what holds whoever answers: the chain's latencies, and its windows to the ticket's plan.
    pub(super) fn enter_chain(&mut self, passage: &mut Passage) {
        let Passage { request, probe, random, ticket, delay } = passage;
        let mut windows = Vec::new();
        for link in self.chain.clone().iter() {
            match *link {
                Link::Fault(index) => {
                    let hit = self.faults.strike_one(index, Stage::Delay, request, probe, random);
                    **delay += hit.map_or(Micros::ZERO, |hit| hit.delay);
                }
                Link::Window(index)
                    if probe.matches(&self.settings.limits[index].selector, request) =>
                {
                    let counts = |meter: &usize| {
                        self.meters[*meter].spec.dimension == Dimension::Requests
                            || probe.prompts_a_model(request)
                    };
                    windows.extend(self.meters_of(index, &ticket.plan.windows).filter(counts));
                }
                _ => {}
            }
        }
        if ticket.plan.windows.is_empty() {
            return;
        }
        // A flag has resized these windows, so its limit for all other requests stands back.
        let doubled = |index: &usize| {
            let meter = &self.meters[*index];
            let resized = |window: &usize| self.meters[*window].spec.dimension.per_minute();
            &*meter.id == Limit::DEFAULT_ID
                && windows.iter().any(|window| resized(window) == Some(meter.spec.dimension))
        };
        let others = ticket.plan.meters.iter().copied().filter(|index| !doubled(index));
        let meters = others.collect();
        ticket.plan = Arc::new(Plan { scope: ticket.plan.scope.clone(), meters, windows });
    }

    fn meters_of<'a>(&'a self, limit: usize, among: &'a [usize]) -> impl Iterator<Item = usize> {
        let id = &*self.settings.limits[limit].id;
        among.iter().copied().filter(move |meter| &*self.meters[*meter].id == id)
    }

    /// What the chain adds to a request that it lets through, or else its answer.
    pub(super) fn follow_chain(&mut self, passage: &mut Passage) -> Result<Extras, Decision> {
        let mut extras = Extras::default();
        for link in self.chain.clone().iter() {
            let Passage { request, probe, random, ticket, delay } = passage;
            let refusal = match *link {
                Link::Hold(index)
                    if probe.matches(&self.settings.holds[index].selector, request) =>
                {
                    self.held.refusal(request, **delay)
                }
                Link::Hold(_) => None,
                Link::Fault(index) => {
                    match self.faults.strike_one(index, Stage::Answer, request, probe, random) {
                        Some(hit) => return Err(self.answer(hit, request, &ticket.plan, delay)),
                        None => None,
                    }
                }
                Link::Window(index) => {
                    self.pass_window(index, request, ticket, &mut extras.headers)
                }
                Link::Mock(index) => {
                    extras.mock = self.mock(index, passage);
                    if extras.mock.is_some() {
                        break;
                    }
                    continue;
                }
            };
            if let Some(mut answer) = refusal {
                if (probe.header)("origin").is_some() {
                    answer.show_to_pages();
                }
                return Err(Decision::Canned(answer.into()));
            }
        }
        Ok(extras)
    }

    /// Charges a window limit and adds its headers, or returns its refusal.
    fn pass_window(
        &mut self,
        index: usize,
        request: &Arrival,
        ticket: &mut Ticket,
        headers: &mut Headers,
    ) -> Option<Answer> {
        let now = request.at;
        let meters: Vec<usize> = self.meters_of(index, &ticket.plan.windows).collect();
        let limit = &self.settings.limits[index];
        // All of a limit's budgets share one window, which even a refused request opens.
        let mut left = Micros::ZERO;
        for &meter in &meters {
            left = left.max(self.meters[meter].limiter.open(now));
        }
        for &meter in &meters {
            let meter = &mut self.meters[meter];
            if meter.limiter.fit(meter.spec.cost.needed(request), now) != Fit::Now {
                meter.limiter.drain(now);
                let facts = WindowFacts { level: meter.level(now), left, utc: request.utc };
                return Some(Answer::of_window(limit, meter.spec.cause, &facts));
            }
        }
        for &meter in &meters {
            ticket.charge(&mut self.meters, meter, request);
        }
        let level = self.meters[*meters.first()?].level(now);
        if limit.pass_headers_from.is_none_or(|share| level.spent >= share.of(level.limit)) {
            WindowFacts { level, left, utc: request.utc }.fill(&limit.pass_headers, headers);
        }
        None
    }

    fn mock(&mut self, index: usize, passage: &mut Passage) -> Option<Answer> {
        let Passage { request, probe, random, .. } = passage;
        let mock =
            Some(&self.settings.mocks[index]).filter(|m| probe.matches(&m.selector, request))?;
        let key =
            |case: &Case| (index, case.selector.url.iter().map(ToString::to_string).collect());
        let is_due = |case: &Case| {
            case.nth.is_none_or(|nth| nth.0 == 1 + self.served.get(&key(case)).unwrap_or(&0))
        };
        let case =
            mock.case.iter().find(|case| probe.matches(&case.selector, request) && is_due(case));
        if let Some(case) = case {
            *self.served.entry(key(case)).or_default() += 1;
        }
        let reply = pick(case.map_or(&mock.replies, |case| &case.replies), random)?;
        Some(Answer::new(reply, Origin::Mock))
    }
}
