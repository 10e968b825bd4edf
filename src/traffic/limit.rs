//! A limit as a preset states it. Each provider turns it into limiters by its own rules.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::flat::flat_table;
use super::quantity::Whole;
use super::text::named_enum;
use super::{
    Canned, Cause, Count, Dimension, Dollars, HeaderTable, Micros, Provider, Selector, Share, Span,
    Target, is_default,
};

named_enum!(
    "kind of limit",
    #[derive(Default)]
    pub enum LimitKind {
        /// The provider's pay-as-you-go limits.
        #[default]
        Standard,
        /// Azure provisioned throughput.
        Provisioned,
        /// API Management's `llm-token-limit`, checked before every other limit.
        Gateway,
        /// A fixed window of any length for any HTTP API, with headers and a refusal of its own.
        Window,
    }
);

named_enum!(
    "owner",
    /// Who gets a budget of their own.
    pub enum Owner {
        Organization,
        Project,
        Key,
    }
);

named_enum!(
    "charge",
    /// What a request costs against TPM and TPD.
    pub enum Charge {
        /// The larger of the input estimate and the output cap.
        Larger,
        /// The input estimate plus the output cap.
        Sum,
        /// The input estimate alone.
        Input,
        /// The input estimate on arrival, corrected to the real input and output at the end.
        Usage,
    }
);

named_enum!(
    "period",
    /// A calendar period in UTC.
    pub enum Period {
        Hourly,
        Daily,
        Weekly,
        Monthly,
        Yearly,
    }
);

named_enum!(
    "pool scope",
    pub enum PoolScope {
        Global,
        DataZone,
        Regional,
    }
);

/// How fast input tokens a minute may grow.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Ramp {
    /// Traffic below this is never refused.
    pub floor: Count,
    pub growth: Share,
    pub period: Span,
}

impl Ramp {
    /// The span that use is measured over: a minute, or the period if that is shorter.
    pub fn window(&self) -> Micros {
        self.period.0.min(Micros::MINUTE)
    }
}

impl Default for Ramp {
    /// OpenAI's published guidance.
    fn default() -> Self {
        let period = Span(Micros::secs(15 * 60));
        Self { floor: Count(1_000_000), growth: Share::percent(50), period }
    }
}

/// A cap on accumulated cost. Prices are for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Spend {
    pub cap: Dollars,
    pub input: Dollars,
    pub output: Dollars,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cached_input: Option<Dollars>,
    /// The error once tripped; `spend-limit` unless given.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Cause>,
}

/// Azure quota that deployments divide among themselves.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    pub id: String,
    pub tpm: Count,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Option<PoolScope>,
    /// How long a changed allocation takes to apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delay: Option<Span>,
}

impl Pool {
    /// The TPM that `limits` take from this pool.
    pub fn allocated(&self, limits: &[Limit]) -> u64 {
        let members = limits.iter().filter(|limit| limit.pool.as_ref() == Some(&self.id));
        members.filter_map(|limit| limit.get(Dimension::Tpm)).sum()
    }
}

/// One `[[limit]]` of a preset; `docs/presets.md` describes each field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default, rename_all = "kebab-case")]
pub struct Limit {
    #[serde(skip_serializing_if = "is_default")]
    pub id: String,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: LimitKind,
    /// If false, it only states what the upstream is expected to allow.
    #[serde(skip_serializing_if = "is_default")]
    pub enforce: Option<bool>,

    /// Only a window limit goes by more than the target.
    #[serde(flatten, skip_deserializing)]
    pub selector: Selector,
    /// Applies only to requests whose rates no other limit sets.
    #[serde(skip_serializing_if = "is_default")]
    pub otherwise: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub per: Option<Owner>,
    /// All matching models draw on one budget.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: bool,

    #[serde(skip_serializing_if = "is_default")]
    pub rpm: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub tpm: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub itpm: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub otpm: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub rpd: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub tpd: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub concurrency: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub ramp: Option<Ramp>,
    #[serde(skip_serializing_if = "is_default")]
    pub spend: Option<Spend>,

    /// The span over which RPM is checked, or a window limit's window.
    #[serde(skip_serializing_if = "is_default")]
    pub window: Option<Span>,
    /// Windows slide instead of resetting or refilling.
    #[serde(skip_serializing_if = "is_default")]
    pub sliding: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub charge: Option<Charge>,
    /// The output cap assumed for a request that states none.
    #[serde(skip_serializing_if = "is_default")]
    pub default_max_tokens: Option<Count>,
    /// Whether a refusal costs a request.
    #[serde(skip_serializing_if = "is_default")]
    pub refusals_count: Option<bool>,
    /// A streamed request is refused inside a 200.
    #[serde(skip_serializing_if = "is_default")]
    pub in_stream: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub pool: Option<String>,

    #[serde(skip_serializing_if = "is_default")]
    pub ptu: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub tpm_per_ptu: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub output_weight: Option<Count>,

    #[serde(skip_serializing_if = "is_default")]
    pub quota: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub quota_period: Option<Period>,
    #[serde(skip_serializing_if = "is_default")]
    pub estimate_prompt: bool,

    #[serde(skip_serializing_if = "is_default")]
    pub requests: Option<Count>,
    /// How many of `requests` one request takes.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub input_tokens: Option<Count>,
    #[serde(skip_serializing_if = "is_default")]
    pub output_tokens: Option<Count>,
    #[serde(deserialize_with = "Whole::read_option", skip_serializing_if = "is_default")]
    pub order: Option<u32>,
    /// Added to the responses that it lets through, once `pass_headers_from` of it is spent.
    #[serde(skip_serializing_if = "is_default")]
    pub pass_headers: HeaderTable,
    #[serde(skip_serializing_if = "is_default")]
    pub pass_headers_from: Option<Share>,
    /// A window limit's refusal.
    #[serde(flatten, skip_deserializing)]
    pub reply: Arc<Canned>,
}

flat_table!(Limit: selector, reply);

impl Limit {
    /// The id of the limit that flags and keys set for requests no preset limit covers.
    pub const DEFAULT_ID: &str = "default";

    pub fn matches(&self, target: &Target) -> bool {
        self.selector.covers(target)
    }

    /// Whether this sets a model's rates, rather than only a cap, a ramp or a gateway.
    pub fn sets_rates(&self) -> bool {
        match self.kind {
            LimitKind::Standard => Dimension::RATES.iter().any(|rate| self.get(*rate).is_some()),
            LimitKind::Provisioned => true,
            LimitKind::Gateway | LimitKind::Window => false,
        }
    }

    pub fn has_amount(&self) -> bool {
        Dimension::ALL.iter().any(|dimension| self.get(*dimension).is_some())
    }

    /// For people: `60 RPM, 30k TPM`.
    pub fn amounts(&self) -> String {
        let amounts = Dimension::ALL.iter().filter_map(|dimension| {
            Some(format!("{} {}", dimension.show(self.get(*dimension)?), dimension.label()))
        });
        amounts.collect::<Vec<_>>().join(", ")
    }

    pub fn is_enforced(&self) -> bool {
        self.enforce != Some(false)
    }

    /// The length of a window limit's window.
    pub fn span(&self) -> Micros {
        self.window.map_or(Micros::MINUTE, |window| window.0)
    }

    /// Gives a window limit's amounts the size that a rate comes to.
    pub(super) fn resize(&mut self, rate: Dimension, value: Option<Count>) {
        for amount in Dimension::IN_WINDOW {
            if amount.is_sized_by(rate) && self.get(amount).is_some() {
                let minutes = self.span().as_secs_f64() / 60.0;
                let each = self.cost.filter(|_| amount.counts_requests()).map_or(1, |cost| cost.0);
                let size = |rate: Count| ((rate.0 as f64 * minutes).round() as u64).max(1);
                let value =
                    value.map(|rate| Count(size(rate).saturating_mul(each)).min(Count::MAX));
                self.set(amount, value);
            }
        }
    }

    fn limits_input_alone(&self) -> bool {
        matches!(self.selector.provider, Some(Provider::Anthropic | Provider::Gemini))
    }

    /// The stated setting, in the unit that [`Limit::set`] takes: PTUs for `provisioned`, the
    /// floor for `ramp`, and the dimension's own unit otherwise.
    pub fn get(&self, dimension: Dimension) -> Option<u64> {
        let gateway = self.kind == LimitKind::Gateway;
        let count = match dimension {
            Dimension::Rpm => self.rpm,
            Dimension::Tpm => self.tpm.filter(|_| !gateway),
            Dimension::GatewayTpm => self.tpm.filter(|_| gateway),
            Dimension::Itpm => self.itpm,
            Dimension::Otpm => self.otpm,
            Dimension::Rpd => self.rpd,
            Dimension::Tpd => self.tpd,
            Dimension::Concurrency => self.concurrency,
            Dimension::Ramp => self.ramp.map(|ramp| ramp.floor),
            Dimension::Provisioned => self.ptu,
            Dimension::Quota => self.quota,
            Dimension::Spend => self.spend.map(|spend| Count(spend.cap.0)),
            Dimension::Requests => self.requests,
            Dimension::InputTokens => self.input_tokens,
            Dimension::OutputTokens => self.output_tokens,
        };
        count.map(|count| count.0)
    }

    /// Sets or removes one setting. Returns false where it has no meaning for this limit.
    pub fn set(&mut self, dimension: Dimension, value: Option<Count>) -> bool {
        use LimitKind::{Gateway, Provisioned, Standard, Window};
        match (self.kind, dimension) {
            (Standard | Gateway, Dimension::Rpm) => self.rpm = value,
            // A limit on input alone is what `tpm` means to the providers that have one.
            (Standard, Dimension::Tpm) if self.itpm.is_some() && self.limits_input_alone() => {
                self.itpm = value;
            }
            (Standard, Dimension::Tpm) | (Gateway, Dimension::GatewayTpm | Dimension::Tpm) => {
                self.tpm = value;
            }
            (Standard, Dimension::Itpm) => self.itpm = value,
            (Standard, Dimension::Otpm) => self.otpm = value,
            (Standard, Dimension::Rpd) => self.rpd = value,
            (Standard, Dimension::Tpd) => self.tpd = value,
            (Standard, Dimension::Concurrency) => self.concurrency = value,
            (Standard, Dimension::Ramp) => {
                self.ramp = value.map(|floor| Ramp { floor, ..self.ramp.unwrap_or_default() });
            }
            (Standard, Dimension::Spend) if self.spend.is_some() => {
                let with_cap =
                    |(spend, cap): (Spend, Count)| Spend { cap: Dollars(cap.0), ..spend };
                self.spend = self.spend.zip(value).map(with_cap);
            }
            (Provisioned, Dimension::Provisioned) => self.ptu = value,
            (Gateway, Dimension::Quota) => self.quota = value,
            (Window, Dimension::Requests) => self.requests = value,
            (Window, Dimension::InputTokens) => self.input_tokens = value,
            (Window, Dimension::OutputTokens) => self.output_tokens = value,
            _ => return false,
        }
        true
    }
}
