use super::app::{App, Flow, Retry, limits};
use crate::ledger::audit::Report;
use crate::traffic::Dimension::{Itpm, Otpm, Rpm, Tpm};
use crate::traffic::Provider::{Anthropic, Azure, Openai};
use crate::whatif::{Changes, imagine};

const FLOWS: [Flow; 7] = [
    Flow::Pool(1, 0),
    Flow::Pool(6, 0),
    Flow::Pool(4, 300),
    Flow::Timer(200),
    Flow::Timer(0),
    Flow::Poisson(200),
    Flow::Batches(10),
];
const RETRIES: [Retry; 5] =
    [Retry::Never, Retry::Hint(6), Retry::Backoff(4), Retry::Sdk, Retry::Nested(2)];

/// Every flow with every retry, under one limit after another.
fn apps() -> impl Iterator<Item = (App, crate::traffic::Dimension, u64)> {
    let accounts = [
        (Openai, Rpm, 70),
        (Azure, Tpm, 80_000),
        (Anthropic, Itpm, 14_000),
        (Openai, Tpm, 56_000),
        (Azure, Rpm, 84),
        (Anthropic, Otpm, 7_000),
    ];
    let pairs = FLOWS.into_iter().flat_map(|flow| RETRIES.map(|retry| (flow, retry)));
    pairs.zip(accounts.into_iter().cycle()).map(|((flow, retry), (provider, rate, amount))| {
        (App { provider, ..App::new(flow, retry, &[(rate, amount)]) }, rate, amount)
    })
}

#[test]
fn with_nothing_changed_the_recording_comes_out_again() {
    for (app, ..) in apps() {
        let recording = app.recording();
        let recorded = Report { app: None, started: None, ..recording.report.clone() };
        let imagined = Report { started: None, ..imagine(&recording, &Changes::default()).report };
        assert_eq!(imagined, recorded, "{app:?}");
    }
}

#[test]
fn nineteen_changes_in_twenty_come_within_five_points_of_really_making_them() {
    let mut misses = Vec::new();
    for (app, rate, amount) in apps() {
        let recording = app.recording();
        let other = match app.flow {
            Flow::Pool(..) => Changes { concurrency: Some(3), ..Changes::default() },
            _ => Changes { max_tokens: Some(120), ..Changes::default() },
        };
        for changes in [limits(&[(rate, amount * 4 / 3)]), limits(&[(rate, amount * 3 / 4)]), other]
        {
            let imagined = imagine(&recording, &changes).report;
            let real = app.changed(&changes).recording().report;
            let rates = |r: &Report| [r.first_try_throttled, r.refusals as f64 / r.attempts as f64];
            let (imagined, real) = (rates(&imagined), rates(&real));
            if imagined.iter().zip(real).any(|(guess, truth)| (guess - truth).abs() > 0.05) {
                let (flow, retry, provider) = (app.flow, app.retry, app.provider);
                let flags = changes.flags();
                misses.push(format!(
                    "{flow:?} {retry:?} {provider} {rate} {flags:?}: {imagined:.2?}, not {real:.2?}"
                ));
            }
        }
    }
    // Two real runs of an app with jitter can lie that far apart too.
    assert!(misses.len() * 20 <= apps().count() * 3, "{misses:#?}");
}
