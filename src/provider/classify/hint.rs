//! The waits that a response advertises, in its headers and in its body.

use super::Response;
use super::body::ErrorText;
use crate::provider::wording::{
    bare_time, captured, leading_duration, patterns, sent_at, time_until,
};
use crate::traffic::{Micros, Span};

patterns! {
    MILLIS_FIELD = r#"retry[-_]?after[-_]?ms["']?\s*[:=,]\s*["']?(\d[\d.]*)"#;
    SECONDS_FIELD = concat!(
        r#"(?:retry[-_]?after(?:[-_]?seconds)?|resets?_(?:in_)?seconds|retry_delay \{\s*seconds)"#,
        r#"["']?\s*[:=,]\s*["']?(\d[\d.]*)"#,
    );
    DELAY_FIELD = r#"(?:retry_?delay|quotaresetdelay)["']?\s*[:=]\s*["']?(\d[\w.]*)"#;
    /// Ends at the first digit of the wait. An SDK's own "retrying in 2s" is no hint.
    PROSE = concat!(
        r"\b(?:(?:try again|retry|resets?|replenished|available again) (?:in|after)|wait(?: for)?)",
        r":? (?:about |approximately |at least |~)?\d",
    );
}

struct Hint {
    wait: Micros,
    source: &'static str,
    /// It is in a header that SDKs read.
    standard_header: bool,
}

/// Every hint found, the most authoritative first.
pub(super) struct Hints(Vec<Hint>);

impl Hints {
    pub fn read(response: &Response, error: &ErrorText) -> Self {
        let Response { headers, utc, .. } = *response;
        let millis = |name| bare_time(headers.get(name)?, 1e-3);
        let seconds = |name| time_until(headers.get(name)?, || sent_at(headers, utc));
        let field = |pattern| captured(pattern, &error.lower);
        let prose = (PROSE.find_iter(error.lower.as_bytes()))
            .find_map(|lead| leading_duration(&error.lower[lead.end() - 1..]));
        let delay = field(&DELAY_FIELD).and_then(leading_duration);
        // Google states one wait twice, and cuts either down to whole seconds: too short.
        let mut stated = [(prose, "the message"), (delay, "`retryDelay`")];
        if delay > prose {
            stated.reverse();
        }
        let standard = [
            (millis("retry-after-ms"), "`retry-after-ms`"),
            (seconds("retry-after"), "`retry-after`"),
        ];
        let others = [
            (millis("x-ms-retry-after-ms"), "`x-ms-retry-after-ms`"),
            (seconds("x-apim-retry-after"), "`x-apim-retry-after`"),
            (field(&MILLIS_FIELD).and_then(|text| bare_time(text, 1e-3)), "the body"),
            (field(&SECONDS_FIELD).and_then(|text| bare_time(text, 1.0)), "the body"),
            stated[0],
            stated[1],
            (seconds("x-rate-limit-reset-tokens"), "`x-rate-limit-reset-tokens`"),
        ];
        let found = standard.map(|hint| (hint, true)).into_iter().chain(others.map(|h| (h, false)));
        let hints = found.filter_map(|((wait, source), standard_header)| {
            Some(Hint { wait: wait?, source, standard_header })
        });
        Self(hints.collect())
    }

    pub fn wait(&self) -> Option<Micros> {
        self.0.first().map(|hint| hint.wait)
    }

    pub fn shortest(&self) -> Option<Micros> {
        self.0.iter().map(|hint| hint.wait).min()
    }

    pub fn in_header(&self) -> bool {
        self.0.first().is_some_and(|hint| hint.standard_header)
    }

    pub fn evidence(&self) -> Option<String> {
        let Hint { wait, source, .. } = self.0.first()?;
        Some(format!("{source} gives a wait of {}", Span(Micros::millis(wait.ceil_millis()))))
    }
}
