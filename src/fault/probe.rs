//! Asks a request what a [`Selector`] wants to know. Nothing is worked out until it is asked.

use std::cell::OnceCell;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::traffic::{Api, Arrival, HeaderPatterns, Selector, Urls};

/// Looks up a request header by its lower-case name.
pub type HeaderLookup<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

/// What an [`Arrival`] leaves out of a live request.
#[derive(Clone, Copy)]
pub struct Sent<'a> {
    /// False for a bare path.
    pub names_host: bool,
    /// With its whole query.
    pub path: &'a str,
    /// With its `content-encoding` undone.
    pub body: &'a [u8],
}

pub struct Probe<'a> {
    pub header: HeaderLookup<'a>,
    /// None for a recorded request.
    sent: Option<Sent<'a>>,
    excluded: bool,
    url: OnceCell<String>,
    lower_case_body: OnceCell<String>,
}

impl<'a> Probe<'a> {
    pub fn new(header: HeaderLookup<'a>, sent: Option<Sent<'a>>) -> Self {
        let (url, lower_case_body) = Default::default();
        Self { header, sent, excluded: false, url, lower_case_body }
    }

    /// A URL that `watch` excludes matches no `url`, though its host may be watched anyway.
    pub fn exclude_unwatched(&mut self, watch: &Urls, request: &Arrival) {
        self.excluded = !watch.is_empty() && watch.decide(self.url(request), false) == Some(false);
    }

    fn url(&self, request: &Arrival) -> &str {
        self.url.get_or_init(|| {
            let host = &*request.target.host;
            let is_bare =
                self.sent.map_or(host == "localhost" && !request.plain_http, |s| !s.names_host);
            let host = request.target.provider.usual_host().filter(|_| is_bare).unwrap_or(host);
            let scheme = if request.plain_http { "http" } else { "https" };
            format!("{scheme}://{host}{}", self.sent.map_or(&*request.path, |sent| sent.path))
        })
    }

    /// A recording holds no headers or bodies, so a recorded request's are taken to match.
    pub fn matches(&self, selector: &Selector, request: &Arrival) -> bool {
        let is_method = |method: &String| method.eq_ignore_ascii_case(&request.method);
        selector.covers(&request.target)
            && (selector.method.is_empty() || selector.method.iter().any(is_method))
            && (selector.path.is_empty() || selector.path.matches(request.route()))
            && (selector.url.is_empty() || self.has_url(selector, request))
            && self
                .sent
                .is_none_or(|sent| self.has_headers(selector) && self.has_text(selector, sent.body))
    }

    /// The same, but a recorded request too must show its headers. By them `whatif` makes a fault
    /// strike the attempts that it struck.
    pub fn matches_strictly(&self, selector: &Selector, request: &Arrival) -> bool {
        self.matches(selector, request) && (self.sent.is_some() || self.has_headers(selector))
    }

    fn has_url(&self, selector: &Selector, request: &Arrival) -> bool {
        !self.excluded
            && (selector.url.decide(self.url(request), selector.exact_case))
                .unwrap_or_else(|| selector.url.includes_the_rest())
    }

    fn has_headers(&self, selector: &Selector) -> bool {
        let has_all = |HeaderPatterns(all): &HeaderPatterns| {
            all.iter().all(|(name, wanted)| (self.header)(name).is_some_and(|v| wanted.matches(v)))
        };
        selector.header.is_empty() || selector.header.iter().any(has_all)
    }

    fn has_text(&self, selector: &Selector, body: &[u8]) -> bool {
        selector.body_has.as_ref().is_none_or(|text| {
            let lower_case = || String::from_utf8_lossy(body).to_lowercase();
            !body.is_empty()
                && self.lower_case_body.get_or_init(lower_case).contains(&text.to_lowercase())
        })
    }

    /// Whether the request asks a model for text: by its API or, on any other path, by its body.
    pub fn prompts_a_model(&self, request: &Arrival) -> bool {
        #[derive(Deserialize)]
        struct Body<'a> {
            prompt: Option<IgnoredAny>,
            messages: Option<IgnoredAny>,
            #[serde(borrow)]
            input: Option<&'a RawValue>,
        }
        let lists_items = |input: &RawValue| {
            input.get().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'))
        };
        match request.api {
            Api::Embeddings => false,
            Api::Other => (self.sent.filter(|_| request.method == "POST"))
                .filter(|sent| sent.body.trim_ascii_start().starts_with(b"{"))
                .and_then(|sent| serde_json::from_slice::<Body>(sent.body).ok())
                .is_some_and(|body| {
                    body.prompt.or(body.messages).is_some() || body.input.is_some_and(lists_items)
                }),
            _ => true,
        }
    }
}
