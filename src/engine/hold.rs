//! The waits that our refusals asked for, by host, for a `[[hold]]` to enforce.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Decision;
use super::answer::{Answer, RETRY_AFTER};
use crate::provider::hosts::host_name;
use crate::traffic::{Advice, Arrival, Cause, Micros, Origin};

const MOST_HOSTS: usize = 4_096;
/// Some runtimes' timers fire a little early, and a client that set one rightly has obeyed.
const TIMER_SLACK: Micros = Micros::millis(10);

struct Wait {
    /// When the refusal went out. No client can know of it sooner.
    from: Micros,
    until: Micros,
    length: Micros,
    origin: Origin,
    cause: Option<Cause>,
    header: String,
}

#[derive(Default)]
pub(super) struct Held(FxHashMap<String, Wait>);

impl Held {
    /// Notes the wait that `decision` asks for, if any. It goes out after `delay`.
    pub fn place(&mut self, decision: &Decision, request: &Arrival, delay: Micros) {
        let (origin, cause, wait, header) = match decision {
            Decision::Canned(answer) if answer.status == 429 && !answer.held => {
                (answer.origin, answer.cause, answer.wait, answer.wait_header.as_deref())
            }
            Decision::Refuse { planned, origin, in_stream: false }
                if planned.cause.advice(planned.wait) == Advice::Wait =>
            {
                (*origin, Some(planned.cause), planned.wait, None)
            }
            _ => return,
        };
        let Some(length) = wait else { return };
        let (now, from) = (request.at, request.at + delay);
        // A limit frees up when it does, however late its refusal is.
        let until = if origin == Origin::Limit { now } else { from } + length - TIMER_SLACK;
        let header = header.unwrap_or(RETRY_AFTER).to_owned();
        let new = Wait { from, until, length, origin, cause, header };

        self.0.retain(|_, wait| wait.until > now);
        let (host, has_room) = (host_name(&request.target.host), self.0.len() < MOST_HOSTS);
        match self.0.get_mut(host) {
            Some(old) if old.until < until => *old = Wait { from: from.min(old.from), ..new },
            Some(old) => old.from = from.min(old.from),
            None if has_room => drop(self.0.insert(host.to_owned(), new)),
            None => {}
        }
    }

    /// The refusal of a request that comes too soon. A fault's wait then starts again.
    pub fn refusal(&mut self, request: &Arrival, delay: Micros) -> Option<Answer> {
        let now = request.at;
        let wait = self.0.get_mut(host_name(&request.target.host))?;
        // A browser's preflight is no retry.
        if request.method == "OPTIONS" || !(wait.from..wait.until).contains(&now) {
            return None;
        }
        let left = if wait.origin == Origin::Limit {
            wait.until + TIMER_SLACK - now
        } else {
            wait.until = wait.until.max(now + delay + wait.length - TIMER_SLACK);
            wait.length
        };
        let mut answer = Answer::new(Arc::default(), wait.origin);
        answer.headers.push_number(&wait.header, left.ceil_secs());
        let wait_header = Some(wait.header.clone());
        Some(Answer { cause: wait.cause, wait: Some(left), wait_header, held: true, ..answer })
    }
}
