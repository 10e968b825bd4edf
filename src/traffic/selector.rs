//! Which requests a limit, fault, hold, mock or case is for.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::MapAccess;
use serde::{Deserialize, Deserializer, Serialize};

use super::flat::KeyGroup;
use super::{OneOrMany, Patterns, Provider, Target, UrlPattern, Urls, is_default};

/// Request headers, by lower-case name, that must all be there with a matching value.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct HeaderPatterns(pub BTreeMap<String, Patterns>);

impl HeaderPatterns {
    pub fn one(name: &str, value: Patterns) -> Self {
        Self([(name.to_ascii_lowercase(), value)].into())
    }
}

impl<'de> Deserialize<'de> for HeaderPatterns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::headers::by_lower_case_name(deserializer).map(Self)
    }
}

/// A request must match each key that is given; `docs/presets.md` describes them.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Selector {
    #[serde(skip_serializing_if = "is_default")]
    pub provider: Option<Provider>,
    #[serde(skip_serializing_if = "is_default")]
    pub host: Patterns,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Patterns,
    #[serde(skip_serializing_if = "is_default")]
    pub deployment: Patterns,

    #[serde(skip_serializing_if = "is_default")]
    pub path: Patterns,
    #[serde(skip_serializing_if = "is_default")]
    pub url: Urls,
    /// Whether `url` heeds case.
    #[serde(skip_serializing_if = "is_default")]
    pub exact_case: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub method: OneOrMany<String>,
    /// One of these must match.
    #[serde(skip_serializing_if = "is_default")]
    pub header: OneOrMany<HeaderPatterns>,
    /// In any case.
    #[serde(skip_serializing_if = "is_default")]
    pub body_has: Option<String>,
}

impl KeyGroup for Selector {
    fn keys() -> impl Iterator<Item = &'static str> {
        let target = ["provider", "host", "model", "deployment"];
        target.into_iter().chain(["path", "url", "exact-case", "method", "header", "body-has"])
    }

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "provider" => self.provider = map.next_value()?,
            "host" => self.host = map.next_value()?,
            "model" => self.model = map.next_value()?,
            "deployment" => self.deployment = map.next_value()?,
            "path" => self.path = map.next_value()?,
            "url" => self.url = map.next_value()?,
            "exact-case" => self.exact_case = map.next_value()?,
            "method" => self.method = map.next_value()?,
            "header" => self.header = map.next_value()?,
            _ => self.body_has = map.next_value()?,
        }
        Ok(())
    }
}

impl Selector {
    /// Whether it matches every request.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    /// Whether its provider, host, model and deployment match. `fault::Probe` asks about the rest.
    pub fn covers(&self, target: &Target) -> bool {
        self.provider.is_none_or(|provider| provider == target.provider)
            && self.host.matches(&target.host)
            && self.model.matches(target.model_name())
            && self.deployment.matches(target.deployment.as_deref().unwrap_or_default())
    }

    /// Whether [`Selector::covers`] is all there is to it.
    pub fn goes_by_target(&self) -> bool {
        self.path.is_empty() && self.url.is_empty() && self.method.is_empty() && self.is_recorded()
    }

    /// Whether a recording holds all that it asks about, which headers and bodies are not.
    pub fn is_recorded(&self) -> bool {
        self.header.is_empty() && self.body_has.is_none()
    }

    /// Its host, model and deployment, where given.
    pub fn places(&self) -> impl Iterator<Item = &Patterns> {
        [&self.host, &self.model, &self.deployment].into_iter().filter(|given| !given.is_empty())
    }

    /// What it asks beyond the target, for people: `GET https://example.com/* with header x-team`.
    pub fn request_words(&self) -> String {
        let urls: Vec<String> = self.url.iter().map(ToString::to_string).collect();
        let names = |all: &HeaderPatterns| all.0.keys().cloned().collect::<Vec<_>>().join(" and ");
        let headers: Vec<String> = self.header.iter().map(names).collect();
        let parts = [
            (!self.method.is_empty()).then(|| self.method.join(" or ")),
            (!urls.is_empty()).then(|| urls.join(", ")),
            (!self.path.is_empty()).then(|| format!("at {}", self.path)),
            (!headers.is_empty()).then(|| format!("with header {}", headers.join(" or "))),
            self.body_has.as_ref().map(|text| format!("with `{text}` in the body")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub fn check(&self) -> Result<(), String> {
        if self.exact_case && self.url.is_empty() {
            return Err("`exact-case` applies to `url` only".into());
        }
        if self.host.written().iter().any(|host| host.contains('/')) {
            return Err("`host` takes a name such as api.openai.com; put a URL in `url`".into());
        }
        self.url.iter().try_for_each(UrlPattern::check)
    }
}

/// For people: `openai · gpt-4.1* · POST at /v1/responses`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut parts: Vec<String> = self.provider.iter().map(ToString::to_string).collect();
        parts.extend(self.places().map(ToString::to_string));
        parts.extend((!self.goes_by_target()).then(|| self.request_words()));
        f.write_str(&if parts.is_empty() { "every request".into() } else { parts.join(" · ") })
    }
}
