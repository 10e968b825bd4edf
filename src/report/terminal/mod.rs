//! The report as text for a terminal or a log, 80 columns wide.

pub(super) mod page;
mod suite;
pub(super) mod whatif;

use anstyle::Style;

use self::page::{BOLD, CYAN, GREEN, MUTED, PLAIN, Page, RED, WIDTH, YELLOW};
use super::content::{self, Group, Unit};
use crate::ledger::audit::{Finding, Point, Report, Series, Severity, Verdict};
use crate::traffic::text::{counted, grouped};
use crate::traffic::{FaultKind, Micros};

/// The whole report.
pub fn text(report: &Report, colour: bool) -> String {
    let mut page = Page::new(colour);
    page.verdict(report);
    let context = content::context(report);
    if !context.is_empty() {
        page.paragraph("", MUTED, &context.join(" · "), MUTED);
    }
    page.alerts(report);
    for finding in &report.findings {
        page.finding(finding);
        let ids: Vec<String> = finding.attempts.iter().map(|id| format!("#{id}")).collect();
        page.paragraph("      See: ", MUTED, &ids.join(" "), MUTED);
    }
    if report.attempts > 0 {
        for [left, right] in content::figures(report).as_chunks().0 {
            page.groups(left, right);
        }
        page.series(&report.series);
    }
    for table in content::tables(report) {
        page.table(&table);
    }
    if !report.not_observed.is_empty() {
        page.heading("Not observed");
        for note in &report.not_observed {
            page.paragraph("  - ", MUTED, note, PLAIN);
        }
    }
    page.text
}

/// The few lines printed on exit.
pub fn summary(report: &Report, colour: bool) -> String {
    let mut page = Page::new(colour);
    page.verdict(report);
    if report.attempts > 0 {
        page.outcomes(report);
    }
    page.alerts(report);
    for finding in &report.findings {
        page.finding(finding);
    }
    page.text
}

impl Page {
    fn verdict(&mut self, report: &Report) {
        let style = verdict_style(report.verdict);
        let lead = format!("throttlelab: {}  ", report.verdict.name().to_uppercase());
        self.paragraph(&lead, style, &content::headline(report), PLAIN);
    }

    fn outcomes(&mut self, report: &Report) {
        let list = |counts: &[(u64, &str)]| {
            let counts = counts.iter().filter(|(count, _)| *count > 0);
            let parts = counts.map(|(count, what)| format!("{} {what}", grouped(*count)));
            parts.collect::<Vec<_>>().join(", ")
        };
        let states = list(&[
            (report.succeeded_calls, "succeeded"),
            (report.lost_calls, "lost"),
            (report.stopped_calls, "stopped with reason"),
            (report.waiting_calls, "still waiting"),
            (report.in_flight_calls, "in flight"),
            (report.unfinished_calls, "unfinished"),
        ]);
        let calls =
            format!("{} in {}: {states}", grouped(report.calls), Micros::millis(report.elapsed_ms));
        self.paragraph("  calls     ", MUTED, &calls, PLAIN);

        let causes = content::by_frequency(report);
        let causes: Vec<_> = causes.iter().map(|(cause, count)| (*count, cause.name())).collect();
        let attempts = grouped(report.attempts);
        let attempts = if causes.is_empty() {
            format!("{attempts}, none refused")
        } else {
            let first_tries = Unit::Share.show(report.first_try_throttled);
            format!("{attempts}, refused: {} ({first_tries} of first tries)", list(&causes))
        };
        self.paragraph("  attempts  ", MUTED, &attempts, PLAIN);

        // The others are among the refusals.
        let faults =
            report.faults.iter().filter(|(kind, _)| !matches!(kind, FaultKind::Refusal(_)));
        let faults: Vec<_> = faults.map(|(kind, count)| (*count, kind.name())).collect();
        if !faults.is_empty() {
            self.paragraph("  faults    ", MUTED, &list(&faults), PLAIN);
        }

        let tokens = report.tokens;
        let [input, output, reserved] = [tokens.input, tokens.output, tokens.reserved].map(grouped);
        let mark = if tokens.estimated { "~" } else { "" };
        let tokens = format!("{mark}{input} in, {mark}{output} out, {reserved} reserved");
        self.paragraph("  tokens    ", MUTED, &tokens, PLAIN);
    }

    fn alerts(&mut self, report: &Report) {
        for alert in content::alerts(report) {
            self.line(&[]);
            self.paragraph("!!    ", RED, &alert, BOLD);
        }
    }

    fn finding(&mut self, finding: &Finding) {
        let style = match finding.severity {
            Severity::Fail => RED,
            Severity::Warn => YELLOW,
            Severity::Info => CYAN,
        };
        let severity = format!("{}  ", finding.severity.name().to_uppercase());
        let so_far = if finding.provisional { "  so far: a wait is still running" } else { "" };
        self.line(&[]);
        self.line(&[(style, &severity), (BOLD, finding.rule.name()), (MUTED, so_far)]);
        self.paragraph("      ", PLAIN, &finding.message, PLAIN);
        self.paragraph("      Fix: ", GREEN, &finding.fix, PLAIN);
    }

    fn groups(&mut self, left: &Group, right: &Group) {
        const HALF: usize = WIDTH / 2;
        self.heading(&format!("{:HALF$}{}", left.title, right.title));
        for pair in left.figures.iter().zip(&right.figures) {
            let [left, right] = [pair.0, pair.1].map(|figure| {
                let room = HALF - 6 - figure.label.len();
                format!("  {} {:>room$}   ", figure.label, figure.shown())
            });
            self.line(&[(PLAIN, &left), (PLAIN, &right)]);
        }
    }

    fn series(&mut self, series: &Series) {
        const COLUMNS: usize = 60;
        const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        type Pick = fn(&Point) -> u64;
        if series.points.len() < 5 {
            return;
        }
        let merged = series.points.len().div_ceil(COLUMNS);
        let columns = |pick: Pick| -> Vec<u64> {
            series.points.chunks(merged).map(|points| points.iter().map(pick).sum()).collect()
        };
        let rows = [
            ("  attempts  ", PLAIN, columns(|point| point.attempts)),
            ("  refused   ", RED, columns(|point| point.refusals)),
        ];
        let peak = rows[0].2.iter().copied().max().unwrap_or_default().max(1);
        let step = Micros::millis(series.step_ms.saturating_mul(merged as u64));
        self.line(&[]);
        let scale = format!("  {step} a column, up to {}", counted(peak, "attempt"));
        self.line(&[(BOLD, "Traffic"), (MUTED, &scale)]);
        for (label, style, counts) in rows {
            let bar = |count: &u64| BARS[(count * 8).div_ceil(peak).min(8) as usize];
            self.line(&[(PLAIN, label), (style, &counts.iter().map(bar).collect::<String>())]);
        }
    }
}

fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => GREEN,
        Verdict::Fail => RED,
        Verdict::Inconclusive => YELLOW,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use unicode_width::UnicodeWidthStr;

    use super::*;
    use crate::ledger::audit::tests::{Wire, nested_batch};
    use crate::traffic::{Cause, Event, TunnelFate};

    fn fits(text: &str) -> bool {
        text.lines().all(|line| line.width() <= WIDTH && line == line.trim_end())
    }

    #[test]
    fn full_report() {
        let text = text(&nested_batch().report(), false);
        assert!(fits(&text), "{text}");
        insta::assert_snapshot!(text);
    }

    #[test]
    fn exit_summary() {
        insta::assert_snapshot!(summary(&nested_batch().report(), false));
    }

    #[test]
    fn silence_is_called_out_with_its_likely_cause() {
        let flat = |wire: &Wire| {
            summary(&wire.report(), false).split_whitespace().collect::<Vec<_>>().join(" ")
        };
        let at = Micros::ZERO;
        let tunnel = |fate| Event::Tunnel { at, host: "llm.test".into(), fate, detail: None };
        let mut wire = Wire::default();
        assert!(flat(&wire).starts_with("throttlelab: INCONCLUSIVE no request reached"));
        assert!(flat(&wire).contains("!! No LLM traffic was seen. If the app made calls"));
        wire.add(tunnel(TunnelFate::Passed));
        assert!(flat(&wire).contains("llm.test passed unwatched"));
        wire.add(tunnel(TunnelFate::Blocked));
        wire.add(Event::Handshake { at, host: "api.test".into(), detail: "CA rejected".into() });
        for words in [
            "Blocked llm.test",
            "--watch llm.test",
            "--allow-host llm.test",
            "api.test failed: CA rej",
        ] {
            assert!(flat(&wire).contains(words), "{words}");
        }
    }

    #[test]
    fn the_summary_counts_faults_that_are_not_refusals() {
        let faults = [(FaultKind::StreamCut, 2), (FaultKind::Refusal(Cause::Overloaded), 1)].into();
        let text = summary(&Report { faults, ..nested_batch().report() }, false);
        assert!(text.contains("\n  faults    2 stream-cut\n"), "{text}");
    }

    #[test]
    fn traffic_cannot_steer_the_terminal_or_widen_the_page() {
        let hostile = format!("\x1b]0;x\x07\r\n\u{202e}{}", "模".repeat(200));
        let mut wire = nested_batch();
        wire.edit_arrivals(|arrival| {
            (arrival.scope, arrival.sdk) = (Arc::from(&*hostile), Some(hostile.as_str().into()));
        });
        wire.add(Event::Problem { at: Micros::ZERO, message: hostile.clone() });
        wire.add(Event::AppStart { at: Micros::ZERO, program: hostile.clone() });
        let text = text(&wire.report(), false);
        assert!(fits(&text) && text.contains('模'), "{text}");
        assert!(!text.contains(['\x1b', '\x07', '\r', '\u{202e}']));
    }

    #[test]
    fn colour_changes_no_words() {
        let report = nested_batch().report();
        let coloured = text(&report, true);
        let plain = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap().replace_all(&coloured, "");
        assert_ne!(coloured, plain);
        assert!(plain.lines().map(str::trim_end).eq(text(&report, false).lines()));
    }
}
