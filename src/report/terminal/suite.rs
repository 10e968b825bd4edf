//! The result of `check` as text for a terminal or a log.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::page::{BOLD, GREEN, MUTED, PLAIN, Page, RED, WIDTH, YELLOW, wrap};
use super::verdict_style;
use crate::ledger::audit::{Finding, Severity, Verdict};
use crate::report::content;
use crate::report::suite::{Suite, TITLE, Trial};
use crate::traffic::text::{counted, printable};

/// A longer name, such as a preset's path, pushes its own row over rather than the whole table.
const WIDEST_NAME: usize = 20;
const TROUBLE_WIDTH: usize = 20;

/// How a run went: its verdict, with a pass that drew warnings told apart.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Grade {
    Fail,
    Inconclusive,
    Warn,
    Pass,
}

impl Grade {
    fn label(self) -> (Style, &'static str) {
        match self {
            Self::Fail => (RED, "FAIL"),
            Self::Inconclusive => (YELLOW, "  ? "),
            Self::Warn => (YELLOW, "warn"),
            Self::Pass => (GREEN, "pass"),
        }
    }
}

impl Suite {
    pub fn text(&self, colour: bool) -> String {
        let mut page = Page::new(colour);
        let clean = &self.clean.report;
        let clients =
            clean.sdks.keys().take(1).map(|agent| agent.split(" (").next().unwrap_or(agent));
        let scopes = clean.scopes.iter().take(2).map(|scope| &*scope.scope);
        let about: Vec<&str> = [&*self.program].into_iter().chain(clients).chain(scopes).collect();
        page.paragraph(&format!("{TITLE}  "), BOLD, &about.join(", "), MUTED);
        if !self.drills.is_empty() {
            self.table(&mut page);
        }
        // The same trouble shows in every run, so the first to have it speaks for all.
        if let Some(trial) = self.trials().find(|trial| !content::alerts(&trial.report).is_empty())
        {
            page.alerts(&trial.report);
        }
        if !self.output.is_empty() {
            page.heading("The app's last lines");
            for line in &self.output {
                page.line(&[(MUTED, "  │ "), (PLAIN, line.trim_end())]);
            }
        }
        for (finding, runs) in self.findings() {
            page.finding(&finding);
            let allowed = if self.allowed.contains(&finding.rule) { " (allowed)" } else { "" };
            page.paragraph("      In:  ", MUTED, &(runs.join(", ") + allowed), MUTED);
        }
        let unseen = self
            .drills
            .iter()
            .flat_map(|trial| trial.report.not_observed.iter().map(|note| (&*trial.name, &**note)));
        list(&mut page, "Not observed", unseen);
        list(&mut page, "Skipped", self.skipped.iter().map(|drill| (drill.name, drill.reason)));
        page.line(&[]);
        let verdict = self.verdict();
        let lead = format!("{}  ", verdict.name().to_uppercase());
        page.paragraph(&lead, verdict_style(verdict), &self.conclusion(), PLAIN);
        page.text
    }

    fn grade(&self, trial: &Trial) -> Grade {
        let warns = |found: &Finding| {
            found.severity == Severity::Warn && !self.allowed.contains(&found.rule)
        };
        match trial.verdict {
            Verdict::Fail => Grade::Fail,
            Verdict::Inconclusive => Grade::Inconclusive,
            Verdict::Pass if trial.report.findings.iter().any(warns) => Grade::Warn,
            Verdict::Pass => Grade::Pass,
        }
    }

    fn table(&self, page: &mut Page) {
        let names = self.trials().map(|trial| printable(&trial.name).width());
        let name_width = names.max().unwrap_or_default().min(WIDEST_NAME);
        let indent = 8 + name_width + 2 + TROUBLE_WIDTH + 2;
        page.line(&[]);
        let titles =
            format!("{:8}{:name_width$}  {:TROUBLE_WIDTH$}  the app", "", "drill", "the provider");
        page.line(&[(MUTED, &titles)]);
        for trial in self.trials() {
            let (style, label) = self.grade(trial).label();
            let ink = if style == GREEN { PLAIN } else { style };
            let lines = wrap(&printable(&trial.summary()), WIDTH - indent);
            page.line(&[
                (style, &format!("  {label}  ")),
                (BOLD, &format!("{:name_width$}  ", trial.name)),
                (MUTED, &format!("{:TROUBLE_WIDTH$}  ", trial.trouble)),
                (ink, lines.first().map_or("", String::as_str)),
            ]);
            for line in lines.iter().skip(1) {
                page.line(&[(PLAIN, &" ".repeat(indent)), (ink, line)]);
            }
        }
    }

    fn conclusion(&self) -> String {
        if let Some(obstacle) = &self.obstacle {
            return obstacle.clone();
        }
        let kinds = [
            (Grade::Fail, "failed"),
            (Grade::Inconclusive, "inconclusive"),
            (Grade::Warn, "warned"),
            (Grade::Pass, "passed"),
        ];
        let counts = kinds.into_iter().filter_map(|(grade, word)| {
            let count = self.drills.iter().filter(|trial| self.grade(trial) == grade).count();
            (count > 0).then(|| format!("{count} {word}"))
        });
        let drills = counted(self.drills.len() as u64, "drill");
        format!("{drills} in {}: {}", self.elapsed, counts.collect::<Vec<_>>().join(", "))
    }
}

/// Each note once, after the names of the drills that it is true of.
fn list<'a>(page: &mut Page, title: &str, notes: impl Iterator<Item = (&'a str, &'a str)>) {
    let mut grouped: Vec<(&str, Vec<&str>)> = Vec::new();
    for (name, note) in notes {
        match grouped.iter_mut().find(|(known, _)| *known == note) {
            Some((_, names)) => names.push(name),
            None => grouped.push((note, vec![name])),
        }
    }
    if !grouped.is_empty() {
        page.heading(title);
    }
    for (note, names) in grouped {
        page.paragraph("  - ", MUTED, &format!("{}: {note}", names.join(", ")), PLAIN);
    }
}
