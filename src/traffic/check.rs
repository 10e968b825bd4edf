//! Settings that parse but cannot mean what their author intended.

use super::text::{grouped, unknown_name};
use super::{
    Advice, Cause, Dimension, Fault, FaultKind, Hint, Limit, LimitKind, Micros, Pool, Step,
    is_default,
};

/// The first problem that applies.
fn first(problems: &[(bool, &str)]) -> Result<(), String> {
    problems.iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, text)| Err((*text).into()))
}

impl Limit {
    /// What can be checked of a step's `limit`, which may state only part of one.
    fn check_patterns_and_headers(&self) -> Result<(), String> {
        self.selector.check()?;
        self.pass_headers.check()?;
        self.reply.check()
    }

    pub fn check(&self) -> Result<(), String> {
        let (provisioned, gateway) =
            (self.kind == LimitKind::Provisioned, self.kind == LimitKind::Gateway);
        let standard_only = self.itpm.or(self.otpm).or(self.rpd).or(self.tpd).or(self.concurrency);
        let standard_only = standard_only.is_some() || self.ramp.is_some() || self.spend.is_some();
        let window = self.kind == LimitKind::Window;
        let window_only = self.requests.or(self.cost).or(self.input_tokens).or(self.output_tokens);
        let window_only = window_only.is_some()
            || self.order.is_some()
            || self.pass_headers_from.is_some()
            || !is_default(&self.pass_headers);
        let providers_way = self.per.is_some()
            || self.charge.is_some()
            || self.sliding.is_some()
            || self.otherwise
            || self.in_stream;
        self.check_patterns_and_headers()?;
        let spend_error = self.spend.and_then(|spend| spend.error);
        first(&[
            (
                !provisioned && self.ptu.or(self.tpm_per_ptu).or(self.output_weight).is_some(),
                "`ptu`, `tpm-per-ptu` and `output-weight` need `kind = \"provisioned\"`",
            ),
            (
                !gateway
                    && (self.quota.is_some()
                        || self.quota_period.is_some()
                        || self.estimate_prompt),
                "`quota`, `quota-period` and `estimate-prompt` need `kind = \"gateway\"`",
            ),
            (
                provisioned && (standard_only || self.rpm.or(self.tpm).is_some()),
                "a provisioned limit is sized by `ptu` alone; put other amounts in a second [[limit]]",
            ),
            (
                gateway && standard_only,
                "a gateway limit takes `tpm`, `rpm` and `quota`; put other amounts in a second [[limit]]",
            ),
            (
                !window && window_only,
                "`requests`, `input-tokens`, `output-tokens`, `cost`, `order` and `pass-headers` need `kind = \"window\"`",
            ),
            (
                !window && !self.selector.goes_by_target(),
                "a provider's limit goes by `provider`, `host`, `model` and `deployment`; matching on anything else needs `kind = \"window\"`",
            ),
            (
                !window && !self.reply.is_empty(),
                "a provider's limit refuses in the provider's words; `status`, `headers` and `body` need `kind = \"window\"`",
            ),
            (
                window && (standard_only || providers_way || self.rpm.or(self.tpm).is_some()),
                "a window limit is one fixed budget of `requests`, `input-tokens` or `output-tokens`; put the rest in a second [[limit]]",
            ),
            (
                self.reply.retry_after.is_some(),
                "a limit works out its own wait; write `headers = { retry-after = \"{wait}\" }`",
            ),
            (window && self.span() < Micros::millis(100), "`window` must be 100ms or more"),
            (!self.has_amount(), "this limit sets no amount; add one, such as `rpm = 60`"),
            (
                !window && !(Micros::millis(100)..=Micros::MINUTE).contains(&self.span()),
                "`window` must be between 100ms and 60s",
            ),
            (
                self.ramp.is_some_and(|ramp| ramp.period.0 < Micros::SECOND),
                "a ramp's `period` must be 1s or more",
            ),
            (
                spend_error.is_some_and(|cause| cause.advice(Some(Micros::ZERO)) != Advice::Stop),
                "a spend cap's `error` must be one that waiting cannot cure, such as `credit`",
            ),
            (
                self.pool.is_some() && self.get(Dimension::Tpm).is_none(),
                "a limit in a pool needs `tpm`, its share of that pool",
            ),
        ])
    }
}

impl Fault {
    pub fn check(&self) -> Result<(), String> {
        let has = |kind| self.name.contains(&kind);
        let any_stream = self.name.iter().any(|kind| kind.needs_stream());
        let any_refusal = self.name.iter().any(|kind| matches!(kind, FaultKind::Refusal(_)));
        let per_request = self.share.is_some() || self.every.is_some() || self.skip > 0;
        self.selector.check()?;
        self.replies.check(&self.case)?;
        first(&[
            (
                self.name.is_empty(),
                "this fault has no `name`; add one, such as `name = \"overloaded\"`",
            ),
            (self.share.is_some() && self.every.is_some(), "use `share` or `every`, not both"),
            (self.duration.is_some_and(|d| d.0 == Micros::ZERO), "`for` must be above zero"),
            (
                !self.replies.is_empty() && !has(FaultKind::Custom),
                "`status`, `headers`, `body` and `one-of` need `name = \"custom\"`; to match a request's header use `header`",
            ),
            (
                !self.case.is_empty() && *self.name != [FaultKind::Custom],
                "`case` needs `name = \"custom\"`",
            ),
            (
                has(FaultKind::Custom) && matches!(self.retry_after, Some(Hint::Date(_))),
                "a custom fault's `retry-after` is a time; spell a date out in `headers`",
            ),
            (
                self.case.iter().any(|case| case.nth.is_some()),
                "`nth` is for a mock's cases; a fault has `skip`, `count` and `every`",
            ),
            (
                self.order.is_some() && (any_stream || has(FaultKind::LimitReduction)),
                "`order` does not apply to the stream-* faults or limit-reduction",
            ),
            (
                self.longest_delay.is_some_and(|longest| Some(longest) < self.delay),
                "`longest-delay` must not be below `delay`",
            ),
            (self.after.is_some() && !any_stream, "`after` applies to the stream-* faults only"),
            (self.in_stream && !any_refusal, "`in-stream` applies to refusals only"),
            (
                self.error.is_some() && !has(FaultKind::StreamError),
                "`error` needs `name = \"stream-error\"`",
            ),
            (self.error == Some(Cause::Unknown), "`unknown` is not an error that can be sent"),
            (
                self.to.is_some() && !has(FaultKind::LimitReduction),
                "`to` needs `name = \"limit-reduction\"`",
            ),
            (
                has(FaultKind::LimitReduction)
                    && (self.name.len() > 1 || per_request || !self.selector.goes_by_target()),
                "limit-reduction acts on a whole limit: give it `for` or `count`, and match by provider, host, model or deployment",
            ),
        ])
    }
}

impl Step {
    pub fn check(&self) -> Result<(), String> {
        first(&[
            (
                *self == (Self { time: self.time, ..Self::default() }),
                "this step does nothing; add `limit`, `fault`, `clear` or `mark`",
            ),
            (
                !self.limit.iter().all(Limit::has_amount),
                "this step's `limit` sets no amount; add one, such as `tpm = \"15k\"`",
            ),
        ])?;
        self.limit.iter().try_for_each(Limit::check_patterns_and_headers)?;
        self.fault.iter().try_for_each(Fault::check)
    }
}

/// Refuses limits that draw on a pool that is missing, or on more than it holds.
pub fn check_pools(limits: &[Limit], pools: &[Pool]) -> Result<(), String> {
    let ids: Vec<&str> = pools.iter().map(|pool| &*pool.id).collect();
    if let Some(id) = limits.iter().filter_map(|l| l.pool.as_deref()).find(|id| !ids.contains(id)) {
        return Err(format!("{}; a [[pool]] defines one", unknown_name("pool", id, &ids)));
    }
    pools.iter().find(|pool| pool.allocated(limits) > pool.tpm.0).map_or(Ok(()), |pool| {
        Err(format!(
            "pool `{}` holds {} TPM, but its deployments would take {}; lower one of them first",
            pool.id,
            grouped(pool.tpm.0),
            grouped(pool.allocated(limits)),
        ))
    })
}
