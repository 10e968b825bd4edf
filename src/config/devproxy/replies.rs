//! The data files: errors, mocks and custom responses.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Translation, after};
use crate::config::ConfigError;
use crate::config::document::Node;
use crate::config::imported::is_plain;
use crate::traffic::{Canned, Case, Count, Micros, OneOrMany, Replies, Span};

const DYNAMIC: &str = "@dynamic";
/// Dev Proxy fills these in from the request, so one names no file.
const PLACEHOLDER: &str = "@request.body";
/// Copied from a capture, these describe that response and not ours.
const RECOMPUTED: [&str; 5] =
    ["content-length", "transfer-encoding", "connection", "keep-alive", "date"];
pub(super) const LONGEST_WAIT_SECONDS: u64 = 365 * 86_400;

/// Dev Proxy sends only the headers that a file lists, so no `content-type` is to be implied.
pub(super) fn as_written(mut reply: Canned) -> Canned {
    if reply.implies_json() {
        reply.headers.0.insert("content-type".into(), OneOrMany::default());
    }
    reply
}

/// The list under `key`, which a data file must have.
fn list<'a>(root: &Node<'a>, key: &str) -> Result<Vec<Node<'a>>, ConfigError> {
    if !root.get(key).is_absent() {
        return root.get(key).items().into_iter().map(Node::object).collect();
    }
    Err(root.error(if root.get("responses").is_absent() {
        format!("it has no `{key}` list; is it the right file?")
    } else {
        format!("`responses` is the form of early Dev Proxy versions, which it no longer reads; list them under `{key}`, each with a `request`")
    }))
}

impl Translation<'_> {
    /// `folder` is where an `@file` body is; None where `@` means nothing.
    fn response(
        &mut self,
        response: &Node,
        usual_status: u16,
        folder: Option<&Path>,
    ) -> Result<Canned, ConfigError> {
        let response = response.clone().object()?;
        let status = response.get("statusCode").whole(200, 999)?;
        let status = Some(status.map_or(usual_status, |status| status as u16));
        let mut reply = Canned { status, ..Canned::default() };
        for header in response.get("headers").items() {
            let header = header.object()?;
            let name = header.get("name").required()?.to_lowercase();
            let value = header.get("value").word()?.unwrap_or_default();
            if !RECOMPUTED.contains(&&*name) {
                reply.headers.0.entry(name).or_default().0.push(value);
            }
        }
        reply.check().map_err(|problem| response.error(problem))?;

        let body = response.get("body");
        let text = body.value.as_str().filter(|text| !text.starts_with(PLACEHOLDER));
        let bytes = match text.and_then(|text| text.strip_prefix('@')).zip(folder) {
            Some((file, folder)) => self.body_file(&body, file, folder)?,
            None if body.is_absent() => Vec::new(),
            None => format!("{:#}", body.value).into_bytes(),
        };
        match str::from_utf8(&bytes).ok().filter(|text| is_plain(text)) {
            Some(text) => reply.body = text.into(),
            None => reply.body_base64 = BASE64_STANDARD.encode(bytes),
        }
        Ok(reply)
    }

    /// Completes a reply in which no `@dynamic` should be left.
    fn completed(&mut self, reply: Canned, place: &Node) -> Canned {
        for (name, values) in &reply.headers.0 {
            if values.iter().any(|value| after(DYNAMIC, value).is_some()) {
                self.note(place, format!("`{name}: {DYNAMIC}` is sent as it is written; it becomes a wait only in the retry header of an error or a limit"));
            }
        }
        as_written(reply)
    }

    /// The cases of an errors file. `@dynamic` stands for `usual_wait` seconds.
    pub(super) fn errors(
        &mut self,
        root: &Node,
        folder: &Path,
        usual_wait: u64,
    ) -> Result<Vec<Case>, ConfigError> {
        if !root.get("rate").is_absent() {
            self.note(
                &root.get("rate"),
                "ignored: Dev Proxy ignores it here too; move it into the plugin's section",
            );
        }
        let mut cases = Vec::new();
        for error in list(root, "errors")? {
            let mut replies = Vec::new();
            for response in error.get("responses").items() {
                let mut reply = self.response(&response, 400, Some(folder))?;
                let values = reply.headers.0.get("retry-after").into_iter().flat_map(|v| v.iter());
                if let Some(rest) = values.filter_map(|value| after(DYNAMIC, value)).next_back() {
                    let stated = rest.trim().strip_prefix('=').and_then(|n| n.trim().parse().ok());
                    let stated = stated.filter(|seconds| *seconds <= LONGEST_WAIT_SECONDS);
                    if stated.is_none() && !rest.is_empty() {
                        self.note(&response, format!("`{DYNAMIC}{rest}` gives no whole number of seconds, so the wait is {usual_wait}s"));
                    }
                    reply.retry_after = Some(Span(Micros::secs(stated.unwrap_or(usual_wait))));
                    reply.headers.0.remove("retry-after");
                }
                replies.push(self.completed(reply, &response));
            }
            if replies.is_empty() {
                self.note(
                    &error,
                    "it has no `responses`, so the requests that it matches never fail",
                );
            }
            let replies = Replies::from(replies);
            let case = |selector| Case { selector, nth: None, replies: replies.clone() };
            cases.extend(self.request(&error.get("request"), None)?.into_iter().map(case));
        }
        Ok(cases)
    }

    pub(super) fn mocks(&mut self, root: &Node, folder: &Path) -> Result<Vec<Case>, ConfigError> {
        let mut cases = Vec::new();
        for mock in list(root, "mocks")? {
            let (request, response) = (mock.get("request"), mock.get("response"));
            let mut reply = self.response(&response, 200, Some(folder))?;
            if response.get("body").is_absent() {
                reply.headers.0.remove("content-type");
            } else {
                let usual = OneOrMany::one("application/json");
                reply.headers.0.entry("content-type".into()).or_insert(usual);
            }
            if reply.body.contains(PLACEHOLDER) {
                self.note(
                    &response.get("body"),
                    "its `@request` placeholders are sent as they are written",
                );
            }
            let replies = Replies::from(self.completed(reply, &response));
            let nth = request.get("nth").whole(1, Count::MAX.0)?.map(Count);
            let case = |selector| Case { selector, nth, replies: replies.clone() };
            cases.extend(self.request(&request, Some("GET"))?.into_iter().map(case));
        }
        Ok(cases)
    }

    /// A limit's own refusal, in which `retry_header` may hold `@dynamic`.
    pub(super) fn custom_response(
        &mut self,
        root: &Node,
        retry_header: &str,
    ) -> Result<Canned, ConfigError> {
        if ["statusCode", "headers", "body"].iter().all(|key| root.get(key).is_absent()) {
            return Err(
                root.error("it has no `statusCode`, `headers` or `body`; is it the right file?")
            );
        }
        let mut reply = self.response(root, 200, None)?;
        if root.get("statusCode").is_absent() {
            self.note(root, "it has no `statusCode`, so the limit refuses with 200; add 429");
        }
        // With no `headers` at all, a window limit would add its `retry-after`.
        if reply.headers.0.is_empty() {
            reply.headers.0.insert(retry_header.into(), OneOrMany::default());
        }
        let values = reply.headers.0.get_mut(retry_header).into_iter().flat_map(|v| &mut v.0);
        for value in values.filter(|value| after(DYNAMIC, value).is_some()) {
            *value = Canned::WAIT.into();
        }
        Ok(self.completed(reply, root))
    }
}
