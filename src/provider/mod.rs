//! Each provider: its limit rules, headers and errors, and reading errors back.

mod anthropic;
mod apim;
mod azure;
pub mod classify;
mod gemini;
pub mod hosts;
mod injected;
mod openai;
pub mod paste;
mod policy;
pub mod readings;
mod render;
mod wording;

use jiff::Timestamp;

use crate::traffic::{Api, Arrival, Cause, Headers, Micros, Provider, Target};
pub use injected::plan_injected;
use policy::Policy;
pub use policy::{
    Spec, limiters, scope_name, state_azure_defaults, tells_keys_apart, usual_reservation,
};
pub use render::{
    BAD_GATEWAY_PAGE, PlannedRefusal, Rendered, WireError, identify, limit_headers, own_error,
    refuse, whole_second_after,
};
use render::{Ids, VisibleLevels};

/// All that differs from one provider to the next.
trait Dialect {
    fn policy(&self) -> Policy;

    /// The RPM that comes with a TPM allocation, where the provider ties them together.
    fn implied_rpm(&self, _target: &Target, _tpm: u64) -> Option<u64> {
        None
    }

    /// The cause it would report instead, where it has no such error. The advice stays the same.
    fn nearest(&self, cause: Cause, wait: Option<Micros>) -> Cause;

    fn error(&self, planned: &PlannedRefusal, request: &Arrival) -> WireError;

    /// An error with any message, typed as the provider types this status.
    fn plain_error(&self, status: u16, message: &str) -> WireError;

    fn body(&self, error: &WireError, request: &Arrival, request_id: &str) -> String;

    fn hint(&self, wait: Micros, headers: &mut Headers) {
        render::retry_after(wait, headers);
    }

    /// Adds its request id headers and returns the id.
    fn identify(&self, ids: Ids, api: Api, headers: &mut Headers) -> String;

    fn limit_headers(
        &self,
        levels: VisibleLevels,
        request: &Arrival,
        utc: Timestamp,
        headers: &mut Headers,
    );
}

fn dialect(provider: Provider) -> &'static dyn Dialect {
    match provider {
        Provider::Openai => &openai::OpenAi,
        Provider::Azure => &azure::Azure,
        Provider::Anthropic => &anthropic::Anthropic,
        Provider::Gemini => &gemini::Gemini,
    }
}
