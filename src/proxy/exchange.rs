//! One watched request, from its arrival to the head of its response.

use std::sync::Arc;

use bytes::Bytes;
use http::header;
use http::request::Parts;
use http_body_util::{Either, Full};

use super::address::path_and_query;
use super::attempt::Attempt;
use super::body::{Broken, complaint, content_type, made_by, set_headers, whole};
use super::intake::{Intake, LARGEST_REQUEST};
use super::simulate::{self, Asked};
use super::socket::Client;
use super::upload::{Upload, read_body};
use super::upstream::{Failure, strip_hop_by_hop};
use super::{Answerer, Endpoint, Proxy, Request, Response, canned, guard, refusal, spoil};
use crate::api;
use crate::engine::{Admission, Decision};
use crate::fault::Sent;
use crate::provider;
use crate::traffic::{Api, Micros, Origin};

/// A larger upload, to a route that we do not meter, passes as it arrives.
const LARGEST_READ_UPLOAD: usize = 32 << 20;

impl Proxy {
    /// Reads the request, has it admitted, and carries out the decision. It is one function because
    /// each `async` step would hold its own copy of the request.
    pub(super) async fn exchange(
        &self,
        request: Request,
        client: Arc<Client>,
        endpoint: Option<Endpoint>,
    ) -> Result<Response, Broken> {
        let (mut head, incoming) = request.into_parts();
        let api = api::detect(&head.method, head.uri.path());
        let is_metered = api != Api::Other;
        let most = if is_metered { LARGEST_REQUEST } else { LARGEST_READ_UPLOAD };
        let (body, unread) = match read_body(incoming, most).await? {
            Ok(body) => (body, None),
            Err(_) if is_metered => {
                let message = format!("a request was over the limit of {} MiB", most >> 20);
                self.gate.problem(message.clone());
                return Ok(complaint(413, &message));
            }
            Err(upload) => (Bytes::new(), Some(upload)),
        };

        let Intake { mut arrival, facts, secrets } =
            self.intake(&head, api, unread.is_none().then_some(&body), endpoint.as_ref());
        arrival.connected_at = client.take_connected_at();
        arrival.plain_http = endpoint.as_ref().is_some_and(|endpoint| !endpoint.tls);
        let path = path_and_query(&head.uri);
        let sent = Some(Sent {
            names_host: endpoint.is_some(),
            path,
            body: facts.decoded_body.as_deref().unwrap_or(&body),
        });
        let Admission { arrival, decision, delay, seed, ticket } = self.gate.with(|engine, now| {
            arrival.at = now;
            engine.admit(
                arrival,
                &facts.cache_points,
                &|name| guard::text(&head.headers, name),
                sent,
            )
        });
        let mut attempt = Attempt::new(self, client, arrival, ticket, secrets, seed);
        attempt.outcome.origin = origin(&decision, &self.options.answerer);
        if delay > Micros::ZERO {
            tokio::time::sleep(delay.into()).await;
        }

        let response = match decision {
            Decision::Pass { cache_written, spoil, extras } => {
                if spoil.is_some() {
                    // An event cannot be cut out of, or put into, a compressed stream.
                    head.headers.remove(header::ACCEPT_ENCODING);
                }
                let asked = Asked { head: &head, body: &body, facts: &facts, cache_written };
                let mut response = match &self.options.answerer {
                    _ if let Some(mock) =
                        extras.as_ref().and_then(|extras| extras.mock.as_ref()) =>
                    {
                        canned::respond(mock, &mut attempt)
                    }
                    Answerer::Simulator(speed) => {
                        Box::pin(simulate::answer(&asked, *speed, &mut attempt)).await
                    }
                    Answerer::Replay(replay, speed) => {
                        Box::pin(simulate::replay(replay, &asked, *speed, &mut attempt)).await
                    }
                    _ => {
                        attempt.quotable =
                            facts.decoded_body.map_or_else(|| body.clone(), Bytes::from);
                        self.forward(head, body, unread, endpoint, &mut attempt).await?
                    }
                };
                attempt.show_limits(&mut response);
                if let Some(extras) = extras {
                    set_headers(response.headers_mut(), &extras.headers);
                }
                match spoil {
                    Some(plan) => spoil::apply(*plan, response, &mut attempt),
                    None => response,
                }
            }
            Decision::Refuse { planned, in_stream, .. } => {
                refusal::respond(&planned, in_stream, &mut attempt)
            }
            Decision::BadGateway => made_by(
                Origin::Fault,
                502,
                &content_type("text/html"),
                whole(provider::BAD_GATEWAY_PAGE),
            ),
            Decision::Canned(answer) => canned::respond(&answer, &mut attempt),
            Decision::Hang => {
                // A client's leaving only shows after all that it sent.
                if let Some(upload) = unread {
                    upload.discard().await?;
                }
                std::future::pending().await
            }
            Decision::Reset => {
                attempt.client.reset_on_close();
                return Err(attempt.cut(Broken("the connection was reset".into())));
            }
        };
        Ok(attempt.respond(response))
    }

    async fn forward(
        &self,
        mut head: Parts,
        body: Bytes,
        unread: Option<Upload>,
        endpoint: Option<Endpoint>,
        attempt: &mut Attempt,
    ) -> Result<Response, Broken> {
        strip_hop_by_hop(&mut head.headers);
        let payload = unread.map_or_else(|| Either::Left(Full::new(body)), Either::Right);
        let mut request = http::Request::from_parts(head, payload);
        let sent = match self.address(&mut request, &attempt.client, endpoint) {
            Some(server) => self.pool.send(server, request).await,
            None => Err(Failure::Unreachable("the request names no host".into())),
        };
        match sent {
            Ok(response) => Ok(response),
            Err(Failure::Aborted(broken)) => Err(attempt.cut(broken)),
            Err(Failure::Abandoned(broken)) => Err(broken),
            Err(Failure::Unreachable(reason)) => Ok(attempt.own_failure(502, &reason)),
        }
    }
}

fn origin(decision: &Decision, answerer: &Answerer) -> Origin {
    match (decision, answerer) {
        (Decision::Pass { extras: Some(extras), .. }, _) if extras.mock.is_some() => Origin::Mock,
        (Decision::Canned(answer), _) => answer.origin,
        (Decision::Pass { .. }, Answerer::Simulator(_)) => Origin::Simulated,
        (Decision::Pass { .. }, Answerer::Replay(..)) => Origin::Replay,
        (Decision::Pass { .. }, _) => Origin::Upstream,
        (Decision::Refuse { origin, .. }, _) => *origin,
        (Decision::Reset | Decision::Hang | Decision::BadGateway, _) => Origin::Fault,
    }
}
