//! Who may use the port: holders of the token if one is set, and never a foreign web page.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use compact_str::CompactString;
use http::Uri;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use subtle::ConstantTimeEq;

use super::body::{complaint, made_by, whole};
use super::{Endpoint, Proxy, Response};
use crate::provider::hosts;
use crate::traffic::{Headers, Origin};

static FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

pub(super) fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn credentials<'a>(value: &'a str, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = value.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials.trim())
}

impl Proxy {
    pub(super) fn accepts_token(&self, given: Option<&str>) -> bool {
        let matches =
            |token: &String| given.is_some_and(|g| g.as_bytes().ct_eq(token.as_bytes()).into());
        self.options.token.as_ref().is_none_or(matches)
    }

    pub(super) fn accepts_bearer(&self, headers: &HeaderMap) -> bool {
        self.accepts_token(
            text(headers, header::AUTHORIZATION).and_then(|value| credentials(value, "bearer")),
        )
    }

    /// The 407 for a proxy request that lacks the token.
    pub(super) fn challenge(&self, headers: &HeaderMap) -> Option<Response> {
        let login = text(headers, header::PROXY_AUTHORIZATION)
            .and_then(|value| BASE64_STANDARD.decode(credentials(value, "basic")?).ok())
            .and_then(|login| String::from_utf8(login).ok());
        if self.accepts_token(login.as_deref().and_then(|login| Some(login.split_once(':')?.1))) {
            return None;
        }
        let mut response =
            complaint(407, "this proxy needs its token: use http://t:TOKEN@HOST:PORT");
        let scheme = HeaderValue::from_static("Basic realm=\"throttlelab\"");
        response.headers_mut().insert(header::PROXY_AUTHENTICATE, scheme);
        Some(response)
    }

    /// Why a request addressed to us looks as if a foreign page sent it, if it does.
    pub(super) fn suspicion(&self, headers: &HeaderMap, for_control: bool) -> Option<&'static str> {
        let mut host = CompactString::new(text(headers, header::HOST).unwrap_or_default());
        host.make_ascii_lowercase();
        // A page can point its own name at us, but cannot know the token.
        if self.options.token.is_none() && !hosts::is_loopback(hosts::host_name(&host)) {
            return Some(
                "unexpected Host header; use 127.0.0.1 or localhost, or start with --token",
            );
        }
        match headers.get(header::ORIGIN) {
            Some(_) if for_control => Some("web pages may not use the control API"),
            Some(origin) if !is_local_page(origin) => {
                Some("only pages served from this machine may use base URLs")
            }
            // A link or an image on a foreign page sends no `Origin`.
            None if text(headers, &FETCH_SITE) == Some("cross-site") => {
                Some("other sites may not use this port")
            }
            _ => None,
        }
    }
}

fn is_local_page(origin: &HeaderValue) -> bool {
    let uri = Uri::try_from(origin.as_bytes()).ok().filter(|uri| uri.scheme().is_some());
    uri.as_ref().and_then(Endpoint::of).is_some_and(|page| page.is_loopback())
}

/// The answer to a local page's CORS preflight, which is not an attempt.
pub(super) fn preflight(headers: &HeaderMap) -> Option<Response> {
    let method = text(headers, header::ACCESS_CONTROL_REQUEST_METHOD)?;
    let allowed = Headers::from_iter([
        ("access-control-allow-methods", method),
        (
            "access-control-allow-headers",
            text(headers, header::ACCESS_CONTROL_REQUEST_HEADERS).unwrap_or("*"),
        ),
    ]);
    Some(made_by(Origin::Proxy, 204, &allowed, whole("")))
}

pub(super) fn allow_page(response: &mut Response, origin: HeaderValue) {
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    headers.append(header::VARY, HeaderValue::from_static("origin"));
}
