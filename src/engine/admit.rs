//! Deciding a request: the faults are asked, then the `chain`, then the limits in `charge`. What it
//! was charged goes on a `ticket`, which settles it.

use std::sync::Arc;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::answer::{Answer, Extras};
use super::chain::Passage;
use super::meters::Plan;
use super::{Decision, Engine, Spoil, Ticket};
use crate::api::CachePoint;
use crate::fault::{HeaderLookup, Hit, Probe, Sent, Stage};
use crate::provider;
use crate::traffic::{Arrival, Event, FaultKind, Micros, Origin};

pub struct Admission {
    pub arrival: Arc<Arrival>,
    pub decision: Decision,
    /// How long to hold the request before acting on `decision`.
    pub delay: Micros,
    /// For whatever else is random about this request.
    pub seed: u64,
    pub ticket: Ticket,
}

impl Engine {
    /// Decides a request that arrived at `request.at`, and fills in the rest of `request`.
    /// `sent` is None for a request from a recording.
    pub fn admit<'a>(
        &mut self,
        mut request: Arrival,
        cache: &[CachePoint],
        header: HeaderLookup<'a>,
        sent: Option<Sent<'a>>,
    ) -> Admission {
        let now = request.at;
        self.start_clocks(now);
        self.advance(now);
        self.last_id += 1;
        self.sequence += 1;
        let seed = xxh3_64_with_seed(&self.sequence.to_le_bytes(), self.seed);
        let plan = self.meters.plan(&mut request.target, &self.settings.limits, &self.faults, now);
        (request.id, request.scope) = (self.last_id, plan.scope.clone());
        if std::mem::take(&mut self.presets_are_untried) {
            self.check_presets_fit(&request);
        }
        if !cache.is_empty() {
            request.cached_estimate = self.cache.read(&request.target, cache, now);
        }
        let reserves =
            plan.meters.iter().find_map(|index| self.meters[*index].spec.cost.reserved(&request));
        request.reserved = reserves.unwrap_or_else(|| provider::usual_reservation(&request));

        let mut ticket = Ticket::new(&request, plan);
        let mut probe = Probe::new(header, sent);
        let mut delay = Micros::ZERO;
        let decision = if self.faults.is_empty() && self.chain.is_empty() {
            self.charge(&request, &mut ticket)
                .unwrap_or_else(|| self.pass(&request, cache, None, None))
        } else {
            probe.exclude_unwatched(&self.settings.watch, &request);
            let (random, ticket) = (&mut ChaCha8Rng::seed_from_u64(seed), &mut ticket);
            let (request, probe, delay) = (&mut request, &probe, &mut delay);
            self.decide(&mut Passage { request, probe, random, ticket, delay }, cache)
        };
        if !self.settings.holds.is_empty() {
            self.held.place(&decision, &request, delay);
        }
        if !matches!(decision, Decision::Pass { .. }) {
            request.reserved = 0;
        }

        ticket.is_spoiled = request.fault.is_some();
        self.in_flight += 1;
        request.levels = self.meters.levels(&ticket.plan, now);
        let arrival = Arc::new(request);
        self.emit(Event::Begin(arrival.clone()));
        if arrival.fault.is_some() && self.faults.expire(now) {
            self.checkpoint(now);
        }
        Admission { arrival, decision, delay, seed, ticket }
    }

    /// The faults come first, then the chain, and then the provider's limits.
    fn decide(&mut self, passage: &mut Passage, cache: &[CachePoint]) -> Decision {
        self.strike(Stage::Limit, passage);
        let latency = self.strike(Stage::Delay, passage);
        *passage.delay = latency.map_or(Micros::ZERO, |hit| hit.delay);
        self.enter_chain(passage);
        if let Some(hit) = self.strike(Stage::Answer, passage) {
            return self.answer(hit, passage.request, &passage.ticket.plan, passage.delay);
        }
        let extras = match self.follow_chain(passage) {
            Ok(extras) => Some(extras).filter(|it| it.mock.is_some() || !it.headers.is_empty()),
            Err(answer) => return answer,
        };
        self.charge(passage.request, passage.ticket).unwrap_or_else(|| {
            let spoil =
                self.strike(Stage::Stream, passage).map(|hit| Spoil::of(&hit, passage.request));
            self.pass(passage.request, cache, spoil.map(Box::new), extras.map(Box::new))
        })
    }

    fn strike(&mut self, stage: Stage, passage: &mut Passage) -> Option<Hit> {
        self.faults.strike(stage, passage.request, passage.probe, passage.random)
    }

    fn pass(
        &mut self,
        request: &Arrival,
        cache: &[CachePoint],
        spoil: Option<Box<Spoil>>,
        extras: Option<Box<Extras>>,
    ) -> Decision {
        let cached_now = self.cache.write(&request.target, cache, request.at);
        let cache_written = cached_now.saturating_sub(request.cached_estimate);
        Decision::Pass { cache_written, spoil, extras }
    }

    /// What a fault sends in place of the upstream. Its own delay is added to `delay`.
    pub(super) fn answer(
        &mut self,
        hit: Hit,
        request: &Arrival,
        plan: &Plan,
        delay: &mut Micros,
    ) -> Decision {
        *delay += hit.delay;
        match hit.kind {
            FaultKind::Refusal(cause) => {
                let mut levels = self.meters.levels(plan, request.at);
                levels.truncate(plan.meters.len());
                let mut planned =
                    provider::plan_injected(cause, hit.fault.retry_after, request, &levels);
                planned.date_from = planned.date_from.and(Some(*delay));
                Decision::refuse(planned, Origin::Fault, hit.fault.in_stream, request)
            }
            FaultKind::Hang if hit.fault.delay.or(hit.fault.longest_delay).is_none() => {
                Decision::Hang
            }
            FaultKind::BadGateway => Decision::BadGateway,
            FaultKind::Custom => Decision::Canned(Box::new(Answer::of_fault(hit))),
            FaultKind::Reset | FaultKind::Hang => Decision::Reset,
            FaultKind::Latency
            | FaultKind::LimitReduction
            | FaultKind::StreamError
            | FaultKind::StreamCut
            | FaultKind::StreamTruncate
            | FaultKind::StreamStall => unreachable!("{} strikes at another stage", hit.kind),
        }
    }
}
