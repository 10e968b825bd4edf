//! What a path says. Only its end counts, since gateways put anything in front.

use http::Method;

use crate::traffic::Api;

/// A path without its query or a closing slash.
#[derive(Debug, Clone, Copy)]
pub(super) struct Route<'a> {
    pub path: &'a str,
    query: &'a str,
}

impl<'a> Route<'a> {
    pub fn new(path: &'a str) -> Self {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        Self { path: path.trim_end_matches('/'), query }
    }

    /// Google's custom method, as in `models/{model}:generateContent`, and what precedes it.
    fn split_verb(self) -> Option<(&'a str, &'a str)> {
        let letters = self.path.bytes().rev().take_while(u8::is_ascii_alphabetic).count();
        let (before, word) = self.path.split_at(self.path.len() - letters);
        let escaped = || before.strip_suffix("%3").zip(word.strip_prefix(['A', 'a']));
        let split = before.strip_suffix(':').zip(Some(word)).or_else(escaped);
        // Other servers have a colon in a model's name, as in `llama3:latest` and `ft:gpt-4.1:…`.
        split.filter(|(resource, verb)| {
            (verb.contains(char::is_uppercase) || *verb == "predict") && !resource.contains("/ft:")
        })
    }

    pub fn verb(self) -> Option<&'a str> {
        self.split_verb().map(|(_, verb)| verb)
    }

    /// The model of a Gemini or Vertex path.
    pub fn model(self) -> Option<&'a str> {
        let (resource, _) = self.split_verb()?;
        let named = resource.rsplit_once("/models/").or_else(|| resource.rsplit_once('/'));
        named.map(|(_, model)| model)
    }

    pub fn deployment(self) -> Option<&'a str> {
        let mut segments = self.path.split('/').skip_while(|&segment| segment != "deployments");
        let name = segments.nth(1).filter(|name| !name.is_empty());
        segments.next().and(name)
    }

    pub fn asks_for_sse(self) -> bool {
        self.query.split('&').any(|pair| matches!(pair, "alt=sse" | "$alt=sse" | "%24alt=sse"))
    }

    pub fn counts_tokens(self) -> bool {
        self.counts_message_tokens() || self.verb() == Some("countTokens")
    }

    /// Anthropic's token counter, on its own host or on Vertex.
    pub fn counts_message_tokens(self) -> bool {
        self.path.ends_with("/messages/count_tokens") || self.model() == Some("count-tokens")
    }
}

/// Whether `path` ends as Gemini's and Vertex's do, such as in `:generateContent`.
pub fn names_google_method(path: &str) -> bool {
    Route::new(path).verb().is_some()
}

/// The API that a request speaks. Whatever spends no tokens is [`Api::Other`].
pub fn detect(method: &Method, path: &str) -> Api {
    if method != Method::POST {
        return Api::Other;
    }
    let route = Route::new(path);
    let mut from_end = route.path.rsplit('/');
    match (from_end.next().unwrap_or_default(), from_end.next(), from_end.next()) {
        ("completions", Some("chat"), _) => Api::ChatCompletions,
        ("completions", ..) => Api::Completions,
        ("responses", ..) => Api::Responses,
        ("embeddings", ..) => Api::Embeddings,
        ("messages", _, Some("threads" | "conversations" | "sessions")) => Api::Other,
        ("messages", ..) => Api::Messages,
        _ => match route.verb().unwrap_or_default() {
            "generateContent" | "streamGenerateContent" | "embedContent" | "batchEmbedContents" => {
                Api::Gemini
            }
            "rawPredict" | "streamRawPredict"
                if route.path.contains("/anthropic/") && !route.counts_message_tokens() =>
            {
                Api::Messages
            }
            _ => Api::Other,
        },
    }
}
