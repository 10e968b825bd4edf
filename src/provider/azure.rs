//! Azure OpenAI. `docs/providers/azure.md` says which details are documented, observed or assumed.

use jiff::Timestamp;
use serde_json::json;

use super::openai::{self, OpenAi, REQUESTS, TOKENS};
use super::policy::{Policy, Refill};
use super::render::{Ids, PlannedRefusal, VisibleLevels, WireError, retry_after};
use super::{Dialect, anthropic};
use crate::limit::{Cost, scale_up};
use crate::traffic::{Api, Arrival, Cause, Charge, Dimension, Headers, Limit, Micros, Target};

pub(super) struct Azure;

/// RPM for 60,000 TPM. The first name that the model's contains wins.
const RATIOS: &[(&str, u64)] = &[
    ("o1-mini", 6),
    ("o3-mini", 6),
    ("o3-pro", 6),
    ("o1", 10),
    ("o3", 60),
    ("o4-mini", 60),
    ("gpt-4.1", 60),
    ("gpt-4o-mini", 600),
    ("gpt-5-mini", 60),
    ("gpt-5-nano", 60),
    ("gpt-5-chat", 60),
    ("gpt-5-codex", 60),
    ("gpt-5.4-", 60),
    ("gpt-5.6-luna", 60),
    ("gpt-5", 600),
];
const OLDER_RATIO: u64 = 360;

/// Input TPM for each PTU, and the weight of an output token.
const THROUGHPUT: &[(&str, (u64, u64))] = &[
    ("gpt-4o-mini", (37_000, 3)),
    ("gpt-4o", (2_500, 3)),
    ("gpt-4.1-mini", (14_900, 4)),
    ("gpt-4.1", GPT_4_1_THROUGHPUT),
    ("gpt-5-mini", (23_750, 8)),
    ("gpt-5.2", (3_400, 8)),
    ("gpt-5.4-mini", (7_900, 6)),
    ("gpt-5.4", (2_400, 6)),
    ("gpt-5.5", (1_200, 6)),
    ("gpt-5.6-luna", (30_000, 6)),
    ("gpt-5.6-terra", (3_000, 6)),
    ("gpt-5.6-sol", (1_200, 6)),
    ("gpt-5", (4_750, 8)),
];
const GPT_4_1_THROUGHPUT: (u64, u64) = (3_000, 4);

/// Azure picks an undisclosed cap for a provisioned request that states none.
const ASSUMED_PROVISIONED_CAP: u64 = 1_000;

fn by_model<T: Copy>(table: &[(&str, T)], target: &Target) -> Option<T> {
    let model = target.model_name().to_lowercase();
    let named = |name: &str| {
        let starts_a_word = |at: usize| !model[..at].ends_with(char::is_alphanumeric);
        model.match_indices(name).any(|(at, _)| starts_a_word(at))
    };
    table.iter().find(|(name, _)| named(name)).map(|(_, value)| *value)
}

pub(super) struct Provisioned {
    pub tpm_per_ptu: u64,
    pub cost: Cost,
}

pub(super) fn provisioned(limit: &Limit, target: &Target) -> Provisioned {
    let (tpm_per_ptu, weight) = by_model(THROUGHPUT, target).unwrap_or(GPT_4_1_THROUGHPUT);
    Provisioned {
        tpm_per_ptu: limit.tpm_per_ptu.map_or(tpm_per_ptu, |stated| stated.0),
        cost: Cost::Weighted {
            output_weight: limit.output_weight.map_or(weight, |stated| stated.0),
            default_cap: limit
                .default_max_tokens
                .map_or(ASSUMED_PROVISIONED_CAP, |stated| stated.0),
        },
    }
}

impl Dialect for Azure {
    fn policy(&self) -> Policy {
        Policy {
            refill: Refill::Fixed,
            rpm_window: Micros::secs(10),
            day_ends_in: None,
            charge: Some(Charge::Sum),
            cache_is_free: true,
            refusals_count: true,
        }
    }

    fn implied_rpm(&self, target: &Target, tpm: u64) -> Option<u64> {
        Some(scale_up(tpm, by_model(RATIOS, target).unwrap_or(OLDER_RATIO), 60_000))
    }

    fn nearest(&self, cause: Cause, _wait: Option<Micros>) -> Cause {
        match cause {
            Cause::SlowDown | Cause::Concurrency => Cause::Overloaded,
            Cause::Credit | Cause::SpendLimit | Cause::ProjectSpendLimit | Cause::UsageLimit => {
                Cause::GatewayQuota
            }
            own => own,
        }
    }

    fn error(&self, planned: &PlannedRefusal, request: &Arrival) -> WireError {
        let too_many =
            |code, message: &str| WireError::new(429, "too_many_requests", Some(code), message);
        let model = request.target.model_name();
        let subject =
            format!("{model} for {}", request.target.deployment.as_deref().unwrap_or(model));
        let exceeded = |what| {
            let message =
                format!("Your requests to {subject} in eastus2 have exceeded {what} rate limit.");
            too_many("rate_limit_exceeded", &message).showing_limits()
        };
        let partner_model = request.api == Api::Messages;
        match planned.cause {
            Cause::RequestsRate if partner_model => partner_error(planned, "UserByModelByMinute"),
            Cause::TokensRate if partner_model => {
                partner_error(planned, "UserByModelByMinuteTokens")
            }
            Cause::InputTokensRate => {
                partner_error(planned, "UserByModelByMinuteUncachedInputTokens")
            }
            Cause::OutputTokensRate => partner_error(planned, "UserByModelByMinuteOutputTokens"),
            Cause::DailyRequests | Cause::DailyTokens => partner_error(planned, "UserByModelByDay"),
            Cause::RequestsRate => exceeded("request"),
            Cause::TokensRate => exceeded("token"),
            Cause::Overloaded => too_many(
                "no_capacity",
                "The system is currently experiencing high demand and cannot process your request. \
                 Your request exceeds the maximum usage size allowed during peak load. For improved \
                 capacity reliability, consider switching to Provisioned Throughput.",
            ),
            Cause::ProvisionedSaturated => too_many(
                "rate_limit_reached",
                "Requests have exceeded the throughput limit on your Provisioned-Managed deployment. \
                 If you continue to exceed your limit, consider increasing the number of provisioned \
                 throughput units deployed.",
            ),
            Cause::RequestTooLarge => too_large(&subject, request),
            Cause::ContextLength => openai::context_length(planned, request),
            Cause::Unauthorized => WireError::new(
                401,
                "",
                Some("401"),
                "Access denied due to invalid subscription key or wrong API endpoint. Make sure to \
                 provide a valid key for an active subscription and use a correct regional API \
                 endpoint for your resource.",
            ),
            _ => openai::server_error(),
        }
    }

    fn plain_error(&self, status: u16, message: &str) -> WireError {
        OpenAi.plain_error(status, message)
    }

    fn body(&self, error: &WireError, _: &Arrival, _request_id: &str) -> String {
        // The older generation of errors has no `type`.
        let mut older = json!({"code": error.code, "message": error.message});
        if let Some(details) = &error.details {
            older["details"] = details.clone();
        }
        if error.kind.is_empty() { json!({"error": older}) } else { openai::envelope(error) }
            .to_string()
    }

    fn hint(&self, wait: Micros, headers: &mut Headers) {
        headers.push_number("retry-after-ms", wait.ceil_millis());
        retry_after(wait, headers);
    }

    fn identify(&self, ids: Ids, api: Api, headers: &mut Headers) -> String {
        let request_id = ids.uuid("gateway");
        headers.push("apim-request-id", &request_id);
        if api == Api::Messages {
            headers.push("request-id", &anthropic::request_id(ids));
        } else {
            headers.push("x-request-id", &ids.uuid("request"));
        }
        headers.push("x-ms-region", "East US 2");
        request_id
    }

    fn limit_headers(
        &self,
        levels: VisibleLevels,
        _: &Arrival,
        _: Timestamp,
        headers: &mut Headers,
    ) {
        use Dimension::{Itpm, Otpm, Provisioned, Rpd, Rpm, Tpd, Tpm};
        let budgets = [
            (levels.tightest(&[Rpm, Rpd]), REQUESTS, "x-ratelimit-renewalperiod-requests"),
            (levels.tightest(&[Tpm, Itpm, Otpm, Tpd]), TOKENS, "x-ratelimit-renewalperiod-tokens"),
        ];
        for (level, [limit, remaining, reset], period) in budgets {
            if let Some(level) = level {
                headers.push_number(limit, level.limit);
                headers.push_number(remaining, level.remaining());
                headers.push_number(reset, level.reset.ceil_secs());
                headers.push_number(period, level.window.ceil_secs());
            }
        }
        if let Some(level) = levels.tightest(&[Provisioned]) {
            let percent = 100.0 * level.spent as f64 / level.limit as f64;
            headers.push("azure-openai-deployment-utilization", &format!("{percent:.1}%"));
        }
    }
}

/// The error of Foundry's partner models, Claude among them.
fn partner_error(planned: &PlannedRefusal, name: &str) -> WireError {
    let (limit, window) =
        planned.binding.as_ref().map_or((0, 60), |l| (l.limit, l.window.ceil_secs()));
    let wait = planned
        .wait
        .map(|wait| format!(" Please wait {} seconds before retrying.", wait.ceil_secs()));
    let message = format!(
        "Rate limit of {limit} per {window}s exceeded for {name}.{}",
        wait.unwrap_or_default()
    );
    let details = Some(json!(message));
    WireError { details, ..WireError::new(429, "", Some("RateLimitReached"), message) }
        .showing_limits()
}

/// Azure has no error of its own for this: it asks for a day's wait on a per-minute limit.
fn too_large(subject: &str, request: &Arrival) -> WireError {
    let operation = match request.api {
        Api::Embeddings => "Embeddings_Create",
        Api::Completions => "Completions_Create",
        Api::Responses => "Responses_Create",
        _ => "ChatCompletions_Create",
    };
    let version = request.path.split(['?', '&']).find_map(|part| part.strip_prefix("api-version="));
    let api = version.map_or("OpenAI Language Model Instance API".into(), |version| {
        format!("Azure OpenAI API version {version}")
    });
    let message = format!(
        "Your requests to {subject} in East US 2 have exceeded the token rate limit for your current \
         OpenAI S0 pricing tier. This request was for {operation} under {api}. Please retry after \
         86400 seconds. To increase your default rate limit, visit: https://aka.ms/oai/quotaincrease."
    );
    WireError::new(429, "", Some("RateLimitReached"), message).showing_limits()
}
