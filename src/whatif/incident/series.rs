//! Several incidents as one, each beginning when the one before has ended.

use std::collections::BTreeSet;

use super::Incident;
use super::step::step_for;
use crate::traffic::{Command, Limit, Micros, OneOrMany, Span, Step};

/// Each part comes with the time from its first request to the end of its last.
pub fn series(mut parts: Vec<(Incident, Micros)>) -> Incident {
    let count = parts.len();
    if count == 1 {
        return parts.remove(0).0;
    }
    let (mut whole, mut start, mut in_force) = (Incident::default(), Micros::ZERO, BTreeSet::new());
    for (number, (mut part, length)) in (1..).zip(parts) {
        number_ids(&mut part, number);
        let length = Micros::secs(length.0 / Micros::SECOND.0 + 1);
        part.steps.retain(|(_, step)| number == count || step.time.0 < length);
        let Incident { settings, steps, notes, seed } = part;
        let limits = settings.limits.iter().chain(steps.iter().flat_map(|(_, step)| &*step.limit));
        let ids = limits.map(|limit| limit.id.clone()).filter(|id| !id.is_empty()).collect();
        let earlier: BTreeSet<String> = std::mem::replace(&mut in_force, ids);
        if number == 1 {
            // Chance goes by the count of requests, which only the first part begins at zero.
            (whole.settings, whole.seed) = (settings, seed);
        } else {
            let refill = Command::Refill { scope: None, dimension: None };
            let opening = Step {
                time: Span(start),
                clear: OneOrMany(vec!["*".into()]),
                remove: OneOrMany(earlier.into_iter().collect()),
                fault: OneOrMany(settings.faults),
                mark: Some(format!("recording {number}")),
                ..step_for(&refill, &[], &settings.limits)
            };
            let why = format!("Recording {number} begins, with its own limits and faults.");
            whole.steps.push((why, opening));
            whole.settings.pools.extend(settings.pools);
        }
        let later =
            |(why, step): (_, Step)| (why, Step { time: Span(start + step.time.0), ..step });
        whole.steps.extend(steps.into_iter().map(later));
        whole.notes.extend(notes.iter().map(|note| format!("Recording {number}: {note}")));
        start += length;
    }
    whole.capped()
}

/// Ends each id with the part's number, so that no two parts share one.
fn number_ids(part: &mut Incident, number: usize) {
    let add_number = |id: &mut String| {
        if !id.is_empty() {
            *id = format!("{id}.{number}");
        }
    };
    let number_limit =
        |limit: &mut Limit| limit.pool.iter_mut().chain([&mut limit.id]).for_each(add_number);
    // `clear` also takes `*` and the names of faults.
    let faults: BTreeSet<String> = part.faults().map(|fault| fault.id.clone()).collect();
    part.settings.pools.iter_mut().map(|pool| &mut pool.id).for_each(add_number);
    part.settings.limits.iter_mut().for_each(number_limit);
    part.settings.faults.iter_mut().map(|fault| &mut fault.id).for_each(add_number);
    for (_, step) in &mut part.steps {
        step.limit.0.iter_mut().for_each(number_limit);
        step.fault.0.iter_mut().map(|fault| &mut fault.id).for_each(add_number);
        let cleared = step.clear.0.iter_mut().filter(|id| faults.contains(*id));
        cleared.chain(&mut step.remove.0).for_each(add_number);
    }
}
