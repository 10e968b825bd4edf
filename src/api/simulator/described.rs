//! Constraints that an SDK moved into a schema's description.
//!
//! Anthropic's structured output takes few keywords, so its SDKs write the others out for the
//! model, as `{minItems: 3, maxItems: 5}`, and the AI SDK as `min items: 3; max items: 5.`
//! They still check the reply against them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

const KEYWORDS: [&str; 15] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "format",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minProperties",
    "enum",
    "const",
];
const LONGEST_LIST: usize = 2_000;

static LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?:^|[,;] )([$a-zA-Z ]+): ").expect("a valid pattern"));

/// The keywords that the last line of `description` lists, if it is such a list.
pub fn constraints(description: &str) -> Option<Value> {
    let line = description.lines().next_back().filter(|line| line.len() <= LONGEST_LIST)?;
    let braced = line.strip_prefix('{').and_then(|line| line.strip_suffix('}'));
    let list = braced.or_else(|| line.strip_suffix('.'))?;
    LABEL.find(list).filter(|first| first.start() == 0)?;
    let mut found = Map::new();
    for (label, text) in LABEL.captures_iter(list).zip(LABEL.split(list).skip(1)) {
        let name = label[1].replace(' ', "");
        // People write `Format: …` in descriptions of their own; the SDKs never use a capital.
        let keyword = (KEYWORDS.iter().find(|keyword| keyword.eq_ignore_ascii_case(&name)))
            .filter(|_| name.starts_with(char::is_lowercase));
        if let Some(&keyword) = keyword {
            let value = serde_json::from_str(text).unwrap_or_else(|_| match text {
                "True" => true.into(),
                _ => text.into(),
            });
            found.insert(keyword.to_owned(), value);
        }
    }
    (!found.is_empty()).then(|| found.into())
}
