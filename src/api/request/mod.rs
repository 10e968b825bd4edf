//! What the limiters need to know about a request.

mod cache;
mod prompt;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use memchr::memmem;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use cache::CachePoint;
pub(super) use prompt::Part;
use prompt::Prompt;

use super::decode::{Coding, Decoder};
use super::json::{Reader, Text, without_bom};
use super::route::Route;
use super::wire::Wire;
use crate::traffic::text::clip;
use crate::traffic::{Api, Fingerprint};

const LONGEST_NAME: usize = 200;
const LARGEST_DECODED: usize = 128 << 20;

#[derive(Debug, Clone, Default)]
pub struct RequestFacts {
    /// From the body, or from a Gemini or Vertex path.
    pub model: Option<String>,
    /// From a `/deployments/{name}/` path.
    pub deployment: Option<String>,
    pub input_estimate: u64,
    pub output_cap: Option<u64>,
    /// The largest of `n`, `best_of` and `candidateCount`, if above 1.
    pub choices: Option<u64>,
    pub stream: bool,
    /// Equal for a retry, even one that picked a new multipart boundary.
    pub body_hash: u64,
    /// Of the opening of a Messages prompt that is long enough to cache.
    pub prefix: Option<Fingerprint>,
    /// Ascending; empty unless the request uses `cache_control`.
    pub cache_points: Vec<CachePoint>,
    /// The body with its `content-encoding` undone, if it had one.
    pub decoded_body: Option<Vec<u8>>,
}

/// What a top-level member of a request is for.
#[derive(Debug, Clone, Copy)]
pub(super) enum Field {
    Prompt(Part),
    OutputCap,
    Choices,
    /// An object that holds more fields, or a list of such.
    Group,
    Unmetered,
}

/// Never fails: a body that cannot be read leaves only its hash and what the path says.
pub fn read_request(
    api: Api,
    path: &str,
    headers: &HeaderMap,
    body: &[u8],
    salt: u64,
) -> RequestFacts {
    let decoded_body = Coding::of(headers).and_then(|coding| {
        let mut decoder = Decoder::new(Some(coding), Vec::new(), LARGEST_DECODED);
        decoder.push(body).ok().map(|()| std::mem::take(decoder.sink_mut()))
    });
    let body = decoded_body.as_deref().unwrap_or(body);
    let mut facts = match boundary(headers) {
        Some(boundary) => read_form(body, boundary, salt),
        None => RequestFacts {
            body_hash: xxh3_64_with_seed(body, salt),
            ..read_json(api, without_bom(body), salt).unwrap_or_default()
        },
    };
    let route = Route::new(path);
    facts.model = route.model().and_then(name).or(facts.model);
    // Providers limit token counting apart, so it must not spend a model's requests.
    facts.model.take_if(|_| api == Api::Other && route.counts_tokens());
    facts.deployment = route.deployment().and_then(name);
    if api == Api::Gemini {
        facts.stream = route.verb() == Some("streamGenerateContent");
    }
    RequestFacts { decoded_body, ..facts }
}

fn name(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| clip(text, LONGEST_NAME).to_owned())
}

fn boundary(headers: &HeaderMap) -> Option<&str> {
    let (kind, parameters) = headers.get(CONTENT_TYPE)?.to_str().ok()?.split_once(';')?;
    let (_, value) = (parameters.split(';').filter_map(|parameter| parameter.split_once('=')))
        .find(|(key, _)| key.trim().eq_ignore_ascii_case("boundary"))?;
    let multipart = kind.get(..10)?.eq_ignore_ascii_case("multipart/");
    Some(value.trim().trim_matches('"')).filter(|value| multipart && !value.is_empty())
}

/// Audio and image uploads are forms, which name their model in a field.
fn read_form(body: &[u8], boundary: &str, salt: u64) -> RequestFacts {
    let delimiter = format!("--{boundary}");
    let mut facts = RequestFacts { body_hash: salt, ..RequestFacts::default() };
    let mut start = 0;
    for end in memmem::find_iter(body, &delimiter).chain([body.len()]) {
        let part = &body[start..end];
        facts.body_hash = xxh3_64_with_seed(part, facts.body_hash);
        if part.len() < 4 * LONGEST_NAME
            && let Some((head, value)) = String::from_utf8_lossy(part).split_once("\r\n\r\n")
            && head.contains(" name=\"model\"")
        {
            facts.model = name(value.trim());
        }
        start = end + delimiter.len();
    }
    facts
}

/// The token estimate of a body in the form of `api`, for the token-counting routes.
pub(super) fn estimate(api: Api, body: &[u8]) -> u64 {
    read_json(api, body, 0).map_or(0, |facts| facts.input_estimate)
}

fn read_json(api: Api, body: &[u8], salt: u64) -> Option<RequestFacts> {
    let mut read = RequestReader {
        wire: Wire::of(api),
        facts: RequestFacts::default(),
        prompt: Prompt::default(),
        sections: cache::Sections::default(),
    };
    let mut reader = Reader::new(body);
    read.fields(&mut reader, 0);
    if reader.is_broken() {
        return None;
    }
    let RequestReader { mut facts, prompt, sections, .. } = read;
    facts.input_estimate = prompt.tokens();
    if api == Api::Messages {
        facts.prefix = sections.prefix(facts.input_estimate, salt);
        if prompt.cache_marked || sections.automatic.is_some() {
            // Each model has a cache of its own.
            let model = facts.model.as_deref().unwrap_or_default();
            facts.cache_points = sections.cache_points(xxh3_64_with_seed(model.as_bytes(), salt));
        }
    }
    Some(facts)
}

struct RequestReader<'a> {
    wire: &'static Wire,
    facts: RequestFacts,
    prompt: Prompt,
    sections: cache::Sections<'a>,
}

impl<'a> RequestReader<'a> {
    fn fields(&mut self, reader: &mut Reader<'a>, depth: u8) {
        reader.object(|reader, key| match (key, (self.wire.field)(key)) {
            (b"model", _) if depth == 0 => {
                self.facts.model = reader.text().and_then(Text::decode).as_deref().and_then(name);
            }
            (b"stream", _) => self.facts.stream = reader.peek() == b't',
            (b"cache_control", _) => self.sections.automatic = cache::lifetime(reader),
            (_, Field::Prompt(part)) => {
                let raw = reader.raw(|reader| self.prompt.read(part, reader));
                self.sections.set(part, raw);
            }
            (_, Field::OutputCap) => {
                self.facts.output_cap = self.facts.output_cap.max(reader.count());
            }
            (_, Field::Choices) => {
                self.facts.choices = self.facts.choices.max(reader.count().filter(|&n| n > 1));
            }
            (_, Field::Group) if depth < 2 && reader.peek() == b'[' => {
                reader.array(|reader| self.fields(reader, depth + 1));
            }
            (_, Field::Group) if depth < 2 => self.fields(reader, depth + 1),
            (_, Field::Group | Field::Unmetered) => {}
        });
    }
}
