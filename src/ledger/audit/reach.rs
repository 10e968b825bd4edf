//! Whether the app ever got through to an API. If it did not, the run tested nothing.

use crate::traffic::{Api, Arrival, Cause, Origin, Outcome};

#[derive(Debug, Clone, Default)]
pub struct Reach {
    /// The attempts in an API that we know, and the rest, such as for a list of models.
    models: Attempts,
    others: Attempts,
}

#[derive(Debug, Clone, Default)]
struct Attempts {
    got_through: bool,
    /// What stopped the latest, for as long as none has got through.
    stopped_by: Option<String>,
}

impl Reach {
    pub fn end(&mut self, arrival: &Arrival, outcome: &Outcome) {
        let attempts = if arrival.api == Api::Other { &mut self.others } else { &mut self.models };
        if attempts.got_through {
            return;
        }
        let cause = outcome.refusal.as_ref().map(|refusal| refusal.cause);
        attempts.stopped_by = match (outcome.origin, outcome.status, cause) {
            (Origin::Proxy, ..) => {
                Some(format!("got an answer: {}", outcome.error.as_deref().unwrap_or_default()))
            }
            // A fault or a mock is an answer that the user asked for.
            (Origin::Fault | Origin::Mock, ..) => None,
            (_, Some(status), Some(Cause::Unauthorized)) => {
                Some(format!("got past a {status}; check the key"))
            }
            (_, Some(status @ 300..), None) => Some(format!("got past a {status}")),
            (_, None, _) => return,
            _ => None,
        };
        attempts.got_through = attempts.stopped_by.is_none();
    }

    /// Why nothing was tested, if so. Other requests count only for an app that calls no model.
    pub fn obstacle(&self) -> Option<String> {
        let calls_models = self.models.got_through || self.models.stopped_by.is_some();
        let which = if self.others.got_through { "request to a model" } else { "request" };
        let attempts = if calls_models { &self.models } else { &self.others };
        Some(format!("no {which} {}", attempts.stopped_by.as_ref()?))
    }
}
