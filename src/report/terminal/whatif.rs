//! An imagined run beside the recorded one, and the changes worth making.

use super::page::{BOLD, CYAN, GREEN, MUTED, PLAIN, Page};
use crate::ledger::audit::{Report, Rule};
use crate::report::content::{self, Column, FindingChanges, Table, Unit};
use crate::report::whatif::{Whatif, command, typed};
use crate::traffic::Micros;
use crate::traffic::text::{counted, grouped};
use crate::whatif::{Incurable, Recommendation, Recommendations, Remedy, failed_calls};

/// The figures that are shown, the first few even if they are the same in both runs.
const FIGURES: [&str; 11] = [
    "First tries refused",
    "Succeeded",
    "Elapsed",
    "Refused",
    "Attempts",
    "Lost",
    "Completed calls a minute",
    "Waiting, over all calls",
    "To success, p95",
    "Reserved tokens",
    "Replies cut at the cap",
];
const ALWAYS_SHOWN: usize = 3;

pub fn text(whatif: &Whatif, colour: bool) -> String {
    let mut page = Page::new(colour);
    let (recorded, calls) = (whatif.recorded, counted(whatif.recorded.calls, "call"));
    let question = match whatif.recommendations {
        _ if recorded.calls == 0 => "the recording holds no calls to run again".to_owned(),
        Some(_) => format!("the recorded {calls}, with one change at a time"),
        None => format!("the recorded {calls}, with {}", typed(whatif.changes)),
    };
    page.paragraph("throttlelab: ESTIMATE  ", CYAN, &question, PLAIN);
    if recorded.calls == 0 {
        page.alerts(recorded);
        return page.text;
    }
    match whatif.recommendations {
        Some(recommendations) => {
            page.table(&options(whatif, recommendations));
            if let Some(incurable) = &recommendations.incurable {
                page.line(&[]);
                page.paragraph("  ", PLAIN, &what_remains(incurable), PLAIN);
            }
        }
        None => page.beside(recorded, &whatif.estimate.report),
    }
    page.heading("Assumed");
    for assumption in &whatif.estimate.assumptions {
        page.paragraph("  - ", MUTED, assumption, PLAIN);
    }
    if let Some(recommendations) = whatif.recommendations {
        page.conclusion(whatif, recommendations);
    }
    page.text
}

fn columns(words: &[&'static str], numbers: &[&'static str]) -> Vec<Column> {
    let words = words.iter().copied().map(Column::words);
    words.chain(numbers.iter().copied().map(Column::number)).collect()
}

fn causes(report: &Report) -> Vec<String> {
    let causes = content::by_frequency(report).into_iter();
    causes.map(|(cause, count)| format!("{} {cause}", grouped(count))).collect()
}

fn what_remains(Incurable { report, other_limit }: &Incurable) -> String {
    let source = if *other_limit {
        "a limit that is not a rate, injected faults or the upstream"
    } else {
        "injected faults, or from the upstream while its limits had room"
    };
    format!(
        "No rate limit, however high, cures {} ({}). Such refusals come from {source}. A limit \
         that \"adds none\" is the smallest that causes no more.",
        counted(report.refusals, "refusal"),
        causes(report).join(", "),
    )
}

fn meaning(
    option: &Recommendation,
    recorded: &Report,
    recommendations: &Recommendations,
) -> String {
    let Recommendation { remedy, changes, .. } = option;
    let (rate, _) = match (remedy, changes.limits.first()) {
        (Remedy::Limit, Some(limit)) => limit,
        (Remedy::Cap, _) => return "cuts no reply".into(),
        (Remedy::Pace, _) => return "fastest that fits".into(),
        _ => return "together".into(),
    };
    let in_force = recorded.limits.iter().filter(|limit| limit.dimension == *rate);
    let verdict = if recommendations.incurable.is_some() { "adds none" } else { "enough" };
    match in_force.map(|limit| limit.limit).min() {
        Some(was) => format!("{verdict}; was {}", rate.show(was)),
        None => verdict.into(),
    }
}

fn options(whatif: &Whatif, recommendations: &Recommendations) -> Table {
    let row = |change: String, meaning: &str, report: &Report| {
        let first_tries = Unit::Share.show(report.first_try_throttled);
        let elapsed = Micros::millis(report.elapsed_ms).to_string();
        let (refused, failed) = (grouped(report.refusals), grouped(failed_calls(report)));
        vec![change, meaning.into(), first_tries, refused, failed, elapsed]
    };
    let mut rows = vec![row("none".into(), "as recorded", whatif.recorded)];
    // Limits read from headers are only a model, and the changes are measured against that.
    let modelled = row("none".into(), "as modelled", &whatif.estimate.report);
    if modelled[2..5] != rows[0][2..5] {
        rows.push(modelled);
    }
    let tried = recommendations.tried.iter();
    rows.extend(tried.map(|it| {
        row(typed(&it.changes), &meaning(it, whatif.recorded, recommendations), &it.report)
    }));
    let columns = columns(&["change", ""], &["1st tries", "refusals", "failed", "elapsed"]);
    Table { title: "What would be refused", columns, rows }
}

impl Page {
    fn beside(&mut self, recorded: &Report, imagined: &Report) {
        let rows = FIGURES.iter().enumerate().filter_map(|(place, label)| {
            let (before, after) = content::side_by_side(recorded, imagined)
                .find(|(figure, _)| figure.label == *label)?;
            let (before, after) = (before.shown(), after.shown());
            (place < ALWAYS_SHOWN || before != after).then(|| vec![(*label).into(), before, after])
        });
        let columns = columns(&[""], &["recorded", "imagined"]);
        self.table(&Table { title: "Recorded and imagined", columns, rows: rows.collect() });

        let FindingChanges { gone, new, .. } = FindingChanges::between(recorded, imagined);
        let names = |rules: Vec<Rule>| rules.iter().map(Rule::to_string).collect();
        let lists: [(&str, Vec<String>); 3] = [
            ("  Refused for    ", causes(imagined)),
            ("  Findings gone  ", names(gone)),
            ("  New findings   ", names(new)),
        ];
        let lists = lists.iter().filter(|(_, list)| !list.is_empty());
        for (index, (lead, list)) in lists.enumerate() {
            if index == 0 {
                self.line(&[]);
            }
            self.paragraph(lead, MUTED, &list.join(", "), PLAIN);
        }
    }

    fn conclusion(&mut self, whatif: &Whatif, recommendations: &Recommendations) {
        let before = &whatif.estimate.report;
        self.line(&[]);
        let Some(best) = recommendations.best.map(|index| &recommendations.tried[index]) else {
            let text = if before.refusals == 0 {
                "Nothing needs to change: no call is refused. The limits above are the least that \
                 these calls need."
            } else {
                "None of these helps, so the app has to cope with these refusals. `throttlelab \
                 report` says how well it does."
            };
            return self.paragraph("", PLAIN, text, BOLD);
        };
        let text = format!(
            "{} {}",
            what_to_do(best, whatif.estimate.simulated),
            saving(before, &best.report)
        );
        self.paragraph("Best: ", GREEN, &text, BOLD);
        // Not wrapped, so that it can be copied.
        self.line(&[(MUTED, "Try:  "), (PLAIN, &command(whatif.file, &best.changes))]);
    }
}

fn what_to_do(Recommendation { remedy, changes, .. }: &Recommendation, simulated: bool) -> String {
    match remedy {
        Remedy::Cap => {
            let cap = grouped(changes.max_tokens.unwrap_or_default());
            let caveat = if simulated {
                "simulated reply; measure real ones before you choose the figure"
            } else {
                "recorded reply; add a margin for longer ones"
            };
            format!(
                "set the app's output cap (max_tokens) to {cap}, just above the longest {caveat}."
            )
        }
        Remedy::Pace => match changes.pace.unwrap_or_default() {
            pace @ 1.0.. => format!("have the app begin at most {pace} calls a second."),
            pace => {
                format!("have the app begin a call every {}.", Micros::from_secs_f64(1.0 / pace))
            }
        },
        Remedy::Limit | Remedy::Limits => {
            let limits = changes.limits.iter();
            let limits =
                limits.map(|(rate, amount)| format!("{} {}", rate.show(amount.0), rate.label()));
            format!("get a limit of {}.", limits.collect::<Vec<_>>().join(" and "))
        }
    }
}

fn saving(before: &Report, after: &Report) -> String {
    let refusals = counted(before.refusals, "refusal");
    let mut gains = vec![match after.refusals {
        0 => format!("avoids the {refusals}"),
        left => format!("avoids {} of the {refusals}", grouped(before.refusals - left)),
    }];
    let saved = failed_calls(before).saturating_sub(failed_calls(after));
    gains.extend((saved > 0).then(|| format!("saves {}", counted(saved, "failed call"))));
    let [was, is] = [before, after].map(|report| Micros::millis(report.elapsed_ms));
    let differs = was.0.abs_diff(is.0) > was.0 / 20;
    let time = differs.then(|| format!("; the run takes {is} instead of {was}"));
    format!("That {}{}.", gains.join(" and "), time.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_figure_to_show_exists() {
        let groups = content::figures(&Report::default());
        for label in FIGURES {
            assert!(
                groups.iter().flat_map(|it| &it.figures).any(|it| it.label == label),
                "{label}"
            );
        }
    }
}
