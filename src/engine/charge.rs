//! The provider's limits: charging a request to them, or working out its refusal.

use super::meters::Plan;
use super::{Decision, Engine, Ticket};
use crate::limit::{Fit, scale_up};
use crate::provider::PlannedRefusal;
use crate::traffic::{Advice, Arrival, Cause, Level, Micros, Origin, Recovery, Role, Target};

impl Engine {
    /// Charges every limiter, or none of the deployment's if one refuses.
    pub(super) fn charge(&mut self, request: &Arrival, ticket: &mut Ticket) -> Option<Decision> {
        let plan = ticket.plan.clone();
        // What a gateway refuses never reaches the deployment behind it.
        for gateway in [true, false] {
            if let Some(binding) = self.hardest_refusal(request, &plan, Some(gateway)) {
                return Some(self.refuse(request, &plan, binding));
            }
            for &index in &plan.meters {
                if (self.meters[index].spec.role == Role::Gateway) == gateway {
                    ticket.charge(&mut self.meters, index, request);
                }
            }
        }
        None
    }

    /// Of the limiters that have no room, the one that is hardest to get past.
    fn hardest_refusal(
        &mut self,
        request: &Arrival,
        plan: &Plan,
        gateway: Option<bool>,
    ) -> Option<(usize, Fit)> {
        let refusals = plan.meters.iter().filter_map(|&index| {
            let meter = &mut self.meters[index];
            if gateway.is_some_and(|gateway| gateway != (meter.spec.role == Role::Gateway)) {
                return None;
            }
            let fit = meter.limiter.fit(meter.spec.cost.needed(request), request.at);
            let terminal = meter.spec.cause.advice(Some(Micros::ZERO)) == Advice::Stop;
            // Waiting for a slot to free is likely shorter than any wait on the clock.
            let rank = (terminal, fit != Fit::Blocked, fit);
            (fit != Fit::Now).then_some((rank, index, fit))
        });
        refusals.max_by_key(|(rank, ..)| *rank).map(|(_, index, fit)| (index, fit))
    }

    fn refuse(&mut self, request: &Arrival, plan: &Plan, (index, fit): (usize, Fit)) -> Decision {
        let now = request.at;
        let meter = &mut self.meters[index];
        let (binding, requested) = (meter.level(now), meter.spec.cost.needed(request));
        let (gateway, cause) = (meter.spec.role == Role::Gateway, meter.spec.cause);
        let in_stream = meter.refuses_in_stream;
        if !gateway {
            for &index in &plan.meters {
                let meter = &mut self.meters[index];
                if meter.spec.counts_refusals {
                    meter.limiter.charge_what_fits(1, now);
                }
            }
        }
        let (cause, wait) = match fit {
            // API Management asks for a whole window even though no wait can help.
            Fit::Never if gateway => (cause, Some(binding.window)),
            Fit::Never => (Cause::RequestTooLarge, None),
            Fit::In(wait) => {
                // Asked again, since the refusal itself may have taken the last request.
                let longest = match self.hardest_refusal(request, plan, None) {
                    Some((_, Fit::In(longest))) => longest.max(wait),
                    _ => wait,
                };
                (cause, Some(Micros::millis(longest.ceil_millis())))
            }
            Fit::Blocked | Fit::Now => (cause, None),
        };
        let levels = self.meters.levels(plan, now);
        let planned = PlannedRefusal {
            cause,
            wait,
            date_from: None,
            binding: Some(binding),
            requested,
            levels,
        };
        Decision::refuse(planned, Origin::Limit, in_stream, request)
    }

    /// Takes over what `levels` show as spent, for a run that is joined in the middle.
    pub fn resume(&mut self, mut target: Target, levels: &[Level], now: Micros) {
        self.advance(now);
        let plan = self.meters.plan(&mut target, &self.settings.limits, &self.faults, now);
        for index in plan.all() {
            let meter = &mut self.meters[index];
            let same = |level: &&Level| level.dimension == meter.spec.dimension;
            let own = levels.iter().filter(same).find(|level| level.budget == meter.spec.budget);
            let Some(level) = own.or_else(|| levels.iter().find(same)) else { continue };
            // Charged as long ago as leaves the same time until it is forgotten.
            let lasts = match level.recovery {
                Recovery::Gradual => Micros(scale_up(level.spent, level.window.0, level.limit)),
                Recovery::AtReset | Recovery::Never => level.window,
            };
            let then = now - (lasts - level.reset);
            meter.limiter.refill(then);
            meter.limiter.charge(level.spent, then);
        }
    }
}
