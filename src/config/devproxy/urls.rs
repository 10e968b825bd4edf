//! Which requests a config, a plugin, an error or a mock is for.

use super::Translation;
use crate::config::ConfigError;
use crate::config::document::Node;
use crate::traffic::{HeaderPatterns, OneOrMany, Patterns, Selector, UrlPattern};

pub(super) const MOST_URLS: usize = 1_000;

impl Translation<'_> {
    /// A list of URLs to watch, less those that can never decide anything.
    pub(super) fn urls(&mut self, list: &Node) -> Result<Vec<UrlPattern>, ConfigError> {
        let (items, mut urls) = (list.items(), Vec::<UrlPattern>::new());
        if items.len() > MOST_URLS {
            return Err(list.error(format!("it holds over {MOST_URLS} URLs; use `*` to join some")));
        }
        for item in items {
            let Some(url) = item.word()?.map(UrlPattern::from) else { continue };
            let shadow = urls
                .iter()
                .find(|earlier| url.excludes && !earlier.excludes && earlier.covers(&url));
            if let Err(problem) = url.check() {
                self.note(&item, problem);
            } else if let Some(earlier) = shadow {
                self.note(&item, format!("`{url}` excludes nothing, as the first pattern to match decides; move it before `{earlier}`"));
            } else {
                urls.push(url);
            }
        }
        Ok(urls)
    }

    /// The `request` of an error or a mock, as the selectors of which one must match.
    pub(super) fn request(
        &mut self,
        request: &Node,
        usual_method: Option<&str>,
    ) -> Result<Vec<Selector>, ConfigError> {
        let place = request.clone().object()?.get("url");
        let url = UrlPattern::from(place.required()?);
        let negated = url
            .excludes
            .then(|| "`!` excludes in `urlsToWatch` only, so this matches no URL".into());
        if let Some(problem) = url.check().err().or(negated) {
            self.note(&place, problem);
            return Ok(Vec::new());
        }
        let method = request.get("method").word()?.or(usual_method.map(String::from));
        let stated = Selector {
            url: OneOrMany::one(url),
            exact_case: true,
            method: OneOrMany(method.iter().map(|method| method.to_uppercase()).collect()),
            body_has: request.get("bodyFragment").text()?,
            ..Selector::default()
        };
        // Dev Proxy looks for no `bodyFragment` in a GET.
        let get = Selector { method: OneOrMany::one("GET"), body_has: None, ..stated.clone() };
        Ok(if stated.method == get.method {
            vec![get]
        } else if stated.method.is_empty() && stated.body_has.is_some() {
            vec![get, stated]
        } else {
            vec![stated]
        })
    }
}

/// One header that contains its text is enough.
pub(super) fn header_filter(list: &Node) -> Result<OneOrMany<HeaderPatterns>, ConfigError> {
    let mut filter = Vec::new();
    for item in list.items() {
        let item = item.object()?;
        let (name, text) = (item.get("name").required()?, item.get("value").text()?);
        filter.push(HeaderPatterns::one(&name, Patterns::containing(&text.unwrap_or_default())));
    }
    Ok(filter.into())
}
