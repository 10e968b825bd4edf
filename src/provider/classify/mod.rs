//! Reads any provider's response back to a cause, advice and a wait hint.
//!
//! Error codes decide first, then the meaning of the message, then the headers, and the status
//! last. Rules search the whole text of an error, so one that a gateway has wrapped, escaped or
//! printed as a Python dict reads the same as the original.

mod body;
mod diagnosis;
mod hint;
mod rules;
mod vendor;

#[cfg(test)]
mod tests;

use jiff::Timestamp;

use self::body::ErrorText;
use self::hint::Hints;
use self::vendor::Vendor;
use crate::traffic::{Cause, Headers, Provider, Refusal};

/// A response, or as much of one as is known.
#[derive(Debug, Clone, Copy)]
pub struct Response<'a> {
    /// A weak hint: traffic to an unknown host is taken for OpenAI's.
    pub provider: Option<Provider>,
    /// May be empty.
    pub host: &'a str,
    pub path: &'a str,
    pub status: Option<u16>,
    pub headers: &'a Headers,
    /// JSON, SSE frames, HTML, plain text or nothing.
    pub body: &'a str,
    /// What dates are measured from when there is no `date` header.
    pub utc: Timestamp,
}

/// None for a success, and for an ordinary error such as a malformed request or an unknown model.
pub fn classify(response: &Response) -> Option<Refusal> {
    let error = ErrorText::read(response.body, response.status, response.headers)?;
    let author = Vendor::author(response, &error);
    let hints = Hints::read(response, &error);
    let diagnosis::Diagnosis { cause, mut evidence } =
        diagnosis::diagnose(response, &error, author, &hints)?;

    let daily = matches!(cause, Cause::DailyRequests | Cause::DailyTokens);
    let hint_misleads = daily && author == Vendor::Gemini;
    evidence.extend(hints.evidence());
    if hint_misleads && hints.wait().is_some() {
        evidence.push("Gemini's daily quota resets at midnight Pacific, whatever the hint".into());
    }
    Some(Refusal {
        provider: Vendor::gateway(response, &error).unwrap_or(author).to_string(),
        cause,
        advice: cause.advice(hints.wait().filter(|_| !hint_misleads)),
        wait: hints.wait(),
        shortest_wait: hints.shortest(),
        wait_in_header: hints.in_header(),
        own_wait_header: None,
        held: false,
        code: error.code,
        message: error.message,
        evidence,
    })
}

/// The reading of a body whose status, headers and sender are unknown.
pub(super) fn classify_body(body: &str) -> Option<Refusal> {
    classify(&Response {
        provider: None,
        host: "",
        path: "",
        status: None,
        headers: &Headers::default(),
        body,
        utc: Timestamp::UNIX_EPOCH,
    })
}

/// The message for people in an error body of any shape, clipped.
pub fn error_message(body: &str) -> Option<String> {
    let error = ErrorText::read(body, None, &Headers::default())?;
    Some(error.message).filter(|message| !message.is_empty())
}
