//! Deciding what the model says, in terms that every API shares.

use memchr::memmem;
use serde_json::{Value, json};

use super::{Invalid, ParsedRequest, either_case, prose, schema};
use crate::api::{BYTES_PER_TOKEN, tokens_in};
use crate::traffic::text::clip;
use crate::traffic::{Api, Count, Finish};

/// OpenAI's own limit on `n`.
const MOST_CHOICES: u64 = 128;
/// In one reply, over all its choices.
const MOST_TOKENS: u64 = 200_000;
/// Keys that only the result of a tool call has, in each API.
const RESULT_KEYS: [&str; 7] = [
    "\"tool_call_id\"",
    "\"tool_use_id\"",
    "\"function_call_output\"",
    "\"functionResponse\"",
    "\"function_response\"",
    "\"role\":\"function\"",
    "\"role\": \"function\"",
];
/// How the types of the named tools that Anthropic runs itself begin.
const SERVER_TOOLS: [&str; 4] = ["web_search", "web_fetch", "code_execution", "tool_search"];
/// Agent frameworks that force a call on every turn end their loop with a tool named like this.
const CLOSING_WORDS: [&str; 6] = ["final", "finish", "answer", "done", "complet", "respon"];

#[derive(Debug)]
pub struct Tool {
    name: String,
    schema: Value,
}

impl Tool {
    /// The functions in a list of definitions. Tools that the provider runs have no place here.
    pub fn list(definitions: &Value, schema_keys: &[&str]) -> Vec<Self> {
        let tool = |definition: &Value| {
            let kind = definition["type"].as_str().unwrap_or_default();
            if SERVER_TOOLS.iter().any(|server_tool| kind.starts_with(server_tool)) {
                return None;
            }
            let function = definition.get("function").unwrap_or(definition);
            let schema =
                schema_keys.iter().map(|key| either_case(function, key)).find(|it| it.is_object());
            let schema = schema.cloned().unwrap_or_else(|| json!({"type": "object"}));
            Some(Self { name: function["name"].as_str()?.to_owned(), schema })
        };
        definitions.as_array().into_iter().flatten().filter_map(tool).collect()
    }
}

#[derive(Debug, Default)]
pub enum ToolChoice {
    #[default]
    Auto,
    Never,
    Any,
    Among(Vec<String>),
}

impl ToolChoice {
    pub fn among<'v>(names: impl IntoIterator<Item = &'v Value>) -> Self {
        Self::Among(names.into_iter().filter_map(Value::as_str).map(str::to_owned).collect())
    }

    /// Chat nests what Responses writes flat.
    pub fn from_openai(choice: &Value) -> Self {
        fn name(tool: &Value) -> &Value {
            &tool.get("function").unwrap_or(tool)["name"]
        }
        let allowed = choice.get("allowed_tools").unwrap_or(choice);
        match (choice.as_str(), allowed["tools"].as_array()) {
            (Some("required" | "any"), _) => Self::Any,
            (Some("none"), _) => Self::Never,
            (_, Some(tools)) if allowed["mode"] == "required" => {
                Self::among(tools.iter().map(name))
            }
            _ if name(choice).is_string() && choice["type"] != "custom" => {
                Self::among([name(choice)])
            }
            _ => Self::Auto,
        }
    }
}

/// The kind of reply that a request asks for.
#[derive(Debug, Default)]
pub struct Wanted {
    pub tools: Vec<Tool>,
    pub choice: ToolChoice,
    /// Text must be JSON of this schema.
    pub schema: Option<Value>,
}

impl Wanted {
    /// The schema behind JSON mode.
    pub fn any_object() -> Value {
        json!({"type": "object", "properties": {"answer": {"type": "string"}}})
    }

    pub fn openai_schema(format: &Value, schema: &Value) -> Option<Value> {
        let wants_json = matches!(format["type"].as_str(), Some("json_object" | "json_schema"));
        wants_json.then(|| if schema.is_object() { schema.clone() } else { Self::any_object() })
    }

    /// Left to itself the model calls nothing: the app would run the tool on made-up arguments.
    fn tool(&self, body: &[u8]) -> Result<Option<&Tool>, Invalid> {
        let has_result =
            |text| RESULT_KEYS.iter().any(|key| memmem::find(text, key.as_bytes()).is_some());
        let asked = if self.tools.is_empty() { None } else { marker(body, "[[tool:") };
        let asked = asked.filter(|(_, after)| !has_result(after));
        let names = match (&self.choice, asked) {
            (ToolChoice::Among(names), _) => names.iter().map(String::as_str).collect(),
            (ToolChoice::Auto | ToolChoice::Any, Some((name, _))) => vec![name],
            (ToolChoice::Any, _) => Vec::new(),
            (ToolChoice::Auto | ToolChoice::Never, _) => return Ok(None),
        };
        let mut tools =
            self.tools.iter().filter(|tool| names.is_empty() || names.contains(&&*tool.name));
        let closes =
            |tool: &&Tool| CLOSING_WORDS.iter().any(|word| tool.name.to_lowercase().contains(word));
        let closing = tools.clone().find(closes);
        match closing.or_else(|| if has_result(body) { tools.next_back() } else { tools.next() }) {
            None if !names.is_empty() => Err(Invalid::new(format!(
                "Tool '{}' is not among the request's tools.",
                clip(names[0], 200)
            ))),
            tool => Ok(tool),
        }
    }
}

/// The value of the last `[[name:value]]` with this `opening`, and the bytes after it.
fn marker<'b>(body: &'b [u8], opening: &str) -> Option<(&'b str, &'b [u8])> {
    let rest = &body[memmem::find_iter(body, opening).last()? + opening.len()..];
    let end = memmem::find(&rest[..rest.len().min(200)], b"]]")?;
    Some((str::from_utf8(&rest[..end]).ok()?.trim(), &rest[end..]))
}

#[derive(Debug)]
pub struct Answer {
    /// Prose, JSON, or the arguments for `tool`.
    pub text: String,
    pub tool: Option<String>,
    /// The output cap cut it short.
    pub cut: bool,
}

impl Answer {
    pub fn tokens(&self) -> u64 {
        tokens_in(self.text.len())
    }

    pub fn finish(&self) -> Finish {
        match (self.cut, &self.tool) {
            (true, _) => Finish::Length,
            (false, Some(_)) => Finish::ToolCall,
            (false, None) => Finish::Stop,
        }
    }

    /// None if they were cut short.
    pub fn arguments(&self) -> Option<Value> {
        serde_json::from_str(&self.text).ok()
    }
}

impl ParsedRequest<'_> {
    pub fn answer(&mut self, wanted: &Wanted) -> Result<Answer, Invalid> {
        self.several_answers(wanted, 1).map(|mut answers| answers.remove(0))
    }

    /// One for each choice that the request asks for.
    pub fn answers(&mut self, wanted: &Wanted) -> Result<Vec<Answer>, Invalid> {
        self.several_answers(wanted, self.simulation.facts.choices.unwrap_or(1))
    }

    pub fn several_answers(&mut self, wanted: &Wanted, count: u64) -> Result<Vec<Answer>, Invalid> {
        if !(1..=MOST_CHOICES).contains(&count) {
            return Err(Invalid::new(format!(
                "The number of choices must be from 1 to {MOST_CHOICES}."
            )));
        }
        let cap = self.simulation.facts.output_cap.unwrap_or(u64::MAX);
        // Anthropic takes 0 as a request to fill its prompt cache and say nothing.
        if cap == 0 && self.simulation.api != Api::Messages {
            return Err(Invalid::new("The limit on output tokens must be at least 1.".to_owned()));
        }
        let room = cap.min(MOST_TOKENS / count) as usize * BYTES_PER_TOKEN;
        let length = self.marked_length()?.map(|tokens| tokens as usize * BYTES_PER_TOKEN);
        let tool = wanted.tool(self.body)?;
        let answer = |_| {
            let mut text = match (tool.map(|tool| &tool.schema).or(wanted.schema.as_ref()), length)
            {
                (Some(schema), _) => schema::example(schema, &mut self.random).to_string(),
                (None, Some(length)) => prose::of_length(&mut self.random, length.min(room + 2)),
                (None, None) => prose::reply(&mut self.random),
            };
            let cut = text.len() > room;
            text.truncate(clip(&text, room).len());
            Answer { text, tool: tool.map(|tool| tool.name.clone()), cut }
        };
        Ok((0..count).map(answer).collect())
    }

    fn marked_length(&self) -> Result<Option<u64>, Invalid> {
        let Some((value, _)) = marker(self.body, "[[tokens:") else { return Ok(None) };
        // A prompt that only talks about the marker, as in `[[tokens:N]]`, is left alone.
        match value.parse::<Count>().map(|count| count.0) {
            Ok(tokens) if !(1..=MOST_TOKENS).contains(&tokens) => {
                Err(Invalid::new(format!("[[tokens:N]] takes a number from 1 to {MOST_TOKENS}.")))
            }
            tokens => Ok(tokens.ok()),
        }
    }
}
