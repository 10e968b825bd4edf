//! Reports as GitHub-flavoured Markdown, for a pull request or a job summary.

use std::sync::LazyLock;

use regex::Regex;

use super::case::Case;
use super::content::{self, Column, Table};
use crate::ledger::audit::{Finding, Report, Verdict};
use crate::traffic::text::printable;

pub fn markdown(report: &Report) -> String {
    let mut page = Page::default();
    page.verdict("throttlelab", report.verdict);
    let context = [content::headline(report)].into_iter().chain(content::context(report));
    page.labelled("Result", &context.collect::<Vec<_>>().join(" · "));
    page.notes_and_findings(&content::alerts(report), &Vec::from_iter(&report.findings));
    if report.attempts > 0 {
        page.heading("Figures");
        for [left, right] in content::figures(report).as_chunks().0 {
            let columns =
                [left, right].map(|group| [Column::words(group.title), Column::number("")]);
            let rows = left.figures.iter().zip(&right.figures).map(|(left, right)| {
                vec![left.label.to_owned(), left.shown(), right.label.to_owned(), right.shown()]
            });
            page.grid(columns.as_flattened(), rows);
        }
    }
    for table in content::tables(report) {
        page.table(&table);
    }
    if !report.not_observed.is_empty() {
        page.heading("Not observed");
        page.block(&lines(report.not_observed.iter().map(|note| format!("- {}", prose(note)))));
    }
    page.text
}

/// A table of the cases, then the findings of each.
pub fn markdown_suite(title: &str, verdict: Verdict, cases: &[Case]) -> String {
    let mut page = Page::default();
    page.verdict(title, verdict);
    let row = |case: &Case| vec![case.name.into(), case.verdict.to_string(), case.summary.clone()];
    page.grid(&["drill", "verdict", "why"].map(Column::words), cases.iter().map(row));
    for case in cases.iter().filter(|case| case.findings.len() + case.notes.len() > 0) {
        page.heading(&format!("{}: {}", case.name, case.verdict));
        page.notes_and_findings(&case.notes, &case.findings);
    }
    page.text
}

/// Its methods take raw text. No line begins with text from traffic, which could open a block.
#[derive(Default)]
pub(super) struct Page {
    pub text: String,
}

impl Page {
    fn block(&mut self, markdown: &str) {
        let gap = if self.text.is_empty() { "" } else { "\n" };
        self.text.extend([gap, markdown, "\n"]);
    }

    pub fn title(&mut self, title: &str) {
        self.block(&format!("## {}", literal(title)));
    }

    pub fn heading(&mut self, title: &str) {
        self.block(&format!("### {}", literal(title)));
    }

    pub fn labelled(&mut self, label: &str, text: &str) {
        self.block(&format!("**{}:** {}", literal(label), prose(text)));
    }

    pub fn table(&mut self, table: &Table) {
        self.heading(table.title);
        self.grid(&table.columns, table.rows.iter().cloned());
    }

    fn verdict(&mut self, title: &str, verdict: Verdict) {
        self.title(&format!("{title}: {}", verdict.name().to_uppercase()));
    }

    fn notes_and_findings(&mut self, notes: &[String], findings: &[&Finding]) {
        for note in notes {
            self.labelled("Note", note);
        }
        for finding in findings {
            let severity = finding.severity.name().to_uppercase();
            self.labelled(&format!("{severity} {}", finding.rule), &finding.message);
            self.block(&format!("> **Fix:** {}", prose(&finding.fix)));
        }
    }

    fn grid(&mut self, columns: &[Column], rows: impl Iterator<Item = Vec<String>>) {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let titles = columns.iter().map(|column| literal(column.title));
        let rules = columns.iter().map(|column| if column.numeric { "--:" } else { "---" }.into());
        let rows = rows.map(|row| row.iter().map(|cell| literal(cell)).collect());
        self.block(&lines([titles.collect(), rules.collect()].into_iter().chain(rows).map(line)));
    }
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

/// Text in which backticks mark code, and nothing else is markup.
fn prose(text: &str) -> String {
    let part = |(is_code, part): (bool, &str)| if is_code { code(part) } else { literal(part) };
    content::code_spans(text).map(part).collect()
}

/// Text that shows as it is. Renderers find addresses and mentions after undoing escapes, so a
/// word that could be one goes in a code span, where they do not look.
fn literal(text: &str) -> String {
    static LINKABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"@|//|[#!][0-9]|[.:][\pL+]|(?i:www)\.|([0-9]+\.){3}[0-9]")
            .expect("a valid pattern")
    });
    let word = |word: &str| {
        if LINKABLE.is_match(word) {
            return code(word);
        }
        let escape = |c| r"\*_[]<>&|~#$".contains(c).then_some('\\');
        tame(word).chars().flat_map(|c| escape(c).into_iter().chain([c])).collect()
    };
    printable(text).split(' ').map(word).collect::<Vec<_>>().join(" ")
}

fn code(text: &str) -> String {
    // Renderers disagree on how to escape a bar inside code in a table.
    let text = tame(&printable(text)).replace('|', "¦");
    if text.is_empty() { text } else { format!("`{text}`") }
}

/// A stray backtick could pair with one of ours, and so turn code back into markup.
fn tame(text: &str) -> String {
    text.replace('`', "'")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::audit::tests::nested_batch;

    #[test]
    fn full_report() {
        insta::assert_snapshot!(markdown(&nested_batch().report()));
    }

    #[test]
    fn a_suite_lists_every_case_and_details_those_with_findings() {
        let (report, calm) = (nested_batch().report(), Report { attempts: 1, ..Report::default() });
        let cases = [Case::of("outage", &report), Case::of("burst", &calm)];
        let text = markdown_suite("throttlelab check", Verdict::Fail, &cases);
        assert!(text.contains("| outage | fail | 1 failure |\n| burst | inconclusive |"), "{text}");
        assert!(text.contains("### outage: fail") && !text.contains("### burst"), "{text}");
    }

    #[test]
    fn markup_is_escaped_and_what_could_become_a_link_is_code() {
        let cases = [
            ("openai · gpt-4.1, 12:30:00", "openai · gpt-4.1, 12:30:00"),
            ("<b>*a*|[c](d)&lt;\n# e", r"\<b\>\*a\*\|\[c\](d)\&lt; \# e"),
            (
                "see https://a.test, a.test or @you #1",
                "see `https://a.test,` `a.test` or `@you` `#1`",
            ),
            ("`![x](//a)`|`", "`'![x](//a)'¦'`"),
        ];
        for (text, expected) in cases {
            assert_eq!(literal(text), expected);
        }
        assert_eq!(prose("set `max_retries=0` in a_b"), r"set `max_retries=0` in a\_b");
        assert_eq!(prose("one ` <i>"), r"one ' \<i\>");
    }
}
