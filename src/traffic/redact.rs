//! Takes keys out of text before it can reach an event.

use std::borrow::Cow;
use std::sync::LazyLock;

use compact_str::CompactString;
use regex::Regex;

use super::text::clip;

pub const MARK: &str = "[redacted]";

/// Shorter values are placeholders such as `test`; hiding them would mangle ordinary words.
const SHORTEST_SECRET: usize = 8;

/// Whether a header or query parameter of this name carries a credential.
pub fn names_credential(name: &str) -> bool {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        return names_credential(&name.to_ascii_lowercase());
    }
    let ends = |suffix: &str| name.ends_with(suffix);
    let suffixes = [
        "authorization",
        "key",
        "token",
        "cookie",
        "secret",
        "password",
        "auth",
        "sig",
        "signature",
        "credential",
    ];
    suffixes.into_iter().any(ends) && !ends("idempotency-key")
}

/// Hides whatever looks like a key: the vendors' formats, and the value after a telling name.
pub fn scrub(text: &str) -> Cow<'_, str> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"(?x-u)
            \b(?:sk-|gsk_|xai-|AIza|ya29\.|eyJ)[\w*-][\w.*-]{10,}[\w*-]
            | (?<name>(?i:
                \bbearer\x20
                | \bkey\x20provided:\x20
                | (?:(?:api|subscription)[-_\x20]?key|access[-_]token|[?&]key)
                  \\?["']?\x20?[:=]\x20?\\?["']?
              ))[\w.*+/=%~-]{12,}"#,
        )
        .expect("a valid pattern")
    });
    KEY.replace_all(text, "${name}[redacted]")
}

/// The credentials that one request carried, so that an echo of any of them can be hidden.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Takes a header or parameter value, such as `Bearer abc` or `a=1; session=abc`.
    pub fn add(&mut self, value: &str) {
        for part in value.split(';').flat_map(|item| item.split(' ')) {
            let after_name = part.split_once('=').map(|(_, rest)| rest);
            let secrets = [part].into_iter().chain(after_name);
            self.0.extend(secrets.filter(|s| s.len() >= SHORTEST_SECRET).map(str::to_owned));
        }
    }

    pub fn appear_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.len() >= secret.len() && text.contains(secret))
    }

    /// Hides these credentials only.
    pub fn hide<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.iter().fold(text.into(), |text, secret| {
            if text.len() >= secret.len() && text.contains(secret) {
                text.replace(secret, MARK).into()
            } else {
                text
            }
        })
    }

    /// In that order, so that the cut leaves no part of one.
    pub fn hide_and_clip(&self, text: &str, max_bytes: usize) -> CompactString {
        clip(&self.hide(text), max_bytes).into()
    }

    /// Hides these credentials, and whatever else looks like a key.
    pub fn scrub(&self, text: &str) -> String {
        scrub(&self.hide(text)).into_owned()
    }
}

/// A query's parameters as written, each with its value if that is a credential.
pub fn parameters(query: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    query.split('&').map(|parameter| {
        let pair = parameter.split_once('=');
        (parameter, pair.filter(|(name, _)| names_credential(name) || *name == "code").map(|p| p.1))
    })
}

/// The path and query without the parameters that carry a credential.
pub fn without_keys(path: &str) -> Cow<'_, str> {
    let Some((route, query)) = path.split_once('?') else { return path.into() };
    let kept: Vec<&str> = parameters(query).filter(|(_, key)| key.is_none()).map(|p| p.0).collect();
    if kept.is_empty() { route.into() } else { format!("{route}?{}", kept.join("&")).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_hidden_by_shape_and_by_name() {
        let cases = [
            ("bad key sk-proj-abcdefghijklmnop.", "bad key [redacted]."),
            ("provided: sk-proj-****************wxyz. You", "provided: [redacted]. You"),
            ("Authorization: Bearer 0123456789abcdef", "Authorization: Bearer [redacted]"),
            (r#"{"api-key": "0123456789abcdef"}"#, r#"{"api-key": "[redacted]"}"#),
            ("/v1/models?key=0123456789abcdef&alt=sse", "/v1/models?key=[redacted]&alt=sse"),
            ("the task-management-service is down", "the task-management-service is down"),
        ];
        for (text, hidden) in cases {
            assert_eq!(scrub(text), hidden);
        }
    }

    #[test]
    fn a_requests_own_credentials_are_hidden_whatever_their_shape() {
        let mut secrets = Secrets::default();
        secrets.add("theme=dark; session=opensesame");
        secrets.add("Bearer hunter2hunter2");
        assert_eq!(
            secrets.hide("opensesame, hunter2hunter2, dark"),
            "[redacted], [redacted], dark"
        );
    }

    #[test]
    fn only_credentials_leave_the_query() {
        assert_eq!(without_keys("/a?KEY=1&alt=sse&subscription-key=2"), "/a?alt=sse");
        assert_eq!(without_keys("/a?key=1"), "/a");
        assert_eq!(without_keys("/a?api-version=1"), "/a?api-version=1");
    }
}
