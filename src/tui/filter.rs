//! Which attempts and calls are listed: `status:429 model:gpt !origin:fault timeout`.

use super::ui::View;
use crate::ledger::Row;
use crate::ledger::audit::{Call, CallState, Rule};
use crate::traffic::text::{canonical, named_enum};
use crate::traffic::{AttemptId, Cause, Ending, FaultKind};

named_enum!(
    "field",
    pub enum Field {
        Status,
        Cause,
        Model,
        Origin,
        Client,
    }
);

#[derive(Debug)]
struct Term {
    /// None looks in every field but the status, and in the URL and the notes too.
    field: Option<Field>,
    /// Any one of them will do.
    values: Vec<String>,
    negated: bool,
}

#[derive(Debug, Default)]
pub struct Filter {
    text: String,
    terms: Vec<Term>,
    /// Set by opening a call or a finding.
    pub only: Option<Subset>,
}

#[derive(Debug)]
pub struct Subset {
    pub title: String,
    pub attempts: Vec<AttemptId>,
    /// Where going back leads.
    pub from: View,
}

impl Filter {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn set(&mut self, text: &str) {
        text.trim().clone_into(&mut self.text);
        // `status: 429` is one term.
        let joined = text.replace(": ", ":");
        let terms = joined.split_whitespace().map(Term::of);
        self.terms = terms.filter(|term| !term.values.is_empty()).collect();
    }

    pub fn passes_row(&self, row: &Row) -> bool {
        self.terms.iter().all(|term| term.finds_row(row) != term.negated)
    }

    /// `row` gives the attempts that are still kept, which know more than the call does.
    pub fn passes_call<'a>(&self, call: &Call, row: impl Fn(AttemptId) -> Option<&'a Row>) -> bool {
        self.terms.iter().all(|term| {
            let in_tries = call.attempts.iter().any(|one| {
                term.finds_status(one.status)
                    || term.finds(Some(Field::Cause), one.cause.map(Cause::name))
                    || term.finds(None, one.rule.map(Rule::name))
                    || row(one.id).is_some_and(|row| term.finds_row(row))
            });
            let found = in_tries
                || term.finds(Some(Field::Model), Some(&call.scope))
                || term.finds(None, Some(state_name(call.state)));
            found != term.negated
        })
    }
}

fn state_name(state: CallState) -> &'static str {
    match state {
        CallState::InFlight => "in-flight",
        CallState::Waiting { .. } => "waiting",
        CallState::Succeeded => "succeeded",
        CallState::Stopped => "stopped",
        CallState::Lost => "lost",
        CallState::Unfinished => "unfinished",
    }
}

impl Term {
    fn of(word: &str) -> Self {
        let (negated, word) = word.strip_prefix('!').map_or((false, word), |rest| (true, rest));
        let named =
            word.split_once([':', '=']).and_then(|(name, value)| Some((name.parse().ok()?, value)));
        let is_status = word.len() == 3
            && word.starts_with(['1', '2', '3', '4', '5'])
            && word.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'x' | b'X'));
        let (field, values) = match named {
            Some((field, values)) => (Some(field), values),
            None => (is_status.then_some(Field::Status), word),
        };
        let values = values.split(',').filter(|value| !value.is_empty()).map(canonical).collect();
        Self { field, values, negated }
    }

    /// Whether `text`, which is the content of `field`, holds one of the values.
    fn finds(&self, field: Option<Field>, text: Option<&str>) -> bool {
        (self.field.is_none() || self.field == field)
            && text.is_some_and(|text| self.values.iter().any(|value| contains(text, value)))
    }

    fn finds_status(&self, status: Option<u16>) -> bool {
        let mut digits = itoa::Buffer::new();
        let status = status.map_or("none", |status| digits.format(status));
        let begins = |value: &String| status.starts_with(value.trim_end_matches('x'));
        self.field == Some(Field::Status) && self.values.iter().any(begins)
    }

    fn finds_row(&self, row: &Row) -> bool {
        let (arrival, outcome) = (&row.attempt.arrival, row.attempt.outcome.as_deref());
        let refusal = outcome.and_then(|outcome| outcome.refusal.as_ref());
        let ending = outcome.map(|outcome| outcome.ending).filter(|it| *it != Ending::Complete);
        let texts = [
            (Some(Field::Model), Some(&*arrival.scope)),
            (Some(Field::Model), arrival.target.model.as_deref()),
            (Some(Field::Client), arrival.sdk.as_deref()),
            (Some(Field::Origin), outcome.map(|outcome| outcome.origin.name())),
            (Some(Field::Cause), refusal.map(|refusal| refusal.cause.name())),
            (Some(Field::Cause), refusal.map(|refusal| refusal.advice.name())),
            (Some(Field::Cause), arrival.fault.map(FaultKind::name)),
            (Some(Field::Cause), ending.map(Ending::name)),
            (None, Some(&*arrival.target.host)),
            (None, Some(&*arrival.path)),
            (None, outcome.and_then(|outcome| outcome.error.as_deref())),
            (None, outcome.and_then(|outcome| outcome.request_id.as_deref())),
            (None, row.link.as_ref().and_then(|link| link.note.as_deref())),
        ];
        outcome.is_some_and(|outcome| self.finds_status(outcome.status))
            || texts.into_iter().any(|(field, text)| self.finds(field, text))
    }
}

/// Whether `text` holds `word`, which is [`canonical`] and not empty.
fn contains(text: &str, word: &str) -> bool {
    if !word.is_ascii() {
        return canonical(text).contains(word);
    }
    let fold = |byte: &u8| if *byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    text.as_bytes().windows(word.len()).any(|part| part.iter().map(fold).eq(word.bytes()))
}

/// Whether each word of `query` is in `text`, in any case.
pub fn contains_all(text: &str, query: &str) -> bool {
    query.split_whitespace().all(|word| contains(text, &canonical(word)))
}
