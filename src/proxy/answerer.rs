//! Who answers watched requests.

use std::borrow::Cow;
use std::str::FromStr;

use http::{HeaderValue, Uri};

use super::{Endpoint, HostPattern};
use crate::recording::Replay;
use crate::traffic::{Count, Upstream};

#[derive(Default)]
pub enum Answerer {
    /// The host that the app named.
    #[default]
    Provider,
    Simulator(Speed),
    Server(Server),
    Replay(Replay, Speed),
}

impl Answerer {
    /// Whether nothing is meant to leave the machine.
    pub fn is_offline(&self) -> bool {
        matches!(self, Self::Simulator(_) | Self::Replay(..))
    }

    pub fn upstream(&self) -> Upstream {
        match self {
            Self::Provider => Upstream::Provider,
            Self::Simulator(_) => Upstream::Simulated,
            Self::Replay(..) => Upstream::Replay,
            Self::Server(server) => Upstream::Server(server.endpoint.url() + &server.prefix),
        }
    }
}

/// Output tokens a second.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Speed {
    Tokens(u64),
    Unpaced,
}

impl Default for Speed {
    fn default() -> Self {
        Self::Tokens(120)
    }
}

impl FromStr for Speed {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("max") {
            return Ok(Self::Unpaced);
        }
        text.parse().map(|Count(tokens)| Self::Tokens(tokens)).map_err(|error| error + ", or max")
    }
}

/// The server that `--upstream` names.
#[derive(Debug, Clone)]
pub struct Server {
    pub endpoint: Endpoint,
    /// Its path, with no final slash.
    prefix: String,
    pub key: Option<HeaderValue>,
}

impl FromStr for Server {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let uri = text.trim().parse::<Uri>().ok().filter(|uri| uri.scheme().is_some());
        let (uri, endpoint) = (uri
            .and_then(|uri| Endpoint::of(&uri).map(|endpoint| (uri, endpoint))))
        .ok_or("write a whole URL, such as http://localhost:11434/v1")?;
        if uri.query().is_some() || uri.authority().is_some_and(|host| host.as_str().contains('@'))
        {
            return Err(
                "the URL takes no query or password; pass a key with --upstream-key-env".into()
            );
        }
        Ok(Self { endpoint, prefix: uri.path().trim_end_matches('/').into(), key: None })
    }
}

impl Server {
    /// Its own URLs. An app that already calls the server is as much meant as one that does not.
    pub fn patterns(&self) -> Vec<HostPattern> {
        self.spellings().map(|endpoint| HostPattern::under(&endpoint, &self.prefix)).collect()
    }

    /// Its endpoint, under each name that people use for it.
    pub(super) fn spellings(&self) -> impl Iterator<Item = Endpoint> {
        let other = match &*self.endpoint.name {
            "localhost" => Some("127.0.0.1"),
            "127.0.0.1" => Some("localhost"),
            _ => None,
        };
        let other = other.map(|name| Endpoint { name: name.into(), ..self.endpoint.clone() });
        other.into_iter().chain([self.endpoint.clone()])
    }

    /// Where `path` lies on this server. What both spell out, such as `/v1`, is not doubled.
    pub(super) fn path_for<'a>(&self, path: &'a str) -> Cow<'a, str> {
        let has_prefix =
            || path.strip_prefix(&self.prefix).is_some_and(|rest| rest.starts_with('/'));
        if self.prefix.is_empty() || has_prefix() {
            return path.into();
        }
        let mut endings = self.prefix.match_indices('/').map(|(start, _)| &self.prefix[start..]);
        let rest = endings
            .find_map(|ending| path.strip_prefix(ending).filter(|rest| rest.starts_with('/')));
        [&self.prefix, rest.unwrap_or(path)].concat().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_part_of_the_path_is_not_doubled() {
        let cases = [
            ("http://localhost:1", "/v1/models", "/v1/models"),
            ("http://localhost:1/v1/", "/v1/models?a=1", "/v1/models?a=1"),
            ("http://localhost:1/api/v1", "/v1/models", "/api/v1/models"),
            ("http://localhost:1/openai/v1", "/openai/v1/models", "/openai/v1/models"),
            ("http://localhost:1/v1", "/messages", "/v1/messages"),
            ("http://localhost:1/v1", "/v1beta/models", "/v1/v1beta/models"),
        ];
        for (url, path, joined) in cases {
            assert_eq!(url.parse::<Server>().unwrap().path_for(path), joined);
        }
    }
}
