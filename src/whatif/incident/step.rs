//! A command as a step of a timeline.

use crate::engine::Engine;
use crate::traffic::{Command, Count, Dimension, Limit, OneOrMany, Step};

/// `old` and `new` are the limits before and after `command`.
pub(super) fn step_for(command: &Command, old: &[Limit], new: &[Limit]) -> Step {
    let mut step = Step::default();
    let gone = old.iter().filter(|limit| new.iter().all(|kept| kept.id != limit.id));
    step.remove.0.extend(gone.map(|limit| limit.id.clone()));
    for limit in new.iter().filter(|limit| !old.contains(limit)) {
        let mut amounts = Limit { id: limit.id.clone(), kind: limit.kind, ..Limit::default() };
        let Some(mut earlier) = old.iter().find(|earlier| earlier.id == limit.id).cloned() else {
            step.limit.0.push(limit.clone());
            continue;
        };
        for rate in Dimension::RATES {
            if let Some(amount) = limit.get(rate).filter(|now| Some(*now) != earlier.get(rate)) {
                earlier.set(rate, Some(Count(amount)));
                amounts.set(rate, Some(Count(amount)));
            }
        }
        // A step can change amounts in place; for anything else it replaces the limit.
        step.remove.0.extend((earlier != *limit).then(|| limit.id.clone()));
        step.limit.0.push(if earlier == *limit { amounts } else { limit.clone() });
    }
    let among = |asked: Option<Dimension>, all: &[Dimension]| {
        let has = |dimension| new.iter().any(|limit| limit.get(dimension).is_some());
        // Azure's RPM comes with its TPM.
        let is_set = |d: &Dimension| has(*d) || *d == Dimension::Rpm && has(Dimension::Tpm);
        OneOrMany(
            asked.map_or_else(|| all.iter().copied().filter(is_set).collect(), |one| vec![one]),
        )
    };
    match command {
        Command::Load(settings) => step.fault.0.clone_from(&settings.faults),
        Command::Fault(fault) => step.fault.0.push((**fault).clone()),
        Command::Clear { id } => step.clear.0.push(id.clone().unwrap_or_else(|| "*".into())),
        Command::Drain { dimension, .. } => step.drain = among(*dimension, Engine::DRAINED_RATES),
        Command::Refill { dimension, .. } => step.refill = among(*dimension, Dimension::ALL),
        Command::Mark { text } => step.mark = Some(text.clone()),
        _ => {}
    }
    step
}
