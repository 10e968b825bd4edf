//! Whether the app ever got through to an API. If it did not, the run tested nothing.

use super::Report;
use crate::traffic::{Api, Arrival, Cause, Origin, Outcome};

#[derive(Debug, Clone, Default)]
pub struct Reach {
    /// Of the attempts in an API that we know, and of the rest, such as for a list of models.
    models: Furthest,
    others: Furthest,
}

/// How far the latest attempt got, until one gets through.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
enum Furthest {
    #[default]
    Nowhere,
    /// With our own error.
    NoAnswer(String),
    /// With the status.
    BadKey(u16),
    Error(u16),
    Through,
}

impl Reach {
    pub fn end(&mut self, arrival: &Arrival, outcome: &Outcome) {
        let furthest = if arrival.api == Api::Other { &mut self.others } else { &mut self.models };
        let cause = outcome.refusal.as_ref().map(|refusal| refusal.cause);
        *furthest = match (outcome.origin, outcome.status, cause) {
            _ if *furthest == Furthest::Through => return,
            (Origin::Proxy, ..) => Furthest::NoAnswer(outcome.error.clone().unwrap_or_default()),
            // Whatever these say, it is the answer that the user asked for.
            (Origin::Fault | Origin::Mock, ..) => Furthest::Through,
            (_, None, _) => return,
            (_, Some(status), Some(Cause::Unauthorized)) => Furthest::BadKey(status),
            (_, Some(status @ 300..), None) => Furthest::Error(status),
            _ => Furthest::Through,
        };
    }

    /// Other requests count only for an app that calls no model.
    pub fn fill(&self, report: &mut Report) {
        let furthest = if self.models == Furthest::Nowhere { &self.others } else { &self.models };
        let which = if self.others == Furthest::Through { " to a model" } else { "" };
        let reason = match furthest {
            Furthest::Nowhere | Furthest::Through => return,
            Furthest::NoAnswer(error) => format!("got an answer: {error}"),
            Furthest::BadKey(status) => format!("got past a {status}; check the key"),
            Furthest::Error(status) => {
                let fix = "check the base URL, the path in `--upstream` and the model's name";
                let problem = format!("No call{which} succeeded, though none was refused: {fix}.");
                report.problems.push(problem);
                format!("got past a {status}")
            }
        };
        report.inconclusive = Some(format!("no request{which} {reason}"));
    }
}
