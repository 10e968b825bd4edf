//! The engine and the ledger on a virtual clock that jumps, with settings that change in mid-request.

use jiff::Timestamp;
use proptest::prelude::*;
use throttlelab::config;
use throttlelab::engine::{Decision, Engine};
use throttlelab::ledger::Ledger;
use throttlelab::ledger::audit::AuditOptions;
use throttlelab::provider;
use throttlelab::traffic::{
    Api, Arrival, Author, Command, Count, Dimension, Event, Headers, Micros, Outcome, Provider,
    RunInfo, Settings, Target, Usage,
};

use crate::harness::seeded;

#[derive(Debug, Clone)]
enum Step {
    /// With the wall clock at any second that it can show.
    Begin(Provider, i64),
    Stream(u64),
    End(u64),
    Jump(Micros),
    Apply(Command),
}

fn slots(count: u64) -> Command {
    Command::SetLimit { id: None, dimension: Dimension::Concurrency, value: Some(Count(count)) }
}

fn step() -> impl Strategy<Value = Step> {
    use prop::sample::select;
    let load = |name: &str| Command::Load(config::resolve(&[name.into()]).unwrap().settings.into());
    let presets = [
        "openai-small",
        "anthropic-small",
        "azure-apim",
        "azure-ptu",
        "gemini-small",
        "ramp",
        "outage",
    ];
    let commands = presets.map(load).into_iter().chain([
        Command::Reset,
        Command::Drain { scope: None, dimension: None },
        Command::Refill { scope: None, dimension: None },
    ]);
    let limit =
        (select(Dimension::ALL), prop::option::of(1..9_000_u64)).prop_map(|(dimension, value)| {
            Command::SetLimit { id: None, dimension, value: value.map(Count) }
        });
    let wall_clock = 0..Timestamp::MAX.as_second();
    prop_oneof![
        4 => (select(Provider::ALL), wall_clock).prop_map(|(provider, utc)| Step::Begin(provider, utc)),
        1 => (0..9_000_u64).prop_map(Step::Stream),
        2 => (0..9_000_u64).prop_map(Step::End),
        2 => (0..15_u32).prop_map(|digits| Step::Jump(Micros(10_u64.pow(digits)))),
        3 => prop_oneof![select(commands.collect::<Vec<_>>()), limit, (1..4_u64).prop_map(slots)].prop_map(Step::Apply),
    ]
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn every_attempt_settles_once_whatever_changes_under_it(steps in prop::collection::vec(step(), 1..50)) {
        let mut engine = Engine::new(Settings::default(), 1, Timestamp::UNIX_EPOCH);
        let (mut now, mut open, mut begun) = (Micros::ZERO, Vec::new(), 0);
        let used = |output| Usage { input: 100, output, ..Usage::default() };
        let ending = std::iter::repeat_n(Step::End(1), steps.len());
        for step in steps.into_iter().chain([Step::Apply(slots(1))]).chain(ending) {
            match step {
                Step::Begin(provider, utc) => {
                    let target = Target { provider, model: Some("gpt-4.1".into()), ..Target::default() };
                    let (utc, api) = (Timestamp::from_second(utc).unwrap(), Api::ChatCompletions);
                    let request = Arrival { at: now, utc, api, target, input_estimate: 100, ..Arrival::default() };
                    let admitted = engine.admit(request, &[], &|_| None, None);
                    if let Decision::Refuse { planned, .. } = &admitted.decision {
                        provider::refuse(planned, &admitted.arrival, 1);
                    }
                    open.insert(0, admitted.ticket);
                    begun += 1;
                }
                Step::Stream(output) => for ticket in &mut open {
                    engine.progress(ticket, &used(output), Headers::default(), now);
                },
                Step::End(output) => if let Some(ticket) = open.pop() {
                    engine.settle(ticket, Outcome { at: now, usage: Some(used(output)), ..Outcome::default() });
                },
                Step::Jump(length) => now += length,
                Step::Apply(command) => _ = engine.apply(command, Author::User, now),
            }
        }
        engine.apply(Command::Mark { text: "end".into() }, Author::User, now).unwrap();
        let (mut events, mut ledger) = (Vec::new(), Ledger::new(RunInfo::default(), AuditOptions::default()));
        engine.take_events(now, &mut events);
        for event in &events {
            ledger.apply(event);
        }

        prop_assert!(events.is_sorted_by_key(Event::at));
        prop_assert_eq!(events.iter().filter(|event| matches!(event, Event::End(_))).count(), begun);
        let levels = events.last().unwrap().state().unwrap().scopes.iter().flat_map(|scope| &scope.levels);
        for level in levels.filter(|level| level.dimension == Dimension::Concurrency) {
            prop_assert_eq!(level.spent, 0);
        }
        let totals = ledger.snapshot(now).totals;
        prop_assert_eq!((totals.in_flight, totals.succeeded + totals.refused + totals.failed), (0, totals.attempts));
        prop_assert_eq!(ledger.report().attempts, totals.attempts);
    }
}
