//! Turns a stated [`Limit`] into limiters, the way a provider would apply it.

use std::sync::Arc;

use jiff::Timestamp;

use super::{azure, dialect, hosts};
use crate::limit::{Cost, Reading, Rule, Shape, Zone, scale_up};
use crate::traffic::{
    Arrival, Cause, Charge, Count, Dimension, Level, Limit, LimitKind, Micros, Owner, Period,
    Provider, Role, Target,
};

/// How a window forgets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refill {
    Continuous,
    Fixed,
    Sliding,
}

/// A provider's way of counting. A preset can override each part.
#[derive(Debug, Clone, Copy)]
pub(super) struct Policy {
    pub refill: Refill,
    pub rpm_window: Micros,
    /// None where daily limits forget as the per-minute ones do.
    pub day_ends_in: Option<Zone>,
    /// None where the token limit is on input alone, so that `tpm` means `itpm`.
    pub charge: Option<Charge>,
    pub cache_is_free: bool,
    pub refusals_count: bool,
}

/// One limiter to run.
#[derive(Debug, Clone, PartialEq)]
pub struct Spec {
    pub dimension: Dimension,
    /// What shares it.
    pub budget: Arc<str>,
    pub role: Role,
    pub configured: u64,
    pub rule: Rule,
    pub cost: Cost,
    pub cause: Cause,
    /// Whether a refusal costs this limiter a request.
    pub counts_refusals: bool,
}

impl Spec {
    /// A reading of this limiter, which comes from the limit `id`.
    pub fn level(&self, id: Arc<str>, reading: Reading) -> Level {
        let Reading { limit, spent, window, reset, recovery } = reading;
        let Self { dimension, configured, role, .. } = *self;
        let budget = self.budget.clone();
        Level { id, budget, dimension, configured, limit, spent, window, reset, recovery, role }
    }
}

/// The account that a request goes to: the provider, an Azure resource, or some other host.
fn account(target: &Target) -> String {
    match hosts::owner(&target.host) {
        Some(Provider::Azure) => {
            format!("azure {}", target.host.split('.').next().unwrap_or_default())
        }
        Some(provider) => provider.to_string(),
        None if matches!(&*target.host, "" | "localhost") => target.provider.to_string(),
        None => target.host.to_string(),
    }
}

/// The name that a request's gauges and figures go under.
pub fn scope_name(target: &Target) -> String {
    let within = target.deployment.as_deref().unwrap_or(target.model_name());
    let parts = [&*account(target), target.organization.as_deref().unwrap_or_default(), within];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

/// Whether `limit` gives different keys different budgets.
pub fn tells_keys_apart(limit: &Limit) -> bool {
    owner(limit) != Owner::Organization
}

fn owner(limit: &Limit) -> Owner {
    let usual = if limit.kind == LimitKind::Gateway { Owner::Key } else { Owner::Organization };
    limit.per.unwrap_or(usual)
}

fn role(limit: &Limit) -> Role {
    match (limit.kind, owner(limit)) {
        (LimitKind::Gateway, _) => Role::Gateway,
        (LimitKind::Standard | LimitKind::Provisioned, Owner::Project) => Role::Project,
        _ => Role::Account,
    }
}

fn budget(limit: &Limit, dimension: Dimension, target: &Target) -> String {
    if limit.kind == LimitKind::Window {
        return limit.id.clone();
    }
    let gateway = limit.kind == LimitKind::Gateway;
    let spans_models = matches!(dimension, Dimension::Spend | Dimension::Concurrency);
    let within = if limit.pool.is_some() {
        limit.id.clone()
    } else if limit.shared || spans_models || gateway {
        let covers_all = limit.selector.places().next().is_none() && !limit.otherwise;
        let models = if covers_all { "all models" } else { &limit.id };
        format!("{} · {models}", account(target))
    } else {
        scope_name(target)
    };
    let key = || target.credential.map_or("none".into(), |key| key.to_string()[..8].into());
    let whose = match owner(limit) {
        Owner::Organization => within,
        Owner::Project => {
            format!("project {} · {within}", target.project.clone().unwrap_or_else(key))
        }
        Owner::Key => format!("key {} · {within}", key()),
    };
    if gateway { format!("gateway {whose}") } else { whose }
}

impl Policy {
    fn token_cost(&self, limit: &Limit) -> Cost {
        let default_cap = limit.default_max_tokens.map_or(0, |cap| cap.0);
        match limit.charge.or(self.charge) {
            Some(charge) => Cost::Tokens { charge, default_cap },
            None => self.input_cost(),
        }
    }

    fn input_cost(&self) -> Cost {
        Cost::Input { cache_is_free: self.cache_is_free }
    }
}

/// States in an Azure limit what follows from `model`, since a request may name only its deployment.
pub fn state_azure_defaults(limit: &mut Limit, model: &str) {
    let target = Target { model: Some(model.into()), ..Target::default() };
    if limit.kind == LimitKind::Provisioned {
        let azure::Provisioned { tpm_per_ptu, cost } = azure::provisioned(limit, &target);
        limit.tpm_per_ptu = Some(Count(tpm_per_ptu));
        if let Cost::Weighted { output_weight, .. } = cost {
            limit.output_weight = Some(Count(output_weight));
        }
    } else if let (None, Some(tpm)) = (limit.rpm, limit.tpm) {
        limit.rpm = dialect(Provider::Azure).implied_rpm(&target, tpm.0).map(Count);
    }
}

/// The tokens that the provider sets aside for a request, whatever the limit.
pub fn usual_reservation(request: &Arrival) -> u64 {
    let cost = dialect(request.target.provider).policy().token_cost(&Limit::default());
    cost.on_arrival(request)
}

impl Refill {
    /// `amount` for every `per`, checked over `window`.
    fn rule(self, amount: u64, per: Micros, window: Micros) -> Rule {
        let whole = u128::from(amount) * u128::from(window.0) / u128::from(per.0);
        let capacity = u64::try_from(whole).unwrap_or(u64::MAX).max(1);
        // Adjusted so that a capacity that was rounded still averages to the stated rate.
        let window = Micros(scale_up(capacity, per.0, amount));
        let shape = match self {
            Self::Continuous => Shape::Bucket { rate: amount, per },
            Self::Fixed => Shape::Fixed { window },
            Self::Sliding => Shape::Sliding { window },
        };
        Rule { shape, capacity }
    }
}

/// The limiters that `limit` puts in front of `target`. `in_force` gives the amount that applies
/// now for a token limit's configured one.
pub fn limiters(
    limit: &Limit,
    target: &Target,
    epoch: Timestamp,
    in_force: &dyn Fn(Dimension, u64) -> u64,
) -> Vec<Spec> {
    use Dimension as D;
    let gateway = limit.kind == LimitKind::Gateway;
    let policy = dialect(target.provider).policy();
    let refill = match (limit.sliding, policy.refill) {
        (Some(true), _) => Refill::Sliding,
        // API Management's v2 tiers use a bucket; its classic ones slide.
        _ if gateway => Refill::Continuous,
        (_, usual) => usual,
    };
    let minute = |amount| refill.rule(amount, Micros::MINUTE, Micros::MINUTE);
    let calendar =
        |period, zone, capacity| Rule { shape: Shape::Calendar { period, zone, epoch }, capacity };
    let day = |amount| match policy.day_ends_in {
        Some(zone) => calendar(Period::Daily, zone, amount),
        None => refill.rule(amount, Micros::DAY, Micros::DAY),
    };
    let cap = |capacity| Rule { shape: Shape::Cap, capacity };
    let fixed = |capacity| Rule { shape: Shape::Fixed { window: limit.span() }, capacity };
    let tpm_is_input = matches!(policy.token_cost(limit), Cost::Input { .. });
    let gateway_cost = Cost::Afterwards { check_prompt: limit.estimate_prompt };
    let provisioned = azure::provisioned(limit, target);

    let amount_of = |dimension| match dimension {
        D::Rpm => limit
            .get(D::Rpm)
            .or_else(|| dialect(target.provider).implied_rpm(target, limit.get(D::Tpm)?)),
        D::Tpm if tpm_is_input => None,
        D::Itpm if tpm_is_input => limit.get(D::Itpm).or(limit.get(D::Tpm)),
        D::Provisioned => {
            limit.get(dimension).map(|ptu| ptu.saturating_mul(provisioned.tpm_per_ptu))
        }
        _ => limit.get(dimension),
    };
    let spec = |dimension| {
        let configured = amount_of(dimension)?;
        let tokens = in_force(dimension, configured).max(1);
        let (rule, cost, cause) = match dimension {
            D::Rpm => {
                let usual = if gateway { Micros::MINUTE } else { policy.rpm_window };
                let window = limit.window.map_or(usual, |window| window.0);
                let cause = if gateway { Cause::GatewayRate } else { Cause::RequestsRate };
                (refill.rule(configured, Micros::MINUTE, window), Cost::Request, cause)
            }
            D::Tpm => (minute(tokens), policy.token_cost(limit), Cause::TokensRate),
            D::Itpm => (minute(tokens), policy.input_cost(), Cause::InputTokensRate),
            D::Otpm => (minute(tokens), Cost::Output, Cause::OutputTokensRate),
            D::Rpd => (day(configured), Cost::Request, Cause::DailyRequests),
            D::Tpd => (day(configured), policy.token_cost(limit), Cause::DailyTokens),
            D::Concurrency => (cap(configured), Cost::InFlight, Cause::Concurrency),
            D::Ramp => {
                let ramp = limit.ramp?;
                let capacity = scale_up(configured, ramp.window().0, Micros::MINUTE.0);
                (Rule { shape: Shape::Ramp(ramp), capacity }, policy.input_cost(), Cause::SlowDown)
            }
            D::Provisioned => {
                let rule = Refill::Continuous.rule(tokens, Micros::MINUTE, Micros::MINUTE);
                (rule, provisioned.cost, Cause::ProvisionedSaturated)
            }
            D::GatewayTpm => (minute(configured), gateway_cost, Cause::GatewayRate),
            D::Quota => {
                let period = limit.quota_period.unwrap_or(Period::Monthly);
                (calendar(period, Zone::Utc, configured), gateway_cost, Cause::GatewayQuota)
            }
            D::Requests => {
                let cost = Cost::Flat(limit.cost.map_or(1, |cost| cost.0));
                (fixed(configured), cost, Cause::RequestsRate)
            }
            D::InputTokens => (fixed(tokens), Cost::Used { output: false }, Cause::InputTokensRate),
            D::OutputTokens => {
                (fixed(tokens), Cost::Used { output: true }, Cause::OutputTokensRate)
            }
            D::Spend => {
                let spend = limit.spend?;
                (cap(configured), Cost::Money(spend), spend.error.unwrap_or(Cause::SpendLimit))
            }
        };
        let counts_refusals = dimension == D::Rpm
            && !gateway
            && limit.refusals_count.unwrap_or(policy.refusals_count);
        let budget = budget(limit, dimension, target).into();
        Some(Spec {
            dimension,
            budget,
            role: role(limit),
            configured,
            rule,
            cost,
            cause,
            counts_refusals,
        })
    };
    Dimension::ALL.iter().copied().filter_map(spec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limit::Limiter;

    #[test]
    fn a_hosts_name_makes_no_gateway_or_project_of_its_limit() {
        let kinds = [
            (LimitKind::Standard, None, Role::Account),
            (LimitKind::Standard, Some(Owner::Project), Role::Project),
            (LimitKind::Gateway, None, Role::Gateway),
            (LimitKind::Gateway, Some(Owner::Organization), Role::Gateway),
        ];
        for host in ["gateway.test", "gateway:8080", "gateway", "projects.test", "project"] {
            for (kind, per, expected) in kinds {
                let id = "gateway east".into();
                let limit = Limit { id, kind, per, tpm: Some(Count(9)), ..Limit::default() };
                let target =
                    Target { host: host.into(), model: Some("m".into()), ..Target::default() };
                let spec = &limiters(&limit, &target, Timestamp::UNIX_EPOCH, &|_, n| n)[0];
                let reading = Limiter::new(spec.rule, Micros::ZERO).read(Micros::ZERO);
                let level = spec.level("id".into(), reading);
                assert_eq!(level.role, expected, "{}", level.budget);
            }
        }
    }
}
