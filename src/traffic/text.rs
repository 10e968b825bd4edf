//! Reading the names and values people type, and showing text that came from traffic.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::{self, Deserializer, Visitor};

/// Whether a terminal would act on this: a control or direction character.
fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Serialised JSON with the same meaning, in which nothing is left for a terminal to act on.
pub fn printable_json(json: &str) -> String {
    let (mut text, mut rest) = (String::with_capacity(json.len()), json);
    // Runs of plain ASCII are copied whole, since an export can be gigabytes.
    while let Some(at) = rest.bytes().position(|byte| !matches!(byte, b' '..=b'~')) {
        text.push_str(&rest[..at]);
        let mut after = rest[at..].chars();
        match after.next() {
            Some(c) if acts(c) && c != '\n' => _ = write!(text, "\\u{:04x}", u32::from(c)),
            other => text.extend(other),
        }
        rest = after.as_str();
    }
    text + rest
}

/// Replaces whatever a terminal would act on with a mark.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    let tame = |c: char| match c {
        '\n' | '\r' | '\t' => ' ',
        c if acts(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    Cow::Owned(text.chars().map(tame).collect())
}

/// What a terminal shows of a program's output: no colour codes, links' targets or titles.
pub fn without_escapes(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b(?:\[[0-9;:?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|\(B)")
            .expect("a valid pattern")
    });
    ESCAPE.replace_all(text, "")
}

/// The start of `text`, at most `max_bytes` long.
pub fn clip(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// A request's path up to its `?`.
pub fn without_query(path: &str) -> &str {
    path.split('?').next().unwrap_or_default()
}

/// The first `most` names and how many more there are; None if there are none.
pub fn some_of<S: AsRef<str>>(
    names: impl IntoIterator<Item = S>,
    most: usize,
    separator: &str,
) -> Option<String> {
    let names: Vec<S> = names.into_iter().collect();
    let list = names.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(separator);
    match names.len().saturating_sub(most) {
        0 => (!names.is_empty()).then_some(list),
        more => Some(format!("{list} and {} more", grouped(more as u64))),
    }
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::with_capacity(digits.len() + digits.len() / 3);
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `27_400` as `27.4k`: at most three significant digits, rounded down.
pub fn compact(number: u64) -> String {
    let (unit, suffix) = match number {
        0..1_000 => return number.to_string(),
        1_000..1_000_000 => (1_000, 'k'),
        1_000_000..1_000_000_000 => (1_000_000, 'M'),
        _ => (1_000_000_000, 'B'),
    };
    let (whole, tenths) = (number / unit, number % unit / (unit / 10));
    if tenths == 0 || whole >= 100 {
        format!("{whole}{suffix}")
    } else {
        format!("{whole}.{tenths}{suffix}")
    }
}

/// `1 call`, `1,200 calls`.
pub fn counted(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(number))
}

/// Names are the same in any case and with `_`, `-` or a space between words.
pub fn canonical(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', ' '], "-")
}

/// The message for a name that is not among `valid`, with the nearest one that is.
pub fn unknown_name<S: AsRef<str>>(what: &str, name: &str, valid: &[S]) -> String {
    not_among(what, name, &valid.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

/// Not generic, so that it is compiled once.
fn not_among(what: &str, name: &str, names: &[&str]) -> String {
    const MOST_LISTED: usize = 80;
    let name = clip(name, 80);
    let typed = canonical(name);
    let likeness = |candidate: &str| {
        let closeness = strsim::normalized_damerau_levenshtein(&typed, candidate);
        let shuffled =
            candidate.len() == typed.len() && typed.chars().all(|c| candidate.contains(c));
        closeness + strsim::jaro_winkler(&typed, candidate) + if shuffled { 0.5 } else { 0.0 }
    };
    // Of equally near names the first listed wins, since lists start with the common ones.
    let suggestion = (names.iter().rev())
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|nearest| likeness(nearest) > 1.0)
        .map_or_else(|| ".".to_owned(), |nearest| format!("; did you mean `{nearest}`?"));
    let name = printable(name);
    match some_of(names, MOST_LISTED, ", ") {
        Some(names) => format!("unknown {what} `{name}`{suggestion} Choose from: {names}"),
        None => format!("unknown {what} `{name}`: there is none"),
    }
}

/// Finds the value whose displayed name is `name`.
pub fn by_name<T: Display>(
    what: &str,
    name: &str,
    values: impl IntoIterator<Item = T>,
) -> Result<T, String> {
    let wanted = canonical(name);
    let mut names = Vec::new();
    for value in values {
        let candidate = value.to_string();
        if candidate == wanted {
            return Ok(value);
        }
        names.push(candidate);
    }
    Err(unknown_name(what, name, &names))
}

/// Deserialises a value from its text form, which a file may also give as a bare number.
pub fn deserialize_typed<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: FromStr<Err = String>,
    D: Deserializer<'de>,
{
    deserialize_typed_with(deserializer, |number| number.to_string().parse())
}

/// The same, for a type with its own rule for a bare number that has a decimal point.
pub fn deserialize_typed_with<'de, T, D>(
    deserializer: D,
    from_float: fn(f64) -> Result<T, String>,
) -> Result<T, D::Error>
where
    T: FromStr<Err = String>,
    D: Deserializer<'de>,
{
    struct Typed<T>(fn(f64) -> Result<T, String>);

    impl<T: FromStr<Err = String>> Visitor<'_> for Typed<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a number or a quoted value")
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
        fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
        fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
        fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
            self.0(number).map_err(E::custom)
        }
    }

    deserializer.deserialize_any(Typed(from_float))
}

/// Stores a type as its `Display` text and reads it back through `FromStr`.
macro_rules! stored_as_text {
    ($($type:ty),+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::traffic::text::deserialize_typed(deserializer)
            }
        }
    )+};
}

/// Defines an enum of kebab-case names that are read forgivingly and stored as text.
macro_rules! named_enum {
    ($what:literal, $(#[$meta:meta])* $visibility:vis enum $name:ident $body:tt) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(strum::Display, strum::IntoStaticStr, strum::VariantArray)]
        #[strum(serialize_all = "kebab-case")]
        $(#[$meta])*
        $visibility enum $name $body

        impl $name {
            pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

            pub fn name(self) -> &'static str {
                self.into()
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(name: &str) -> Result<Self, String> {
                let mut values = Self::ALL.iter().copied();
                let exact = values.clone().find(|value| value.name() == name);
                exact.map_or_else(|| $crate::traffic::text::by_name($what, name, &mut values), Ok)
            }
        }

        $crate::traffic::text::stored_as_text!($name);
    };
}

pub(crate) use {named_enum, stored_as_text};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_become_inert() {
        assert_eq!(printable("a\x1b[2Jb\u{9b}\u{202e}\nc"), "a\u{fffd}[2Jb\u{fffd}\u{fffd} c");
        assert_eq!(printable("模型 gpt-4.1"), "模型 gpt-4.1");
    }

    #[test]
    fn numbers_read_well() {
        assert_eq!([0, 999, 1_234_567].map(grouped), ["0", "999", "1,234,567"]);
        let short = [999, 1_000, 27_499, 999_999, 1_500_000].map(compact);
        assert_eq!(short, ["999", "1k", "27.4k", "999k", "1.5M"]);
    }

    #[test]
    fn a_typo_gets_the_nearest_name_and_nonsense_gets_none() {
        let valid = ["rpm", "tpm", "model", "ramp"];
        assert!(unknown_name("key", "rmp", &valid).contains("did you mean `rpm`?"));
        assert!(unknown_name("key", "tmp", &valid).contains("did you mean `tpm`?"));
        assert_eq!(unknown_name::<&str>("pool", "a", &[]), "unknown pool `a`: there is none");
        assert!(unknown_name("id", "a", &["b"; 100]).ends_with("b and 20 more"));
        assert!(!unknown_name("key", "zzz", &valid).contains("did you mean"));
    }
}
