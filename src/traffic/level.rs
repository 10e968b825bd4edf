//! How full a limit is.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::text::{compact, named_enum};
use super::{Micros, is_default};

named_enum!(
    "limit",
    /// What a limit counts.
    pub enum Dimension {
        Rpm,
        Tpm,
        Itpm,
        Otpm,
        Rpd,
        Tpd,
        /// Requests in flight.
        Concurrency,
        /// Input tokens a minute that the ramp allows for now.
        Ramp,
        /// A provisioned deployment's capacity a minute, in input-token units.
        Provisioned,
        /// A gateway's tokens a minute.
        GatewayTpm,
        /// A gateway's tokens for its quota period.
        Quota,
        /// Millionths of a dollar.
        Spend,
        /// What a window limit allows in each of its windows.
        Requests,
        InputTokens,
        OutputTokens,
    }
);

impl Dimension {
    /// The dimensions that have a command-line flag.
    pub const RATES: [Self; 6] =
        [Self::Rpm, Self::Tpm, Self::Itpm, Self::Otpm, Self::Rpd, Self::Tpd];

    /// The amounts of a window limit.
    pub const IN_WINDOW: [Self; 3] = [Self::Requests, Self::InputTokens, Self::OutputTokens];

    pub fn label(self) -> &'static str {
        match self {
            Self::Rpm => "RPM",
            Self::Tpm => "TPM",
            Self::Itpm => "ITPM",
            Self::Otpm => "OTPM",
            Self::Rpd => "RPD",
            Self::Tpd => "TPD",
            Self::Concurrency => "in flight",
            Self::Ramp => "ramp",
            Self::Provisioned => "PTU",
            Self::GatewayTpm => "gateway TPM",
            Self::Quota => "quota",
            Self::Spend => "spend",
            Self::Requests => "requests",
            Self::InputTokens => "input",
            Self::OutputTokens => "output",
        }
    }

    pub fn counts_requests(self) -> bool {
        matches!(self, Self::Rpm | Self::Rpd | Self::Concurrency | Self::Requests)
    }

    /// For an amount of a window limit, the rate that counts the same thing by the minute.
    pub fn per_minute(self) -> Option<Self> {
        match self {
            Self::Requests => Some(Self::Rpm),
            Self::InputTokens => Some(Self::Itpm),
            Self::OutputTokens => Some(Self::Otpm),
            _ => None,
        }
    }

    /// Whether setting `rate` resizes this amount of a window limit. TPM bounds both its tokens.
    pub fn is_sized_by(self, rate: Self) -> bool {
        self.per_minute().is_some_and(|own| own == rate || rate == Self::Tpm && own != Self::Rpm)
    }

    /// An amount of this dimension for people: `27.4k`, `$1.25`.
    pub fn show(self, amount: u64) -> String {
        match self {
            Self::Spend if amount < 10_000 && amount > 0 => format!("${:.4}", amount as f64 / 1e6),
            Self::Spend => format!("${:.2}", amount as f64 / 1e6),
            _ => compact(amount),
        }
    }
}

named_enum!(
    "recovery",
    /// How spent budget comes back.
    #[derive(Default)]
    pub enum Recovery {
        /// Little by little until `reset`.
        #[default]
        Gradual,
        /// All at once at `reset`.
        AtReset,
        /// Not with time: when a request ends, or someone refills it.
        Never,
    }
);

named_enum!(
    "role",
    /// Where a limiter stands, which decides the headers that show it.
    #[derive(Default)]
    pub enum Role {
        #[default]
        Account,
        Project,
        /// In front of the provider, whose headers know nothing of it.
        Gateway,
    }
);

/// One limiter's state at the time of the event that carries it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Level {
    /// The [`Limit`](super::Limit) it comes from.
    pub id: Arc<str>,
    /// What shares this budget. Equal `id`, `budget` and `dimension` mean the same limiter.
    pub budget: Arc<str>,
    pub dimension: Dimension,
    /// The setting: per minute for RPM, whatever window it is checked over.
    pub configured: u64,
    /// What fits in `window` now: less than `configured` in a short window or under a reduction.
    pub limit: u64,
    /// May pass `limit` where use is only known afterwards.
    pub spent: u64,
    /// Zero where time plays no part.
    pub window: Micros,
    /// How long until `spent` is zero if nothing more arrives.
    pub reset: Micros,
    #[serde(default, skip_serializing_if = "is_default")]
    pub recovery: Recovery,
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Role,
}

impl Level {
    pub fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.spent)
    }

    /// This level after `elapsed` with no traffic.
    pub fn after(&self, elapsed: Micros) -> Self {
        let reset = self.reset - elapsed;
        let spent = match self.recovery {
            Recovery::Never => self.spent,
            _ if elapsed > Micros::ZERO && reset == Micros::ZERO => 0,
            Recovery::Gradual if reset < self.reset => {
                let share_left = u128::from(self.spent) * u128::from(reset.0);
                share_left.div_ceil(self.reset.0.into()) as u64
            }
            Recovery::Gradual | Recovery::AtReset => self.spent,
        };
        Self { spent, reset, ..self.clone() }
    }
}
