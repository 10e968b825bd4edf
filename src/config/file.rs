//! Reading text and TOML as people save them, with errors that point at the line.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::traffic::text::{canonical, clip, grouped, printable, unknown_name};

/// Something the user asked for that cannot be used, worded for them.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl ConfigError {
    /// Points at `span` of `text`, the contents of `file`.
    pub fn at(file: &str, text: &str, span: &Range<usize>, message: &str) -> Self {
        let before = clip(text, span.start);
        let line_start = before.rfind('\n').map_or(0, |index| index + 1);
        let number = before.matches('\n').count() + 1;
        let line = text[line_start..].lines().next().unwrap_or_default();
        let (message, line) = (printable(message.trim()), printable(clip(line, 200)));
        Self(format!("{file}:{number}: {message}\n  {number} | {line}"))
    }

    /// The same for a parser's `message`, unless a pasted character is the likely cause.
    pub(super) fn of_syntax(file: &str, text: &str, span: &Range<usize>, message: &str) -> Self {
        if text
            .lines()
            .nth(clip(text, span.start).matches('\n').count())
            .is_some_and(|line| line.starts_with("```"))
        {
            return Self::at(file, text, span, "this line is a Markdown fence; remove it");
        }
        let rest_of_line = text.get(span.start..).and_then(|rest| rest.lines().next());
        Self::at(file, text, span, rest_of_line.and_then(look_alike).unwrap_or(message))
    }
}

/// UTF-8, or whatever a byte-order mark says.
pub fn decode_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub fn read_text(path: &Path, limit_bytes: u64) -> Result<String, ConfigError> {
    Ok(decode_text(&read_bytes(path, limit_bytes)?))
}

pub(super) fn read_bytes(path: &Path, limit_bytes: u64) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
    if bytes.len() as u64 > limit_bytes {
        let (path, limit) = (path.display(), grouped(limit_bytes));
        return Err(ConfigError(format!("{path} is over {limit} bytes; is it the right file?")));
    }
    Ok(bytes)
}

/// A parsed token takes some fifty times the room of a short one's text, so size is no bound.
pub(super) fn check_tokens(mut tokens: impl Iterator, file: &str) -> Result<(), ConfigError> {
    const MOST: usize = 2_000_000;
    tokens.nth(MOST).map_or(Ok(()), |_| {
        let most = grouped(MOST as u64);
        Err(ConfigError(format!("{file} holds more than {most} values and signs; split it up")))
    })
}

/// Parses TOML whose keys may be in any case, with `_` or `-`.
pub fn parse_toml<T: DeserializeOwned>(text: &str, file: &str) -> Result<T, ConfigError> {
    let located = |error: toml::de::Error| {
        ConfigError::at(file, text, &error.span().unwrap_or_default(), &reword(error.message()))
    };
    check_tokens(toml_parser::Source::new(text).lex(), file)?;
    let mut table = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        ConfigError::of_syntax(file, text, &span, &reword(error.message()))
    })?;
    normalise_keys(table.get_mut())
        .map_err(|span| ConfigError::at(file, text, &span, "this key is given twice; keep one"))?;
    T::deserialize(toml::de::Deserializer::from(table)).map_err(located)
}

/// Characters that come from pasting, look right and are not.
fn look_alike(text: &str) -> Option<&'static str> {
    text.chars().find_map(|c| match c {
        '\u{a0}' => Some("this line has a no-break space; type an ordinary one"),
        '“' | '”' | '‘' | '’' => Some("this line has curly quotes; type straight ones"),
        _ => None,
    })
}

/// Fails with the place of a key that only differs from another in spelling.
fn normalise_keys(table: &mut DeTable) -> Result<(), Range<usize>> {
    fn descend(value: &mut DeValue) -> Result<(), Range<usize>> {
        match value {
            DeValue::Table(table) => normalise_keys(table),
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| descend(item.get_mut())),
            _ => Ok(()),
        }
    }
    for (key, mut value) in std::mem::take(table) {
        let name = canonical(key.get_ref());
        // HTTP header names are the user's data, in which `_` and `-` differ.
        if !matches!(&*name, "header" | "headers" | "pass-headers") {
            descend(value.get_mut())?;
        }
        if let Some(earlier) = table.get_mut(&*name) {
            // `[[Limit]]` beside `[[limit]]` adds to the same list.
            let (DeValue::Array(items), DeValue::Array(more)) =
                (earlier.get_mut(), value.into_inner())
            else {
                return Err(key.span());
            };
            more.into_iter().for_each(|item| items.push(item));
            items.sort_by_key(|item| item.span().start);
        } else {
            table.insert(Spanned::new(key.span(), name.into()), value);
        }
    }
    Ok(())
}

/// Turns the parser's terms into the user's, and adds the nearest valid key.
fn reword(message: &str) -> String {
    if message.starts_with("unknown field") {
        let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        if let Some((typed, valid)) = names.split_first() {
            return unknown_name("key", typed, valid);
        }
    }
    if message.contains("expected a sequence") {
        return "this is a list of tables: write its heading in double brackets, as in [[limit]]"
            .into();
    }
    if message.contains("must be quoted") || message.starts_with("invalid float") {
        return "put this value in double quotes, as in \"30k\", \"5%\" or \"20s\"".into();
    }
    message.replace("missing field", "missing key")
}
