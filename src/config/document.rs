//! Other tools' JSON and YAML, read as leniently as they read it, with errors that name the key.

use std::fmt::Display;
use std::path::Path;

use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, MergeKeyPolicy};

use super::file::check_tokens;
use super::{ConfigError, read_text};
use crate::traffic::text::{clip, grouped, printable};

pub(super) const LARGEST_DOCUMENT: u64 = 32 << 20;

/// A parsed file.
pub struct Document {
    /// As errors and notes name it.
    pub(super) file: String,
    value: Value,
}

impl Document {
    pub(super) fn read(path: &Path) -> Result<Self, ConfigError> {
        Self::read_as(path, path)
    }

    /// YAML if `name` says so, and else JSON with comments and trailing commas.
    pub fn read_as(path: &Path, name: &Path) -> Result<Self, ConfigError> {
        let (text, file) = (&read_text(path, LARGEST_DOCUMENT)?, name.display().to_string());
        let ending = name.extension().unwrap_or_default().to_ascii_lowercase();
        if ending == "toml" {
            return Err(ConfigError(format!("{file} looks like a preset; give it to --preset")));
        }
        let value = if ending == "yaml" || ending == "yml" { yaml } else { json }(text, &file)?;
        if value.is_null() {
            return Err(ConfigError(format!("{file} is empty")));
        }
        Ok(Self { file, value })
    }

    pub(super) fn root(&self) -> Node<'_> {
        Node { file: &self.file, path: String::new(), value: &self.value }
    }
}

fn json(text: &str, file: &str) -> Result<Value, ConfigError> {
    let mut scanner = jsonc_parser::Scanner::new(text, &jsonc_parser::ScannerOptions::default());
    check_tokens(std::iter::from_fn(|| scanner.scan().ok()?), file)?;
    let options = jsonc_parser::ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        ..Default::default()
    };
    jsonc_parser::parse_to_serde_value(text, &options).map_err(|error| {
        let (span, message) = (error.range(), format!("this is not JSON: {}", error.kind()));
        ConfigError::of_syntax(file, text, &(span.start..span.end), &message)
    })
}

fn yaml(text: &str, file: &str) -> Result<Value, ConfigError> {
    let parse = |strict_booleans| {
        let options = serde_saphyr::options! {
            merge_keys: MergeKeyPolicy::AsOrdinary,
            duplicate_keys: DuplicateKeyPolicy::LastWins,
            strict_booleans: strict_booleans,
            with_snippet: false,
            // One anchor may serve every reply of a file. The other budgets bound what it grows to.
            budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
        };
        let mut bytes = text.as_bytes();
        let first = serde_saphyr::read_with_options(&mut bytes, options).next();
        first.unwrap_or(Ok(Value::Null)).map_err(|error| {
            let line = error.location().map_or(1, |place| place.line()) as usize;
            let start: usize =
                text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
            // The parser trips over such a key only on a later line.
            let start = text.find(":\u{a0}").map_or(start, |pasted| pasted.min(start));
            let message = format!("this is not YAML that can be read: {error}");
            ConfigError::of_syntax(file, text, &(start..start), &message)
        })
    };
    let mut value = parse(false)?;
    keep_letters(&mut value, &parse(true)?);
    merge(&mut value);
    Ok(value)
}

/// To Dev Proxy `yes` and `off` are booleans but `y` and `n` are letters, which no YAML version has.
fn keep_letters(value: &mut Value, strict: &Value) {
    match (value, strict) {
        (Value::Object(map), Value::Object(other)) => {
            map.values_mut().zip(other.values()).for_each(|(a, b)| keep_letters(a, b));
        }
        (Value::Array(list), Value::Array(other)) => {
            list.iter_mut().zip(other).for_each(|(a, b)| keep_letters(a, b));
        }
        (value, Value::String(letter)) if letter.len() == 1 => *value = strict.clone(),
        _ => {}
    }
}

/// Resolves `<<` as Dev Proxy does: a map's own keys win, and then the later of the merged maps.
fn merge(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(merge),
        Value::Object(own) => {
            own.values_mut().for_each(merge);
            let sources = match own.shift_remove("<<") {
                Some(Value::Array(sources)) => sources,
                Some(source) => vec![source],
                None => return,
            };
            let maps = sources.iter().filter_map(Value::as_object).cloned();
            *own = maps.flatten().chain(std::mem::take(own)).collect::<Map<_, _>>();
        }
        _ => {}
    }
}

/// A value and its place. A missing key gives a node that is absent, as `null` does.
#[derive(Clone)]
pub(super) struct Node<'a> {
    file: &'a str,
    path: String,
    pub value: &'a Value,
}

impl<'a> Node<'a> {
    /// Keys match in any case.
    pub fn get(&self, key: &str) -> Self {
        let mut entries = self.value.as_object().into_iter().flatten();
        let found = entries.rfind(|(name, _)| name.trim().eq_ignore_ascii_case(key));
        let dot = if self.path.is_empty() { "" } else { "." };
        let (path, value) = (format!("{}{dot}{key}", self.path), found.map(|(_, value)| value));
        Self { file: self.file, path, value: value.unwrap_or(&Value::Null) }
    }

    pub fn is_absent(&self) -> bool {
        self.value.is_null()
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.value.as_object().into_iter().flat_map(Map::keys).map(String::as_str)
    }

    /// `message`, after the file and the key that it is about.
    pub fn remark(&self, message: impl Display) -> String {
        let colon = if self.path.is_empty() { "" } else { ": " };
        printable(&format!("{}{colon}{}: {message}", self.file, self.path)).into_owned()
    }

    pub fn error(&self, message: impl Display) -> ConfigError {
        ConfigError(self.remark(message))
    }

    fn expected(&self, what: &str) -> ConfigError {
        self.error(format!("expected {what}, but found {}", clip(&self.value.to_string(), 60)))
    }

    /// Itself, if it is an object or absent.
    pub fn object(self) -> Result<Self, ConfigError> {
        if self.is_absent() || self.value.is_object() {
            Ok(self)
        } else {
            Err(self.expected("an object with keys"))
        }
    }

    /// The items of a list. A lone value is a list of one.
    pub fn items(&self) -> Vec<Self> {
        let item = |(index, value)| Self {
            file: self.file,
            path: format!("{}[{index}]", self.path),
            value,
        };
        match self.value {
            Value::Null => Vec::new(),
            Value::Array(items) => items.iter().enumerate().map(item).collect(),
            _ => vec![self.clone()],
        }
    }

    pub fn text(&self) -> Result<Option<String>, ConfigError> {
        match self.value {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.clone())),
            Value::Number(_) | Value::Bool(_) => Ok(Some(self.value.to_string())),
            _ => Err(self.expected("text")),
        }
    }

    /// Text without the spaces around it; None if that leaves nothing.
    pub fn word(&self) -> Result<Option<String>, ConfigError> {
        Ok(self.text()?.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()))
    }

    pub fn required(&self) -> Result<String, ConfigError> {
        self.word()?.ok_or_else(|| self.error("this key is missing or empty; add it"))
    }

    /// A whole number from `least` to `most`, which may be quoted or written as `10.0`.
    pub fn whole(&self, least: u64, most: u64) -> Result<Option<u64>, ConfigError> {
        let number = match self.value {
            Value::Null => return Ok(None),
            Value::String(text) => text.trim().parse().ok(),
            other => other.as_f64(),
        };
        let fits =
            |number: &f64| number.fract() == 0.0 && (least as f64..=most as f64).contains(number);
        number.filter(fits).map(|number| Some(number as u64)).ok_or_else(|| {
            self.expected(&format!(
                "a whole number in plain digits, from {least} to {}",
                grouped(most)
            ))
        })
    }

    pub fn flag(&self) -> Result<Option<bool>, ConfigError> {
        match self.word().ok().flatten().map(|word| word.to_lowercase()).as_deref() {
            None if self.is_absent() => Ok(None),
            Some("true" | "yes" | "on" | "y") => Ok(Some(true)),
            Some("false" | "no" | "off" | "n") => Ok(Some(false)),
            _ => Err(self.expected("true or false")),
        }
    }

    /// Whether it names `other` rather than `usual`, in any case.
    pub fn either(&self, usual: &str, other: &str) -> Result<bool, ConfigError> {
        match self.word()? {
            Some(word) if word.eq_ignore_ascii_case(other) => Ok(true),
            Some(word) if !word.eq_ignore_ascii_case(usual) => {
                Err(self.expected(&format!("{usual} or {other}")))
            }
            _ => Ok(false),
        }
    }
}
