//! The suite of drills: a clean run learns what the app does, then each drill runs it again
//! against an instance of its own.

mod drills;
mod watch;

use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use drills::{Drill, Plan};

use self::drills::{CleanRun, LASTING_FAULT};
use self::watch::{Next, Watch};
use super::{App, Launcher, Streams};
use crate::instance::{self, Handle, Instance};
use crate::ledger::audit::{CallState, Report, Rule, Verdict};
use crate::report::suite::{Skipped, Suite, Trial};
use crate::traffic::redact::scrub;
use crate::traffic::{Command, Event, Micros, Upstream};

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How much of the app's output explains a failed clean run.
const TAIL_LINES: usize = 20;

#[derive(Clone, Copy)]
pub enum Progress<'a> {
    /// `run` is its place among so many runs, which are not yet counted for the clean one.
    Started {
        name: &'a str,
        run: Option<(usize, usize)>,
    },
    Finished(&'a Trial),
}

pub struct Check<'a> {
    pub launcher: &'a Launcher,
    /// The options for one run's instance.
    pub instance: &'a (dyn Fn(&Plan) -> anyhow::Result<instance::Options> + Sync),
    pub progress: &'a (dyn Fn(Progress) + Sync),
    /// Once set, runs end at once and their results mean nothing.
    pub cancelled: &'a AtomicBool,
    pub drills: &'a [Drill],
    pub own_plans: &'a [Plan],
    /// Set if a stall is to be watched for all of it.
    pub patience: Option<Micros>,
    /// The least time to watch a drill whose answer is still open.
    pub observe: Option<Micros>,
    pub timeout: Micros,
    pub jobs: usize,
    pub strict: bool,
    pub allowed: &'a [Rule],
}

/// How a run ended.
enum RunEnd {
    Exited(ExitStatus),
    Answered,
    Unanswered(Micros),
}

impl Check<'_> {
    pub fn run(&self) -> anyhow::Result<Suite> {
        let started = Instant::now();
        let clean = Plan { name: "clean".into(), trouble: "no trouble".into(), ..Plan::default() };
        (self.progress)(Progress::Started { name: &clean.name, run: None });
        let instance = self.start_instance(&clean)?;
        let events = instance.handle().subscribe(false);
        let (mut trial, end, output) = self.trial(&clean, instance)?;
        let mut clean_run = CleanRun::default();
        for batch in events {
            batch.events.iter().for_each(|event| clean_run.apply(event));
        }
        let mut obstacle = obstacle(&trial.report, &end);
        // That nothing was refused is the point of this run.
        trial.report.not_observed.clear();
        if obstacle.is_some() {
            trial.verdict = Verdict::Inconclusive;
        }
        (self.progress)(Progress::Finished(&trial));

        let (mut plans, mut skipped, mut tail) = (Vec::new(), Vec::new(), Vec::new());
        if obstacle.is_some() {
            // It ends up in CI logs and summaries.
            let last_lines = &output[output.len().saturating_sub(TAIL_LINES)..];
            tail = last_lines.iter().map(|line| scrub(line).into_owned()).collect();
        } else {
            for drill in self.drills {
                match drill.plan(&clean_run, &trial.report, self.patience) {
                    Ok(plan) => plans.push(Plan { watch: plan.watch.max(self.observe), ..plan }),
                    Err(reason) => skipped.push(Skipped { name: drill.name(), reason }),
                }
            }
            plans.extend_from_slice(self.own_plans);
            obstacle = plans.is_empty().then(|| "no drill that was asked for applies".to_owned());
        }
        let mut drills = self.trials(&plans, &clean_run)?;
        self.fold_into_hammering(&mut drills);
        Ok(Suite {
            program: self.launcher.program.name(),
            clean: trial,
            drills,
            skipped,
            obstacle,
            output: tail,
            allowed: self.allowed.to_vec(),
            elapsed: started.elapsed().into(),
        })
    }

    /// Retries that change their prompt cannot be linked. In a drill too short to prove them
    /// hammering they look like new calls, each given up, which is the same mistake by other names.
    fn fold_into_hammering(&self, drills: &mut [Trial]) {
        let mut findings = drills.iter().flat_map(|trial| &trial.report.findings);
        if findings.any(|finding| finding.rule == Rule::Hammering) {
            for Trial { report, verdict, .. } in drills {
                let echoes = [Rule::LostCall, Rule::IgnoredCooldown];
                report.findings.retain(|finding| !echoes.contains(&finding.rule));
                *verdict = report.judge(self.strict, self.allowed);
            }
        }
    }

    fn trials(&self, plans: &[Plan], clean_run: &CleanRun) -> anyhow::Result<Vec<Trial>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            while let index = next.fetch_add(1, Relaxed)
                && let Some(plan) = plans.get(index).filter(|_| !self.cancelled.load(Relaxed))
            {
                let run = Some((index + 1, plans.len()));
                (self.progress)(Progress::Started { name: &plan.name, run });
                let trial = self.drill(plan, clean_run)?;
                (self.progress)(Progress::Finished(&trial));
                done.push((index, trial));
            }
            anyhow::Ok(done)
        };
        let done: anyhow::Result<Vec<_>> = std::thread::scope(|scope| {
            let jobs: Vec<_> = (0..self.jobs.min(plans.len())).map(|_| scope.spawn(work)).collect();
            jobs.into_iter().map(|job| job.join().expect("a drill does not panic")).collect()
        });
        let mut done: Vec<(usize, Trial)> = done?.into_iter().flatten().collect();
        done.sort_by_cached_key(|(index, _)| *index as u64);
        Ok(done.into_iter().map(|(_, trial)| trial).collect())
    }

    fn start_instance(&self, plan: &Plan) -> anyhow::Result<Instance> {
        self.launcher.start_instance((self.instance)(plan)?)
    }

    fn drill(&self, plan: &Plan, clean_run: &CleanRun) -> anyhow::Result<Trial> {
        let instance = self.start_instance(plan)?;
        let calls = clean_run.requests.iter().map(|(request, calls)| (*request, *calls)).collect();
        instance.handle().note(|at| Event::Expected { at, calls });
        let (mut trial, ..) = self.trial(plan, instance)?;
        let report = &mut trial.report;
        if plan.is_users_own() && report.limits.is_empty() && report.faults.is_empty() {
            let reason = "none of its limits or faults met a request; check its provider and model";
            report.inconclusive.get_or_insert_with(|| reason.into());
            trial.verdict = report.judge(self.strict, self.allowed);
        }
        Ok(trial)
    }

    /// Runs the app once, and stops the instance. Also returns the app's output.
    fn trial(
        &self,
        plan: &Plan,
        instance: Instance,
    ) -> anyhow::Result<(Trial, RunEnd, Vec<String>)> {
        let handle = instance.handle().clone();
        let app = self.launcher.start_app(&handle, Streams::Captured)?;
        let end = self.follow(plan, &app, &handle);
        app.stop();
        // What the app does while it is being stopped is not held against it.
        let (mut report, elapsed) = (handle.report(), handle.now());
        app.wait();
        instance.stop();

        if let RunEnd::Unanswered(watched) = end {
            let watched = Micros::secs(watched.as_secs_f64().round() as u64);
            let longer = if plan.watch.is_some() { "--observe" } else { "--timeout" };
            let note = format!(
                "{}. It was stopped after {watched}; `{longer}` watches for longer.",
                plan.question
            );
            // A stall that outlasted the patience has its finding.
            let open = report.findings.iter().all(|finding| finding.rule != Rule::NoTimeout);
            report.not_observed = open.then_some(note).into_iter().collect();
        }
        if handle.info().upstream == Upstream::Simulated {
            discount_simulated_replies(&mut report);
        }
        let (name, trouble) = (plan.name.clone(), plan.trouble.clone());
        let verdict = report.judge(self.strict, self.allowed);
        Ok((Trial { name, trouble, verdict, report, elapsed }, end, app.output()))
    }

    fn follow(&self, plan: &Plan, app: &App, instance: &Handle) -> RunEnd {
        let mut watch = Watch::new(plan, self.allowed);
        loop {
            let now = instance.now();
            if let Some(status) = app.status() {
                return RunEnd::Exited(status);
            } else if now >= self.timeout || self.cancelled.load(Relaxed) {
                return RunEnd::Unanswered(now);
            }
            let report = instance.report();
            let in_long_wait = plan.watch.is_none() && in_long_wait(instance);
            match watch.next(&report, in_long_wait, now) {
                Next::Wait => std::thread::sleep(LOOK_EVERY),
                // It may have run out by itself.
                Next::Lift => _ = instance.send(Command::Clear { id: Some(LASTING_FAULT.into()) }),
                Next::Answered => return RunEnd::Answered,
                Next::Unanswered(watched) => return RunEnd::Unanswered(watched),
            }
        }
    }
}

fn in_long_wait(instance: &Handle) -> bool {
    let snapshot = instance.glance();
    let waits = snapshot.calls.iter().filter_map(|call| match call.state {
        CallState::Waiting { until } => Some(until.unwrap_or_default()),
        CallState::InFlight => Some(Micros::ZERO),
        _ => None,
    });
    waits.min().is_some_and(|until| until > snapshot.now + Micros::MINUTE)
}

/// Why there is no use in drilling an app whose clean run went like this.
fn obstacle(clean: &Report, end: &RunEnd) -> Option<String> {
    Some(match end {
        RunEnd::Exited(status) if !status.success() => {
            format!("the app failed with nothing in its way ({status})")
        }
        RunEnd::Unanswered(waited) => format!(
            "the app was still running after {waited}; give it a job that ends, or raise --timeout"
        ),
        _ if clean.inconclusive.is_none() && clean.succeeded_calls == 0 => {
            "no call succeeded, even with nothing in its way".to_owned()
        }
        _ => return clean.inconclusive.clone(),
    })
}

/// The simulator's replies have a length of their own, which says nothing about real ones.
fn discount_simulated_replies(report: &mut Report) {
    report.findings.retain(|finding| finding.rule != Rule::TruncatedOutput);
    for finding in &mut report.findings {
        if finding.rule == Rule::OversizedMaxTokens {
            finding.fix =
                "These replies were simulated: measure real ones with `throttlelab run`, \
                           and set `max_tokens` a little above the longest."
                    .into();
        }
    }
}
