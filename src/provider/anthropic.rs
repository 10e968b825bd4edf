//! Anthropic. `docs/providers/anthropic.md` says which details are documented, observed or assumed.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::Dialect;
use super::policy::{Policy, Refill};
use super::render::{
    Ids, PlannedRefusal, VisibleLevels, WireError, stated_limit, whole_second_after,
};
use crate::traffic::text::grouped;
use crate::traffic::{Advice, Api, Arrival, Cause, Dimension, Headers, Level, Micros};

pub(super) struct Anthropic;

const ORGANIZATION: &str = "00000000-0000-4000-8000-000000000429";
const DETAILS: &str = "For details, refer to: https://docs.claude.com/en/api/rate-limits.";

impl Dialect for Anthropic {
    fn policy(&self) -> Policy {
        Policy {
            refill: Refill::Continuous,
            rpm_window: Micros::MINUTE,
            day_ends_in: None,
            charge: None,
            cache_is_free: true,
            refusals_count: false,
        }
    }

    fn nearest(&self, cause: Cause, wait: Option<Micros>) -> Cause {
        match cause {
            Cause::DailyRequests | Cause::DailyTokens if cause.advice(wait) == Advice::Stop => {
                Cause::UsageLimit
            }
            Cause::TokensRate => Cause::InputTokensRate,
            Cause::ProvisionedSaturated => Cause::Overloaded,
            own => own,
        }
    }

    fn error(&self, planned: &PlannedRefusal, request: &Arrival) -> WireError {
        let with_code =
            |code, error| WireError { details: Some(json!({"error_code": code})), ..error };
        let regain = || {
            let today = TimeZone::UTC.to_datetime(request.utc).date();
            let first = today.last_of_month().tomorrow().unwrap_or(today);
            format!("You will regain access on {first} at 00:00 UTC.")
        };
        match planned.cause {
            Cause::Concurrency => self.plain_error(
                429,
                "Number of concurrent requests across all models has exceeded your organization's \
                 limit. Wait for in-flight requests to complete and retry. Limits increase \
                 automatically as your organization moves up usage tiers.",
            ),
            Cause::SlowDown => {
                let message = format!(
                    "This request would exceed your organization's ({ORGANIZATION}) maximum usage \
                     increase rate for input tokens per minute. Please scale up your input tokens \
                     usage more gradually to stay within the acceleration limit. {DETAILS}"
                );
                with_code("ramp_limit_exceeded", self.plain_error(429, &message).showing_limits())
            }
            Cause::SpendLimit => {
                let message = format!(
                    "You have reached your API usage limits: your organization has crossed its \
                     monthly API usage threshold, set based on your organization's API tier. {}",
                    regain()
                );
                let error = WireError { should_retry: None, ..self.plain_error(429, &message) };
                with_code("enforced_spend_limit_reached", error)
            }
            Cause::UsageLimit | Cause::ProjectSpendLimit => {
                let whose = if planned.cause == Cause::UsageLimit { "" } else { "workspace " };
                let message = format!(
                    "You have reached your specified {whose}API usage limits. {}",
                    regain()
                );
                self.plain_error(400, &message)
            }
            Cause::Credit => self.plain_error(
                400,
                "Your credit balance is too low to access the Anthropic API. Please go to Plans & \
                 Billing to upgrade or purchase credits.",
            ),
            Cause::ContextLength => {
                let (requested, limit) = (planned.requested, planned.limit());
                self.plain_error(
                    400,
                    &format!("prompt is too long: {requested} tokens > {limit} maximum"),
                )
            }
            Cause::Overloaded => self.plain_error(529, "Overloaded"),
            Cause::ServerError => self.plain_error(500, "Internal server error"),
            Cause::Unauthorized => self.plain_error(401, "invalid x-api-key"),
            cause => {
                let error = self.plain_error(429, &rate_limit(planned, request)).showing_limits();
                WireError { should_retry: Some(cause != Cause::RequestTooLarge), ..error }
            }
        }
    }

    fn plain_error(&self, status: u16, message: &str) -> WireError {
        let kind = match status {
            401 => "authentication_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let should_retry = Some(status == 429 || status >= 500);
        WireError { should_retry, ..WireError::new(status, kind, None, message) }
    }

    fn body(&self, error: &WireError, _: &Arrival, request_id: &str) -> String {
        let mut inner = json!({"type": error.kind, "message": error.message});
        if let Some(details) = &error.details {
            inner["details"] = details.clone();
        }
        json!({"type": "error", "error": inner, "request_id": request_id}).to_string()
    }

    fn identify(&self, ids: Ids, _: Api, headers: &mut Headers) -> String {
        let request_id = request_id(ids);
        headers.push("request-id", &request_id);
        headers.push("anthropic-organization-id", ORGANIZATION);
        request_id
    }

    fn limit_headers(
        &self,
        levels: VisibleLevels,
        _: &Arrival,
        utc: Timestamp,
        headers: &mut Headers,
    ) {
        let mut push = |name: &str, limit: u64, remaining: u64, reset: Micros| {
            let header = |part| ["anthropic-ratelimit-", name, part].concat();
            headers.push_number(&header("-limit"), limit);
            headers.push_number(&header("-remaining"), remaining);
            headers.push(&header("-reset"), &whole_second_after(utc, reset).to_string());
        };
        let to_thousands =
            |level: &Level| ((level.remaining() + 500) / 1_000 * 1_000).min(level.limit);
        let input = levels.tightest(&[Dimension::Itpm, Dimension::Tpm]);
        let output = levels.tightest(&[Dimension::Otpm]);
        for (name, level) in [("input-tokens", input), ("output-tokens", output)] {
            if let Some(level) = level {
                push(name, level.limit, to_thousands(level), level.reset);
            }
        }
        if let Some(level) = levels.tightest(&[Dimension::Rpm]) {
            push("requests", stated_limit(level), level.remaining(), level.reset);
        }
        let both = || input.into_iter().chain(output);
        if let Some(reset) = both().map(|level| level.reset).min() {
            push(
                "tokens",
                both().map(|level| level.limit).sum(),
                both().map(to_thousands).sum(),
                reset,
            );
        }
    }
}

pub(super) fn request_id(ids: Ids) -> String {
    format!("req_011C{:020x}", ids.bits("request") >> 48)
}

fn rate_limit(planned: &PlannedRefusal, request: &Arrival) -> String {
    let shrink = "Reduce the prompt length or the maximum tokens requested, or try again later.";
    let (unit, advice) = match planned.dimension() {
        Some(Dimension::Rpm) => ("requests per minute", "Try again later."),
        Some(Dimension::Rpd) => ("requests per day", "Try again later."),
        Some(Dimension::Otpm) => ("output tokens per minute", shrink),
        Some(Dimension::Tpd) => ("input tokens per day", shrink),
        _ => ("input tokens per minute", shrink),
    };
    format!(
        "This request would exceed your rate limit of {} {unit} (org: {ORGANIZATION}, model: {}). \
         {DETAILS} You can see the response headers for current usage. {advice} View your current \
         limits at https://console.anthropic.com/settings/limits. You may also contact sales at \
         https://claude.com/contact-sales to discuss your options for a rate limit increase.",
        grouped(planned.limit()),
        request.target.model_name(),
    )
}
