//! Gemini. `docs/providers/gemini.md` says which details are documented, observed or assumed.

use jiff::Timestamp;
use serde_json::json;

use super::Dialect;
use super::policy::{Policy, Refill};
use super::render::{Ids, PlannedRefusal, VisibleLevels, WireError, indented};
use crate::limit::Zone;
use crate::traffic::{Api, Arrival, Cause, Headers, Micros};

pub(super) struct Gemini;

const RATE_LIMITS_PAGE: &str = "https://ai.google.dev/gemini-api/docs/rate-limits";

impl Dialect for Gemini {
    fn policy(&self) -> Policy {
        Policy {
            refill: Refill::Fixed,
            rpm_window: Micros::MINUTE,
            day_ends_in: Some(Zone::Pacific),
            charge: None,
            cache_is_free: false,
            refusals_count: false,
        }
    }

    fn nearest(&self, cause: Cause, _wait: Option<Micros>) -> Cause {
        match cause {
            Cause::TokensRate => Cause::InputTokensRate,
            Cause::ProvisionedSaturated => Cause::Overloaded,
            Cause::RequestTooLarge => Cause::ContextLength,
            Cause::SpendLimit => Cause::ProjectSpendLimit,
            own => own,
        }
    }

    fn error(&self, planned: &PlannedRefusal, request: &Arrival) -> WireError {
        let (requests, tokens) =
            ("generate_content_requests", "generate_content_input_token_count");
        let quota = |metric, id| quota_failure(planned, request, metric, id);
        let mut error = match planned.cause {
            Cause::RequestsRate | Cause::UsageLimit => {
                quota(requests, "GenerateRequestsPerMinutePerProjectPerModel")
            }
            Cause::DailyRequests => quota(requests, "GenerateRequestsPerDayPerProjectPerModel"),
            Cause::InputTokensRate => {
                quota(tokens, "GenerateContentPaidTierInputTokensPerModelPerMinute")
            }
            Cause::DailyTokens => quota(tokens, "GenerateContentPaidTierInputTokensPerModelPerDay"),
            Cause::Overloaded => self.plain_error(
                503,
                "This model is currently experiencing high demand. Spikes in demand are usually \
                 temporary. Please try again later.",
            ),
            Cause::Credit => self.plain_error(
                429,
                "Your prepayment credits are depleted. Please go to AI Studio at \
                 https://ai.studio/projects to manage your project and billing.",
            ),
            Cause::ProjectSpendLimit => self.plain_error(
                429,
                "Your project has exceeded its monthly spending cap. Please go to AI Studio at \
                 https://ai.studio/spend to manage your project spend cap.",
            ),
            Cause::ContextLength => {
                let (requested, limit) = (planned.requested, planned.limit());
                let message = format!(
                    "The input token count ({requested}) exceeds the maximum number of tokens allowed ({limit})."
                );
                self.plain_error(400, &message)
            }
            Cause::Unauthorized => {
                self.plain_error(400, "API key not valid. Please pass a valid API key.")
            }
            Cause::ServerError => self.plain_error(500, "An internal error has occurred."),
            _ => self.plain_error(429, "Resource has been exhausted (e.g. check quota)."),
        };
        if let Some(wait) = planned.wait
            && let Some(details) = error.details.get_or_insert(json!([])).as_array_mut()
        {
            details.push(retry_info(wait));
        }
        error
    }

    fn plain_error(&self, status: u16, message: &str) -> WireError {
        let name = match status {
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            500 => "INTERNAL",
            501.. => "UNAVAILABLE",
            _ => "INVALID_ARGUMENT",
        };
        WireError::new(status, name, None, message)
    }

    fn body(&self, error: &WireError, _: &Arrival, _request_id: &str) -> String {
        let mut inner =
            json!({"code": error.status, "message": error.message, "status": error.kind});
        if let Some(details) = &error.details {
            inner["details"] = details.clone();
        }
        indented(&json!({"error": inner}), "  ") + "\n"
    }

    // Gemini sends no hint, request id or limit in its headers: the body has all there is.

    fn hint(&self, _: Micros, _: &mut Headers) {}

    fn identify(&self, _: Ids, _: Api, _: &mut Headers) -> String {
        String::new()
    }

    fn limit_headers(&self, _: VisibleLevels, _: &Arrival, _: Timestamp, _: &mut Headers) {}
}

fn retry_info(wait: Micros) -> serde_json::Value {
    let delay = format!("{}s", wait.ceil_secs());
    json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay})
}

fn quota_failure(planned: &PlannedRefusal, request: &Arrival, metric: &str, id: &str) -> WireError {
    // A model that the plan does not include is reported as a quota of zero.
    let limit = if planned.cause == Cause::UsageLimit { 0 } else { planned.limit() };
    let (model, metric) =
        (request.target.model_name(), format!("generativelanguage.googleapis.com/{metric}"));
    let wait = planned.wait.map(|wait| format!("\nPlease retry in {}s.", wait.as_secs_f64()));
    let message = format!(
        "You exceeded your current quota, please check your plan and billing details. For more \
         information on this error, head to: {RATE_LIMITS_PAGE}. To monitor your current usage, head \
         to: https://ai.dev/rate-limit. \n* Quota exceeded for metric: {metric}, limit: {limit}, \
         model: {model}{}",
        wait.unwrap_or_default()
    );
    let details = vec![
        json!({
            "@type": "type.googleapis.com/google.rpc.Help",
            "links": [{"description": "Learn more about Gemini API quotas", "url": RATE_LIMITS_PAGE}],
        }),
        json!({
            "@type": "type.googleapis.com/google.rpc.QuotaFailure",
            "violations": [{
                "quotaMetric": metric,
                "quotaId": id,
                "quotaDimensions": {"location": "global", "model": model},
                "quotaValue": limit.to_string(),
            }],
        }),
    ];
    WireError { details: Some(details.into()), ..Gemini.plain_error(429, &message) }
}
