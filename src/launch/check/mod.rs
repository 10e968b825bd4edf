//! The suite of drills: a clean run learns what the app does, then each drill runs it again
//! against an instance of its own.

mod drills;
mod watch;

use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

pub use drills::{Drill, Plan};

use self::drills::{Habits, SPELL};
use self::watch::{Next, Watch};
use super::{App, Launcher, Streams};
use crate::instance::{self, Handle};
use crate::ledger::audit::{CallState, Report, Rule, Verdict};
use crate::report::suite::{Skipped, Suite, Trial};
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
enum Ending {
    Exited(ExitStatus),
    Answered,
    Unanswered(Micros),
}

/// The clean run learns the app's habits, and each drill is judged in their light.
enum Lesson<'a> {
    Learn(&'a mut Habits),
    Apply(&'a Habits),
}

impl Check<'_> {
    pub fn run(&self) -> anyhow::Result<Suite> {
        let (started, mut habits) = (Instant::now(), Habits::default());
        let clean = Plan { name: "clean".into(), trouble: "no trouble".into(), ..Plan::default() };
        (self.progress)(Progress::Started { name: &clean.name, run: None });
        let (mut trial, ending, output) = self.trial(&clean, Lesson::Learn(&mut habits))?;
        let mut obstacle = obstacle(&trial.report, &ending);
        // That nothing was refused is the point of this run.
        trial.report.not_observed.clear();
        if obstacle.is_some() {
            trial.verdict = Verdict::Inconclusive;
        }
        (self.progress)(Progress::Finished(&trial));

        let (mut plans, mut skipped, mut tail) = (Vec::new(), Vec::new(), Vec::new());
        if obstacle.is_some() {
            tail = output[output.len().saturating_sub(TAIL_LINES)..].to_vec();
        } else {
            for drill in self.drills {
                match drill.plan(&habits, &trial.report, self.patience) {
                    Ok(plan) => plans.push(Plan { watch: plan.watch.max(self.observe), ..plan }),
                    Err(reason) => skipped.push(Skipped { name: drill.name(), reason }),
                }
            }
            plans.extend_from_slice(self.own_plans);
            obstacle = plans.is_empty().then(|| "no drill that was asked for applies".to_owned());
        }
        let mut drills = self.trials(&plans, &habits)?;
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

    fn trials(&self, plans: &[Plan], habits: &Habits) -> anyhow::Result<Vec<Trial>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            while let index = next.fetch_add(1, Relaxed)
                && let Some(plan) = plans.get(index).filter(|_| !self.cancelled.load(Relaxed))
            {
                let run = Some((index + 1, plans.len()));
                (self.progress)(Progress::Started { name: &plan.name, run });
                let (trial, ..) = self.trial(plan, Lesson::Apply(habits))?;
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
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, trial)| trial).collect())
    }

    /// Runs the app once. Also returns its output.
    fn trial(&self, plan: &Plan, lesson: Lesson) -> anyhow::Result<(Trial, Ending, Vec<String>)> {
        let instance = self.launcher.start_instance((self.instance)(plan)?)?;
        let handle = instance.handle().clone();
        let learning = match lesson {
            Lesson::Learn(habits) => Some((habits, handle.subscribe(false))),
            Lesson::Apply(habits) => {
                let calls = habits.requests.clone().into_iter().collect();
                handle.note(|at| Event::Expected { at, calls });
                None
            }
        };
        let is_own = learning.is_none() && plan.watch.is_none();
        let app = self.launcher.start_app(&handle, Streams::Captured)?;
        let ending = self.follow(plan, &app, &handle);
        app.stop();
        // What the app does while it is being stopped is not held against it.
        let (mut report, elapsed) = (handle.report(), handle.now());
        app.wait();
        instance.stop();
        if let Some((habits, feed)) = learning {
            for batch in feed {
                for event in &batch.events {
                    if let Event::Begin(request) = event {
                        habits.learn(request);
                    }
                }
            }
        }

        if let Ending::Unanswered(watched) = ending {
            let watched = Micros::secs(watched.as_secs_f64().round() as u64);
            let note = format!("{}. It was stopped after {watched}.", plan.question);
            // A stall that outlasted the patience has its finding.
            let open = report.findings.iter().all(|finding| finding.rule != Rule::NoTimeout);
            report.not_observed = open.then_some(note).into_iter().collect();
        }
        if is_own && report.limits.is_empty() && report.faults.is_empty() {
            let reason = "none of its limits or faults met a request; check its provider and model";
            report.inconclusive.get_or_insert_with(|| reason.into());
        }
        if handle.info().upstream == Upstream::Simulated {
            discount_simulated_replies(&mut report);
        }
        let (name, trouble) = (plan.name.clone(), plan.trouble.clone());
        let verdict = report.judge(self.strict, self.allowed);
        Ok((Trial { name, trouble, verdict, report, elapsed }, ending, app.output()))
    }

    fn follow(&self, plan: &Plan, app: &App, instance: &Handle) -> Ending {
        let mut watch = Watch::new(plan, self.allowed);
        loop {
            let now = instance.now();
            if let Some(status) = app.status() {
                return Ending::Exited(status);
            } else if now >= self.timeout || self.cancelled.load(Relaxed) {
                return Ending::Unanswered(now);
            }
            let in_long_wait = plan.watch.is_none() && in_long_wait(instance);
            match watch.next(&instance.report(), in_long_wait, now) {
                Next::Wait => std::thread::sleep(LOOK_EVERY),
                // It may have run out by itself.
                Next::Lift => _ = instance.send(Command::Clear { id: Some(SPELL.into()) }),
                Next::Answered => return Ending::Answered,
                Next::Unanswered(watched) => return Ending::Unanswered(watched),
            }
        }
    }
}

fn in_long_wait(instance: &Handle) -> bool {
    let snapshot = instance.snapshot();
    let waits = snapshot.calls.iter().filter_map(|call| match call.state {
        CallState::Waiting { until } => Some(until.unwrap_or_default()),
        CallState::InFlight => Some(Micros::ZERO),
        _ => None,
    });
    waits.min().is_some_and(|until| until > snapshot.now + Micros::MINUTE)
}

/// Why there is no use in drilling an app whose clean run went like this.
fn obstacle(clean: &Report, ending: &Ending) -> Option<String> {
    Some(match ending {
        Ending::Exited(status) if !status.success() => {
            format!("the app failed with nothing in its way ({status})")
        }
        Ending::Unanswered(waited) => format!(
            "the app was still running after {waited}; give it a job that ends, or raise --timeout"
        ),
        _ if clean.attempts > 0 && clean.succeeded_calls == 0 => {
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
