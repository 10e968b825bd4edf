//! OpenAI. `docs/providers/openai.md` says which details are documented, observed or assumed.

use compact_str::{CompactString, format_compact};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Dialect;
use super::policy::{Policy, Refill};
use super::render::{Ids, PlannedRefusal, VisibleLevels, WireError, indented, stated_limit};
use crate::traffic::{Api, Arrival, Cause, Charge, Dimension, Headers, Micros, Role};

pub(super) struct OpenAi;

const ORGANIZATION: &str = "org-throttlelab0000000000000";
const PROJECT: &str = "proj_throttlelab0000000000000";
const VISIT: &str = "Visit https://platform.openai.com/account/rate-limits to learn more.";

impl Dialect for OpenAi {
    fn policy(&self) -> Policy {
        Policy {
            refill: Refill::Continuous,
            rpm_window: Micros::MINUTE,
            day_ends_in: None,
            charge: Some(Charge::Larger),
            cache_is_free: false,
            refusals_count: true,
        }
    }

    fn nearest(&self, cause: Cause, _wait: Option<Micros>) -> Cause {
        match cause {
            Cause::InputTokensRate | Cause::OutputTokensRate => Cause::TokensRate,
            Cause::Concurrency => Cause::SlowDown,
            Cause::ProvisionedSaturated => Cause::Overloaded,
            own => own,
        }
    }

    fn error(&self, planned: &PlannedRefusal, request: &Arrival) -> WireError {
        let quota =
            |code, message: &str| WireError::new(429, "insufficient_quota", Some(code), message);
        match planned.cause {
            Cause::SlowDown => {
                let message = "Your request rate increased too quickly.";
                WireError::new(429, "rate_limit_error", Some("slow_down"), message).showing_limits()
            }
            Cause::Overloaded => WireError::new(
                503,
                "service_unavailable_error",
                Some("server_is_overloaded"),
                "Our servers are currently overloaded. Please try again later.",
            ),
            Cause::Credit => quota(
                "credit_balance_exhausted",
                "You have no credits remaining. Add credits to continue using the API at \
                 https://platform.openai.com/settings/organization/billing/.",
            ),
            Cause::SpendLimit => quota(
                "organization_spend_limit_exceeded",
                "Your organization has reached its configured enforced spend limit. Update your \
                 limit at https://platform.openai.com/settings/organization/limits.",
            ),
            Cause::ProjectSpendLimit => quota(
                "project_spend_limit_exceeded",
                &format!(
                    "Your project has reached its configured enforced spend limit. Update your \
                     limit at https://platform.openai.com/settings/{}/limits.",
                    request.target.project.as_deref().unwrap_or(PROJECT)
                ),
            ),
            Cause::UsageLimit => quota(
                "organization_usage_limit_exceeded",
                "You exceeded your current quota, please check your plan and billing details. For \
                 more information on this error, read the docs: \
                 https://platform.openai.com/docs/guides/error-codes/api-errors.",
            ),
            Cause::Unauthorized => WireError::new(
                401,
                "invalid_request_error",
                Some("invalid_api_key"),
                "Incorrect API key provided: ****. You can find your API key at \
                 https://platform.openai.com/account/api-keys.",
            ),
            Cause::ContextLength => context_length(planned, request),
            Cause::ServerError => server_error(),
            _ => rate_limit(planned, request),
        }
    }

    fn plain_error(&self, status: u16, message: &str) -> WireError {
        let kind = if status >= 500 { "server_error" } else { "invalid_request_error" };
        WireError::new(status, kind, None, message)
    }

    fn body(&self, error: &WireError, request: &Arrival, _request_id: &str) -> String {
        // The layer in front of Chat indents by four and ends with a newline; the application does not.
        if request.api == Api::Responses || error.status == 400 {
            indented(&envelope(error), "  ")
        } else {
            indented(&envelope(error), "    ") + "\n"
        }
    }

    fn identify(&self, ids: Ids, _: Api, headers: &mut Headers) -> String {
        let request_id = format!("req_{:032x}", ids.bits("request"));
        headers.push("x-request-id", &request_id);
        request_id
    }

    fn limit_headers(
        &self,
        levels: VisibleLevels,
        _: &Arrival,
        _: Timestamp,
        headers: &mut Headers,
    ) {
        use Dimension::{Itpm, Otpm, Rpd, Rpm, Tpd, Tpm};
        let of_organization =
            levels.all().filter(|l| l.role == Role::Account && matches!(l.dimension, Tpm | Tpd));
        let tokens = of_organization.min_by_key(|level| level.remaining());
        let tokens = tokens.or_else(|| levels.tightest(&[Tpm, Tpd, Itpm, Otpm]));
        let project =
            levels.all().find(|level| level.role == Role::Project && level.dimension == Tpm);
        let shown =
            [(levels.tightest(&[Rpm, Rpd]), REQUESTS), (tokens, TOKENS), (project, PROJECT_TOKENS)];
        let shown = || shown.iter().filter_map(|(level, names)| Some(((*level)?, names)));
        shown().for_each(|(level, names)| headers.push_number(names[0], stated_limit(level)));
        shown().for_each(|(level, names)| headers.push_number(names[1], level.remaining()));
        shown().for_each(|(level, names)| headers.push(names[2], &go_duration(level.reset)));
    }
}

/// The limit, remaining and reset headers of one budget. Azure uses the same names.
pub(super) const REQUESTS: [&str; 3] =
    ["x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", "x-ratelimit-reset-requests"];
pub(super) const TOKENS: [&str; 3] =
    ["x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens", "x-ratelimit-reset-tokens"];
const PROJECT_TOKENS: [&str; 3] = [
    "x-ratelimit-limit-project-tokens",
    "x-ratelimit-remaining-project-tokens",
    "x-ratelimit-reset-project-tokens",
];

pub(super) fn envelope(error: &WireError) -> Value {
    json!({"error": {"message": error.message, "type": error.kind, "param": error.param, "code": error.code}})
}

pub(super) fn server_error() -> WireError {
    let message = "The server had an error while processing your request. Sorry about that!";
    WireError::new(500, "server_error", None, message)
}

pub(super) fn context_length(planned: &PlannedRefusal, request: &Arrival) -> WireError {
    let (param, message) = if request.api == Api::Responses {
        let message = "Your input exceeds the context window of this model. Please adjust your input and try again.";
        ("input", message.to_owned())
    } else {
        let (limit, requested) = (planned.limit(), planned.requested);
        let message = format!(
            "This model's maximum context length is {limit} tokens. However, your messages resulted \
             in {requested} tokens. Please reduce the length of the messages."
        );
        ("messages", message)
    };
    let error =
        WireError::new(400, "invalid_request_error", Some("context_length_exceeded"), message);
    WireError { param: Some(param), ..error }
}

fn rate_limit(planned: &PlannedRefusal, request: &Arrival) -> WireError {
    let (kind, unit) = match planned.dimension() {
        Some(Dimension::Rpm) => ("requests", "requests per min (RPM)"),
        Some(Dimension::Rpd) => ("requests", "requests per day (RPD)"),
        Some(Dimension::Tpd) => ("tokens", "tokens per day (TPD)"),
        _ => ("tokens", "tokens per min (TPM)"),
    };
    let (target, limit, requested) = (&request.target, planned.limit(), planned.requested);
    let (model, organization) =
        (target.model_name(), target.organization.as_deref().unwrap_or(ORGANIZATION));
    let subject = format!("for {model} in organization {organization} on {unit}: Limit {limit}");
    let message = if planned.cause == Cause::RequestTooLarge {
        format!(
            "Request too large {subject}, Requested {requested}. The input or output tokens must \
             be reduced in order to run successfully. {VISIT}"
        )
    } else {
        let used = planned
            .binding
            .as_ref()
            .map_or(0, |l| (limit - l.limit.min(limit)).saturating_add(l.spent));
        let wait = planned.wait.map(|wait| format!(" Please try again in {}.", go_duration(wait)));
        let wait = wait.unwrap_or_default();
        format!("Rate limit reached {subject}, Used {used}, Requested {requested}.{wait} {VISIT}")
    };
    WireError::new(429, kind, Some("rate_limit_exceeded"), message).showing_limits()
}

/// Go's duration text, cut down to milliseconds: `12ms`, `8.64s`, `6m0s`, `23h18m29.144s`.
fn go_duration(duration: Micros) -> CompactString {
    let millis = duration.0 / 1_000;
    let (hours, minutes) = (millis / 3_600_000, millis / 60_000 % 60);
    let seconds = (millis % 60_000) as f64 / 1e3;
    match millis {
        0 => "0s".into(),
        1..1_000 => format_compact!("{millis}ms"),
        1_000..60_000 => format_compact!("{seconds}s"),
        60_000..3_600_000 => format_compact!("{minutes}m{seconds}s"),
        _ => format_compact!("{hours}h{minutes}m{seconds}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_written_as_go_writes_them() {
        let micros = [900, 12_900, 8_640_000, 127_930_000, 360_000_000, 83_909_144_000];
        let written = micros.map(|micros| go_duration(Micros(micros)));
        assert_eq!(written, ["0s", "12ms", "8.64s", "2m7.93s", "6m0s", "23h18m29.144s"]);
    }
}
