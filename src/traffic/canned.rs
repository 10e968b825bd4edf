//! Responses that a preset spells out, and the tables that choose among them.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::MapAccess;
use serde::{Deserialize, Deserializer, Serialize};

use super::flat::{KeyGroup, flat_table};
use super::quantity::Whole;
use super::{Count, OneOrMany, Selector, Span, is_default};

/// Response headers by lower-case name. Each is sent once for each of its values.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct HeaderTable(pub BTreeMap<String, OneOrMany<String>>);

impl<'de> Deserialize<'de> for HeaderTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::headers::by_lower_case_name(deserializer).map(Self)
    }
}

impl HeaderTable {
    pub fn one(name: &str, value: &str) -> Self {
        Self([(name.to_owned(), OneOrMany::one(value))].into())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|(name, values)| values.iter().map(move |value| (&**name, &**value)))
    }

    pub fn check(&self) -> Result<(), String> {
        let is_bad = |(name, value): &(&str, &str)| {
            http::HeaderName::try_from(*name).is_err()
                || http::HeaderValue::try_from(*value).is_err()
        };
        self.pairs().find(is_bad).map_or(Ok(()), |(name, _)| {
            Err(format!("the header `{name}` has a name or value that HTTP does not allow"))
        })
    }
}

/// One response; `docs/presets.md` describes its keys.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Canned {
    /// 200 for a mock and 429 otherwise, unless given.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    /// Sent as `retry-after`. Unlike a header that is spelt out, a [`Hold`] enforces it.
    #[serde(skip_serializing_if = "is_default")]
    pub retry_after: Option<Span>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: HeaderTable,
    #[serde(skip_serializing_if = "is_default")]
    pub body: String,
    #[serde(skip_serializing_if = "is_default")]
    pub body_base64: String,
}

impl KeyGroup for Arc<Canned> {
    fn keys() -> impl Iterator<Item = &'static str> {
        ["status", "retry-after", "headers", "body", "body-base64"].into_iter()
    }

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        let canned = Arc::make_mut(self);
        match key {
            "status" => canned.status = map.next_value::<Option<_>>()?.map(Whole::get),
            "retry-after" => canned.retry_after = map.next_value()?,
            "headers" => canned.headers = map.next_value()?,
            "body" => canned.body = map.next_value()?,
            _ => canned.body_base64 = map.next_value()?,
        }
        Ok(())
    }
}

impl Canned {
    /// In a window limit's headers, this value becomes the seconds until the window ends.
    pub const WAIT: &str = "{wait}";

    /// Whether none of its keys is given.
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    /// Whether it is sent as `application/json` though its `headers` do not say so.
    pub fn implies_json(&self) -> bool {
        self.body.trim_start().starts_with(['{', '['])
            && !self.headers.0.contains_key("content-type")
    }

    pub fn bytes(&self) -> Vec<u8> {
        if self.body_base64.is_empty() {
            return self.body.clone().into_bytes();
        }
        BASE64_STANDARD.decode(&self.body_base64).unwrap_or_default()
    }

    pub fn check(&self) -> Result<(), String> {
        if self.status.is_some_and(|status| !(200..=999).contains(&status)) {
            return Err("`status` must be between 200 and 999".into());
        } else if !self.body.is_empty() && !self.body_base64.is_empty() {
            return Err("use `body` or `body-base64`, not both".into());
        } else if let Err(error) = BASE64_STANDARD.decode(&self.body_base64) {
            return Err(format!("`body-base64` is not Base64: {error}"));
        }
        self.headers.check()
    }
}

/// An item of `one-of`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default)]
pub struct Choice {
    /// Its chance of being picked, against the others of its list.
    #[serde(skip_serializing_if = "is_default")]
    pub weight: Option<Count>,
    #[serde(flatten, skip_deserializing)]
    pub reply: Arc<Canned>,
}

flat_table!(Choice: reply);

/// What a fault, a mock or a case sends: one response, one of several at random, or none.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Replies {
    #[serde(flatten)]
    pub only: Arc<Canned>,
    #[serde(skip_serializing_if = "is_default")]
    pub one_of: Vec<Choice>,
}

impl KeyGroup for Replies {
    fn keys() -> impl Iterator<Item = &'static str> {
        Arc::<Canned>::keys().chain(["one-of"])
    }

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        match key {
            "one-of" => map.next_value().map(|choices| self.one_of = choices),
            _ => self.only.read(key, map),
        }
    }
}

impl From<Canned> for Replies {
    fn from(only: Canned) -> Self {
        Self { only: only.into(), one_of: Vec::new() }
    }
}

/// Each is as likely as the others.
impl From<Vec<Canned>> for Replies {
    fn from(all: Vec<Canned>) -> Self {
        match <[Canned; 1]>::try_from(all) {
            Ok([only]) => only.into(),
            Err(all) => {
                let choice = |reply: Canned| Choice { weight: None, reply: reply.into() };
                Self { one_of: all.into_iter().map(choice).collect(), ..Self::default() }
            }
        }
    }
}

impl Replies {
    pub fn len(&self) -> usize {
        self.one_of.len() + usize::from(!self.only.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Checks these, and the `cases` that come before them.
    pub(super) fn check(&self, cases: &[Case]) -> Result<(), String> {
        for case in cases {
            case.selector.check().and_then(|()| case.replies.check(&[]))?;
        }
        if !self.one_of.is_empty() && !self.only.is_empty() {
            return Err("with `one-of`, put `status`, `headers` and `body` in its items".into());
        }
        self.only.check()?;
        self.one_of.iter().try_for_each(|choice| choice.reply.check())
    }
}

/// The replies for some requests. With none, those requests are left alone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default)]
pub struct Case {
    #[serde(flatten, skip_deserializing)]
    pub selector: Selector,
    /// Matches only when its mock has answered one less than this for the same `url`.
    #[serde(skip_serializing_if = "is_default")]
    pub nth: Option<Count>,
    #[serde(flatten, skip_deserializing)]
    pub replies: Replies,
}

flat_table!(Case: selector, replies);

/// One `[[mock]]` of a preset. It answers in place of the upstream, so limits still apply.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default)]
pub struct Mock {
    #[serde(skip_serializing_if = "is_default")]
    pub id: String,
    #[serde(deserialize_with = "Whole::read_option", skip_serializing_if = "is_default")]
    pub order: Option<u32>,
    #[serde(flatten, skip_deserializing)]
    pub selector: Selector,
    /// For the requests that no case matches.
    #[serde(flatten, skip_deserializing)]
    pub replies: Replies,
    /// The first that matches decides.
    #[serde(skip_serializing_if = "is_default")]
    pub case: Arc<[Case]>,
}

flat_table!(Mock: selector, replies);

impl Mock {
    pub fn check(&self) -> Result<(), String> {
        if self.case.is_empty() && self.replies.is_empty() {
            return Err(
                "this mock sends nothing; add a `body`, or a status such as `status = 204`".into(),
            );
        }
        self.selector.check().and_then(|()| self.replies.check(&self.case))
    }
}

/// One `[[hold]]` of a preset: during the wait that one of our refusals asked for, requests to
/// the same host are refused too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", default)]
pub struct Hold {
    #[serde(skip_serializing_if = "is_default")]
    pub id: String,
    #[serde(deserialize_with = "Whole::read_option", skip_serializing_if = "is_default")]
    pub order: Option<u32>,
    #[serde(flatten, skip_deserializing)]
    pub selector: Selector,
}

flat_table!(Hold: selector);
