//! The response headers worth keeping, as they came.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use http::HeaderName;
use memchr::{memchr, memchr2};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Lower-case names with raw values, in order. One allocation, since every attempt carries some.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Headers(String);

impl Headers {
    pub fn with_capacity(bytes: usize) -> Self {
        Self(String::with_capacity(bytes))
    }

    pub fn push(&mut self, name: &str, value: &str) {
        let before = |text: &str, stop| memchr2(b'\n', stop, text.as_bytes()).unwrap_or(text.len());
        let (start, name) = (self.0.len(), &name[..before(name, b':')]);
        self.append(name, &value[..before(value, b'\n')]);
        self.0[start..start + name.len()].make_ascii_lowercase();
    }

    fn append(&mut self, name: &str, value: &str) {
        self.0.extend([name, ":", value, "\n"]);
    }

    /// For a header that HTTP has already checked: `value` is all or the start of its value.
    pub fn push_checked(&mut self, name: &HeaderName, value: &str) {
        self.append(name.as_str(), value);
    }

    /// `name` is one of ours, in lower case.
    pub fn push_number(&mut self, name: &str, value: u64) {
        self.append(name, itoa::Buffer::new().format(value));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &*self.0;
        let mut until = move |stop| {
            let (part, after) = rest.split_at(memchr(stop, rest.as_bytes())?);
            rest = &after[1..];
            Some(part)
        };
        std::iter::from_fn(move || Some((until(b':')?, until(b'\n')?)))
    }

    /// The first value of the header with this lower-case name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find_map(|(found, value)| (found == name).then_some(value))
    }

    /// The text that each name and value is a part of.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut headers = Self::default();
        for (name, value) in pairs {
            headers.push(name.as_ref(), value.as_ref());
        }
        headers
    }
}

/// Reads a preset's table of headers, whose names may be in any case.
pub(super) fn by_lower_case_name<'de, V: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, V>, D::Error> {
    let mut table = BTreeMap::new();
    for (name, value) in BTreeMap::<String, V>::deserialize(deserializer)? {
        if table.insert(name.trim().to_ascii_lowercase(), value).is_some() {
            return Err(D::Error::custom(format!("the header `{name}` is given twice; keep one")));
        }
    }
    Ok(table)
}

impl Serialize for Headers {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Borrows where it can, since headers are much of a recording.
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Pairs;

        impl<'de> Visitor<'de> for Pairs {
            type Value = Headers;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("header names with quoted values")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Headers, A::Error> {
                let mut headers = Headers::with_capacity(256);
                while let Some((Text(name), Text(value))) = map.next_entry()? {
                    headers.push(&name, &value);
                }
                Ok(headers)
            }
        }

        deserializer.deserialize_map(Pairs)
    }
}
