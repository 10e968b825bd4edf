//! The fold from events to everything a person sees.

mod activity;
pub mod audit;
mod gauge;
mod live;
mod notices;
mod scope;
#[cfg(test)]
pub(crate) mod script;
mod snapshot;
#[cfg(test)]
mod tests;
mod totals;

pub use activity::{Activity, Flow};
pub use gauge::{Gauge, GaugeSource};
pub use notices::{Notice, NoticeKind};
pub use scope::{Scope, SeenHeaders};
pub use snapshot::{Note, Row, Snapshot};
pub use totals::{AnswerCount, RefusalCount, Tokens, Totals};

use rustc_hash::FxHashMap;

use crate::traffic::{Event, Micros, RunInfo};
use audit::{Audit, AuditOptions, CallId, Link, Report};
use live::Live;

/// The live figures and the audit, folded together. Its memory is bounded.
#[derive(Debug, Clone)]
pub struct Ledger {
    info: RunInfo,
    live: Live,
    audit: Audit,
}

impl Ledger {
    pub fn new(info: RunInfo, options: AuditOptions) -> Self {
        Self { info, live: Live::default(), audit: Audit::new(options) }
    }

    pub fn apply(&mut self, event: &Event) {
        self.live.apply(event);
        self.audit.apply(event);
    }

    pub fn snapshot(&self, now: Micros) -> Snapshot {
        Snapshot { findings: self.audit.findings(now), ..self.glance(now) }
    }

    /// A snapshot with no findings, which take judging every open call.
    pub fn glance(&self, now: Micros) -> Snapshot {
        let mut snapshot = self.live.snapshot(&self.info, self.audit.circumstances(), now);
        self.link(&mut snapshot.rows);
        Snapshot { calls: self.audit.recent_calls(now), ..snapshot }
    }

    /// The audit is asked about retries only, and has forgotten the calls of the older ones.
    fn link(&self, rows: &mut [Row]) {
        let mut numbers: FxHashMap<CallId, u32> = FxHashMap::default();
        for row in rows {
            let call = self.audit.call_of(row.id());
            let first = Link { call, number: 1, inferred: false, note: None };
            if call == row.id() {
                row.link = Some(first);
                continue;
            }
            let number = numbers.entry(call).or_insert(1);
            let link = self.audit.link(row.id()).unwrap_or(Link { number: *number + 1, ..first });
            *number = link.number;
            row.link = Some(link);
        }
    }

    /// Grows with every event: while it stays the same, only time has passed.
    pub fn events(&self) -> u64 {
        self.live.events()
    }

    pub fn report(&self) -> Report {
        self.audit.report()
    }

    pub fn audit(&self) -> &Audit {
        &self.audit
    }
}
