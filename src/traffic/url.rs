//! Patterns for whole URLs, as `watch` and `url` take them.

use std::fmt;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

use super::OneOrMany;
use super::text::printable;

/// A `?` is part of URLs, so `*` is the only wildcard.
type Stars = WildMatchPattern<'*', '\0'>;

/// A pattern for a whole URL, query included. A leading `!` excludes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct UrlPattern {
    pub excludes: bool,
    exact: Stars,
    any_case: Stars,
    /// Its host and port, in lower case.
    authority: Stars,
}

impl From<String> for UrlPattern {
    fn from(written: String) -> Self {
        let written = written.trim();
        let (excludes, text) = written.strip_prefix('!').map_or((false, written), |t| (true, t));
        let from_star = &text[text.find('*').unwrap_or(0)..];
        let after_scheme = text.split_once("://").map_or(from_star, |(_, rest)| rest);
        let authority = after_scheme.split(['/', '?']).next().unwrap_or_default();
        Self {
            excludes,
            exact: Stars::new(text),
            any_case: Stars::new_case_insensitive(text),
            authority: Stars::new(&authority.to_lowercase()),
        }
    }
}

impl From<UrlPattern> for String {
    fn from(pattern: UrlPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for UrlPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.excludes { "!" } else { "" }, self.exact)
    }
}

impl UrlPattern {
    /// Refuses a pattern that no URL can match.
    pub fn check(&self) -> Result<(), String> {
        let text = self.exact.pattern();
        let shown = printable(&text);
        let start = text.split('*').next().unwrap_or_default().to_lowercase();
        let open = text.contains('*');
        let fits = |scheme: &str| start.starts_with(scheme) || open && scheme.starts_with(&start);
        if !fits("https://") && !fits("http://") {
            let meant = shown.trim_end_matches(['/', '*']);
            return Err(format!("`{shown}` matches no URL; write it whole, as https://{meant}/*"));
        } else if !open && text.matches('/').count() < 3 {
            return Err(format!("`{shown}` matches no URL, as each has a path; write {shown}/*"));
        }
        Ok(())
    }

    /// Whether this matches all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.any_case.matches(&other.exact.pattern())
    }

    /// Whether it names no host in particular, as `https://*/*` and `https://*.com/*` do.
    pub fn is_for_any_host(&self) -> bool {
        const COMMON: [&str; 10] =
            ["ac", "api", "app", "co", "com", "edu", "gov", "net", "org", "www"];
        let authority = self.authority.pattern();
        let name = authority.rsplit_once(':').map_or(&*authority, |(name, _)| name);
        let below_top_level = match name.rsplit_once('.') {
            Some((below, top)) if !top.contains('*') => below,
            _ => name,
        };
        let tells = |label: &str| {
            let least = if label.contains('*') { 4 } else { 1 };
            label.split('*').any(|part| part.len() >= least && !COMMON.contains(&part))
        };
        !self.excludes && name.contains('*') && !below_top_level.split('.').any(tells)
    }

    /// Whether it could match a URL of `host`, which has its port unless that is the usual one.
    pub fn reaches(&self, host: &str) -> bool {
        !self.excludes && self.authority.matches(host)
    }
}

/// URL patterns, of which the first to match decides.
pub type Urls = OneOrMany<UrlPattern>;

impl Urls {
    /// Whether `url` is included or excluded. None if no pattern matches it.
    pub fn decide(&self, url: &str, exact_case: bool) -> Option<bool> {
        let matches = |pattern: &&UrlPattern| {
            if exact_case { &pattern.exact } else { &pattern.any_case }.matches(url)
        };
        self.iter().find(matches).map(|pattern| !pattern.excludes)
    }

    /// With no pattern that includes, whatever is not excluded is meant.
    pub fn includes_the_rest(&self) -> bool {
        self.iter().all(|pattern| pattern.excludes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> UrlPattern {
        text.to_owned().into()
    }

    #[test]
    fn the_first_pattern_to_match_the_whole_url_decides() {
        let written = ["!https://a.test/up", "https://a.test/*", "!*/late", "http://b.test/x?y=*"];
        let urls = OneOrMany(written.map(pattern).into());
        let cases = [
            ("https://a.test/up", Some(false)),
            ("https://a.test/up?deep=1", Some(true)),
            ("https://A.test/late", Some(true)),
            ("https://a.test:8443/x", None),
            ("http://b.test/x?y=1", Some(true)),
            ("http://b.test/xzy=1", None),
        ];
        for (url, expected) in cases {
            assert_eq!(urls.decide(url, false), expected, "{url}");
        }
        assert_eq!(urls.decide("https://A.test/x", true), None);
    }

    #[test]
    fn a_pattern_must_name_a_host_to_be_a_narrow_one() {
        let broad = "* http* https://* *://*/* https://*.*/* https://*/v1/* https://*.com/* \
                     https://*.co.uk/* https://api.*/* https://*e*/* http://*:3000/* */v1/*";
        for text in broad.split(' ') {
            assert!(pattern(text).is_for_any_host(), "{text}");
        }
        let narrow = "https://a.test/* https://*.x.test/* https://shop.test* http://localhost:*/* \
                      http://localhost* https://*.shop.*/* http://127.0.0.*/* !https://*/*";
        for text in narrow.split(' ') {
            assert!(!pattern(text).is_for_any_host(), "{text}");
        }
    }

    #[test]
    fn a_pattern_that_can_match_nothing_is_told_apart() {
        for text in ["a.test", "a.test/*", "https://a.test", "ftp://a.test/*", ""] {
            assert!(pattern(text).check().is_err(), "{text}");
        }
        for text in ["https://a.test/", "HTTP://a.test*", "http*://a.test/*", "!*/up"] {
            assert_eq!(pattern(text).check(), Ok(()), "{text}");
        }
    }
}
