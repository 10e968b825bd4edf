//! Recovers a response from whatever a person pasted: curl's output, a body, a traceback or a log.

mod log;
mod transcript;

#[cfg(test)]
mod tests;

use serde::de::IgnoredAny;

use super::readings::is_limit_header;
use super::wording::{captured, is_event_stream, patterns, stated_status};
use crate::traffic::Headers;
use crate::traffic::text::without_escapes;

patterns! {
    /// The address of an API, as opposed to a link to its documentation.
    API_URL = concat!(
        r"(https?://[\w.:-]+(?:/[\w.%-]+)*?/(?:v\d\w*|openai|model|backend-api)",
        r"[/:][\w.:%/-]*[\w/])",
    );
    /// A header as a Python, Node or Go program prints it.
    PRINTED_HEADER = concat!(
        r#"(?i)\b((?:x|anthropic|retry|policy)-[\w-]+|date)\\?["']?\s*(?::|=>|=|,)\s*\[?b?"#,
        r#"(?:\\?["']([^"'\\\n]*)|(\w{3}, [\w :]+ GMT|[^\s,;"'}\]]+))"#,
    );
    COMMAND = r"^(?:[^\n{]{0,80}(?:[$%>#]|❯) )?curl(?:\.exe)? ";
}

/// As much of a response as the text held.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pasted {
    pub status: Option<u16>,
    pub headers: Headers,
    pub body: String,
    /// Where the request went, without its query.
    pub url: Option<String>,
}

/// Fails only if there is nothing to read.
pub fn read_paste(text: &str) -> Result<Pasted, String> {
    let text = plain(text);
    if text.trim().is_empty() {
        return Err("the input is empty".into());
    }
    let url = captured(&API_URL, &text).map(str::to_owned);
    let output = after_command(text.trim());
    let mut pasted = transcript::read(output).unwrap_or_else(|| read_headless(output));
    pasted.url = pasted.url.or(url);
    Ok(pasted)
}

/// The text as it looked on screen, without colour, chat fences or carriage returns.
fn plain(text: &str) -> String {
    let text = without_escapes(text);
    let lines = text.trim_start_matches('\u{feff}').lines();
    let lines = lines.flat_map(|line| line.trim_end_matches('\r').split('\r'));
    let mut plain = String::with_capacity(text.len());
    for line in lines.filter(|line| !line.starts_with("```")) {
        plain.extend(line.chars().map(|c| match c {
            '\u{a0}' | '\u{202f}' => ' ',
            c => c,
        }));
        plain.push('\n');
    }
    plain
}

/// Skips a curl command line, whose prompt could be mistaken for the error.
fn after_command(text: &str) -> &str {
    if !COMMAND.is_match(text.as_bytes()) {
        return text;
    }
    let (mut quote, mut escaped) = (None, false);
    let end = text.find(|c| {
        match (quote, c) {
            _ if std::mem::take(&mut escaped) => {}
            (None | Some('"'), '\\') => escaped = true,
            (None, '\n') => return true,
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
        false
    });
    end.map_or(text, |end| text[end..].trim_start())
}

/// Splits off the JSON document that `text` opens with.
fn split_json(text: &str) -> Option<(&str, &str)> {
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let whole = text.starts_with(['{', '[']) && documents.next()?.is_ok();
    let (document, rest) = whole.then(|| text.split_at(documents.byte_offset()))?;
    document.contains('{').then_some((document, rest))
}

fn read_headless(text: &str) -> Pasted {
    let first_frame = ["\nevent:", "\ndata:"].iter().filter_map(|field| text.find(field)).min();
    let (body, status, around) = match (split_json(text), first_frame) {
        // What follows is a shell prompt, or the status from curl's `-w`.
        (Some((document, rest)), _) if !rest.contains('{') => {
            (document, stated_status(rest.trim()), text)
        }
        _ if is_event_stream(text) => (text, None, ""),
        (_, Some(start)) if text[start..].contains("\ndata: {\"") => {
            (text[start..].trim(), None, &text[..start])
        }
        _ => return log::read(text),
    };
    Pasted { status, headers: printed_headers(around), body: body.to_owned(), url: None }
}

/// The limit headers and date that appear in `text`; of a name that repeats, the last value.
fn printed_headers(text: &str) -> Headers {
    const MOST: usize = 100;
    let mut headers: Vec<(String, String)> = Vec::new();
    for groups in PRINTED_HEADER.captures_iter(text.as_bytes()) {
        let mut parts = groups.iter().skip(1).flatten();
        let mut next = || String::from_utf8_lossy(parts.next().map_or(b"", |part| part.as_bytes()));
        let (name, value) = (next().to_ascii_lowercase(), next().into_owned());
        if is_limit_header(&name) || name == "date" {
            headers.retain(|(earlier, _)| *earlier != name);
            headers.truncate(MOST);
            headers.push((name, value));
        }
    }
    headers.into_iter().collect()
}
