//! Changing the settings: by command, and by the clock.

use super::Engine;
use super::cache::PromptCache;
use super::hold::Held;
use super::meters::Lag;
use crate::fault::Faults;
use crate::traffic::{
    Arrival, Author, ClockStart, Command, Count, Dimension, Event, Limit, Micros, Settings, Step,
    check_pools,
};

impl Engine {
    /// What `drain` empties unless told: the budgets that soon come back.
    pub const DRAINED_RATES: &[Dimension] = &[
        Dimension::Rpm,
        Dimension::Tpm,
        Dimension::Itpm,
        Dimension::Otpm,
        Dimension::Provisioned,
        Dimension::GatewayTpm,
        Dimension::Requests,
        Dimension::InputTokens,
        Dimension::OutputTokens,
    ];

    /// Carries out a command, or says why not and changes nothing.
    pub fn apply(&mut self, command: Command, by: Author, now: Micros) -> Result<(), String> {
        self.advance(now);
        self.carry_out(command, by, now)
    }

    fn carry_out(&mut self, mut command: Command, by: Author, now: Micros) -> Result<(), String> {
        match &mut command {
            Command::Load(settings) => {
                check_pools(&settings.limits, &settings.pools)?;
                let mut notes = settings.notes.clone();
                notes.retain(|note| !self.settings.notes.contains(note));
                self.load((**settings).clone(), now);
                self.tell_notes(&notes, now);
            }
            Command::SetLimit { id, dimension, value } => {
                self.change_limits(now, |settings| {
                    settings.set_limit(id.as_deref(), *dimension, *value)
                })?;
            }
            Command::PutLimit(limit) => {
                limit.check()?;
                let upper = Settings { limits: vec![(**limit).clone()], ..Settings::default() };
                self.change_limits(now, |settings| {
                    settings.layer(upper);
                    Ok(())
                })?;
            }
            Command::RemoveLimit { id } => self.settings.limits.retain(|limit| limit.id != *id),
            Command::Fault(fault) => {
                fault.check()?;
                if fault.id.is_empty() {
                    fault.id = fault.name[0].to_string();
                }
                self.faults.add((**fault).clone(), by == Author::Timeline, Some(now));
            }
            Command::Clear { id: None } => self.faults = Faults::default(),
            Command::Clear { id: Some(id) } => {
                if !self.faults.clear(id) && by != Author::Timeline {
                    return Err(format!("no fault `{id}` is in force"));
                }
            }
            Command::Drain { scope, dimension } => {
                let dimensions =
                    dimension.map_or_else(|| Self::DRAINED_RATES.to_vec(), with_aliases);
                self.check_drain(&dimensions)?;
                self.meters.check_scope(scope.as_deref())?;
                self.meters.drain(scope.as_deref(), &dimensions, now);
            }
            Command::Refill { scope, dimension } => {
                self.meters.check_scope(scope.as_deref())?;
                self.refill(scope.as_deref(), *dimension, now);
            }
            Command::Reset => {
                (self.faults, self.cache, self.sequence) =
                    (Faults::default(), PromptCache::default(), 0);
                self.load(self.loaded.clone(), now);
                self.refill(None, None, now);
            }
            Command::Mark { .. } => {}
        }
        // Any other command may have ended the reason for a wait.
        if !matches!(command, Command::Mark { .. } | Command::Fault(_) | Command::Drain { .. }) {
            self.held = Held::default();
        }
        let state = self.refreshed_state(now);
        command.hide_keys();
        self.emit(Event::Command { at: now, by, command, state });
        Ok(())
    }

    pub(super) fn load(&mut self, mut settings: Settings, now: Micros) {
        (self.loaded, self.presets_are_untried) = (settings.clone(), true);
        self.timeline_start = (settings.start == ClockStart::Load).then_some(now);
        self.timeline = std::mem::take(&mut settings.timeline).into();
        self.faults.load(&std::mem::take(&mut settings.faults), self.timeline_start);
        self.settings = settings;
        self.served.clear();
        self.meters.lags.clear();
        self.meters.forget_drains();
    }

    /// A preset for another provider than the app's would otherwise do nothing, in silence.
    pub(super) fn check_presets_fit(&mut self, request: &Arrival) {
        let Settings { presets, limits, faults, .. } = &self.loaded;
        let meant_for = limits
            .iter()
            .map(|limit| limit.selector.provider)
            .chain(faults.iter().map(|fault| fault.selector.provider));
        let (actual, meant_for) = (request.target.provider, meant_for.collect::<Option<Vec<_>>>());
        if let Some(meant) =
            meant_for.filter(|all| !all.contains(&actual)).and_then(|all| all.first().copied())
        {
            let message = format!(
                "preset {} is for {meant}, so it leaves this {actual} traffic alone. Choose another \
                 preset, or start with --provider {meant}",
                presets.join(" + ")
            );
            self.emit(Event::Problem { at: request.at, message });
        }
    }

    fn change_limits(
        &mut self,
        now: Micros,
        change: impl FnOnce(&mut Settings) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut changed = self.settings.clone();
        change(&mut changed)?;
        changed.limits.retain(Limit::has_amount);
        check_pools(&changed.limits, &changed.pools)?;
        for old in &self.settings.limits {
            let pool = changed.pools.iter().find(|pool| Some(&pool.id) == old.pool.as_ref());
            let moved = changed.limits.iter().any(|new| new.id == old.id && new.tpm != old.tpm);
            if let (Some(delay), Some(tpm), true) =
                (pool.and_then(|pool| pool.delay), old.tpm, moved)
            {
                self.meters.lags.push(Lag { id: old.id.clone(), tpm: tpm.0, until: now + delay.0 });
            }
        }
        self.settings = changed;
        self.meters.forget_drains();
        Ok(())
    }

    fn check_drain(&self, dimensions: &[Dimension]) -> Result<(), String> {
        if dimensions == [Dimension::Concurrency] {
            return Err("requests in flight cannot be drained; lower the limit instead".into());
        }
        // Azure's RPM comes with its TPM.
        let implied = dimensions.contains(&Dimension::Rpm).then_some(&Dimension::Tpm);
        let has = |limit: &Limit| dimensions.iter().chain(implied).any(|d| limit.get(*d).is_some());
        let any_is_set = self.settings.limits.iter().any(|limit| limit.is_enforced() && has(limit));
        any_is_set
            .then_some(())
            .ok_or_else(|| "there is no such limit to drain; set one first".into())
    }

    fn refill(&mut self, scope: Option<&str>, dimension: Option<Dimension>, now: Micros) {
        let mut dimensions = dimension.map_or_else(|| Dimension::ALL.to_vec(), with_aliases);
        // Requests in flight give their slots back themselves.
        dimensions.retain(|dimension| *dimension != Dimension::Concurrency);
        self.meters.refill(scope, &dimensions, now);
    }

    /// Starts a timeline that was waiting for the first request.
    pub(super) fn start_clocks(&mut self, now: Micros) {
        if self.timeline_start.is_none() {
            self.advance(now);
            self.timeline_start = Some(now);
            self.faults.start_clocks(now);
            self.checkpoint(now);
        }
    }

    /// Carries out whatever fell due by `now`, each at its own time.
    pub(super) fn advance(&mut self, now: Micros) {
        while let Some(due) = self.next_due.filter(|due| *due <= now) {
            self.faults.expire(due);
            self.meters.lags.retain(|lag| lag.until > due);
            let start = self.timeline_start;
            let is_due = |step: &mut Step| start.is_some_and(|start| start + step.time.0 <= due);
            if let Some(step) = self.timeline.pop_front_if(is_due) {
                self.take_step(&step, due);
            }
            if self.next_due == Some(due) {
                self.checkpoint(due);
            }
        }
    }

    fn take_step(&mut self, step: &Step, now: Micros) {
        let commands = step.commands(&|limit| {
            let exists = self.settings.limits.iter().any(|existing| existing.id == limit.id);
            if limit.id.is_empty() || exists && !step.remove.contains(&limit.id) {
                self.amounts_of(limit)
            } else {
                vec![Command::PutLimit(limit.clone().into())]
            }
        });
        for command in commands {
            if let Err(problem) = self.carry_out(command, Author::Timeline, now) {
                let message =
                    format!("the timeline's step at {} was skipped: {problem}", step.time.0);
                self.emit(Event::Problem { at: now, message });
            }
        }
    }

    /// One command for each amount that a step's `limit` states.
    fn amounts_of(&self, stated: &Limit) -> Vec<Command> {
        let existing = self.settings.limits.iter().find(|limit| limit.id == stated.id);
        // `tpm` means one thing on a gateway and another on a deployment.
        let stated =
            Limit { kind: existing.map_or(stated.kind, |limit| limit.kind), ..stated.clone() };
        let id = (!stated.id.is_empty()).then(|| stated.id.clone());
        let command = |dimension: &Dimension| {
            let value = Some(Count(stated.get(*dimension)?));
            Some(Command::SetLimit { id: id.clone(), dimension: *dimension, value })
        };
        Dimension::ALL.iter().filter_map(command).collect()
    }
}

/// Where a provider limits input alone, its TPM runs as ITPM.
fn with_aliases(dimension: Dimension) -> Vec<Dimension> {
    if dimension == Dimension::Tpm { vec![dimension, Dimension::Itpm] } else { vec![dimension] }
}
