//! Reading a table whose keys belong to several structs, as a fault's own keys stand beside those
//! of its [`Selector`](super::Selector).
//!
//! serde's `flatten` would buffer each value, and so lose the line of a mistake and let a misspelt
//! key pass. Here each key goes straight to the struct that has it.

use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};

use super::text::unknown_name;

/// Keys that several kinds of table share.
pub(super) trait KeyGroup {
    fn keys() -> impl Iterator<Item = &'static str>;

    /// Takes the value of one of its keys from `map`.
    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error>;
}

impl<A: KeyGroup, B: KeyGroup> KeyGroup for (&mut A, &mut B) {
    fn keys() -> impl Iterator<Item = &'static str> {
        A::keys().chain(B::keys())
    }

    fn read<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<(), M::Error> {
        if A::keys().any(|own| own == key) { self.0.read(key, map) } else { self.1.read(key, map) }
    }
}

/// Completes a struct that derives serde's traits with `remote = "Self"`. The fields named here are
/// [`KeyGroup`]s, each marked `#[serde(flatten, skip_deserializing)]`.
macro_rules! flat_table {
    ($type:ty: $($field:ident),+) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(inner: D) -> Result<Self, D::Error> {
                $(let mut $field = Default::default();)+
                let group = $crate::traffic::flat::flat_table!(@borrow $($field),+);
                let own = Self::deserialize($crate::traffic::flat::Flat::new(inner, group))?;
                Ok(Self { $($field,)+ ..own })
            }
        }
    };
    (@borrow $only:ident) => { &mut $only };
    (@borrow $first:ident, $second:ident) => { &mut (&mut $first, &mut $second) };
}

pub(super) use flat_table;

/// Hides the keys of `group` from a derived struct, and fills `group` with them. It wraps the
/// deserializer, then the struct's visitor, then the table that is visited.
pub(super) struct Flat<'a, T, G> {
    inner: T,
    group: &'a mut G,
    /// The struct's keys. They win over the group's.
    own: &'static [&'static str],
}

impl<'a, T, G> Flat<'a, T, G> {
    pub fn new(inner: T, group: &'a mut G) -> Self {
        Self { inner, group, own: &[] }
    }
}

impl<'de, D: Deserializer<'de>, G: KeyGroup> Deserializer<'de> for Flat<'_, D, G> {
    type Error = D::Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        own: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_map(Flat { inner: visitor, group: self.group, own })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de, V: Visitor<'de>, G: KeyGroup> Visitor<'de> for Flat<'_, V, G> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<V::Value, M::Error> {
        self.inner.visit_map(Flat { inner: map, group: self.group, own: self.own })
    }
}

impl<'de, M: MapAccess<'de>, G: KeyGroup> MapAccess<'de> for Flat<'_, M, G> {
    type Error = M::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, M::Error> {
        let known: Vec<&str> = self.own.iter().copied().chain(G::keys()).collect();
        while let Some(key) = self.inner.next_key_seed(KnownKey(&known))? {
            if self.own.contains(&key) {
                return seed.deserialize(StrDeserializer::new(key)).map(Some);
            }
            self.group.read(key, &mut self.inner)?;
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, M::Error> {
        self.inner.next_value_seed(seed)
    }
}

/// Refuses any other key while the parser still knows its place.
struct KnownKey<'a>(&'a [&'static str]);

impl<'de> DeserializeSeed<'de> for KnownKey<'_> {
    type Value = &'static str;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        let key: String = de::Deserialize::deserialize(deserializer)?;
        let known = self.0.iter().copied().find(|known| *known == key);
        known.ok_or_else(|| {
            let mut names = self.0.to_vec();
            let mut seen = std::collections::HashSet::new();
            names.retain(|name| seen.insert(*name));
            de::Error::custom(unknown_name("key", &key, &names))
        })
    }
}
