//! Limits, faults and a timeline: what a preset holds, and what the engine runs on.

use serde::{Deserialize, Serialize};

use super::text::{named_enum, unknown_name};
use super::{
    Command, Count, Dimension, Fault, Hold, Limit, LimitKind, Mock, OneOrMany, Pool, Span, Urls,
    is_default,
};

named_enum!(
    "start",
    /// When a preset's timeline and its faults' durations begin.
    #[derive(Default)]
    pub enum ClockStart {
        #[default]
        Load,
        FirstRequest,
    }
);

/// One `[[at]]` of a preset's timeline.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub time: Span,
    /// Ids of faults to lift; `*` lifts all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clear: OneOrMany<String>,
    /// The amounts it states replace those of the limit with its id. A new id adds a limit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: OneOrMany<Limit>,
    /// Ids of limits to remove, before `limit` applies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove: OneOrMany<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain: OneOrMany<Dimension>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refill: OneOrMany<Dimension>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fault: OneOrMany<Fault>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mark: Option<String>,
}

impl Step {
    /// What it does, in order. `for_limit` gives the commands for each of its limits.
    pub fn commands(&self, for_limit: &dyn Fn(&Limit) -> Vec<Command>) -> Vec<Command> {
        let clear = |id: &String| Command::Clear { id: (id != "*").then(|| id.clone()) };
        let mut all: Vec<Command> = self.clear.iter().map(clear).collect();
        all.extend(self.remove.iter().map(|id| Command::RemoveLimit { id: id.clone() }));
        all.extend(self.limit.iter().flat_map(for_limit));
        all.extend(self.drain.iter().map(|d| Command::Drain { scope: None, dimension: Some(*d) }));
        all.extend(
            self.refill.iter().map(|d| Command::Refill { scope: None, dimension: Some(*d) }),
        );
        all.extend(self.fault.iter().map(|fault| Command::Fault(fault.clone().into())));
        all.extend(self.mark.clone().map(|text| Command::Mark { text }));
        all
    }
}

/// One or more presets, layered and resolved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The names of the presets that these came from.
    #[serde(skip_serializing_if = "is_default")]
    pub presets: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub start: ClockStart,
    /// URLs to intercept, beside those of the built-in hosts and `--watch`.
    #[serde(skip_serializing_if = "is_default")]
    pub watch: Urls,
    #[serde(skip_serializing_if = "is_default")]
    pub pools: Vec<Pool>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Vec<Limit>,
    #[serde(skip_serializing_if = "is_default")]
    pub faults: Vec<Fault>,
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Vec<Hold>,
    #[serde(skip_serializing_if = "is_default")]
    pub mocks: Vec<Mock>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeline: Vec<Step>,
    /// What the user should know about the files that these came from.
    #[serde(skip)]
    pub notes: Vec<String>,
}

impl Settings {
    /// Puts `upper` on top: what shares an id is replaced, and the rest adds up.
    pub fn layer(&mut self, upper: Self) {
        fn replace_by_id<T>(items: &mut Vec<T>, upper: Vec<T>, id: fn(&T) -> &str) {
            for item in upper {
                match items.iter_mut().find(|existing| id(existing) == id(&item)) {
                    Some(existing) => *existing = item,
                    None => items.push(item),
                }
            }
        }
        self.presets.extend(upper.presets);
        self.notes.extend(upper.notes);
        self.start = self.start.max(upper.start);
        replace_by_id(&mut self.pools, upper.pools, |pool| &pool.id);
        replace_by_id(&mut self.limits, upper.limits, |limit| &limit.id);
        replace_by_id(&mut self.faults, upper.faults, |fault| &fault.id);
        replace_by_id(&mut self.holds, upper.holds, |hold| &hold.id);
        replace_by_id(&mut self.mocks, upper.mocks, |mock| &mock.id);
        // The first pattern to match decides, so the upper layer's go first.
        self.watch.0.splice(..0, upper.watch.0);
        self.timeline.extend(upper.timeline);
        self.sort_timeline();
    }

    /// Steps of equal time keep their order.
    pub fn sort_timeline(&mut self) {
        self.timeline.sort_by_key(|step| step.time);
    }

    /// Sets or removes one amount of the limit `id`. With no id it does so for every request: in
    /// each limit that sets a model's rates, and in a default one for the requests they leave out.
    pub fn set_limit(
        &mut self,
        id: Option<&str>,
        dimension: Dimension,
        value: Option<Count>,
    ) -> Result<(), String> {
        if let Some(id) = id {
            let Some(limit) = self.limits.iter_mut().find(|limit| limit.id == id) else {
                let ids: Vec<&str> = self.limits.iter().map(|limit| &*limit.id).collect();
                return Err(unknown_name("limit id", id, &ids));
            };
            let applies = limit.set(dimension, value);
            return applies.then_some(()).ok_or(format!("limit `{id}` cannot hold {dimension}"));
        }

        let mut default =
            Limit { id: Limit::DEFAULT_ID.into(), otherwise: true, ..Limit::default() };
        let any_limit_can_hold = default.set(dimension, value);
        let mut changed = false;
        for limit in &mut self.limits {
            limit.resize(dimension, value);
            let concerned = if any_limit_can_hold {
                let has_it = limit.kind == LimitKind::Standard && limit.get(dimension).is_some();
                has_it || limit.sets_rates() || limit.id == default.id
            } else {
                limit.get(dimension).is_some()
            };
            if concerned {
                changed |= limit.set(dimension, value);
            }
        }
        let has_default = self.limits.iter().any(|limit| limit.id == default.id);
        if any_limit_can_hold && value.is_some() && !has_default {
            self.limits.push(default);
        }
        (changed || any_limit_can_hold).then_some(()).ok_or(format!(
            "no limit has {dimension}; load a preset that does (`throttlelab presets` lists them)"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(id: &str, rpm: u64) -> Limit {
        Limit { id: id.into(), rpm: Some(Count(rpm)), ..Limit::default() }
    }

    #[test]
    fn layers_replace_by_id_and_otherwise_add_up() {
        let mut lower =
            Settings { limits: vec![limit("a", 1), limit("b", 2)], ..Settings::default() };
        lower.layer(Settings { limits: vec![limit("b", 3), limit("c", 4)], ..Settings::default() });
        assert_eq!(lower.limits, [limit("a", 1), limit("b", 3), limit("c", 4)]);
    }

    #[test]
    fn a_flag_reaches_every_request_but_leaves_a_gateway_alone() {
        let gateway = Limit { kind: LimitKind::Gateway, ..limit("gateway", 5) };
        let mut settings = Settings { limits: vec![limit("a", 1), gateway], ..Settings::default() };
        settings.set_limit(None, Dimension::Rpm, Some(Count(9))).unwrap();
        let rpms: Vec<_> = settings.limits.iter().map(|l| (&*l.id, l.rpm.unwrap().0)).collect();
        assert_eq!(rpms, [("a", 9), ("gateway", 5), ("default", 9)]);
        assert!(settings.set_limit(None, Dimension::Spend, Some(Count(9))).is_err());
    }
}
