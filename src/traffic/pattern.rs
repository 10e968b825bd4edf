//! Wildcard patterns that choose which requests a limit or fault applies to.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wildmatch::WildMatchPattern;

/// A list that a file may also write as its single item.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> OneOrMany<T> {
    pub fn one(item: impl Into<T>) -> Self {
        Self(vec![item.into()])
    }
}

impl<T> From<Vec<T>> for OneOrMany<T> {
    fn from(items: Vec<T>) -> Self {
        Self(items)
    }
}

impl<T> Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Serialize> Serialize for OneOrMany<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [one] => one.serialize(serializer),
            many => many.serialize(serializer),
        }
    }
}

// Written out because serde's `untagged` would lose the place and the reason of an error.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a quoted value, a table or a list")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
                Ok(vec![T::deserialize(StrDeserializer::new(text))?])
            }
            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Vec<T>, E> {
                self.visit_str(&number.to_string())
            }
            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Vec<T>, E> {
                self.visit_str(&number.to_string())
            }
            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Vec<T>, A::Error> {
                Ok(vec![T::deserialize(MapAccessDeserializer::new(map))?])
            }
            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items))
            }
        }

        deserializer.deserialize_any(Items(PhantomData)).map(Self)
    }
}

/// What `*` and `?` become, so that `[*]` and `[?]` can stand for themselves. No text has these.
const ANY_TEXT: char = '\u{fdd0}';
const ANY_CHAR: char = '\u{fdd1}';

#[derive(Debug, Clone, PartialEq)]
struct Pattern {
    written: String,
    excludes: bool,
    wild: WildMatchPattern<ANY_TEXT, ANY_CHAR>,
}

impl Pattern {
    fn new(written: &str) -> Self {
        let (excludes, text) = written.strip_prefix('!').map_or((false, written), |t| (true, t));
        let wild = (text.replace('*', &ANY_TEXT.to_string()).replace('?', &ANY_CHAR.to_string()))
            .replace(&format!("[{ANY_TEXT}]"), "*")
            .replace(&format!("[{ANY_CHAR}]"), "?");
        let wild = WildMatchPattern::new_case_insensitive(&wild);
        Self { written: written.into(), excludes, wild }
    }
}

/// Patterns with `*` and `?`, in any case. `!pattern` excludes; no pattern matches everything.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "OneOrMany<String>", into = "OneOrMany<String>")]
pub struct Patterns(Vec<Pattern>);

impl Patterns {
    pub fn new<S: AsRef<str>>(patterns: impl IntoIterator<Item = S>) -> Self {
        Self(patterns.into_iter().map(|pattern| Pattern::new(pattern.as_ref().trim())).collect())
    }

    /// Matches whatever has `text` in it.
    pub fn containing(text: &str) -> Self {
        let literal = text.replace('*', "[*]").replace('?', "[?]");
        Self::new([if text.is_empty() { "*".into() } else { format!("*{literal}*") }])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, text: &str) -> bool {
        let any = |excludes| self.0.iter().any(|p| p.excludes == excludes && p.wild.matches(text));
        (self.0.iter().all(|pattern| pattern.excludes) || any(false)) && !any(true)
    }

    pub(super) fn written(&self) -> Vec<String> {
        self.0.iter().map(|pattern| pattern.written.clone()).collect()
    }
}

impl From<OneOrMany<String>> for Patterns {
    fn from(written: OneOrMany<String>) -> Self {
        Self::new(written.0)
    }
}

impl From<Patterns> for OneOrMany<String> {
    fn from(patterns: Patterns) -> Self {
        Self(patterns.written())
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.written().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exclusions_win_and_case_is_ignored() {
        let patterns = Patterns::new(["gpt-4.1*", "!*-mini*", "meta/*"]);
        let models = ["GPT-4.1-2025", "gpt-4.1-mini", "meta/llama/3", "o3"];
        assert_eq!(models.map(|model| patterns.matches(model)), [true, false, true, false]);
        assert!(Patterns::default().matches(""));
    }

    #[test]
    fn a_contained_text_has_no_wildcards() {
        for (text, other) in [("*/*", "text/html"), ("a?", "ab"), ("[*]", "*"), ("!a", "b")] {
            let patterns = Patterns::containing(text);
            assert!(patterns.matches(&format!("x {text} y")) && !patterns.matches(other), "{text}");
        }
    }
}
