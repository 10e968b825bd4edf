//! Sending a request on: to the host it named or to `--upstream`, metered or not.

use std::borrow::Cow;
use std::sync::Arc;

use http::StatusCode;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http_body_util::{BodyExt, Either};
use hyper_util::rt::TokioIo;

use super::address::{path_and_query, retarget, set_host};
use super::body::{Broken, Faithful, complaint};
use super::dial::Reach;
use super::intake::{CALL_HEADER, KEY_HEADERS};
use super::socket::Client;
use super::upstream::{Failure, Payload, strip_hop_by_hop};
use super::{Answerer, Endpoint, Proxy, Request, Response, Server};
use crate::traffic::TunnelFate;
use crate::traffic::redact::{names_credential, without_keys};

/// The protocol that a request wants to switch to. An offer of HTTP/2 is simply declined.
pub(super) fn upgrade_of(headers: &HeaderMap) -> Option<HeaderValue> {
    headers.get(header::UPGRADE).filter(|protocol| *protocol != "h2c").cloned()
}

impl Client {
    pub(super) fn reach(&self) -> Reach {
        if self.is_local { Reach::Anywhere } else { Reach::Outside }
    }
}

/// Readdresses a request to the `--upstream` server.
fn redirect<B>(request: &mut http::Request<B>, server: &Server, named: Option<&Endpoint>) {
    let key_header = (server.key.as_ref())
        .and_then(|_| KEY_HEADERS.into_iter().find(|name| request.headers().contains_key(*name)));
    let uri = request.uri().clone();
    let mut path = server.path_for(path_and_query(&uri));
    // A key goes only where the app meant it to.
    if named.is_some_and(|named| server.spellings().all(|own| own != *named))
        || server.key.is_some()
    {
        let keys: Vec<HeaderName> = request
            .headers()
            .keys()
            .filter(|name| names_credential(name.as_str()))
            .cloned()
            .collect();
        for name in keys {
            request.headers_mut().remove(name);
        }
        path = without_keys(&path).into_owned().into();
    }
    if let Some(key) = &server.key {
        let name = HeaderName::from_static(key_header.unwrap_or("authorization"));
        let scheme: &[u8] = if name == header::AUTHORIZATION { b"Bearer " } else { b"" };
        let value = HeaderValue::from_bytes(&[scheme, key.as_bytes()].concat());
        request.headers_mut().extend(value.map(|value| (name, value)));
    }
    if let Cow::Owned(path) = path {
        retarget(request, &path);
    }
    set_host(request, &server.endpoint);
}

impl Proxy {
    /// Readies a watched request for its server, and says which that is. None if we answer.
    pub(super) fn address<B>(
        &self,
        request: &mut http::Request<B>,
        client: &Client,
        named: Option<Endpoint>,
    ) -> Option<(Endpoint, Reach)> {
        request.headers_mut().remove(const { HeaderName::from_static(CALL_HEADER) });
        match &self.options.answerer {
            Answerer::Provider => Some((named?, client.reach())),
            Answerer::Server(server) => {
                redirect(request, server, named.as_ref());
                Some((server.endpoint.clone(), Reach::Anywhere))
            }
            Answerer::Simulator(_) | Answerer::Replay(..) => None,
        }
    }

    /// Why traffic to this unwatched host may not pass, if it may not. Announces the refusal.
    pub(super) fn blocks(&self, endpoint: &Endpoint, path: Option<&str>) -> Option<String> {
        let allowed =
            endpoint.is_loopback() || self.options.allow.iter().any(|p| p.matches(endpoint, path));
        if allowed || !self.options.answerer.is_offline() {
            return None;
        }
        let name = &endpoint.name;
        let reason = format!(
            "nothing leaves this machine while simulating or replaying. Add --watch {name} if it is \
             an LLM host, or --allow-host {name} to let it through"
        );
        self.gate.tunnel(endpoint.to_string(), TunnelFate::Blocked, Some(reason.clone()));
        Some(format!("{endpoint} was refused: {reason}"))
    }

    pub(super) async fn unwatched(
        &self,
        request: Request,
        client: Arc<Client>,
        endpoint: Endpoint,
    ) -> Result<Response, Broken> {
        match self.blocks(&endpoint, Some(request.uri().path())) {
            Some(reason) => Ok(complaint(403, &reason)),
            None => self.pass_on(request, (endpoint, client.reach()), client).await,
        }
    }

    pub(super) async fn watched_upgrade(
        &self,
        mut request: Request,
        client: Arc<Client>,
        named: Option<Endpoint>,
    ) -> Result<Response, Broken> {
        if let Some(server) = self.address(&mut request, &client, named) {
            return self.pass_on(request, server, client).await;
        }
        let message = "an app asked for a WebSocket, which cannot be simulated or replayed";
        self.gate.problem(message.into());
        Ok(complaint(501, message))
    }

    /// Passes a request and its response along without looking at either.
    async fn pass_on(
        &self,
        mut request: Request,
        server: (Endpoint, Reach),
        client: Arc<Client>,
    ) -> Result<Response, Broken> {
        let upgrade = upgrade_of(request.headers());
        strip_hop_by_hop(request.headers_mut());
        let client_side = upgrade.map(|protocol| {
            request.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
            request.headers_mut().insert(header::UPGRADE, protocol);
            hyper::upgrade::on(&mut request)
        });
        let host = server.0.to_string();
        let request: http::Request<Payload> = request.map(|body| Either::Right(body.into()));
        let mut response = match self.pool.send(server, request).await {
            Ok(response) => response,
            Err(Failure::Aborted(broken) | Failure::Abandoned(broken)) => return Err(broken),
            Err(Failure::Unreachable(reason)) => return Ok(self.unreachable(host, &reason)),
        };
        self.gate.tunnel(host, TunnelFate::Passed, None);
        if let Some(client_side) =
            client_side.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        {
            let server_side = hyper::upgrade::on(&mut response);
            tokio::spawn(async move {
                if let Ok((near, far)) = tokio::try_join!(client_side, server_side) {
                    let _ = tokio::io::copy_bidirectional(
                        &mut TokioIo::new(near),
                        &mut TokioIo::new(far),
                    )
                    .await;
                }
            });
        }
        Ok(response.map(|body| Faithful { body, client: Some(client) }.boxed_unsync()))
    }

    pub(super) fn unreachable(&self, host: String, reason: &str) -> Response {
        self.gate.tunnel(host, TunnelFate::Failed, Some(reason.into()));
        complaint(502, reason)
    }
}
