//! Sending a provider's refusal: as an error response, or inside a 200 stream.

use super::attempt::Attempt;
use super::body::{content_type, made_by, set_headers, whole};
use super::{Response, simulate, spoil};
use crate::api;
use crate::provider::{self, PlannedRefusal};
use crate::traffic::Api;

pub(super) fn respond(
    planned: &PlannedRefusal,
    in_stream: bool,
    attempt: &mut Attempt,
) -> Response {
    let (request, origin) = (&attempt.arrival, attempt.outcome.origin);
    let rendered = provider::refuse(planned, request, attempt.seed);
    // Gemini's other form of stream is one JSON array, which has no error event.
    let has_events = request.api != Api::Gemini || request.path.contains("alt=sse");
    let mut response = if in_stream && has_events {
        let error = spoil::stream_error(&rendered, request);
        let frames = api::refused_stream(
            request.api,
            request.target.model_name(),
            &error,
            attempt.seed,
            request.utc,
        );
        let mut response = made_by(origin, 200, &rendered.headers, simulate::chunked(frames));
        set_headers(response.headers_mut(), &content_type(api::stream_content_type(request.api)));
        response.headers_mut().remove("x-should-retry");
        response
    } else {
        made_by(origin, rendered.error.status, &rendered.headers, whole(rendered.body))
    };
    attempt.announce(rendered.cause, &mut response);
    response
}
