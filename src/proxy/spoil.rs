//! Stream faults, which act on any upstream's stream at the edge of an event.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{self, HeaderValue};
use http_body_util::BodyExt;
use hyper::body::Frame;
use tokio::time::Sleep;

use super::Response;
use super::attempt::Attempt;
use super::body::{Body, Broken, ORIGIN_HEADER, Polled};
use crate::api::{StreamCutter, StreamError};
use crate::engine::Spoil;
use crate::provider::{self, Rendered};
use crate::traffic::{Arrival, FaultKind, Micros, Origin};

pub(super) fn stream_error(rendered: &Rendered, request: &Arrival) -> StreamError {
    let error = &rendered.error;
    StreamError {
        provider: request.target.provider,
        kind: if error.kind.is_empty() { "too_many_requests" } else { error.kind }.into(),
        code: error.code.map(Into::into),
        message: error.message.clone(),
        details: error.details.clone(),
        status: error.status,
        request_id: rendered.request_id.clone(),
        headers: rendered.hints.iter().map(|(name, value)| (name.into(), value.into())).collect(),
    }
}

/// An upstream's own failure is left as it is.
pub(super) fn apply(plan: Spoil, mut response: Response, attempt: &mut Attempt) -> Response {
    if !response.status().is_success() || response.headers().contains_key(header::CONTENT_ENCODING)
    {
        return response;
    }
    let rendered =
        plan.error.map(|planned| provider::refuse(&planned, &attempt.arrival, attempt.seed));
    let harm = match (&rendered, plan.kind) {
        (Some(rendered), _) => Harm::Error(stream_error(rendered, &attempt.arrival).into()),
        (None, FaultKind::StreamTruncate) => Harm::Truncate,
        (None, FaultKind::StreamStall) => Harm::Stall(plan.resume_after),
        (None, _) => Harm::Cut,
    };
    attempt.outcome.origin = Origin::Fault;
    attempt.announce(rendered.and_then(|rendered| rendered.cause), &mut response);
    response.headers_mut().insert(ORIGIN_HEADER, HeaderValue::from_static(Origin::Fault.name()));
    response.headers_mut().remove(header::CONTENT_LENGTH);
    let cutter = StreamCutter::new(attempt.arrival.api, plan.after);
    response.map(|body| Spoiled { body, cutter, step: Step::Watch(harm) }.boxed_unsync())
}

enum Harm {
    Error(Box<StreamError>),
    Cut,
    Truncate,
    Stall(Option<Micros>),
}

enum Step {
    /// Passing events until the cutter says it is time.
    Watch(Harm),
    Stall(Option<Pin<Box<Sleep>>>),
    Resume,
    End,
}

struct Spoiled {
    body: Body,
    cutter: StreamCutter,
    step: Step,
}

fn data(bytes: Bytes) -> Polled {
    Poll::Ready(Some(Ok(Frame::data(bytes))))
}

impl hyper::body::Body for Spoiled {
    type Data = Bytes;
    type Error = Broken;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> Polled {
        let Self { body, cutter, step } = self.get_mut();
        while matches!(step, Step::Watch(_)) && !cutter.reached() {
            let Some(frame) = ready!(Pin::new(&mut *body).poll_frame(cx)?) else { break };
            let passed = frame.data_ref().map(|chunk| cutter.pass(chunk)).unwrap_or_default();
            if !passed.is_empty() {
                return data(passed);
            }
        }
        if let Step::Watch(harm) = step {
            match harm {
                Harm::Cut => return Poll::Ready(Some(Err(Broken("the stream was cut".into())))),
                Harm::Truncate => *step = Step::End,
                Harm::Stall(lasts) => {
                    *step = Step::Stall(lasts.map(|d| Box::pin(tokio::time::sleep(d.into()))));
                }
                Harm::Error(error) => {
                    let frames = cutter.error_frames(error);
                    *step = Step::End;
                    return data(frames);
                }
            }
        }
        match step {
            Step::Stall(Some(timer)) => {
                ready!(timer.as_mut().poll(cx));
                *step = Step::Resume;
                data(cutter.take_rest())
            }
            Step::Stall(None) => Poll::Pending,
            Step::Resume => Pin::new(body).poll_frame(cx),
            Step::Watch(_) | Step::End => Poll::Ready(None),
        }
    }
}
