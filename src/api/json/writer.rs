//! Writing JSON straight to text. A tree of values costs several times the rest of a simulated reply.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

pub const NULL: () = ();
pub const EMPTY_LIST: [(); 0] = [];

/// `object! {"key": value, …}`, where a value is a [`Json`] or anything that serde writes.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::api::json::Json::object()$(.with($key, &$value))*
    };
}
pub(in crate::api) use object;

/// A value that is already written.
#[derive(Debug, Clone)]
pub struct Json(Vec<u8>);

pub trait Writable {
    fn write_to(&self, text: &mut Vec<u8>);
}

impl<T: Serialize + ?Sized> Writable for T {
    fn write_to(&self, text: &mut Vec<u8>) {
        serde_json::to_writer(text, self).expect("JSON in memory");
    }
}

impl Writable for Json {
    fn write_to(&self, text: &mut Vec<u8>) {
        text.extend_from_slice(&self.0);
    }
}

impl Json {
    fn empty(brackets: [u8; 2]) -> Self {
        let mut text = Vec::with_capacity(256);
        text.extend(brackets);
        Self(text)
    }

    /// Has `write` add an entry before the closing bracket.
    #[inline]
    fn add(mut self, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let closing = self.0.pop();
        if self.0.len() > 1 {
            self.0.push(b',');
        }
        write(&mut self.0);
        self.0.extend(closing);
        self
    }

    pub fn verbatim(json: &str) -> Self {
        Self(json.into())
    }

    pub fn object() -> Self {
        Self::empty(*b"{}")
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        items
            .into_iter()
            .fold(Self::empty(*b"[]"), |list, item| list.add(|text| item.write_to(text)))
    }

    /// This object with one more member. `key` needs no escapes.
    pub fn with(self, key: &'static str, value: &(impl Writable + ?Sized)) -> Self {
        self.add(|text| {
            text.push(b'"');
            text.extend_from_slice(key.as_bytes());
            text.extend_from_slice(b"\":");
            value.write_to(text);
        })
    }

    /// This object with the members of `more` after its own.
    pub fn and(self, more: &Self) -> Self {
        match &more.0[1..more.0.len() - 1] {
            [] => self,
            members => self.add(|text| text.extend_from_slice(members)),
        }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(str::from_utf8(&self.0).map_err(|_| fmt::Error)?)
    }
}

/// `base` with the members of `more` added or replaced.
pub fn merged(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_writes_what_serde_would() {
        let inner = object! {}.and(&object! {"b": "\"\n한"}).and(&object! {});
        let written =
            object! {"a": Json::list([inner, Json::list([])]), "c": NULL, "d": EMPTY_LIST};
        let expected = serde_json::json!({"a": [{"b": "\"\n한"}, []], "c": null, "d": []});
        assert_eq!(written.to_string(), expected.to_string());
    }
}
